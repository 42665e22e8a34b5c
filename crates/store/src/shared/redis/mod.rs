//! The shared state in Redis or Valkey. `state.lua` is the half that runs on the server.

mod client;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::client::{Client, Reply};
use super::{
    Answer, Backend, FlowLabel, Outcome, PURGE_BATCH, PURGE_SPAN, Quarantine, Query, Revocation,
    RevocationKind, Spend, damaged, locked,
};

pub(super) struct Redis {
    client: Client,
    mirror: Mutex<Mirror>,
}

/// Every revocation that this process has seen. None is ever withdrawn, so one that the server
/// lacks was lost, and we put it back.
#[derive(Default)]
struct Mirror {
    epoch: String,
    revocations: BTreeMap<String, Revocation>,
}

/// A record's form in one of the server's hashes.
trait Stored: Sized {
    const TABLE: &str;
    fn field(&self) -> String;
    fn encode(&self) -> String;
    fn decode(stored: &str) -> Outcome<Self>;
}

impl Redis {
    pub(super) fn new(url: &str, timeout: Duration) -> Outcome<Self> {
        Ok(Self { client: Client::new(url, timeout)?, mirror: Mutex::default() })
    }

    /// Asks, and brings the mirror and the server level if the reply shows that they differ.
    fn ask(&self, request: Value) -> Outcome<Vec<String>> {
        let Reply { epoch, revocation_count, strings } = self.client.ask(request)?;
        let mirror = locked(&self.mirror);
        if mirror.epoch == epoch && mirror.revocations.len() == revocation_count {
            return Ok(strings);
        }
        let ours = adding(mirror.revocations.values());
        let has_any = !mirror.revocations.is_empty();
        drop(mirror);

        if has_any {
            self.client.ask(ours)?;
        }
        let theirs = match revocation_count {
            0 => Vec::new(),
            _ => decode_all::<Revocation>(&self.client.ask(listing::<Revocation>())?.strings)?,
        };
        let mut mirror = locked(&self.mirror);
        mirror.revocations.extend(theirs.into_iter().map(|record| (record.field(), record)));
        mirror.epoch = epoch;
        Ok(strings)
    }

    /// Says whether the request changed anything.
    fn change(&self, request: Value) -> Outcome<bool> {
        Ok(!self.ask(request)?.is_empty())
    }

    fn list<T: Stored>(&self) -> Outcome<Vec<T>> {
        decode_all(&self.ask(listing::<T>())?)
    }

    fn remove<T: Stored>(&self, field: &str) -> Outcome<bool> {
        self.change(json!({"operation": "remove", "table": T::TABLE, "field": field}))
    }
}

impl Backend for Redis {
    fn place(&self) -> String {
        self.client.place()
    }

    fn exists(&self) -> bool {
        true
    }

    fn connect(&self, declared_new: bool, now: i64) -> Outcome<()> {
        let request = json!({
            "operation": "check", "reads": [], "spends": [],
            "now": now, "declared_new": declared_new,
        });
        self.ask(request).map(drop)
    }

    fn check(&self, query: &Query, now: i64) -> Outcome<Answer> {
        let mut reads = Vec::new();
        if let Some((server, tool)) = &query.quarantine {
            let fields = [quarantine_field(server, None), quarantine_field(server, Some(tool))];
            reads.extend(fields.map(|field| (Quarantine::TABLE, field)));
        }
        let quarantine_reads = reads.len();
        reads.extend(query.flow.clone().map(|flow| (FlowLabel::TABLE, flow)));
        let spends: Vec<_> =
            query.spends.iter().map(|s| (&s.id, s.valid_from, s.expires)).collect();
        let strings = self.ask(json!({
            "operation": "check", "reads": reads, "spends": spends,
            "now": now, "purge_span": PURGE_SPAN, "purge_batch": PURGE_BATCH,
        }))?;

        let (found, outcomes) = strings.split_at_checked(reads.len()).ok_or_else(damaged)?;
        let (quarantines, flow) = found.split_at(quarantine_reads);
        if outcomes.len() != spends.len() {
            return Err(damaged());
        }
        // The mirror now holds all that the server did when it answered.
        let mirror = locked(&self.mirror);
        let revoked = query.revocations.iter().map(|(kind, id)| revocation_field(*kind, id));
        Ok(Answer {
            revoked: revoked.filter_map(|field| mirror.revocations.get(&field).cloned()).collect(),
            quarantine: first_found(quarantines)?,
            flow: first_found(flow)?,
            spends: outcomes.iter().map(|outcome| spend(outcome)).collect::<Outcome<_>>()?,
        })
    }

