use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use process_wrap::std::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::process::{candidates, is_bare};

/// What can be started without a file association, in the usual order of `PATHEXT`.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|own| EXTENSIONS.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

/// The file that this path starts, if any. `npx` means `npx.cmd`, and never the script beside it.
pub fn executable(path: &Path) -> Option<PathBuf> {
    // Many hosts do not pass the variable on.
    let listed = std::env::var("PATHEXT").unwrap_or_default().to_ascii_lowercase();
    let mut extensions = EXTENSIONS;
    extensions.sort_by_key(|it| listed.find(it).unwrap_or(usize::MAX));
    let added = extensions.iter().map(|it| path.with_added_extension(it));
    let mut files = has_extension(path).then(|| path.to_owned()).into_iter().chain(added);
    // The Store's programs are links that cannot be opened.
    let found = files.find(|file| file.symlink_metadata().is_ok_and(|it| !it.is_dir()))?;
    // cmd.exe would take a forward slash for the start of an option.
    std::path::absolute(found).ok()
}

/// What a program is known by, without its folder or extension, in lower case.
pub fn name(program: impl AsRef<Path>) -> String {
    let path = program.as_ref();
    let name = if has_extension(path) { path.file_stem() } else { path.file_name() };
    name.unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A command that will be given this `PATH`, if not this process's, and this working directory.
///
/// The standard library quotes a batch file's arguments for cmd.exe, and refuses a line break.
pub fn command(program: &OsStr, search: Option<&OsStr>, cwd: Option<&Path>) -> Command {
    let search = search.map(OsStr::to_owned).or_else(|| std::env::var_os("PATH"));
    let cwd = cwd.unwrap_or(Path::new(""));
    let found = candidates(program.as_ref(), &search.unwrap_or_default(), cwd).next();
    // The standard library would look for a relative path from this process's own directory.
    let as_given = || if is_bare(program.as_ref()) { program.into() } else { cwd.join(program) };
    Command::new(found.unwrap_or_else(as_given))
}

/// Starts a command with no window, in a job of its own.
pub fn spawn(mut command: Command) -> io::Result<Child> {
    // Or cmd.exe would take a bare `node` in a batch file for a project's own `node.cmd`.
    command.env("NoDefaultCurrentDirectoryInExePath", "1");
    let mut command = CommandWrap::from(command);
    command.wrap(CreationFlags(CREATE_NO_WINDOW)).wrap(KillOnDrop).wrap(JobObject);
    command.spawn().map(Child)
}

/// A process and all that it starts. They end when it is seen to have ended, when this is dropped,
/// and when this process dies in any way.
#[derive(Debug)]
pub struct Child(Box<dyn ChildWrapper>);

impl Child {
    /// The first process's id.
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// Kills them all. It does not wait.
    pub fn kill(&mut self) -> io::Result<()> {
        self.0.start_kill()
    }

    /// The first process's status, if it has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        Ok(self.0.inner_mut().try_wait()?.inspect(|_| drop(self.kill())))
    }

    /// Waits for the first process.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().inspect(|_| drop(self.kill()))
    }
}
