use std::{fmt, net::Ipv6Addr, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, error::excerpt};

/// A server's canonical URI (RFC 8707): the audience that a manifest is bound to.
///
/// Parsing lowers the case of the scheme and host, drops a default port and a path that is only `/`,
/// and writes percent escapes in upper case. It equates nothing else, so `/mcp` is not `/mcp/`.
/// A stdio server takes any absolute URI, such as `urn:example:notes`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ServerUri(String);

impl ServerUri {
    /// The canonical text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn canonical(uri: &str) -> Result<String, &'static str> {
    if !uri.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\') {
        return Err("holds a space, a backslash or a character that must be encoded");
    }
    if uri.contains('#') {
        return Err("has a fragment");
    }
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = uri
        .split_once(':')
        .filter(|(scheme, rest)| is_scheme(scheme) && !rest.is_empty())
        .ok_or("is not absolute, like `https://host/mcp` or `urn:example:name`")?;
    let scheme = scheme.to_ascii_lowercase();
    let default_port = match scheme.as_str() {
        "http" => 80,
        "https" => 443,
        _ => return Ok(format!("{scheme}:{}", upper_escapes(rest))),
    };
    let rest = rest.strip_prefix("//").ok_or("has no host")?;
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let tail =
        tail.strip_prefix('/').filter(|t| t.is_empty() || t.starts_with('?')).unwrap_or(tail);
    Ok(format!(
        "{scheme}://{}{}",
        canonical_authority(authority, default_port)?,
        upper_escapes(tail)
    ))
}

fn canonical_authority(authority: &str, default_port: u16) -> Result<String, &'static str> {
    if authority.contains('@') {
        return Err("has a user name or password");
    }
    let (host, port) = authority
        .rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .unwrap_or((authority, ""));
    let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => format!("[{}]", address.parse::<Ipv6Addr>().or(Err("has a bad host"))?),
        None if host.is_empty() => return Err("has no host"),
        None if host.contains(['[', ']', ':']) => return Err("has a bad host"),
        None => host.to_ascii_lowercase(),
    };
    match port.parse::<u16>() {
        _ if port.is_empty() => Ok(host),
        Ok(_) if port.starts_with('+') => Err("has a bad port"),
        Ok(port) if port == default_port => Ok(host),
        Ok(port) => Ok(format!("{host}:{port}")),
        Err(_) => Err("has a bad port"),
    }
}

fn upper_escapes(text: &str) -> String {
    let mut out = text.to_owned();
    for (at, _) in text.match_indices('%') {
        if let Some(digits) = out.get_mut(at + 1..at + 3)
            && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            digits.make_ascii_uppercase();
        }
    }
    out
}

impl FromStr for ServerUri {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self, Error> {
        canonical(uri).map(Self).map_err(|problem| {
            // What stands before an `@` may be a password.
            let shown = uri
                .rsplit_once('@')
                .map_or_else(|| uri.to_owned(), |(_, rest)| format!("…@{rest}"));
            Error::BadServerUri { uri: excerpt(&shown), problem }
        })
    }
}

impl TryFrom<String> for ServerUri {
    type Error = Error;

    fn try_from(uri: String) -> Result<Self, Error> {
        uri.parse()
    }
}

impl fmt::Display for ServerUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
