//! Rules that a person wrote, with the forms that the wire lacks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::{fmt, iter};

use serde_json::Value;
use toolbound_jcs::Node;

use crate::admit::{self, AdmittedCall, Provisional};
use crate::algebra::{self, Subset};
use crate::bound::Bound;
use crate::call::Call;
use crate::chain::Chain;
use crate::cover::{self, cover};
use crate::error::{Error, Problem, Quoted};
use crate::kinds::{ArgumentKind, Kinds};
use crate::limits::Limits;
use crate::operator::Atom;
use crate::parse::RuleParser;
use crate::reading::{Role, Text, has_dot_segment, missing_boundary};
use crate::refusal::Refusal;
use crate::rule::{self, Condition, Others, Rule, Rules};
use crate::shape::{with_root, within};
use crate::source::Source;
use crate::written_rule::WrittenRule;

/// A bound that may also use the forms and members that the wire lacks. Cheap to clone.
///
/// `from`, `max_calls` and `approval` are a rule's *terms*. A rule with terms matches nothing, except
/// in [`assess`](Self::assess) and [`assess_for_hops`](Self::assess_for_hops).
///
/// A rule that constrains an argument, and has no `others`, frees only those others that the tool's
/// schema [frees](crate::ToolSchema::frees). That is the schema in the [`Kinds`] of the call: with
/// none there, all are free.
///
/// The default admits nothing.
#[derive(Debug, Clone, Default)]
pub struct LocalBound {
    pub(crate) rules: Arc<Rules>,
    warnings: Arc<[Warning]>,
}

impl LocalBound {
    /// Reads an array of rules that a person wrote.
    ///
    /// Unless `kinds` says that the argument is text, a pattern with a dot segment is an error, and a
    /// prefix that is an absolute path or a URL ends at a separator, except under `not`. Any other that
    /// does not gets a warning.
    pub fn parse(json: &[u8], kinds: &Kinds, limits: &Limits) -> Result<Self, Error> {
        let parse = |root: Node<'_>| RuleParser::written(limits).rules(Some(root));
        let mut rules = with_root(json, usize::MAX, parse)?;
        let mut warnings = Vec::new();
        for (at, Rule { tool, conditions, .. }) in rules.list.iter_mut().enumerate() {
            for Condition { name, atoms, .. } in conditions {
                let argument = name.as_str();
                if kinds.get(tool, argument) == Some(ArgumentKind::Text) {
                    continue;
                }
                let (mut is_open, style) = (false, kinds.mode(tool, argument).style);
                for atom in atoms {
                    let placed = |why| Error::from(why).in_rule(at).in_argument(argument);
                    if style.on_windows() {
                        check_backslashes(atom).map_err(placed)?;
                    }
                    is_open |= !keep_boundary(atom, limits).map_err(placed)?;
                }
                warnings.extend(is_open.then(|| Warning { rule: at, argument: argument.into() }));
            }
        }
        Ok(Self { rules: Arc::new(rules), warnings: warnings.into() })
    }

    /// As [`parse`](Self::parse), from a `Value`.
    pub fn from_value(rules: &Value, kinds: &Kinds, limits: &Limits) -> Result<Self, Error> {
        Self::parse(rules.to_string().as_bytes(), kinds, limits)
    }

    /// Reads rules that are [settled](Self::settled). As on the wire, a prefix is taken as it
    /// stands, and a rule with no `others` leaves them free.
    pub fn parse_settled(json: &[u8], limits: &Limits) -> Result<Self, Error> {
        let parse = |root: Node<'_>| RuleParser::settled(limits).rules(Some(root));
        with_root(json, limits.chain_bytes, parse).map(|rules| Self::of(rules.list))
    }

    fn of(list: Vec<Rule>) -> Self {
        Self { rules: Arc::new(Rules::new(list)), ..Self::default() }
    }

    /// Admits any call to the named tools.
    pub fn allow_tools(tools: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let tools: BTreeSet<Box<str>> =
            tools.into_iter().map(|tool| tool.as_ref().into()).collect();
        Self::of(tools.into_iter().map(|tool| Rule::new(tool, Vec::new())).collect())
    }

