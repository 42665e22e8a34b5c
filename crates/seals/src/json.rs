//! Strict reading, and plain writing, of this crate's own JSON objects.

use std::{borrow::Cow, fmt::Display, str::FromStr};

use toolbound_jcs::{Document, JsonKind, Node};
use toolbound_jose::{Algorithm, PublicKey};

use crate::{Error, error::excerpt, exact, time};

pub(crate) fn parse<'a>(text: &'a [u8], part: &'static str) -> Result<Document<'a>, Error> {
    Document::parse(text).map_err(|error| Error::malformed(part, error))
}

/// An object whose faults are reported under one name.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    pub(crate) node: Node<'a>,
    pub(crate) part: &'static str,
}

impl<'a> Object<'a> {
    pub(crate) fn new(node: Node<'a>, part: &'static str) -> Result<Self, Error> {
        if node.kind() != JsonKind::Object {
            return Err(Error::malformed(part, "it is not an object"));
        }
        Ok(Self { node, part })
    }

    pub(crate) fn version_1(self) -> Result<Self, Error> {
        match self.integer("v")? {
            1 => Ok(self),
            _ => Err(Error::UnsupportedVersion(self.part)),
        }
    }

    pub(crate) fn only(self, known: &[&str]) -> Result<Self, Error> {
        match self.node.members().find(|(name, _)| !known.contains(&&**name)) {
            Some((name, _)) => {
                Err(Error::malformed(self.part, format!("unknown member {:?}", excerpt(&name))))
            }
            None => Ok(self),
        }
    }

    pub(crate) fn fault(self, name: &str, problem: &str) -> Error {
        Error::malformed(self.part, format!("`{name}` {problem}"))
    }

    pub(crate) fn member(self, name: &str) -> Result<Node<'a>, Error> {
        self.node.get(name).ok_or_else(|| self.fault(name, "is missing"))
    }

    pub(crate) fn text(self, name: &str) -> Result<Cow<'a, str>, Error> {
        self.member(name)?.as_str().ok_or_else(|| self.fault(name, "is not a string"))
    }

    pub(crate) fn integer(self, name: &str) -> Result<u64, Error> {
        exact::whole_number(self.member(name)?)
            .ok_or_else(|| self.fault(name, "is not a whole number"))
    }

    pub(crate) fn time(self, name: &str) -> Result<u64, Error> {
        match self.integer(name)? {
            seconds @ ..=time::LATEST => Ok(seconds),
            _ => Err(self.fault(name, "is after the year 9999")),
        }
    }

    pub(crate) fn parsed<T: FromStr>(self, name: &str) -> Result<T, Error> {
        self.text(name)?.parse().map_err(|_| self.fault(name, "is not well formed"))
    }

    pub(crate) fn optional<T: FromStr>(self, name: &str) -> Result<Option<T>, Error> {
        self.node.get(name).map(|_| self.parsed(name)).transpose()
    }

    pub(crate) fn array(self, name: &str) -> Result<impl Iterator<Item = Node<'a>>, Error> {
        let node = self.member(name)?;
        if node.kind() != JsonKind::Array {
            return Err(self.fault(name, "is not an array"));
        }
        Ok(node.items())
    }

    /// An array of at least one string.
    pub(crate) fn list<T: FromStr>(self, name: &str) -> Result<Vec<T>, Error> {
        let items: Option<Vec<T>> =
            self.array(name)?.map(|item| item.as_str()?.parse().ok()).collect();
        items
            .filter(|items| !items.is_empty())
            .ok_or_else(|| self.fault(name, "is empty, or has an item that is not well formed"))
    }
}

/// Reads a JWK that has its thumbprint's members and no other, so that none goes unsigned.
pub(crate) fn read_key(node: Node<'_>) -> Result<PublicKey, Error> {
    let key = PublicKey::from_node(node).map_err(|error| Error::malformed("key", error))?;
    Object::new(node, "key")?.only(match key.algorithm() {
        Algorithm::EdDsa => &["crv", "kty", "x"],
        _ => &["crv", "kty", "x", "y"],
    })?;
    Ok(key)
}

pub(crate) fn write_key(key: &PublicKey) -> Result<String, Error> {
    exact::form(parse(key.to_jwk().as_bytes(), "key")?.root(), &["alg", "kid", "use"], "key")
}

pub(crate) fn quote(value: impl Display) -> String {
    toolbound_jcs::quote(&value.to_string())
}

pub(crate) fn quote_all(values: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", values.into_iter().map(quote).collect::<Vec<_>>().join(","))
}

/// A node's own bytes, fit for a line of stdio. In valid JSON a raw CR or LF is only spacing.
pub(crate) fn one_line(node: Node<'_>) -> String {
    node.raw().replace(['\r', '\n'], " ")
}
