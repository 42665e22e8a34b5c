//! Runs many operands in step over all strings, under one reading.

use std::collections::{HashSet, VecDeque};

use regex_syntax::hir::ClassUnicode;

use super::Mask;
use crate::glob::Wildcard;
use crate::limits::{Budget, Spent};
use crate::operator::{Atom, own_directory};
use crate::reading::{HOLE, Slot, Style, Text};

/// States after which a search gives up and reports what it has.
const MAX_STATES: usize = 1 << 14;

/// Something that a string can match: a pattern, or one string of a set.
#[derive(Debug, Clone, Copy)]
pub(super) enum Leaf<'a> {
    Pattern(&'a Atom),
    Exactly(&'a Text<'static>),
}

impl<'a> Leaf<'a> {
    pub(super) fn text(self) -> Option<&'a Text<'static>> {
        match self {
            Self::Pattern(atom) => atom.pattern(),
            Self::Exactly(text) => Some(text),
        }
    }

    /// `None` if it matches nothing under the reading.
    pub(super) fn form(self, slot: Slot, style: Style) -> Option<&'a str> {
        self.text()?.read(slot, style).ok()
    }
}

#[derive(Debug)]
enum Symbol {
    Char(char),
    /// The separator that ends a prefix, or a glob's last folder: the string may also stop before it.
    Boundary,
    One,
    Class(ClassUnicode),
    Star,
    Deep,
    End,
}

/// The strings that satisfy all the required leaves and one exact set of the others.
#[derive(Debug)]
pub(super) struct Example {
    pub(super) mask: Mask,
    /// They read as themselves under every text and path reading.
    pub(super) plain: bool,
    /// A shortest one.
    pub(super) example: String,
}

#[derive(Debug)]
pub(super) struct Search {
    pub(super) found: Vec<Example>,
    /// No other mask is possible.
    pub(super) complete: bool,
}

/// What the characters so far say about a string's form. A reading yields only some forms.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Shape {
    Empty,
    Root,
    Separator,
    Dot,
    DotDot,
    Segment,
    /// Not a normal path, or (as text) not plain.
    Odd,
    /// In a URL: how much of `x://x` has been seen.
    Url(u8),
}

impl Shape {
    /// `None` if the reading yields no string that goes on this way.
    fn next(self, c: char, slot: Slot) -> Option<Self> {
        let next = match (self, c) {
            (_, '\0') if slot != Slot::TEXT => return None,
            (Self::Url(0), 'a'..='z') => Self::Url(1),
            (Self::Url(1), 'a'..='z' | '0'..='9' | '+' | '-' | '.') => Self::Url(1),
            (Self::Url(1), ':') => Self::Url(2),
            (Self::Url(seen @ (2 | 3)), '/') => Self::Url(seen + 1),
            (Self::Url(0..=3), _) => return None,
            (Self::Url(_), _) => Self::Url(5),
            (Self::Odd, _) => Self::Odd,
            (_, '%' | '\\' | ':' | '\0') if slot.is_text() => Self::Odd,
            (Self::Empty, '/') => Self::Root,
            (Self::Segment, '/') => Self::Separator,
            (_, '/') => Self::Odd,
            (Self::Empty | Self::Root | Self::Separator, '.') => Self::Dot,
            (Self::Dot, '.') => Self::DotDot,
            _ => Self::Segment,
        };
        (next != Self::Odd || slot.is_text()).then_some(next)
    }

    fn is_normal(self) -> bool {
        matches!(self, Self::Empty | Self::Root | Self::Segment | Self::Url(5))
    }
}

/// Every leaf's tokens end to end, each with its leaf's number. A state is a sorted list of
/// positions in it.
struct Machine {
    tokens: Vec<(Symbol, usize)>,
    required: usize,
    leaves: usize,
}

/// All that a search takes from a reading. Readings that ask the same question share an answer.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Question<'a> {
    pub(super) forms: Vec<Option<&'a str>>,
    text: Option<Slot>,
    url: bool,
    no_backslash: bool,
    /// Some glob admits its own directory, as it does not as text.
    pub(super) has_boundary: bool,
}

pub(super) fn question<'l, 'a: 'l>(
    leaves: impl IntoIterator<Item = &'l Leaf<'a>>,
    slot: Slot,
    style: Style,
) -> Question<'a> {
    let (mut forms, mut has_boundary) = (Vec::new(), false);
    for leaf in leaves {
        let form = leaf.form(slot, style);
        if let (Leaf::Pattern(Atom::Glob(glob)), Some(form)) = (leaf, form) {
            has_boundary |= glob.admits_own_directory(form, slot);
        }
        forms.push(form);
    }
    // Worth a search of its own only if some operand asks for a backslash.
    let no_backslash = slot.bars_backslash()
        && !style.is_windows_path()
        && forms.iter().flatten().any(|form| form.contains('\\'));
    Question {
        forms,
        text: slot.is_text().then_some(slot),
        url: slot.is_url(),
        no_backslash,
        has_boundary,
    }
}