    /// These rules, then those of `others` for the tools that `keeps` and that these do not name.
    #[must_use]
    pub fn with_other_tools(&self, others: &[Bound], keeps: impl Fn(&str) -> bool) -> Self {
        let is_other = |tool: &str| self.rules.for_tool(tool).next().is_none() && keeps(tool);
        let others = others.iter().flat_map(|bound| &bound.rules.list);
        let others = others.filter(|rule| is_other(&rule.tool));
        Self::of(self.rules.list.iter().chain(others).cloned().collect())
    }

    /// The JSON of these rules with what the schemas in `kinds` free written out, so that they mean
    /// the same wherever they go, and whatever a schema later says.
    ///
    /// # Errors
    /// If a rule leaves its other arguments to a schema that `kinds` lacks.
    pub fn settled(&self, kinds: &Kinds) -> Result<String, Error> {
        let mut list = self.rules.list.clone();
        for (at, rule) in list.iter_mut().enumerate() {
            if rule.others != Others::BySchema {
                continue;
            }
            let unstated = || Error::from(Problem::OthersUnstated(rule.tool.to_string()));
            let schema = kinds.schema(&rule.tool).ok_or_else(|| unstated().in_rule(at))?;
            let is_free = |name: &&str| schema.frees(name) && rule.condition(name).is_none();
            let freed = schema.arguments().filter(is_free).map(Box::from);
            let free: BTreeSet<_> = freed.chain(rule.free.iter().cloned()).collect();
            rule.free = free.into_iter().collect();
            rule.others = if schema.lists_none() { Others::Any } else { Others::None };
        }
        Ok(rule::to_json(&list))
    }

