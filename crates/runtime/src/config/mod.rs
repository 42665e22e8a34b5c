//! `toolbound.toml`: reading it, resolving one server from it, and adding to it.

mod edit;
mod error;
mod expand;
mod lint;
mod listen;
pub(crate) mod model;
mod remote;
mod rules;
mod sandboxing;
mod schema;
mod sealing;
mod server;
mod trust;
mod widening;
mod wrapped;

use std::path::{Path, PathBuf};

use toml_edit::{Item, TableLike};
use toolbound_store::file;

pub use self::edit::{NewServer, add_servers, remove_servers};
pub use self::error::ConfigError;
pub use self::error::nearest;
pub(crate) use self::expand::{Usage, home};
pub use self::listen::ListenSettings;
pub use self::remote::{NetworkSettings, Remote};
pub(crate) use self::sandboxing::{Isolate, Sandboxing};
pub use self::schema::schema;
pub use self::sealing::SigningFiles;
pub use self::server::{Endpoint, Launch, Server, shell_word};
pub use self::widening::Widening;
pub use self::wrapped::{HostOnly, WrappedTable, is_gone, remove_untouched, write_tables};
use crate::Error;

/// The config format that this version reads and writes.
const FORMAT_VERSION: u64 = 1;
const MAX_BYTES: u64 = 16 << 20;

/// A config file that parses. Variables and the files that it names are read when a server is resolved,
/// so a fault in one server's does not stop another.
#[derive(Clone, Debug)]
pub struct Config {
    path: PathBuf,
    text: String,
    pub(crate) file: model::File,
}

impl Config {
    /// `$TOOLBOUND_CONFIG`, else `toolbound/toolbound.toml` in the user's config folder.
    pub fn default_path() -> Result<PathBuf, Error> {
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folder = || {
            let absolute = variable("XDG_CONFIG_HOME").filter(|path| path.is_absolute());
            absolute.or_else(|| Some(expand::home().ok()?.join(".config")))
        };
        variable("TOOLBOUND_CONFIG")
            .or_else(|| Some(folder()?.join("toolbound").join("toolbound.toml")))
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
        let fault = |span, message: &str| ConfigError::from_toml(&path, &text, span, message);
        let document = toml_edit::Document::parse(text.as_str())
            .map_err(|error| fault(error.span(), error.message()))?;
        // Before anything else, since a newer format may have keys that this one lacks.
        if let Some(version) = document.get("version")
            && version.as_integer() != Some(FORMAT_VERSION as i64)
        {
            let message = format!(
                "this toolbound reads config format {FORMAT_VERSION} only; a newer format needs a newer toolbound"
            );
            return Err(fault(version.span(), &message));
        }
        let servers = document
            .get("servers")
            .and_then(Item::as_table_like)
            .into_iter()
            .flat_map(TableLike::iter);
        let is_implied = |item: &Item| {
            item.as_table().is_some_and(|table| table.is_implicit() || table.is_dotted())
        };
        let implied: Vec<_> =
            servers.filter(|(_, item)| is_implied(item)).map(|(name, _)| name.to_owned()).collect();
        let file = serde::Deserialize::deserialize(toml_edit::de::Deserializer::from(document))
            .map_err(|error: toml_edit::de::Error| fault(error.span(), error.message()))?;
        let config = Self { path, text, file };
        config
            .file
            .servers
            .iter()
            .try_for_each(|(name, server)| config.check_keys(name, server))?;
        implied.iter().try_for_each(|name| config.check_spelling(name))?;
        Ok(config)
    }

    /// `[[servers.sf.allow]]` makes a server of its own, and would leave `fs` without a bound.
    fn check_spelling(&self, name: &str) -> Result<(), ConfigError> {
        let is_reachable = self
            .file
            .servers
            .get(name)
            .is_some_and(|server| server.command.is_some() || server.url.is_some());
        match error::nearest(name, self.server_names().filter(|other| *other != name)) {
            Some(other) if !is_reachable => {
                let message = format!(
                    "there is no [servers.{name}] table for these settings; did you mean `{other}`?"
                );
                Err(self.fault(&["servers", name], message))
            }
            _ => Ok(()),
        }
    }

    /// The file's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that `${config_dir}` stands for, and that relative file names start from.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// The lock, which lies beside the config.
    pub fn lock_path(&self) -> PathBuf {
        self.folder().join("toolbound.lock")
    }

    /// The servers' names, sorted.
    pub fn server_names(&self) -> impl Iterator<Item = &str> {
        self.file.servers.keys().map(String::as_str)
    }

    /// Whether it has a server of this name.
    pub fn has_server(&self, name: &str) -> bool {
        self.file.servers.contains_key(name)
    }

    /// Whether that server has a `url`.
    pub fn has_url(&self, name: &str) -> bool {
        self.file.servers.get(name).is_some_and(|server| server.url.is_some())
    }

    /// Whether it names a `store`, in place of the state folder's database.
    pub fn has_store(&self) -> bool {
        self.file.store.is_some()
    }

    /// Its `mode`.
    pub fn mode(&self) -> toolbound_guard::Mode {
        self.file.mode
    }

    /// Its `revoked_keys`.
    pub fn revoked_keys(&self) -> &[toolbound_jose::Thumbprint] {
        &self.file.revoked_keys
    }

    /// What the operator says can act outside the guard, if the config says.
    pub fn unmediated(&self) -> Option<&[String]> {
        self.file.unmediated.as_deref()
    }
}

/// An absolute path, with a leading `~` expanded: hosts start a guard without a shell.
pub fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let expanded = match path.strip_prefix("~") {
        Ok(rest) => expand::home().map_err(|problem| Error::file(path, problem))?.join(rest),
        Err(_) => path.to_owned(),
    };
    let absolute = std::path::absolute(expanded).map_err(|problem| Error::file(path, problem))?;
    // A `..` would reach bounds through `${config_dir}`. Only the file system can say what it means.
    let climbing = absolute.ancestors().find(|start| start.ends_with(".."));
    let resolved = climbing.and_then(|start| {
        Some(start.canonicalize().ok()?.join(absolute.strip_prefix(start).ok()?))
    });
    Ok(resolved.unwrap_or(absolute))
}
