use std::{fmt, str::FromStr};

use toolbound_jcs::Digest;
use toolbound_jose::Thumbprint;

use crate::Error;

/// What a revocation can name. It displays and parses as the digest or thumbprint alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RevocationId {
    /// One delegation, and all that was delegated from it.
    Delegation(Digest),
    /// Every chain that a key starts, holds or has passed through.
    Key(Thumbprint),
}

impl fmt::Display for RevocationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delegation(id) => id.fmt(f),
            Self::Key(thumbprint) => thumbprint.fmt(f),
        }
    }
}

impl FromStr for RevocationId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let delegation = text.parse().map(Self::Delegation);
        delegation.or_else(|_| text.parse().map(Self::Key)).map_err(|_| {
            Error::malformed("id", "it is neither a `sha256-…` delegation id nor a key thumbprint")
        })
    }
}
