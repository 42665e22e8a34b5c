//! The exact intersection of bounds (SEP-3246 §3.3).

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::implication::Prover;
use crate::constraint::{Member, Set, holds};
use crate::error::{Error, Problem};
use crate::fitting::check_all;
use crate::kinds::Mode;
use crate::limits::{Limits, Spent};
use crate::operator::{Atom, Atoms};
use crate::rule::{Condition, Rule, Rules};

/// The meet of wire bounds, within one budget for all of them.
pub(crate) fn meet<'r>(
    first: &Rules,
    rest: impl IntoIterator<Item = &'r Rules>,
    limits: &Limits,
    steps: u64,
) -> Result<Rules, Error> {
    let mut prover = Prover::new(steps);
    let mut met: Option<Rules> = None;
    for next in rest {
        met = Some(meet_two(met.as_ref().unwrap_or(first), next, limits, &mut prover)?);
    }
    let met = met.unwrap_or_else(|| Rules::new(first.list.clone()));
    // Rules share their operands, so the text can be far larger than the work was.
    let (mut bytes, mut json) = (1, String::with_capacity(256));
    for rule in &met.list {
        json.clear();
        rule.write(&mut json);
        bytes += json.len() + 1;
        if bytes > limits.chain_bytes {
            return Err(Problem::MeetBudget("chain_bytes").into());
        }
    }
    Ok(met)
}

fn meet_two(
    left: &Rules,
    right: &Rules,
    limits: &Limits,
    prover: &mut Prover,
) -> Result<Rules, Problem> {
    let spent = |Spent| Problem::MeetBudget("meet_steps");
    let mut list = Vec::new();
    for (at, Rule { tool, .. }) in left.list.iter().enumerate() {
        prover.budget.spend(1).map_err(spent)?;
        // Most of a guard's tools are in no chain, so that is asked first.
        let is_done = || left.for_tool(tool).next().is_some_and(|(first, _)| first < at);
        if right.for_tool(tool).next().is_none() || is_done() {
            continue;
        }
        prover.budget.spend(7).map_err(spent)?;
        let mut kept = Vec::new();
        for (_, a) in left.for_tool(tool) {
            for (_, b) in right.for_tool(tool) {
                if let Some(rule) =
                    simplify(merge([a, b], prover).map_err(spent)?, prover).map_err(spent)?
                {
                    keep_uncovered(&mut kept, rule, prover).map_err(spent)?;
                }
                if list.len() + kept.len() > limits.rules {
                    return Err(Problem::MeetBudget("rules"));
                }
            }
        }
        list.append(&mut kept);
    }
    Ok(Rules::new(list))
}

fn keep_uncovered(kept: &mut Vec<Rule>, rule: Rule, prover: &mut Prover) -> Result<(), Spent> {
    for other in kept.iter() {
        if prover.covers(other, &rule)? {
            return Ok(());
        }
    }
    let covered =
        kept.iter().map(|other| prover.covers(&rule, other)).collect::<Result<Vec<_>, _>>()?;
    let mut covered = covered.into_iter();
    kept.retain(|_| covered.next() != Some(true));
    kept.push(rule);
    Ok(())
}

/// The meet of rules for one tool, simplified if the budget allows. `None` if it is empty.
pub(crate) fn conjoin(rules: &[Cow<'_, Rule>], steps: u64) -> Option<Rule> {
    let merged = merge(rules.iter().map(|rule| &**rule), &mut Prover::new(u64::MAX)).ok()?;
    simplify(merged.clone(), &mut Prover::new(steps)).unwrap_or(Some(merged))
}

/// Puts every condition of the rules into one.
fn merge<'r>(
    rules: impl IntoIterator<Item = &'r Rule>,
    prover: &mut Prover,
) -> Result<Rule, Spent> {
    let mut tool = "";
    let mut conditions: BTreeMap<&str, Condition> = BTreeMap::new();
    for rule in rules {
        tool = &rule.tool;
        prover.budget.spend(4 + tool.len() / 4)?;
        for condition in &rule.conditions {
            prover
                .budget
                .spend(4 + 2 * condition.atoms.len() + condition.name.as_str().len() / 4)?;
            (conditions.entry(condition.name.as_str()))
                .and_modify(|known| known.atoms.extend(condition.atoms.iter().cloned()))
                .or_insert_with(|| condition.clone());
        }
    }
    Ok(Rule::new(tool.into(), conditions.into_values().collect()))
}

fn simplify(mut rule: Rule, prover: &mut Prover) -> Result<Option<Rule>, Spent> {
    for condition in &mut rule.conditions {
        if !narrow_sets(&mut condition.atoms, prover)? || clash(&condition.atoms, prover)? {
            return Ok(None);
        }
        drop_implied(&mut condition.atoms, prover)?;
    }
    Ok(Some(rule))
}

