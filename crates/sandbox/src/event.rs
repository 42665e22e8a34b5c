use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use toolbound_sandbox_capabilities::{Access, Host};

/// What a server tried. It displays as one line of inert text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Attempt {
    /// Something that a block could grant. A path has its symbolic links resolved.
    Access(Access),
    /// Looking up a name of which no port is granted.
    Lookup(Host),
    /// Connecting to a granted name whose address is not public and has no entry of its own.
    PrivateAddress {
        /// The name.
        host: Host,
        /// What it resolved to.
        address: IpAddr,
        /// The destination port.
        port: u16,
    },
    /// Opening or changing a protected path.
    Protected(PathBuf),
    /// Sending UDP, which no block grants.
    Datagram {
        /// The destination.
        host: Host,
        /// The destination port.
        port: u16,
    },
    /// Reaching a unix socket, which no block grants. An abstract name starts with `@`.
    UnixSocket(PathBuf),
    /// Accepting connections, which no block grants.
    Listen,
    /// A system call whose arguments the server hid from its supervisor.
    Unreadable,
    /// Too many distinct events. The rest of this window is not reported.
    Overflow,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Access(access) => access.fmt(f),
            Self::Lookup(host) => write!(f, "look up {host}"),
            Self::PrivateAddress { host, address, port } => {
                write!(f, "connect {host}:{port} at the non-public address {address}")
            }
            Self::Protected(path) => write!(f, "reach the protected {path:?}"),
            Self::Datagram { host, port } => write!(f, "send UDP to {host}:{port}"),
            Self::UnixSocket(path) => write!(f, "reach the unix socket {path:?}"),
            Self::Listen => f.write_str("listen for connections"),
            Self::Unreadable => f.write_str("hide a system call's arguments"),
            Self::Overflow => f.write_str("make more attempts than can be reported"),
        }
    }
}

/// An attempt outside the block. What the block or the runtime's own files cover is not reported.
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

    /// Whether a string anywhere in a call's `arguments` names the path or host at issue. If so,
    /// the caller asked for the attempt, and it says nothing about the server.
    ///
    /// A path names itself, what lies under it, a missing folder above it and a temporary file
    /// beside it. This may look at the file system, to follow symbolic links.
    pub fn is_named_by(&self, arguments: &serde_json::Value) -> bool {
        crate::named::is_named_by(self, arguments)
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
