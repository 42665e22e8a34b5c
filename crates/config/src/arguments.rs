//! The arguments that a rule does not name: which are free, and the edits that free or close one.

use std::collections::{BTreeMap, BTreeSet};

use toml_edit::{InlineTable, Item, Key, TableLike, value};
use toolbound_declarations::{Declaration, Kind, Listing};
use toolbound_jcs::Document;
use toolbound_provenance_lattice::{Kinds, LocalBound, WrittenRule};
use toolbound_regate::ServerLock;

use crate::error::ConfigError;
use crate::file::ConfigFile;
use crate::granting::toml_string;
use crate::server::ServerSettings;

/// An argument of a tool, or all those that its rules do not name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ToolArgument {
    /// The tool's name.
    pub tool: String,
    /// `None` for all of them.
    pub argument: Option<String>,
}

impl ServerSettings {
    /// The kinds and schemas that a guard decides by: the config's, then the approved ones.
    pub fn kinds_in_force(&self) -> Kinds {
        with_schemas(self.policy.kinds.clone(), self.approved_declarations())
    }

    pub(crate) fn approved_declarations(&self) -> impl Iterator<Item = &Declaration> {
        let locks = self.policy.approved.iter().chain([&self.policy.baseline]);
        locks.flat_map(ServerLock::approvals).map(|approval| approval.declaration())
    }

    /// The text arguments that may take any value under a rule which constrains others.
    pub fn free_text(&self, listing: &Listing) -> BTreeSet<ToolArgument> {
        let kinds = with_schemas(self.kinds_in_force(), listing.iter());
        let mut free = BTreeSet::new();
        let rules = self.policy.bound.iter().flat_map(LocalBound::rules);
        for rule in rules.filter(|rule| rule.is_limited()) {
            let Some(schema) = kinds.schema(rule.tool()) else { continue };
            let is_free = |name: &&str| schema.takes_text(name) && rule.frees(name, Some(schema));
            let named = schema.arguments().chain(rule.arguments()).filter(is_free).map(Some);
            let rest = rule.is_open(Some(schema)).then_some(None);
            free.extend(named.chain(rest).map(|name| ToolArgument::of(rule, name)));
        }
        free
    }
}

impl ToolArgument {
    fn of(rule: WrittenRule<'_>, argument: Option<&str>) -> Self {
        Self { tool: rule.tool().to_owned(), argument: argument.map(str::to_owned) }
    }
}

/// Adds what the tools' schemas say. Of two tools with one name, the first counts.
pub(crate) fn with_schemas<'d>(
    mut kinds: Kinds,
    declarations: impl IntoIterator<Item = &'d Declaration>,
) -> Kinds {
    for tool in declarations.into_iter().filter(|it| it.kind() == Kind::Tool) {
        if kinds.schema(tool.name()).is_none() {
            kinds.fill_from_tool(tool.name(), tool.document().ok().as_ref().map(Document::root));
        }
    }
    kinds
}

/// What a rule refuses under the schemas of `before`, and would leave free under those of `after`.
fn freed<'k>(rule: WrittenRule<'_>, before: &Kinds, after: &'k Kinds) -> Vec<Option<&'k str>> {
    let (Some(old), Some(new)) = (before.schema(rule.tool()), after.schema(rule.tool())) else {
        return Vec::new();
    };
    if rule.is_open(Some(new)) && !rule.is_open(Some(old)) {
        return vec![None];
    }
    let is_freed = |name: &&str| rule.frees(name, Some(new)) && !rule.frees(name, Some(old));
    new.arguments().filter(is_freed).map(Some).collect()
}

/// The rules of a `[callers]` table, or with no name the server's own.
type NamedBound = (Option<String>, LocalBound);
/// A rule's table, as above, and its position there.
type RulePlace<'b> = (Option<&'b str>, usize);

