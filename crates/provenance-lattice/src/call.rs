//! A call, with each argument read at most once however many hops look at it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::fmt;

use serde_json::Value;
use smallvec::SmallVec;
use toolbound_jcs::{JsonKind, Node};

use crate::constraint::{Fit, Miss, Subject};
use crate::doubt::has_doubts;
use crate::fitting::check_all;
use crate::fold::Name;
use crate::json::Json;
use crate::kinds::{ArgumentKind, Kinds, Mode};
use crate::limits::{Budget, Limits, Spent};
use crate::links::{Links, Resolver, is_local};
use crate::operator::Atom;
use crate::reading::{Role, Slot, Text, Unreadable, windows};
use crate::reparse;
use crate::rule::{Condition, Presence, Rule};
use crate::schema::{ToolSchema, Types};

/// Keys in an arguments object. Each takes far more memory here than it does on the wire.
pub(crate) const MAX_ARGUMENTS: usize = 1 << 16;
/// Bytes in all of those keys, which are folded and sorted before any rule is tried.
pub(crate) const MAX_KEY_BYTES: usize = 4 << 20;

/// A tool's name and arguments, ready to be judged. Its `Debug` shows no values.
///
/// It keeps each argument's readings as it goes, so it is not `Sync`: drop the
/// [`AdmittedCall`](crate::AdmittedCall) that borrows it before an `.await`.
pub struct Call<'a> {
    tool: &'a str,
    kinds: &'a Kinds,
    /// In caseless order if there are too many to scan.
    arguments: SmallVec<[Argument<'a>; 4]>,
    /// The arguments are an object whose keys can all be read, or there are none.
    pub(crate) well_formed: bool,
    steps: u64,
    compared_bytes: usize,
    reading_bytes: Cell<usize>,
    links: Option<Links>,
    pub(crate) trusts_first_hop: bool,
}

pub(crate) struct Argument<'a> {
    name: Name<Cow<'a, str>>,
    pub(crate) json: Json<'a>,
    mode: Cell<Option<Mode>>,
    subject: OnceCell<Subject<'a>>,
}

impl<'a> Call<'a> {
    const SCANNED: usize = 16;

    /// A call from a parsed message. Arguments that are left out or `null` count as `{}`.
    #[inline]
    pub fn from_node(tool: &'a str, arguments: Option<Node<'a>>, kinds: &'a Kinds) -> Self {
        Self::of(tool, arguments.map(Json::Node), kinds)
    }

    /// A call whose arguments are a `Value`.
    #[inline]
    pub fn from_value(tool: &'a str, arguments: Option<&'a Value>, kinds: &'a Kinds) -> Self {
        Self::of(tool, arguments.map(Json::Value), kinds)
    }

    /// Replaces the default [`Limits`].
    #[inline]
    #[must_use]
    pub fn with_limits(mut self, limits: &Limits) -> Self {
        self.steps = limits.admit_steps;
        self.compared_bytes = limits.compared_bytes();
        self.reading_bytes.set(limits.reading_bytes);
        self
    }

    /// For a server on this machine: an absolute path must also stay inside its operand once the
    /// symbolic links in both are resolved. Nothing is looked up until every bound admits the text.
    #[inline]
    #[must_use]
    pub fn with_resolver(mut self, resolver: Option<Resolver>) -> Self {
        self.links = resolver.map(Links::new);
        self
    }

    /// Whether someone other than the caller is known to have written the chain's first hop. Only
    /// then may the resolver look at a Windows share that this hop names.
    #[inline]
    #[must_use]
    pub fn trusting_first_hop(mut self, is_trusted: bool) -> Self {
        self.trusts_first_hop = is_trusted;
        self
    }

