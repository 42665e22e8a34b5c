//! `not`: a value passes only if no way of reading it satisfies the constraint.
//!
//! So every doubt counts as a match here, where elsewhere it counts as a miss.

use std::sync::Arc;

use toolbound_jcs::JsonKind;

use crate::constraint::{Fit, Miss, Subject};
use crate::doubt::has_doubts;
use crate::glob::Wildcard;
use crate::kinds::{ArgumentKind, Mode};
use crate::limits::{Budget, Spent};
use crate::operator::Atom;
use crate::range::Number;
use crate::reading::windows::{self, Fault};
use crate::reading::{HOLE, Role, Slot, Style, Text, Unreadable, undisguised};
use crate::reparse;

/// What a path or a URL starts from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Anchor {
    Relative,
    Root,
    /// Absolute on Windows, and relative elsewhere.
    Backslash,
    Drive,
    Scheme,
}

impl Anchor {
    pub(crate) fn of(text: &str) -> Self {
        let Some((head, _)) = text.split_once(['/', '\\']) else { return Self::Relative };
        let in_scheme = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.' | HOLE);
        match head.strip_suffix(':').filter(|scheme| scheme.chars().all(in_scheme)) {
            _ if text.starts_with('\\') => Self::Backslash,
            _ if head.is_empty() => Self::Root,
            Some(letter) if letter.len() == 1 && !letter.contains(HOLE) => Self::Drive,
            Some(_) => Self::Scheme,
            None => Self::Relative,
        }
    }

    /// On Windows a drive, a share and a bare root can each name the same file, in a URL too.
    fn on_windows(text: &str, style: Style) -> Option<(Self, bool)> {
        let path = style.on_windows().then(|| windows::without_scheme(text))?;
        Some((Self::of(&path), windows::has_volume(&path)))
    }
}

/// Whether or not a server is known to ignore case, it may.
pub(crate) fn foldings(mode: Mode) -> impl Iterator<Item = Style> {
    let folds = [false, true].into_iter().skip(usize::from(mode.style.fold));
    folds.map(move |fold| Style { fold, ..mode.style })
}

/// Refuses what may be an 8.3 alias. It is for a string that no resolver will look up.
pub(crate) fn check_short_names(text: &str, mode: Mode, budget: &mut Budget) -> Fit {
    if !mode.style.on_windows() || !text.contains(['~', '%']) {
        return Ok(());
    }
    let forms = undisguised(&Text::new(text.into(), Role::Value), mode, budget)?;
    match forms.iter().map(String::as_str).chain([text]).any(windows::has_short_name) {
        true => Err(Miss::Unreadable(Unreadable::Windows(Fault::ShortName), Slot::TEXT)),
        false => Ok(()),
    }
}

pub(crate) fn check(
    denied: &[Arc<Atom>],
    value: &Subject<'_>,
    mode: Mode,
    budget: &mut Budget,
) -> Fit {
    let kind = value.kind().ok_or(Miss::OtherType)?;
    let size: usize = denied.iter().map(|atom| atom.size()).sum();
    budget.spend(size)?;
    if !denied.iter().all(|atom| atom.takes(kind)) {
        return Err(Miss::OtherType);
    }
    let Subject::String(text) = value else {
        budget.spend(size.saturating_mul(8 + value.len()))?;
        let is_unread = kind == JsonKind::Number && Number::of(value).is_none();
        let is_denied = is_unread || denied.iter().all(|atom| may_equal(atom, value));
        return if is_denied { Err(Miss::Outside("not", None)) } else { Ok(()) };
    };
    for style in foldings(mode.for_value(text.raw())) {
        let mode = Mode { style, ..mode };
        check_readings(denied, text, true, mode, budget)?;
        if mode.kind != Some(ArgumentKind::Text) {
            for form in undisguised(text, mode, budget)? {
                check_readings(denied, &Text::new(form.into(), Role::Value), false, mode, budget)?;
            }
        }
    }
    Ok(())
}

/// For the value itself if it `is_as_sent`, and otherwise for what a server might make of it.
fn check_readings(
    denied: &[Arc<Atom>],
    text: &Text<'_>,
    is_as_sent: bool,
    Mode { kind, style }: Mode,
    budget: &mut Budget,
) -> Fit {
    let size: usize = denied.iter().map(|atom| atom.size()).sum();
    let operands = || denied.iter().flat_map(|atom| atom.texts());
    let mut last: Option<Slot> = None;
    for slot in Slot::for_patterns(kind) {
        budget.spend(size + text.raw().len() / 64)?;
        if is_as_sent {
            text.reserve(slot, style, budget)?;
        }
        let read = match text.read(slot, style) {
            Err(Unreadable::NotUrl) if kind.is_none() => break,
            // Decoding made it so, and another form has the same without what is disputed.
            Err(Unreadable::NotUrl | Unreadable::BadUrl | Unreadable::Disputed) if !is_as_sent => {
                break;
            }
            // Another form has the same without what Windows drops.
            Err(Unreadable::Windows(_)) if !is_as_sent => continue,
            read => read.map_err(|why| Miss::Unreadable(why, slot))?,
        };
        let is_repeat = |last: Slot| {
            let same = |it: &Text<'_>| it.read(last, style) == it.read(slot, style);
            last.compares_like(slot) && same(text) && operands().all(same)
        };
        if last.replace(slot).is_some_and(is_repeat) {
            continue;
        }
        if is_as_sent && kind != Some(ArgumentKind::Text) && slot == Slot::first(kind) {
            let anchor = |text| (Anchor::of(text), Anchor::on_windows(text, style));
            let mut anchors = denied.iter().flat_map(|it| forms(it, slot, style)).map(anchor);
            // As a path, the root of a drive has lost its separator.
            let is_drive = style.is_windows_path() && read.len() == 2 && read.ends_with(':');
            let own = anchor(if is_drive { "c:/" } else { read });
            if anchors.any(|it| it.0 != Anchor::Relative && it != own) {
                return Err(Miss::Unanchored);
            }
        }
        let mut is_denied = true;
        for atom in denied {
            is_denied = is_denied && may_match(atom, read, slot, style, budget)?;
        }
        if is_denied {
            return Err(Miss::Outside("not", Some(slot)));
        }
    }
    Ok(())
}

