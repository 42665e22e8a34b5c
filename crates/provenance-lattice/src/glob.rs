//! The glob dialect of SEP-3246 §3.2.4.

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::Chars;
use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, Dot, Hir, Look, Repetition};
use unicode_normalization::UnicodeNormalization;

use crate::fold::{cased_in, fold_as_ntfs, fold_char};
use crate::limits::{Budget, Spent};
use crate::reading::{HOLE, Role, Slot, Style, Text, count_escapes};

/// A wildcard takes as much of an automaton as this many literal bytes.
const WILDCARD_CHARGE: usize = 16;

#[derive(Debug)]
pub(crate) enum Wildcard {
    /// `?`
    One,
    /// `*`
    Star,
    /// `**`
    Deep,
    Class(Box<Class>),
}

#[derive(Debug)]
pub(crate) struct Class {
    negated: bool,
    ranges: Vec<(char, char)>,
}

impl Class {
    /// The characters that it matches in a value, which is already folded if the style ignores case.
    pub(crate) fn resolve(&self, style: Style) -> ClassUnicode {
        let range = |(low, high)| ClassUnicodeRange::new(low, high);
        let mut class = ClassUnicode::new(self.ranges.iter().copied().map(range));
        if style.ignores_case() {
            let cased = class.iter().flat_map(|range| cased_in(range.start(), range.end()));
            let images = cased.map(if style.fold { fold_char } else { fold_as_ntfs });
            class.union(&ClassUnicode::new(images.map(|c| range((c, c))).collect::<Vec<_>>()));
        }
        if self.negated {
            class.push(range(('/', '/')));
            class.negate();
        }
        class
    }
}

/// A validated glob. Only one with a class, a `?` or several stars ever needs an automaton.
#[derive(Debug)]
pub(crate) struct Glob {
    pub(crate) source: Box<str>,
    /// The literal characters, with a [`HOLE`] for each wildcard.
    pub(crate) text: Text<'static>,
    pub(crate) wildcards: Box<[Wildcard]>,
    /// `None` once a chain has used up its allowance of automata.
    compiled: Option<[OnceLock<Box<KeptRegex>>; 3]>,
}

#[derive(Debug)]
struct KeptRegex {
    form: Box<str>,
    style: Style,
    regex: Option<Regex>,
}

