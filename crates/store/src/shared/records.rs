//! What the operator and the guards put on record.

use std::fmt;
use std::time::{Duration, SystemTime};

/// The end of the year 9999. Lua, which Redis runs, prints numbers up to here exactly.
const LAST_SECOND: i64 = 253_402_300_799;

/// Whole Unix seconds, rounded down, within what every back end can hold.
pub(super) fn seconds(time: SystemTime) -> i64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since.as_secs()).unwrap_or(LAST_SECOND).min(LAST_SECOND)
}

fn time(seconds: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.clamp(0, LAST_SECOND).unsigned_abs())
}

/// What a revocation's id names. Ids of different kinds never match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum RevocationKind {
    /// A delegation, by its id.
    Delegation,
    /// A key, by its thumbprint.
    Key,
    /// A tool, by whatever name its guards ask about.
    Tool,
}

impl RevocationKind {
    /// `delegation`, `key` or `tool`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Delegation => "delegation",
            Self::Key => "key",
            Self::Tool => "tool",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        [Self::Delegation, Self::Key, Self::Tool].into_iter().find(|kind| kind.as_str() == name)
    }
}

impl fmt::Display for RevocationKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Authority that was withdrawn, for good.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revocation {
    pub(super) kind: RevocationKind,
    pub(super) id: String,
    pub(super) reason: String,
    pub(super) at: i64,
}

impl Revocation {
    /// A revocation made at this time. The reason may be empty.
    pub fn new(kind: RevocationKind, id: &str, reason: &str, at: SystemTime) -> Self {
        Self { kind, id: id.into(), reason: reason.into(), at: seconds(at) }
    }

    /// What the id names.
    pub fn kind(&self) -> RevocationKind {
        self.kind
    }

    /// What was revoked.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Why.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// When, to the second.
    pub fn at(&self) -> SystemTime {
        time(self.at)
    }
}

/// A tool, or a whole server, that is held back until it is released.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quarantine {
    pub(super) server: String,
    pub(super) tool: Option<String>,
    pub(super) reason: String,
    pub(super) at: i64,
}

impl Quarantine {
    /// A quarantine that begins at this time. With no `tool`, it covers all of the server's.
    pub fn new(server: &str, tool: Option<&str>, reason: &str, at: SystemTime) -> Self {
        let tool = tool.map(Into::into);
        Self { server: server.into(), tool, reason: reason.into(), at: seconds(at) }
    }

    /// The server.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The tool, or `None` for the whole server.
    pub fn tool(&self) -> Option<&str> {
        self.tool.as_deref()
    }

    /// Why.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Since when, to the second.
    pub fn at(&self) -> SystemTime {
        time(self.at)
    }
}

/// The most sensitive data that has entered a flow.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlowLabel {
    pub(super) flow: String,
    pub(super) level: u8,
    pub(super) source: String,
    pub(super) at: i64,
}

impl FlowLabel {
    /// A label. A higher `level` is more sensitive; `source` says what returned the data.
    pub fn new(flow: &str, level: u8, source: &str, at: SystemTime) -> Self {
        Self { flow: flow.into(), level, source: source.into(), at: seconds(at) }
    }

    /// The flow's name.
    pub fn flow(&self) -> &str {
        &self.flow
    }

    /// How sensitive the data is.
    pub fn level(&self) -> u8 {
        self.level
    }

    /// What first raised the flow to this level.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// When, to the second.
    pub fn at(&self) -> SystemTime {
        time(self.at)
    }
}
