//! Whether an edit to the config gives more authority. A change that cannot be ranked is reported too.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use toolbound_declarations::Kind;
use toolbound_guard::{AbsentProvenance, Callers, FlowAction, Mode, Policy};
use toolbound_provenance_lattice::{
    Call, GROUP_PREFIX, Kinds, Limits, LocalBound, Resolver, Subset, WrittenRule,
};
use toolbound_regate::{Attestation, Lock, Resources, ServerLock};
use toolbound_trust_policy::{Effect, Egress, HostKind, PartialLabels, Sensitivity};

use crate::arguments::with_schemas;
use crate::caller_widening::TableChange;
use crate::error::Error;
use crate::file::ConfigFile;
use crate::sandboxing::Sandboxing;
use crate::server::{Overrides, ServerSettings};

/// Keys that are compared by their meaning below, or that bear on no decision.
const RANKED_AT_TOP: [&str; 13] = [
    "callers",
    "refusals",
    "version",
    "component",
    "audit",
    "limits",
    "unmediated",
    "servers",
    "mode",
    "absent_provenance",
    "host",
    "revoked_keys",
    "flow",
];
const RANKED_IN_SERVER: [&str; 16] = [
    "keep_approved_text",
    "omit_provenance",
    "baseline",
    "danger_unconfined",
    "allow",
    "kinds",
    "fold_case",
    "sandbox",
    "confirm",
    "results",
    "resources",
    "require_attestation",
    "publisher",
    "labels",
    "prompt_labels",
    "resource_labels",
];

/// One way in which a config gives, or may give, more than an older one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Widening {
    /// The key, such as `servers.fs.allow`.
    pub setting: String,
    /// What changed.
    pub detail: String,
    /// False where it is neither shown nor ruled out.
    pub is_certain: bool,
    /// A call that only the newer config admits, as `{"tool", "arguments"}`.
    pub witness: Option<String>,
}

#[derive(Default)]
struct Findings {
    /// What goes before each key.
    table: String,
    found: Vec<Widening>,
}

impl ConfigFile {
    /// Compares this config, or one server of it, with an older one. No server starts.
    ///
    /// The older file is read as if it lay beside this one, so a copy from version control will do.
    pub fn widenings(
        &self,
        old: &Self,
        only: Option<&str>,
        lock: &Lock,
    ) -> Result<Vec<Widening>, Error> {
        let mut old = old.clone();
        old.path = self.folder().join(old.path.file_name().unwrap_or_default());
        let (before, after) = (old.as_value(), self.as_value());
        let mut findings = Findings::default();
        findings.top(&old, self);
        findings.widens_if(
            old.has_callers() && !self.has_callers(),
            "callers",
            "there is no table any more, so whoever reaches a server has all of its `allow`",
        );
        findings.unranked(Some(&before), Some(&after), &RANKED_AT_TOP);
        for name in only.map_or_else(|| self.server_names().collect(), |name| vec![name]) {
            let new = self.offline(name)?;
            findings.table = format!("servers.{name}");
            let approved = lock.server(name);
            if !old.written.servers.contains_key(name) {
                let call = unlimited(new.policy.bound.as_ref(), approved, None);
                let call =
                    call.subset(&LocalBound::default(), &new.policy.kinds, &Limits::default());
                findings.push("", true, "the server is new", witness(call));
                continue;
            }
            let old = old.offline(name)?;
            findings.callers(&old, &new, self, approved);
            findings.table = format!("servers.{name}.");
            findings.bound(&old, &new, approved, self.environment.resolver());
            findings.baseline(&old.sandboxing, &new.sandboxing);
            findings.server(&old.policy, &new.policy, approved);
            let [before, after] = [&before, &after].map(|all| all.get("servers")?.get(name));
            findings.unranked(before, after, &RANKED_IN_SERVER);
        }
        Ok(findings.found)
    }

    fn as_value(&self) -> Value {
        toml_edit::de::from_str(self.text()).unwrap_or_default()
    }

