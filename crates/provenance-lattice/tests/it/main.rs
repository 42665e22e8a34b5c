//! Tests through the public API.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "test helpers")]

mod admission;
mod algebra;
mod charges;
mod conferral;
mod edges;
mod forms;
mod globs;
mod labelled;
mod limits;
mod links;
mod model;
mod others;
mod policy;
mod properties;
mod random;
mod support;
mod terms;
mod windows;
