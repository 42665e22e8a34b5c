//! Serving many hosts over Streamable HTTP.

mod approvals;
#[cfg(unix)]
mod descriptors;
mod fleet;
mod front;
mod guarded;
mod limits;
mod roster;
mod strangers;

pub use fleet::Fleet;
pub(crate) use front::Hooks;
pub use front::{Gateway, Listen};
