//! The JSON plumbing that keys and headers share.

use std::borrow::Cow;

use toolbound_jcs::{Document, Node, quote};

use crate::{Error, encoding};

pub(crate) fn document(json: &[u8]) -> Result<Document<'_>, Error> {
    Document::parse(json).map_err(|error| Error::NotJson { problem: error.to_string() })
}

pub(crate) fn optional<'a>(jwk: Node<'a>, field: &str) -> Result<Option<Cow<'a, str>>, Error> {
    jwk.get(field)
        .map(|v| v.as_str().ok_or_else(|| Error::key(field, "is not a string")))
        .transpose()
}

pub(crate) fn required<'a>(jwk: Node<'a>, field: &str) -> Result<Cow<'a, str>, Error> {
    optional(jwk, field)?.ok_or_else(|| Error::key(field, "is missing"))
}

pub(crate) fn bytes(jwk: Node<'_>, field: &str, out: &mut [u8; 32]) -> Result<(), Error> {
    encoding::decode_exact(&required(jwk, field)?, out)
        .ok_or_else(|| Error::key(field, "is not 32 bytes of unpadded base64url"))
}

/// Appends `,"name":"value"`.
pub(crate) fn push_member(out: &mut String, name: &str, value: &str) {
    out.extend([",\"", name, "\":", &quote(value)]);
}
