//! The process between the caller and the server. It is a fork of a threaded program, so nothing
//! here may allocate, lock or panic.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use super::confine;
use super::spawn::{Plan, Step};
use super::sys::{self, Channel, syscall};

/// To the keeper: the id maps are written.
pub(super) const MAPPED: i32 = 1;
/// To the keeper: pass `SIGTERM` on.
pub(super) const TERMINATE: i32 = 2;
/// To the keeper, and back when done: mask the protected paths again.
pub(super) const MASK: i32 = 3;
/// From the keeper: the tree is gone, and this was the server's status.
pub(super) const EXITED: i32 = 4;

/// The far ends of what the caller holds.
pub(super) struct Ends {
    pub(super) stdio: [OwnedFd; 3],
    pub(super) setup: Channel,
    /// When the caller's end closes, for whatever reason, the tree is killed.
    pub(super) control: Channel,
}

pub(super) type Outcome<T> = Result<T, (Step, io::Error)>;

pub(super) fn at(step: Step) -> impl Fn(io::Error) -> (Step, io::Error) {
    move |error| (step, error)
}

pub(super) fn run(plan: &Plan, ends: &Ends) -> ! {
    match start_server(plan, ends) {
        Ok((server, signals)) => {
            let status = watch(plan, &ends.control, server, &signals);
            let status = end_tree(plan, server, status);
            let _ = ends.control.send([EXITED, status]);
        }
        Err((step, error)) => drop(ends.setup.send([step as i32, sys::errno(&error)])),
    }
    sys::exit(0)
}

fn start_server(plan: &Plan, ends: &Ends) -> Outcome<(c_int, OwnedFd)> {
    let process = at(Step::Process);
    let [stdin, stdout, stderr] = ends.stdio.each_ref().map(AsRawFd::as_raw_fd);
    close_all_but(&mut [stdin, stdout, stderr, ends.setup.raw(), ends.control.raw()])
        .map_err(&process)?;
    // Before anything is opened, or it would land on one of these numbers.
    for (target, pipe) in [stdin, stdout, stderr].into_iter().enumerate() {
        // SAFETY: no memory is passed.
        unsafe { syscall!(SYS_dup3, pipe, target, 0) }.map_err(&process)?;
    }
    let signals = detach().map_err(&process)?;
    let mut dns = None;
    if let Some(mounts) = &plan.mounts {
        dns = Some(name_server_socket().map_err(at(Step::Loopback))?);
        ends.control.receive().ok_or_else(|| process(io::ErrorKind::UnexpectedEof.into()))?;
        mounts.apply().map_err(at(Step::Mounts))?;
    }
    // This is a copy of the caller's memory, which the server must not read.
    sys::prctl(libc::PR_SET_DUMPABLE, 0).map_err(&process)?;
    // SAFETY: the child runs only `confine::execute`, which is fork-safe, and then exits.
    let server = unsafe { sys::fork(0) }.map_err(&process)?;
    if server == 0 {
        let Err((step, error)) = confine::execute(plan, ends, dns.as_ref());
        let _ = ends.setup.send([step as i32, sys::errno(&error)]);
        sys::exit(127);
    }
    for descriptor in [0, 1, 2, stdin, stdout, stderr, ends.setup.raw()] {
        // SAFETY: their owners are never used or dropped again in this process.
        let _ = unsafe { syscall!(SYS_close, descriptor) };
    }
    Ok((server, signals))
}

/// Lets go of the caller's other descriptors, or its pipes would never reach their end.
fn close_all_but(kept: &mut [RawFd]) -> io::Result<()> {
    kept.sort_unstable();
    let mut first = 0;
    for descriptor in kept.iter().copied().chain([RawFd::MAX]) {
        if first < descriptor {
            // SAFETY: their owners are never used or dropped again in this process.
            unsafe { syscall!(SYS_close_range, first, descriptor - 1, 0) }?;
        }
        first = descriptor.saturating_add(1);
    }
    Ok(())
}

