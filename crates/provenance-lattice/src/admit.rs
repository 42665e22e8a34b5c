//! The decision, hop by hop, and its explanation.

use crate::call::Call;
use crate::constraint::{Fit, Miss, holds};
use crate::demand::{Demand, RuleTerms};
use crate::hint;
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::{Budget, Spent};
use crate::reading::looks_like_path;
use crate::refusal::{Cause, Nearest, Refusal};
use crate::rule::{Condition, Others, Rule, Rules};

/// Proof that a call was admitted. Only admission makes one.
#[derive(Debug, Clone, Copy)]
pub struct AdmittedCall<'c, 'a> {
    call: &'c Call<'a>,
    rule: Option<usize>,
}

impl<'c, 'a> AdmittedCall<'c, 'a> {
    /// The call.
    pub fn call(&self) -> &'c Call<'a> {
        self.call
    }

    /// The first rule of the local or lone bound that matched. `None` if only a chain was asked.
    pub fn rule(&self) -> Option<usize> {
        self.rule
    }
}

/// A call whose values every bound admits. It is admitted once its demands are met.
#[derive(Debug)]
#[must_use]
pub struct Provisional<'c, 'a> {
    pub(crate) admitted: AdmittedCall<'c, 'a>,
    pub(crate) demands: Vec<Demand>,
}

impl<'c, 'a> Provisional<'c, 'a> {
    /// One for each bound in which only rules with terms match: the hops' first, and then the
    /// guard's own. Usually there are none.
    pub fn demands(&self) -> &[Demand] {
        &self.demands
    }

    /// The demands, to meet later. They borrow nothing.
    pub fn into_demands(self) -> Vec<Demand> {
        self.demands
    }

    /// Admits the call if `meet` meets one option of every demand. With no demands it is not run.
    pub fn admit_if<E>(
        self,
        meet: impl FnOnce(&[Demand]) -> Result<(), E>,
    ) -> Result<AdmittedCall<'c, 'a>, E> {
        if !self.demands.is_empty() {
            meet(&self.demands)?;
        }
        Ok(self.admitted)
    }
}

/// How far a decision looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// At the call's text alone.
    Lexical,
    /// Also at where its paths lead, if the call has a resolver.
    Resolved,
}

/// Checks each hop of `chain`, given as its component and its rules, then `more` rules of the hops at
/// those positions, then `own`. Callers give at least one. All draw on one budget.
#[inline]
pub(crate) fn admit<'c, 'a, 'h>(
    chain: Option<impl ExactSizeIterator<Item = (&'h str, &'h Rules)> + Clone>,
    more: impl Iterator<Item = (usize, (&'h str, &'h Rules))> + Clone,
    own: Option<&Rules>,
    call: &'c Call<'a>,
) -> Result<AdmittedCall<'c, 'a>, Refusal> {
    assess(chain, more, own, call, None)
}

/// As [`admit`]. With `demands` to fill, a rule with terms may match too.
#[inline]
pub(crate) fn assess<'c, 'a, 'h>(
    chain: Option<impl ExactSizeIterator<Item = (&'h str, &'h Rules)> + Clone>,
    more: impl Iterator<Item = (usize, (&'h str, &'h Rules))> + Clone,
    own: Option<&Rules>,
    call: &'c Call<'a>,
    mut demands: Option<&mut Vec<Demand>>,
) -> Result<AdmittedCall<'c, 'a>, Refusal> {
    if !call.well_formed {
        return Err(Refusal::new(call.tool(), Cause::BadArguments));
    }
    if chain.as_ref().is_some_and(|hops| hops.len() == 0) {
        return Err(Refusal::new(call.tool(), Cause::EmptyChain));
    }
    call.budgeted(|budget| {
        // The text comes first, so that no caller can have a path looked up that some bound refuses.
        let mut depth = Depth::Lexical;
        loop {
            demands.iter_mut().for_each(|demands| demands.clear());
            let mut decide =
                |rules, hop, position| match first_match(rules, call, depth, false, budget) {
                    Ok(Some((at, _))) => Ok(at),
                    Ok(None) => {
                        let demand = Demand { hop, position, options: Vec::new() };
                        on_terms(
                            rules,
                            call,
                            depth,
                            budget,
                            demands.as_deref_mut().zip(Some(demand)),
                        )
                    }
                    Err(Spent) => Err(Refusal::new(call.tool(), Cause::OverBudget)),
                };
            for (at, (component, rules)) in chain.clone().into_iter().flatten().enumerate() {
                decide(rules, Some(at), None).map_err(|it| it.at(at, component))?;
            }
            for (position, (at, (component, rules))) in more.clone().enumerate() {
                decide(rules, Some(at), Some(position)).map_err(|it| it.at(at, component))?;
            }
            let rule = own.map(|rules| decide(rules, None, None)).transpose()?;
            if depth == Depth::Resolved || !call.has_local_path() {
                return Ok(AdmittedCall { call, rule });
            }
            // A later hop is its holder's to write, so it chooses no share.
            let first = chain.clone().into_iter().flatten().take(1).map(|(_, rules)| rules);
            let linked = more.clone().filter(|(at, _)| *at == 0).map(|(_, (_, rules))| rules);
            for rules in first.chain(linked).filter(|_| call.trusts_first_hop) {
                rules.for_tool(call.tool()).for_each(|(_, it)| call.trust_shares_of(it, budget));
            }
            if let Some(rules) = own {
                rules.for_tool(call.tool()).for_each(|(_, it)| call.trust_shares_of(it, budget));
            }
            depth = Depth::Resolved;
        }
    })
}

