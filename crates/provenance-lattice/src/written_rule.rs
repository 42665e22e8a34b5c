//! One rule of a local bound, as those who review it need to see it.

use std::sync::Arc;
use std::time::Duration;

use toolbound_jcs::JsonKind;

use crate::algebra::{self, Subset};
use crate::kinds::Kinds;
use crate::limits::Limits;
use crate::links::{Links, Resolver};
use crate::rule::{self, Condition, Others, Presence, Rule, Rules};
use crate::schema::{ToolSchema, Types};
use crate::source::Source;

/// One rule of a [`LocalBound`](crate::LocalBound).
#[derive(Debug, Clone, Copy)]
pub struct WrittenRule<'r>(pub(crate) &'r Rule);

impl<'r> WrittenRule<'r> {
    /// The tool's name.
    pub fn tool(self) -> &'r str {
        &self.0.tool
    }

    /// Whether it refuses any call to its tool for its arguments.
    pub fn is_limited(self) -> bool {
        !self.0.conditions.is_empty() || self.0.others != Others::Any
    }

    /// Whether it has `max_calls`, `approval` or a `from`.
    pub fn has_terms(self) -> bool {
        self.0.terms.is_some()
    }

    /// Whether it has terms, a `range`, a `not` or `"others": "none"`, which only a link can carry.
    pub fn needs_link(self) -> bool {
        let mut atoms = self.0.conditions.iter().flat_map(|it| &it.atoms);
        self.has_terms() || self.0.others == Others::None || atoms.any(|it| !it.is_wire())
    }

    /// Its `max_calls`.
    pub fn max_calls(self) -> Option<u64> {
        self.0.terms.as_ref()?.max_calls
    }

    /// Its `per`.
    pub fn per(self) -> Option<Duration> {
        self.0.terms.as_ref()?.per
    }

    /// The thumbprints and [groups](crate::GROUP_PREFIX) in its `approval`.
    pub fn approvers(self) -> &'r [String] {
        self.0.terms.as_ref().map_or(&[], |terms| &terms.approvers)
    }

    /// What each of its `from`s names.
    pub fn sources(self) -> impl Iterator<Item = &'r Source> {
        let conditions = if self.has_terms() { &*self.0.conditions } else { &[] };
        conditions.iter().flat_map(Condition::sources)
    }

    /// Whether it leaves the arguments that it does not name to the tool's schema.
    pub fn follows_schema(self) -> bool {
        self.0.others == Others::BySchema
    }

    /// The arguments that `args` has.
    pub fn arguments(self) -> impl Iterator<Item = &'r str> {
        self.0.names()
    }

    /// Whether `args` has the argument, if only as `any`.
    pub fn names(self, argument: &str) -> bool {
        self.0.is_named(argument)
    }

    /// Whether the argument's constraint is [secret](crate::LocalBound::with_secrets).
    pub fn is_secret(self, argument: &str) -> bool {
        self.0.condition(argument).is_some_and(|it| it.is_secret)
    }

    /// Whether it lets the argument take any value. With no schema, it is as if that listed nothing.
    pub fn frees(self, argument: &str, schema: Option<&ToolSchema>) -> bool {
        self.0.condition(argument).is_none() && self.0.takes(argument, schema)
    }

    /// Whether it refuses the argument only because neither it nor the schema speaks for it.
    pub fn overlooks(self, argument: &str, schema: Option<&ToolSchema>) -> bool {
        self.follows_schema() && !self.0.takes(argument, schema)
    }

    /// Whether it frees even arguments that neither it nor the schema names.
    pub fn is_open(self, schema: Option<&ToolSchema>) -> bool {
        self.0.is_open(schema)
    }

    /// An argument on which it refuses whatever the schema allows, and why.
    pub fn conflict(self, schema: &ToolSchema) -> Option<(&str, &'static str)> {
        self.conflicts(schema).next()
    }

    pub(crate) fn conflicts(
        self,
        schema: &ToolSchema,
    ) -> impl Iterator<Item = (&str, &'static str)> {
        schema.arguments().filter_map(move |name| {
            let condition = self.0.condition(name);
            let is_refused = !self.0.takes(name, Some(schema))
                || condition.is_some_and(|it| it.presence == Presence::Absent);
            let why = match is_refused {
                true => schema.requires(name).then_some("is required, and the rule refuses it"),
                false => type_conflict(condition?, schema),
            };
            Some((name, why?))
        })
    }

    /// For a rule that is within `outer` as text: whether it may admit more once links are resolved.
    ///
    /// `/a/link/` admits what the link leads to and `/a/` does not, so only those rules of `outer`
    /// count that go through the same links.
    pub fn may_lead_out_of<'o>(
        self,
        outer: impl Iterator<Item = WrittenRule<'o>>,
        resolver: Resolver,
        kinds: &Kinds,
        limits: &Limits,
    ) -> bool {
        let style = |it: &Condition| kinds.mode(&self.0.tool, it.name.as_str()).style;
        let links = |it: &Condition| Links::new(resolver).named_by(&it.atoms, style(it));
        // A `not` refuses what its operand's links lead to, so there it is the other way round.
        let denied_links = |it: &Condition| {
            Links::new(resolver)
                .named_by(&it.atoms.iter().flat_map(|it| it.denied()).cloned().collect(), style(it))
        };
        let own = self.0.conditions.iter().map(|it| (it.name.as_str(), links(it)));
        let own: Vec<_> = own.filter(|(_, named)| !named.is_empty()).collect();
        let follows_them = |rule: &&Rule| {
            (own.iter()).all(|(name, named)| {
                rule.condition(name).is_none_or(|it| named.is_subset(&links(it)))
            }) && rule.conditions.iter().all(|it| {
                let own = self.0.condition(it.name.as_str()).map(denied_links);
                denied_links(it).is_subset(&own.unwrap_or_default())
            })
        };
        let outer = outer.map(|rule| rule.0).filter(|rule| rule.tool == self.0.tool);
        let (rivals, rest): (Vec<_>, Vec<_>) = outer.partition(follows_them);
        if rest.is_empty() {
            return false;
        }
        let [inner, rivals] = [vec![self.0], rivals]
            .map(|it| Arc::new(Rules::new(it.into_iter().cloned().collect())));
        algebra::spelt_out([&inner, &rivals], kinds).is_none_or(|[inner, rivals]| {
            algebra::subset(&inner, &rivals, kinds, limits) != Subset::Yes
        })
    }

    /// The rule as one line of JSON.
    pub fn to_json(self) -> String {
        let mut json = rule::to_json([self.0]);
        json.pop();
        json.split_off(1)
    }
}

fn type_conflict(condition: &Condition, schema: &ToolSchema) -> Option<&'static str> {
    let values = schema.values(condition.name.as_str());
    let can_hold = |types: Types| {
        use JsonKind::{Array, Bool, Null, Number, Object, String};
        let kinds = [Null, Bool, Number, String, Array, Object];
        condition
            .atoms
            .iter()
            .all(|atom| kinds.into_iter().any(|it| types.has(it) && atom.takes(it)))
    };
    match condition.each {
        true if !values.types.has(JsonKind::Array) => Some("is not an array, which `each` needs"),
        true if !can_hold(values.items) => Some("has elements of another type than the rule's"),
        false if !can_hold(values.types) => Some(match can_hold(values.items) {
            true => "is an array, so its constraint belongs inside `each`",
            false => "has another type than the rule's",
        }),
        true | false => None,
    }
}
