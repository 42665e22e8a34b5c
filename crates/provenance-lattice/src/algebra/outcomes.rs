//! For one argument: which outer rules can a value satisfy, given that it satisfies the inner one?
//!
//! The answer errs low. Every admitted value satisfies at least the rules of some reported mask,
//! so a proof built on the masks is sound. A mask that no value has only costs a proof.

use std::collections::HashMap;
use std::sync::Arc;

use super::automaton::{Leaf, Search, question, search};
use super::implication::Prover;
use super::{Least, Mask};
use crate::constraint::{Subject, holds};
use crate::doubt::is_cleared;
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::Spent;
use crate::negation::{follows_equality, refusal_carries};
use crate::operator::{Atom, Atoms};
use crate::reading::{HOLE, Slot, Windows, windows};
use crate::rule::{Condition, Presence};

/// What each outer rule asks of the argument, if anything.
pub(super) type Outer<'r> = [Option<&'r Condition>];

#[derive(Default)]
pub(super) struct Outcomes {
    pub(super) masks: Least<()>,
    /// JSON for members of the inner set.
    pub(super) members: Vec<String>,
    /// Strings that pass the inner patterns under some one reading.
    pub(super) strings: Vec<String>,
}

pub(super) fn outcomes(
    inner: Option<&Condition>,
    outer: &Outer<'_>,
    mode: Mode,
    prover: &mut Prover,
) -> Result<Outcomes, Spent> {
    prover.budget.spend(4 + outer.len())?;
    let rules_where =
        |holds: &dyn Fn(&Condition) -> bool| Mask::of(outer.iter().map(|c| c.is_none_or(holds)));
    let Some(inner) = inner else {
        return Ok(Outcomes {
            masks: Least::one(rules_where(&|_| false), ()),
            ..Outcomes::default()
        });
    };
    let mut outcomes = Outcomes::default();
    if inner.presence != Presence::Absent {
        // Only a condition of the same form can be shown to hold of the value.
        let comparable = |c: &Condition| c.presence != Presence::Absent && c.each == inner.each;
        let tests: Vec<Option<&[Arc<Atom>]>> = (outer.iter())
            .map(|c| c.map_or(Some(&[][..]), |c| comparable(c).then_some(&c.atoms)))
            .collect();
        outcomes = of_values(&inner.atoms, &tests, mode, prover)?;
        if inner.each {
            // One array can hold every element at once.
            let all =
                outcomes.masks.masks().fold(rules_where(&comparable), |all, mask| all.and(mask));
            outcomes.masks = Least::one(all, ());
        }
    }
    if inner.presence != Presence::Required {
        outcomes.masks.insert(when_absent(outer), (), &mut prover.budget)?;
    }
    Ok(outcomes)
}

/// The outer rules that let the argument be left out.
pub(super) fn when_absent(outer: &Outer<'_>) -> Mask {
    Mask::of(outer.iter().map(|c| c.is_none_or(|c| c.presence != Presence::Required)))
}

/// A test is a conjunction, or `None` for one that is taken to fail.
fn of_values(
    inner: &[Arc<Atom>],
    tests: &[Option<&[Arc<Atom>]>],
    mode: Mode,
    prover: &mut Prover,
) -> Result<Outcomes, Spent> {
    let all = || inner.iter().chain(tests.iter().flatten().copied().flatten());
    prover.budget.spend(all().count() / 4)?;
    if all().all(|atom| atom.is_wire()) {
        return of_checkable(inner, tests, mode, prover);
    }
    // What is proved need not be tested, and only a set's members can be tested against the rest.
    let has_set = inner.iter().any(|atom| matches!(**atom, Atom::Set(_)));
    let patterns: Atoms = inner.iter().filter(|atom| atom.pattern().is_some()).cloned().collect();
    let is_testable = |atom: &Arc<Atom>| match has_set {
        true if matches!(**atom, Atom::Not(_)) => follows_equality(mode),
        true => !matches!(**atom, Atom::From(_)),
        false => atom.is_wire() && !patterns.is_empty(),
    };
    let mut left = Vec::new();
    for test in tests {
        let mut is_possible = test.is_some();
        let atoms = test.unwrap_or_default();
        for atom in atoms.iter().filter(|atom| !is_testable(atom)) {
            is_possible = is_possible && prover.follows(atom, inner)?;
        }
        left.push(
            is_possible.then(|| atoms.iter().filter(|it| is_testable(it)).cloned().collect()),
        );
    }
    let tests: Vec<_> = left.iter().map(|test: &Option<Atoms>| test.as_deref()).collect();
    if has_set || !patterns.is_empty() {
        return of_checkable(if has_set { inner } else { &patterns }, &tests, mode, prover);
    }
    let masks = Least::one(Mask::of(tests.iter().map(Option::is_some)), ());
    Ok(Outcomes { masks, ..Outcomes::default() })
}

