//! What `approve`, `check` and the status screen share.

pub(crate) mod cards;
mod diff;
pub(crate) mod each_server;
mod hidden;
pub(crate) mod open_items;
mod outline;
pub(crate) mod summary;
