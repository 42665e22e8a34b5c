//! A process's copy of the records that Redis holds, and their stored form.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::json;

use crate::ErrorKind;
use crate::shared::backend::{Outcome, damaged};
use crate::shared::{FlowLabel, Quarantine, Revocation, RevocationKind};

/// Every revocation, quarantine and flow label, at one revision.
#[derive(Default)]
pub(super) struct Snapshot {
    /// Changes whenever the server may have lost data. Empty before the first reply.
    pub(super) epoch: String,
    pub(super) revision: i64,
    /// Stored forms, by field.
    pub(super) records: HashMap<String, String>,
}

impl Snapshot {
    /// That a record is absent means nothing unless the script's `whole` mark is among them.
    pub(super) fn check_whole(&self) -> Outcome<()> {
        const DOUBT: &str = "it is new, or may have lost revocations; if it is new, run \
            `toolbound store init`, else repeat them and run `toolbound store recover`";
        if self.records.contains_key("whole") {
            Ok(())
        } else {
            Err(ErrorKind::Unavailable(DOUBT.into()))
        }
    }

    pub(super) fn get<T: RedisRecord>(&self, field: &str) -> Outcome<Option<T>> {
        self.records.get(field).map(|stored| T::decode(stored)).transpose()
    }

    pub(super) fn all<T: RedisRecord>(&self) -> Outcome<Vec<T>> {
        let of_this_type = self.records.iter().filter(|(field, _)| field.starts_with(T::PREFIX));
        of_this_type.map(|(_, stored)| T::decode(stored)).collect()
    }
}

/// Stored as a JSON array that starts with a level, which only flow labels raise above 0.
pub(super) trait RedisRecord: Sized {
    const PREFIX: &str;
    fn field(&self) -> String;
    fn encode(&self) -> String;
    fn decode(stored: &str) -> Outcome<Self>;
}

pub(super) fn revocation_field(kind: RevocationKind, id: &str) -> String {
    format!("{}{kind}:{id}", Revocation::PREFIX)
}

pub(super) fn quarantine_field(server: &str, tool: Option<&str>) -> String {
    format!("{}{}", Quarantine::PREFIX, json!([server, tool]))
}

pub(super) fn flow_field(flow: &str) -> String {
    format!("{}{flow}", FlowLabel::PREFIX)
}

fn parse<T: DeserializeOwned>(stored: &str) -> Outcome<T> {
    serde_json::from_str(stored).map_err(|_| damaged())
}

impl RedisRecord for Revocation {
    const PREFIX: &str = "revocation:";

    fn field(&self) -> String {
        revocation_field(self.kind, &self.id)
    }

    fn encode(&self) -> String {
        json!([0, self.kind.as_str(), self.id, self.reason, self.at]).to_string()
    }

    fn decode(stored: &str) -> Outcome<Self> {
        let (_, kind, id, reason, at): (u8, String, _, _, _) = parse(stored)?;
        Ok(Self { kind: RevocationKind::named(&kind).ok_or_else(damaged)?, id, reason, at })
    }
}

impl RedisRecord for Quarantine {
    const PREFIX: &str = "quarantine:";

    fn field(&self) -> String {
        quarantine_field(&self.server, self.tool())
    }

    fn encode(&self) -> String {
        json!([0, self.server, self.tool, self.reason, self.at]).to_string()
    }

    fn decode(stored: &str) -> Outcome<Self> {
        let (_, server, tool, reason, at): (u8, _, _, _, _) = parse(stored)?;
        Ok(Self { server, tool, reason, at })
    }
}

impl RedisRecord for FlowLabel {
    const PREFIX: &str = "flow:";

    fn field(&self) -> String {
        flow_field(&self.flow)
    }

    fn encode(&self) -> String {
        json!([self.level, self.flow, self.source, self.at]).to_string()
    }

    fn decode(stored: &str) -> Outcome<Self> {
        let (level, flow, source, at) = parse(stored)?;
        Ok(Self { flow, level, source, at })
    }
}
