/// Why something over HTTP failed.
///
/// The text holds no secret, and so names a URL by its origin alone. What it quotes from a peer
/// is escaped and cut short.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: &'static str,
    message: String,
}

impl Error {
    /// An error with a stable code, for implementations of [`Credentials`](super::Credentials).
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// A stable name for the cause, such as `fetch.address-refused`.
    pub fn code(&self) -> &'static str {
        self.code
    }
}

/// A peer's text, made fit for a terminal.
pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.chars().take(200).flat_map(char::escape_default).collect::<String>())
}

/// Paths, queries and user names may hold secrets.
pub(super) fn origin(url: &url::Url) -> String {
    url.origin().ascii_serialization()
}
