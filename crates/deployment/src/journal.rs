//! The audit log's records. Each is one line of JSON, with every hidden character escaped.

use std::collections::{BTreeMap, HashSet};
use std::io::Write as _;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolbound_declarations::{Declaration, rfc3339};
use toolbound_guard::{DecisionRecord, Identity};
use toolbound_jcs::{Node, write_string};
use toolbound_regate::{ApprovalPlan, OpenItem, Review, Unsigned};
use toolbound_seals::Signer;
use toolbound_store::StateFolder;
use toolbound_store::audit::{Log, Rotation};
use toolbound_wire::{inert_json, one_line};

use crate::config::Server;
use crate::{Deployment, Error};

/// How many names of any one sort a record holds, and how long each may be.
const NAMES: usize = 64;
const NAME_BYTES: usize = 256;
/// Arguments past this size are logged by name, even where the operator wants values.
const ARGUMENT_BYTES: usize = 1 << 20;

/// How many callers without rights are logged in one minute.
const TURNED_AWAY: usize = 1024;

/// One server's writer of the audit log.
#[derive(Debug)]
pub struct Journal {
    writer: Mutex<Writer>,
    /// Under a lock of its own, so that `/metrics` never waits for the disk.
    decisions: Mutex<BTreeMap<&'static str, u64>>,
    /// The minute that it is, and the callers without rights who were logged in it.
    turned_away: Mutex<(u64, HashSet<String>)>,
}

#[derive(Debug)]
struct Writer {
    log: Log,
    /// `"server":…,"component":…`, the same in every record.
    origin: Vec<u8>,
    /// The latest second, and its text up to the fraction. Formatting a date costs more than the rest.
    second: (u64, String),
    record: Vec<u8>,
}

impl Journal {
    /// Opens the log for this server.
    pub fn open(deployment: &Deployment, server: &Server) -> Result<Self, Error> {
        Self::open_as(deployment, server.name(), &server.policy().component)
    }

    /// For a server that need not resolve, nor be in the config.
    pub(crate) fn open_by_name(deployment: &Deployment, name: &str) -> Result<Self, Error> {
        let component = deployment.options.component.as_deref().or(deployment.config.component());
        Self::open_as(deployment, name, component.unwrap_or("toolbound"))
    }

    fn open_as(deployment: &Deployment, name: &str, component: &str) -> Result<Self, Error> {
        let (audit, mut rotation) = (deployment.config.audit(), Rotation::default());
        rotation.max_bytes = audit.max_bytes.unwrap_or(rotation.max_bytes);
        rotation.keep = audit.keep.unwrap_or(rotation.keep);
        Self::open_in(deployment.state_folder(), rotation, name, component)
    }

    /// With no config to say how much of the log to keep, it rotates nothing away.
    pub(crate) fn open_without_config(folder: &StateFolder, name: &str) -> Result<Self, Error> {
        let rotation = Rotation { max_bytes: u64::MAX, ..Rotation::default() };
        Self::open_in(folder, rotation, name, "toolbound")
    }

    fn open_in(
        folder: &StateFolder,
        rotation: Rotation,
        name: &str,
        component: &str,
    ) -> Result<Self, Error> {
        let log = Log::open(folder.audit_log(), rotation)?;
        let mut origin = Vec::new();
        text(&mut origin, "server", name);
        text(&mut origin, "component", component);
        let writer = Writer { log, origin, second: (u64::MAX, String::new()), record: Vec::new() };
        Ok(Self {
            writer: Mutex::new(writer),
            decisions: Mutex::default(),
            turned_away: Mutex::default(),
        })
    }

