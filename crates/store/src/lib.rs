#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

pub mod audit;
mod error;
pub mod file;
mod folder;
mod os;
#[cfg(any(feature = "redis", feature = "sqlite"))]
pub mod shared;

pub use error::Error;
use error::ErrorKind;
pub use folder::{Shelf, StateFolder};
