//! A string, with each of its readings worked out when it is first asked for.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use super::path;
use super::{
    Canonical, ROUNDS, Role, Slot, Style, Unreadable, Windows, is_cheaply_nfc, lax, url, windows,
};
use crate::limits::{Budget, Spent};

/// A string with its readings, each worked out at most once and only when asked for.
#[derive(Debug)]
pub(crate) struct Text<'a> {
    raw: Cow<'a, str>,
    role: Role,
    ascii: bool,
    /// Known to be in NFC.
    composed: bool,
    /// Every text and path reading is `raw` itself, and it is no URL.
    plain: bool,
    /// Folding may change some reading of it.
    cased: bool,
    lazy: OnceLock<Box<ByStyle>>,
}

/// Each pair is unfolded, then folded.
#[derive(Debug, Default)]
struct ByStyle {
    usual: [Lazy; 2],
    /// For [`Windows::Maybe`], then [`Windows::Path`].
    windows: OnceLock<Box<([Lazy; 2], [Lazy; 2])>>,
}

#[derive(Debug, Default)]
struct Lazy {
    canonical: OnceLock<Canonical>,
    forms: OnceLock<Forms>,
}

impl<'a> Text<'a> {
    #[inline]
    pub(crate) fn new(raw: Cow<'a, str>, role: Role) -> Self {
        let scan = path::scan(&raw, role);
        let composed = scan.ascii || is_cheaply_nfc(&raw);
        let plain = scan.normal && composed;
        // Decoding can make a capital, as of `%41`.
        let cased = scan.upper || !scan.ascii || !scan.normal;
        Self { raw, role, ascii: scan.ascii, composed, plain, cased, lazy: OnceLock::new() }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &str {
        &self.raw
    }

    /// Whether it reads as itself in every way, so that one comparison decides.
    #[inline]
    pub(crate) fn is_plain(&self, style: Style) -> bool {
        match style.windows {
            Windows::No => self.plain && !(style.fold && self.cased),
            // A value's names have yet to be checked.
            _ => self.plain && !self.cased && self.role != Role::Value,
        }
    }

    /// Whether every reading that it has is itself, in one case or the other.
    pub(crate) fn is_plain_ascii(&self) -> bool {
        self.plain && self.ascii
    }

    /// Charges for the memory that reading it under `slot` is about to take.
    #[inline]
    pub(crate) fn reserve(
        &self,
        slot: Slot,
        style: Style,
        budget: &mut Budget,
    ) -> Result<(), Spent> {
        let normalises = !self.composed || (style.ignores_case() && !self.ascii);
        if self.is_plain(style) || (slot.is_text() && !normalises) {
            return Ok(());
        }
        let Lazy { canonical, forms } = self.lazy(style);
        let is_paid = if normalises { canonical.get().is_some() } else { forms.get().is_some() };
        if is_paid { Ok(()) } else { budget.spend_reading(self.raw.len()) }
    }

    #[inline]
    pub(crate) fn read(&self, slot: Slot, style: Style) -> Result<&str, Unreadable> {
        if self.is_plain(style) {
            // A pattern that is no URL meets a URL as it stands.
            let needs_url = slot.is_url() && self.role == Role::Value;
            return if needs_url { Err(Unreadable::NotUrl) } else { Ok(&self.raw) };
        }
        self.read_slowly(slot, style)
    }

    fn read_slowly(&self, slot: Slot, style: Style) -> Result<&str, Unreadable> {
        if slot.is_text() && self.composed && !((style.fold || style.on_windows()) && self.cased) {
            return Ok(&self.raw);
        }
        let lazy = self.lazy(style);
        let canonical = lazy.canonical.get_or_init(|| Canonical::of(&self.raw, style));
        match slot {
            Slot::TEXT => Ok(&canonical.text),
            _ if canonical.hides_escape => Err(Unreadable::HiddenEscape),
            Slot::UNDECLARED => Ok(&canonical.text),
            _ => lazy.forms.get_or_init(|| Forms::of(&canonical.text, self.role, style)).get(slot),
        }
    }

    fn lazy(&self, style: Style) -> &Lazy {
        let all = self.lazy.get_or_init(Box::default);
        let [unfolded, folded] = match style.windows {
            Windows::No => &all.usual,
            Windows::Maybe => &all.windows.get_or_init(Box::default).0,
            Windows::Path => &all.windows.get_or_init(Box::default).1,
        };
        if style.fold && self.cased { folded } else { unfolded }
    }
}

/// The path and URL readings of one string. Most are equal, and are stored once.
#[derive(Debug)]
struct Forms {
    slots: [Result<u8, Unreadable>; Slot::END],
    distinct: Vec<Box<str>>,
}

impl Forms {
    fn of(text: &str, role: Role, style: Style) -> Self {
        let mut forms = Self { slots: [Err(Unreadable::NotUrl); Slot::END], distinct: Vec::new() };
        let rounds = path::decodings(text, role, style);
        let mut dotted = false;
        for (start, backslash) in [(Slot::PATH, false), (Slot::BACKSLASH, true)] {
            forms.fill(start..start + ROUNDS + 1, &rounds, |round| {
                let keep_trailing = role == Role::Prefix;
                let read = match style.windows {
                    Windows::Maybe if backslash => {
                        path::normalise(&round.replace('\\', "/"), role, false, keep_trailing)
                    }
                    // Its only backslashes are those that start a share.
                    Windows::Path => path::normalise(round, role, false, keep_trailing),
                    _ => path::normalise(round, role, backslash, keep_trailing),
                };
                dotted |= read == Err(Unreadable::DotSegment);
                read
            });
        }
        // The URL parser would resolve the dots that make an operand match nothing.
        let url = if dotted { Err(Unreadable::DotSegment) } else { url::parse(text, role, style) };
        forms.bar_disputed_dots(Slot::URL - 1, &rounds, role, url.is_ok());
        let fault = (style.on_windows() && role == Role::Value)
            .then(|| windows_fault(&rounds, url.as_ref().ok(), style))
            .flatten();
        match url {
            Ok(url) => {
                forms.fill(Slot::URL..Slot::DECODED_URL, &[Ok(String::new())], |_| Ok(url.whole()));
                let rounds = path::decodings(&url.path, role, style);
                forms.fill_decoded_url(&rounds, |round, backslash| {
                    url.with_path(round, role, backslash)
                });
                forms.bar_disputed_dots(Slot::END - 1, &rounds, role, true);
            }
            Err(Unreadable::NotUrl) if role != Role::Value => {
                forms.fill(Slot::URL..Slot::DECODED_URL, &rounds, |_| Ok(text.to_owned()));
                forms.fill_decoded_url(&rounds, |round, _| Ok(round.to_owned()));
            }
            Err(why) => forms.fill(Slot::URL..Slot::END, &[Err(why)], |_| Err(why)),
        }
        if let Some(fault) = fault {
            // In the last reading of each kind, so that `not` can still compare the others.
            for last in [Slot::URL - 1, Slot::END - 1] {
                if let Some(slot @ Ok(_)) = forms.slots.get_mut(last) {
                    *slot = Err(Unreadable::Windows(fault));
                }
            }
        }
        forms
    }

