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
    const ALL: [Self; 3] = [Self::Unconfined, Self::Fallback, Self::Namespaces];

    /// The stable name: `unconfined`, `fallback` or `namespaces`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unconfined => "unconfined",
            Self::Fallback => "fallback",
            Self::Namespaces => "namespaces",
        }
    }

    /// The level with this stable name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.name() == name)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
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
    pub const ALL: [Self; 4] = [Self::Filesystem, Self::Network, Self::Subprocess, Self::Env];

    /// The stable name, which is the member's name in a block.
    pub fn name(self) -> &'static str {
        match self {
            Self::Filesystem => "filesystem",
            Self::Network => "network",
            Self::Subprocess => "subprocess",
            Self::Env => "env",
        }
    }

    /// The dimension with this stable name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dimension| dimension.name() == name)
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What a launch enforces on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Support {
    pub(crate) level: Level,
    pub(crate) landlock_abi: u32,
    pub(crate) unenforceable: Vec<Dimension>,
    pub(crate) notes: Vec<String>,
}

impl Support {
    /// The level.
    pub fn level(&self) -> Level {
        self.level
    }

    /// The Landlock ABI in use, or 0 without Landlock.
    pub fn landlock_abi(&self) -> u32 {
        self.landlock_abi
    }

    /// The dimensions for which a block is only a claim.
    pub fn unenforceable(&self) -> &[Dimension] {
        &self.unenforceable
    }

    /// Sentences for the operator: why the level is not higher, and which grants had no effect.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
