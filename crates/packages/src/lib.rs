#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cache;
mod data;
mod error;
mod files;
mod image;
mod installation;
mod manager;
mod npm;
mod npm_lock;
mod packages;
mod receipt;
mod request;
mod shim;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod uv;
mod uv_text;

pub use cache::{Cache, Pruned};
pub use error::Error;
pub use manager::{Job, Resolution, run_unconfined};
pub use packages::{Packages, Started};
pub use request::Request;