    /// Fails the `last` reading of a kind, so that a plainer fault in an earlier one is told first.
    fn bar_disputed_dots(
        &mut self,
        last: usize,
        rounds: &[Result<String, Unreadable>],
        role: Role,
        is_url: bool,
    ) {
        let Some(slot @ Ok(_)) = self.slots.get_mut(last).filter(|_| role == Role::Value) else {
            return;
        };
        if path::climbs_over_mixed_separators(rounds) {
            *slot = Err(Unreadable::MixedSeparators);
        } else if lax::finds_other_dots(rounds, is_url) {
            *slot = Err(Unreadable::LaxDots);
        }
    }

    fn fill_decoded_url(
        &mut self,
        rounds: &[Result<String, Unreadable>],
        read: impl Fn(&str, bool) -> Result<String, Unreadable>,
    ) {
        let decoded = rounds.get(1..).filter(|later| !later.is_empty()).unwrap_or(rounds);
        for (start, backslash) in [(Slot::DECODED_URL, false), (Slot::DECODED_URL + ROUNDS, true)] {
            self.fill(start..start + ROUNDS, decoded, |round| read(round, backslash));
        }
    }

    /// Reads one round into each slot; the last round stands for all that follow it.
    fn fill(
        &mut self,
        slots: Range<usize>,
        rounds: &[Result<String, Unreadable>],
        mut read: impl FnMut(&str) -> Result<String, Unreadable>,
    ) {
        let mut rounds = rounds.iter();
        let mut current = Err(Unreadable::Unstable);
        for slot in self.slots.get_mut(slots).into_iter().flatten() {
            if let Some(round) = rounds.next() {
                current = round.as_deref().map_err(|why| *why).and_then(&mut read).map(|text| {
                    let known = self.distinct.iter().position(|other| **other == *text);
                    known.unwrap_or_else(|| {
                        self.distinct.push(text.into());
                        self.distinct.len() - 1
                    }) as u8
                });
            }
            *slot = current;
        }
    }

