//! Tests of the public API.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod canonical;
mod differential;
mod fields;
mod fixtures;
mod parsing;