fn each_rule(bounds: &[NamedBound]) -> impl Iterator<Item = (RulePlace<'_>, WrittenRule<'_>)> {
    bounds.iter().flat_map(|(table, bound)| {
        bound.rules().enumerate().map(move |(at, rule)| ((table.as_deref(), at), rule))
    })
}

/// The schemas last approved, and those that would replace them.
fn schema_change(server: &ServerSettings, declarations: &[&Declaration]) -> (Kinds, Kinds) {
    // Of two forms of a tool, a lock keeps the last.
    let after = with_schemas(Kinds::new(), declarations.iter().rev().copied());
    let former = server.policy.approved.iter().flat_map(ServerLock::former_tools);
    (with_schemas(Kinds::new(), former.chain(server.approved_declarations())), after)
}

/// A change to one rule.
enum Change<'a> {
    /// Sets an argument's constraint to `{ OPERATOR = true }`.
    Argument(&'a str, &'static str),
    Others(&'static str),
}

impl ConfigFile {
    /// A server's declared kinds, with the schemas in `approved`. Nothing else of it need resolve.
    pub fn kinds_under(&self, server: &str, approved: &ServerLock) -> Kinds {
        let declared = self.declared_kinds(server);
        with_schemas(declared, approved.approvals().map(|it| it.declaration()))
    }

    /// Whether a rule may leave some of a tool's arguments to its schema. The server need not resolve.
    pub fn follows_schema(&self, server: &str, tool: &str) -> bool {
        self.all_rules(server).any(|rule| {
            rule.get("tool").is_some_and(|it| it == tool)
                && rule.get("args").is_some()
                && rule.get("others").is_none()
        })
    }

    /// What approving these declarations would free, of what `server`'s rules now refuse.
    pub fn freed_by(
        &self,
        server: &ServerSettings,
        declarations: &[&Declaration],
    ) -> Result<BTreeSet<ToolArgument>, ConfigError> {
        let (before, after) = schema_change(server, declarations);
        let bounds = self.rules_now(server)?;
        let of_rule = |rule| {
            freed(rule, &before, &after).into_iter().map(move |it| ToolArgument::of(rule, it))
        };
        Ok(each_rule(&bounds).flat_map(|(_, rule)| of_rule(rule)).collect())
    }

    /// This config with the answers written into the rules: what the declarations
    /// [would free](Self::freed_by) is free if it is in `wanted`, and otherwise stays refused.
    ///
    /// # Errors
    /// If that takes a rule that `seals.next` forbids.
    pub fn with_freed(
        &self,
        server: &ServerSettings,
        declarations: &[&Declaration],
        wanted: &[ToolArgument],
    ) -> Result<Self, ConfigError> {
        let (before, after) = schema_change(server, declarations);
        let bounds = self.rules_now(server)?;
        let mut changes: BTreeMap<RulePlace<'_>, Vec<Change<'_>>> = BTreeMap::new();
        let name = server.name();
        for (at, rule) in each_rule(&bounds) {
            for argument in freed(rule, &before, &after) {
                let changes = changes.entry(at).or_default();
                match (argument, wanted.contains(&ToolArgument::of(rule, argument))) {
                    (Some(name), true) => changes.push(Change::Argument(name, "any")),
                    (Some(name), false) => changes.push(Change::Argument(name, "absent")),
                    (None, true) => changes.push(Change::Others("any")),
                    (None, false) if self.bars_link_rules(name, &server.policy, at.0.is_some()) => {
                        let message = "the tool's new schema would free every argument that this rule does not name, and `others = \"none\"` cannot be used with `seals.next`; write `others = \"any\"`, or put this rule in a delegation, and approve again";
                        let index = at.1.to_string();
                        let table = at.0.into_iter().flat_map(|it| ["callers", it]);
                        let place = Vec::from_iter(table.chain(["servers", name, "allow", &index]));
                        return Err(self.fault(&place, message));
                    }
                    (None, false) => {
                        let old = before.schema(rule.tool());
                        let listed = old.into_iter().flat_map(|schema| schema.arguments());
                        let kept = listed.filter(|name| !rule.names(name) && rule.frees(name, old));
                        changes.extend(kept.map(|name| Change::Argument(name, "any")));
                        changes.push(Change::Others("none"));
                    }
                }
            }
        }
        self.with_changes(server.name(), &changes)
    }

