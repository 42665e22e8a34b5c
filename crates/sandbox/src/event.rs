use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use toolbound_sandbox_capabilities::Attempt;

/// An attempt outside the block. What the block or the program's own files cover is not reported.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub(crate) attempt: Attempt,
    pub(crate) allowed: bool,
    /// Not the server's doing.
    pub(crate) blameless: bool,
    /// The path before symbolic links were resolved.
    pub(crate) requested: Option<PathBuf>,
    /// The address behind a host name.
    pub(crate) address: Option<IpAddr>,
    /// A write that adds or removes an entry, and so needs the folder.
    pub(crate) changes_folder: bool,
}

impl Event {
    /// What was tried.
    pub fn attempt(&self) -> &Attempt {
        &self.attempt
    }

    /// Whether it was let through, which happens only when observing or for an unenforced dimension.
    pub fn was_allowed(&self) -> bool {
        self.allowed
    }

    /// Whether it counts against the server. The C library's user look-ups and a granted name's
    /// choice of address do not, but they are reported since they can explain a failure.
    pub fn is_violation(&self) -> bool {
        !self.blameless
    }
}

/// A refused attempt that counts as a violation.
impl From<Attempt> for Event {
    fn from(attempt: Attempt) -> Self {
        let blameless = matches!(attempt, Attempt::PrivateAddress { .. });
        Self {
            attempt,
            allowed: false,
            blameless,
            requested: None,
            address: None,
            changes_folder: false,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.attempt.fmt(f)
    }
}
