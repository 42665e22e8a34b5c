#![doc = include_str!("../README.md")]
#![cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    allow(dead_code, reason = "most settings are read only where something is enforceable")
)]

mod child;
mod command;
mod draft;
mod error;
mod event;
mod launch;
mod limits;
mod named;
mod sandbox;
mod support;
mod unconfined;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[path = "linux/mod.rs"]
mod os;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[path = "unsupported.rs"]
mod os;

pub use child::{Child, Pipe, Pipes};
pub use command::{Command, is_always_visible};
pub use draft::Draft;
pub use error::Error;
pub use event::Event;
pub use limits::Limits;
pub use os::account_home;
pub use sandbox::Sandbox;
pub use support::Support;
pub use toolbound_sandbox_capabilities::{Attempt, Dimension, Level};

/// Whether there is a sandbox for this system at all. Where there is, a machine may still lack parts.
pub const EXISTS: bool =
    cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));