    /// A server without what only starting it needs, since a reviewer lacks its secrets.
    pub fn offline(&self, name: &str) -> Result<ServerSettings, Error> {
        let mut config = self.clone();
        if let Some(written) = config.written.servers.get_mut(name) {
            written.env.clear();
            written.cwd = None;
            written.command = written.command.as_ref().map(|_| vec![name.to_owned()]);
        }
        config.resolve(name, &Overrides::default())
    }
}

impl Findings {
    fn push(
        &mut self,
        key: &str,
        is_certain: bool,
        detail: impl Into<String>,
        witness: Option<String>,
    ) {
        let (setting, detail) = (format!("{}{key}", self.table), detail.into());
        self.found.push(Widening { setting, detail, is_certain, witness });
    }

    fn widens_if(&mut self, holds: bool, key: &str, detail: impl Into<String>) {
        if holds {
            self.push(key, true, detail, None);
        }
    }

    fn unranked(&mut self, before: Option<&Value>, after: Option<&Value>, ranked: &[&str]) {
        let tables = [before, after].into_iter().flatten().filter_map(Value::as_object);
        let keys: BTreeSet<&String> = tables.flat_map(|table| table.keys()).collect();
        for key in keys.into_iter().filter(|key| !ranked.contains(&key.as_str())) {
            let detail = match [before, after].map(|table| table?.get(key)) {
                [old, new] if old == new => continue,
                [None, _] => "it was added",
                [_, None] => "it was removed",
                _ => "it was changed",
            };
            self.push(key, false, format!("{detail}, and only a person can judge that"), None);
        }
    }

    fn top(&mut self, old: &ConfigFile, new: &ConfigFile) {
        let (old, new) = (&old.written, &new.written);
        self.widens_if(
            (old.mode, new.mode) == (Mode::Enforce, Mode::Audit),
            "mode",
            "audit mode forwards what was refused",
        );
        self.widens_if(
            (old.absent_provenance, new.absent_provenance)
                == (AbsentProvenance::Reject, AbsentProvenance::Originate),
            "absent_provenance",
            "a call with no chain is no longer refused",
        );
        self.widens_if(
            old.host == Some(HostKind::Autonomous) && new.host != old.host,
            "host",
            "an interactive host may confirm calls, and approve unsigned high-risk tools",
        );
        for key in old.revoked_keys.iter().filter(|key| !new.revoked_keys.contains(key)) {
            self.push("revoked_keys", true, format!("{key} is no longer revoked"), None);
        }
        match (old.flow(), new.flow()) {
            (Some(_), None) => self.push("flow", true, "sensitive data may now be sent out", None),
            (Some(old), Some(new)) => {
                let is_stricter = old.name == new.name
                    && new.from <= old.from
                    && (new.external == old.external || new.external == FlowAction::Refuse);
                self.widens_if(!is_stricter, "flow", "some calls that it stopped may now go out");
            }
            (None, _) => {}
        }
    }

