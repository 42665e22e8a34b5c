#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agenda;
pub mod config;
mod console;
mod deployment;
pub mod doctor;
mod draft;
mod error;
mod gateway;
pub mod hosts;
mod inspect;
mod journal;
pub mod keys;
mod ledger;
pub mod publishing;
mod remote;
pub mod report;
pub mod sandbox;
mod saved;
mod service;
mod session;
mod state;
mod upstream;

pub use agenda::{Agenda, Answers, Item, Source};
pub use console::{Console, Stderr};
pub use deployment::{Deployment, Options};
pub use draft::RuleDraft;
pub use error::Error;
pub use gateway::{Gateway, Listen};
pub use inspect::{Inspection, inspect};
pub use ledger::{flow_level, tool_id};
pub use remote::{Posture, SignIn, sign_out};
pub use service::Service;
pub use session::Ending;
pub use state::State;