    /// How many decisions of each sort there have been.
    pub fn decisions(&self) -> BTreeMap<&'static str, u64> {
        self.decisions.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Counts and logs a decision, and with `with_values` the call's arguments.
    pub fn decision(
        &self,
        decision: &DecisionRecord<'_>,
        with_values: bool,
        at: SystemTime,
    ) -> Result<(), Error> {
        let mut counts = self.decisions.lock().unwrap_or_else(PoisonError::into_inner);
        *counts.entry(decision.outcome.as_str()).or_default() += 1;
        drop(counts);
        self.write("decision", at, |record| {
            text(record, "decision", decision.outcome.as_str());
            caller(record, decision.caller, decision.signer);
            text(record, "method", decision.method);
            if let Some(id) = decision.id {
                raw(record, "id", id.as_json());
            }
            if let Some(subject) = decision.subject {
                text(record, "name", subject);
            }
            if let Some(arguments) = decision.arguments {
                names(record, "argument_names", arguments.entries().map(|(name, _)| name));
                if with_values && arguments.raw().len() <= ARGUMENT_BYTES {
                    raw(record, "arguments", arguments.raw());
                }
            }
            if let Some(chain) = decision.provenance.and_then(|provenance| provenance.get("chain"))
            {
                names(record, "delegators", chain.items().filter_map(|hop| hop.get("component")));
            }
            if !decision.approvers.is_empty() {
                raw(record, "approvers", &json!(decision.approvers).to_string());
            }
            if !decision.approving_subjects.is_empty() {
                raw(record, "approved_by", &json!(decision.approving_subjects).to_string());
            }
            if let Some(request) = decision.pending {
                text(record, "pending", &request.to_string());
            }
            if let Some(refusal) = decision.outcome.refusal() {
                members(record, &serde_json::to_value(refusal).unwrap_or_default());
            }
        })
    }

    /// Logs that a caller has no rights here, once a minute, so that it cannot rotate the log away.
    pub fn turned_away(self: &Arc<Self>, identity: Identity) {
        let now = SystemTime::now();
        let minute = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / 60;
        let mut logged = self.turned_away.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.0 != minute {
            *logged = (minute, HashSet::new());
        }
        if logged.1.len() < TURNED_AWAY && logged.1.insert(identity.id.clone()) {
            drop(logged);
            let fields = json!({
                "decision": "refused",
                "method": "",
                "reason": "listener.no-rights",
                "detail": "no [callers] table gives this caller anything of the server",
            });
            // The listener asks on the thread that answers `/healthz`, which must not wait for the disk.
            let this = Arc::clone(self);
            tokio::task::spawn_blocking(move || {
                this.event_for(Some(&identity), "decision", &fields, now)
            });
        }
    }

    /// Logs what a review exposed and withheld.
    pub fn review(
        &self,
        host: Option<&Identity>,
        review: &Review,
        unreadable: usize,
        at: SystemTime,
    ) -> Result<(), Error> {
        let withheld = review.withheld().take(NAMES).map(|(entry, why)| {
            json!({ "kind": entry.kind().as_str(), "name": cut(entry.key()), "reason": why.code() })
        });
        let count = review.withheld().count();
        let fields = json!({
            "exposed": review.entries().len() - count,
            "withheld": count,
            "unreadable": unreadable,
            "declarations": withheld.collect::<Vec<_>>(),
            "signer": signer(review),
            "reason": review.standing().alarm().map(|alarm| alarm.code()),
        });
        self.event_for(host, "review", &fields, at)
    }

    pub(crate) fn approval<Q>(
        &self,
        plan: &ApprovalPlan<'_, Q>,
        pruned: usize,
    ) -> Result<(), Error> {
        let (review, approved) = (plan.review(), plan.approved());
        let declarations =
            approved.iter().take(NAMES).map(|OpenItem { entry, quarantine, .. }| {
                json!({
                    "kind": entry.kind().as_str(),
                    "name": cut(entry.key()),
                    "hash": entry.offered().content_hash().to_string(),
                    "released": quarantine.is_some(),
                })
            });
        let fields = json!({
            "approved": approved.len(),
            "declarations": declarations.collect::<Vec<_>>(),
            "signer": signer(review),
            "allow_unsigned": plan.unsigned() == Unsigned::Allow,
            "pruned": pruned,
            "released": plan.releases_server(),
        });
        self.event("approval", &fields, SystemTime::now())
    }

    pub(crate) fn taken_back(&self, all: &[Declaration]) -> Result<(), Error> {
        let name = |it: &Declaration| json!({ "kind": it.kind().as_str(), "name": cut(it.key()) });
        let declarations = Vec::from_iter(all.iter().take(NAMES).map(name));
        let fields = json!({ "taken_back": all.len(), "declarations": declarations });
        self.event("take-back", &fields, SystemTime::now())
    }

