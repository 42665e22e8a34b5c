//! A server's job on Windows, where a process can be killed but not asked to end.

use std::io;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use toolbound_os::process::{self, Child};

use crate::lock;

const POLL: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Signal {
    kills: bool,
}

impl Signal {
    pub(super) const TERM: Self = Self { kills: false };
    pub(super) const KILL: Self = Self { kills: true };
}

pub(super) struct Process(Arc<Mutex<Child>>);

/// Dropping it and its [`Process`] kills every process in it.
pub(super) struct Tree(Arc<Mutex<Child>>);

pub(super) fn spawn(command: Command) -> io::Result<(u32, Process, Tree)> {
    let child = process::spawn(command)?;
    let (id, child) = (child.id(), Arc::new(Mutex::new(child)));
    Ok((id, Process(Arc::clone(&child)), Tree(child)))
}

impl Process {
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = lock(&self.0).try_wait()? {
                return Ok(status);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Tree {
    /// No process can leave a job.
    pub(super) fn note_descendants(&mut self) {}

    pub(super) fn signal(&self, signal: Signal) -> bool {
        signal.kills && lock(&self.0).kill().is_ok()
    }

    /// The others end with the first process.
    pub(super) async fn emptied(&self) {}
}
