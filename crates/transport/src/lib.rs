#![doc = include_str!("../README.md")]

mod channel;
mod child;
#[cfg(feature = "http")]
pub mod http;
mod link;
mod message;
mod stdio;

pub use child::{Child, SpawnError, relay_stderr};
pub use link::{DEFAULT_MESSAGE_BYTES, HIGH_WATER, Link, Receiver, Sender};
pub use message::{Closed, Context, End, Incoming, Message, Oversized};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No code here panics while it holds a lock, so poison carries no information.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
