use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use crate::{Access, Host};

/// What a server tried. It displays as one line of inert text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
