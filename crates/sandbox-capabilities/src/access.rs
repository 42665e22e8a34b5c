use std::fmt;
use std::path::PathBuf;

use crate::Host;

/// One thing that a process did, or tried to do.
///
/// It displays as one line of inert text, such as `read "/etc/passwd"`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Reading a file or listing a folder. A relative path is never permitted.
    Read(PathBuf),
    /// Creating, changing or removing a file. A relative path is never permitted.
    Write(PathBuf),
    /// Opening a connection.
    Connect {
        /// The destination, as the process named it.
        host: Host,
        /// The destination port.
        port: u16,
    },
    /// Starting a child process.
    Spawn,
    /// Reading the named environment variable.
    Env(String),
}

impl Access {
    /// An [`Access::Read`].
    pub fn read(path: impl Into<PathBuf>) -> Self {
        Self::Read(path.into())
    }

    /// An [`Access::Write`].
    pub fn write(path: impl Into<PathBuf>) -> Self {
        Self::Write(path.into())
    }

    /// An [`Access::Connect`].
    pub fn connect(host: Host, port: u16) -> Self {
        Self::Connect { host, port }
    }

    /// An [`Access::Env`].
    pub fn env(name: impl Into<String>) -> Self {
        Self::Env(name.into())
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) => write!(f, "read {path:?}"),
            Self::Write(path) => write!(f, "write {path:?}"),
            Self::Connect { host, port } => write!(f, "connect {host}:{port}"),
            Self::Spawn => f.write_str("spawn"),
            Self::Env(name) => write!(f, "env {name:?}"),
        }
    }
}