/// For a bound in which no rule without terms matches. Gives the first rule that does.
#[cold]
fn on_terms(
    rules: &Rules,
    call: &Call<'_>,
    depth: Depth,
    budget: &mut Budget,
    demands: Option<(&mut Vec<Demand>, Demand)>,
) -> Result<usize, Refusal> {
    let refused = |cause| Refusal::new(call.tool(), cause);
    let spent = |Spent| refused(Cause::OverBudget);
    let mut options = Vec::new();
    for (at, rule) in rules.for_tool(call.tool()) {
        let Some(terms) = &rule.terms else { continue };
        if matches(rule, call, depth, budget).map_err(spent)? {
            if demands.is_none() {
                return Err(refused(Cause::Terms(at)));
            }
            let option = RuleTerms::of(at, rule, terms, call, budget).map_err(spent)?;
            if option.asks_nothing() {
                return Ok(at);
            }
            options.push(option);
        }
    }
    let Some(((demands, demand), first)) = demands.zip(options.first().map(RuleTerms::rule)) else {
        return Err(refused(explain(rules, call, depth, budget)));
    };
    demands.push(Demand { options, ..demand });
    Ok(first)
}

/// A rule with terms is passed over, unless they are `taken_as_met`.
#[inline]
pub(crate) fn first_match<'r>(
    rules: &'r Rules,
    call: &Call<'_>,
    depth: Depth,
    taken_as_met: bool,
    budget: &mut Budget,
) -> Result<Option<(usize, &'r Rule)>, Spent> {
    for (at, rule) in rules.for_tool(call.tool()) {
        if (taken_as_met || rule.terms.is_none()) && matches(rule, call, depth, budget)? {
            return Ok(Some((at, rule)));
        }
    }
    Ok(None)
}

#[inline]
fn matches(rule: &Rule, call: &Call<'_>, depth: Depth, budget: &mut Budget) -> Result<bool, Spent> {
    Ok(holds(rule.conditions.iter().try_for_each(|it| check(it, call, depth, budget)))?
        && (rule.others == Others::Any || call.unnamed(rule, budget)?.is_none()))
}

#[inline]
fn check(condition: &Condition, call: &Call<'_>, depth: Depth, budget: &mut Budget) -> Fit {
    call.check(condition, budget)?;
    if depth == Depth::Resolved { call.check_links(condition, budget) } else { Ok(()) }
}

/// The nearest rule fails on the fewest arguments and, among those, gets furthest on one.
/// Finding it draws on the decision's budget, so a refusal costs no more than an admission may.
#[cold]
fn explain(rules: &Rules, call: &Call<'_>, depth: Depth, budget: &mut Budget) -> Cause {
    let nearest = rules.for_tool(call.tool()).filter_map(|(at, rule)| {
        let unnamed = call.unnamed(rule, budget).ok().flatten();
        let mut misses = (rule.conditions.iter())
            .filter_map(|it| Some((it.name.as_str(), check(it, call, depth, budget).err()?)))
            .chain(unnamed.map(|name| (name, Miss::Unnamed)));
        let (name, miss) = misses.next()?;
        Some(((miss == Miss::Spent, misses.count(), distance(miss)), at, rule, name, miss))
    });
    let Some((_, at, rule, name, miss)) = nearest.min_by_key(|(rank, ..)| *rank) else {
        return Cause::NoRule(hint::tools(rules));
    };
    let is_lexical = !matches!(miss, Miss::LeadsOut | Miss::LeadsIn | Miss::Unresolved);
    let condition = rule.condition(name).filter(|_| is_lexical && miss != Miss::Reparsed);
    let lifted_by = condition.and_then(|condition| lifting_kind(condition, call, budget));
    let admitted = match miss {
        Miss::Unnamed => hint::arguments(rule, call.schema()),
        Miss::Ambiguous | Miss::Spent => None,
        _ => rule.condition(name).and_then(hint::constraint),
    };
    Cause::Rule(Nearest { rule: at, argument: name.to_owned(), miss, lifted_by, admitted })
}

fn distance(miss: Miss) -> u8 {
    match miss {
        Miss::Ambiguous | Miss::LeadsOut | Miss::LeadsIn | Miss::Unresolved => 0,
        Miss::Unnamed => 1,
        Miss::Unreadable(..) | Miss::Unanchored | Miss::Reparsed => 2,
        Miss::Outside(_, Some(slot)) if !slot.is_text() => 3,
        Miss::Outside(..) => 4,
        Miss::NotString | Miss::NotArray | Miss::NotNumber | Miss::NotScalar => 5,
        Miss::OtherType | Miss::Present => 5,
        Miss::Missing | Miss::Spent => 6,
    }
}

/// The strictest kind under which an undeclared argument would pass.
///
/// `text` checks no `..`, so it is never offered for what looks like a path.
fn lifting_kind(
    condition: &Condition,
    call: &Call<'_>,
    budget: &mut Budget,
) -> Option<ArgumentKind> {
    let argument = call.find(condition).ok()??;
    let mode = Some(call.mode(argument)).filter(|mode| mode.kind.is_none())?;
    // Under `not`, a kind takes readings away, and with them what it refuses.
    if condition.atoms.iter().any(|atom| !atom.denied().is_empty()) {
        return None;
    }
    let mut patterns = condition.atoms.iter().filter_map(|atom| atom.pattern());
    let is_path = patterns.any(|pattern| pattern.raw().contains(['/', '\\']))
        || argument.strings(condition).any(|text| looks_like_path(&text));
    let text = (!is_path).then_some(ArgumentKind::Text);
    ([ArgumentKind::Uri, ArgumentKind::Path].into_iter().chain(text)).find(|&kind| {
        call.check_as(argument, condition, Mode { kind: Some(kind), ..mode }, budget).is_ok()
    })
}
