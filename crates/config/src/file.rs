//! A config that parses, and the places in it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use toml_edit::{Document, Item, TableLike};
use toolbound_guard::Mode;
use toolbound_jose::Thumbprint;
use zeroize::Zeroizing;

use crate::environment::{Environment, default_path};
use crate::error::{ConfigError, Error, nearest, unknown};
use crate::model::{AuditSettings, FORMAT_VERSION, TopTable};

/// The largest config that is read.
pub const MAX_BYTES: u64 = 16 << 20;

/// A config file that parses. Variables and the files that it names are read when a server is resolved,
/// so a fault in one server's does not stop another.
#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub(crate) path: PathBuf,
    text: String,
    pub(crate) written: TopTable,
    pub(crate) environment: Arc<dyn Environment>,
}

impl ConfigFile {
    /// Reads `text` as if it were the file at `path`, which should be absolute.
    pub fn parse(
        path: PathBuf,
        text: String,
        environment: Arc<dyn Environment>,
    ) -> Result<Self, ConfigError> {
        let fault = |span, message: &str| ConfigError::from_toml(&path, &text, span, message);
        let document =
            Document::parse(text.as_str()).map_err(|error| fault(error.span(), error.message()))?;
        // Before anything else, since a newer format may have keys that this one lacks.
        if let Some(version) = document.get("version")
            && version.as_integer() != Some(FORMAT_VERSION as i64)
        {
            let remedy = match version.as_integer() {
                Some(_) => "a newer format needs a newer toolbound",
                None => "write `version` as a whole number, without quotes",
            };
            let message =
                format!("this toolbound reads config format {FORMAT_VERSION} only; {remedy}");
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
        let written = serde::Deserialize::deserialize(toml_edit::de::Deserializer::from(document))
            .map_err(|error: toml_edit::de::Error| fault(error.span(), error.message()))?;
        let config = Self { path, text, written, environment };
        config
            .written
            .servers
            .iter()
            .try_for_each(|(name, server)| config.check_keys(name, server))?;
        implied.iter().try_for_each(|name| config.check_spelling(name))?;
        config.check_callers()?;
        Ok(config)
    }

    /// `[[servers.sf.allow]]` makes a server of its own, and would leave `fs` without a bound.
    fn check_spelling(&self, name: &str) -> Result<(), ConfigError> {
        let is_reachable = self
            .written
            .servers
            .get(name)
            .is_some_and(|server| server.command.is_some() || server.url.is_some());
        match nearest(name, self.server_names().filter(|other| *other != name)) {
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
        self.written.servers.keys().map(String::as_str)
    }

    /// Whether it has a server of this name.
    pub fn has_server(&self, name: &str) -> bool {
        self.written.servers.contains_key(name)
    }

    /// Whether this server has a `url`.
    pub fn has_url(&self, name: &str) -> bool {
        self.written.servers.get(name).is_some_and(|server| server.url.is_some())
    }

    /// The text that it was read from, or that an edit made.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The name that its guards have in a chain, if it gives one.
    pub fn component(&self) -> Option<&str> {
        self.written.component.as_deref()
    }

    /// Its `[audit]` table.
    pub fn audit(&self) -> &AuditSettings {
        &self.written.audit
    }

    /// Whether it pins or allow-lists any publisher.
    pub fn trusts_publishers(&self) -> bool {
        !self.written.publishers.is_empty()
    }

    /// Whether violations are refused.
    pub fn mode(&self) -> Mode {
        self.written.mode
    }

    /// The form of a refusal of a tool call.
    pub fn refusals(&self) -> toolbound_guard::Refusals {
        self.written.refusals
    }

    /// The keys that it says count for nothing.
    pub fn revoked_keys(&self) -> &[Thumbprint] {
        &self.written.revoked_keys
    }

    /// What can act outside the guard. `None` says nothing, and an empty list that there is nothing.
    pub fn unmediated(&self) -> Option<&[String]> {
        self.written.unmediated.as_deref()
    }

    /// Whether shared state is in Redis or Valkey, and not in SQLite.
    pub fn has_store(&self) -> bool {
        self.written.store.is_some()
    }

    /// The settings that differ from `old`'s, and that a running guard cannot apply.
    pub fn changes_needing_restart(&self, old: &Self) -> impl Iterator<Item = &'static str> {
        let (old, new) = (&old.written, &self.written);
        let changes = [("store", old.store != new.store), ("[listen]", old.listen != new.listen)];
        changes.into_iter().filter_map(|(setting, has_changed)| has_changed.then_some(setting))
    }

    /// ` --config FILE` as a shell takes it, unless a command with no flag and no variable finds this file.
    pub fn config_flag(&self) -> String {
        let is_usual = self.environment.variable("TOOLBOUND_CONFIG").is_none()
            && default_path(&*self.environment).is_some_and(|usual| usual == self.path);
        if is_usual {
            String::new()
        } else {
            format!(" --config {}", shell_word(&self.path.to_string_lossy()))
        }
    }

    /// Reads a file that the config names, and names it if `parse` fails.
    pub(crate) fn read<T, E: Display>(
        &self,
        path: &Path,
        max_bytes: u64,
        parse: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T, Error> {
        let text = self.environment.read_text(path, max_bytes).map_err(Error::Unreadable)?;
        parse(Zeroizing::new(text).as_bytes()).map_err(|problem| Error::file(path, problem))
    }

    /// A fault at the deepest part of `place` that the file has. A number in it indexes an array.
    pub(crate) fn fault(&self, place: &[&str], message: impl Display) -> ConfigError {
        let document = Document::parse(self.text.as_str()).ok();
        let mut item = document.as_ref().map(Document::as_item);
        let mut span = None;
        for step in place {
            let key = item.and_then(Item::as_table_like).and_then(|table| table.key(step));
            item = item.and_then(|parent| {
                parent.get(step).or_else(|| parent.get(step.parse::<usize>().ok()?))
            });
            span = item.and_then(Item::span).or(key.and_then(toml_edit::Key::span)).or(span);
        }
        ConfigError::at(&self.path, &self.text, span, message.to_string())
    }

    /// Refuses a key of `table` that is not one of `known`.
    pub(crate) fn only_keys(
        &self,
        place: &[&str],
        table: &Value,
        known: &[&str],
    ) -> Result<(), ConfigError> {
        let mut keys = table.as_object().into_iter().flat_map(|table| table.keys());
        match keys.find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(self.fault(&[place, &[key]].concat(), unknown("key", key, known))),
            None => Ok(()),
        }
    }
}

/// The text as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    if cfg!(windows) {
        return windows_word(text);
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@=+,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// As both cmd.exe and PowerShell read it, or failing that as PowerShell does.
fn windows_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || r"_-./\:=+".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else if !text.contains(['"', '“', '”', '„', '$', '`', '%', '!']) && !text.ends_with('\\')
    {
        format!("\"{text}\"")
    } else {
        let quotes = ["'", "‘", "’", "‚", "‛"];
        format!(
            "'{}'",
            quotes.iter().fold(text.to_owned(), |text, it| text.replace(it, &it.repeat(2)))
        )
    }
}