    fn revoke(&self, revocation: &Revocation) -> Outcome<bool> {
        self.change(adding([revocation]))
    }

    fn revocations(&self) -> Outcome<Vec<Revocation>> {
        self.connect(false, 0)?;
        Ok(locked(&self.mirror).revocations.values().cloned().collect())
    }

    fn quarantine(&self, quarantine: &Quarantine) -> Outcome<bool> {
        self.change(adding([quarantine]))
    }

    fn quarantines(&self) -> Outcome<Vec<Quarantine>> {
        self.list()
    }

    fn release(&self, server: &str, tool: Option<&str>) -> Outcome<bool> {
        self.remove::<Quarantine>(&quarantine_field(server, tool))
    }

    fn raise_flow(&self, label: &FlowLabel) -> Outcome<bool> {
        self.change(json!({
            "operation": "raise",
            "field": label.field(), "level": label.level, "record": label.encode(),
        }))
    }

    fn flows(&self) -> Outcome<Vec<FlowLabel>> {
        self.list()
    }

    fn clear_flow(&self, flow: &str) -> Outcome<bool> {
        self.remove::<FlowLabel>(flow)
    }
}

fn adding<'a, T: Stored + 'a>(records: impl IntoIterator<Item = &'a T>) -> Value {
    let entries: Vec<_> = records.into_iter().map(|new| (new.field(), new.encode())).collect();
    json!({"operation": "add", "table": T::TABLE, "entries": entries})
}

fn listing<T: Stored>() -> Value {
    json!({"operation": "list", "table": T::TABLE})
}

fn decode_all<T: Stored>(strings: &[String]) -> Outcome<Vec<T>> {
    strings.iter().map(|stored| T::decode(stored)).collect()
}

fn first_found<T: Stored>(reads: &[String]) -> Outcome<Option<T>> {
    reads.iter().find(|stored| !stored.is_empty()).map(|stored| T::decode(stored)).transpose()
}

fn parse<T: DeserializeOwned>(stored: &str) -> Outcome<T> {
    serde_json::from_str(stored).map_err(|_| damaged())
}

fn spend(outcome: &str) -> Outcome<Spend> {
    match outcome {
        "fresh" => Ok(Spend::Fresh),
        "replayed" => Ok(Spend::Replayed),
        "expired" => Ok(Spend::Expired),
        "forgotten" => Ok(Spend::Forgotten),
        _ => Err(damaged()),
    }
}

fn revocation_field(kind: RevocationKind, id: &str) -> String {
    format!("{kind}:{id}")
}

fn quarantine_field(server: &str, tool: Option<&str>) -> String {
    json!([server, tool]).to_string()
}

impl Stored for Revocation {
    const TABLE: &str = "revocations";

    fn field(&self) -> String {
        revocation_field(self.kind, &self.id)
    }

    fn encode(&self) -> String {
        json!([self.kind.as_str(), self.id, self.reason, self.at]).to_string()
    }

    fn decode(stored: &str) -> Outcome<Self> {
        let (kind, id, reason, at): (String, _, _, _) = parse(stored)?;
        Ok(Self { kind: RevocationKind::named(&kind).ok_or_else(damaged)?, id, reason, at })
    }
}

impl Stored for Quarantine {
    const TABLE: &str = "quarantines";

    fn field(&self) -> String {
        quarantine_field(&self.server, self.tool())
    }

    fn encode(&self) -> String {
        json!([self.server, self.tool, self.reason, self.at]).to_string()
    }

    fn decode(stored: &str) -> Outcome<Self> {
        let (server, tool, reason, at) = parse(stored)?;
        Ok(Self { server, tool, reason, at })
    }
}

impl Stored for FlowLabel {
    const TABLE: &str = "flows";

    fn field(&self) -> String {
        self.flow.clone()
    }

    fn encode(&self) -> String {
        json!([self.level, self.flow, self.source, self.at]).to_string()
    }

    fn decode(stored: &str) -> Outcome<Self> {
        let (level, flow, source, at) = parse(stored)?;
        Ok(Self { flow, level, source, at })
    }
}
