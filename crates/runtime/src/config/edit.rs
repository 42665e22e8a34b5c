//! Changing a config without disturbing what the operator wrote.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Table, Value};
use toolbound_store::file::Edit;

use super::{Config, FORMAT_VERSION, MAX_BYTES, absolute};
use crate::Error;

/// A server to add, as its table's keys and values.
#[derive(Clone, Debug)]
pub struct NewServer {
    name: String,
    table: Table,
}

impl NewServer {
    /// A server with no settings yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), table: Table::new() }
    }

    /// Sets a key to anything that TOML can hold.
    pub fn set(mut self, key: &str, value: impl serde::Serialize) -> Result<Self, Error> {
        let value: Value = value
            .serialize(toml_edit::ser::ValueSerializer::new())
            .map_err(|cause| Error::system("write a setting as TOML", cause))?;
        self.table.insert(key, Item::Value(value));
        Ok(self)
    }
}

/// Adds servers, creating the file if need be. A name that is taken is an error, and changes nothing.
pub fn add_servers(
    path: &Path,
    servers: impl IntoIterator<Item = NewServer>,
) -> Result<Config, Error> {
    change(path, |config, table| {
        for NewServer { name, table: settings } in servers {
            if name.is_empty()
                || name.starts_with('-')
                || name.chars().any(toolbound_wire::is_hidden)
            {
                return Err(Error::file(
                    config.path(),
                    format_args!("{name:?} cannot name a server"),
                ));
            }
            if table.contains_key(&name) {
                let message = format!(
                    "there is already a server `{name}`; edit it here, or choose another name"
                );
                return Err(config.fault(&["servers", &name], message).into());
            }
            table.insert(&name, Item::Table(settings));
        }
        Ok(())
    })
}

/// Removes servers with all their settings. Names that are not there are ignored.
pub fn remove_servers<'n>(
    path: &Path,
    names: impl IntoIterator<Item = &'n str>,
) -> Result<Config, Error> {
    change(path, |_, table| {
        names.into_iter().for_each(|name| drop(table.remove(name)));
        Ok(())
    })
}

pub(super) fn change(
    path: &Path,
    edit_servers: impl FnOnce(&Config, &mut dyn toml_edit::TableLike) -> Result<(), Error>,
) -> Result<Config, Error> {
    let path = absolute(path)?;
    let edit = Edit::begin(&path)?;
    let saved = edit.read_text(MAX_BYTES)?.unwrap_or_default();
    let text =
        if saved.as_str().trim().is_empty() { template() } else { saved.as_str().to_owned() };
    let config = Config::parse(path.clone(), text)?;
    let mut document: DocumentMut =
        config.text.parse().map_err(|cause| Error::file(&path, cause))?;
    let servers = document.entry("servers").or_insert_with(|| {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    });
    let servers = servers
        .as_table_like_mut()
        .ok_or_else(|| config.fault(&["servers"], "`servers` must be a table"))?;
    edit_servers(&config, servers)?;
    let changed = Config::parse(path, document.to_string())?;
    edit.commit(saved.encode(&changed.text))?;
    Ok(changed)
}

fn template() -> String {
    format!(
        "version = {FORMAT_VERSION}\n\
         component = \"host\"               # this guard's name in a chain\n\
         absent_provenance = \"originate\"  # start a chain for a call that has none, or \"reject\" it\n"
    )
}
