//! Descriptors that can be used without blocking, disturbing other holders as little as possible.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Pipe,
    /// Asked not to block call by call, so its flags stay as they are.
    Socket,
    /// A file, a terminal or a device: epoll refuses some, and a shell shares the others.
    Other,
}

pub(crate) struct Fd {
    fd: OwnedFd,
    kind: Kind,
    restore: Option<OFlags>,
    shut_down: bool,
}

impl Fd {
    pub(crate) fn stdin() -> io::Result<Self> {
        Self::reader(private_copy(io::stdin().as_fd(), OFlags::RDONLY)?)
    }

    pub(crate) fn stdout() -> io::Result<Self> {
        // Never shut down: stderr may be the same socket.
        Self::new(private_copy(io::stdout().as_fd(), OFlags::WRONLY)?)
    }

    pub(crate) fn reader(fd: OwnedFd) -> io::Result<Self> {
        if kind(fd.as_fd())? != Kind::Other {
            return Self::new(fd);
        }
        let (pipe, mut feed) = io::pipe()?;
        let mut source = File::from(fd);
        std::thread::Builder::new()
            .name("link-input".into())
            .spawn(move || io::copy(&mut source, &mut feed))?;
        Self::new(pipe.into())
    }

    pub(crate) fn writer(fd: OwnedFd) -> io::Result<Self> {
        let mut writer = Self::new(fd)?;
        // The reading half may be a duplicate, which would hide a plain close from the peer.
        writer.shut_down = writer.kind == Kind::Socket;
        Ok(writer)
    }

    fn new(fd: OwnedFd) -> io::Result<Self> {
        let kind = kind(fd.as_fd())?;
        let flags = fcntl_getfl(&fd)?;
        // macOS lets a send block even when that one call asks it not to.
        let needs_flag = kind == Kind::Pipe || kind == Kind::Socket && cfg!(target_os = "macos");
        let restore = (needs_flag && !flags.contains(OFlags::NONBLOCK)).then_some(flags);
        if restore.is_some() {
            fcntl_setfl(&fd, flags | OFlags::NONBLOCK)?;
        }
        Ok(Self { fd, kind, restore, shut_down: false })
    }

    #[expect(unsafe_code, reason = "tokio cannot know that the descriptor is owned")]
    pub(crate) fn register(self: Arc<Self>, interest: Interest) -> io::Result<AsyncFd<Arc<Self>>> {
        // SAFETY: `self` owns the descriptor and never replaces it, and the result keeps `self`.
        Ok(unsafe { AsyncFd::register_with_interest(self, interest) }?)
    }

    /// Appends to `buffer`, up to its capacity.
    pub(crate) fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        Ok(retry_on_intr(|| match self.kind {
            Kind::Socket => {
                rustix::net::recv(&self.fd, spare_capacity(buffer), RecvFlags::DONTWAIT)
                    .map(|(read, _)| read)
            }
            Kind::Pipe | Kind::Other => rustix::io::read(&self.fd, spare_capacity(buffer)),
        })?)
    }

    pub(crate) fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(retry_on_intr(|| match self.kind {
            Kind::Socket => {
                let mut control = SendAncillaryBuffer::default();
                rustix::net::sendmsg(&self.fd, parts, &mut control, SendFlags::DONTWAIT)
            }
            Kind::Pipe | Kind::Other => rustix::io::writev(&self.fd, parts),
        })?)
    }

    /// Asks for a larger kernel buffer, so that a big message takes fewer context switches.
    /// Only on demand, since pipe memory is rationed for each user; a refusal costs only speed.
    pub(crate) fn enlarge(&self) {
        const SIZE: usize = 1 << 20;
        match self.kind {
            #[cfg(target_os = "linux")]
            Kind::Pipe => drop(rustix::pipe::fcntl_setpipe_size(&self.fd, SIZE)),
            Kind::Socket => drop(rustix::net::sockopt::set_socket_send_buffer_size(&self.fd, SIZE)),
            _ => {}
        }
    }
}

impl AsRawFd for Fd {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        if let Some(flags) = self.restore {
            let _ = fcntl_setfl(&self.fd, flags);
        }
        if self.shut_down {
            let _ = rustix::net::shutdown(&self.fd, Shutdown::Write);
        }
    }
}

fn kind(fd: BorrowedFd<'_>) -> io::Result<Kind> {
    Ok(match FileType::from_raw_mode(fstat(fd)?.st_mode) {
        FileType::Fifo => Kind::Pipe,
        FileType::Socket => Kind::Socket,
        _ => Kind::Other,
    })
}

/// Linux can open an anonymous pipe afresh, with flags of its own. Then neither a stderr on the
/// same pipe nor the next program to inherit it turns non-blocking, however this process ends.
fn private_copy(fd: BorrowedFd<'_>, access: OFlags) -> io::Result<OwnedFd> {
    let path = format!("/proc/self/fd/{}", fd.as_raw_fd());
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if std::fs::read_link(&path).is_ok_and(|target| target.to_string_lossy().starts_with("pipe:"))
        && let Ok(fresh) = rustix::fs::open(&path, flags, rustix::fs::Mode::empty())
    {
        return Ok(fresh);
    }
    fd.try_clone_to_owned()
}