    fn bound(
        &mut self,
        old: &ServerSettings,
        new: &ServerSettings,
        approved: &ServerLock,
        resolver: Option<Resolver>,
    ) {
        let Some(outer) = &old.policy.bound else { return };
        let tools = || approved.approvals().map(|approval| approval.declaration());
        let [old_kinds, kinds] =
            [old, new].map(|it| with_schemas(it.policy.kinds.clone(), tools()));
        let limits = &new.policy.limits.bounds;
        let stops_binding = (old.policy.mode, new.policy.mode) == (Mode::Enforce, Mode::Audit);
        let rules = new.policy.bound.as_ref().filter(|_| !stops_binding);
        let inner = unlimited(rules, approved, Some(outer));
        // The algebra reads both sides one way, so each witness is tried under each side's own kinds.
        let shows =
            |call: &String| admits(&inner, call, &kinds) && !admits(outer, call, &old_kinds);
        let verdict = inner.subset(outer, &kinds, limits);
        let is_proved = matches!(verdict, Subset::Yes);
        match witness(verdict).filter(shows) {
            call if rules.is_none() => {
                return self.push(
                    "allow",
                    true,
                    "no rules bind it now, so any approved tool may be called",
                    call,
                );
            }
            Some(call) => self.push("allow", true, "the rules admit more", Some(call)),
            None if is_proved => {
                if let Some(tool) = inner.hinges_on_schema(outer, &kinds, limits) {
                    let detail = format!(
                        "the rules may free more arguments of `{tool}`, whose schema is not in the lock"
                    );
                    self.push("allow", false, detail, None);
                }
                let leads_out = |rule: WrittenRule<'_>| {
                    resolver
                        .is_some_and(|it| rule.may_lead_out_of(outer.rules(), it, &kinds, limits))
                };
                if let Some(at) = inner.rules().position(leads_out) {
                    let detail =
                        format!("rule {at} follows a symbolic link that the old rules do not");
                    self.push("allow", false, detail, None);
                }
            }
            None if outer.has_terms()
                && inner.subset(&outer.without_terms(), &kinds, limits) == Subset::Yes =>
            {
                let detail = "the same calls may be admitted on looser terms: see `max_calls`, `per`, `approval` and `from`";
                self.push("allow", false, detail, None)
            }
            None => {
                self.push("allow", false, "the new rules are not proved to be within the old", None)
            }
        }
        let refolded = old_kinds.case_folding() != kinds.case_folding();
        for tool in outer.tools().filter(|tool| inner.may_admit(tool)) {
            for argument in outer.constrained_arguments(tool) {
                let [was, is] = [&old_kinds, &kinds].map(|kinds| kinds.get(tool, argument));
                let (key, change) = if was != is {
                    let [was, is] =
                        [was, is].map(|kind| kind.map_or("undeclared", |kind| kind.as_str()));
                    ("kinds", format!("was {was}, and is now {is}"))
                } else if refolded {
                    let now = if kinds.case_folding() { "without" } else { "with" };
                    ("fold_case", format!("is now compared {now} regard to case"))
                } else {
                    continue;
                };
                let call =
                    respellings(&inner, tool, argument, &kinds, limits).into_iter().find(shows);
                self.push(key, call.is_some(), format!("`{tool}.{argument}` {change}"), call);
            }
        }
    }

    /// Each table is compared with all the old ones that its members belonged to.
    fn callers(
        &mut self,
        old: &ServerSettings,
        new: &ServerSettings,
        config: &ConfigFile,
        approved: &ServerLock,
    ) {
        let Some(after) = &new.policy.callers else { return };
        let (approvers, server) = (config.approvers_on(new.name()), new.name());
        let more_approvers = format!("more callers may approve calls to `{server}`");
        // The first tables only take rights away, but a group that a rule named had no member.
        let Some(before) = &old.policy.callers else {
            let rules = old.policy.bound.iter().flat_map(LocalBound::rules);
            let named = rules.flat_map(WrittenRule::approvers);
            let named = BTreeSet::from_iter(named.filter_map(|it| it.strip_prefix(GROUP_PREFIX)));
            for table in after.tables.iter().filter(|it| named.contains(&*it.name)) {
                self.table = format!("callers.{}.", table.name);
                self.widens_if(approvers.contains(&*table.name), "claims", &more_approvers);
            }
            return;
        };
        let kinds =
            with_schemas(new.policy.kinds.clone(), approved.approvals().map(|it| it.declaration()));
        for table in &after.tables {
            let change = TableChange::of(table, before, after, &kinds);
            self.table = format!("callers.{}.", table.name);
            let has_new_approvers = approvers.contains(&*table.name) && change.has_new_members();
            self.widens_if(has_new_approvers, "claims", &more_approvers);
            self.widens_if(
                table.name == Callers::METRICS_READERS && change.has_new_members(),
                "claims",
                format!("more callers may read the metrics of `{server}`, which name its tools"),
            );
            self.table = format!("callers.{}.servers.{server}.", table.name);
            let start = self.found.len();
            for key in change.newly_reached() {
                self.push(
                    key,
                    true,
                    format!("some of these callers could not reach its {key}"),
                    None,
                );
            }
            if let Some((outer, inner)) = change.tools() {
                let under = |settings: &ServerSettings, bound| {
                    let mut settings = settings.clone();
                    Arc::make_mut(&mut settings.policy).bound = bound;
                    settings
                };
                let (inner, count) = (inner.or_else(|| new.policy.bound.clone()), self.found.len());
                let resolver = config.environment.resolver();
                self.bound(&under(old, Some(outer)), &under(new, inner), approved, resolver);
                let doubt =
                    change.doubt(new.policy.bound.as_ref()).filter(|_| self.found.len() == count);
                doubt.into_iter().for_each(|detail| self.push("allow", false, detail, None));
            }
            for finding in self.found.iter_mut().skip(start) {
                let own = new.policy.bound.as_ref().zip(finding.witness.as_deref());
                if own.is_some_and(|(own, call)| !admits(own, call, &kinds)) {
                    finding
                        .detail
                        .push_str(", unless the server's own `allow` refuses all that they add");
                    (finding.is_certain, finding.witness) = (false, None);
                }
                finding.is_certain &= change.is_exact();
            }
        }
    }

    fn baseline(&mut self, old: &Sandboxing, new: &Sandboxing) {
        let is_let_out = new.is_unconfined && !old.is_unconfined;
        self.widens_if(is_let_out, "danger_unconfined", "the baseline no longer holds it");
        self.widens_if(
            !new.baseline.is_within(&old.baseline),
            "baseline",
            "it has a new exception",
        );
        self.widens_if(!old.denied.is_subset(&new.denied), "sandbox", "a path is no longer denied");
    }

    fn server(&mut self, old: &Policy, new: &Policy, approved: &ServerLock) {
        let (was, is) = (&old.trust, &new.trust);
        match (&was.ceiling, &is.ceiling) {
            (Some(_), None) => self.push("sandbox", true, "the block was removed", None),
            (Some(was), Some(is)) => self.widens_if(
                !is.is_within(was),
                "sandbox",
                format!("it now also grants {}", is.beyond(was).to_value()),
            ),
            // With nothing approved, a server that may be signed is listed under this block, or under none.
            (None, Some(is)) if was.server.is_some() && approved.is_empty() && !is.is_empty() => {
                self.push(
                    "sandbox",
                    false,
                    "a signed server now gets this for its first listing",
                    None,
                )
            }
            (None, _) => {}
        }
        for tool in old.confirm.tools.iter().filter(|tool| !new.confirm.tools.contains(tool)) {
            self.push("confirm", true, format!("`{tool}` is no longer listed"), None);
        }
        let thresholds = ranks(&old.confirm.labels).into_iter().zip(ranks(&new.confirm.labels));
        for ((label, was), (_, is)) in thresholds {
            self.widens_if(
                is < was,
                "confirm",
                format!("fewer calls are confirmed for their {label}"),
            );
        }
        self.widens_if(
            old.results.refuse.iter().any(|kind| !new.results.refuse.contains(kind))
                || new.results.max_bytes.unwrap_or(usize::MAX)
                    > old.results.max_bytes.unwrap_or(usize::MAX),
            "results",
            "the server may send back more",
        );
        self.widens_if(
            (was.resources, is.resources) == (Resources::Pinned, Resources::Live),
            "resources",
            "resources are exposed without approval",
        );
        self.widens_if(
            is.keeps_approved_text && !was.keeps_approved_text,
            "keep_approved_text",
            "a declaration whose text has changed stays in use",
        );
        self.widens_if(
            new.omits_provenance && !old.omits_provenance,
            "omit_provenance",
            "a guard further on is not told the chain",
        );
        self.widens_if(
            (was.attestation, is.attestation) == (Attestation::Required, Attestation::Optional),
            "require_attestation",
            "high-risk tools need no attestation",
        );
        self.widens_if(
            was.required_publisher.is_some() && was.required_publisher != is.required_publisher,
            "publisher",
            "the old publisher's signature is no longer required",
        );
        let may_be_signed = approved.signer().is_some() || !is.publishers.is_empty();
        for (table, kind) in [
            ("labels", Kind::Tool),
            ("prompt_labels", Kind::Prompt),
            ("resource_labels", Kind::Resource),
        ] {
            let tables = [was, is].map(|trust| trust.labels.get(&kind));
            for key in tables.iter().flatten().flat_map(|it| it.keys()).collect::<BTreeSet<_>>() {
                let [old, new] = tables.map(|labels| {
                    ranks(&labels.and_then(|it| it.get(key)).copied().unwrap_or_default())
                });
                for ((label, was), (_, is)) in old.into_iter().zip(new) {
                    // With no label the worst is assumed, unless a publisher's takes over.
                    if is.is_some_and(|is| is > was.unwrap_or(0)) {
                        self.push(table, true, format!("`{key}` has a milder {label}"), None);
                    } else if may_be_signed && was.is_some() && is.is_none() {
                        self.push(
                            table,
                            false,
                            format!("`{key}` now has its publisher's {label}"),
                            None,
                        );
                    }
                }
            }
        }
    }
}

