use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use toolbound_os::{is_same_variable, process, variable_in};

use crate::{Limits, Sandbox};

/// Variables that runtimes need and that hold no secret. Every server sees them, and `LC_*`.
const ALWAYS_VISIBLE: &[&str] = &["HOME", "LANG", "LANGUAGE", "PATH", "SYSTEMROOT", "TMPDIR", "TZ"];
/// The same, on Windows.
const ON_WINDOWS: &str = "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROGRAMFILES \
    PROCESSOR_ARCHITECTURE SYSTEMDRIVE TEMP TMP USERNAME USERPROFILE WINDIR";

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// What to launch. Its `Debug` form leaves out the values of variables.
#[derive(Clone, PartialEq, Eq)]
pub struct Command {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Environment,
    pub(crate) removed: BTreeSet<OsString>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) limits: Limits,
}

impl Command {
    /// A program, given as a path or as a name to find on `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        let (args, env, removed, limits) = Default::default();
        Self { program: program.into(), args, env, removed, cwd: None, limits }
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable over those of this process. Like them, it reaches a server under a block
    /// only if the block names it.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Keeps a variable of this process from the server. One that [`env`](Self::env) sets still arrives.
    #[must_use]
    pub fn env_remove(mut self, name: impl Into<OsString>) -> Self {
        self.removed.insert(name.into());
        self
    }

    /// Sets the working directory. This grants nothing.
    #[must_use]
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Limits what it may take. [`Limits::notes`] says which of them a level cannot keep.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The program, as given.
    pub fn program(&self) -> &OsStr {
        &self.program
    }

    /// The file that would be executed.
    pub fn executable(&self) -> Option<PathBuf> {
        self.candidates(&self.program).next()
    }

    pub(crate) fn var(&self, name: &str) -> Option<OsString> {
        variable_in(&self.env, name).cloned().or_else(|| std::env::var_os(name))
    }

    pub(crate) fn working_directory(&self) -> PathBuf {
        let folder = self.cwd.as_deref().unwrap_or(Path::new("."));
        toolbound_os::real_path(folder)
            .unwrap_or_else(|_| self.cwd.clone().unwrap_or_else(|| "/".into()))
    }

    /// The variables that the server gets to see.
    pub(crate) fn visible_environment(&self, sandbox: &Sandbox) -> Environment {
        let visible = |name: &OsString| {
            name.to_str().is_some_and(|name| {
                is_always_visible(name)
                    || sandbox.block.env().any(|granted| is_same_variable(granted, name))
            }) || (sandbox.observe_only && self.env.contains_key(name))
                || sandbox.baseline.is_some()
        };
        let mut inherited = Vec::from_iter(std::env::vars_os());
        let replaced = || self.removed.iter().chain(self.env.keys());
        inherited.retain(|(name, _)| !replaced().any(|it| is_same_variable(it, name)));
        inherited.into_iter().chain(self.env.clone()).filter(|(name, _)| visible(name)).collect()
    }

    /// Every executable that `program` could mean, in the order that a shell would try them.
    pub(crate) fn candidates(&self, program: &OsStr) -> impl Iterator<Item = PathBuf> {
        let path = self.var("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        process::candidates(program.as_ref(), &path, &self.working_directory())
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("program", &self.program)
            .field("args", &self.args)
            .field("env", &self.env.keys())
            .field("cwd", &self.cwd)
            .finish()
    }
}

/// Whether every server sees this variable, whatever its block says.
pub fn is_always_visible(name: &str) -> bool {
    let always = ALWAYS_VISIBLE.iter().copied();
    let mut names = always.chain(ON_WINDOWS.split(' ').filter(|_| cfg!(windows)));
    names.any(|it| is_same_variable(it, name)) || name.starts_with("LC_")
}

pub(crate) fn is_executable(file: &Path) -> bool {
    process::executable(file).is_some()
}
