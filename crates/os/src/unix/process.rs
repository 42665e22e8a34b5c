use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
pub use std::process::Child;
use std::process::{Command, Stdio};

/// The file that this path starts, if any.
pub fn executable(path: &Path) -> Option<PathBuf> {
    let file = path.metadata().ok()?;
    (file.is_file() && file.permissions().mode() & 0o111 != 0).then(|| path.to_owned())
}

/// What a program is known by, without its folder.
pub fn name(program: impl AsRef<Path>) -> String {
    program.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A command that will be given this `PATH`, if not this process's, and this working directory.
pub fn command(program: &OsStr, _search: Option<&OsStr>, _cwd: Option<&Path>) -> Command {
    Command::new(program)
}

/// Starts a command.
pub fn spawn(mut command: Command) -> io::Result<Child> {
    command.spawn()
}

/// Kills a process group when this process dies, in any way. It is for systems whose kernel
/// cannot be asked to: a shell waits for the end of a pipe that only we hold. It is in a group of
/// its own, so a signal to the other does not end it, and nobody waits for it to leave.
#[derive(Debug)]
pub struct Lifeline(Child);

impl Lifeline {
    /// For the group of a child that has not been waited for. Drop it once that group has ended,
    /// since the id may then become another's.
    pub fn new(leader: u32) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .arg("-c")
            .arg(format!("read _; kill -s KILL -- -{leader}"))
            .env_clear()
            .current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.process_group(0).spawn().map(Self)
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        let _may_have_ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read as _;
    use std::os::unix::process::ExitStatusExt as _;

    use rustix::process::{Pid, Signal, kill_process_group};

    use super::*;

    #[test]
    fn a_group_is_killed_when_its_lifeline_closes_even_after_a_sigterm() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "trap '' TERM; echo; exec sleep 60"]).stdout(Stdio::piped());
        let mut leader = shell.process_group(0).spawn().unwrap();
        leader.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let mut lifeline = Lifeline::new(leader.id()).unwrap();
        kill_process_group(Pid::from_child(&leader), Signal::TERM).unwrap();
        assert!(leader.try_wait().unwrap().is_none());
        // All that the shell sees of this process's death.
        drop(lifeline.0.stdin.take());
        assert_eq!(leader.wait().unwrap().signal(), Some(9));
    }
}
