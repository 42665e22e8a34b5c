use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::error::{Error, UNKNOWN_MEMBER, WRONG_TYPE};
use crate::{Capabilities, path, variable};

/// A server's block, read as far as it can be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lenient {
    /// What its well-formed entries grant.
    pub granted: Capabilities,
    /// Why the rest grants nothing: the first 32 faults.
    pub faults: Vec<Error>,
}

const MAX_FAULTS: usize = 32;

impl Capabilities {
    /// Reads an operator's block.
    ///
    /// # Errors
    /// At the first unknown member, wrong type or malformed entry, naming it.
    pub fn from_value(block: &Value) -> Result<Self, Error> {
        let Lenient { granted, faults } = Self::from_value_lenient(block);
        faults.into_iter().next().map_or(Ok(granted), Err)
    }

    /// Reads a server's block. A malformed entry or an unknown member grants nothing, and a value
    /// of the wrong JSON type, anywhere, voids the whole block.
    pub fn from_value_lenient(block: &Value) -> Lenient {
        let mut reader = BlockReader::default();
        let granted = reader.block(block);
        let granted = if reader.void { Self::default() } else { granted.simplified() };
        Lenient { granted, faults: reader.faults }
    }

    /// The block in SEP-3140's shape, with every member present.
    pub fn to_value(&self) -> Value {
        json!({
            "env": self.env,
            "filesystem": { "read": self.read, "write": self.write },
            "network": self.network().map(ToString::to_string).collect::<Vec<_>>(),
            "subprocess": self.subprocess,
        })
    }
}

impl Serialize for Capabilities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Capabilities {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[derive(Default)]
struct BlockReader {
    faults: Vec<Error>,
    void: bool,
}

impl BlockReader {
    fn block(&mut self, value: &Value) -> Capabilities {
        let block = self.object(Some(value), "", &["network", "filesystem", "subprocess", "env"]);
        let member = |name| block.and_then(|block| block.get(name));
        let files = self.object(member("filesystem"), "filesystem", &["read", "write"]);
        let files = |name| files.and_then(|files| files.get(name));
        Capabilities {
            network: self.list(member("network"), "network", str::parse),
            read: self.list(files("read"), "filesystem.read", path::parse_grant),
            write: self.list(files("write"), "filesystem.write", path::parse_grant),
            subprocess: member("subprocess").is_some_and(|value| {
                self.expect(value.as_bool(), "subprocess", "true or false") == Some(true)
            }),
            env: self.list(member("env"), "env", variable::parse_grant),
        }
    }

    fn object<'v>(
        &mut self,
        value: Option<&'v Value>,
        place: &str,
        known: &[&str],
    ) -> Option<&'v Map<String, Value>> {
        let object = self.expect(value?.as_object(), place, "an object")?;
        // Sorted, so that the first fault is the same whichever map serde_json was built with.
        let unknown: BTreeSet<_> = object.keys().filter(|k| !known.contains(&k.as_str())).collect();
        for key in unknown {
            let problem = format!("is not a known member; expected one of {}", known.join(", "));
            self.report(Error::about(UNKNOWN_MEMBER, key, &problem).at(place));
        }
        Some(object)
    }

    fn list<T: Ord>(
        &mut self,
        value: Option<&Value>,
        place: &str,
        parse: fn(&str) -> Result<T, Error>,
    ) -> BTreeSet<T> {
        let items = value.and_then(|value| self.expect(value.as_array(), place, "an array"));
        let mut entries = BTreeSet::new();
        for (index, item) in items.into_iter().flatten().enumerate() {
            match item.as_str().ok_or_else(|| wrong_type("a string")).and_then(parse) {
                Ok(entry) => drop(entries.insert(entry)),
                Err(error) => self.report(error.at(format!("{place}[{index}]"))),
            }
        }
        entries
    }

    fn expect<T>(&mut self, found: Option<T>, place: &str, expected: &str) -> Option<T> {
        if found.is_none() {
            self.report(wrong_type(expected).at(place));
        }
        found
    }

    fn report(&mut self, error: Error) {
        self.void |= error.code() == WRONG_TYPE;
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(error);
        }
    }
}

fn wrong_type(expected: &str) -> Error {
    Error::new(WRONG_TYPE, format!("expected {expected}"))
}