/// Takes out each member that no guard would let through the other atoms. False if a set empties.
fn narrow_sets(atoms: &mut Atoms, prover: &mut Prover) -> Result<bool, Spent> {
    let are_simple = atoms.len() > 1 && atoms.iter().all(|atom| is_simple(atom));
    let modes = if are_simple { &LENIENT[..] } else { &Mode::ALL };
    for at in 0..atoms.len() {
        let Some(Atom::Set(set)) = atoms.get(at).map(|atom| &**atom) else { continue };
        let mut kept = Vec::new();
        for member in &set.members {
            if atoms.len() == 1 || can_pass(member, atoms, modes, prover)? {
                kept.push(member);
            }
        }
        prover.budget.spend(kept.len() / 4)?;
        if kept.is_empty() {
            return Ok(false);
        }
        if kept.len() < set.members.len() {
            prover.budget.spend(kept.iter().map(|member| 32 + member.subject.len()).sum())?;
            let single = kept.len() == 1;
            let narrowed = Set::new(kept.into_iter().map(Member::duplicate).collect(), single);
            if let Some(atom) = atoms.get_mut(at) {
                *atom = Arc::new(Atom::Set(narrowed));
            }
        }
    }
    Ok(true)
}

/// Among [simple](is_simple) atoms, a kind or Windows only refuses more than these do.
const LENIENT: [Mode; 2] = [Mode::UNDECLARED, Mode::UNDECLARED_FOLDED];

fn is_simple(atom: &Atom) -> bool {
    match atom {
        Atom::Set(set) => set.is_plain_ascii,
        Atom::Prefix(text) => text.is_plain_ascii(),
        _ => false,
    }
}

fn can_pass(
    member: &Member,
    atoms: &Atoms,
    modes: &[Mode],
    prover: &mut Prover,
) -> Result<bool, Spent> {
    for &mode in modes {
        if prover.is_live(member, mode)?
            && holds(check_all(atoms, &member.subject, mode, &mut prover.budget))?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn clash(atoms: &Atoms, prover: &mut Prover) -> Result<bool, Spent> {
    for (at, a) in atoms.iter().enumerate() {
        prover.budget.spend(at)?;
        for b in atoms.iter().take(at) {
            if prover.disjoint(a, b)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Goes from the last, so that of two equivalent atoms the earlier stays.
fn drop_implied(atoms: &mut Atoms, prover: &mut Prover) -> Result<(), Spent> {
    for at in (0..atoms.len()).rev() {
        let atom = atoms.remove(at);
        if !prover.follows(&atom, atoms)? {
            atoms.insert(at, atom);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reading::{Role, Text};

    /// Every string of up to three parts, of which some are special to one mode or another.
    fn strings() -> Vec<String> {
        let parts = ["", "a", "A", "/", ".", " ", ":", "\\", "nul", "null", "~1", "%41", "é", "c:"];
        let pairs = parts.iter().flat_map(|a| parts.map(|b| format!("{a}{b}")));
        let all = pairs.flat_map(|start| parts.map(|end| format!("{start}{end}")));
        all.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    fn set_of(text: &str) -> Arc<Atom> {
        Arc::new(Atom::Set(Set::new(vec![Member::string(text.to_owned())], true)))
    }

    #[test]
    fn the_lenient_modes_pass_whatever_any_mode_passes() {
        let (strings, mut prover) = (strings(), Prover::new(u64::MAX));
        let prefix =
            |text: &String| Arc::new(Atom::Prefix(Text::new(text.clone().into(), Role::Prefix)));
        let others = strings.iter().flat_map(|text| [set_of(text), prefix(text)]);
        let others: Vec<_> = others.filter(|atom| is_simple(atom)).collect();
        let mut passed = 0;
        for text in strings.iter().filter(|text| is_simple(&set_of(text))) {
            let member = Member::string(text.clone());
            // Most pairs part at their first letter, so a few of those will do.
            let is_near = |(at, other): &(usize, &Arc<Atom>)| {
                let start = |it: &str| it.bytes().next().map(|it| it.to_ascii_lowercase());
                at % 37 == 0
                    || other.texts().any(|it| it.raw().is_empty() || start(it.raw()) == start(text))
            };
            for (_, other) in others.iter().enumerate().filter(is_near) {
                let atoms = Atoms::from_iter([Arc::clone(other), set_of(text)]);
                let mut passes = |modes| can_pass(&member, &atoms, modes, &mut prover).unwrap();
                let in_any = passes(&Mode::ALL[..]);
                assert_eq!(passes(&LENIENT), in_any, "{text:?} against {other:?}");
                passed += usize::from(in_any);
            }
        }
        assert!(passed > 1000, "{passed}");
    }

    #[test]
    fn a_set_passes_each_of_its_members_in_every_mode() {
        let (strings, mut prover) = (strings(), Prover::new(u64::MAX));
        let large =
            Set::new(strings.iter().step_by(2).cloned().map(Member::string).collect(), false);
        for (at, text) in strings.iter().enumerate() {
            let member = Member::string(text.clone());
            assert_eq!(prover.passes_in_every_mode(&member, &set_of(text)), Ok(true), "{text:?}");
            assert_eq!(large.lists(&member, &mut prover.budget), Ok(at % 2 == 0), "{text:?}");
        }
        let composed = Set::new(vec![Member::string("é".into())], true);
        assert_eq!(
            composed.lists(&Member::string("e\u{301}".into()), &mut prover.budget),
            Ok(false)
        );
    }
}
