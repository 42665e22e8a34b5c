//! Turns `npx` and `uvx` commands into direct launches.

mod npx;
mod runner;
mod uvx;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use sha2::{Digest, Sha256};

use self::npx::Npx;
use self::runner::{EntryPoint, Job, PackageRequest, Runner};
use self::uvx::Uvx;
use crate::child::ProcessTree;
use crate::unconfined::Group;
use crate::{Command, Error};

/// Names the cache's layout, so that another version never reads it as its own.
const LAYOUT: &str = "v1";
const INSTALL_TIME: Duration = Duration::from_secs(300);
const SHOWN_OUTPUT_BYTES: usize = 2000;

/// A folder of installed packages.
///
/// `npx` and `uvx` download and spawn, which a server's block should not have to allow. So the
/// package is installed first, outside the sandbox, and then its entry point is launched directly.
/// Keep the folder outside every write grant and every protected path.
#[derive(Clone, Debug)]
pub struct PackageCache {
    folder: PathBuf,
    install_scripts: bool,
}

/// Where a [`Resolved`] package came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The package manager has just resolved it.
    Resolved,
    /// It is pinned, or part of the local project, and was already installed.
    Cached,
    /// Resolving failed, with this output, so it is as it was last time.
    Stale(String),
}

/// A package's entry point.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// The direct launch, with the original's arguments, variables and working directory.
    pub command: Command,
    /// The package, as the original command wrote it.
    pub package: String,
    /// The installed version, where the package states one.
    pub version: Option<String>,
    /// Whether it was resolved just now.
    pub freshness: Freshness,
}

fn runner_of(command: &Command) -> Option<&'static dyn Runner> {
    let is_tool_run = command.args.iter().take(2).eq(["tool", "run"]);
    match Path::new(&command.program).file_stem()?.to_str()? {
        "npx" => Some(&Npx),
        "uvx" => Some(&Uvx { skip: 0 }),
        "uv" if is_tool_run => Some(&Uvx { skip: 2 }),
        _ => None,
    }
}

impl PackageCache {
    /// A cache in `folder`, which is created when first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), install_scripts: false }
    }

    /// Lets packages run npm install scripts and Python builds, which run **unconfined**.
    #[must_use]
    pub fn danger_run_install_scripts(mut self) -> Self {
        self.install_scripts = true;
        self
    }

    /// Whether `command` is one that [`Self::resolve`] acts on.
    pub fn applies_to(command: &Command) -> bool {
        runner_of(command).is_some()
    }

    /// Installs the package of an `npx`, `uvx` or `uv tool run` command, or gives `None` for any
    /// other command. A pinned package is installed once, and any other is resolved each time.
    /// It blocks, and processes that share the folder take turns.
    ///
    /// # Errors
    /// If the command has an option with no direct equivalent, or the package manager fails and
    /// the package was never installed.
    pub fn resolve(&self, command: &Command) -> Result<Option<Resolved>, Error> {
        let Some(runner) = runner_of(command) else { return Ok(None) };
        let request = runner.parse(command)?;
        let package = request.packages.first().cloned().unwrap_or_default();
        let resolved = |(program, version): EntryPoint, freshness| {
            let args = command.args.iter().skip(request.rest).cloned().collect();
            let command = Command { program: program.into(), args, ..command.clone() };
            Some(Resolved { command, package: package.clone(), version, freshness })
        };
        if let Some(program) = runner.in_project(command, &request) {
            return Ok(resolved((program, None), Freshness::Cached));
        }

        let folder = self.folder_for(runner, &request)?;
        let failed = || Error::os(format!("use the package cache {folder:?}"));
        let lock = File::create(folder.join("lock")).map_err(failed())?;
        lock.lock().map_err(failed())?;
        let runs_scripts = self.install_scripts;
        let job = Job { request: &request, folder: &folder, runs_scripts, can_fall_back: false };
        let entry_point = || runner.entry_point(&job);
        let marker = folder.join("installed");
        let is_installed = marker.exists() && entry_point().is_ok();
        if is_installed && request.pinned {
            return Ok(resolved(entry_point()?, Freshness::Cached));
        }
        let mut installer = manager(command, runner.manager())?;
        runner.instruct(&mut installer, &Job { can_fall_back: is_installed, ..job });
        let freshness = match install(&mut installer, &folder)? {
            Ok(()) => Freshness::Resolved,
            Err(output) if is_installed => Freshness::Stale(output),
            Err(output) => return Err(Error::Install { package: package.clone(), output }),
        };
        fs::write(&marker, "").map_err(failed())?;
        Ok(resolved(entry_point()?, freshness))
    }

    fn folder_for(&self, runner: &dyn Runner, request: &PackageRequest) -> Result<PathBuf, Error> {
        let mut hash = Sha256::new();
        for part in request.packages.iter().chain(&request.options) {
            hash.update(part);
            hash.update([0]);
        }
        hash.update([u8::from(self.install_scripts)]);
        let key: String = hash.finalize().iter().take(16).map(|b| format!("{b:02x}")).collect();
        let folder = self.folder.join(LAYOUT).join(format!("{}-{key}", runner.manager()));
        let created = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
        created.map_err(Error::os(format!("create the package cache {folder:?}")))
    }
}

/// The inner error is the end of the package manager's output.
fn install(
    installer: &mut std::process::Command,
    folder: &Path,
) -> Result<Result<(), String>, Error> {
    let log = folder.join("install.log");
    let action = format!("run {:?}", installer.get_program());
    let status = File::create(&log).and_then(|file| {
        // The folder, so that no project's settings choose the registry.
        installer.current_dir(folder).stdin(Stdio::null());
        Group::spawn(installer.stdout(file.try_clone()?).stderr(file))?.wait_timeout(INSTALL_TIME)
    });
    Ok(match status.map_err(Error::os(action))? {
        Some(status) if status.success() => Ok(()),
        Some(_) => {
            let output = fs::read(&log).unwrap_or_default();
            let (_, end) = output.split_at(output.len().saturating_sub(SHOWN_OUTPUT_BYTES));
            Err(String::from_utf8_lossy(end).trim().to_owned())
        }
        None => Err(format!("no result after {INSTALL_TIME:?}")),
    })
}

/// The package manager that belongs to the command's runner, with the command's variables.
fn manager(command: &Command, name: &str) -> Result<std::process::Command, Error> {
    let beside = command.find(&command.program)?.with_file_name(name);
    let program = if beside.is_file() { beside } else { command.find(OsStr::new(name))? };
    let mut manager = std::process::Command::new(program);
    manager.envs(&command.env);
    Ok(manager)
}
