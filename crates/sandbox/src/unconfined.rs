//! A plain launch, for an operator who accepted that nothing is enforced.

use std::io;
use std::process::ExitStatus;
#[cfg(unix)]
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

#[cfg(unix)]
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use toolbound_os::process;

use crate::child::ProcessTree;
use crate::{Child, Command, Dimension, Error, Level, Pipes, Sandbox, Support};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) fn launch(
    sandbox: &Sandbox,
    command: &Command,
    reason: &str,
) -> Result<(Child, Pipes), Error> {
    if sandbox.observe_only {
        // A run that nobody watched would pass for a clean one.
        let cause = io::Error::new(io::ErrorKind::Unsupported, reason);
        return Err(Error::os("observe a program")(cause));
    }
    sandbox.require_accepted(Dimension::ALL, reason)?;
    let mut plain =
        process::command(&command.program, command.var("PATH").as_deref(), command.cwd.as_deref());
    plain.args(&command.args).env_clear().envs(command.visible_environment(sandbox));
    if let Some(folder) = &command.cwd {
        plain.current_dir(folder);
    }
    command.limits.impose_on(&mut plain);
    let failed = || Error::os(format!("start {:?}", command.program));
    let (pipes, [stdin, stdout, stderr]) = Pipes::open().map_err(failed())?;
    plain.stdin(stdin).stdout(stdout).stderr(stderr);
    let group = Group::spawn(plain).map_err(failed())?;
    let pid = group.child().id();
    let support = Support::at(Level::Unconfined, 0, vec![reason.to_owned()]);
    Ok((Child { pid, support, tree: Box::new(group) }, pipes))
}

/// A child that leads its own process group, or on Windows its own job.
#[derive(Debug)]
struct Group {
    child: Mutex<process::Child>,
    /// Set before the leader is reaped, after which its id may be another's.
    #[cfg(unix)]
    is_over: AtomicBool,
    /// None once the group has ended.
    #[cfg(target_os = "macos")]
    lifeline: Mutex<Option<process::Lifeline>>,
}

impl Group {
    fn child(&self) -> MutexGuard<'_, process::Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(unix)]
impl Group {
    fn spawn(mut command: std::process::Command) -> io::Result<Self> {
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let child = command.spawn()?;
        Ok(Self {
            #[cfg(target_os = "macos")]
            lifeline: Mutex::new(process::Lifeline::new(child.id()).ok()),
            child: Mutex::new(child),
            is_over: AtomicBool::new(false),
        })
    }

    fn signal(&self, force: bool) {
        let child = self.child();
        if !self.is_over.load(SeqCst) {
            let signal = if force { Signal::KILL } else { Signal::TERM };
            let _ = kill_process_group(Pid::from_child(&child), signal);
        }
    }

    /// What the leader left behind ends before it is reaped.
    fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        let mut child = self.child();
        if !self.is_over.load(SeqCst) {
            let leader = Pid::from_child(&child);
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            if waitid(WaitId::Pid(leader), options)?.is_none() {
                return Ok(None);
            }
            let _ = kill_process_group(leader, Signal::KILL);
            #[cfg(target_os = "macos")]
            drop(self.lifeline.lock().unwrap_or_else(PoisonError::into_inner).take());
            self.is_over.store(true, SeqCst);
        }
        child.try_wait()
    }
}

#[cfg(windows)]
impl Group {
    fn spawn(command: std::process::Command) -> io::Result<Self> {
        Ok(Self { child: Mutex::new(process::spawn(command)?) })
    }

    fn signal(&self, force: bool) {
        if force {
            let _ = self.child().kill();
        }
    }

    fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        self.child().try_wait()
    }
}

impl ProcessTree for Group {
    fn terminate(&self) {
        self.signal(false);
    }

    fn kill(&self) {
        self.signal(true);
    }

    fn wait_timeout(&self, timeout: Duration) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let status = self.try_wait()?;
            if status.is_some() || start.elapsed() >= timeout {
                return Ok(status);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(true);
        let mut child = self.child();
        let _ = child.kill();
        let _ = child.wait();
    }
}
