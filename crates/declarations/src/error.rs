use toolbound_jose::Thumbprint;

use crate::Kind;

/// Why something was refused. Text from the input is shown short and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message explains it and its fields")]
pub enum Error {
    #[error("{0}")]
    Json(#[from] toolbound_jcs::Error),
    #[error("`{field}` {problem}")]
    Malformed { field: String, problem: &'static str },
    #[error("`{field}` is not 1, so a newer program wrote this; upgrade to read it")]
    NewerFormat { field: String },
    #[error("`{field}` holds more than the limit of {limit}")]
    TooMany { field: String, limit: usize },
    #[error("the server URI {uri:?} {problem}")]
    BadServerUri { uri: String, problem: &'static str },
    #[error("`{field}`: {source}")]
    BadKey { field: String, source: toolbound_jose::Error },

    #[error("the manifest's signature fails: {0}")]
    Signature(#[source] toolbound_jose::Error),
    #[error("the manifest is for the server {found:?}, not {expected:?}")]
    WrongServer { expected: String, found: String },
    #[error("the manifest names the publisher {found:?}, not {expected:?}")]
    WrongPublisher { expected: String, found: String },
    #[error("the manifest is not valid before {issued_at}; check both clocks")]
    NotYetValid { issued_at: String },
    #[error("the manifest expired at {expires_at}")]
    Expired { expires_at: String },
    #[error("the key {key} has been revoked")]
    KeyRevoked { key: Thumbprint },
    #[error("the key statement at `{field}` fails: {source}")]
    KeyStatement { field: String, source: toolbound_jose::Error },

    #[error("the manifest has no entry for the {kind} {key:?}")]
    NotInManifest { kind: Kind, key: String },
    #[error("the {kind} {key:?} is not what was signed")]
    HashMismatch { kind: Kind, key: String },
    #[error("the `{member}` of the {kind} {key:?} is missing or is not the right one")]
    StampMismatch { kind: Kind, key: String, member: &'static str },
    #[error("more than one {kind} is named {name:?}")]
    DuplicateName { kind: Kind, name: String },
    #[error("the manifest lists the {kind} {name:?}, which the bundle lacks")]
    MissingDeclaration { kind: Kind, name: String },

    #[error("the attestation's signature fails: {0}")]
    AttestationSignature(#[source] toolbound_jose::Error),
    #[error("the key {key} is the publisher's, so it cannot attest this server")]
    SelfAttested { key: Thumbprint },
    #[error("the attestation is for the server {found:?}, not {expected:?}")]
    AttestationWrongServer { expected: String, found: String },
    #[error("the attestation is of another manifest; signing again voids an attestation")]
    AttestationWrongManifest,
    #[error("the attestation is not valid before {issued_at}; check both clocks")]
    AttestationNotYetValid { issued_at: String },
    #[error("the attestation expired at {expires_at}")]
    AttestationExpired { expires_at: String },
    #[error("the verifier saw the server exceed its declared capabilities (tools: {tools:?})")]
    Nonconformant { tools: Vec<String> },
}

impl Error {
    /// A stable name for the cause, such as `declarations.hash-mismatch`.
    ///
    /// A failed manifest signature keeps its `jose.` code, and bad JSON its `json.` code.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Json(source) => source.code(),
            Self::Signature(source) | Self::BadKey { source, .. } => source.code(),
            Self::Malformed { .. } => "declarations.malformed",
            Self::NewerFormat { .. } => "declarations.newer-format",
            Self::TooMany { .. } => "declarations.too-many",
            Self::BadServerUri { .. } => "declarations.bad-server-uri",
            Self::WrongServer { .. } => "declarations.wrong-server",
            Self::WrongPublisher { .. } => "declarations.wrong-publisher",
            Self::NotYetValid { .. } => "declarations.not-yet-valid",
            Self::Expired { .. } => "declarations.expired",
            Self::KeyRevoked { .. } => "declarations.key-revoked",
            Self::KeyStatement { .. } => "declarations.bad-key-statement",
            Self::NotInManifest { .. } => "declarations.not-in-manifest",
            Self::HashMismatch { .. } => "declarations.hash-mismatch",
            Self::StampMismatch { .. } => "declarations.stamp-mismatch",
            Self::DuplicateName { .. } => "declarations.duplicate-name",
            Self::MissingDeclaration { .. } => "declarations.missing-declaration",
            Self::AttestationSignature(_) => "attestation.bad-signature",
            Self::SelfAttested { .. } => "attestation.by-publisher",
            Self::AttestationWrongServer { .. } => "attestation.wrong-server",
            Self::AttestationWrongManifest => "attestation.wrong-manifest",
            Self::AttestationNotYetValid { .. } => "attestation.not-yet-valid",
            Self::AttestationExpired { .. } => "attestation.expired",
            Self::Nonconformant { .. } => "attestation.nonconformant",
        }
    }

    pub(crate) fn malformed(field: &str, problem: &'static str) -> Self {
        Self::Malformed { field: field.to_owned(), problem }
    }

    /// Puts the path of an enclosing value before the field's own.
    pub(crate) fn within(mut self, parent: &str) -> Self {
        if let Self::Malformed { field, .. }
        | Self::NewerFormat { field }
        | Self::TooMany { field, .. }
        | Self::BadKey { field, .. }
        | Self::KeyStatement { field, .. } = &mut self
        {
            *field = if field.is_empty() { parent.to_owned() } else { format!("{parent}.{field}") };
        }
        self
    }
}

/// Keeps a hostile value from flooding a log.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().take(200).collect()
}
