//! The ways in which a server might read a string. Values and operands go through the same code.

mod lax;
mod path;
mod url;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc, is_nfc_quick};

use crate::fold::fold_char;
use crate::kinds::ArgumentKind;
use crate::limits::{Budget, Spent};

pub(crate) use self::path::{count_escapes, has_dot_segment};

/// Stands for a wildcard in a glob's text. No path may hold it, and it is inert under NFC,
/// folding and decoding, so a glob can be read like any other string.
pub(crate) const HOLE: char = '\0';

/// Rounds of percent-decoding after which a string must be stable.
const ROUNDS: usize = 4;

/// The reading of a string under which a constraint failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reading {
    /// The string as it is, after NFC.
    Text,
    /// Dot segments resolved and separators collapsed.
    Path,
    /// A path after one or more rounds of percent-decoding.
    DecodedPath,
    /// A path, decoded or not, with `\` as a separator.
    Backslash,
    /// The WHATWG serialisation.
    Url,
    /// A URL with its path decoded and normalised.
    DecodedUrl,
}

impl Reading {
    /// A stable name, such as `decoded-path`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Path => "path",
            Self::DecodedPath => "decoded-path",
            Self::Backslash => "backslash",
            Self::Url => "url",
            Self::DecodedUrl => "decoded-url",
        }
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// One exact reading, by number, so that the readings of a kind are a range.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(usize);

impl Slot {
    /// Text, for the kind `text`.
    pub(crate) const TEXT: Self = Self(0);
    /// Text, for an undeclared argument: a prefix admits its own directory.
    pub(crate) const UNDECLARED: Self = Self(1);
    /// Zero to four rounds of decoding; then the same with backslashes as separators.
    const PATH: usize = 2;
    const BACKSLASH: usize = Self::PATH + ROUNDS + 1;
    const URL: usize = Self::BACKSLASH + ROUNDS + 1;
    /// One to four rounds; then the same with backslashes as separators.
    const DECODED_URL: usize = Self::URL + 1;
    const END: usize = Self::DECODED_URL + 2 * ROUNDS;

    /// The readings under which `eq` and `in` must hold.
    #[inline]
    pub(crate) fn for_equality(kind: Option<ArgumentKind>) -> impl Iterator<Item = Self> {
        Self::range(kind, Self::PATH).map(Self)
    }

    /// The readings under which `prefix` and `glob` must hold.
    #[inline]
    pub(crate) fn for_patterns(kind: Option<ArgumentKind>) -> impl Iterator<Item = Self> {
        Self::range(kind, Self::END).map(Self)
    }

    #[inline]
    pub(crate) fn first(kind: Option<ArgumentKind>) -> Self {
        Self(Self::range(kind, Self::END).start)
    }

    #[inline]
    fn range(kind: Option<ArgumentKind>, undeclared_end: usize) -> Range<usize> {
        match kind {
            Some(ArgumentKind::Text) => 0..1,
            None => 1..undeclared_end,
            Some(ArgumentKind::Path) => Self::PATH..Self::URL,
            Some(ArgumentKind::Uri) => Self::URL..Self::END,
        }
    }

    #[inline]
    pub(crate) fn is_text(self) -> bool {
        self.0 < Self::PATH
    }

    #[inline]
    pub(crate) fn is_url(self) -> bool {
        self.0 >= Self::URL
    }

    /// Whether no value has a backslash under this reading.
    pub(crate) fn bars_backslash(self) -> bool {
        (Self::BACKSLASH..=Self::URL).contains(&self.0)
    }

    pub(crate) fn reading(self) -> Reading {
        match self.0 {
            ..Self::PATH => Reading::Text,
            Self::PATH => Reading::Path,
            Self::URL => Reading::Url,
            Self::DECODED_URL.. => Reading::DecodedUrl,
            Self::BACKSLASH.. => Reading::Backslash,
            _ => Reading::DecodedPath,
        }
    }
}

/// Why a string has no value under a reading.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it climbs above its root")]
    AboveRoot,
    #[error("it holds a NUL")]
    Nul,
    #[error("it still changes after four rounds of percent-decoding")]
    Unstable,
    #[error("it does not percent-decode to UTF-8")]
    NotUtf8,
    #[error("Unicode normalisation would hide a percent-escape in it")]
    HiddenEscape,
    #[error("it has several `..` segments and spells its separators in more than one way")]
    MixedSeparators,
    #[error(
        "a URL parser, which drops tabs and line breaks and stops at `?` or `#`, would resolve its dots differently"
    )]
    LaxDots,
    #[error("it has a dot segment")]
    DotSegment,
    #[error("it is neither a file: URL nor an absolute URL with a host")]
    NotUrl,
    #[error("it starts like a URL but does not parse as one")]
    BadUrl,
    #[error("URL parsers disagree on a backslash, a control character, outer spaces or userinfo")]
    Disputed,
    #[error("it holds a lone surrogate")]
    LoneSurrogate,
}

