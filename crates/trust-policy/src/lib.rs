#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[macro_use]
mod vocabulary;

mod assess;
mod auth;
mod decision;
mod hints;
mod labels;

pub use assess::{Adjustment, Assessment, Subject};
pub use auth::{AuthDecision, AuthPosture, Credentials, Locality, Unauthenticated, decide_auth};
pub use decision::{Decision, HostKind, Provenance, Reason, Ruling, decide};
pub use hints::Hints;
pub use labels::{Effect, Egress, Labels, PartialLabels, Sensitivity};
pub use vocabulary::Error;
