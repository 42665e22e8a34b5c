#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod approval;
pub mod blocking;
pub mod code;
pub mod config;
mod console;
mod deployment;
mod error;
pub mod hosts;
mod installed;
mod journal;
pub mod keys;
mod ledger;
mod paths;
mod pending;
mod reload;
pub mod remote;
mod requests;
pub mod sandbox;
mod saved;
mod server;
mod stderr;
mod term_store;
mod withdrawing;

pub use config::{Config, ConfigError, ListenSettings, NetworkSettings, Server};
pub use console::{Console, Stderr};
pub use deployment::{Deployment, Options};
pub use error::Error;
pub use installed::{Toolbound, kept_guard, own_program};
pub use journal::Journal;
pub use ledger::{LEASE, SharedLedger, flow_level, resume_command, tool_id};
pub use paths::create_private_folder;
pub use pending::{Approvals, described};
pub use reload::{AUDIT_MODE, Reloader};
pub use term_store::SharedTerms;
