#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod access;
mod authority;
mod batches;
mod call;
mod catalogue;
mod confirmation;
mod entropy;
mod event;
mod flow;
mod greeting;
mod guard;
mod host;
mod limits;
mod listing;
mod outlet;
mod policy;
mod refusal;
mod results;
mod retry;
mod seals;
mod server;
mod survey;
mod template;
mod tool_call;

pub use confirmation::Confirm;
pub use event::{DecisionRecord, Event, Outcome};
pub use flow::{Flow, FlowAction};
pub use guard::Guard;
pub use limits::Limits;
pub use outlet::{
    ClearedCall, Closure, Ledger, LedgerAnswer, LedgerQuery, Lookup, NoLedger, Outlet, Redemption,
    Screening, Unavailable,
};
pub use policy::{AbsentProvenance, Mode, Policy};
pub use refusal::Refusal;
pub use results::{ResultKind, ResultRules};
pub use seals::{Holder, Seals};