/// Each operand under one reading. One that is no URL meets a URL as a path.
fn forms(atom: &Atom, slot: Slot, style: Style) -> impl Iterator<Item = &str> {
    atom.texts().flat_map(move |text| match text.read(slot, style) {
        Err(Unreadable::NotUrl) => text.read(Slot::first(Some(ArgumentKind::Path)), style),
        form => form,
    })
}

/// Whether `not` treats all the values that equal a string as it treats that string.
///
/// As a path, `/a/b;/../c` equals `/a/c`, and yet a server may take it for `/a/b`.
pub(crate) fn follows_equality(mode: Mode) -> bool {
    matches!(mode.kind, None | Some(ArgumentKind::Text))
}

/// Whether the atom's refusal of a set's member holds for every value that equals the member.
pub(crate) fn refusal_carries(atom: &Atom, member: &Subject<'_>, mode: Mode) -> bool {
    // A schema may let it pass.
    if reparse::is_suspect(member) {
        return false;
    }
    let Subject::String(text) = member else { return true };
    // So may a resolver.
    let may_be_alias = mode.style.on_windows() && text.raw().contains(['~', '%']);
    if !matches!(atom, Atom::Not(_)) {
        return !(may_be_alias && has_doubts(atom));
    }
    if may_be_alias {
        return false;
    }
    let mode = mode.for_value(text.raw());
    // Each such value is also tried as its first reading.
    follows_equality(mode)
        || text.read(Slot::first(mode.kind), mode.style) == text.read(Slot::TEXT, mode.style)
}

/// Whether it is a glob for the contents of a named folder, which stands for that folder too.
pub(crate) fn names_contents(atom: &Atom, style: Style) -> bool {
    let Atom::Glob(glob) = atom else { return false };
    let separators = style.separators();
    let folder = glob.text.raw().strip_suffix(HOLE).filter(|it| it.ends_with(separators));
    folder.is_some_and(|it| it.contains(|c| c != HOLE && !separators.contains(&c)))
}

/// For a value that is no string. A server may round a number.
fn may_equal(atom: &Atom, value: &Subject<'_>) -> bool {
    let number = Number::of(value);
    match atom {
        Atom::Range(range) => number.is_some_and(|it| range.contains_rounded(it)),
        Atom::Set(set) => set.members.iter().any(|member| match (&member.subject, value) {
            (Subject::Other(own), Subject::Other(other)) if own == other => true,
            (own, _) => {
                Number::of(own).zip(number).is_some_and(|(a, b)| a.rounded() == b.rounded())
            }
        }),
        Atom::Prefix(_) | Atom::Glob(_) | Atom::Not(_) | Atom::From(_) => true,
    }
}

/// Whether one reading of a string may be what the atom names.
///
/// The folder that a relative path starts from is unknown, so it may be any.
pub(crate) fn may_match(
    atom: &Atom,
    read: &str,
    slot: Slot,
    style: Style,
    budget: &mut Budget,
) -> Result<bool, Spent> {
    let as_folder = (!slot.is_text() && names_contents(atom, style)).then(|| format!("{read}/"));
    for form in forms(atom, slot, style) {
        for read in [read].into_iter().chain(as_folder.as_deref()) {
            if may_match_form(atom, form, read, slot, style, budget)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn may_match_form(
    atom: &Atom,
    form: &str,
    read: &str,
    slot: Slot,
    style: Style,
    budget: &mut Budget,
) -> Result<bool, Spent> {
    budget.spend(2 + form.len() / 32)?;
    if atom.matches(form, read, slot, style, budget)? {
        return Ok(true);
    }
    if slot.is_text() || Anchor::of(form) != Anchor::Relative {
        return Ok(false);
    }
    budget.spend(read.len() / 32)?;
    let starts_deep = matches!(atom, Atom::Glob(glob)
        if form.starts_with(HOLE) && matches!(glob.wildcards.first(), Some(Wildcard::Deep)));
    if starts_deep {
        return Ok(Anchor::of(read) == Anchor::Relative
            && atom.matches(form, &format!("/{read}"), slot, style, budget)?);
    }
    for tail in read.match_indices('/').filter_map(|(at, _)| read.get(at + 1..)) {
        budget.spend(2 + form.len() / 32)?;
        if atom.matches(form, tail, slot, style, budget)? {
            return Ok(true);
        }
    }
    Ok(false)
}
