//! `toolbound.toml` on this machine. What it means is decided in `toolbound-config`.

use std::ffi::{OsStr, OsString};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use toolbound_config::{
    ConfigError, Endpoint, Isolate, Launch, ListenSettings, NetworkSettings, Remote, Sandboxing,
    shell_word,
};
use toolbound_config::{ConfigFile, EntryLookup, Environment, HostEntry, MAX_BYTES, ReadError};
use toolbound_store::file::{self, Edit};
use toolbound_transport::http::Upstream;

pub use crate::paths::absolute;
use crate::remote::upstream_config;
pub use crate::server::Server;
use crate::{Error, hosts, paths};

/// A [`ConfigFile`] that takes its variables and files from this machine.
#[derive(Clone, Debug)]
pub struct Config(ConfigFile);

impl Config {
    /// `$TOOLBOUND_CONFIG`, else `toolbound/toolbound.toml` in the user's config folder.
    pub fn default_path() -> Result<PathBuf, Error> {
        toolbound_config::default_path(&ThisMachine)
            .ok_or_else(|| Error::system("find the config", "HOME is not set; pass --config FILE"))
    }

    /// Reads the file at `path`.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let path = absolute(path)?;
        match file::read_text(&path, MAX_BYTES) {
            Ok(text) => Ok(Self::parse(path, text.into_string())?),
            Err(error) if error.is_not_found() => Err(Error::NoConfig(path)),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn parse(path: PathBuf, text: String) -> Result<Self, ConfigError> {
        ConfigFile::parse(path, text, Arc::new(ThisMachine)).map(Self)
    }

    /// Changes the file while no other process can, creating it if need be. A fault changes nothing.
    pub fn edit(
        path: &Path,
        change: impl FnOnce(&ConfigFile) -> Result<ConfigFile, ConfigError>,
    ) -> Result<Self, Error> {
        Self::edit_logged(path, change, || Ok(()))
    }

    /// The change takes effect only after `log` has recorded it.
    pub(crate) fn edit_logged(
        path: &Path,
        change: impl FnOnce(&ConfigFile) -> Result<ConfigFile, ConfigError>,
        log: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let path = absolute(path)?;
        let edit = Edit::begin(&path)?;
        let saved = edit.read_text(MAX_BYTES)?.unwrap_or_default();
        let before = ConfigFile::parse_or_start(path, saved.as_str(), Arc::new(ThisMachine))?;
        let changed = change(&before)?;
        edit.commit_after(saved.encode(changed.text()), log)?;
        Ok(Self(changed))
    }
}

impl Deref for Config {
    type Target = ConfigFile;

    fn deref(&self) -> &ConfigFile {
        &self.0
    }
}

/// This process's variables, and the files that it can read.
#[derive(Clone, Copy, Debug)]
pub struct ThisMachine;

impl Environment for ThisMachine {
    fn variable(&self, name: &str) -> Option<OsString> {
        std::env::var_os(name)
    }

    fn home(&self) -> Option<PathBuf> {
        paths::home()
    }

    fn working_folder(&self) -> Option<PathBuf> {
        std::env::current_dir().ok()
    }

    fn is_this_program(&self, path: &Path) -> bool {
        crate::installed::own_program() == Some(path)
    }

    fn command_name(&self) -> String {
        crate::installed::Toolbound.to_string()
    }

    fn is_missing(&self, path: &Path) -> bool {
        // Behind another user's folder, it is out of every server's reach, and cannot be masked.
        // A folder of this user's is no such bar, since a server may be able to change its mode.
        #[cfg(unix)]
        let is_foreign =
            |folder| Some(std::os::unix::fs::MetadataExt::uid(&folder)) != toolbound_os::user_id();
        #[cfg(windows)]
        let is_foreign = |_| false;
        let is_barred =
            || path.ancestors().find_map(|it| it.metadata().ok()).is_some_and(is_foreign);
        path.try_exists().map_or_else(|_| is_barred(), |exists| !exists)
    }

    fn is_windows(&self) -> bool {
        cfg!(windows)
    }

    fn resolver(&self) -> Option<toolbound_provenance_lattice::Resolver> {
        Some(paths::dir_entry)
    }

    fn read_text(&self, path: &Path, max_bytes: u64) -> Result<String, ReadError> {
        Ok(file::read_text(path, max_bytes)?.into_string())
    }

    fn look_up(&self, entry: &HostEntry) -> EntryLookup {
        hosts::look_up(entry).unwrap_or_else(|fault| match entry.file.try_exists() {
            Ok(false) => EntryLookup::Missing(fault.to_string()),
            _ => EntryLookup::Unreadable(fault.to_string()),
        })
    }

    fn check_remote(&self, remote: &Remote) -> Result<(), String> {
        Upstream::new(upstream_config(remote)).map(drop).map_err(|problem| match problem.code() {
            "http.cleartext-credentials" => {
                format!("{problem}; use https, or set `danger_cleartext_credentials = true`")
            }
            _ => problem.to_string(),
        })
    }
}

/// A launch, as the sandbox takes it.
pub fn confined_command(launch: &Launch) -> toolbound_sandbox::Command {
    let mut words = launch.command.iter();
    let command = toolbound_sandbox::Command::new(words.next().cloned().unwrap_or_default());
    let command = launch.unset.iter().fold(command, toolbound_sandbox::Command::env_remove);
    let command =
        launch.env.iter().fold(command, |command, (name, value)| command.env(name, value));
    launch.cwd.iter().fold(command.args(words), toolbound_sandbox::Command::cwd)
}

/// A launch, for a process that is not confined.
pub fn plain_command(launch: &Launch) -> std::process::Command {
    let mut words = launch.command.iter();
    let program = words.next().cloned().unwrap_or_default();
    let search = toolbound_os::variable_in(&launch.env, "PATH").map(OsStr::new);
    let mut command = toolbound_os::process::command(&program, search, launch.cwd.as_deref());
    launch.unset.iter().fold(&mut command, |command, name| command.env_remove(name));
    command.args(words).envs(&launch.env);
    if let Some(cwd) = &launch.cwd {
        command.current_dir(cwd);
    }
    command
}
