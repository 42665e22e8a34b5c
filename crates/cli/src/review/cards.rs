//! Declarations under review, as a person reads them.

use std::collections::HashMap;
use std::hash::Hash;

use anstyle::Style;
use toolbound_declarations::{Kind, rfc3339};
use toolbound_regate::{Assurance, Change, Difference, Entry, ItemSource, Reason, Remedy};
use toolbound_store::shared::Quarantine;
use toolbound_trust_policy::{Adjustment, Decision, PartialLabels};

use super::open_items::OpenItem;
use super::summary::{SandboxSummary, grants};
use super::{hidden, outline};
use crate::terminal::page::{PLAIN, Page, counted, listed};
use crate::terminal::{BAD, BOLD, CAUTION, DIM, GOOD};

/// A change that several declarations have in common: its number, by [`identity`].
type SharedChanges = HashMap<String, usize>;

impl Page {
    /// Every item. A change that several have is shown once, and items that then read alike share a card.
    pub(crate) fn cards(&mut self, items: &[&OpenItem], confinement: &SandboxSummary) {
        let changes = items.iter().enumerate().flat_map(|(index, item)| {
            differences(&item.entry).iter().map(move |change| (identity(change), (index, change)))
        });
        let common = grouped(changes).into_iter().filter(|(_, holders)| holders.len() > 1);
        let by_holders = common.filter_map(|(identity, holders)| {
            let indices: Vec<usize> = holders.iter().map(|(index, _)| *index).collect();
            Some((indices, (identity, holders.first()?.1)))
        });
        let mut shared = SharedChanges::new();
        for (number, (holders, changes)) in (1..).zip(grouped(by_holders)) {
            self.gap();
            let count = counted(holders.len(), "declaration");
            self.line(CAUTION.bold(), format_args!("Shared change {number}, in {count}"));
            for (identity, change) in changes {
                self.difference(change);
                shared.insert(identity, number);
            }
        }
        let bodies = items.iter().map(|item| {
            let mut body = self.fresh();
            body.body(item, confinement, &shared);
            ((item.entry.kind(), badge(&item.entry), body), item.entry.key())
        });
        for ((kind, badge, body), names) in grouped(bodies) {
            self.title(kind, badge, &names);
            self.append(&body);
        }
    }

    fn title(&mut self, kind: Kind, (sign, word, style): Badge, names: &[&str]) {
        let noun = kind.as_str().replace('-', " ");
        let (noun, names) = match (kind, names.len()) {
            (Kind::Instructions, _) => (String::new(), noun),
            (_, 1) => (format!("{noun} "), listed(names)),
            (_, count) => (format!("{}: ", counted(count, &noun)), listed(names)),
        };
        self.gap();
        let spans = [(style, word), (PLAIN, " "), (PLAIN, &*noun), (BOLD, &*names)];
        self.wrapped((style.bold(), sign), "  ", &spans);
    }

    fn body(&mut self, item: &OpenItem, confinement: &SandboxSummary, shared: &SharedChanges) {
        let entry = &item.entry;
        match item.source {
            ItemSource::Live => {}
            ItemSource::Saved => {
                self.field("source", CAUTION, "saved: a guard withheld it from a host")
            }
            ItemSource::Stale => self.field(
                "source",
                BAD,
                "saved, and perhaps out of date: approving it replaces what may be newer",
            ),
        }
        if let Some(why) = entry.withheld() {
            let remedy = match why.remedy() {
                Remedy::Approve => "",
                Remedy::ApproveAllowUnsigned => "; approval takes --allow-unsigned",
                Remedy::NotApprovable => "; no approval lifts this",
            };
            // The title has already said these two.
            if !remedy.is_empty() || ![Reason::UNAPPROVED, Reason::CHANGED].contains(&why.reason())
            {
                self.field("withheld", BAD, format_args!("{why} ({}){remedy}", why.code()));
            }
        }
        if let Some(quarantine) = &item.quarantine {
            self.quarantine(quarantine);
        }
        self.risk(entry);
        if let Some(block) = entry.capabilities() {
            self.field("grants", PLAIN, grants(block));
            let attested = match entry.assurance() {
                Assurance::Attested(verifier) => Some(format!("attested by {verifier}")),
                _ => None,
            };
            let enforced =
                confinement.enforces_grants().then(|| "enforced by the sandbox".to_owned());
            match listed(enforced.into_iter().chain(attested)).as_str() {
                "" => self.field("", CAUTION, "only a claim: neither enforced nor attested"),
                backing => self.field("", GOOD, backing),
            }
        }
        for fault in entry.assessment().capability_faults() {
            self.field("ignored", CAUTION, fault);
        }
        for warning in hidden::warnings(entry.offered()) {
            self.field("beware", BAD.bold(), warning);
        }
        if !entry.is_in_lock() {
            self.diff(None, Some(&outline::of_declaration(entry.offered())));
        }
        let mut numbers = Vec::new();
        for change in differences(entry) {
            match shared.get(&identity(change)) {
                Some(number) => numbers.push(number),
                None => self.difference(change),
            }
        }
        numbers.sort_unstable();
        numbers.dedup();
        if !numbers.is_empty() {
            self.field("has", CAUTION, format_args!("shared change {}", listed(numbers)));
        }
    }

