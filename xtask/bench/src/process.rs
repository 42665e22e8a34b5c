//! The processes that a row starts, where they run and what they use.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Default)]
pub(crate) struct Cores {
    pub(crate) count: usize,
    /// Where the thing that is measured runs.
    pub(crate) measured: usize,
    /// Where the clients and the backend of an HTTP row run. The same core if there is only one.
    pub(crate) load: usize,
}

impl Cores {
    pub(crate) fn allowed() -> Result<Self> {
        let set = sched_getaffinity(None)?;
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| set.is_set(*core)).collect();
        let (load, measured) = cores.first().zip(cores.last()).context("no core is allowed")?;
        Ok(Self { count: cores.len(), measured: *measured, load: *load })
    }
}

/// Moves this thread to one core. Processes that it then starts stay there.
pub(crate) fn pin(core: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(core);
    Ok(sched_setaffinity(None, &set)?)
}

/// This program, which also plays the servers.
pub(crate) fn ourselves() -> Result<String> {
    std::env::current_exe()?.into_os_string().into_string().ok().context("our path is not UTF-8")
}

/// By its path, so that no search of PATH is timed.
pub(crate) fn cat() -> Command {
    Command::new("/bin/cat")
}

/// Starts the commands with a pipe from each to the next, and gives the two ends.
pub(crate) fn pipeline(commands: Vec<Command>) -> Result<(ChildStdin, ChildStdout, Vec<Running>)> {
    let (mut processes, mut output) = (Vec::<Running>::new(), None);
    for mut command in commands {
        command.stdin(output.take().map_or_else(Stdio::piped, Stdio::from));
        let mut running = Running::start(command.stdout(Stdio::piped()))?;
        output = running.0.stdout.take();
        processes.push(running);
    }
    Ok((processes[0].0.stdin.take().context("no stdin")?, output.context("no stdout")?, processes))
}

/// A process and its group, which end when this is dropped.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let child = command.process_group(0).spawn();
        Ok(Self(child.with_context(|| format!("cannot start {:?}", command.get_program()))?))
    }

    /// A size from `/proc/PID/status`, such as `VmHWM`, in bytes.
    pub(crate) fn memory(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let kibibytes = value.and_then(|value| value.split_whitespace().next());
        Ok(kibibytes.with_context(|| format!("no {field}"))?.parse::<f64>()? * 1024.0)
    }

    /// The seconds that its threads have spent on a core, in user and kernel mode.
    pub(crate) fn cpu_time(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let stat = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += stat.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
        Ok(nanoseconds / 1e9)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let group = Pid::from_child(&self.0);
        // Once it has been waited for, its id may be another process's.
        for signal in [Signal::TERM, Signal::KILL] {
            if !matches!(self.0.try_wait(), Ok(None)) {
                return;
            }
            let _already_gone = kill_process_group(group, signal);
            for _ in 0..3000 {
                if !matches!(self.0.try_wait(), Ok(None)) {
                    return;
                }
                sleep(Duration::from_millis(1));
            }
        }
    }
}
