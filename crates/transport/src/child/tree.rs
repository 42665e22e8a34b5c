//! A server's process group, and the descendants that left it.

use std::io;
use std::os::unix::process::CommandExt as _;
use std::process::Command;
use std::time::Duration;

pub(super) use rustix::process::Signal;
use rustix::process::{Pid, kill_process_group, test_kill_process_group};
pub(super) use tokio::process::Child as Process;

pub(super) fn spawn(mut command: Command) -> io::Result<(u32, Process, Tree)> {
    command.process_group(0);
    let process = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
    let id = process.id().ok_or(io::ErrorKind::NotFound)?;
    Ok((id, process, Tree::new(id)?))
}

/// Dropping it kills every process in it.
pub(super) struct Tree {
    group: Pid,
    #[cfg(target_os = "linux")]
    strays: Vec<std::os::fd::OwnedFd>,
    #[cfg(target_os = "linux")]
    _lifeline: (io::PipeReader, io::PipeWriter),
    /// None if no shell could be started.
    #[cfg(not(target_os = "linux"))]
    _lifeline: Option<toolbound_os::process::Lifeline>,
}

impl Tree {
    fn new(leader: u32) -> io::Result<Self> {
        let group = i32::try_from(leader).ok().and_then(Pid::from_raw);
        let group = group.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self {
            group,
            #[cfg(target_os = "linux")]
            strays: Vec::new(),
            #[cfg(target_os = "linux")]
            _lifeline: linux::lifeline(group)?,
            #[cfg(not(target_os = "linux"))]
            _lifeline: toolbound_os::process::Lifeline::new(leader).ok(),
        })
    }

    /// Remembers descendants in other groups, while their parents still lead to them.
    pub(super) fn note_descendants(&mut self) {
        #[cfg(target_os = "linux")]
        self.strays.extend(linux::strays(self.group));
    }

    /// Returns whether any process was there to get the signal.
    pub(super) fn signal(&self, signal: Signal) -> bool {
        let reached = kill_process_group(self.group, signal).is_ok();
        #[cfg(target_os = "linux")]
        let reached = self.strays.iter().fold(reached, |reached, stray| {
            rustix::process::pidfd_send_signal(stray, signal).is_ok() || reached
        });
        reached
    }

    pub(super) async fn emptied(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(10)).await;
            if test_kill_process_group(self.group).is_err() {
                return;
            }
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::os::fd::{AsFd, AsRawFd, OwnedFd};
    use std::{fs, io};

    use rustix::process::{Pid, PidfdFlags, getpgid, pidfd_open};

    /// The libc crate lacks it for glibc. Only PA-RISC, which Rust does not target, differs.
    const F_SETSIG: libc::c_int = 10;
    const MAX_DESCENDANTS: usize = 4096;

    /// A pipe whose ends each send SIGKILL to `group` when the other closes, as the kernel makes
    /// them do when this process dies. A parent-death signal would miss what `npx` starts.
    #[expect(unsafe_code, reason = "rustix wraps neither F_SETOWN nor F_SETSIG")]
    pub(super) fn lifeline(group: Pid) -> io::Result<(io::PipeReader, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let settings = [
            (libc::F_SETOWN, -group.as_raw_nonzero().get()),
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC),
        ];
        for end in [reader.as_fd(), writer.as_fd()] {
            for (command, value) in settings {
                // SAFETY: the descriptor is open, and each of these commands takes one integer.
                if unsafe { libc::fcntl(end.as_raw_fd(), command, value) } == -1 {
                    return Err(io::Error::last_os_error());
                }
            }
        }
        Ok((reader, writer))
    }

    /// Held by descriptor, so that a recycled process id is never signalled.
    pub(super) fn strays(leader: Pid) -> Vec<OwnedFd> {
        let mut found = vec![leader];
        let mut next = 0;
        while let Some(&parent) = found.get(next).filter(|_| next < MAX_DESCENDANTS) {
            found.extend(children(parent));
            next += 1;
        }
        found.retain(|&pid| getpgid(Some(pid)).is_ok_and(|group| group != leader));
        found.into_iter().filter_map(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()).collect()
    }

    fn children(parent: Pid) -> Vec<Pid> {
        let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero()));
        let lists = threads.into_iter().flatten().flatten();
        let text: String = lists
            .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
            .collect();
        text.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }
}
