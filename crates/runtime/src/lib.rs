#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod client;
mod gateway;
mod guarding;
mod inspect;
mod news;
pub mod publishing;
mod purpose;
pub mod remote;
mod service;
mod session;
mod telemetry;
pub mod trial;
mod upstream;
mod webhook;
mod workers;

pub use gateway::{Fleet, Gateway, Listen};
pub use inspect::{Inspection, inspect, inspect_as};
pub use service::Service;
pub use session::Ending;
pub use telemetry::finish_tracing;
pub use toolbound_deployment::{
    Config, ConfigError, Console, Deployment, Error, ListenSettings, NetworkSettings, Options,
    Server, Stderr,
};
