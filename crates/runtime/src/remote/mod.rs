//! What lies on other machines: a server's metadata and auth posture, and its publisher's keys.

mod discovery;
mod documents;
mod metadata;
mod network;
mod posture;
mod reach;

pub(crate) use self::discovery::Discovery;
pub use self::network::explained;
pub(crate) use self::network::{new_fetcher, open_network, upstream_config};
pub use self::posture::Posture;
pub(crate) use self::posture::{PostureGate, posture};
pub(crate) use self::reach::Reach;
