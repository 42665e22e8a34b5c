use std::{fmt, time::SystemTime};

use toolbound_declarations::{Declaration, Kind, rfc3339};
use toolbound_jcs::Digest;

/// Something that the publisher should hear of. Its text is safe in a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A manifest was signed.
    Signed {
        /// The manifest's digest.
        digest: Digest,
        /// The manifest's `expiresAt`.
        expires_at: SystemTime,
    },
    /// Signing again left this many attestations bound to the old manifest.
    AttestationsVoided {
        /// How many.
        count: usize,
    },
    /// A declaration is new or has changed, and now has this version.
    Versioned {
        /// The kind of declaration.
        kind: Kind,
        /// Its name or URI, cut short.
        key: String,
        /// Its `version`.
        version: u64,
    },
    /// A declaration is gone.
    Removed {
        /// The kind of declaration.
        kind: Kind,
        /// Its name or URI, cut short.
        key: String,
    },
    /// A tool has no `effect` label, so clients assume the worst.
    Unlabelled {
        /// The tool's name, cut short.
        tool: String,
    },
    /// Anything else that calls for action.
    Warning {
        /// A stable name for the cause.
        code: &'static str,
        /// What is wrong. It may quote the server, which displaying the notice makes safe.
        text: String,
    },
}

impl Notice {
    pub(crate) fn warning(code: &'static str, text: String) -> Self {
        Self::Warning { code, text }
    }

    pub(crate) fn duplicate(declaration: &Declaration) -> Self {
        let (kind, key) = (declaration.kind(), shown_key(declaration));
        let text = format!("leaving out {kind} {key:?}, which is listed more than once");
        Self::warning("publisher.duplicate", text)
    }

    pub(crate) fn malformed(kind: Kind, problem: impl fmt::Display) -> Self {
        Self::warning("publisher.malformed", format!("leaving out a malformed {kind}: {problem}"))
    }

    /// A stable name for the kind of notice.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Signed { .. } => "publisher.signed",
            Self::AttestationsVoided { .. } => "publisher.attestations-voided",
            Self::Versioned { .. } => "publisher.versioned",
            Self::Removed { .. } => "publisher.removed",
            Self::Unlabelled { .. } => "publisher.unlabelled",
            Self::Warning { code, .. } => code,
        }
    }

    /// Whether it calls for action, rather than reporting progress.
    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::Signed { .. } | Self::Versioned { .. } | Self::Removed { .. })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Signed { digest, expires_at } => {
                let expiry = rfc3339::format(*expires_at);
                format!("signed the manifest {digest}, valid until {expiry}")
            }
            Self::AttestationsVoided { count } => {
                format!(
                    "signing again voided {count} attestation(s); have the new manifest attested"
                )
            }
            Self::Versioned { kind, key, version } => {
                format!("{kind} {key:?} is now at version {version}")
            }
            Self::Removed { kind, key } => format!("{kind} {key:?} is gone"),
            Self::Unlabelled { tool } => {
                format!(
                    "tool {tool:?} has no `effect` in the labels file, so clients take it as destructive"
                )
            }
            Self::Warning { text, .. } => text.clone(),
        };
        toolbound_wire::Inert(text).fmt(f)
    }
}

/// A declaration's key, cut short so that it cannot flood a log.
pub(crate) fn shown_key(declaration: &Declaration) -> String {
    declaration.key().chars().take(200).collect()
}
