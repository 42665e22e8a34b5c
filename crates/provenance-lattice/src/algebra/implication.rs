//! Facts about two constraints that hold under every kind and folding.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use toolbound_jcs::JsonKind;

use super::automaton::{Leaf, question, search};
use super::local;
use crate::constraint::{Member, Subject, holds};
use crate::doubt::is_cleared;
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::{Budget, Spent};
use crate::operator::{Atom, same_pattern};
use crate::reading::{HOLE, Slot, Style};
use crate::rule::{Condition, Presence, Rule};

/// Answers, and remembers, questions about pairs of atoms within one budget.
pub(super) struct Prover {
    pub(super) budget: Budget,
    /// By address. Each entry keeps its atoms alive, so that an address is never reused.
    known: HashMap<(usize, usize), Answer>,
}

type Answer = (bool, [Arc<Atom>; 2]);

impl Prover {
    pub(super) fn new(steps: u64) -> Self {
        Self { budget: Budget::of_steps(steps), known: HashMap::new() }
    }

    /// Whether `outer` provably matches every call that `inner`, a rule for the same tool, does.
    pub(super) fn covers(&mut self, outer: &Rule, inner: &Rule) -> Result<bool, Spent> {
        self.budget.spend(1 + outer.conditions.len())?;
        for wide in &outer.conditions {
            match inner.condition(wide.name.as_str()) {
                Some(narrow) if self.satisfies(narrow, wide)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn satisfies(&mut self, narrow: &Condition, wide: &Condition) -> Result<bool, Spent> {
        match (narrow.presence, wide.presence) {
            (Presence::Absent | Presence::Optional, Presence::Required) => return Ok(false),
            (Presence::Absent, _) => return Ok(true),
            (_, Presence::Absent) => return Ok(false),
            _ if narrow.each != wide.each => return Ok(false),
            _ => {}
        }
        for atom in &wide.atoms {
            if !self.follows(atom, &narrow.atoms)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether no value satisfies all the atoms, for a reason that involves a form which the wire lacks.
    pub(super) fn contradict(&mut self, atoms: &[Arc<Atom>]) -> Result<bool, Spent> {
        use JsonKind::{Array, Bool, Null, Number, Object, String};
        if atoms.iter().all(|atom| atom.is_wire()) {
            return Ok(false);
        }
        self.budget.spend(atoms.iter().map(|atom| atom.size() + atoms.len()).sum())?;
        let kinds = [Null, Bool, Number, String, Array, Object];
        if !kinds.into_iter().any(|kind| atoms.iter().all(|atom| atom.takes(kind))) {
            return Ok(true);
        }
        for atom in atoms {
            let is_impossible = match &**atom {
                Atom::Range(range) => {
                    atoms.iter().any(|it| matches!(&**it, Atom::Range(it) if it.is_below(range)))
                }
                Atom::Not(denied) => denied
                    .iter()
                    .try_fold(true, |all, it| Ok(all && self.is_matched(it, atoms)?))?,
                _ => false,
            };
            if is_impossible {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether one of `premises` implies `atom`.
    pub(super) fn follows(
        &mut self,
        atom: &Arc<Atom>,
        premises: &[Arc<Atom>],
    ) -> Result<bool, Spent> {
        // A set's members are checked in full.
        self.follows_from(atom, premises, |it| matches!(it, Atom::Set(_)) || is_cleared(atom, it))
    }

    /// As [`follows`](Self::follows), for an atom under `not`, where matching is enough.
    fn is_matched(&mut self, atom: &Arc<Atom>, premises: &[Arc<Atom>]) -> Result<bool, Spent> {
        self.follows_from(atom, premises, |_| true)
    }

    fn follows_from(
        &mut self,
        atom: &Arc<Atom>,
        premises: &[Arc<Atom>],
        may_use: impl Fn(&Atom) -> bool,
    ) -> Result<bool, Spent> {
        for premise in premises {
            self.budget.spend(1)?;
            if Arc::ptr_eq(premise, atom) || same_pattern(premise, atom) {
                return Ok(true);
            }
        }
        for premise in premises {
            if self.implies(premise, atom)? && may_use(premise) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn implies(&mut self, a: &Arc<Atom>, b: &Arc<Atom>) -> Result<bool, Spent> {
        self.budget.spend(2)?;
        match (&**a, &**b) {
            (_, Atom::From(_)) => return local::implies(a, b, &mut self.budget),
            (Atom::Set(set), _) => {
                for member in &set.members {
                    if !self.always_passes(member, b)? {
                        return Ok(false);
                    }
                }
                return Ok(true);
            }
            (_, Atom::Set(_)) => return Ok(false),
            _ if !a.is_wire() || !b.is_wire() => return local::implies(a, b, &mut self.budget),
            (Atom::Prefix(a), Atom::Prefix(b))
                if a.is_plain(Style::FOLDED) && b.is_plain(Style::FOLDED) =>
            {
                return Ok(a.raw().starts_with(b.raw()));
            }
            _ if self.disjoint(a, b)? => return Ok(false),
            _ => {}
        }
        let key = (Arc::as_ptr(a).addr(), Arc::as_ptr(b).addr());
        if let Some((answer, _)) = self.known.get(&key) {
            return Ok(*answer);
        }
        let answer = self.includes(b, a)?;
        self.known.insert(key, (answer, [Arc::clone(a), Arc::clone(b)]));
        Ok(answer)
    }

    /// Inclusion of one pattern in another under each reading.
    fn includes(&mut self, outer: &Atom, inner: &Atom) -> Result<bool, Spent> {
        // Only a class beyond ASCII tells the two ways of ignoring case apart.
        let is_ascii =
            [inner, outer].iter().all(|it| !matches!(it, Atom::Glob(it) if !it.source.is_ascii()));
        let (inner, outer) = (Leaf::Pattern(inner), Leaf::Pattern(outer));
        let mut proved = Vec::new();
        for style in Style::ALL {
            let case = (style.ignores_case(), style.fold && !is_ascii);
            let ask = |slot| question(&[inner, outer], slot, style);
            let undeclared = ask(Slot::UNDECLARED);
            for slot in Slot::for_patterns(Some(ArgumentKind::Text)).chain(Slot::for_patterns(None))
            {
                if slot == Slot::TEXT && style.on_windows() {
                    continue;
                }
                let key = (ask(slot), case);
                // Undeclared text ranges over more strings than any later reading.
                let as_text =
                    !slot.is_text() && !key.0.has_boundary && key.0.forms == undeclared.forms;
                if as_text || proved.contains(&key) {
                    continue;
                }
                let search = search(&[inner], &[outer], slot, style, &mut self.budget)?;
                if !search.complete || search.found.iter().any(|found| !found.mask.has(0)) {
                    return Ok(false);
                }
                proved.push(key);
            }
        }
        Ok(true)
    }

    /// Whether `atom` holds wherever a value can equal `member`.
    fn always_passes(&mut self, member: &Member, atom: &Atom) -> Result<bool, Spent> {
        // A path has spellings that `not` refuses, however harmless the member is.
        if matches!((atom, &member.subject), (Atom::Not(_), Subject::String(_))) {
            return Ok(false);
        }
        if let Atom::Set(set) = atom
            && set.lists(member, &mut self.budget)?
        {
            return Ok(true);
        }
        self.passes_in_every_mode(member, atom)
    }

    pub(super) fn passes_in_every_mode(
        &mut self,
        member: &Member,
        atom: &Atom,
    ) -> Result<bool, Spent> {
        for mode in Mode::ALL {
            if self.is_live(member, mode)?
                && !holds(atom.check(&member.subject, mode, &mut self.budget))?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether any value equals `member`.
    pub(super) fn is_live(&mut self, member: &Member, mode: Mode) -> Result<bool, Spent> {
        self.budget.spend(4 + member.subject.len() / 8)?;
        Ok(match &member.subject {
            Subject::String(text) if text.is_plain(mode.style) => {
                mode.kind != Some(ArgumentKind::Uri)
            }
            Subject::String(text) => {
                self.budget.spend(16 + member.subject.len())?;
                let style = mode.for_value(text.raw()).style;
                Slot::for_equality(mode.kind).all(|slot| text.read(slot, style).is_ok())
            }
            _ => true,
        })
    }

    /// Whether two patterns provably share no value, because their leading literals part ways.
    pub(super) fn disjoint(&mut self, a: &Atom, b: &Atom) -> Result<bool, Spent> {
        let (Some(a), Some(b)) = (a.pattern(), b.pattern()) else { return Ok(false) };
        let cost = 2 + a.raw().len().min(b.raw().len()) / 8;
        let part = |a: &str, b: &str| {
            let literals = a.chars().zip(b.chars()).take_while(|&(a, b)| a != HOLE && b != HOLE);
            // `/a/` also admits `/a`, which no longer pattern that differs there can match.
            literals.into_iter().any(|(a, b)| a != b)
        };
        if a.is_plain(Style::FOLDED) && b.is_plain(Style::FOLDED) {
            return self.budget.spend(cost).map(|()| part(a.raw(), b.raw()));
        }
        // Each kind holds its first reading, so one reading a kind is enough.
        for (kind, style) in
            Mode::ALL.into_iter().flat_map(|it| it.styles().map(move |style| (it.kind, style)))
        {
            self.budget.spend(cost)?;
            let slot = Slot::first(kind);
            if let (Ok(a), Ok(b)) = (a.read(slot, style), b.read(slot, style))
                && !part(a, b)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Every argument that any of the rules names.
pub(super) fn names<'r>(
    rule: &'r Rule,
    rivals: &[&'r Rule],
    prover: &mut Prover,
) -> Result<BTreeSet<&'r str>, Spent> {
    let rules = || rivals.iter().copied().chain([rule]);
    prover.budget.spend(rules().map(|rule| 1 + 8 * rule.conditions.len()).sum())?;
    Ok(rules().flat_map(|rule| &rule.conditions).map(|condition| condition.name.as_str()).collect())
}
