//! Foreign text in the TOML that is drafted for a person to review.

use std::fmt::Write as _;

use toolbound_wire::is_hidden;

/// A TOML key, quoted unless it can be bare.
pub(crate) fn key(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if is_bare && !name.is_empty() { name.to_owned() } else { quoted(name) }
}

/// A TOML string with hidden characters escaped, which a TOML writer would leave as they are.
pub(crate) fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        let _infallible = match c {
            '"' | '\\' => write!(out, "\\{c}"),
            _ if is_hidden(c) => write!(out, "\\U{:08X}", u32::from(c)),
            _ => write!(out, "{c}"),
        };
    }
    out + "\""
}
