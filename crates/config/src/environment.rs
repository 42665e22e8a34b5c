//! All that a config's meaning depends on, apart from its text.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use toolbound_provenance_lattice::Resolver;

use crate::endpoint::{HostEntry, Launch, Remote};

/// Why a file could not be read. It names the file.
pub type ReadError = Box<dyn std::error::Error + Send + Sync>;

/// The machine that a config is read on. The default methods describe one that has nothing.
pub trait Environment: Send + Sync {
    /// An environment variable.
    fn variable(&self, name: &str) -> Option<OsString>;

    /// The user's home folder, as an absolute path.
    fn home(&self) -> Option<PathBuf> {
        None
    }

    /// The folder in which a command with no `cwd` starts.
    fn working_folder(&self) -> Option<PathBuf> {
        None
    }

    /// Whether this is the path of the running program.
    fn is_this_program(&self, _path: &Path) -> bool {
        false
    }

    /// What a user types to start the running program, for remedies.
    fn command_name(&self) -> String {
        "toolbound".to_owned()
    }

    /// Whether a file is known not to exist, or to be out of every server's reach.
    fn is_missing(&self, _path: &Path) -> bool {
        true
    }

    /// Whether this machine runs Windows, so that its servers open paths as Windows does.
    fn is_windows(&self) -> bool {
        false
    }

    /// What looks up symbolic links.
    fn resolver(&self) -> Option<Resolver> {
        None
    }

    /// A text file of at most `max_bytes`.
    fn read_text(&self, path: &Path, _max_bytes: u64) -> Result<String, ReadError> {
        Err(format!("{}: no such file", path.display()).into())
    }

    /// What a host would start for one of its entries.
    fn look_up(&self, entry: &HostEntry) -> EntryLookup {
        EntryLookup::Missing(format!("{}: no such file", entry.file.display()))
    }

    /// Why the HTTP client would refuse this URL or these headers, without quoting either.
    fn check_remote(&self, _remote: &Remote) -> Result<(), String> {
        Ok(())
    }
}

impl fmt::Debug for dyn Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Environment")
    }
}

/// What was found in a host's file. Each text says why there is no more.
#[derive(Clone, Debug)]
pub enum EntryLookup {
    /// The entry's process. A remote server's has variables, and no command.
    Found(Launch),
    /// The same, where only the host can fill some placeholders.
    Partial {
        /// The process, with those placeholders as they were written.
        launch: Launch,
        /// The text of each.
        placeholders: Vec<String>,
        /// The same in words.
        cause: String,
    },
    /// The file or the entry is gone, or the entry starts no process.
    Missing(String),
    /// The file is there, but what it holds is not known.
    Unreadable(String),
}

/// `$TOOLBOUND_CONFIG`, else `toolbound/toolbound.toml` in the user's config folder.
pub fn default_path(environment: &dyn Environment) -> Option<PathBuf> {
    let variable =
        |name| environment.variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("TOOLBOUND_CONFIG").or_else(|| {
        let given = variable("XDG_CONFIG_HOME").filter(|path| path.is_absolute());
        let usual = if cfg!(windows) { r"AppData\Roaming" } else { ".config" };
        let folder = given.or_else(|| Some(environment.home()?.join(usual)))?;
        Some(folder.join("toolbound").join("toolbound.toml"))
    })
}