/// `inner` has a set, or else it has only patterns and the tests are for the wire.
fn of_checkable(
    inner: &[Arc<Atom>],
    tests: &[Option<&[Arc<Atom>]>],
    mode: Mode,
    prover: &mut Prover,
) -> Result<Outcomes, Spent> {
    let sets = inner.iter().filter_map(|atom| match &**atom {
        Atom::Set(set) => Some(set),
        _ => None,
    });
    let Some(set) = sets.min_by_key(|set| set.members.len()) else {
        return of_patterns_in_each_style(inner, tests, mode, prover);
    };
    let budget = &mut prover.budget;
    let mut least = Least::default();
    for member in &set.members {
        let mut telling = inner.iter().filter(|it| refusal_carries(it, &member.subject, mode));
        if holds(telling.try_for_each(|it| it.check(&member.subject, mode, budget)))? {
            budget.spend(tests.len())?;
            let mut passes = |atoms: &[Arc<Atom>]| {
                holds(atoms.iter().try_for_each(|it| it.check(&member.subject, mode, budget)))
            };
            let bits = tests.iter().map(|test| test.map_or(Ok(false), &mut passes));
            least.insert(Mask::of(bits.collect::<Result<Vec<_>, _>>()?), member, budget)?;
        }
    }
    let mut outcomes = Outcomes::default();
    for (mask, member) in least.0 {
        budget.spend(member.subject.len())?;
        let mut json = String::new();
        member.write(&mut json);
        outcomes.members.push(json);
        outcomes.masks.0.push((mask, ()));
    }
    Ok(outcomes)
}

/// The outer tests' atoms as leaves. An atom holds if any leaf in its range does.
struct Leaves<'a> {
    list: Vec<Leaf<'a>>,
    ranges: HashMap<usize, std::ops::Range<usize>>,
}