    /// This config with an argument free in each of its tool's rules that [overlooks](WrittenRule::overlooks) it.
    pub fn with_any(
        &self,
        server: &ServerSettings,
        tool: &str,
        argument: &str,
    ) -> Result<Self, ConfigError> {
        let (bounds, kinds) = (self.rules_now(server)?, server.kinds_in_force());
        // A request says nothing of who made it, so it widens no caller's rule.
        let rules = each_rule(&bounds).filter(|((table, _), rule)| {
            table.is_none() && rule.tool() == tool && rule.overlooks(argument, kinds.schema(tool))
        });
        let changes = rules.map(|(at, _)| (at, vec![Change::Argument(argument, "any")]));
        self.with_changes(server.name(), &changes.collect())
    }

    /// The file may have been edited since `server` was read from it.
    pub(crate) fn rules_now(
        &self,
        server: &ServerSettings,
    ) -> Result<Vec<NamedBound>, ConfigError> {
        let (name, limits) = (server.name(), &server.policy.limits.bounds);
        let written = self.written.servers.get(name);
        let rules = written.and_then(|it| it.allow.as_deref()).unwrap_or_default();
        let kinds = self.declared_kinds(name);
        let mut all = vec![(None, self.bound(&["servers", name], rules, &kinds, limits)?.0)];
        for (table, grant) in self.grants_on(name) {
            let (place, rules) = (["callers", table, "servers", name], grant.allow.as_deref());
            let rules = self.caller_rules(
                &place,
                rules.unwrap_or_default(),
                &kinds,
                limits,
                &mut Vec::new(),
            )?;
            let rules = rules.into_iter().map(|rule| rule.json).collect();
            all.push((Some(table.to_owned()), self.read_rules(&place, rules, &kinds, limits)?.0));
        }
        Ok(all)
    }

    fn with_changes(
        &self,
        server: &str,
        changes: &BTreeMap<RulePlace<'_>, Vec<Change<'_>>>,
    ) -> Result<Self, ConfigError> {
        self.edit_document(|document| {
            for (&(table, at), changes) in changes {
                let table = table.into_iter().flat_map(|name| ["callers", name]);
                let place = Vec::from_iter(table.chain(["servers", server, "allow"]));
                let rules =
                    place.iter().try_fold(document.as_item_mut(), |it, key| it.get_mut(key));
                let edited = (rules.and_then(|rules| rules.get_mut(at)))
                    .and_then(|rule| changes.iter().try_for_each(|it| apply(it, rule)));
                let at = at.to_string();
                let place = [&place[..], &[&at]].concat();
                edited.ok_or_else(|| self.fault(&place, "this rule cannot be edited"))?;
            }
            Ok(())
        })
    }
}

fn apply(change: &Change<'_>, rule: &mut Item) -> Option<()> {
    match *change {
        Change::Others(word) => set(rule, "others", value(word)),
        Change::Argument(name, operator) => {
            if rule.get("args").is_none() {
                set(rule, "args", value(InlineTable::new()))?;
            }
            set(rule.get_mut("args")?, name, value(InlineTable::from_iter([(operator, true)])))
        }
    }
}

fn set(table: &mut Item, name: &str, item: Item) -> Option<()> {
    // The name is a server's or a caller's, and a TOML writer would leave hidden characters in it as they are.
    let key = match name.chars().any(toolbound_wire::is_hidden) {
        true => toml_string(name).parse().ok()?,
        false => Key::new(name),
    };
    let members: &mut dyn TableLike = table.as_table_like_mut()?;
    members.entry_format(&key).or_insert(item);
    table.as_inline_table_mut().into_iter().for_each(InlineTable::fmt);
    Some(())
}