    /// The rules, in the order written.
    pub fn rules(&self) -> impl Iterator<Item = WrittenRule<'_>> {
        self.rules.list.iter().map(WrittenRule)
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
        self.admit_with(inbound, iter::empty(), call)
    }

    /// As [`admit`](Self::admit), where `hop_rules` say more than the wire can of the hops at
    /// these positions. A refusal by one of them names its hop.
    #[inline]
    pub fn admit_with<'c, 'a, 'h>(
        &self,
        inbound: Option<&'h Chain>,
        hop_rules: impl Iterator<Item = (usize, &'h Self)> + Clone,
        call: &'c Call<'a>,
    ) -> Result<AdmittedCall<'c, 'a>, Refusal> {
        let more = hop_rules.map(|(at, it)| (at, it.of_hop(at, inbound)));
        admit::admit(inbound.map(Chain::rules_by_hop), more, Some(&self.rules), call)
    }

    /// Checks the `hop_rules` of [`admit_with`](Self::admit_with) alone. `chain` only names the hops.
    pub fn admit_for_hops<'h>(
        hop_rules: impl Iterator<Item = (usize, &'h Self)> + Clone,
        chain: Option<&'h Chain>,
        call: &Call<'_>,
    ) -> Result<(), Refusal> {
        let more = hop_rules.map(|(at, it)| (at, it.of_hop(at, chain)));
        admit::admit(None::<iter::Empty<_>>, more, None, call).map(drop)
    }

    /// As [`admit_with`](Self::admit_with), but a rule with terms may match, and leaves them to be met.
    #[inline]
    pub fn assess<'c, 'a, 'h>(
        &self,
        inbound: Option<&'h Chain>,
        hop_rules: impl Iterator<Item = (usize, &'h Self)> + Clone,
        call: &'c Call<'a>,
    ) -> Result<Provisional<'c, 'a>, Refusal> {
        Self::assess_with(Some(&self.rules), inbound, hop_rules, call)
    }

    /// As [`assess`](Self::assess), for one who has no bound of their own. It checks `chain` too.
    pub fn assess_for_hops<'c, 'a, 'h>(
        hop_rules: impl Iterator<Item = (usize, &'h Self)> + Clone,
        chain: &'h Chain,
        call: &'c Call<'a>,
    ) -> Result<Provisional<'c, 'a>, Refusal> {
        Self::assess_with(None, Some(chain), hop_rules, call)
    }

    #[inline]
    fn assess_with<'c, 'a, 'h>(
        own: Option<&Rules>,
        chain: Option<&'h Chain>,
        hop_rules: impl Iterator<Item = (usize, &'h Self)> + Clone,
        call: &'c Call<'a>,
    ) -> Result<Provisional<'c, 'a>, Refusal> {
        let (more, mut demands) =
            (hop_rules.map(|(at, it)| (at, it.of_hop(at, chain))), Vec::new());
        let hops = chain.map(Chain::rules_by_hop);
        let admitted = admit::assess(hops, more, own, call, Some(&mut demands))?;
        Ok(Provisional { admitted, demands })
    }

    /// What each `from` names, in the order written. A source may come more than once.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.rules().flat_map(WrittenRule::sources)
    }

    /// Whether any rule has terms.
    pub fn has_terms(&self) -> bool {
        self.rules().any(WrittenRule::has_terms)
    }

    /// The same rules with no terms, for comparing values alone.
    #[must_use]
    pub fn without_terms(&self) -> Self {
        match self.has_terms() {
            true => Self::of(self.rules.list.iter().map(Rule::without_terms).collect()),
            false => self.clone(),
        }
    }

    /// The same rules, with the `server` of each `from` that has one replaced.
    pub fn with_source_servers<E>(
        &self,
        mut replace: impl FnMut(&str) -> Result<String, E>,
    ) -> Result<Self, E> {
        let mut list = self.rules.list.clone();
        for rule in &mut list {
            for atom in rule.conditions.iter_mut().flat_map(|it| &mut it.atoms) {
                if let Atom::From(source) = &**atom
                    && let Some(server) = source.server()
                {
                    *atom = Arc::new(Atom::From(source.on_server(&replace(server)?)));
                }
            }
            rule.identify();
        }
        Ok(Self { warnings: Arc::clone(&self.warnings), ..Self::of(list) })
    }

    /// The same rules, where no refusal shows the constraint of an argument that `is_secret` picks
    /// by its rule's position and its name.
    #[must_use]
    pub fn with_secrets(&self, is_secret: impl Fn(usize, &str) -> bool) -> Self {
        let mut list = self.rules.list.clone();
        for (at, rule) in list.iter_mut().enumerate() {
            rule.conditions
                .iter_mut()
                .for_each(|it| it.is_secret |= is_secret(at, it.name.as_str()));
        }
        Self { warnings: Arc::clone(&self.warnings), ..Self::of(list) }
    }

    fn of_hop<'h>(&'h self, at: usize, chain: Option<&'h Chain>) -> (&'h str, &'h Rules) {
        let hop = chain.and_then(|chain| chain.hops().get(at));
        (hop.map_or("", |it| it.component()), &self.rules)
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
        kinds: &Kinds,
    ) -> Vec<&'n str> {
        let rules = || self.rules.for_tool(tool).map(|(_, rule)| WrittenRule(rule));
        let is_free = |name: &&str| rules().any(|rule| rule.frees(name, kinds.schema(tool)));
        arguments.into_iter().filter(is_free).collect()
    }

    /// Whether the wire can say all of it, so that its [`cover`](Self::cover) admits no more.
    pub fn is_wire(&self) -> bool {
        self.rules.list.iter().all(Rule::is_wire)
    }

    /// The [cover](Self::cover) of just the rules that the wire can say in full.
    pub fn wire_part(&self) -> Bound {
        let is_carried = |rule: &&Rule| {
            !WrittenRule(rule).needs_link()
                && (rule.conditions.is_empty() || !WrittenRule(rule).follows_schema())
                && rule.conditions.iter().all(|it| it.local_form().is_none())
        };
        Self::of(self.rules.list.iter().filter(is_carried).cloned().collect()).cover()
    }

    /// The tightest wire bound that admits every call that this does.
    pub fn cover(&self) -> Bound {
        let mut budget = cover::budget();
        let cover = |rule: &Rule| {
            let required = rule.conditions.iter().filter(|it| it.local_form().is_none());
            let on_wire =
                required.map(|it| Condition { atoms: cover(&it.atoms, &mut budget), ..it.clone() });
            Rule::new(rule.tool.clone(), on_wire.filter(|it| !it.atoms.is_empty()).collect())
        };
        Bound::new(Rules::new(self.rules.list.iter().map(cover).collect()))
    }

    /// Whether `outer` admits every call that this admits. To learn whether an edit widens
    /// authority, ask whether the new local bound is a subset of the old.
    ///
    /// Terms count: a yes needs them to be no looser. A witness differs in its values, though, so
    /// looser terms alone give [`Subset::Undecided`].
    pub fn subset(&self, outer: &Self, kinds: &Kinds, limits: &Limits) -> Subset {
        match algebra::spelt_out([&self.rules, &outer.rules], kinds) {
            Some([inner, outer]) => algebra::subset(&inner, &outer, kinds, limits),
            None => Subset::Undecided,
        }
    }

    /// A tool whose schema `kinds` lacks, and which some schema might let this admit more of than
    /// `outer`, though it is a [`subset`](Self::subset) while there is none.
    pub fn hinges_on_schema<'o>(
        &self,
        outer: &'o Self,
        kinds: &Kinds,
        limits: &Limits,
    ) -> Option<&'o str> {
        let unsettled = outer.rules().filter(|rule| rule.follows_schema()).map(WrittenRule::tool);
        unsettled.collect::<BTreeSet<_>>().into_iter().find(|tool| {
            kinds.schema(tool).is_none()
                && !algebra::within_under_any_schema(&self.rules, &outer.rules, tool, kinds, limits)
        })
    }

    /// The rules that are proved to add nothing. All of them can be removed together.
    pub fn dead_rules(&self, kinds: &Kinds, limits: &Limits) -> Vec<DeadRule> {
        let Some([rules]) = algebra::spelt_out([&self.rules], kinds) else { return Vec::new() };
        let dead = algebra::dead_rules(&rules, kinds, limits).into_iter();
        dead.map(|(rule, admits_nothing)| DeadRule { rule, admits_nothing }).collect()
    }
}

