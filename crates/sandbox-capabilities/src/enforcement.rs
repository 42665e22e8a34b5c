//! How far a machine can hold a process to a block.

use std::fmt;

/// How a server is confined, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// Only the environment is filtered. The block is a claim, and there are no events.
    Unconfined,
    /// Landlock and seccomp.
    Fallback,
    /// Landlock and seccomp, inside user, mount, process, IPC and network namespaces.
    Namespaces,
}

impl Level {
    /// Every level, weakest first.
    pub const ALL: &[Self] = &[Self::Unconfined, Self::Fallback, Self::Namespaces];

    /// The stable name: `unconfined`, `fallback` or `namespaces`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unconfined => "unconfined",
            Self::Fallback => "fallback",
            Self::Namespaces => "namespaces",
        }
    }

    /// The level with this stable name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|level| level.as_str() == name)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A member of a block, which a machine either can or cannot enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dimension {
    /// File grants and protected paths.
    Filesystem,
    /// Connections and name look-ups.
    Network,
    /// Child processes.
    Subprocess,
    /// Hidden variables. They are always withheld, but an unconfined server can read its parent's.
    Env,
}

impl Dimension {
    /// Every dimension.
    pub const ALL: &[Self] = &[Self::Filesystem, Self::Network, Self::Subprocess, Self::Env];

    /// The stable name, which is the member's name in a block.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Filesystem => "filesystem",
            Self::Network => "network",
            Self::Subprocess => "subprocess",
            Self::Env => "env",
        }
    }

    /// The dimension with this stable name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dimension| dimension.as_str() == name)
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
