use crate::Algorithm;

/// Why a key or a signature was refused. Text from the input is shown short and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a JWS of the expected form.
    #[error("malformed JWS: {0}")]
    MalformedJws(&'static str),
    /// The algorithm is neither ES256 nor EdDSA.
    #[error("algorithm {0:?} is not allowed; use ES256 or EdDSA")]
    AlgNotAllowed(String),
    /// The header names an algorithm that is not the key's.
    #[error("the header says {header}, but the key is for {key}")]
    AlgMismatch {
        /// The header's algorithm.
        header: Algorithm,
        /// The key's algorithm.
        key: Algorithm,
    },
    /// The header asks for an extension, with `crit` or `b64`.
    #[error("the header has `{0}`, and no JWS extension is supported")]
    UnsupportedExtension(&'static str),
    /// The signature was made for another purpose.
    #[error("the signature's `typ` is {}, but must be {}", shown(found.as_deref()), shown(*expected))]
    WrongTyp {
        /// The `typ` that was asked for.
        expected: Option<&'static str>,
        /// The `typ` in the header.
        found: Option<String>,
    },
    /// No key could have made this signature.
    #[error("no known key fits the signature, whose `kid` is {}", shown(.0.as_deref()))]
    UnknownKey(Option<String>),
    /// The payload was changed, or another key signed it.
    #[error("the signature does not verify: the content was changed, or another key signed it")]
    BadSignature,
    /// A key or key set is not JSON.
    #[error("the key file is not strict JSON: {0}")]
    NotJson(String),
    /// A member of a key or key set is missing or wrong.
    #[error("malformed key: `{field}` {problem}")]
    MalformedKey {
        /// The member's path, such as `keys[1].x`.
        field: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// This member rules the key out: it is not a P-256 or Ed25519 signature key.
    #[error("`{0}` shows that this is not a P-256 or Ed25519 signature key")]
    UnsupportedKey(&'static str),
    /// A key set is past its limit.
    #[error("the key set holds more than {0} keys")]
    TooManyKeys(usize),
    /// The random bytes are not a P-256 scalar, which happens once in 2³² draws.
    #[error("these random bytes do not make a key; draw again")]
    UnusableRandomness,
    /// The text is not a thumbprint.
    #[error("a key thumbprint is 43 base64url characters (RFC 7638 with SHA-256)")]
    MalformedThumbprint,
}

impl From<toolbound_jcs::FieldError> for Error {
    fn from(error: toolbound_jcs::FieldError) -> Self {
        let (field, problem) = error.into_parts();
        Self::MalformedKey { field, problem }
    }
}

impl Error {
    /// A stable name for the cause, such as `jose.alg-not-allowed`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::MalformedJws(_) => "jose.malformed-jws",
            Self::AlgNotAllowed(_) => "jose.alg-not-allowed",
            Self::AlgMismatch { .. } => "jose.alg-mismatch",
            Self::UnsupportedExtension(_) => "jose.unsupported-extension",
            Self::WrongTyp { .. } => "jose.wrong-typ",
            Self::UnknownKey(_) => "jose.unknown-key",
            Self::BadSignature => "jose.bad-signature",
            Self::NotJson(_) | Self::MalformedKey { .. } => "jose.malformed-key",
            Self::UnsupportedKey(_) => "jose.unsupported-key",
            Self::TooManyKeys(_) => "jose.too-many-keys",
            Self::UnusableRandomness => "jose.unusable-randomness",
            Self::MalformedThumbprint => "jose.malformed-thumbprint",
        }
    }

    pub(crate) fn key(field: &str, problem: &'static str) -> Self {
        Self::MalformedKey { field: field.to_owned(), problem }
    }
}

fn shown(text: Option<&str>) -> String {
    text.map_or_else(|| "absent".to_owned(), |text| format!("{text:?}"))
}

/// Keeps a hostile value from flooding a log.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().take(80).collect()
}