/// Each label that bears on a decision, as steps down from its most restrictive value.
fn ranks(labels: &PartialLabels) -> [(&'static str, Option<usize>); 3] {
    fn rank<T: PartialOrd>(all: &[T], value: Option<T>) -> Option<usize> {
        value.map(|value| all.iter().filter(|other| **other > value).count())
    }
    [
        ("effect", rank(Effect::ALL, labels.effect)),
        ("egress", rank(Egress::ALL, labels.egress)),
        ("dataSensitivity", rank(Sensitivity::ALL, labels.data_sensitivity)),
    ]
}

/// The rules or, where there are none, any call to a tool that is known.
fn unlimited(
    rules: Option<&LocalBound>,
    approved: &ServerLock,
    also: Option<&LocalBound>,
) -> LocalBound {
    rules.cloned().unwrap_or_else(|| {
        let known = approved.approvals().map(|approval| approval.declaration());
        let tools = known.filter(|known| known.kind() == Kind::Tool).map(|tool| tool.name());
        LocalBound::allow_tools(tools.chain(also.into_iter().flat_map(LocalBound::tools)))
    })
}

/// Whether the rules admit a witness, terms aside.
fn admits(rules: &LocalBound, call: &str, kinds: &Kinds) -> bool {
    let call: Value = serde_json::from_str(call).unwrap_or_default();
    let tool = call.get("tool").and_then(Value::as_str).unwrap_or_default();
    let call = Call::from_value(tool, call.get("arguments"), kinds);
    rules.assess(None, std::iter::empty(), &call).is_ok()
}

fn witness(verdict: Subset) -> Option<String> {
    match verdict {
        Subset::No(call) => Some(call.to_json()),
        Subset::Yes | Subset::Undecided => None,
    }
}

/// A call that `policy` admits, with one argument spelled in each way that kinds and folding tell apart.
fn respellings(
    policy: &LocalBound,
    tool: &str,
    argument: &str,
    kinds: &Kinds,
    limits: &Limits,
) -> Vec<String> {
    let others = LocalBound::allow_tools(policy.tools().filter(|other| *other != tool));
    let call = witness(policy.subset(&others, kinds, limits)).unwrap_or_default();
    let call: Value = serde_json::from_str(&call).unwrap_or_default();
    let Some(arguments) = call.get("arguments").and_then(Value::as_object) else {
        return Vec::new();
    };
    let Some(text) = arguments.get(argument).and_then(Value::as_str) else { return Vec::new() };
    let climbs = ["../x", "/../../x", "/%2e%2e/%2e%2e/x", "\\..\\..\\x", "/", "/.", ""];
    let spellings = climbs.iter().map(|end| format!("{text}{end}")).chain([
        format!("/x/..{text}"),
        format!("./{text}"),
        text.to_uppercase(),
        text.to_lowercase(),
    ]);
    let respelled = spellings.map(|spelling| {
        let mut arguments = arguments.clone();
        arguments.insert(argument.to_owned(), spelling.into());
        json!({ "tool": tool, "arguments": arguments }).to_string()
    });
    respelled.collect()
}
