//! Whether a call's own arguments named what a server was refused.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use toolbound_sandbox_capabilities::{Access, Host};
use url::Url;

use crate::{Attempt, Event};

/// Longer than any path, and than any URL that servers take.
const MAX_NAME_BYTES: usize = 16 * 1024;
/// How many strings are checked against the file system, which is the slow part.
const MAX_LINK_LOOKUPS: usize = 1024;

impl Event {
    /// Whether a string anywhere in a call's `arguments` names the path or host at issue. If so,
    /// the caller asked for the attempt, and it says nothing about the server.
    ///
    /// A path names itself, what lies under it, a missing folder above it and a temporary file
    /// beside it. This may look at the file system, to follow symbolic links.
    pub fn is_named_by(&self, arguments: &Value) -> bool {
        let host = |host: &Host, port| {
            let by_address = self.address.map(Host::from);
            strings(arguments).flat_map(words).filter_map(destination).any(|(named, named_port)| {
                let same = named == *host
                    || Some(&named) == by_address.as_ref()
                    || (named.is_loopback() && host.is_loopback());
                same && named_port.zip(port).is_none_or(|(named, tried)| named == tried)
            })
        };
        match &self.attempt {
            Attempt::Access(Access::Read(path) | Access::Write(path))
            | Attempt::Protected(path)
            | Attempt::UnixSocket(path) => names_file(self, path, arguments),
            Attempt::Access(Access::Connect { host: name, port })
            | Attempt::PrivateAddress { host: name, port, .. }
            | Attempt::Datagram { host: name, port } => host(name, Some(*port)),
            Attempt::Lookup(name) => host(name, None),
            Attempt::Access(_) | Attempt::Listen | Attempt::Unreadable | Attempt::Overflow => false,
        }
    }
}

fn strings(value: &Value) -> impl Iterator<Item = &str> {
    let mut pending = vec![value];
    std::iter::from_fn(move || {
        loop {
            match pending.pop()? {
                Value::String(text) => return Some(text.as_str()),
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => pending.extend(members.values()),
                _ => {}
            }
        }
    })
}

/// The whole text, then each word, since a path or URL may sit in a command line or a document.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| c.is_whitespace() || "\"'`<>(),;=".contains(c));
    let parts = parts.filter(move |word| word.len() < text.len() && word.contains(['/', '.', ':']));
    std::iter::once(text).chain(parts).filter(|word| (1..MAX_NAME_BYTES).contains(&word.len()))
}

fn destination(word: &str) -> Option<(Host, Option<u16>)> {
    if let Ok(host) = word.parse() {
        return Some((host, None));
    }
    let with_scheme = word.contains("://").then(|| Url::parse(word));
    // Covers `host:port`, `host/path` and `user@host:path`.
    let url = with_scheme.unwrap_or_else(|| Url::parse(&format!("any://{word}")));
    let url = url.or_else(|_| Url::parse(&format!("any://{}", word.replacen(':', "/", 1)))).ok()?;
    Some((url.host_str()?.parse().ok()?, url.port_or_known_default()))
}

fn names_file(event: &Event, real: &Path, arguments: &Value) -> bool {
    let requested = event.requested.as_deref().map(normalised);
    let tried = || std::iter::once(real).chain(requested.as_deref());
    let matches = |named: &Path| tried().any(|path| is_about(event, named, path));
    let mut lookups = 0..MAX_LINK_LOOKUPS;
    strings(arguments).flat_map(words).map(as_path).any(|named| {
        matches(&normalised(&named))
            || (named.is_absolute()
                && lookups.next().is_some()
                && through_links(&named).is_some_and(|target| matches(&target)))
    })
}

fn as_path(word: &str) -> PathBuf {
    let from_url = || Url::parse(word).ok()?.to_file_path().ok();
    let from_url = word.starts_with("file:").then(from_url).flatten();
    // Without its `~`, a path under the home folder matches as a relative one.
    from_url.unwrap_or_else(|| word.strip_prefix("~/").unwrap_or(word).into())
}

fn through_links(path: &Path) -> Option<PathBuf> {
    let via_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(via_folder)
}

fn is_about(event: &Event, named: &Path, tried: &Path) -> bool {
    // The root and the empty path would excuse everything.
    let Some(name) = named.file_name() else { return named == tried };
    // A relative path is taken against a base that only the server knows.
    let is = |path: &Path| path.ends_with(named);
    // A bare word, such as `home`, is too common to stand for everything under a folder.
    let stands_for_folder = named.components().count() > 1;
    if is(tried) || (stands_for_folder && tried.ancestors().any(is)) {
        return true;
    }
    let is_temporary = tried.file_name().is_some_and(|temporary| {
        let (temporary, name) = (temporary.to_string_lossy(), name.to_string_lossy());
        temporary.trim_start_matches('.').starts_with(name.trim_start_matches('.'))
            && is(&tried.with_file_name(&*name))
    });
    event.changes_folder && (is_temporary || named.starts_with(tried))
}

/// Resolves dot segments as text, dropping those that climb out.
fn normalised(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(result.pop()),
            other => result.push(other),
        }
    }
    result
}
