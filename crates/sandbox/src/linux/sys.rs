//! Thin system call wrappers. None allocates or locks, so all may be used after a fork.

use std::ffi::{CStr, c_int, c_long};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

/// Makes a raw system call. The caller answers for the pointers among the arguments.
macro_rules! syscall {
    ($number:ident $(, $arg:expr)* $(,)?) => {
        $crate::os::sys::check(libc::syscall(libc::$number $(, $arg as libc::c_long)*))
    };
}
pub(super) use syscall;

pub(super) fn check(result: impl Into<c_long>) -> io::Result<c_long> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub(super) fn errno(error: &io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EIO)
}

/// # Safety
/// `descriptor` is open, and nothing else owns it.
pub(super) unsafe fn own(descriptor: c_long) -> OwnedFd {
    // SAFETY: the caller's promise.
    unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) }
}

pub(super) fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub(super) fn open(path: &CStr, flags: c_int) -> io::Result<OwnedFd> {
    let flags = flags | libc::O_CLOEXEC;
    // SAFETY: the path is terminated, and the descriptor is new.
    unsafe { syscall!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags, 0o644).map(|fd| own(fd)) }
}

/// Opens a path that was resolved earlier, and fails if a symbolic link has been put in it since.
pub(super) fn open_resolved(path: &CStr) -> io::Result<OwnedFd> {
    let how = [(libc::O_PATH | libc::O_CLOEXEC) as u64, 0, libc::RESOLVE_NO_SYMLINKS];
    // SAFETY: `how` has the layout of `open_how`, and the descriptor is new.
    unsafe {
        syscall!(SYS_openat2, libc::AT_FDCWD, path.as_ptr(), how.as_ptr(), size_of_val(&how))
            .map(|fd| own(fd))
    }
}

pub(super) fn mode(file: &OwnedFd) -> io::Result<libc::mode_t> {
    // SAFETY: zeroes are a valid `stat`, which the kernel then fills in.
    unsafe {
        let mut stat: libc::stat = std::mem::zeroed();
        check(libc::fstat(file.as_raw_fd(), &raw mut stat)).map(|_| stat.st_mode)
    }
}

pub(super) fn read(file: RawFd, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the pointer and length describe `buffer`.
    retry(|| unsafe { syscall!(SYS_read, file, buffer.as_mut_ptr(), buffer.len()) })
        .map(|count| count as usize)
}

pub(super) fn socket(domain: c_int, kind: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new.
    unsafe { syscall!(SYS_socket, domain, kind | libc::SOCK_CLOEXEC, 0).map(|fd| own(fd)) }
}

pub(super) fn kill(pid: c_int, signal: c_int) {
    // SAFETY: no memory is passed.
    let _ = unsafe { syscall!(SYS_kill, pid, signal) };
}

pub(super) fn prctl(option: c_int, value: c_int) -> io::Result<()> {
    // SAFETY: only options that take a number are passed.
    unsafe { syscall!(SYS_prctl, option, value, 0, 0, 0).map(drop) }
}

/// Forks without the C library, whose fork handlers take locks.
///
/// # Safety
/// The child must not allocate, lock, unwind or return to the caller's callers.
pub(super) unsafe fn fork(namespaces: c_int) -> io::Result<c_int> {
    // SAFETY: with no new stack, the child goes on with a copy of this one.
    unsafe { syscall!(SYS_clone, namespaces | libc::SIGCHLD, 0, 0, 0, 0).map(|pid| pid as c_int) }
}

pub(super) fn exit(code: c_int) -> ! {
    // SAFETY: it runs no handlers and touches no memory.
    unsafe { libc::_exit(code) }
}

/// Gives the process that ended (0 for none yet) and its status.
pub(super) fn wait(pid: c_int, flags: c_int) -> io::Result<(c_int, c_int)> {
    let mut status: c_int = 0;
    // SAFETY: `status` outlives the call.
    let ended = retry(|| unsafe { syscall!(SYS_wait4, pid, &raw mut status, flags, 0) })?;
    Ok((ended as c_int, status))
}

/// Waits for any of `descriptors`, and gives each one's events. Negative ones are skipped.
pub(super) fn poll<const N: usize>(descriptors: [RawFd; N]) -> io::Result<[i16; N]> {
    let mut set = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    // SAFETY: the pointer and length describe `set`.
    retry(|| unsafe { syscall!(SYS_ppoll, set.as_mut_ptr(), N, 0, 0, 0) })?;
    Ok(set.map(|entry| entry.revents))
}

/// Replaces this thread's mask of blocked signals, and gives the old one.
pub(super) fn block_signals(mask: u64) -> u64 {
    let mut old = 0_u64;
    // SAFETY: both masks have the kernel's size and outlive the call.
    let _ = unsafe {
        syscall!(SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut old, 8)
    };
    old
}

/// A kind and a value, as the keeper, the server and the supervisor exchange them.
pub(super) type Message = [i32; 2];

