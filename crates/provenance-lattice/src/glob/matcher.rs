//! Matches a glob by moving all of its states at once, 64 to a word.
//!
//! State `n` means that the first `n` characters of the pattern are matched, stars aside: a star is
//! a loop on the state where it stands. No input is much slower than another, and nothing is kept.

use regex_syntax::hir::ClassUnicode;
use smallvec::{SmallVec, smallvec};

use super::Wildcard;
use crate::reading::HOLE;

type States = SmallVec<[u64; 2]>;

/// What leads from a state to the next, where `?` does not.
enum Step {
    Literal(char),
    Class(ClassUnicode),
}

impl Step {
    fn takes(&self, c: char) -> bool {
        match self {
            Self::Literal(literal) => *literal == c,
            Self::Class(class) => {
                let at = class.ranges().partition_point(|range| range.end() < c);
                class.ranges().get(at).is_some_and(|range| range.start() <= c)
            }
        }
    }
}

struct Matcher {
    last: usize,
    /// The states with a `?`, those with any star and those with `**`.
    one: States,
    star: States,
    deep: States,
    /// Steps by state: those that only an ASCII character can take, and the rest.
    narrow: SmallVec<[(usize, Step); 16]>,
    wide: Vec<(usize, Step)>,
}

/// Whether all of `value` matches `form`, which has a [`HOLE`] for each wildcard.
pub(super) fn is_match(form: &str, wildcards: &[Wildcard], fold: bool, value: &str) -> bool {
    Matcher::new(form, wildcards, fold).run(value)
}

impl Matcher {
    fn new(form: &str, wildcards: &[Wildcard], fold: bool) -> Self {
        let none: States = smallvec![0; form.len() / 64 + 1];
        let (one, star, deep) = (none.clone(), none.clone(), none);
        let mut this = Self { last: 0, one, star, deep, narrow: SmallVec::new(), wide: Vec::new() };
        let mut wildcards = wildcards.iter();
        for c in form.chars() {
            let at = this.last;
            match if c == HOLE { wildcards.next() } else { None } {
                Some(star @ (Wildcard::Star | Wildcard::Deep)) => {
                    add(&mut this.star, at);
                    if matches!(star, Wildcard::Deep) {
                        add(&mut this.deep, at);
                    }
                    continue;
                }
                Some(Wildcard::One) => add(&mut this.one, at),
                Some(Wildcard::Class(class)) => {
                    this.wide.push((at, Step::Class(class.resolve(fold))));
                }
                None if c.is_ascii() => this.narrow.push((at, Step::Literal(c))),
                None => this.wide.push((at, Step::Literal(c))),
            }
            this.last += 1;
        }
        this
    }

    fn run(&self, value: &str) -> bool {
        let words = self.one.len();
        let mut live: States = smallvec![0; words];
        add(&mut live, 0);
        // Rows of the states that a character moves on. The first is for any beyond ASCII, and is
        // made afresh; an ASCII character gets its own when it first occurs.
        let mut rows: SmallVec<[u64; 32]> = smallvec![0; words];
        let mut row_of = [0_u8; 128];
        for c in value.chars() {
            let (row, is_new) = match row_of.get_mut(c as usize) {
                None => (0, true),
                Some(row @ 0) => {
                    *row = (rows.len() / words) as u8;
                    rows.extend(std::iter::repeat_n(0, words));
                    (usize::from(*row), true)
                }
                Some(row) => (usize::from(*row), false),
            };
            let Some(moving) = rows.get_mut(row * words..(row + 1) * words) else { return false };
            if is_new {
                self.moved_by(c, moving);
            }
            let staying = if c == '/' { &self.deep } else { &self.star };
            let (mut carry, mut any) = (0, 0);
            for ((live, moving), staying) in live.iter_mut().zip(&*moving).zip(staying) {
                let moved = *live & moving;
                *live = (moved << 1) | carry | (*live & staying);
                carry = moved >> 63;
                any |= *live;
            }
            if any == 0 {
                return false;
            }
        }
        live.get(self.last / 64).is_some_and(|word| word >> (self.last % 64) & 1 == 1)
    }

    fn moved_by(&self, c: char, states: &mut [u64]) {
        for (word, one) in states.iter_mut().zip(&self.one) {
            *word = if c == '/' { 0 } else { *one };
        }
        let narrow = if c.is_ascii() { &self.narrow[..] } else { &[] };
        for (at, _) in narrow.iter().chain(&self.wide).filter(|(_, step)| step.takes(c)) {
            add(states, *at);
        }
    }
}

fn add(states: &mut [u64], state: usize) {
    if let Some(word) = states.get_mut(state / 64) {
        *word |= 1 << (state % 64);
    }
}
