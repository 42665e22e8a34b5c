//! `wrapped`: a pointer to the host's entry, which keeps the server's command and its secrets.

use std::path::Path;

use serde::Deserialize;
use toml_edit::{Array, Decor, InlineTable, Item, Table, TableLike, value};
use toolbound_hosts::Pointer;

use super::edit::change;
use super::{Config, ConfigError, Launch, Usage, home, model};
use crate::{Error, hosts};

/// Starts the name of each variable that `wrap` puts in a remote entry.
const OWN_VARIABLE: &str = "${env:TOOLBOUND_";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wrapped {
    file: String,
    entry: Vec<String>,
}

/// Why a wrapped server cannot be reached from here. It displays as that, with the way round it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostOnly {
    pub(crate) cause: String,
    pub(crate) is_remote: bool,
}

impl std::fmt::Display for HostOnly {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "it cannot be started from here: {}", self.cause)?;
        f.write_str("Once its host has started it, `approve` offers what the guard saw.")
    }
}

/// The keys that `wrap` writes in one server's table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrappedTable {
    /// The server's name in the config.
    pub name: String,
    /// Its entry in the host's file.
    pub pointer: Pointer,
    /// Its address, if it is remote.
    pub url: Option<String>,
    /// The headers that it is sent, if it is remote.
    pub headers: Vec<(String, String)>,
}

impl From<&toolbound_hosts::Server> for WrappedTable {
    fn from(server: &toolbound_hosts::Server) -> Self {
        Self {
            name: server.name.clone(),
            pointer: server.wrapped.clone(),
            url: server.url.clone(),
            headers: server.headers.clone(),
        }
    }
}

impl Config {
    /// The host's entry that a server was wrapped from, if it was.
    pub fn wrapped(&self, name: &str) -> Result<Option<Pointer>, ConfigError> {
        let written = self.file.servers.get(name).and_then(|server| server.wrapped.as_ref());
        let Some(Wrapped { file, entry }) = written else { return Ok(None) };
        let file = self.expand_path(&["servers", name, "wrapped", "file"], file)?;
        Ok(Some(Pointer::new(file, entry.clone())))
    }

    fn look_up(&self, name: &str) -> Result<Option<toolbound_hosts::Launch>, String> {
        let pointer = self.wrapped(name).map_err(|fault| fault.to_string())?;
        let launch = pointer.as_ref().map(hosts::look_up).transpose();
        launch.map_err(|fault| fault.to_string())
    }

    /// The process that the host would start, or why that cannot be told from here.
    pub(super) fn wrapped_launch(&self, name: &str) -> Result<Launch, String> {
        let found = self.look_up(name)?.filter(|found| !found.command.is_empty());
        let found =
            found.ok_or("its host's entry has no command after `--`, and it has no `url`")?;
        let mut launch =
            Launch::new(found.command.iter().map(|word| word.expose().into()).collect());
        launch.env = found.env.into_iter().map(|(key, text)| (key, text.expose().into())).collect();
        launch.cwd = found.cwd;
        Ok(launch)
    }

    /// Why a wrapped remote server's address or headers cannot be had here, if it cannot.
    pub(super) fn host_only_address(&self, name: &str, written: &model::Server) -> Option<String> {
        written.wrapped.as_ref()?;
        let url = written.url.iter().map(|url| ("url", url));
        let texts = url.chain(written.headers.values().map(|text| ("headers", text)));
        texts.filter(|(_, text)| text.contains("${env:")).find_map(|(key, text)| {
            Some(self.expand(&["servers", name, key], text, Usage::Operand).err()?.to_string())
        })
    }

    /// Outside its host, a wrapped remote server's variables are read from its entry.
    pub(super) fn in_entry(
        &self,
        place: &[&str],
        variable: &str,
        unset: String,
    ) -> Result<String, String> {
        let ["servers", name, "url" | "headers", ..] = place else { return Err(unset) };
        let found = self.look_up(name).map_err(|why| format!("{unset}; {why}"))?;
        let mut variables = found.into_iter().flat_map(|found| found.env);
        let found = variables.find(|(key, text)| key == variable && !text.expose().is_empty());
        found.map(|(_, text)| text.expose().to_owned()).ok_or(unset)
    }

    /// Spelt so that the config can move with its project, or to another home.
    fn portable(&self, file: &Path) -> String {
        let literal = |path: &Path| path.to_string_lossy().replace("${", "$${");
        let roots = [(Some(self.folder().to_owned()), "${config_dir}"), (home().ok(), "~")];
        let under = roots.into_iter().find_map(|(root, word)| {
            Some(format!("{word}/{}", literal(file.strip_prefix(root?).ok()?)))
        });
        under.unwrap_or_else(|| literal(file))
    }
}

