//! Tests of the public API.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod lists;
mod messages;
mod proxying;
