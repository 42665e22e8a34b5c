//! The kinds of value that this crate's formats share.

use std::time::SystemTime;

use toolbound_jcs::{Digest, Document, Field, FieldError, JsonKind, Node};
use toolbound_jose::{KeySet, PublicKey};

use crate::{Error, Limits, rfc3339};

/// Reads JSON text with a type's `from_node`, under the default limits.
pub(crate) fn parse<T>(
    json: &[u8],
    from_node: fn(Node<'_>, &Limits) -> Result<T, Error>,
) -> Result<T, Error> {
    from_node(Document::parse(json)?.root(), &Limits::default())
}

pub(crate) fn filled(parent: Field<'_>, name: &str) -> Result<String, FieldError> {
    match parent.text(name)? {
        text if text.is_empty() => Err(parent.member(name)?.fault("is empty")),
        text => Ok(text.into_owned()),
    }
}

/// Reads a member that may be absent or `null`.
pub(crate) fn optional<'a, T>(
    parent: Field<'a>,
    name: &str,
    read: impl FnOnce(Field<'a>, &str) -> Result<T, FieldError>,
) -> Result<Option<T>, FieldError> {
    let given = parent.get(name).filter(|member| member.node().kind() != JsonKind::Null);
    given.map(|_| read(parent, name)).transpose()
}

pub(crate) fn digest(parent: Field<'_>, name: &str) -> Result<Digest, FieldError> {
    parent.parsed(name, "is not `sha256-` and 43 base64url characters")
}

pub(crate) fn time(parent: Field<'_>, name: &str) -> Result<SystemTime, FieldError> {
    let member = parent.member(name)?;
    rfc3339::parse(&member.as_text()?).ok_or_else(|| member.fault("is not an RFC 3339 time"))
}

pub(crate) fn key(parent: Field<'_>, name: &str) -> Result<PublicKey, Error> {
    let jwk = parent.member(name)?.as_object()?;
    PublicKey::from_node(jwk.node()).map_err(|source| Error::BadKey { field: jwk.place(), source })
}

pub(crate) fn key_set(jwks: Node<'_>, field: &str, limit: usize) -> Result<KeySet, Error> {
    KeySet::from_node(jwks, limit).map_err(|source| Error::BadKey { field: field.into(), source })
}

/// Reads each element of an array. An absent array is empty.
pub(crate) fn each<'a, T>(
    parent: Node<'a>,
    name: &str,
    limit: usize,
    mut read: impl FnMut(Node<'a>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let Some(array) = Field::new(parent).get(name) else { return Ok(Vec::new()) };
    if array.items()?.nth(limit).is_some() {
        return Err(Error::TooMany { field: array.place(), limit });
    }
    array.items()?.map(|it| read(it.node()).map_err(|error| error.within(&it.place()))).collect()
}

/// Refuses a format version other than 1, which an absent `v` also means.
pub(crate) fn version_1(object: Field<'_>) -> Result<Field<'_>, Error> {
    let Some(version) = object.get("v") else { return Ok(object) };
    match version.node().as_u64() {
        Some(1) => Ok(object),
        Some(2..) => Err(Error::NewerFormat(version.place())),
        _ => Err(version.fault("is not a format version").into()),
    }
}

/// The text that a signature over `node` covers.
pub(crate) fn canonical(node: Node<'_>) -> Result<String, Error> {
    String::from_utf8(node.canonical()?).map_err(|_| Error::malformed("", "is not UTF-8"))
}