    /// Any other event, with the members of `fields` that are not null.
    pub fn event(&self, event: &str, fields: &Value, at: SystemTime) -> Result<(), Error> {
        self.event_for(None, event, fields, at)
    }

    /// As [`event`](Self::event), for one that comes of a verified caller's request or session.
    pub fn event_for(
        &self,
        identity: Option<&Identity>,
        event: &str,
        fields: &Value,
        at: SystemTime,
    ) -> Result<(), Error> {
        self.write(event, at, |record| {
            caller(record, identity, None);
            members(record, fields);
        })
    }

    /// Makes the records so far survive a power cut, as the change that they announce will.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        Ok(self.writer.lock().unwrap_or_else(PoisonError::into_inner).log.sync()?)
    }

    fn write(
        &self,
        event: &str,
        at: SystemTime,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Error> {
        let writer = &mut *self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        let elapsed = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        if writer.second.0 != elapsed.as_secs() {
            let whole =
                rfc3339::format(SystemTime::UNIX_EPOCH + Duration::from_secs(elapsed.as_secs()));
            writer.second =
                (elapsed.as_secs(), whole.split(['.', 'Z']).next().unwrap_or_default().to_owned());
        }
        let record = &mut writer.record;
        record.clear();
        record.shrink_to(16 << 10);
        let _infallible = write!(
            record,
            r#"{{"v":1,"time":"{}.{:03}Z""#,
            writer.second.1,
            elapsed.subsec_millis()
        );
        text(record, "event", event);
        record.extend_from_slice(&writer.origin);
        fill(record);
        record.push(b'}');
        one_line(record);
        if !record.is_ascii() || record.contains(&0x7F) {
            *record = inert_json(&String::from_utf8_lossy(record)).into_bytes();
        }
        Ok(writer.log.append(record)?)
    }
}

/// All that was verified of who called, in a member that holds no text of the caller's choosing.
fn caller(record: &mut Vec<u8>, identity: Option<&Identity>, signer: Option<Signer>) {
    if identity.is_none() && signer.is_none() {
        return;
    }
    raw(record, "caller", "");
    let start = record.len();
    if let Some(identity) = identity {
        text(record, "subject", &identity.subject);
        text(record, "kind", identity.id.split(' ').next().unwrap_or_default());
    }
    if let Some(signer) = signer {
        text(record, "key", &signer.key.to_string());
        signer.delegation.inspect(|id| text(record, "delegation", &id.to_string()));
    }
    // The comma before the first member.
    record.get_mut(start).into_iter().for_each(|comma| *comma = b'{');
    record.push(b'}');
}

fn signer(review: &Review) -> Option<Value> {
    let signer = review.standing().signer()?;
    let (key, trust) = (signer.key().thumbprint(), signer.provenance().as_str());
    Some(json!({ "publisher": cut(signer.publisher()), "key": key, "trust": trust }))
}

fn cut(name: &str) -> &str {
    name.get(..name.floor_char_boundary(NAME_BYTES)).unwrap_or_default()
}

fn raw(record: &mut Vec<u8>, key: &str, json: &str) {
    for part in [",\"", key, "\":", json] {
        record.extend_from_slice(part.as_bytes());
    }
}

fn text(record: &mut Vec<u8>, key: &str, value: &str) {
    raw(record, key, "");
    write_string(value, record);
}

fn names<'a>(record: &mut Vec<u8>, key: &str, names: impl Iterator<Item = Node<'a>>) {
    raw(record, key, "[");
    for name in names.take(NAMES).filter_map(Node::as_str) {
        write_string(cut(&name), record);
        record.push(b',');
    }
    record.pop_if(|last| *last == b',');
    record.push(b']');
}

fn members(record: &mut Vec<u8>, fields: &Value) {
    for (key, value) in
        fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        // Every record already has the guard's own `component`, and a key may not repeat.
        let key = if key == "component" { "hop_component" } else { key };
        raw(record, key, &value.to_string());
    }
}
