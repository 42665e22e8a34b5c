use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;

const VERSION: u64 = 1;

/// What one file's wrapped entries cannot tell about their original form, by server name.
///
/// It holds keys, types and public URLs as they were spelt. Arguments, variables, header values
/// and private URLs never leave the host's file.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub(crate) servers: BTreeMap<String, Undo>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredRecord {
    version: u64,
    servers: BTreeMap<String, Undo>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Undo {
    Stdio(StdioUndo),
    Remote(RemoteUndo),
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StdioUndo {
    /// There was no argument list.
    pub(crate) added_args: bool,
    /// The member that stood for no arguments, if it was a null.
    pub(crate) null_args: Option<Original>,
    /// The command as it was spelt, if it had to be quoted.
    pub(crate) command: Option<Original>,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RemoteUndo {
    /// Members that took another's place, by their new key.
    pub(crate) replaced: Vec<(String, Original)>,
    /// Members that were taken out with their separator, by the key of the member before.
    pub(crate) cut: Vec<(String, Original)>,
    /// The keys of members that are new.
    pub(crate) added: Vec<String>,
    /// The headers' key as it was spelt, if they became the variables.
    pub(crate) headers_key: Option<String>,
    /// Each header's key, by the variable that holds its value.
    pub(crate) headers: BTreeMap<String, Original>,
    /// Set if the URL is in a variable; the replaced member's text then stops before its value.
    pub(crate) private_url: Option<Spelling>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Spelling {
    AsMoved,
    /// Bare YAML, which was quoted for the move.
    Bare,
}

/// A piece of the original text, and what it meant.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Original {
    pub(crate) key: String,
    pub(crate) text: String,
    pub(crate) value: Value,
}

impl Record {
    /// Reads a stored record.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let value: Value = serde_json::from_slice(bytes).map_err(|_| Error::BadRecord)?;
        match value.get("version").and_then(Value::as_u64) {
            Some(VERSION) => {}
            Some(version) if version > VERSION => return Err(Error::NewerFormat(version)),
            _ => return Err(Error::BadRecord),
        }
        let stored = StoredRecord::deserialize(value).map_err(|_| Error::BadRecord)?;
        Ok(Self { servers: stored.servers })
    }

    /// The form to store: versioned JSON.
    pub fn to_json(&self) -> String {
        let stored = StoredRecord { version: VERSION, servers: self.servers.clone() };
        // Maps with string keys always serialise.
        serde_json::to_string_pretty(&stored).unwrap_or_default()
    }

    /// Whether there is nothing to store.
    pub fn is_empty(&self) -> bool {
        self.servers.is_empty()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Record").field(&self.servers.keys()).finish()
    }
}
