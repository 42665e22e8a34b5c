//! Where the bytes of a `sockaddr` lead.

use std::ffi::{OsStr, c_int};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A socket address, copied out of the server's memory.
pub(super) struct Address(pub(super) Vec<u8>);

pub(super) enum Destination {
    Internet(SocketAddr),
    /// An abstract name starts with `@`.
    Unix(PathBuf),
    Other,
}

impl Address {
    fn field<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.0.get(offset..)?.first_chunk().copied()
    }

    pub(super) fn family(&self) -> c_int {
        self.field(0).map_or(libc::AF_UNSPEC, |bytes| u16::from_ne_bytes(bytes).into())
    }

    pub(super) fn destination(&self) -> Destination {
        let ip = match (self.family(), self.0.get(2..).unwrap_or_default()) {
            (libc::AF_INET, _) => self.field::<4>(4).map(IpAddr::from),
            (libc::AF_INET6, _) => self.field::<16>(8).map(IpAddr::from),
            (libc::AF_UNIX, [0, name @ ..]) => {
                return Destination::Unix(OsStr::from_bytes(&[b"@", name].concat()).into());
            }
            (libc::AF_UNIX, path) => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
                return Destination::Unix(OsStr::from_bytes(path).into());
            }
            _ => None,
        };
        ip.zip(self.field(2)).map_or(Destination::Other, |(ip, port)| {
            Destination::Internet(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(port)))
        })
    }
}
