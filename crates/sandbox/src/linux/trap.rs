//! A system call that seccomp has stopped, and the ways to inspect and answer it.

use std::ffi::{CStr, OsString, c_int, c_long};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::sys::{self, syscall};

const RECEIVE: u64 = 0xc050_2100;
const SEND: u64 = 0xc018_2101;
const ID_IS_VALID: u64 = 0x4008_2102;
const ADD_DESCRIPTOR: u64 = 0x4018_2103;
const SET_FLAGS: u64 = 0x4008_2104;
const PAGE_BYTES: u64 = 4096;

pub(super) enum TrapReply {
    /// Let the kernel go on with the call. It reads the caller's memory afresh.
    Continue,
    Return(c_long),
    Fail(c_int),
}

impl From<io::Result<c_long>> for TrapReply {
    fn from(result: io::Result<c_long>) -> Self {
        result.map_or_else(|error| Self::Fail(sys::errno(&error)), Self::Return)
    }
}

#[derive(Clone)]
pub(super) struct Trap {
    listener: Arc<OwnedFd>,
    id: u64,
    /// The calling thread, as numbered outside the sandbox.
    pub(super) thread: c_int,
    pub(super) call: c_long,
    args: [u64; 6],
}

/// From Linux 6.6, runs the supervisor on the processor that the trapped thread has just left.
pub(super) fn prefer_same_processor(listener: &OwnedFd) {
    // SAFETY: the argument is a number.
    let _ = unsafe { syscall!(SYS_ioctl, listener.as_raw_fd(), SET_FLAGS, 1) };
}

impl Trap {
    /// `None` if the thread has gone in the meantime.
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        // SAFETY: zeroes are a valid `seccomp_notif`, which the kernel then fills in.
        let notice = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            syscall!(SYS_ioctl, listener.as_raw_fd(), RECEIVE, &raw mut notice).ok()?;
            notice
        };
        Some(Self {
            listener: Arc::clone(listener),
            id: notice.id,
            thread: notice.pid as c_int,
            call: notice.data.nr.into(),
            args: notice.data.args,
        })
    }

    pub(super) fn arg(&self, index: usize) -> u64 {
        self.args.get(index).copied().unwrap_or(0)
    }

    pub(super) fn int(&self, index: usize) -> c_int {
        self.arg(index) as c_int
    }

    /// Whether the thread is still waiting, and so whether its id meant it all along.
    pub(super) fn is_waiting(&self) -> bool {
        self.control(ID_IS_VALID, &self.id).is_ok()
    }

    pub(super) fn reply(&self, reply: TrapReply) {
        let (val, error, flags) = match reply {
            TrapReply::Continue => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            TrapReply::Return(value) => (value, 0, 0),
            TrapReply::Fail(errno) => (0, -errno, 0),
        };
        let _ = self.control(SEND, &libc::seccomp_notif_resp { id: self.id, val, error, flags });
    }

    /// Gives the process a descriptor, at a free number or in place of `replacing`.
    ///
    /// The reply does not go with it: if a signal interrupted that, the call would return 0.
    pub(super) fn install(
        &self,
        file: &OwnedFd,
        replacing: Option<c_int>,
        flags: c_int,
    ) -> io::Result<c_long> {
        let request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: u32::from(replacing.is_some()),
            srcfd: file.as_raw_fd() as u32,
            newfd: replacing.unwrap_or(0) as u32,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        self.control(ADD_DESCRIPTOR, &request)
    }

    fn control<T>(&self, request: u64, argument: &T) -> io::Result<c_long> {
        let argument = std::ptr::from_ref(argument);
        loop {
            // SAFETY: each request is paired with the structure that it reads, and none writes.
            match unsafe { syscall!(SYS_ioctl, self.listener.as_raw_fd(), request, argument) } {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    /// The process's descriptor `number`, shared with it.
    pub(super) fn descriptor(&self, number: c_int) -> io::Result<OwnedFd> {
        if number < 0 {
            return Err(rustix::io::Errno::BADF.into());
        }
        let open = |id: Option<c_int>| -> io::Result<OwnedFd> {
            let process = id.and_then(Pid::from_raw).ok_or(io::ErrorKind::NotFound)?;
            Ok(pidfd_open(process, PidfdFlags::empty())?)
        };
        // Only a process's first thread has the process's own id.
        let process =
            open(Some(self.thread)).or_else(|_| open(status_field(self.thread, "Tgid:")))?;
        let file = pidfd_getfd(process, number, PidfdGetfdFlags::empty())?;
        self.is_waiting().then_some(file).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// The `O_*` flags of the process's descriptor `number`.
    pub(super) fn descriptor_flags(&self, number: c_int) -> io::Result<c_int> {
        let info = fs::read_to_string(format!("/proc/{}/fdinfo/{number}", self.thread));
        let flags =
            info.ok().and_then(|info| c_int::from_str_radix(field(&info, "flags:")?, 8).ok());
        flags.ok_or_else(|| io::Error::from_raw_os_error(libc::EBADF))
    }

    pub(super) fn read(&self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_memory(self.thread, address, buffer)
    }

    pub(super) fn words<const N: usize>(&self, address: u64) -> io::Result<[i64; N]> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut())?;
        Ok(words.map(i64::from_ne_bytes))
    }

    pub(super) fn path(&self, mut address: u64) -> io::Result<PathBuf> {
        let (mut path, mut buffer) = (Vec::new(), [0; 256]);
        while path.len() < libc::PATH_MAX as usize {
            // Never across a page's end, since the next one may not be mapped.
            let length = buffer.len().min((PAGE_BYTES - address % PAGE_BYTES) as usize);
            let (chunk, _) = buffer.split_at_mut(length);
            self.read(address, chunk)?;
            if let Ok(end) = CStr::from_bytes_until_nul(chunk) {
                path.extend_from_slice(end.to_bytes());
                return Ok(OsString::from_vec(path).into());
            }
            path.extend_from_slice(chunk);
            address = address.wrapping_add(chunk.len() as u64);
        }
        Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG))
    }
}

pub(super) fn read_memory(thread: c_int, address: u64, buffer: &mut [u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: only `buffer` is written. The other address is in the other process.
    let count = unsafe {
        syscall!(SYS_process_vm_readv, thread, &raw const local, 1, &raw const remote, 1, 0)
    }?;
    if count as usize == buffer.len() {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(libc::EFAULT))
    }
}

/// A number from `/proc/ID/status`.
pub(super) fn status_field(id: c_int, name: &str) -> Option<c_int> {
    field(&status(id).ok()?, name)?.parse().ok()
}

pub(super) fn status(id: c_int) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(format!("/proc/{id}/status"))?).into_owned())
}

pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}
