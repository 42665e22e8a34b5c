use toolbound_sandbox_capabilities::{Dimension, Level};

/// What a launch enforces on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Support {
    pub(crate) level: Level,
    pub(crate) landlock_abi: u32,
    pub(crate) unenforceable: Vec<Dimension>,
    pub(crate) notes: Vec<String>,
}

impl Support {
    pub(crate) fn at(level: Level, landlock_abi: u32, notes: Vec<String>) -> Self {
        let (landlock_abi, unenforceable) = match (level, landlock_abi) {
            (Level::Unconfined, _) => (0, Dimension::ALL.to_vec()),
            // With `/proc` open, the server can read its parent's variables and write its memory.
            (Level::Fallback, 0) => (0, Dimension::ALL.to_vec()),
            (Level::Namespaces, 0) => (0, vec![Dimension::Filesystem]),
            (_, abi) => (abi, Vec::new()),
        };
        Self { level, landlock_abi, unenforceable, notes }
    }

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
