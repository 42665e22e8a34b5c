//! The real `toolbound.exe`, on Windows or under Wine. `cargo xtask wine` fetches what these need.
#![cfg(windows)]
#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod guarding;
mod hosts;
mod pinning;
mod processes;
mod support;