/// Whether the host's file has been moved or deleted. One that cannot be looked for has not.
pub fn is_gone(pointer: &Pointer) -> bool {
    matches!(pointer.file.try_exists(), Ok(false))
}

/// Adds the tables, or brings up to date the keys that `wrap` owns in those that exist.
pub fn write_tables(path: &Path, tables: &[WrappedTable]) -> Result<Config, Error> {
    change(path, |config, servers| {
        for WrappedTable { name, pointer, url, headers } in tables {
            let is_anothers = |owner: Pointer| owner.file != pointer.file && !is_gone(&owner);
            if servers.contains_key(name) && config.wrapped(name)?.is_none_or(is_anothers) {
                let message = format!("`{name}` has just been added by something else; wrap again");
                return Err(config.fault(&["servers", name], message).into());
            }
            let table = servers.entry(name).or_insert(Item::Table(Table::new()));
            let table = table.as_table_like_mut();
            let table = table.ok_or_else(|| config.fault(&["servers", name], "not a table"))?;
            let mut wrapped = InlineTable::new();
            wrapped.insert("file", config.portable(&pointer.file).into());
            wrapped.insert("entry", Array::from_iter(&pointer.entry).into());
            set(table, "wrapped", value(wrapped));
            match url {
                Some(url) => set(table, "url", value(url)),
                None => drop(table.remove("url")),
            }
            write_headers(table, headers);
        }
        Ok(())
    })
}

/// Keeps the comments around a value that it replaces.
fn set(table: &mut dyn TableLike, key: &str, mut item: Item) {
    let Some(old) = table.get_mut(key).filter(|old| old.is_value()) else {
        table.insert(key, item);
        return;
    };
    if let (Some(old), Some(new)) = (old.as_value(), item.as_value_mut()) {
        *new.decor_mut() = old.decor().clone();
    }
    *old = item;
}

/// Headers that the operator added stay.
fn write_headers(table: &mut dyn TableLike, headers: &[(String, String)]) {
    let item = table.entry("headers").or_insert(value(InlineTable::new()));
    let Some(written) = item.as_table_like_mut() else { return };
    let is_stale = |(key, item): &(&str, &Item)| {
        item.as_str().is_some_and(|text| text.starts_with(OWN_VARIABLE))
            && headers.iter().all(|(name, _)| name != key)
    };
    let stale: Vec<_> = written.iter().filter(is_stale).map(|(key, _)| key.to_owned()).collect();
    stale.iter().for_each(|key| drop(written.remove(key)));
    headers.iter().for_each(|(name, text)| set(written, name, value(text)));
    if written.is_empty() {
        table.remove("headers");
    }
}

/// Removes each table that is exactly as `wrap` would write it, and names those.
pub fn remove_untouched(path: &Path, tables: &[WrappedTable]) -> Result<Vec<String>, Error> {
    let mut removed = Vec::new();
    change(path, |config, servers| {
        for expected in tables {
            let table = servers.get(&expected.name).and_then(Item::as_table);
            if config.wrapped(&expected.name)?.as_ref() == Some(&expected.pointer)
                && table.is_some_and(|table| is_untouched(table, expected))
            {
                servers.remove(&expected.name);
                removed.push(expected.name.clone());
            }
        }
        Ok(())
    })?;
    Ok(removed)
}

fn is_untouched(table: &Table, expected: &WrappedTable) -> bool {
    let has_comment = |decor: &Decor| {
        let around = decor.prefix().into_iter().chain(decor.suffix());
        around.filter_map(|text| text.as_str()).any(|text| text.contains('#'))
    };
    let is_bare = |(key, item): (&str, &Item)| {
        matches!(key, "wrapped" | "url" | "headers")
            && table.key(key).is_some_and(|key| !has_comment(key.leaf_decor()))
            && item.as_value().is_some_and(|value| !has_comment(value.decor()))
    };
    let headers = table.get("headers").and_then(Item::as_inline_table).into_iter().flatten();
    let wanted = expected.headers.iter().map(|(name, text)| (name.as_str(), Some(text.as_str())));
    !has_comment(table.decor())
        && table.iter().all(is_bare)
        && table.get("url").and_then(Item::as_str) == expected.url.as_deref()
        && headers.map(|(name, text)| (name, text.as_str())).eq(wanted)
}
