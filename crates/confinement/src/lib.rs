#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod action;
mod denial;
mod examination;
mod handshake;
mod layout;
mod plan;
mod process;
mod profile;
mod router;
mod server_requests;
mod tasks;
mod work;
mod workload;

pub use action::{Action, Loss, ProcessId, Shutdown, Start};
pub use denial::{Excuse, Suspects, Verdict};
pub use examination::{Examination, Finding};
pub use plan::{Basis, Plan, Terms};
pub use profile::{Canonicalize, Profile, Safeguards, write_grants_over};
pub use router::{Program, Router};
pub use work::Work;
pub use workload::Workload;
