//! Signing in to a server: OAuth 2.1 with PKCE and a `resource` indicator.
//!
//! [`Login`] gets tokens into a [`TokenStore`], and [`StoredCredentials`] takes them from there to
//! an [`Upstream`](super::Upstream), refreshing them. Every request goes through a
//! [`Fetcher`](super::Fetcher), since the server chooses the URLs.

mod credentials;
mod discovery;
mod login;
mod redirect;
mod store;
mod token;

pub use credentials::StoredCredentials;
pub(super) use discovery::AuthorizationServer;
pub use login::{Login, LoginOptions};
pub use store::TokenStore;
