//! A guard's own bound, with the forms that only a config has.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::admit::{self, AdmittedCall};
use crate::algebra::{self, Subset};
use crate::bound::Bound;
use crate::call::Call;
use crate::chain::Chain;
use crate::error::{Error, Problem, Quoted};
use crate::kinds::{ArgumentKind, Kinds};
use crate::limits::Limits;
use crate::operator::Atom;
use crate::parse::RuleParser;
use crate::reading::has_dot_segment;
use crate::refusal::Refusal;
use crate::rule::{Condition, Rule, Rules};
use crate::shape::with_root;

/// A bound that may also use `each`, `optional` and `absent`. Cheap to clone.
///
/// The default admits nothing.
#[derive(Debug, Clone, Default)]
pub struct LocalBound {
    pub(crate) rules: Arc<Rules>,
    warnings: Arc<[Warning]>,
}

impl LocalBound {
    /// Reads an array of rules from a config.
    ///
    /// A pattern with a dot segment is an error, and a prefix with no trailing separator gets a
    /// warning, unless `kinds` says that the argument is text.
    pub fn from_value(rules: &Value, kinds: &Kinds, limits: &Limits) -> Result<Self, Error> {
        let json = rules.to_string();
        let rules = with_root(json.as_bytes(), usize::MAX, |root| {
            RuleParser::local(limits).rules(Some(root))
        })?;
        let mut warnings = Vec::new();
        for (at, rule) in rules.list.iter().enumerate() {
            for condition in &rule.conditions {
                let argument = condition.name.as_str();
                if kinds.get(&rule.tool, argument) == Some(ArgumentKind::Text) {
                    continue;
                }
                if condition.atoms.iter().filter_map(|atom| atom.pattern()).any(has_dot_segment) {
                    return Err(Error::from(Problem::DotSegment).in_rule(at).in_argument(argument));
                }
                let is_open = |atom: &Arc<Atom>| matches!(&**atom, Atom::Prefix(text) if !text.raw().ends_with(['/', '\\']));
                if condition.atoms.iter().any(is_open) {
                    warnings.push(Warning { rule: at, argument: argument.to_owned() });
                }
            }
        }
        Ok(Self { rules: Arc::new(rules), warnings: warnings.into() })
    }

    /// Admits any call to the named tools.
    pub fn allow_tools(tools: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let tools: BTreeSet<Box<str>> =
            tools.into_iter().map(|tool| tool.as_ref().into()).collect();
        let rules = tools.into_iter().map(|tool| Rule { tool, conditions: Vec::new() });
        Self { rules: Arc::new(Rules::new(rules.collect())), ..Self::default() }
    }

    /// What is legal in the rules, but probably not meant.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Admits a call that every hop of `inbound` admits, and this local bound too.
    #[inline]
    pub fn admit<'c, 'a>(
        &self,
        inbound: Option<&Chain>,
        call: &'c Call<'a>,
    ) -> Result<AdmittedCall<'c, 'a>, Refusal> {
        admit::admit(inbound.map(Chain::rules_by_hop), Some(&self.rules), call)
    }

    /// False if no call to the tool can be admitted: it has no rule, or each needs an empty `in`.
    #[must_use]
    pub fn may_admit(&self, tool: &str) -> bool {
        let impossible = |condition: &Condition| {
            condition.local_form().is_none()
                && (condition.atoms.iter())
                    .any(|atom| matches!(&**atom, Atom::Set(set) if set.members.is_empty()))
        };
        self.rules.for_tool(tool).any(|(_, rule)| !rule.conditions.iter().any(impossible))
    }

    /// The tools that the rules name, each once, in order of name.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.rules.list.iter().map(|rule| &*rule.tool).collect::<BTreeSet<_>>().into_iter()
    }

    /// The arguments that some rule for the tool names, each once, in order of name.
    pub fn constrained_arguments(&self, tool: &str) -> impl Iterator<Item = &str> {
        let conditions = self.rules.for_tool(tool).flat_map(|(_, rule)| &rule.conditions);
        conditions.map(|condition| condition.name.as_str()).collect::<BTreeSet<_>>().into_iter()
    }

    /// Those of a tool's `arguments` that some rule for it lets take any value.
    pub fn unconstrained_arguments<'n>(
        &self,
        tool: &str,
        arguments: impl IntoIterator<Item = &'n str>,
    ) -> Vec<&'n str> {
        let is_free =
            |name: &&str| self.rules.for_tool(tool).any(|(_, rule)| rule.condition(name).is_none());
        arguments.into_iter().filter(is_free).collect()
    }

    /// The same rules as a wire bound. A local form is an error: dropping it would widen.
    pub fn to_bound(&self) -> Result<Bound, Error> {
        for (at, rule) in self.rules.list.iter().enumerate() {
            for condition in &rule.conditions {
                if let Some(form) = condition.local_form() {
                    let error = Error::from(Problem::LocalForm(form));
                    return Err(error.in_rule(at).in_argument(condition.name.as_str()));
                }
            }
        }
        Ok(Bound { rules: Arc::clone(&self.rules) })
    }

    /// Whether `outer` admits every call that this admits. To learn whether an edit widens
    /// authority, ask whether the new local bound is a subset of the old.
    pub fn subset(&self, outer: &Self, kinds: &Kinds, limits: &Limits) -> Subset {
        algebra::subset(&self.rules, &outer.rules, kinds, limits)
    }

    /// The rules that are proved to add nothing. All of them can be removed together.
    pub fn dead_rules(&self, kinds: &Kinds, limits: &Limits) -> Vec<DeadRule> {
        let dead = algebra::dead_rules(&self.rules, kinds, limits).into_iter();
        dead.map(|(rule, admits_nothing)| DeadRule { rule, admits_nothing }).collect()
    }
}

impl From<Bound> for LocalBound {
    fn from(bound: Bound) -> Self {
        Self { rules: bound.rules, ..Self::default() }
    }
}

/// A `prefix` with no trailing separator, which admits siblings too.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    rule: usize,
    argument: String,
}

impl Warning {
    /// A stable code.
    pub fn code(&self) -> &'static str {
        "bounds.open-prefix"
    }

    /// The rule, counted from 0.
    pub fn rule(&self) -> usize {
        self.rule
    }

    /// The argument.
    pub fn argument(&self) -> &str {
        &self.argument
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "rule {}, argument {}: the prefix does not end in `/`, so it admits siblings, as `/srv/a` \
             admits `/srv/a-secret`; add the `/`, or declare the argument's kind as `text`",
            self.rule,
            Quoted(&self.argument)
        )
    }
}

/// A rule whose removal changes no decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DeadRule {
    rule: usize,
    admits_nothing: bool,
}

impl DeadRule {
    /// The rule, counted from 0.
    pub fn rule(&self) -> usize {
        self.rule
    }

    /// True if no call matches it; false if other rules admit whatever does.
    pub fn admits_nothing(&self) -> bool {
        self.admits_nothing
    }
}
