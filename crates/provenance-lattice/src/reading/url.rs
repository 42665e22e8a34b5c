//! The URL readings.

use url::{ParseError, Position, Url};

use super::{HOLE, Role, Style, Unreadable, path};

/// Carries a wildcard through the URL parser, which leaves lower-case letters alone everywhere.
const MARKER: &str = "zqxjwk";

/// A serialised URL, cut around its path.
pub(super) struct Parts {
    origin: String,
    pub(super) path: String,
    /// The query and the fragment.
    tail: String,
}

impl Parts {
    pub(super) fn whole(&self) -> String {
        [&*self.origin, &self.path, &self.tail].concat()
    }

    pub(super) fn with_path(
        &self,
        decoded: &str,
        role: Role,
        backslash: bool,
    ) -> Result<String, Unreadable> {
        // Before a query the separator is not trailing: `/a/?q` is inside `/a/`.
        let keep_trailing = role == Role::Prefix || !self.tail.is_empty();
        let path = path::normalise(decoded, role, backslash, keep_trailing)?;
        // The host always ends at a `/`, or `x://evil?.good/` would match `x://*.good/`.
        let path = if path.is_empty() { "/" } else { &path };
        Ok([&self.origin, path, &self.tail].concat())
    }
}

pub(super) fn parse(text: &str, role: Role, style: Style) -> Result<Parts, Unreadable> {
    if !text.contains(':') {
        return Err(Unreadable::NotUrl);
    }
    let is_glob = matches!(role, Role::Glob { .. });
    let marked = if is_glob { text.replace(HOLE, MARKER) } else { text.to_owned() };
    let url = match Url::parse(&marked) {
        Ok(url) if url.scheme() == "file" || url.has_host() => url,
        // A laxer parser would make something of it, so the reading cannot be skipped.
        Err(why) if why != ParseError::RelativeUrlWithoutBase && role == Role::Value => {
            return Err(Unreadable::BadUrl);
        }
        _ => return Err(Unreadable::NotUrl),
    };
    let after_scheme = marked.split_once(':').map_or("", |(_, rest)| rest).trim_start_matches('/');
    let authority = after_scheme.split(['/', '?', '#']).next().unwrap_or_default();
    if marked.contains(|c: char| c == '\\' || c.is_control())
        || marked.starts_with(' ')
        || marked.ends_with(' ')
        || (url.scheme() != "file" && authority.contains('@'))
    {
        return Err(Unreadable::Disputed);
    }
    // In `https://**` the wildcard covers the path too, so the parser must not add one.
    if role == (Role::Glob { deep: true }) && authority == after_scheme {
        return Err(Unreadable::NotUrl);
    }
    let restore = |part: &str| {
        let part = if is_glob { part.replace(MARKER, "\0") } else { part.to_owned() };
        if style.ignores_case() { part.to_ascii_lowercase() } else { part }
    };
    let parts = Parts {
        origin: restore(&url[..Position::BeforePath]),
        path: restore(url.path()),
        tail: restore(&url[Position::AfterPath..]),
    };
    let holes = |text: &str| text.matches(HOLE).count();
    let in_punycode = |label: &str| label.contains("xn--") && label.contains(HOLE);
    if is_glob && (holes(&parts.whole()) != holes(text) || parts.origin.split('.').any(in_punycode))
    {
        return Err(Unreadable::NotUrl);
    }
    Ok(parts)
}
