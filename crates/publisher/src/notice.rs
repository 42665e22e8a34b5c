use std::{fmt, time::SystemTime};

use toolbound_declarations::{Declaration, Kind, rfc3339};
use toolbound_jcs::Digest;
use toolbound_trust_policy::Adjustment;

/// Something that the publisher should hear of. Its text is safe in a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A manifest was signed.
    #[non_exhaustive]
    Signed {
        /// The manifest's digest.
        digest: Digest,
        /// The manifest's `expiresAt`.
        expires_at: SystemTime,
    },
    /// Signing again left this many attestations bound to the old manifest.
    #[non_exhaustive]
    AttestationsVoided {
        /// How many.
        count: usize,
    },
    /// The bundle being served has expired, so clients deny everything.
    #[non_exhaustive]
    Expired {
        /// The manifest's `expiresAt`.
        expires_at: SystemTime,
    },
    /// A declaration is new or has changed, and now has this version.
    #[non_exhaustive]
    Versioned {
        /// The kind of declaration.
        kind: Kind,
        /// Its name or URI, cut short.
        key: String,
        /// Its `version`.
        version: u64,
    },
    /// A declaration is gone.
    #[non_exhaustive]
    Removed {
        /// The kind of declaration.
        kind: Kind,
        /// Its name or URI, cut short.
        key: String,
    },
    /// A tool has no `effect` label, so clients assume the worst.
    #[non_exhaustive]
    Unlabelled {
        /// The tool's name, cut short.
        tool: String,
    },
    /// The labels file names something that the server did not list.
    #[non_exhaustive]
    UnusedLabels {
        /// The kind of declaration.
        kind: Kind,
        /// Its name or URI, cut short.
        key: String,
    },
    /// A tool's capabilities contradict its labels, so clients raise them.
    #[non_exhaustive]
    Contradiction {
        /// The tool's name, cut short.
        tool: String,
        /// What clients will do.
        adjustment: Adjustment,
    },
    /// A live declaration is not in the bundle as it now stands, so it is withheld.
    #[non_exhaustive]
    Mismatch {
        /// The kind of declaration.
        kind: Kind,
        /// Its name or URI, cut short.
        key: String,
    },
    /// Several declarations share a name or URI, so all of them are left out.
    #[non_exhaustive]
    Duplicate {
        /// The kind of declaration.
        kind: Kind,
        /// Its name or URI, cut short.
        key: String,
    },
    /// An item of a list cannot be signed, so it is left out.
    #[non_exhaustive]
    Malformed {
        /// The kind of declaration.
        kind: Kind,
        /// The cause, which may quote the server.
        problem: String,
    },
    /// The server did not give a list.
    #[non_exhaustive]
    ListFailed {
        /// The kind of declaration.
        kind: Kind,
        /// The cause, which may quote the server.
        problem: String,
    },
    /// The server sent something that is not a message, and it was dropped.
    #[non_exhaustive]
    Dropped {
        /// The cause, which may quote the server.
        problem: String,
    },
}

impl Notice {
    /// A stable name for the kind of notice.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Signed { .. } => "publisher.signed",
            Self::AttestationsVoided { .. } => "publisher.attestations-voided",
            Self::Expired { .. } => "publisher.expired",
            Self::Versioned { .. } => "publisher.versioned",
            Self::Removed { .. } => "publisher.removed",
            Self::Unlabelled { .. } => "publisher.unlabelled",
            Self::UnusedLabels { .. } => "publisher.unused-labels",
            Self::Contradiction { .. } => "publisher.contradiction",
            Self::Mismatch { .. } => "publisher.mismatch",
            Self::Duplicate { .. } => "publisher.duplicate",
            Self::Malformed { .. } => "publisher.malformed",
            Self::ListFailed { .. } => "publisher.list-failed",
            Self::Dropped { .. } => "publisher.dropped",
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
                format!(
                    "signed the manifest {digest}, valid until {}",
                    rfc3339::format(*expires_at)
                )
            }
            Self::AttestationsVoided { count } => {
                format!(
                    "signing again voided {count} attestation(s); have the new manifest attested"
                )
            }
            Self::Expired { expires_at } => {
                format!(
                    "the bundle expired at {}, so clients deny everything; sign it again",
                    rfc3339::format(*expires_at)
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
            Self::UnusedLabels { kind, key } => {
                format!("the labels file names the {kind} {key:?}, which the server did not list")
            }
            Self::Contradiction { tool, adjustment } => {
                format!("clients will overrule the labels of tool {tool:?}: {adjustment}")
            }
            Self::Mismatch { kind, key } => {
                format!(
                    "withholding {kind} {key:?}, which does not match the bundle; review it and sign again"
                )
            }
            Self::Duplicate { kind, key } => {
                format!("leaving out {kind} {key:?}, which is listed more than once")
            }
            Self::Malformed { kind, problem } => {
                format!("leaving out a malformed {kind}: {problem}")
            }
            Self::ListFailed { kind, problem } => {
                format!("could not get the server's {}: {problem}", kind.member())
            }
            Self::Dropped { problem } => format!("dropped a line from the server: {problem}"),
        };
        toolbound_wire::Inert(text).fmt(f)
    }
}

/// A declaration's key, cut short so that it cannot flood a log.
pub(crate) fn shown_key(declaration: &Declaration) -> String {
    declaration.key().chars().take(200).collect()
}
