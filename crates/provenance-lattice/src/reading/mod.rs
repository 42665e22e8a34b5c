//! The ways in which a server might read a string. Values and operands go through the same code.

mod disguise;
mod lax;
mod opaque;
mod path;
mod style;
mod text;
mod url;
pub(crate) mod windows;

use std::fmt;
use std::ops::Range;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc, is_nfc_quick};

use crate::fold::{fold_as_ntfs, fold_char};
use crate::kinds::ArgumentKind;

pub(crate) use self::disguise::undisguised;
pub(crate) use self::opaque::canonical;
pub(crate) use self::style::{Style, Windows};
pub(crate) use self::text::{Text, has_dot_segment, looks_like_path, missing_boundary};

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
    /// An absolute path on the server's machine, with its symbolic links resolved.
    ResolvedPath,
    /// A path as Windows opens it.
    WindowsPath,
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
            Self::ResolvedPath => "resolved-path",
            Self::WindowsPath => "windows-path",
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
            Some(ArgumentKind::Path | ArgumentKind::WindowsPath) => Self::PATH..Self::URL,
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

    pub(crate) fn drops_trailing_separator(self) -> bool {
        !self.is_text() && self.0 != Self::URL
    }

    /// Whether the same two strings would compare alike under both.
    pub(crate) fn compares_like(self, other: Self) -> bool {
        let class = |it: Self| (it.is_text(), it.is_url(), it.drops_trailing_separator());
        class(self) == class(other)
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
    #[error("it percent-decodes to an overlong spelling of an ASCII character")]
    Overlong,
    #[error("a decoder that drops bytes which are not UTF-8 would find a `..` in it")]
    SplitDots,
    #[error("Unicode normalisation would hide a percent-escape in it")]
    HiddenEscape,
    #[error("it has several `..` segments and spells its separators in more than one way")]
    MixedSeparators,
    #[error(
        "a URL parser, which drops tabs, line breaks and `;` parameters and stops at `?` or `#`, would resolve its dots differently"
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
    #[error("{0}")]
    Windows(windows::Fault),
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
    fn of(raw: &str, style: Style) -> Self {
        if style.is_windows_path() || (style.on_windows() && windows::has_volume(raw)) {
            let text = windows::respell(raw);
            return match style.fold {
                true => Self::of(&text, Style::FOLDED),
                // NTFS does not normalise, so two forms of one letter are two names.
                false => {
                    Self { text: text.chars().map(fold_as_ntfs).collect(), hides_escape: false }
                }
            };
        }
        if raw.is_ascii() {
            let text = if style.fold { raw.to_ascii_lowercase() } else { raw.to_owned() };
            return Self { text, hides_escape: false };
        }
        let text: String =
            if style.fold { raw.nfc().map(fold_char).nfc().collect() } else { raw.nfc().collect() };
        Self { hides_escape: count_escapes(&text) != count_escapes(raw), text }
    }
}

pub(crate) fn count_escapes(text: &str) -> usize {
    let is_escape = |bytes: &&[u8]| matches!(bytes, [b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit());
    text.as_bytes().windows(3).filter(is_escape).count()
}