/// What a string is for, where that changes how it is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// An argument, or an operand of `eq` or `in`.
    Value,
    /// Keeps a trailing separator, which marks the boundary.
    Prefix,
    /// Has a [`HOLE`] for each wildcard. `deep` if one of them is `**`.
    Glob { deep: bool },
}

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
    /// Folding may change it.
    cased: bool,
    /// Unfolded, then folded.
    lazy: OnceLock<Box<[Lazy; 2]>>,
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
        let cased = scan.upper || !scan.ascii;
        Self { raw, role, ascii: scan.ascii, composed, plain, cased, lazy: OnceLock::new() }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &str {
        &self.raw
    }

    /// Whether it reads as itself in every way, so that one comparison decides.
    #[inline]
    pub(crate) fn is_plain(&self, fold: bool) -> bool {
        self.plain && !(fold && self.cased)
    }

    /// Charges for the memory that reading it under `slot` is about to take.
    #[inline]
    pub(crate) fn reserve(&self, slot: Slot, fold: bool, budget: &mut Budget) -> Result<(), Spent> {
        let normalises = !self.composed || (fold && !self.ascii);
        if self.is_plain(fold) || (slot.is_text() && !normalises) {
            return Ok(());
        }
        let Lazy { canonical, forms } = self.lazy(fold);
        let is_paid = if normalises { canonical.get().is_some() } else { forms.get().is_some() };
        if is_paid { Ok(()) } else { budget.spend_reading(self.raw.len()) }
    }

    #[inline]
    pub(crate) fn read(&self, slot: Slot, fold: bool) -> Result<&str, Unreadable> {
        if self.is_plain(fold) {
            // A pattern that is no URL meets a URL as it stands.
            let needs_url = slot.is_url() && self.role == Role::Value;
            return if needs_url { Err(Unreadable::NotUrl) } else { Ok(&self.raw) };
        }
        self.read_slowly(slot, fold)
    }

    fn read_slowly(&self, slot: Slot, fold: bool) -> Result<&str, Unreadable> {
        if slot.is_text() && self.composed && !(fold && self.cased) {
            return Ok(&self.raw);
        }
        let lazy = self.lazy(fold);
        let canonical = lazy.canonical.get_or_init(|| Canonical::of(&self.raw, fold));
        match slot {
            Slot::TEXT => Ok(&canonical.text),
            _ if canonical.hides_escape => Err(Unreadable::HiddenEscape),
            Slot::UNDECLARED => Ok(&canonical.text),
            _ => lazy.forms.get_or_init(|| Forms::of(&canonical.text, self.role, fold)).get(slot),
        }
    }

    fn lazy(&self, fold: bool) -> &Lazy {
        let [unfolded, folded] = &**self.lazy.get_or_init(Box::default);
        if fold && self.cased { folded } else { unfolded }
    }
}

/// Settling a doubt means normalising, which a long string must pay for first.
fn is_cheaply_nfc(text: &str) -> bool {
    const SHORT: usize = 4 << 10;
    if text.len() <= SHORT { is_nfc(text) } else { is_nfc_quick(text.chars()) == IsNormalized::Yes }
}

/// A string after NFC and, if asked, folding.
#[derive(Debug)]
struct Canonical {
    text: String,
    /// In `%2f` and a combining dot, NFC fuses the `f` with the dot. A server that only decodes
    /// would find a separator that no reading of the normalised string shows.
    hides_escape: bool,
}

impl Canonical {
    fn of(raw: &str, fold: bool) -> Self {
        if raw.is_ascii() {
            let text = if fold { raw.to_ascii_lowercase() } else { raw.to_owned() };
            return Self { text, hides_escape: false };
        }
        let text: String =
            if fold { raw.nfc().map(fold_char).nfc().collect() } else { raw.nfc().collect() };
        Self { hides_escape: count_escapes(&text) != count_escapes(raw), text }
    }
}

/// The path and URL readings of one string. Most are equal, and are stored once.
#[derive(Debug)]
struct Forms {
    slots: [Result<u8, Unreadable>; Slot::END],
    distinct: Vec<Box<str>>,
}

impl Forms {
    fn of(text: &str, role: Role, fold: bool) -> Self {
        let mut forms = Self { slots: [Err(Unreadable::NotUrl); Slot::END], distinct: Vec::new() };
        let rounds = path::decodings(text, role, fold);
        let mut dotted = false;
        for (start, backslash) in [(Slot::PATH, false), (Slot::BACKSLASH, true)] {
            forms.fill(start..start + ROUNDS + 1, &rounds, |round| {
                let read = path::normalise(round, role, backslash, role == Role::Prefix);
                dotted |= read == Err(Unreadable::DotSegment);
                read
            });
        }
        // The URL parser would resolve the dots that make an operand match nothing.
        let url = if dotted { Err(Unreadable::DotSegment) } else { url::parse(text, role, fold) };
        forms.bar_disputed_dots(Slot::URL - 1, &rounds, role, url.is_ok());
        match url {
            Ok(url) => {
                forms.fill(Slot::URL..Slot::DECODED_URL, &[Ok(String::new())], |_| Ok(url.whole()));
                let rounds = path::decodings(&url.path, role, fold);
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