/// Leaves the caller's session and signal handlers, adopts orphans, and gives a descriptor that is
/// readable when a child has ended.
fn detach() -> io::Result<OwnedFd> {
    let default_action = [0_u64; 4];
    let child_ended = 1_u64 << (libc::SIGCHLD - 1);
    sys::prctl(libc::PR_SET_CHILD_SUBREAPER, 1)?;
    // SAFETY: the action and the mask have the kernel's layout, and the descriptor is new.
    unsafe {
        for signal in 1..=64 {
            let _ = syscall!(SYS_rt_sigaction, signal, default_action.as_ptr(), 0, 8);
        }
        syscall!(SYS_setsid)?;
        let _ = syscall!(SYS_prctl, libc::PR_SET_NAME, c"sandbox-keeper".as_ptr());
        syscall!(SYS_signalfd4, -1, &raw const child_ended, 8, libc::SFD_CLOEXEC)
            .map(|fd| sys::own(fd))
    }
}

/// Brings up the namespace's loopback interface and opens 127.0.0.1:53 on it.
fn name_server_socket() -> io::Result<OwnedFd> {
    let socket = sys::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_NONBLOCK)?;
    let address = libc::sockaddr_in {
        sin_family: libc::AF_INET as u16,
        sin_port: 53_u16.to_be(),
        sin_addr: libc::in_addr { s_addr: libc::INADDR_LOOPBACK.to_be() },
        sin_zero: [0; 8],
    };
    // SAFETY: zeroes are a valid `ifreq`, and both structures outlive the calls.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name.iter_mut().zip(b"lo").for_each(|(to, from)| *to = *from as _);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as i16;
        syscall!(SYS_ioctl, socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request)?;
        syscall!(SYS_bind, socket.as_raw_fd(), &raw const address, size_of_val(&address))?;
    }
    Ok(socket)
}

/// Serves the caller until the server ends, which gives its status, or has to be killed.
fn watch(plan: &Plan, control: &Channel, server: c_int, signals: &OwnedFd) -> Option<c_int> {
    loop {
        let [request, child] = sys::poll([control.raw(), signals.as_raw_fd()]).ok()?;
        if child != 0 {
            sys::read(signals.as_raw_fd(), &mut [0; 128]).ok()?;
            while let Ok((pid @ 1.., status)) = sys::wait(-1, libc::WNOHANG | libc::__WALL) {
                if pid == server {
                    return Some(status);
                }
            }
        }
        if request != 0 {
            match (control.receive()?.message, &plan.mounts) {
                ([MASK, _], Some(mounts)) => {
                    mounts.mask_again().and_then(|()| control.send([MASK, 0])).ok()?;
                }
                // In a process namespace, -1 is everything in it but the keeper.
                ([TERMINATE, _], Some(_)) => sys::kill(-1, libc::SIGTERM),
                ([TERMINATE, _], None) => sys::kill(-server, libc::SIGTERM),
                _ => return None,
            }
        }
    }
}

/// Kills and reaps what is left. Each death hands that process's children to the keeper.
fn end_tree(plan: &Plan, server: c_int, mut status: Option<c_int>) -> c_int {
    if status.is_none() {
        sys::kill(server, libc::SIGKILL);
        status = sys::wait(server, libc::__WALL).ok().map(|(_, status)| status);
    }
    // A process namespace is emptied by the kernel when the keeper exits.
    if plan.mounts.is_none() {
        sys::kill(-server, libc::SIGKILL);
        while kill_children() && sys::wait(-1, libc::__WALL).is_ok() {}
    }
    status.unwrap_or(libc::SIGKILL)
}

fn kill_children() -> bool {
    let mut list = [0; 4096];
    let file = sys::open(c"/proc/thread-self/children", libc::O_RDONLY);
    let length = file.and_then(|file| sys::read(file.as_raw_fd(), &mut list)).unwrap_or(0);
    let mut pid: c_int = 0;
    // Each id ends in a space, so one that the buffer cut short is left for the next round.
    for byte in list.iter().take(length) {
        if byte.is_ascii_digit() {
            pid = pid.saturating_mul(10).saturating_add(c_int::from(byte - b'0'));
        } else if pid > 0 {
            sys::kill(std::mem::take(&mut pid), libc::SIGKILL);
        }
    }
    length > 0
}