    /// The tool's name.
    #[inline]
    pub fn tool(&self) -> &'a str {
        self.tool
    }

    #[inline]
    fn of(tool: &'a str, arguments: Option<Json<'a>>, kinds: &'a Kinds) -> Self {
        let mut call = Self {
            tool,
            kinds,
            arguments: SmallVec::new(),
            well_formed: true,
            steps: Limits::DEFAULT.admit_steps,
            compared_bytes: Limits::DEFAULT.compared_bytes(),
            reading_bytes: Cell::new(Limits::DEFAULT.reading_bytes),
            links: None,
            trusts_first_hop: false,
        };
        let mut key_room = MAX_KEY_BYTES;
        match arguments.map(|json| (json, json.kind())) {
            None | Some((_, JsonKind::Null)) => {}
            Some((object, JsonKind::Object)) => object.for_each_member(|name, json| {
                if call.arguments.len() < MAX_ARGUMENTS && name.len() <= key_room {
                    key_room -= name.len();
                    call.arguments.push(Argument::new(name, json));
                } else {
                    call.well_formed = false;
                }
            }),
            Some(_) => call.well_formed = false,
        }
        if call.arguments.len() > Self::SCANNED {
            call.arguments.sort_unstable_by(|a, b| a.name.cmp_caseless(&b.name));
        }
        call
    }

    /// Runs one decision on a fresh budget of steps. Readings outlive it, so their cost does too.
    #[inline]
    pub(crate) fn budgeted<T>(&self, decide: impl FnOnce(&mut Budget) -> T) -> T {
        let mut budget = Budget::new(self.steps, self.reading_bytes.get());
        budget.compared_bytes = self.compared_bytes;
        let outcome = decide(&mut budget);
        self.reading_bytes.set(budget.reading_bytes);
        outcome
    }

    /// The argument that a condition names. A server that ignores case might read another one.
    #[inline]
    pub(crate) fn find(&self, condition: &Condition) -> Result<Option<&Argument<'a>>, Miss> {
        let name = &condition.name;
        let mut candidates = self.arguments.as_slice();
        if candidates.len() > Self::SCANNED {
            let start = candidates.partition_point(|other| other.name.cmp_caseless(name).is_lt());
            candidates = candidates.get(start..candidates.len().min(start + 2)).unwrap_or_default();
        }
        let mut found = None;
        for argument in candidates {
            if argument.name.as_str() == name.as_str() && found.is_none() {
                found = Some(argument);
            } else if argument.name.resembles(name) {
                return Err(Miss::Ambiguous);
            }
        }
        Ok(found)
    }

    #[inline]
    pub(crate) fn mode(&self, argument: &Argument<'_>) -> Mode {
        let mode = argument
            .mode
            .get()
            .unwrap_or_else(|| self.kinds.mode(self.tool, argument.name.as_str()));
        argument.mode.set(Some(mode));
        mode
    }

    #[inline]
    pub(crate) fn check(&self, condition: &Condition, budget: &mut Budget) -> Fit {
        match self.find(condition)? {
            None if condition.presence == Presence::Required => Err(Miss::Missing),
            None => Ok(()),
            Some(argument) => {
                let mode = self.mode(argument);
                self.check_as(argument, condition, mode, budget)?;
                // No server is known to parse an array's elements.
                let Some(subject) = argument.subject.get() else { return Ok(()) };
                let name = argument.name.as_str();
                let types = || self.schema().map_or(Types::ALL, |it| it.values(name).types);
                reparse::check(condition.atoms.iter().map(|it| &**it), subject, mode, types, budget)
            }
        }
    }

    /// Checks an argument as if it had this mode, and whatever its schema.
    #[inline]
    pub(crate) fn check_as(
        &self,
        argument: &Argument<'_>,
        condition: &Condition,
        mode: Mode,
        budget: &mut Budget,
    ) -> Fit {
        argument.check(condition, mode, budget)?;
        let is_wary = |atom: &Atom| matches!(atom, Atom::Not(_)) || has_doubts(atom);
        if !mode.style.on_windows()
            || mode.kind == Some(ArgumentKind::Text)
            || !condition.atoms.iter().any(|it| is_wary(it))
        {
            return Ok(());
        }
        let check = |text: &Text<'_>, budget: &mut Budget| {
            // Only a resolver can tell what an 8.3 alias stands for, and only on a known volume.
            let is_resolved = self.links.is_some() && windows::has_volume(text.raw());
            condition
                .atoms
                .iter()
                .try_for_each(|it| it.check_names(text, is_resolved, mode, budget))
        };
        if let Some(Subject::String(text)) = argument.subject.get() {
            return check(text, budget);
        }
        argument.strings(condition).try_for_each(|text| {
            // As in `check_each`, which has charged for these readings.
            let before = budget.reading_bytes;
            let outcome = check(&Text::new(text, Role::Value), budget);
            budget.reading_bytes = before;
            outcome
        })
    }

    pub(crate) fn schema(&self) -> Option<&ToolSchema> {
        self.kinds.schema(self.tool)
    }

    /// The first argument that a rule refuses for not naming it.
    pub(crate) fn unnamed(&self, rule: &Rule, budget: &mut Budget) -> Result<Option<&str>, Spent> {
        let schema = self.schema();
        if rule.is_open(schema) {
            return Ok(None);
        }
        for name in self.arguments.iter().map(|argument| argument.name.as_str()) {
            budget.spend(4 + name.len() / 8)?;
            if !rule.takes(name, schema) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Whether there are links to resolve in some argument that a condition has looked at.
    #[inline]
    pub(crate) fn has_local_path(&self) -> bool {
        self.links.is_some()
            && self.arguments.iter().any(|argument| match argument.subject.get() {
                Some(Subject::String(text)) => is_local(text.raw(), self.mode(argument).style),
                _ => argument.mode.get().is_some() && argument.json.kind() == JsonKind::Array,
            })
    }

    /// Lets the resolver look at the shares that a rule names. One that is left out for want of
    /// budget only has the call refused.
    pub(crate) fn trust_shares_of(&self, rule: &Rule, budget: &mut Budget) {
        let Some(links) = &self.links else { return };
        for condition in &rule.conditions {
            let style = self.kinds.mode(self.tool, condition.name.as_str()).style;
            let _as_far_as_it_goes = links.trust_shares_of(&condition.atoms, style, budget);
        }
    }

    /// Checks where the paths lead in an argument that satisfies its condition.
    pub(crate) fn check_links(&self, condition: &Condition, budget: &mut Budget) -> Fit {
        let (Some(links), Some(argument)) = (&self.links, self.find(condition)?) else {
            return Ok(());
        };
        let mode = self.mode(argument);
        argument.strings(condition).filter(|text| is_local(text, mode.style)).try_for_each(|text| {
            let text = Text::new(text, Role::Value);
            condition
                .atoms
                .iter()
                .try_for_each(|atom| links.check(atom, &text, mode.for_value(text.raw()), budget))
        })
    }
}

impl<'a> Argument<'a> {
    #[inline]
    pub(crate) fn new(name: Cow<'a, str>, json: Json<'a>) -> Self {
        Self { name: Name::new(name), json, mode: Cell::new(None), subject: OnceCell::new() }
    }

    #[inline]
    pub(crate) fn check(&self, condition: &Condition, mode: Mode, budget: &mut Budget) -> Fit {
        if condition.presence == Presence::Absent {
            return Err(Miss::Present);
        }
        if condition.each {
            return self.check_each(condition, mode, budget);
        }
        match self.subject.get_or_init(|| Subject::of(self.json, budget.compared_bytes)) {
            Subject::Invalid if self.json.kind() == JsonKind::String => {
                Err(Miss::Unreadable(Unreadable::LoneSurrogate, Slot::TEXT))
            }
            subject => check_all(&condition.atoms, subject, mode, budget),
        }
    }

    /// The strings that a condition's atoms apply to.
    pub(crate) fn strings(&self, condition: &Condition) -> impl Iterator<Item = Cow<'a, str>> {
        let elements = condition.each.then(|| self.json.items()).into_iter().flatten();
        elements.chain([self.json]).filter_map(Json::as_str)
    }

    /// Elements are read afresh and dropped, so they cost steps rather than memory.
    fn check_each(&self, condition: &Condition, mode: Mode, budget: &mut Budget) -> Fit {
        if self.json.kind() != JsonKind::Array {
            return Err(Miss::NotArray);
        }
        budget.spend(1)?;
        self.json.items().try_for_each(|item| {
            let subject = Subject::of(item, budget.compared_bytes);
            let before = budget.reading_bytes;
            let outcome = check_all(&condition.atoms, &subject, mode, budget);
            let read = before - std::mem::replace(&mut budget.reading_bytes, before);
            let size =
                if matches!(subject, Subject::Invalid) { item.text().len() } else { subject.len() };
            budget.spend(read.saturating_mul(16).saturating_add(8 + size))?;
            outcome
        })
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> =
            self.arguments.iter().map(|argument| argument.name.as_str()).collect();
        f.debug_struct("Call")
            .field("tool", &self.tool)
            .field("arguments", &names)
            .finish_non_exhaustive()
    }
}