/// A backslash that was meant as a separator makes a glob match nothing, and a `not` refuse nothing.
fn check_backslashes(atom: &Arc<Atom>) -> Result<(), Problem> {
    let is_mistaken = |it: &Arc<Atom>| matches!(&**it, Atom::Glob(it) if it.escapes_a_name());
    match atom.denied().iter().chain([atom]).any(is_mistaken) {
        true => Err(Problem::Glob(
            "a backslash escapes what follows it, so write a Windows path with `/`, and a literal `*` as `[*]`",
        )),
        false => Ok(()),
    }
}

/// Ends a written prefix at a separator, if it is an absolute path or a URL. False if it stays open.
fn keep_boundary(atom: &mut Arc<Atom>, limits: &Limits) -> Result<bool, Problem> {
    // Under `not` a prefix stays open, since that refuses more.
    if atom.denied().iter().chain([&*atom]).filter_map(|it| it.pattern()).any(has_dot_segment) {
        return Err(Problem::DotSegment);
    }
    let Atom::Prefix(prefix) = &**atom else { return Ok(true) };
    let Some(separator) = missing_boundary(prefix.raw()) else {
        return Ok(prefix.raw().ends_with(['/', '\\']));
    };
    let closed = format!("{}{separator}", prefix.raw());
    within("pattern_bytes", closed.len(), limits.pattern_bytes)?;
    *atom = Arc::new(Atom::Prefix(Text::new(closed.into(), Role::Prefix)));
    Ok(true)
}

impl From<Bound> for LocalBound {
    fn from(bound: Bound) -> Self {
        Self { rules: bound.rules, ..Self::default() }
    }
}

/// A `prefix` that is no absolute path or URL and has no trailing separator, so it admits siblings too.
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
            "rule {}, argument {}: the prefix does not end in `/`, so it admits siblings, as `acme/app` \
             admits `acme/app-secret`; add the `/`, or write a glob if any such name is meant",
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