    fn get(&self, slot: Slot) -> Result<&str, Unreadable> {
        let index = self.slots.get(slot.0).copied().unwrap_or(Err(Unreadable::Unstable))?;
        self.distinct.get(usize::from(index)).map(|text| &**text).ok_or(Unreadable::Unstable)
    }
}

/// What Windows makes doubtful in a value, as it is sent, decoded, or parsed as a URL.
fn windows_fault(
    rounds: &[Result<String, Unreadable>],
    url: Option<&url::Parts>,
    style: Style,
) -> Option<windows::Fault> {
    let whole = url.map(url::Parts::whole);
    let check = match &whole {
        _ if style.is_windows_path() => windows::check_path,
        // Its path is on another machine, unless it climbs out of the URL.
        Some(whole)
            if !whole.starts_with("file:")
                && !rounds.iter().flatten().any(|it| it.contains("..")) =>
        {
            return None;
        }
        _ => windows::check_other,
    };
    rounds.iter().flatten().chain(&whole).find_map(|it| check(it).err())
}

/// Whether some path reading of an operand has a `.` or `..` segment.
pub(crate) fn has_dot_segment(operand: &Text<'_>) -> bool {
    super::Slot::for_patterns(Some(crate::ArgumentKind::Path))
        .any(|slot| operand.read(slot, Style::EXACT) == Err(Unreadable::DotSegment))
}

/// The separator that gives an absolute path or a URL its boundary, if the prefix lacks it.
///
/// A URL with a query or a fragment has its whole path already.
pub(crate) fn missing_boundary(prefix: &str) -> Option<char> {
    let is_windows = prefix.starts_with("\\\\")
        || matches!(prefix.as_bytes(), [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic());
    let is_url =
        || !prefix.contains(['?', '#']) && url::parse(prefix, Role::Prefix, Style::EXACT).is_ok();
    let is_open =
        !prefix.ends_with(['/', '\\']) && (prefix.starts_with('/') || is_windows || is_url());
    is_open.then_some(if is_windows && !prefix.contains('/') { '\\' } else { '/' })
}

/// Whether a string starts as a path or a URL does, and not as prose.
pub(crate) fn looks_like_path(text: &str) -> bool {
    // A folder's name may have spaces, so only a label or a line sets the rest apart.
    let start = text.trim_start().lines().next().and_then(|it| it.split(": ").next());
    let start = start.unwrap_or_default();
    start.contains(['/', '\\']) || start.starts_with(['.', '~']) || super::count_escapes(start) > 0
}
