//! What npm and uv have in common, and running them.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read as _, Seek as _};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use toolbound_config::Launch;
use toolbound_os::{is_same_variable, process, real_path, variable_in};
use toolbound_regate::Pin;

use crate::files::Entries;
use crate::{Error, Request, shim};

const POLL: Duration = Duration::from_millis(10);
const SHOWN_LINES: usize = 12;

/// What the bare command would run.
#[derive(Clone, Debug)]
pub enum Resolution {
    /// A release in a registry.
    Pinned(Box<Pin>),
    /// What the user installed, and so may change. This starts it directly.
    Own(Launch),
    /// Something that cannot be pinned, for this reason.
    Unpinnable(String),
}

impl Resolution {
    /// Why it is not pinned, if so.
    pub fn why_unpinned(&self) -> Option<&str> {
        match self {
            Self::Pinned(_) => None,
            Self::Own(_) => Some("it is your own installation, and yours to change"),
            Self::Unpinnable(why) => Some(why),
        }
    }
}

/// A command that may run a package's code: an install script, or a build.
#[derive(Debug)]
#[non_exhaustive]
pub struct Job<'a> {
    /// The command.
    pub launch: &'a Launch,
    /// The folder that it must be able to write. With none, it is the bare runner, which needs
    /// its settings and its own cache.
    pub folder: Option<&'a Path>,
}

impl Job<'_> {
    /// How long any one command may take.
    pub const PATIENCE: Duration = Duration::from_secs(900);
}

pub(crate) type Confine<'a> = &'a dyn Fn(&Job<'_>) -> io::Result<Output>;

/// What differs between npm and uv.
pub(crate) trait Manager {
    /// `scratch` is an empty folder, here and below.
    fn resolve(&self, scratch: &Path) -> Result<Resolution, Error>;
    /// Fills `code`, and gives the [Node](Request::node) that something in it was built for.
    fn install(&self, pin: &Pin, code: &Path, scratch: &Path) -> Result<Option<String>, Error>;
    /// The folder of an installation's programs, and the name of the server's.
    fn program(&self, code: &Path) -> (PathBuf, Option<String>);
    /// Where the bare runner keeps its own installations.
    fn runners_cache(&self) -> Result<PathBuf, Error>;
    /// Those in `cache` that hold the server's package, with the files that were added to it.
    fn runners_copies(&self, cache: &Path) -> Vec<RunnersCopy>;
    /// Has the bare runner install what it would run, and gives the place.
    fn install_for_runner(&self) -> Result<PathBuf, Error>;
}

pub(crate) struct RunnersCopy {
    pub(crate) root: PathBuf,
    pub(crate) added: Entries,
    /// Whether this very command is known to have used it.
    pub(crate) is_exact: bool,
}

/// Runs a command to its end with all of the user's rights, for at most [`Job::PATIENCE`].
pub fn run_unconfined(launch: &Launch) -> io::Result<Output> {
    let mut words = launch.command.iter();
    let program = words.next().ok_or(io::ErrorKind::InvalidInput)?;
    let search = variable_in(&launch.env, "PATH").map(OsStr::new);
    let mut command = process::command(program, search, launch.cwd.as_deref());
    launch.unset.iter().fold(&mut command, |command, name| command.env_remove(name));
    launch.cwd.iter().fold(command.args(words).envs(&launch.env), Command::current_dir);
    // Files, since a pipe would stay open for as long as any process that it left behind.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut child, started) = (process::spawn(command)?, Instant::now());
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() < Job::PATIENCE => std::thread::sleep(POLL),
            None => return child.kill().and(child.wait()).and(Err(io::ErrorKind::TimedOut.into())),
        }
    };
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
    };
    Ok(Output { status, stdout: read(stdout)?, stderr: read(stderr)? })
}

/// Runs a command that runs no package's code, and gives what it printed.
pub(crate) fn ask(launch: &Launch) -> Result<String, Error> {
    printed(launch, run_unconfined(launch))
}

pub(crate) fn confined(
    confine: Confine<'_>,
    launch: &Launch,
    folder: Option<&Path>,
) -> Result<String, Error> {
    printed(launch, confine(&Job { launch, folder }))
}

pub(crate) fn printed(launch: &Launch, ran: io::Result<Output>) -> Result<String, Error> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    let output = match ran {
        Ok(ran) if ran.status.success() => return Ok(text(&ran.stdout)),
        Ok(ran) => format!("{}\n{}", text(&ran.stdout), text(&ran.stderr)),
        Err(cause) => cause.to_string(),
    };
    let is_telling = |line: &&str| !line.trim().is_empty() && !line.starts_with("DEBUG");
    let lines: Vec<_> = output.lines().filter(is_telling).collect();
    let shown = lines.iter().skip(lines.len().saturating_sub(SHOWN_LINES));
    let shown = Vec::from_iter(shown.map(|line| format!("  | {line:.400}"))).join("\n");
    if ["EINTEGRITY", "Hash mismatch"].iter().any(|sign| output.contains(sign)) {
        return Err(Error::Hash(shown));
    }
    let words = launch.command.iter().take(2).filter_map(|word| Path::new(word).file_name());
    let program = Vec::from_iter(words.map(OsStr::to_string_lossy)).join(" ");
    Err(Error::Manager { program, output: shown })
}

impl Request {
    /// The program that `name` means to this command.
    pub(crate) fn find(&self, name: impl AsRef<Path>) -> Option<PathBuf> {
        let (search, cwd) = (self.variable("PATH"), self.launch.cwd.clone().unwrap_or_default());
        let search = search.or_else(|| name.as_ref().is_absolute().then(OsString::new))?;
        std::path::absolute(process::candidates(name.as_ref(), &search, &cwd).next()?).ok()
    }

    /// What tells this command's Node from another, for which native code must be built anew.
    pub(crate) fn node(&self) -> Option<String> {
        let node = real_path(self.find("node")?).ok()?;
        Some(format!("{} {}", node.display(), node.metadata().ok()?.len()))
    }

    /// A command of the package manager that belongs to this runner.
    pub(crate) fn manager(&self, name: &str, args: &[&dyn AsRef<OsStr>]) -> Launch {
        let runner = self.launch.command.first().and_then(|runner| self.find(runner));
        let beside = runner.and_then(|runner| process::executable(&runner.with_file_name(name)));
        let program = beside.map_or_else(|| name.into(), OsString::from);
        self.command([program].into_iter().chain(args.iter().map(|arg| arg.as_ref().to_owned())))
    }

    /// Starts `program` with the server's arguments, and `folder` first on `PATH` as runners have it.
    pub(crate) fn direct(&self, program: PathBuf, folder: &Path) -> Launch {
        let script = if cfg!(windows) { shim::behind_batch_file(&program) } else { None };
        let start = script.unwrap_or_else(|| vec![program.into()]);
        let mut launch = self.command(start.into_iter().chain(self.args.clone()));
        let rest = self.variable("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let separator = if cfg!(windows) { ';' } else { ':' };
        launch.env.retain(|name, _| !is_same_variable(name, "PATH"));
        launch
            .env
            .insert("PATH".into(), format!("{}{separator}{}", folder.display(), rest.display()));
        launch
    }
}