impl<'a> Leaves<'a> {
    fn of(tests: &[Option<&'a [Arc<Atom>]>], prover: &mut Prover) -> Result<Self, Spent> {
        let mut leaves = Self { list: Vec::new(), ranges: HashMap::new() };
        for atom in tests.iter().flatten().copied().flatten() {
            let start = leaves.list.len();
            match &**atom {
                Atom::Set(set) => {
                    prover.budget.spend(4 + 4 * set.members.len())?;
                    leaves.list.extend(set.members.iter().filter_map(
                        |member| match &member.subject {
                            Subject::String(text) => Some(Leaf::Exactly(text)),
                            _ => None,
                        },
                    ));
                }
                pattern => leaves.list.push(Leaf::Pattern(pattern)),
            }
            leaves.ranges.insert(Arc::as_ptr(atom).addr(), start..leaves.list.len());
        }
        Ok(leaves)
    }

    fn satisfy(&self, atoms: &[Arc<Atom>], mask: &Mask) -> bool {
        let range = |atom: &Arc<Atom>| {
            self.ranges.get(&Arc::as_ptr(atom).addr()).cloned().unwrap_or_default()
        };
        atoms.iter().all(|atom| range(atom).any(|at| mask.has(at)))
    }
}

/// On Windows the value picks the style, so the outcomes are those of each that it can pick.
fn of_patterns_in_each_style(
    inner: &[Arc<Atom>],
    tests: &[Option<&[Arc<Atom>]>],
    mode: Mode,
    prover: &mut Prover,
) -> Result<Outcomes, Spent> {
    let needs_volume = |atom: &Arc<Atom>| {
        let form = Leaf::Pattern(atom).form(Slot::first(mode.kind), mode.style);
        form.and_then(|it| it.split(HOLE).next()).is_some_and(windows::has_volume)
    };
    let mut tests = tests.to_vec();
    if mode.style.on_windows() {
        for test in &mut tests {
            prover.budget.spend(test.map_or(0, <[_]>::len) * inner.len())?;
            let is_sure = |atom: &Arc<Atom>| inner.iter().any(|it| is_cleared(atom, it));
            *test = test.filter(|atoms| atoms.iter().all(is_sure));
        }
    }
    let mut all = Outcomes::default();
    for style in mode.styles() {
        if style.windows == Windows::Maybe && inner.iter().any(needs_volume) {
            continue;
        }
        let found = of_patterns(inner, &tests, Mode { style, ..mode }, prover)?;
        all.strings.extend(found.strings);
        for (mask, ()) in found.masks.0 {
            all.masks.insert(mask, (), &mut prover.budget)?;
        }
    }
    Ok(all)
}

/// A leaf holds if it holds under every reading. The readings of one value are treated as
/// unrelated strings, except that a plain value is known to read as itself.
fn of_patterns(
    inner: &[Arc<Atom>],
    tests: &[Option<&[Arc<Atom>]>],
    Mode { kind, style }: Mode,
    prover: &mut Prover,
) -> Result<Outcomes, Spent> {
    let required: Vec<Leaf<'_>> = inner.iter().map(|atom| Leaf::Pattern(atom)).collect();
    let leaves = Leaves::of(tests, prover)?;
    let budget = &mut prover.budget;
    let count = leaves.list.len();
    let all_leaves = || required.iter().chain(&leaves.list);
    let is_pattern = |leaf: &&Leaf<'_>| matches!(leaf, Leaf::Pattern(_));
    let split_plain = kind.is_none()
        && all_leaves().filter(is_pattern).all(|leaf| {
            let text = leaf.form(Slot::UNDECLARED, style);
            Slot::for_patterns(Some(ArgumentKind::Path)).all(|slot| leaf.form(slot, style) == text)
        });
    // An undeclared argument meets `eq` as text alone.
    let excused = Mask::of(leaves.list.iter().map(|leaf| kind.is_none() && !is_pattern(&leaf)));

    let size =
        all_leaves().filter_map(|leaf| leaf.text()).map(|text| 2 + text.raw().len() / 16).sum();
    let mut outcomes = Outcomes::default();
    let mut plain = Least::default();
    let mut mixed = Least::one(Mask::filled(count, true), ());
    let mut searches: Vec<(_, Search)> = Vec::new();
    for slot in Slot::for_patterns(kind) {
        budget.spend(size)?;
        let key = question(all_leaves(), slot, style);
        if !searches.iter().any(|(known, _)| *known == key) {
            let search = search(&required, &leaves.list, slot, style, budget)?;
            let (usual, odd): (Vec<_>, Vec<_>) = search.found.iter().partition(|found| found.plain);
            outcomes.strings.extend(usual.iter().chain(&odd).map(|found| found.example.clone()));
            searches.push((question(all_leaves(), slot, style), search));
        }
        let mut here = Least::default();
        for (_, search) in searches.iter().filter(|(known, _)| *known == key) {
            let guess = (!search.complete).then(|| (Mask::filled(count, false), false));
            for (mask, is_plain) in
                search.found.iter().map(|found| (found.mask.clone(), found.plain)).chain(guess)
            {
                if !slot.is_text() {
                    budget.spend(count)?;
                    here.insert(
                        Mask::of((0..count).map(|at| mask.has(at) || excused.has(at))),
                        (),
                        budget,
                    )?;
                } else if is_plain && split_plain {
                    plain.insert(mask, (), budget)?;
                } else {
                    here.insert(mask, (), budget)?;
                }
            }
        }
        if slot.is_url() && kind.is_none() {
            // The value may be no URL at all.
            here.insert(Mask::filled(count, true), (), budget)?;
        }
        mixed = mixed.cross(&here, |(), ()| (), budget)?;
    }
    for mask in plain.masks().chain(mixed.masks()) {
        budget.spend(4 * count + tests.len())?;
        let rules = tests.iter().map(|test| test.is_some_and(|atoms| leaves.satisfy(atoms, mask)));
        outcomes.masks.insert(Mask::of(rules), (), budget)?;
    }
    Ok(outcomes)
}
