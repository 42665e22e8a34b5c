use std::str::FromStr;

use toolbound_jcs::{Document, Field};

use crate::{Algorithm, Error, PublicKey, encoding, error::excerpt, jwk};

/// What a signature is for, carried as the header's `typ`. Give each kind of statement its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Typ(Option<&'static str>);

impl Typ {
    /// For formats that define no `typ`. It writes none, and accepts none or the generic values
    /// that libraries add by themselves (`JOSE`, `JWT`).
    pub const NONE: Self = Self(None);

    /// A media type without its `application/` prefix, such as `toolbound-seal+jws`.
    pub const fn new(typ: &'static str) -> Self {
        Self(Some(typ))
    }

    fn accepts(self, found: Option<&str>) -> bool {
        let Some(found) = found else { return self.0.is_none() };
        // RFC 7515 §4.1.9: case does not count, and the prefix is optional.
        let found = match found.split_once('/') {
            Some((prefix, rest)) if prefix.eq_ignore_ascii_case("application") => rest,
            _ => found,
        };
        match self.0 {
            Some(expected) => found.eq_ignore_ascii_case(expected),
            None => found.eq_ignore_ascii_case("JOSE") || found.eq_ignore_ascii_case("JWT"),
        }
    }
}

/// A protected header that passed every check that needs no key.
pub(crate) struct Header {
    pub(crate) algorithm: Algorithm,
    pub(crate) kid: Option<String>,
}

impl Header {
    pub(crate) fn decode(encoded: &str, typ: Typ) -> Result<Self, Error> {
        let json =
            encoding::decode(encoded).ok_or(Error::MalformedJws("the header is not base64url"))?;
        let document = Document::parse(&json)
            .map_err(|_| Error::MalformedJws("the header is not strict JSON"))?;
        let root = Field::new(document.root());
        let text =
            |name, problem| jwk::optional(root, name).map_err(|_| Error::MalformedJws(problem));

        let alg = text("alg", "`alg` is not a string")?;
        let algorithm = alg.ok_or(Error::MalformedJws("the header has no `alg`"))?.parse()?;
        if let Some(member) = ["crit", "b64"].into_iter().find(|name| root.get(name).is_some()) {
            return Err(Error::UnsupportedExtension(member));
        }
        let found = text("typ", "`typ` is not a string")?;
        if !typ.accepts(found.as_deref()) {
            return Err(Error::WrongTyp { expected: typ.0, found: found.as_deref().map(excerpt) });
        }
        Ok(Self { algorithm, kid: text("kid", "`kid` is not a string")?.map(String::from) })
    }
}

pub(crate) fn encode(key: &PublicKey, typ: Typ) -> String {
    let members = [("alg", Some(key.algorithm().as_str())), ("kid", key.kid()), ("typ", typ.0)];
    let given = members.into_iter().filter_map(|(name, value)| Some((name, value?)));
    encoding::encode(jwk::object(given).as_bytes())
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "ES256" => Ok(Self::Es256),
            // RFC 9864 gives the same algorithm a second name.
            "EdDSA" | "Ed25519" => Ok(Self::EdDsa),
            _ => Err(Error::AlgNotAllowed(excerpt(name))),
        }
    }
}
