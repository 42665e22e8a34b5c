//! The decision, hop by hop, and its explanation.

use crate::call::Call;
use crate::constraint::{Miss, holds};
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::{Budget, Spent};
use crate::refusal::{Cause, Nearest, Refusal};
use crate::rule::{Condition, Rule, Rules};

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

/// Checks each hop of `chain`, given as its component and its rules, then `own`. Callers give at least one.
#[inline]
pub(crate) fn admit<'c, 'a, 'h>(
    chain: Option<impl ExactSizeIterator<Item = (&'h str, &'h Rules)>>,
    own: Option<&Rules>,
    call: &'c Call<'a>,
) -> Result<AdmittedCall<'c, 'a>, Refusal> {
    if !call.well_formed {
        return Err(Refusal::new(call.tool(), Cause::BadArguments));
    }
    if chain.as_ref().is_some_and(|hops| hops.len() == 0) {
        return Err(Refusal::new(call.tool(), Cause::EmptyChain));
    }
    call.budgeted(|budget| {
        for (at, (component, rules)) in chain.into_iter().flatten().enumerate() {
            decide(rules, call, budget).map_err(|refusal| refusal.at(at, component))?;
        }
        let rule = own.map(|rules| decide(rules, call, budget)).transpose()?;
        Ok(AdmittedCall { call, rule })
    })
}

#[inline]
fn decide(rules: &Rules, call: &Call<'_>, budget: &mut Budget) -> Result<usize, Refusal> {
    match first_match(rules, call, budget) {
        Ok(Some((at, _))) => Ok(at),
        Ok(None) => Err(Refusal::new(call.tool(), explain(rules, call, budget))),
        Err(Spent) => Err(Refusal::new(call.tool(), Cause::OverBudget)),
    }
}

#[inline]
pub(crate) fn first_match<'r>(
    rules: &'r Rules,
    call: &Call<'_>,
    budget: &mut Budget,
) -> Result<Option<(usize, &'r Rule)>, Spent> {
    for (at, rule) in rules.for_tool(call.tool()) {
        if holds(rule.conditions.iter().try_for_each(|condition| call.check(condition, budget)))? {
            return Ok(Some((at, rule)));
        }
    }
    Ok(None)
}

/// The nearest rule fails on the fewest arguments and, among those, gets furthest on one.
/// Finding it draws on the decision's budget, so a refusal costs no more than an admission may.
#[cold]
fn explain(rules: &Rules, call: &Call<'_>, budget: &mut Budget) -> Cause {
    let nearest = rules.for_tool(call.tool()).filter_map(|(at, rule)| {
        let mut misses = (rule.conditions.iter())
            .filter_map(|condition| Some((condition, call.check(condition, budget).err()?)));
        let (condition, miss) = misses.next()?;
        Some(((miss == Miss::Spent, misses.count(), distance(miss)), at, condition, miss))
    });
    let Some((_, rule, condition, miss)) = nearest.min_by_key(|(rank, ..)| *rank) else {
        return Cause::NoRule;
    };
    let lifted_by = lifting_kind(condition, call, budget);
    Cause::Rule(Nearest { rule, argument: condition.name.as_str().to_owned(), miss, lifted_by })
}

fn distance(miss: Miss) -> u8 {
    match miss {
        Miss::Ambiguous => 0,
        Miss::Unreadable(..) => 1,
        Miss::Outside(_, Some(slot)) if !slot.is_text() => 2,
        Miss::Outside(..) => 3,
        Miss::NotString | Miss::NotArray | Miss::Present => 4,
        Miss::Missing | Miss::Spent => 5,
    }
}

/// The strictest kind under which an undeclared argument would pass.
fn lifting_kind(
    condition: &Condition,
    call: &Call<'_>,
    budget: &mut Budget,
) -> Option<ArgumentKind> {
    let argument = call.find(condition).ok()??;
    let mode = Some(call.mode(argument)).filter(|mode| mode.kind.is_none())?;
    [ArgumentKind::Uri, ArgumentKind::Path, ArgumentKind::Text]
        .into_iter()
        .find(|&kind| argument.check(condition, Mode { kind: Some(kind), ..mode }, budget).is_ok())
}
