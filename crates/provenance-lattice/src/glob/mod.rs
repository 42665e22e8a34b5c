//! The glob dialect of SEP-3246 §3.2.4.

mod matcher;

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::Chars;

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use unicode_normalization::UnicodeNormalization;

use crate::fold::fold_range;
use crate::limits::{Budget, Spent};
use crate::reading::{HOLE, Role, Text, count_escapes};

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
    /// The characters that it matches in a value, which is already folded if `fold` is set.
    pub(crate) fn resolve(&self, fold: bool) -> ClassUnicode {
        let range = |(low, high)| ClassUnicodeRange::new(low, high);
        let mut class = ClassUnicode::new(self.ranges.iter().copied().map(range));
        if fold {
            let images = class.iter().flat_map(|range| fold_range(range.start(), range.end()));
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
}

impl Glob {
    pub(crate) fn parse(source: &str) -> Result<Self, &'static str> {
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
        Ok(Self {
            source: source.into(),
            text: Text::new(text.into(), Role::Glob { deep }),
            wildcards: wildcards.into(),
        })
    }

    /// Matches a reading of a value against `form`, the same reading of this glob.
    pub(crate) fn matches(
        &self,
        form: &str,
        value: &str,
        fold: bool,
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
                budget.spend(self.compile_cost(fold))?;
                // A class is one byte of `inner`, and the one state that is tried on its own.
                let classes = self.wildcards.iter().filter(|w| matches!(w, Wildcard::Class(_)));
                budget.spend(middle.len().saturating_mul(inner.len() + 2 * classes.count()))?;
                Ok(matcher::is_match(inner, &self.wildcards, fold, middle))
            }
        }
    }

    pub(crate) fn compile_cost(&self, fold: bool) -> usize {
        let per_byte = if fold && !self.source.is_ascii() { 4096 } else { 128 };
        self.source.len().saturating_mul(per_byte).saturating_add(2048)
    }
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
