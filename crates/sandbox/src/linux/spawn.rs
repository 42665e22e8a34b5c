//! The caller's side of a launch: fork, and take over the seccomp listener.

use std::ffi::c_int;
use std::os::fd::OwnedFd;
use std::{fs, io};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};

use super::control_socket::ControlSocket;
use super::plan::{ForkPlan, View};
use super::setup::{FarEnds, SetupStep, explain};
use super::{keeper, sys, trap};
use crate::{Error, Pipes};

const NONE_LEFT: &str =
    "the sysctl user.max_user_namespaces, or another in user.*, is 0 or has been reached";

pub(super) enum StartFailure {
    /// This level does not work here, though a lower one may.
    Level(String),
    Launch(Error),
}

impl From<Error> for StartFailure {
    fn from(error: Error) -> Self {
        Self::Launch(error)
    }
}

/// The keeper process. Dropping this ends the tree and reaps the keeper.
#[derive(Debug)]
pub(super) struct Keeper {
    pub(super) pid: Pid,
    pub(super) control: std::sync::Arc<ControlSocket>,
    /// The server's, once the keeper has told it.
    status: Option<c_int>,
}

impl Keeper {
    /// `None` if it speaks of anything but masks, or has gone.
    pub(super) fn hear(&mut self) -> Option<()> {
        let [kind, value] = self.control.receive()?.notice;
        if kind == keeper::EXITED {
            self.status = Some(value);
        }
        (kind == keeper::MASK).then_some(())
    }

    /// Ends the tree, and gives the server's status.
    pub(super) fn finish(mut self) -> c_int {
        self.control.hang_up();
        while self.status.is_none() && self.hear().is_some() {}
        self.status.unwrap_or(libc::SIGKILL)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.control.hang_up();
        let _ = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

/// A confined process, stopped at its `execve` until a supervisor answers.
pub(super) struct Started {
    pub(super) keeper: Keeper,
    pub(super) pid: Pid,
    pub(super) listener: OwnedFd,
    /// The name server's socket, inside the network namespace.
    pub(super) dns: Option<OwnedFd>,
    /// To the keeper, if the view is covered.
    pub(super) covers: Option<ControlSocket>,
    /// Closes when the program has been executed, or else says why not.
    pub(super) setup: ControlSocket,
    pub(super) pipes: Pipes,
}

pub(super) fn start(plan: &ForkPlan) -> Result<Started, StartFailure> {
    let (pipes, setup, control, mut ends) = connections().map_err(Error::os("create pipes"))?;
    let mut covers = None;
    let own_mounts = libc::CLONE_NEWUSER | libc::CLONE_NEWNS;
    let namespaces = match plan.restraints.view {
        View::Shared => 0,
        View::Covered => {
            let (near, far) = ControlSocket::pair().map_err(Error::os("create pipes"))?;
            (covers, ends.covers) = (Some(near), Some(far));
            own_mounts
        }
        View::Isolated(_) => {
            own_mounts | libc::CLONE_NEWPID | libc::CLONE_NEWNET | libc::CLONE_NEWIPC
        }
    };
    let unavailable = |action: &str, cause: io::Error| match cause.raw_os_error() {
        // A passing shortage must not lower the level.
        Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE | libc::ENFILE) => {
            StartFailure::Launch(Error::os(action)(cause))
        }
        _ => StartFailure::Level(format!("cannot {action}: {cause}")),
    };

    // The caller's signal handlers must never run in the copy.
    let mask = sys::block_signals(u64::MAX);
    // SAFETY: the child runs only `keeper::run`, which is fork-safe and never returns.
    let forked = unsafe { sys::fork(namespaces) };
    let forked = forked.map(|pid| pid.unwrap_or_else(|| keeper::run(plan, &ends)));
    sys::block_signals(mask);
    drop(ends);
    let pid = forked.map_err(|cause| match cause.raw_os_error() {
        // "No space left on device" would send the operator to their disk.
        Some(libc::ENOSPC) if namespaces != 0 => StartFailure::Level(NONE_LEFT.to_owned()),
        _ => unavailable("create the process", cause),
    })?;
    let keeper = Keeper { pid, control: control.into(), status: None };
    if namespaces != 0 {
        map_identity(pid).map_err(|cause| unavailable("map the user id", cause))?;
        let _ = keeper.control.send([keeper::MAPPED, 0]);
    }

    let Some(delivery) = setup.receive() else {
        return Err(unavailable("set up the process", io::ErrorKind::UnexpectedEof.into()));
    };
    let ([Some(listener), dns], Some(pid)) = (delivery.descriptors, delivery.sender) else {
        let (step, action, cause) = explain(delivery.notice);
        return Err(match step {
            SetupStep::Directory => Error::os(format!("{action} {:?}", plan.cwd))(cause).into(),
            _ => unavailable(action, cause),
        });
    };
    // The copy has the same addresses, so this tests whether its memory may be read.
    trap::read_memory(pid.as_raw_pid(), plan.restraints.filter.as_ptr() as u64, &mut [0])
        .map_err(|cause| unavailable("read the process's memory", cause))?;
    let dns = dns.filter(|_| plan.mounts().is_some());
    Ok(Started { keeper, pid, listener, dns, covers, setup, pipes })
}

fn connections() -> io::Result<(Pipes, ControlSocket, ControlSocket, FarEnds)> {
    let (pipes, stdio) = Pipes::open()?;
    let (setup, control) = (ControlSocket::pair()?, ControlSocket::pair()?);
    let ends = FarEnds { stdio, setup: setup.1, control: control.1, covers: None };
    Ok((pipes, setup.0, control.0, ends))
}

/// Gives the process the same ids inside as outside. Root keeps every id, so that it can still
/// use granted files that belong to others.
fn map_identity(pid: Pid) -> io::Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    for (map, id) in [("uid_map", uid), ("gid_map", gid)] {
        let target = format!("/proc/{pid}/{map}");
        let map_all = || {
            let range = |line: &str| {
                let mut fields = line.split_whitespace();
                let (first, count) = (fields.next()?, fields.nth(1)?);
                Some(format!("{first} {first} {count}\n"))
            };
            let own = fs::read_to_string(format!("/proc/self/{map}"))?;
            fs::write(&target, own.lines().filter_map(range).collect::<String>())
        };
        if uid != 0 || map_all().is_err() {
            fs::write(&target, format!("{id} {id} 1\n"))?;
        }
    }
    Ok(())
}
