//! Paths are POSIX text on every platform, so that a signed block means one thing everywhere.

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::{BAD_PATH, Error, RELATIVE_PATH};

/// Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;

/// The one spelling of a granted path: no `.`, no repeated separator and no trailing one.
pub(crate) fn parse_grant(text: &str) -> Result<String, Error> {
    let bad = |problem| Err(Error::about(BAD_PATH, text, problem));
    if !text.starts_with('/') {
        return Err(Error::about(RELATIVE_PATH, text, "is not an absolute path"));
    }
    if text.contains('\0') {
        return bad("holds a NUL");
    }
    if text.len() > MAX_PATH_BYTES {
        return bad("is longer than 4096 bytes");
    }
    // After a symbolic link, `..` names a different folder from the one a reviewer reads.
    if text.split('/').any(|segment| segment == "..") {
        return bad("holds `..`; name the folder directly");
    }
    let segments: Vec<_> = text.split('/').filter(|s| !matches!(*s, "" | ".")).collect();
    Ok(format!("/{}", segments.join("/")))
}

/// The deepest path that a grant could name and that holds `path`, with dot segments resolved.
/// That is `path` itself unless a segment is not UTF-8. `None` if it is relative or holds a NUL.
pub(crate) fn resolve(path: &Path) -> Option<String> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if !bytes.starts_with(b"/") || bytes.contains(&0) {
        return None;
    }
    let mut segments = Vec::new();
    for segment in bytes.split(|&b| b == b'/') {
        match segment {
            b"" | b"." => {}
            b".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    let names: Vec<_> = segments.into_iter().map_while(|s| str::from_utf8(s).ok()).collect();
    Some(format!("/{}", names.join("/")))
}

/// `/a/b`, then `/a`, then `/`.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| match path.rsplit_once('/')? {
        ("", "") => None,
        ("", _) => Some("/"),
        (parent, _) => Some(parent),
    })
}

pub(crate) fn covers(grants: &BTreeSet<String>, path: &str) -> bool {
    ancestors(path).any(|ancestor| grants.contains(ancestor))
}

/// Drops each grant that lies inside another.
pub(crate) fn outermost(grants: &BTreeSet<String>) -> BTreeSet<String> {
    let is_nested = |path: &str| ancestors(path).skip(1).any(|parent| grants.contains(parent));
    grants.iter().filter(|path| !is_nested(path)).cloned().collect()
}
