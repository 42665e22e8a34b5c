use toolbound_jose::Thumbprint;

use crate::Kind;

/// Why something was refused. Text from the input is shown short and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not strict JSON, or has no canonical form.
    #[error("{0}")]
    Json(#[from] toolbound_jcs::Error),
    /// A member is missing or wrong.
    #[error("`{field}` {problem}")]
    #[non_exhaustive]
    Malformed {
        /// The member's path.
        field: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A newer program wrote it.
    #[error("`{field}` is not 1, so a newer program wrote this; upgrade to read it")]
    #[non_exhaustive]
    NewerFormat {
        /// The member's path.
        field: String,
    },
    /// A list is past its limit.
    #[error("`{field}` holds more than the limit of {limit}")]
    #[non_exhaustive]
    TooMany {
        /// The member's path.
        field: String,
        /// The limit in force.
        limit: usize,
    },
    /// Text is not a server URI.
    #[error("the server URI {uri:?} {problem}")]
    #[non_exhaustive]
    BadServerUri {
        /// The text, without any password.
        uri: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A key or a key set cannot be used.
    #[error("`{field}`: {source}")]
    #[non_exhaustive]
    BadKey {
        /// The member's path.
        field: String,
        /// The cause.
        source: toolbound_jose::Error,
    },

    /// The manifest's signature does not verify.
    #[error("the manifest's signature fails: {0}")]
    Signature(#[source] toolbound_jose::Error),
    /// The manifest is bound to another server.
    #[error("the manifest is for the server {found:?}, not {expected:?}")]
    #[non_exhaustive]
    WrongServer {
        /// What was asked for.
        expected: String,
        /// What it names.
        found: String,
    },
    /// The manifest names another publisher than its document does.
    #[error("the manifest names the publisher {found:?}, not {expected:?}")]
    #[non_exhaustive]
    WrongPublisher {
        /// What was asked for.
        expected: String,
        /// What it names.
        found: String,
    },
    /// The manifest is dated ahead.
    #[error("the manifest is not valid before {issued_at}; check both clocks")]
    #[non_exhaustive]
    NotYetValid {
        /// Its `issuedAt`.
        issued_at: String,
    },
    /// The manifest's time is over.
    #[error("the manifest expired at {expires_at}")]
    #[non_exhaustive]
    Expired {
        /// Its `expiresAt`.
        expires_at: String,
    },
    /// The key is revoked.
    #[error("the key {key} has been revoked")]
    KeyRevoked {
        /// The key's thumbprint.
        key: Thumbprint,
    },
    /// A signature of an endorsement or a revocation does not verify.
    #[error("the key statement at `{field}` fails: {source}")]
    #[non_exhaustive]
    KeyStatement {
        /// The member's path.
        field: String,
        /// The cause.
        source: toolbound_jose::Error,
    },

    /// A declaration has no entry in the manifest.
    #[error("the manifest has no entry for the {kind} {key:?}")]
    #[non_exhaustive]
    NotInManifest {
        /// The declaration's kind.
        kind: Kind,
        /// Its name or URI.
        key: String,
    },
    /// A declaration differs from what was signed.
    #[error("the {kind} {key:?} is not what was signed")]
    #[non_exhaustive]
    HashMismatch {
        /// The declaration's kind.
        kind: Kind,
        /// Its name or URI.
        key: String,
    },
    /// A declaration's `version` or `contentHash` is missing or wrong.
    #[error("the `{member}` of the {kind} {key:?} is missing or is not the right one")]
    #[non_exhaustive]
    StampMismatch {
        /// The declaration's kind.
        kind: Kind,
        /// Its name or URI.
        key: String,
        /// The member at fault.
        member: &'static str,
    },
    /// A name that must be unique is not.
    #[error("more than one {kind} is named {name:?}")]
    #[non_exhaustive]
    DuplicateName {
        /// The declaration's kind.
        kind: Kind,
        /// Its name.
        name: String,
    },
    /// A signed declaration is absent.
    #[error("the manifest lists the {kind} {name:?}, which the bundle lacks")]
    #[non_exhaustive]
    MissingDeclaration {
        /// The declaration's kind.
        kind: Kind,
        /// Its name.
        name: String,
    },

    /// The attestation's signature does not verify.
    #[error("the attestation's signature fails: {0}")]
    AttestationSignature(#[source] toolbound_jose::Error),
    /// The attestation's key is the publisher's.
    #[error("the key {key} is the publisher's, so it cannot attest this server")]
    #[non_exhaustive]
    SelfAttested {
        /// The key's thumbprint.
        key: Thumbprint,
    },
    /// The attestation is of another server.
    #[error("the attestation is for the server {found:?}, not {expected:?}")]
    #[non_exhaustive]
    AttestationWrongServer {
        /// What was asked for.
        expected: String,
        /// What it names.
        found: String,
    },
    /// The attestation is of another manifest.
    #[error("the attestation is of another manifest; signing again voids an attestation")]
    AttestationWrongManifest,
    /// The attestation is dated ahead.
    #[error("the attestation is not valid before {issued_at}; check both clocks")]
    #[non_exhaustive]
    AttestationNotYetValid {
        /// Its `issuedAt`.
        issued_at: String,
    },
    /// The attestation's time is over.
    #[error("the attestation expired at {expires_at}")]
    #[non_exhaustive]
    AttestationExpired {
        /// Its `expiresAt`.
        expires_at: String,
    },
    /// The attestation is genuine, and finds fault.
    #[error("the verifier saw the server exceed its declared capabilities (tools: {tools:?})")]
    #[non_exhaustive]
    Nonconformant {
        /// The first of the tools at fault.
        tools: Vec<String>,
    },
}

impl From<toolbound_jcs::FieldError> for Error {
    fn from(error: toolbound_jcs::FieldError) -> Self {
        let (field, problem) = error.into_parts();
        Self::Malformed { field, problem }
    }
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
