//! The HTTP client under the config's `[network]`, and the copies that it keeps for each server.

mod documents;
mod metadata;
mod network;
mod reach;

pub use self::documents::DocumentCaches;
pub use self::metadata::{MetadataCache, Published, is_outage};
pub use self::network::{explained, new_fetcher, open_network, upstream_config};
pub use self::reach::Reach;
