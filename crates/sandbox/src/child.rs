use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, io};

use crate::Support;

/// One end of a pipe, in blocking mode.
pub type Pipe = toolbound_os::Handle;

/// The caller's ends of a server's standard streams.
#[derive(Debug)]
pub struct Pipes {
    /// Write to the server here.
    pub stdin: Pipe,
    /// Read its replies here.
    pub stdout: Pipe,
    /// Drain this too, or the server blocks once the pipe is full.
    pub stderr: Pipe,
}

impl Pipes {
    /// Also gives the server's ends: its stdin, stdout and stderr.
    pub(crate) fn open() -> io::Result<(Self, [Pipe; 3])> {
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let near = Self { stdin: stdin.1.into(), stdout: stdout.0.into(), stderr: stderr.0.into() };
        Ok((near, [stdin.0.into(), stdout.1.into(), stderr.1.into()]))
    }
}

/// A process and its descendants.
pub(crate) trait ProcessTree: fmt::Debug + Send + Sync {
    fn terminate(&self);
    fn kill(&self);
    fn wait_timeout(&self, timeout: Duration) -> io::Result<Option<ExitStatus>>;
    fn checkpoint(&self) {}
}

/// A running server's process. Share it between threads with an `Arc`.
///
/// Its whole process tree ends when its first process does, when this is dropped, and (unless it
/// is [unconfined](crate::Level::Unconfined) on Linux) when this process dies in any way.
#[derive(Debug)]
pub struct Child {
    pub(crate) pid: u32,
    pub(crate) support: Support,
    pub(crate) tree: Box<dyn ProcessTree>,
}

impl Child {
    /// The program's process id, as seen from outside the sandbox.
    pub fn id(&self) -> u32 {
        self.pid
    }

    /// The level in force, what is only a claim, and notes for the operator.
    pub fn support(&self) -> &Support {
        &self.support
    }

    /// Starts a new window of events. Within a window, repeats are dropped and
    /// [`max_events`](crate::Sandbox::max_events) applies. Call it before sending each request.
    pub fn checkpoint(&self) {
        self.tree.checkpoint();
    }

    /// Asks the server to stop, with `SIGTERM`, which Windows lacks. It does not wait.
    pub fn terminate(&self) {
        self.tree.terminate();
    }

    /// Kills the whole tree. It does not wait.
    pub fn kill(&self) {
        self.tree.kill();
    }

    /// Asks the server to stop, kills it after `grace`, and waits until the tree is gone.
    pub fn stop(&self, grace: Duration) -> io::Result<ExitStatus> {
        self.terminate();
        if let Some(status) = self.wait_timeout(grace)? {
            return Ok(status);
        }
        self.kill();
        self.wait()
    }

    /// Blocks until the tree is gone, and gives the first process's status.
    ///
    /// # Errors
    /// If the system cannot say how an unconfined process ended.
    pub fn wait(&self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.wait_timeout(Duration::from_secs(3600))? {
                return Ok(status);
            }
        }
    }

    /// As [`Self::wait`], but gives `None` after `timeout`, which may be zero.
    pub fn wait_timeout(&self, timeout: Duration) -> io::Result<Option<ExitStatus>> {
        self.tree.wait_timeout(timeout)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
