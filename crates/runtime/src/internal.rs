//! The workings of the `toolbound` binary's commands. **No part of this crate's API.**
//!
//! What is here, and every item marked `#[doc(hidden)]`, may change in any release. The binary
//! depends on one exact version of this crate.

pub use crate::agenda::{Agenda, Answers, Item, Source};
pub use crate::draft::RuleDraft;
pub use crate::inspect::{Inspection, inspect};
pub use crate::ledger::{flow_level, tool_id};
pub use crate::remote::{Posture, SignIn, sign_out};
pub use crate::state::State;

pub mod config {
    pub use crate::config::*;
}

pub mod doctor {
    pub use crate::doctor::*;
}

pub mod hosts {
    pub use crate::hosts::*;
}

pub mod keys {
    pub use crate::keys::*;
}

pub mod publishing {
    pub use crate::publishing::*;
}

pub mod report {
    pub use crate::report::*;
}

pub mod sandbox {
    pub use crate::sandbox::*;
}
