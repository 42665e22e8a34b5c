//! When `range`, `not` or `from` follows from another constraint, under every kind and folding.

use std::collections::HashSet;
use std::sync::Arc;

use crate::constraint::{Member, Set};
use crate::limits::{Budget, Spent};
use crate::negation::Anchor;
use crate::operator::{Atom, write_all};
use crate::reading::{Style, Text};

/// For a pair of which one or both are not on the wire. It errs towards no.
pub(super) fn implies(premise: &Atom, atom: &Atom, budget: &mut Budget) -> Result<bool, Spent> {
    budget.spend(4 * (premise.size() + atom.size()))?;
    Ok(match (premise, atom) {
        (Atom::Range(narrow), Atom::Range(wide)) => narrow.is_within(wide),
        (Atom::From(a), Atom::From(b)) => a == b,
        (Atom::Not(more), Atom::Not(less)) => match (&**more, &**less) {
            _ if json(more) == json(less) => true,
            ([more], [less]) => denies_all_of(more, less),
            _ => false,
        },
        (Atom::Not(_), Atom::Prefix(any)) => any.raw().is_empty() && premise.takes_only_strings(),
        // No pattern keeps a value from a `not`: to some servers, `/b;/../a/x` is `/b`.
        _ => false,
    })
}

fn json(atoms: &[Arc<Atom>]) -> String {
    let mut out = String::new();
    write_all(atoms, &mut out);
    out
}

/// Whether `not more` refuses whatever `not less` does, for its type too.
fn denies_all_of(more: &Atom, less: &Atom) -> bool {
    match (more, less) {
        (Atom::Range(more), Atom::Range(less)) => less.is_within(more),
        (Atom::Set(more), Atom::Set(less)) => {
            let kinds =
                |set: &Set| set.members.iter().fold(0, |all, it| all | 1 << it.kind() as u8);
            let written = |member: &Member| {
                let mut out = String::new();
                member.write(&mut out);
                out
            };
            let known: HashSet<String> = more.members.iter().map(written).collect();
            kinds(more) == kinds(less) && less.members.iter().all(|it| known.contains(&written(it)))
        }
        (Atom::Prefix(more), Atom::Prefix(less)) => {
            let is_simple = |text: &Text<'_>| text.is_plain(Style::EXACT) && text.raw().is_ascii();
            is_simple(more)
                && is_simple(less)
                && less.raw().starts_with(more.raw())
                && Anchor::of(less.raw()) == Anchor::of(more.raw())
        }
        _ => false,
    }
}
