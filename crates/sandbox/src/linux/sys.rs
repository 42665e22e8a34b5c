//! The system calls that rustix lacks, and the forms of its calls that several steps share.
//!
//! None allocates or locks, so all may be used after a fork. So may rustix's own, as long as each
//! path is a `CStr`: it copies any other kind, a long one to the heap.

use std::ffi::{CStr, c_int, c_long};
use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::retry_on_intr;
use rustix::process::Pid;

/// Makes a raw system call. The caller answers for the pointers among the arguments.
macro_rules! syscall {
    ($number:ident $(, $arg:expr)* $(,)?) => {
        $crate::os::sys::check(libc::syscall(libc::$number $(, $arg as libc::c_long)*))
    };
}
pub(super) use syscall;

pub(super) fn check(result: c_long) -> io::Result<c_long> {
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

pub(super) fn open(path: &CStr, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::from_raw_mode(0o644))?)
}

/// Opens a path that was resolved earlier, and fails if a symbolic link has been put in it since.
pub(super) fn open_resolved(path: &CStr) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Forks without the C library, whose fork handlers take locks. The child gets `None`.
///
/// # Safety
/// The child must not allocate, lock, unwind or return to the caller's callers.
pub(super) unsafe fn fork(namespaces: c_int) -> io::Result<Option<Pid>> {
    // SAFETY: with no new stack, the child goes on with a copy of this one.
    let pid = unsafe { syscall!(SYS_clone, namespaces | libc::SIGCHLD, 0, 0, 0, 0) }?;
    Ok(Pid::from_raw(pid as c_int))
}

pub(super) fn exit(code: c_int) -> ! {
    // SAFETY: it runs no handlers and touches no memory.
    unsafe { libc::_exit(code) }
}

/// Waits for any of `descriptors`, and gives each one's events.
pub(super) fn poll<const N: usize>(descriptors: [BorrowedFd<'_>; N]) -> io::Result<[PollFlags; N]> {
    let mut set = descriptors.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
    retry_on_intr(|| rustix::event::poll(&mut set, None))?;
    Ok(set.map(|entry| entry.revents()))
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
