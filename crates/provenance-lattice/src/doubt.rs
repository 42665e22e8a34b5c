//! The names that a pattern cannot judge on Windows, where a file has other names than its own.
//!
//! `*.doc` matches the 8.3 alias of `secret.docx`, `ssh*` that of `.ssh`, and `*.md` a stream of
//! `key.pem`. The automata know nothing of this, so a proof that a pattern holds must also show
//! that the value [`is_cleared`].

use crate::constraint::{Fit, Miss};
use crate::glob::{Glob, Wildcard};
use crate::kinds::Mode;
use crate::limits::Budget;
use crate::operator::Atom;
use crate::reading::windows::{self, SEPARATORS};
use crate::reading::{HOLE, Slot, Text, Unreadable};

/// What an atom refuses besides the strings that it does not match. Each includes the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubts {
    None,
    /// An alias for the name that the pattern only begins, since one drops leading dots and spaces.
    BegunName,
    Aliases,
    Streams,
}

impl Doubts {
    fn of(atom: &Atom) -> Self {
        let Some(text) = atom.pattern().map(Text::raw).filter(|it| !is_remote_url(it)) else {
            return Self::None;
        };
        if !matches!(atom, Atom::Glob(glob) if tells_names_apart(glob)) {
            let is_begun = !is_literal(atom) && head(text).ends_with(|c| !SEPARATORS.contains(&c));
            if is_begun { Self::BegunName } else { Self::None }
        } else if text.rsplit(SEPARATORS).next().is_some_and(|name| name.contains(':')) {
            Self::Aliases
        } else {
            Self::Streams
        }
    }
}

fn is_literal(atom: &Atom) -> bool {
    matches!(atom, Atom::Glob(glob) if glob.wildcards.is_empty())
}

/// What comes before any wildcard.
fn head(pattern: &str) -> &str {
    pattern.split(HOLE).next().unwrap_or_default()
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
        is_remote_url(text.raw()) || (is_literal(premise) && !text.raw().contains(['~', ':', '%']))
    };
    let is_doubted_too = match (Doubts::of(atom), Doubts::of(premise)) {
        (Doubts::BegunName, Doubts::None | Doubts::BegunName) => settles_name(atom, premise),
        (ours, theirs) => ours <= theirs,
    };
    is_doubted_too || premise.pattern().is_some_and(admits_none_in_doubt)
}

/// Whether `premise` doubts the very name that `atom` begins, or spells it out as no alias.
fn settles_name(atom: &Atom, premise: &Atom) -> bool {
    let (Some(ours), Some(theirs)) = (atom.pattern(), premise.pattern()) else { return false };
    let [ours, theirs] =
        [ours, theirs].map(|it| head(it.raw()).to_ascii_lowercase().replace('\\', "/"));
    let start = ours.rfind('/').map_or(0, |at| at + 1);
    let Some(rest) = theirs.get(start..).filter(|_| theirs.starts_with(&ours)) else {
        return false;
    };
    // Decoding or a dot segment could put another name in its place.
    let stays = !rest.contains('%') && !rest.split('/').any(|name| matches!(name, "." | ".."));
    match rest.split_once('/') {
        None if !is_literal(premise) => stays || ours == theirs,
        ended => stays && !ended.map_or(rest, |(name, _)| name).contains('~'),
    }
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
    let mut last = None;
    for slot in Slot::for_patterns(mode.kind) {
        value.reserve(slot, style, budget)?;
        let Ok(read) = value.read(slot, style) else { continue };
        let form = atom.pattern().filter(|_| doubts == Doubts::BegunName);
        let form = form.and_then(|it| it.read(slot, style).ok());
        let begun =
            form.map(|it| head(it).trim_end_matches(SEPARATORS).matches(SEPARATORS).count());
        let asked = (std::ptr::from_ref(read), begun);
        if last.replace(asked) == Some(asked) {
            continue;
        }
        budget.spend(1 + read.len() / 8)?;
        let name = begun.and_then(|at| read.split(SEPARATORS).nth(at));
        if name.is_none_or(windows::has_short_name) {
            windows::check_own_names(read, !is_resolved, doubts == Doubts::Streams)
                .map_err(|why| Miss::Unreadable(Unreadable::Windows(why), slot))?;
        }
    }
    Ok(())
}

/// For the `place` that a value leads to. An alias that is still in it is one that nothing resolved.
pub(crate) fn check_place(
    atom: &Atom,
    value: &Text<'_>,
    place: &[u8],
    mode: Mode,
    budget: &mut Budget,
) -> Fit {
    if !mode.style.on_windows() || !has_doubts(atom) {
        return Ok(());
    }
    match windows::check_own_names(&String::from_utf8_lossy(place), true, false) {
        Ok(()) => Ok(()),
        Err(_) if Doubts::of(atom) == Doubts::BegunName => check(atom, value, false, mode, budget),
        Err(why) => Err(Miss::Unreadable(Unreadable::Windows(why), Slot::TEXT)),
    }
}