    fn risk(&mut self, entry: &Entry) {
        let (level, style) = match entry.ruling().decision() {
            Decision::Allow => ("low", GOOD),
            Decision::Approve => ("medium", CAUTION),
            Decision::Elevate | Decision::Deny => ("high", BAD),
        };
        self.field("risk", style, format_args!("{level}: {}", listed(entry.ruling().reasons())));
        let adjustments = entry.assessment().adjustments();
        let is_missing = |adjustment: &&Adjustment| matches!(adjustment, Adjustment::Missing(_));
        let is_labelled = entry.provenance().is_trusted()
            || adjustments.iter().any(|adjustment| !is_missing(&adjustment));
        let hints = hints(entry.hints().unreviewed_labels());
        if is_labelled {
            self.field("labels", PLAIN, entry.labels());
            for adjustment in adjustments {
                self.field("", DIM, adjustment);
            }
        } else if hints.is_empty() {
            self.field("labels", DIM, "none, so the worst is assumed");
        } else {
            self.field("labels", DIM, format_args!("none that count; it says of itself: {hints}"));
        }
    }

    pub(crate) fn quarantine(&mut self, quarantine: &Quarantine) {
        let since = rfc3339::format(quarantine.at());
        self.field("quarantine", BAD, format_args!("{} (since {since})", quarantine.reason()));
    }

    fn difference(&mut self, change: &Difference) {
        let note = if change.is_material() { "" } else { " (cosmetic)" };
        if !change.path().is_empty() {
            self.wrapped((PLAIN, "  "), "  ", &[(BOLD, change.path()), (DIM, note)]);
        }
        let [before, after] = [change.before(), change.after()].map(|v| v.map(outline::of_value));
        self.diff(before.as_deref(), after.as_deref());
    }
}

/// A sign for the margin, a word and their colour.
type Badge = (&'static str, &'static str, Style);

pub(crate) fn badge(entry: &Entry) -> Badge {
    match entry.change() {
        _ if !entry.is_pending() => ("✗ ", "denied", BAD),
        Change::Material(_) => ("~ ", "changed", CAUTION),
        _ if !entry.is_in_lock() => ("+ ", "new", GOOD),
        _ if entry.withheld().is_some() => ("! ", "suspended", BAD),
        Change::Cosmetic(_) => ("~ ", "cosmetic change to", DIM),
        Change::New | Change::Unchanged => ("~ ", "newly signed", GOOD),
    }
}

/// A difference from a baseline is not shown as one, since nobody has read the rest.
fn differences(entry: &Entry) -> &[Difference] {
    if entry.is_in_lock() { entry.change().differences() } else { &[] }
}

fn identity(change: &Difference) -> String {
    format!("{:?}", (change.path(), change.before(), change.after()))
}

fn hints(labels: PartialLabels) -> String {
    let words = [
        labels.effect.map(|effect| effect.to_string()),
        labels.egress.map(|egress| format!("egress {egress}")),
        labels.data_sensitivity.map(|level| format!("{level} data")),
    ];
    listed(words.into_iter().flatten())
}

/// The values of each key, with the keys in order of first appearance.
fn grouped<K: Clone + Eq + Hash, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: HashMap<K, (usize, Vec<V>)> = HashMap::new();
    for (position, (key, value)) in pairs.enumerate() {
        groups.entry(key).or_insert_with(|| (position, Vec::new())).1.push(value);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (position, _))| *position);
    groups.into_iter().map(|(key, (_, values))| (key, values)).collect()
}
