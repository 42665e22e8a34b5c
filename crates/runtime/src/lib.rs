#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod agenda;
mod config;
mod console;
mod deployment;
mod doctor;
mod draft;
mod error;
mod gateway;
mod hosts;
mod inspect;
#[doc(hidden)]
pub mod internal;
mod journal;
mod keys;
mod ledger;
mod publishing;
mod remote;
mod report;
mod sandbox;
mod saved;
mod service;
mod session;
mod state;
mod toml;
mod upstream;
mod workers;

pub use config::{Config, ConfigError, ListenSettings, NetworkSettings, Server};
pub use console::{Console, Stderr};
pub use deployment::{Deployment, Options};
pub use error::Error;
pub use gateway::{Gateway, Listen};
pub use service::Service;
pub use session::Ending;
