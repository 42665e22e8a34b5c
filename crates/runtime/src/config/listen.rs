//! The `[listen]` table.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use toolbound_transport::http::Limits;

use super::expand::Usage;
use super::{Config, ConfigError};

/// How a listener behaves, apart from its address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ListenSettings {
    /// The endpoint's URL as clients know it, which is the audience of their tokens.
    pub public_url: Option<String>,
    /// Take only access tokens from this issuer.
    pub issuer: Option<String>,
    /// The issuer's keys, if its metadata does not name them.
    pub issuer_jwks: Option<String>,
    /// Scopes that every token must have.
    pub scopes: Vec<String>,
    /// Serve anyone who can connect.
    pub noauth: bool,
    /// A PEM certificate chain, leaf first.
    pub tls_cert: Option<PathBuf>,
    /// The leaf's PEM key.
    pub tls_key: Option<PathBuf>,
    /// More names that `Host` may hold.
    pub allowed_hosts: Vec<String>,
    /// More origins that `Origin` may hold.
    pub allowed_origins: Vec<String>,
    public_metrics: bool,
    connections: Option<NonZeroUsize>,
    sessions: Option<NonZeroUsize>,
    buffered_bytes: Option<NonZeroUsize>,
    backlog_bytes: Option<NonZeroUsize>,
    idle_session_seconds: Option<NonZeroU32>,
    slow_client_seconds: Option<NonZeroU32>,
    body_seconds: Option<NonZeroU32>,
    stream_milliseconds: Option<NonZeroU32>,
    drain_seconds: Option<u32>,
}

impl ListenSettings {
    pub(crate) fn has_public_metrics(&self) -> bool {
        self.public_metrics
    }

    /// Short of the 30 s after which most supervisors kill.
    pub(crate) fn drain_time(&self) -> Duration {
        Duration::from_secs(self.drain_seconds.unwrap_or(20).into())
    }

    pub(crate) fn limits(&self, message_bytes: usize) -> Limits {
        let mut limits = Limits::default();
        limits.message_bytes = message_bytes;
        limits.buffered_bytes = limits.buffered_bytes.max(message_bytes);
        for (limit, set) in [
            (&mut limits.connections, self.connections),
            (&mut limits.sessions, self.sessions),
            (&mut limits.buffered_bytes, self.buffered_bytes),
            (&mut limits.backlog_bytes, self.backlog_bytes),
        ] {
            *limit = set.map_or(*limit, NonZeroUsize::get);
        }
        for (limit, set) in [
            (&mut limits.idle_session, self.idle_session_seconds),
            (&mut limits.slow_client, self.slow_client_seconds),
            (&mut limits.body_time, self.body_seconds),
        ] {
            *limit = set.map_or(*limit, |seconds| Duration::from_secs(seconds.get().into()));
        }
        limits.stream_time =
            self.stream_milliseconds.map(|time| Duration::from_millis(time.get().into()));
        limits
    }
}

impl Config {
    /// The `[listen]` table, with variables expanded.
    pub fn listen(&self) -> Result<ListenSettings, ConfigError> {
        let mut settings = self.file.listen.clone();
        for (key, text) in [
            ("public_url", &mut settings.public_url),
            ("issuer", &mut settings.issuer),
            ("issuer_jwks", &mut settings.issuer_jwks),
        ] {
            if let Some(text) = text {
                *text = self.expand(&["listen", key], text, Usage::Operand)?;
            }
        }
        for (key, path) in
            [("tls_cert", &mut settings.tls_cert), ("tls_key", &mut settings.tls_key)]
        {
            if let Some(path) = path {
                *path = self.expand_path(&["listen", key], &path.to_string_lossy())?;
            }
        }
        Ok(settings)
    }
}
