//! Streamable HTTP in both directions, and the fetching and signing in that go with it.
//!
//! | To | Use |
//! |---|---|
//! | Reach a remote server as a [`Link`](crate::Link) | [`Upstream`] |
//! | Serve hosts, each session as a link | [`Listener`] |
//! | Fetch a URL that a server supplied | [`Fetcher`], [`DocumentCache`] |
//! | Learn a server's keys and auth posture | [`ResourceMetadata`], [`Challenge`] |
//! | Sign in to a server | [`oauth`] |

mod cache;
mod challenge;
mod client;
mod error;
mod fetch;
mod json;
mod listener;
mod metadata;
mod mirror;
mod net;
pub mod oauth;
mod proxy;
mod routing;
mod secret;
mod sse;
mod tls;
mod turn;

pub use cache::{CachePolicy, DocumentCache};
pub use challenge::Challenge;
pub use client::{Credentials, Gate, Upstream, UpstreamConfig};
pub use error::Error;
pub use fetch::Fetcher;
use json::from_json;
pub use listener::{
    Accepted, Admission, Api, ApiRequest, Auth, Bearer, CallerLimits, Claims, Doorkeeper, Limits,
    Listener, ListenerConfig, Metrics, MetricsSource, Mount, Principal, made_alike,
};
pub use metadata::ResourceMetadata;
pub use mirror::check_param_headers;
pub use net::{Connector, Network, Resolver};
pub use proxy::{Proxies, is_loopback};
pub use secret::Secret;
pub use tls::Identity;
pub use turn::in_turn;
pub use url::Url;

/// What the pluggable traits return.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";
const ACCEPT_BOTH: &str = "application/json, text/event-stream";
const SESSION_ID: &str = "mcp-session-id";
const PROTOCOL_VERSION: &str = "mcp-protocol-version";
const LAST_EVENT_ID: &str = "last-event-id";

/// Whether a revision is one of those that open with `initialize`.
fn is_legacy(version: &str) -> bool {
    matches!(version, "2024-10-07" | "2024-11-05" | "2025-03-26" | "2025-06-18" | "2025-11-25")
}

fn header(headers: &hyper::HeaderMap, name: impl hyper::header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Media types ignore case and may carry parameters.
fn is_media_type(value: &str, expected: &str) -> bool {
    value == expected
        || value.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case(expected))
}

fn has_content_type(headers: &hyper::HeaderMap, expected: &str) -> bool {
    header(headers, hyper::header::CONTENT_TYPE).is_some_and(|value| is_media_type(value, expected))
}

fn unix_now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
