//! Typed reads of an object's members, whose errors name the member.

use std::{borrow::Cow, str::FromStr, time::SystemTime};

use toolbound_jcs::{Digest, Document, JsonKind, Node};
use toolbound_jose::{KeySet, PublicKey};

use crate::{Error, Limits, rfc3339};

/// Reads JSON text with a type's `from_node`, under the default limits.
pub(crate) fn parse<T>(
    json: &[u8],
    from_node: fn(Node<'_>, &Limits) -> Result<T, Error>,
) -> Result<T, Error> {
    from_node(Document::parse(json)?.root(), &Limits::default())
}

pub(crate) fn required<'a>(parent: Node<'a>, field: &str) -> Result<Node<'a>, Error> {
    parent.get(field).ok_or_else(|| Error::malformed(field, "is missing"))
}

pub(crate) fn object<'a>(parent: Node<'a>, field: &str) -> Result<Node<'a>, Error> {
    let node = required(parent, field)?;
    if node.kind() == JsonKind::Object {
        Ok(node)
    } else {
        Err(Error::malformed(field, "is not an object"))
    }
}

pub(crate) fn text<'a>(parent: Node<'a>, field: &str) -> Result<Cow<'a, str>, Error> {
    required(parent, field)?.as_str().ok_or_else(|| Error::malformed(field, "is not a string"))
}

pub(crate) fn filled(parent: Node<'_>, field: &str) -> Result<String, Error> {
    let text = text(parent, field)?;
    if text.is_empty() { Err(Error::malformed(field, "is empty")) } else { Ok(text.into_owned()) }
}

/// Reads a member that may be absent or `null`.
pub(crate) fn optional<'a, T>(
    parent: Node<'a>,
    field: &str,
    read: impl FnOnce(Node<'a>, &str) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    parent
        .get(field)
        .filter(|node| node.kind() != JsonKind::Null)
        .map(|_| read(parent, field))
        .transpose()
}

pub(crate) fn parsed<T: FromStr>(
    parent: Node<'_>,
    field: &str,
    problem: &'static str,
) -> Result<T, Error> {
    text(parent, field)?.parse().map_err(|_| Error::malformed(field, problem))
}

pub(crate) fn digest(parent: Node<'_>, field: &str) -> Result<Digest, Error> {
    parsed(parent, field, "is not `sha256-` and 43 base64url characters")
}

pub(crate) fn time(parent: Node<'_>, field: &str) -> Result<SystemTime, Error> {
    rfc3339::parse(&text(parent, field)?)
        .ok_or_else(|| Error::malformed(field, "is not an RFC 3339 time"))
}

pub(crate) fn key(parent: Node<'_>, field: &str) -> Result<PublicKey, Error> {
    PublicKey::from_node(object(parent, field)?)
        .map_err(|source| Error::BadKey { field: field.into(), source })
}

pub(crate) fn key_set(jwks: Node<'_>, field: &str, limit: usize) -> Result<KeySet, Error> {
    KeySet::from_node(jwks, limit).map_err(|source| Error::BadKey { field: field.into(), source })
}

/// Reads each element of an array. An absent array is empty.
pub(crate) fn each<'a, T>(
    parent: Node<'a>,
    field: &str,
    limit: usize,
    mut read: impl FnMut(Node<'a>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let Some(array) = parent.get(field) else { return Ok(Vec::new()) };
    if array.kind() != JsonKind::Array {
        return Err(Error::malformed(field, "is not an array"));
    }
    if array.items().nth(limit).is_some() {
        return Err(Error::TooMany { field: field.into(), limit });
    }
    let read =
        |(index, item)| read(item).map_err(|error| error.within(&format!("{field}[{index}]")));
    array.items().enumerate().map(read).collect()
}

/// Refuses a format version other than 1, which an absent `v` also means.
pub(crate) fn format_version(parent: Node<'_>) -> Result<(), Error> {
    match parent.get("v").map(Node::as_u64) {
        None | Some(Some(1)) => Ok(()),
        Some(Some(2..)) => Err(Error::NewerFormat { field: "v".into() }),
        Some(_) => Err(Error::malformed("v", "is not a format version")),
    }
}

/// The text that a signature over `node` covers.
pub(crate) fn canonical(node: Node<'_>) -> Result<String, Error> {
    utf8(node.canonical()?)
}

pub(crate) fn utf8(json: Vec<u8>) -> Result<String, Error> {
    String::from_utf8(json).map_err(|_| Error::malformed("", "is not UTF-8"))
}
