//! The JSON plumbing that keys and headers share.

use std::borrow::Cow;

use toolbound_jcs::{Document, Field, FieldError, Node, push_quoted};

use crate::{Error, encoding};

pub(crate) fn document(json: &[u8]) -> Result<Document<'_>, Error> {
    Document::parse(json).map_err(|error| Error::NotJson(error.to_string()))
}

pub(crate) fn optional<'a>(jwk: Field<'a>, name: &str) -> Result<Option<Cow<'a, str>>, FieldError> {
    jwk.get(name).map(Field::as_text).transpose()
}

pub(crate) fn bytes(jwk: Node<'_>, field: &str, out: &mut [u8; 32]) -> Result<(), Error> {
    encoding::decode_exact(&Field::new(jwk).text(field)?, out)
        .ok_or_else(|| Error::key(field, "is not 32 bytes of unpadded base64url"))
}

/// An object whose members are all strings, in this order and on one line.
pub(crate) fn object(members: impl IntoIterator<Item = (&'static str, impl AsRef<str>)>) -> String {
    let mut json = String::with_capacity(128);
    json.push('{');
    for (at, (name, value)) in members.into_iter().enumerate() {
        json.extend([if at == 0 { "\"" } else { ",\"" }, name, "\":"]);
        push_quoted(&mut json, value.as_ref());
    }
    json + "}"
}
