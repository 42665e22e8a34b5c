//! The bound that a guard puts in its own hop.

use std::borrow::Cow;
use std::sync::Arc;

use crate::admit::{AdmittedCall, Depth, Provisional, first_match};
use crate::algebra;
use crate::call::Call;
use crate::chain::Chain;
use crate::constraint::{Member, Set};
use crate::cover::{self, cover};
use crate::limits::{Budget, Limits};
use crate::local_bound::LocalBound;
use crate::operator::{Atom, Atoms};
use crate::rule::{self, Condition, Presence, Rule, Rules};

/// Room left in a chain for the hop's own framing and component.
const HOP_OVERHEAD: usize = 256;

const NOTHING: &str = "[]";

/// What a guard confers, given its local bound and the chain that it received.
///
/// It never exceeds that chain, under any kind or folding. It is the local bound itself where that is
/// provably within the chain, and else their meet. Making one does the costly work, so keep it
/// for as long as the local bound and the chain stay the same.
#[derive(Debug, Clone)]
pub struct Conferral {
    own: LocalBound,
    /// A second local bound that it stays within.
    also: Option<LocalBound>,
    inbound: Option<Chain>,
    /// The JSON for the rules that do not depend on the call, and how many there are.
    /// `None` if that is past a limit.
    shared: Option<(Arc<str>, usize)>,
    /// Some rule uses `each` or `optional`.
    varies: bool,
    /// What the hop may take.
    room: Limits,
}

impl Conferral {
    /// Works out all that does not depend on a call. Without `inbound`, the guard originates.
    pub fn new(own: &LocalBound, inbound: Option<&Chain>, limits: &Limits) -> Self {
        Self::within(own, None, inbound, limits)
    }

    /// As [`new`](Self::new), for a guard that holds each call to `also` too, and confers the meet.
    pub fn within(
        own: &LocalBound,
        also: Option<&LocalBound>,
        inbound: Option<&Chain>,
        limits: &Limits,
    ) -> Self {
        let used = inbound.map_or(0, |chain| chain.bytes) + HOP_OVERHEAD;
        let room =
            Limits { chain_bytes: limits.chain_bytes.saturating_sub(used), ..limits.clone() };
        let shared = narrow(&fixed_part(own), also.map(fixed_part).as_deref(), inbound, &room);
        let varies = also.into_iter().chain([own]).flat_map(|it| &it.rules.list).any(Rule::varies);
        Self {
            own: own.clone(),
            also: also.cloned(),
            inbound: inbound.cloned(),
            shared,
            varies,
            room,
        }
    }

    /// The JSON of the bound, if it is the same for every call.
    pub fn fixed(&self) -> Option<&str> {
        self.shared.as_ref().filter(|_| !self.varies).map(|(json, _)| &**json)
    }

    /// The JSON of the bound for a call that this local bound and chain admitted. It admits that call.
    ///
    /// It is borrowed when it holds nothing particular to the call. If the meet is past its
    /// budget, it is the meet of just the rules that admitted the call.
    pub fn bound_for(&self, admitted: &AdmittedCall<'_, '_>) -> Cow<'_, str> {
        if let Some(json) = self.fixed() {
            return json.into();
        }
        self.particular(admitted.call()).unwrap_or(NOTHING.into())
    }

    /// As [`bound_for`](Self::bound_for), for a caller that meets the demands as its last step.
    pub fn bound_for_provisional(&self, call: &Provisional<'_, '_>) -> Cow<'_, str> {
        self.bound_for(&call.admitted)
    }

    /// The JSON of the bound for a refused call that audit mode forwards all the same.
    pub fn bound_for_refused(&self) -> &str {
        self.shared.as_ref().map_or(NOTHING, |(json, _)| json)
    }

    /// The rules are matched again, so a proof from some other local bound can confer nothing extra.
    fn particular(&self, call: &Call<'_>) -> Option<Cow<'_, str>> {
        let matching = |rules| {
            call.budgeted(|budget| first_match(rules, call, Depth::Resolved, true, budget)).ok()?
        };
        let (_, rule) = matching(&self.own.rules)?;
        let second = match &self.also {
            Some(also) => Some(matching(&also.rules)?.1),
            None => None,
        };
        let matched = || [rule].into_iter().chain(second);
        if let Some((shared, _)) = self.shared.as_ref().filter(|_| !matched().any(Rule::varies)) {
            return Some(Cow::Borrowed(shared));
        }
        let on_wire = |rule| to_wire(rule, Some(call), &mut cover::budget()).map(Cow::Owned);
        let mut parts = matched().map(on_wire).collect::<Option<Vec<_>>>()?;
        if let Some(chain) = &self.inbound {
            chain.hops().first()?;
            for hop in chain.hops() {
                parts.push(Cow::Borrowed(matching(&hop.bound().rules)?.1));
            }
        }
        let mut json = rule::to_json([&algebra::conjoin(&parts, self.room.conferral_steps)?]);
        if let Some((shared, count @ 1..)) = &self.shared
            && *count < self.room.rules
            && shared.len() + json.len() <= self.room.chain_bytes
        {
            json = [shared.strip_suffix(']')?, ",", json.strip_prefix('[')?].concat();
        }
        Some(json.into())
    }
}

/// The wire form of the rules that have the same one for every call.
fn fixed_part(bound: &LocalBound) -> Arc<Rules> {
    let convert = || {
        let (fixed, mut budget) =
            (bound.rules.list.iter().filter(|it| !it.varies()), cover::budget());
        Arc::new(Rules::new(fixed.filter_map(|rule| to_wire(rule, None, &mut budget)).collect()))
    };
    let part = bound.rules.fixed_part.get_or_init(|| (!bound.is_wire()).then(convert));
    Arc::clone(part.as_ref().unwrap_or(&bound.rules))
}

/// `own` if it is within `also` and the chain, else their meet.
fn narrow(
    own: &Rules,
    also: Option<&Rules>,
    inbound: Option<&Chain>,
    room: &Limits,
) -> Option<(Arc<str>, usize)> {
    let earlier = inbound.map_or(&[][..], Chain::hops);
    let hops = || also.into_iter().chain(earlier.iter().map(|hop| &*hop.bound().rules));
    if inbound.is_some() && earlier.is_empty() {
        return Some((NOTHING.into(), 0));
    }
    let met;
    let rules = if algebra::always_within(own, hops(), room.conferral_steps) {
        own
    } else {
        met = algebra::meet(own, hops(), room, room.conferral_steps).ok()?;
        &met
    };
    let json = (rules.list.len() <= room.rules).then(|| rule::to_json(&rules.list))?;
    (json.len() <= room.chain_bytes).then(|| (json.into(), rules.list.len()))
}

/// A rule as the wire can say it. `call` is needed for `each` and `optional`.
fn to_wire(rule: &Rule, call: Option<&Call<'_>>, budget: &mut Budget) -> Option<Rule> {
    let mut conditions = Vec::new();
    for condition in &rule.conditions {
        let atoms = match condition.presence {
            Presence::Absent => continue,
            Presence::Required if !condition.each => cover(&condition.atoms, budget),
            _ => match call?.find(condition).ok()? {
                None => continue,
                Some(array) if condition.each => {
                    let exactly = Set::new(vec![Member::new(array.json)?], true);
                    Atoms::from_iter([Arc::new(Atom::Set(exactly))])
                }
                Some(_) => cover(&condition.atoms, budget),
            },
        };
        if !atoms.is_empty() {
            conditions.push(Condition::new(condition.name.clone(), Presence::Required, atoms));
        }
    }
    Some(Rule::new(rule.tool.clone(), conditions))
}