/// Marks the `sendmsg` that hands over the seccomp listener. Nobody could answer if it trapped.
pub(super) const HANDOVER_FLAGS: c_int = libc::MSG_NOSIGNAL | libc::MSG_EOR | libc::MSG_DONTROUTE;

/// One end of a private, ordered connection between two of those.
#[derive(Debug)]
pub(super) struct Channel(pub(super) OwnedFd);

/// A message with what the kernel attached to it.
pub(super) struct Delivery {
    pub(super) message: Message,
    pub(super) sender: c_int,
    pub(super) descriptors: [Option<OwnedFd>; 2],
}

impl Channel {
    /// The first end learns each sender's process id.
    pub(super) fn pair() -> io::Result<(Self, Self)> {
        let (mut ends, on) = ([0 as c_int; 2], 1 as c_int);
        let kind = libc::SOCK_SEQPACKET | libc::SOCK_CLOEXEC;
        // SAFETY: `ends` and `on` outlive the calls, and the descriptors are new.
        unsafe {
            syscall!(SYS_socketpair, libc::AF_UNIX, kind, 0, ends.as_mut_ptr())?;
            let [near, far] = ends.map(|fd| Self(own(fd.into())));
            syscall!(
                SYS_setsockopt,
                near.raw(),
                libc::SOL_SOCKET,
                libc::SO_PASSCRED,
                &raw const on,
                4
            )?;
            Ok((near, far))
        }
    }

    pub(super) fn raw(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Never blocks: a peer that has stopped reading must not hold the sender up.
    pub(super) fn send(&self, message: Message) -> io::Result<()> {
        let flags = libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT;
        // SAFETY: the pointer and length describe `message`.
        unsafe { syscall!(SYS_sendto, self.raw(), message.as_ptr(), 8, flags, 0, 0).map(drop) }
    }

    pub(super) fn send_with(
        &self,
        mut message: Message,
        descriptors: [RawFd; 2],
    ) -> io::Result<()> {
        let mut control = [0_u64; 3];
        let mut data = libc::iovec { iov_base: message.as_mut_ptr().cast(), iov_len: 8 };
        // SAFETY: `control` is aligned, and holds exactly one header and two descriptors.
        unsafe {
            let header = header(&mut data, &mut control);
            let entry = libc::CMSG_FIRSTHDR(&raw const header);
            (*entry).cmsg_level = libc::SOL_SOCKET;
            (*entry).cmsg_type = libc::SCM_RIGHTS;
            (*entry).cmsg_len = libc::CMSG_LEN(8) as _;
            libc::CMSG_DATA(entry).cast::<[RawFd; 2]>().write(descriptors);
            syscall!(SYS_sendmsg, self.raw(), &raw const header, HANDOVER_FLAGS).map(drop)
        }
    }

    /// `None` once the other end has closed.
    pub(super) fn receive(&self) -> Option<Delivery> {
        let (mut message, mut control) = ([0; 2], [0_u64; 8]);
        let mut data = libc::iovec { iov_base: message.as_mut_ptr().cast(), iov_len: 8 };
        let mut header = header(&mut data, &mut control);
        let (mut sender, mut descriptors) = (0, [None, None]);
        // SAFETY: the buffers outlive the call, and each entry is read as the type and length
        // that the kernel gave it.
        unsafe {
            let mut receive =
                || syscall!(SYS_recvmsg, self.raw(), &raw mut header, libc::MSG_CMSG_CLOEXEC);
            // A peer that closed with messages unread causes one reset, ahead of what it sent.
            retry(&mut receive)
                .or_else(|_| retry(&mut receive))
                .ok()
                .filter(|count| *count == 8)?;
            let mut entry = libc::CMSG_FIRSTHDR(&raw const header);
            while !entry.is_null() {
                let data = libc::CMSG_DATA(entry);
                if (*entry).cmsg_type == libc::SCM_CREDENTIALS {
                    sender = data.cast::<libc::ucred>().read().pid;
                } else if (*entry).cmsg_len as u32 == libc::CMSG_LEN(8) {
                    descriptors = data.cast::<[RawFd; 2]>().read().map(|fd| Some(own(fd.into())));
                }
                entry = libc::CMSG_NXTHDR(&raw const header, entry);
            }
        }
        Some(Delivery { message, sender, descriptors })
    }

    /// Makes the other end see the channel as closed.
    pub(super) fn hang_up(&self) {
        // SAFETY: no memory is passed.
        let _ = unsafe { syscall!(SYS_shutdown, self.raw(), libc::SHUT_WR) };
    }
}

fn header(data: &mut libc::iovec, control: &mut [u64]) -> libc::msghdr {
    // SAFETY: zeroes are a valid `msghdr`.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    header.msg_iov = data;
    header.msg_iovlen = 1;
    header.msg_control = control.as_mut_ptr().cast();
    header.msg_controllen = size_of_val(control) as _;
    header
}
