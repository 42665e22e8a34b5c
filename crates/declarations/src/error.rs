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
    Malformed {
        /// The member's path.
        field: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A newer program wrote it, as the member at this path shows.
    #[error("`{0}` is not 1, so a newer program wrote this; upgrade to read it")]
    NewerFormat(String),
    /// A list is past its limit.
    #[error("`{field}` holds more than the limit of {limit}")]
    TooMany {
        /// The member's path.
        field: String,
        /// The limit in force.
        limit: usize,
    },
    /// Text is not a server URI.
    #[error("the server URI {uri:?} {problem}")]
    BadServerUri {
        /// The text, without any password.
        uri: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A key or a key set cannot be used.
    #[error("`{field}`: {source}")]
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
    WrongServer {
        /// What was asked for.
        expected: String,
        /// What it names.
        found: String,
    },
    /// The manifest names another publisher than its document does.
    #[error("the manifest names the publisher {found:?}, not {expected:?}")]
    WrongPublisher {
        /// What was asked for.
        expected: String,
        /// What it names.
        found: String,
    },
    /// The manifest is dated ahead.
    #[error("the manifest is not valid before {0}; check both clocks")]
    NotYetValid(String),
    /// The manifest's time is over.
    #[error("the manifest expired at {0}")]
    Expired(String),
    /// The key is revoked.
    #[error("the key {key} has been revoked")]
    KeyRevoked {
        /// The key's thumbprint.
        key: Thumbprint,
    },
    /// A signature of an endorsement or a revocation does not verify.
    #[error("the key statement at `{field}` fails: {source}")]
    KeyStatement {
        /// The member's path.
        field: String,
        /// The cause.
        source: toolbound_jose::Error,
    },

    /// The declaration with this name or URI has no entry in the manifest.
    #[error("the manifest has no entry for the {0} {1:?}")]
    NotInManifest(Kind, String),
    /// The declaration with this name or URI differs from what was signed.
    #[error("the {0} {1:?} is not what was signed")]
    HashMismatch(Kind, String),
    /// A declaration's `version` or `contentHash` is missing or wrong.
    #[error("the `{member}` of the {kind} {key:?} is missing or is not the right one")]
    StampMismatch {
        /// The declaration's kind.
        kind: Kind,
        /// Its name or URI.
        key: String,
        /// The member at fault.
        member: &'static str,
    },
    /// A name that must be unique is not.
    #[error("more than one {0} is named {1:?}")]
    DuplicateName(Kind, String),
    /// A signed declaration is absent.
    #[error("the manifest lists the {0} {1:?}, which the bundle lacks")]
    MissingDeclaration(Kind, String),

    /// The attestation's signature does not verify.
    #[error("the attestation's signature fails: {0}")]
    AttestationSignature(#[source] toolbound_jose::Error),
    /// The attestation's key is the publisher's.
    #[error("the key {0} is the publisher's, so it cannot attest this server")]
    SelfAttested(Thumbprint),
    /// The attestation is of another server.
    #[error("the attestation is for the server {found:?}, not {expected:?}")]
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
    #[error("the attestation is not valid before {0}; check both clocks")]
    AttestationNotYetValid(String),
    /// The attestation's time is over.
    #[error("the attestation expired at {0}")]
    AttestationExpired(String),
    /// The attestation is genuine, and finds fault.
    #[error("the verifier saw the server exceed its declared capabilities (tools: {tools:?})")]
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
            Self::NewerFormat(_) => "declarations.newer-format",
            Self::TooMany { .. } => "declarations.too-many",
            Self::BadServerUri { .. } => "declarations.bad-server-uri",
            Self::WrongServer { .. } => "declarations.wrong-server",
            Self::WrongPublisher { .. } => "declarations.wrong-publisher",
            Self::NotYetValid(_) => "declarations.not-yet-valid",
            Self::Expired(_) => "declarations.expired",
            Self::KeyRevoked { .. } => "declarations.key-revoked",
            Self::KeyStatement { .. } => "declarations.bad-key-statement",
            Self::NotInManifest(..) => "declarations.not-in-manifest",
            Self::HashMismatch(..) => "declarations.hash-mismatch",
            Self::StampMismatch { .. } => "declarations.stamp-mismatch",
            Self::DuplicateName(..) => "declarations.duplicate-name",
            Self::MissingDeclaration(..) => "declarations.missing-declaration",
            Self::AttestationSignature(_) => "attestation.bad-signature",
            Self::SelfAttested(_) => "attestation.by-publisher",
            Self::AttestationWrongServer { .. } => "attestation.wrong-server",
            Self::AttestationWrongManifest => "attestation.wrong-manifest",
            Self::AttestationNotYetValid(_) => "attestation.not-yet-valid",
            Self::AttestationExpired(_) => "attestation.expired",
            Self::Nonconformant { .. } => "attestation.nonconformant",
        }
    }

    pub(crate) fn malformed(field: &str, problem: &'static str) -> Self {
        Self::Malformed { field: field.to_owned(), problem }
    }

    /// Puts the path of an enclosing value before the field's own.
    pub(crate) fn within(mut self, parent: &str) -> Self {
        if let Self::Malformed { field, .. }
        | Self::NewerFormat(field)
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