/// Finds which sets of `others` can hold of a string that satisfies all of `required`.
pub(super) fn search(
    required: &[Leaf<'_>],
    others: &[Leaf<'_>],
    slot: Slot,
    style: Style,
    budget: &mut Budget,
) -> Result<Search, Spent> {
    let leaves = required.len() + others.len();
    let mut machine = Machine { tokens: Vec::new(), required: required.len(), leaves };
    let no_backslash = question(required.iter().chain(others), slot, style).no_backslash;
    let mut start = Vec::new();
    for (number, &leaf) in required.iter().chain(others).enumerate() {
        let first = machine.tokens.len();
        if machine.add(leaf, number, slot, style, budget)? {
            machine.enter(first, &mut start);
        }
    }
    let start = (start, if slot.is_url() { Shape::Url(0) } else { Shape::Empty });
    let mut seen = HashSet::from([start.clone()]);
    let mut queue = VecDeque::from([(start, String::new())]);
    let (mut found, mut reported) = (Vec::new(), HashSet::new());
    while let Some(((state, shape), example)) = queue.pop_front() {
        budget.spend(16 + leaves + example.len() / 8)?;
        let plain = shape.is_normal();
        if let Some(mask) = machine.accepted(&state).filter(|_| plain || slot.is_text())
            // The empty string is a poor example, so it does not use up its mask's turn.
            && (example.is_empty() || reported.insert((mask.clone(), plain)))
        {
            found.push(Example { mask, plain, example: example.clone() });
        }
        for c in machine.alphabet(&state, shape, style, budget)? {
            if c == '\\' && no_backslash {
                continue;
            }
            budget.spend(2 + state.len())?;
            let Some(next) =
                shape.next(c, slot).and_then(|shape| Some((machine.step(&state, c)?, shape)))
            else {
                continue;
            };
            budget.spend(16 + 2 * next.0.len())?;
            if !seen.contains(&next) {
                if seen.len() >= MAX_STATES {
                    return Ok(Search { found, complete: false });
                }
                // Charged by size, so that the budget caps memory too.
                budget.spend(8 * next.0.len() + example.len() / 2)?;
                seen.insert(next.clone());
                queue.push_back((next, format!("{example}{c}")));
            }
        }
    }
    Ok(Search { found, complete: true })
}

impl Machine {
    /// False if the leaf matches nothing.
    fn add(
        &mut self,
        leaf: Leaf<'_>,
        number: usize,
        slot: Slot,
        style: Style,
        budget: &mut Budget,
    ) -> Result<bool, Spent> {
        let Some(form) = leaf.form(slot, style) else { return Ok(false) };
        budget.spend(4 + 8 * form.len())?;
        let mut push = |token| self.tokens.push((token, number));
        match leaf {
            Leaf::Pattern(Atom::Glob(glob)) => {
                if glob.wildcards.iter().any(|wildcard| matches!(wildcard, Wildcard::Class(_))) {
                    budget.spend(glob.compile_cost(style) / 8)?;
                }
                let mut wildcards = glob.wildcards.iter();
                let boundary = glob.admits_own_directory(form, slot).then(|| form.len() - 2);
                for (at, c) in form.char_indices() {
                    push(match (c == HOLE).then(|| wildcards.next()).flatten() {
                        None if boundary == Some(at) => Symbol::Boundary,
                        None => Symbol::Char(c),
                        Some(Wildcard::One) => Symbol::One,
                        Some(Wildcard::Star) => Symbol::Star,
                        Some(Wildcard::Deep) => Symbol::Deep,
                        Some(Wildcard::Class(class)) => Symbol::Class(class.resolve(style)),
                    });
                }
            }
            Leaf::Pattern(Atom::Set(_) | Atom::Range(_) | Atom::Not(_) | Atom::From(_)) => {
                return Ok(false);
            }
            Leaf::Pattern(Atom::Prefix(_)) => {
                let stem = own_directory(form, slot);
                stem.unwrap_or(form).chars().map(Symbol::Char).for_each(&mut push);
                stem.into_iter().for_each(|_| push(Symbol::Boundary));
                push(Symbol::Deep);
            }
            Leaf::Exactly(_) => form.chars().map(Symbol::Char).for_each(&mut push),
        }
        push(Symbol::End);
        Ok(true)
    }

    fn at<'s>(&'s self, state: &'s [usize]) -> impl Iterator<Item = (usize, &'s Symbol, usize)> {
        state.iter().filter_map(|&at| self.tokens.get(at).map(|(token, leaf)| (at, token, *leaf)))
    }

    /// Adds a position, and those reached from it by skipping stars.
    fn enter(&self, mut at: usize, state: &mut Vec<usize>) {
        while let Some((token, leaf)) = self.tokens.get(at) {
            if state.last().is_none_or(|&last| last < at) {
                if matches!(token, Symbol::Deep) {
                    // `**` can do whatever the leaf's earlier positions can.
                    let same_leaf =
                        |last: &mut usize| self.tokens.get(*last).is_some_and(|(_, of)| of == leaf);
                    while state.pop_if(same_leaf).is_some() {}
                }
                state.push(at);
            }
            if !matches!(token, Symbol::Star | Symbol::Deep) {
                break;
            }
            at += 1;
        }
    }

    /// `None` once a required leaf can no longer match.
    fn step(&self, state: &[usize], c: char) -> Option<Vec<usize>> {
        let mut next = Vec::new();
        for (at, token, _) in self.at(state) {
            let target = match token {
                Symbol::Char(expected) => (c == *expected).then_some(at + 1),
                Symbol::Boundary => (c == '/').then_some(at + 1),
                Symbol::One => (c != '/').then_some(at + 1),
                Symbol::Class(class) => {
                    let ranges = class.ranges();
                    let range = ranges.get(ranges.partition_point(|range| range.end() < c));
                    range.is_some_and(|range| range.start() <= c).then_some(at + 1)
                }
                Symbol::Star => (c != '/').then_some(at),
                Symbol::Deep => Some(at),
                Symbol::End => None,
            };
            target.into_iter().for_each(|target| self.enter(target, &mut next));
        }
        let mut alive = 0;
        for (.., leaf) in self.at(&next) {
            alive += usize::from(leaf == alive);
        }
        (alive >= self.required).then_some(next)
    }

    fn accepted(&self, state: &[usize]) -> Option<Mask> {
        let mut matched = vec![false; self.leaves];
        for (_, token, leaf) in self.at(state) {
            if let (Symbol::End | Symbol::Boundary, Some(bit)) = (token, matched.get_mut(leaf)) {
                *bit = true;
            }
        }
        let (required, others) = matched.split_at_checked(self.required)?;
        required.iter().all(|bit| *bit).then(|| Mask::of(others.iter().copied()))
    }

    /// One character from each run that the state and the shapes treat alike, readable ones first.
    fn alphabet(
        &self,
        state: &[usize],
        shape: Shape,
        style: Style,
        budget: &mut Budget,
    ) -> Result<Vec<char>, Spent> {
        let mut cuts = vec![0, 0x11_0000];
        let mut cut = |low: char, high: char| cuts.extend([u32::from(low), u32::from(high) + 1]);
        ['\0', '%', '.', '/', ':', '\\'].into_iter().for_each(|c| cut(c, c));
        cut('A', 'Z');
        if matches!(shape, Shape::Url(0 | 1)) {
            [('a', 'z'), ('0', '9'), ('+', '+'), ('-', '-')]
                .into_iter()
                .for_each(|(low, high)| cut(low, high));
        }
        for (_, token, leaf) in self.at(state) {
            match token {
                // A required leaf with one way forward settles the next character.
                Symbol::Char(c)
                    if leaf == 0
                        && self.required > 0
                        && self.at(state).filter(|(.., of)| *of == 0).count() == 1 =>
                {
                    return Ok(vec![*c]);
                }
                Symbol::Char(c) => cut(*c, *c),
                Symbol::Class(class) => {
                    class.iter().for_each(|range| cut(range.start(), range.end()))
                }
                _ => {}
            }
        }
        budget.spend(2 * cuts.len())?;
        cuts.sort_unstable();
        cuts.dedup();
        let runs = cuts.iter().zip(cuts.iter().skip(1)).filter_map(|(&low, &end)| {
            let liked = ['x', 'a', '0', '-', '!', 'é']
                .into_iter()
                .find(|&c| (low..end).contains(&c.into()));
            liked.or_else(|| (low..end).find_map(char::from_u32))
        });
        let mut alphabet: Vec<char> =
            runs.filter(|c| !(style.ignores_case() && c.is_ascii_uppercase())).collect();
        alphabet.sort_by_key(|c| {
            (
                !c.is_ascii_lowercase(),
                !c.is_alphanumeric(),
                c.is_control(),
                matches!(c, '%' | '\\' | ':'),
            )
        });
        Ok(alphabet)
    }
}