impl Glob {
    /// `allowance` is how many more pattern bytes may keep their automata between calls.
    pub(crate) fn parse(source: &str, allowance: &mut usize) -> Result<Self, &'static str> {
        let normal: Cow<'_, str> =
            if source.is_ascii() { source.into() } else { source.nfc().collect::<String>().into() };
        if !source.is_ascii() && count_escapes(&normal) != count_escapes(source) {
            return Err("Unicode normalisation would hide a percent-escape in it");
        }
        let mut text = String::with_capacity(normal.len());
        let mut wildcards = Vec::new();
        let mut chars = normal.chars().peekable();
        while let Some(c) = chars.next() {
            let wildcard = match c {
                '?' => Wildcard::One,
                '*' if chars.peek() == Some(&'*') => {
                    while chars.next_if_eq(&'*').is_some() {}
                    Wildcard::Deep
                }
                '*' => Wildcard::Star,
                '[' => parse_class(&mut chars)?,
                _ => match unescape(c, &mut chars)? {
                    HOLE => Wildcard::Class(Box::new(Class {
                        negated: false,
                        ranges: vec![(HOLE, HOLE)],
                    })),
                    literal => {
                        text.push(literal);
                        continue;
                    }
                },
            };
            text.push(HOLE);
            wildcards.push(wildcard);
        }
        let deep = wildcards.iter().any(|wildcard| matches!(wildcard, Wildcard::Deep));
        let charge = source.len() + 64 + WILDCARD_CHARGE * wildcards.len();
        let left = allowance.checked_sub(charge).filter(|_| needs_automaton(&wildcards));
        *allowance = left.unwrap_or(*allowance);
        Ok(Self {
            source: source.into(),
            text: Text::new(text.into(), Role::Glob { deep }),
            wildcards: wildcards.into(),
            compiled: left.map(|_| Default::default()),
        })
    }

    /// Matches a reading of a value against `form`, the same reading of this glob.
    pub(crate) fn matches(
        &self,
        form: &str,
        value: &str,
        style: Style,
        budget: &mut Budget,
    ) -> Result<bool, Spent> {
        let (Some((head, _)), Some((_, tail))) = (form.split_once(HOLE), form.rsplit_once(HOLE))
        else {
            return Ok(form == value);
        };
        let Some(middle) = value.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail)) else {
            return Ok(false);
        };
        match *self.wildcards {
            [Wildcard::Deep] => Ok(true),
            [Wildcard::Star] => budget.spend(middle.len() / 64).map(|()| !middle.contains('/')),
            _ => {
                let inner = form.get(head.len()..form.len() - tail.len()).unwrap_or(form);
                budget.spend(self.compile_cost(style))?;
                // A pattern that defeats the lazy DFA runs on an engine whose steps are this much slower.
                budget.spend(middle.len().saturating_mul(inner.len()).saturating_mul(4))?;
                self.run(inner, middle, style).ok_or(Spent)
            }
        }
    }

    /// Whether it is a URL that ends in `/*` or `/**`, under a reading that takes the last `/` off
    /// `https://a.example/`. The value may then stop before that separator.
    pub(crate) fn admits_own_directory(&self, form: &str, slot: Slot) -> bool {
        let head = self.text.raw().split_once("://").map(|(scheme, _)| scheme);
        slot.drops_trailing_separator()
            && head.is_some_and(|scheme| !scheme.contains('/'))
            && form.strip_suffix(HOLE).is_some_and(|rest| rest.ends_with('/'))
            && matches!(self.wildcards.last(), Some(Wildcard::Star | Wildcard::Deep))
    }

    /// Whether it has an escape that is more likely the separator of a Windows path: one outside a
    /// class that is needless, or is before a `*`, or follows a drive.
    pub(crate) fn escapes_a_name(&self) -> bool {
        let (mut chars, mut is_in_class) = (self.source.chars(), false);
        while let Some(c) = chars.next() {
            match c {
                '[' | ']' => is_in_class = c == '[',
                '\\' if !matches!(chars.next(), Some('\\' | '?' | '[' | ']')) && !is_in_class => {
                    return true;
                }
                _ => {}
            }
        }
        matches!(self.source.as_bytes(),
            [drive, b':', b'\\', next, ..] if drive.is_ascii_alphabetic() && *next != b'\\')
    }

    pub(crate) fn compile_cost(&self, style: Style) -> usize {
        let per_byte = if style.ignores_case() && !self.source.is_ascii() { 4096 } else { 128 };
        self.source.len().saturating_mul(per_byte).saturating_add(2048)
    }

    /// `None` if the automaton is too large to build.
    fn run(&self, form: &str, value: &str, style: Style) -> Option<bool> {
        for cell in self.compiled.iter().flatten() {
            let kept = cell.get_or_init(|| {
                Box::new(KeptRegex { form: form.into(), style, regex: self.compile(form, style) })
            });
            if kept.style == style && *kept.form == *form {
                return kept.regex.as_ref().map(|regex| regex.is_match(value));
            }
        }
        self.compile(form, style).map(|regex| regex.is_match(value))
    }

    fn compile(&self, form: &str, style: Style) -> Option<Regex> {
        let repeat = |dot| {
            Hir::repetition(Repetition {
                min: 0,
                max: None,
                greedy: true,
                sub: Box::new(Hir::dot(dot)),
            })
        };
        let mut parts = vec![Hir::look(Look::Start)];
        let mut wildcards = self.wildcards.iter();
        for literal in form.split(HOLE) {
            parts.push(Hir::literal(literal.as_bytes()));
            // A value is valid UTF-8, so a star can run over bytes: whatever follows it can
            // start only on a character boundary.
            parts.push(match wildcards.next() {
                Some(Wildcard::One) => Hir::dot(Dot::AnyCharExcept('/')),
                Some(Wildcard::Star) => repeat(Dot::AnyByteExcept(b'/')),
                Some(Wildcard::Deep) => repeat(Dot::AnyByte),
                Some(Wildcard::Class(class)) => {
                    Hir::class(hir::Class::Unicode(class.resolve(style)))
                }
                None => Hir::look(Look::End),
            });
        }
        // Spelled out because another crate in the build may turn more engines on.
        let config = Regex::config()
            .which_captures(WhichCaptures::Implicit)
            .utf8_empty(false)
            .auto_prefilter(false)
            .dfa(false)
            .onepass(false)
            .backtrack(false)
            .nfa_size_limit(Some(4 << 20))
            .hybrid_cache_capacity(32 << 10);
        Regex::builder().configure(config).build_from_hir(&Hir::concat(parts)).ok()
    }
}

fn needs_automaton(wildcards: &[Wildcard]) -> bool {
    !matches!(wildcards, [] | [Wildcard::Star | Wildcard::Deep])
}

fn unescape(c: char, chars: &mut Peekable<Chars<'_>>) -> Result<char, &'static str> {
    if c == '\\' { chars.next().ok_or("it ends in a backslash") } else { Ok(c) }
}

fn parse_class(chars: &mut Peekable<Chars<'_>>) -> Result<Wildcard, &'static str> {
    const OPEN: &str = "a `[` is never closed";
    let negated = chars.next_if(|&c| c == '!' || c == '^').is_some();
    let mut ranges = Vec::new();
    loop {
        let low = match chars.next().ok_or(OPEN)? {
            ']' if ranges.is_empty() => return Err("a class is empty"),
            ']' => return Ok(Wildcard::Class(Box::new(Class { negated, ranges }))),
            c => unescape(c, chars)?,
        };
        let mut ahead = chars.clone();
        let high = match (ahead.next(), ahead.next()) {
            (Some('-'), Some(c)) if c != ']' => {
                *chars = ahead;
                unescape(c, chars)?
            }
            _ => low,
        };
        if high < low {
            return Err("a range runs backwards");
        }
        ranges.push((low, high));
    }
}
