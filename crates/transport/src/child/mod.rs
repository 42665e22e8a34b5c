//! A server as a child process.

#[cfg_attr(windows, path = "job.rs")]
mod tree;

use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use toolbound_os::Handle;

use crate::stdio::{Fd, LineReader};
use crate::{Incoming, Link};
use tree::{Process, Signal, Tree};

/// How long a server has to exit after end of input, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
/// How long processes that the server left behind have after SIGTERM.
const STRAGGLER_GRACE: Duration = Duration::from_millis(400);
/// How long to wait for a killed process, or for the last of its stderr.
const LAST_WAIT: Duration = Duration::from_millis(200);
const MAX_STDERR_LINE: usize = 16 << 10;

/// A running server, in a process group of its own, or on Windows a job.
///
/// The group ends when the server exits, or when this is dropped. It also ends when this
/// process does, even by SIGKILL.
#[derive(Debug)]
pub struct Child {
    id: u32,
    stop: oneshot::Sender<()>,
    outcome: watch::Receiver<Option<ExitStatus>>,
}

/// A server could not be started.
#[derive(Debug, thiserror::Error)]
#[error("cannot start {program:?}{place}: {cause}")]
pub struct SpawnError {
    program: String,
    place: String,
    cause: io::Error,
}

impl SpawnError {
    /// A stable name for the cause.
    pub fn code(&self) -> &'static str {
        match self.cause.kind() {
            io::ErrorKind::NotFound => "transport.command-not-found",
            _ => "transport.spawn-failed",
        }
    }
}

impl Child {
    /// Starts `command`, which brings its own arguments, environment and working directory, and
    /// links to its stdin and stdout. Its stderr goes to `on_stderr`, as in [`relay_stderr`].
    pub fn spawn(
        command: Command,
        message_bytes: usize,
        on_stderr: impl FnMut(&[u8]) + Send + 'static,
    ) -> Result<(Link, Self), SpawnError> {
        let program = command.get_program().to_string_lossy().into_owned();
        let place = command.get_current_dir().map(|dir| format!(" in {dir:?}")).unwrap_or_default();
        Self::try_spawn(command, message_bytes, on_stderr).map_err(|cause| SpawnError {
            program,
            place,
            cause,
        })
    }

    fn try_spawn(
        mut command: Command,
        message_bytes: usize,
        on_stderr: impl FnMut(&[u8]) + Send + 'static,
    ) -> io::Result<(Link, Self)> {
        let (child_stdin, stdin) = io::pipe()?;
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let link = Link::from_fds(stdout.into(), stdin.into(), message_bytes)?;
        command.stdin(child_stdin).stdout(child_stdout).stderr(child_stderr);
        let (id, process, tree) = tree::spawn(command)?;
        let stderr = relay_stderr(stderr.into(), on_stderr)?;

        let (stop, stop_asked) = oneshot::channel();
        let (report, outcome) = watch::channel(None);
        let stdin = link.tx.downgrade();
        let close_stdin = move || drop(stdin().inspect(crate::Sender::close));
        tokio::spawn(async move {
            let status = supervise(process, tree, stop_asked, close_stdin).await;
            // A server's last words usually say why it died.
            let _ = timeout(LAST_WAIT, stderr).await;
            report.send_replace(status);
        });
        Ok((link, Self { id, stop, outcome }))
    }

    /// The server's process id, which is also its group's.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Waits until the server and its group have ended. Cancel-safe, and may be called again.
    /// `None` if the system gave no status.
    pub async fn exited(&self) -> Option<ExitStatus> {
        final_status(self.outcome.clone()).await
    }

    /// Closes stdin, then sends SIGTERM, then SIGKILL, to the whole tree. Returns within 3 s.
    pub async fn stop(self) -> Option<ExitStatus> {
        drop(self.stop);
        final_status(self.outcome).await
    }
}

async fn final_status(mut outcome: watch::Receiver<Option<ExitStatus>>) -> Option<ExitStatus> {
    *outcome.wait_for(Option::is_some).await.ok()?
}

async fn supervise(
    mut process: Process,
    mut tree: Tree,
    stop_asked: oneshot::Receiver<()>,
    close_stdin: impl FnOnce(),
) -> Option<ExitStatus> {
    let status = tokio::select! {
        status = process.wait() => status.ok(),
        _ = stop_asked => {
            tree.note_descendants();
            close_stdin();
            escalate(&mut process, &mut tree).await
        }
    };
    if tree.signal(Signal::TERM) {
        let _ = timeout(STRAGGLER_GRACE, tree.emptied()).await;
    }
    status
}

async fn escalate(process: &mut Process, tree: &mut Tree) -> Option<ExitStatus> {
    for signal in [Signal::TERM, Signal::KILL] {
        if let Ok(status) = timeout(GRACE, process.wait()).await {
            return status.ok();
        }
        tree.note_descendants();
        tree.signal(signal);
    }
    timeout(LAST_WAIT, process.wait()).await.ok()?.ok()
}

/// Hands each line that is not blank to `on_line`, raw and without its newline, until `fd` ends.
/// A line over 16 KiB is cut short, and says so.
pub fn relay_stderr(
    fd: Handle,
    mut on_line: impl FnMut(&[u8]) + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let mut reader = LineReader::new(Fd::reader(fd)?, MAX_STDERR_LINE)?;
    Ok(tokio::spawn(async move {
        loop {
            tokio::task::coop::consume_budget().await;
            match reader.next().await {
                Incoming::Message(line) => on_line(line.bytes()),
                Incoming::Oversized(line) => {
                    let note = format!(" [cut from {} bytes]", line.size());
                    on_line(&[line.head(), note.as_bytes()].concat());
                }
                Incoming::End(_) => return,
            }
        }
    }))
}
