//! Tests of the binary, as real processes.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod delegation;
mod approving;
mod audit_log;
mod deciding;
mod guarding;
mod support;
