use std::{fmt, str::FromStr};

use crate::{Error, error::excerpt};

/// A signature algorithm. Each key has exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// ECDSA over P-256 with SHA-256.
    Es256,
    /// Ed25519.
    EdDsa,
}

impl Algorithm {
    /// The `alg` value that this crate writes.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Es256 => "ES256",
            Self::EdDsa => "EdDSA",
        }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "ES256" => Ok(Self::Es256),
            // RFC 9864 gives the same algorithm a second name.
            "EdDSA" | "Ed25519" => Ok(Self::EdDsa),
            _ => Err(Error::AlgNotAllowed { alg: excerpt(name) }),
        }
    }
}
