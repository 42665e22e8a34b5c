//! The names that a glob cannot judge on Windows, where a file has other names than its own.
//!
//! `*.doc` matches the 8.3 alias of `secret.docx`, and `*.md` a stream of `key.pem`. The automata
//! know nothing of this, so a proof that a glob holds must also show that the value [`is_cleared`].

use crate::constraint::{Fit, Miss};
use crate::glob::{Glob, Wildcard};
use crate::kinds::Mode;
use crate::limits::Budget;
use crate::operator::Atom;
use crate::reading::{HOLE, Slot, Text, Unreadable, windows};

/// What an atom refuses besides the strings that it does not match. Each includes the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubts {
    None,
    Aliases,
    Streams,
}

impl Doubts {
    fn of(atom: &Atom) -> Self {
        let Atom::Glob(glob) = atom else { return Self::None };
        let text = glob.text.raw();
        if !tells_names_apart(glob) || is_remote_url(text) {
            Self::None
        } else if text.rsplit(['/', '\\']).next().is_some_and(|name| name.contains(':')) {
            Self::Aliases
        } else {
            Self::Streams
        }
    }
}

/// Whether it has a class, a `?`, or more than separators after a wildcard.
fn tells_names_apart(glob: &Glob) -> bool {
    let after = glob.text.raw().split_once(HOLE).map_or("", |(_, after)| after);
    after.contains(|c| !matches!(c, HOLE | '/' | '\\'))
        || glob.wildcards.iter().any(|it| matches!(it, Wildcard::One | Wildcard::Class(_)))
}

/// No reading of what such a pattern admits is in doubt, since each keeps the scheme.
fn is_remote_url(pattern: &str) -> bool {
    pattern.split_once("://").is_some_and(|(scheme, _)| {
        scheme.len() > 1
            && scheme.bytes().all(|it| it.is_ascii_alphanumeric())
            && !scheme.eq_ignore_ascii_case("file")
    })
}

/// Whether the atom may refuse a string that it matches.
pub(crate) fn has_doubts(atom: &Atom) -> bool {
    Doubts::of(atom) != Doubts::None
}

/// Whether a value that satisfies the pattern `premise` passes [`check`] for `atom`.
pub(crate) fn is_cleared(atom: &Atom, premise: &Atom) -> bool {
    let admits_none_in_doubt = |text: &Text<'_>| {
        let is_literal = matches!(premise, Atom::Glob(glob) if glob.wildcards.is_empty());
        is_remote_url(text.raw()) || (is_literal && !text.raw().contains(['~', ':', '%']))
    };
    Doubts::of(atom) <= Doubts::of(premise) || premise.pattern().is_some_and(admits_none_in_doubt)
}

/// For a value that the atom matches. It goes by readings alone, so that equal values fare alike.
pub(crate) fn check(
    atom: &Atom,
    value: &Text<'_>,
    is_resolved: bool,
    mode: Mode,
    budget: &mut Budget,
) -> Fit {
    if !mode.style.on_windows() || !has_doubts(atom) {
        return Ok(());
    }
    let (doubts, style) = (Doubts::of(atom), mode.for_value(value.raw()).style);
    let mut last: Option<&str> = None;
    for slot in Slot::for_patterns(mode.kind) {
        value.reserve(slot, style, budget)?;
        let Ok(read) = value.read(slot, style) else { continue };
        if last.replace(read).is_some_and(|it| std::ptr::eq(it, read)) {
            continue;
        }
        budget.spend(1 + read.len() / 8)?;
        windows::check_own_names(read, !is_resolved, doubts == Doubts::Streams)
            .map_err(|why| Miss::Unreadable(Unreadable::Windows(why), slot))?;
    }
    Ok(())
}
