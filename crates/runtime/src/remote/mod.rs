//! What a session looks up on other machines: a server's auth posture, and its publisher's keys.

mod discovery;
mod posture;

pub(crate) use self::discovery::Discovery;
pub use self::posture::{Posture, auth_on_file};
pub(crate) use self::posture::{PostureGate, posture};
