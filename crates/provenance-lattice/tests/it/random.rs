//! Seeded bounds over a small alphabet, and calls to try on them.

use fastrand::Rng;
use serde_json::{Value, json};
use toolbound_provenance_lattice::{Bound, Call, Kinds, LocalBound};

/// Every string of up to `most` pieces.
pub(crate) fn words(pieces: &[&str], most: usize) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut start = 0;
    for _ in 0..most {
        let longer: Vec<String> = words[start..]
            .iter()
            .flat_map(|word| pieces.iter().map(move |piece| format!("{word}{piece}")))
            .collect();
        start = words.len();
        words.extend(longer);
    }
    words
}

pub(crate) struct Generator {
    pub(crate) rng: Rng,
    /// Also uses what the readings treat specially.
    awkward: bool,
}

const TAME: &[&str] = &["a", "a", "b", "/"];
const AWKWARD: &[&str] =
    &["a", "a", "a", "b", "/", "/", "A", "..", "%2F", "%61", "\\", "é", "x://a"];

impl Generator {
    pub(crate) fn new(seed: u64, awkward: bool) -> Self {
        Self { rng: Rng::with_seed(seed), awkward }
    }

    fn piece(&mut self) -> &'static str {
        self.rng.choice(if self.awkward { AWKWARD } else { TAME }).unwrap()
    }

    fn string(&mut self, most: usize) -> String {
        (0..self.rng.usize(..=most)).map(|_| self.piece()).collect()
    }

    fn value(&mut self) -> Value {
        if self.rng.u8(..10) == 0 { json!(self.rng.u8(..2)) } else { json!(self.string(2)) }
    }

    fn constraint(&mut self) -> Value {
        match self.rng.u8(..10) {
            0 => json!({"eq": self.value()}),
            1 | 2 => json!({"in": (0..self.rng.u8(..5)).map(|_| self.value()).collect::<Value>()}),
            3..=5 => json!({"prefix": self.string(2)}),
            6..=8 => {
                let pieces = (0..self.rng.u8(1..4)).map(|_| match self.rng.bool() {
                    true => self.piece().replace('\\', "\\\\"),
                    false => {
                        self.rng.choice(["*", "**", "**", "?", "[ab]", "[!a]"]).unwrap().to_owned()
                    }
                });
                json!({"glob": pieces.collect::<String>()})
            }
            _ => json!({"and": [self.constraint(), self.constraint()]}),
        }
    }

    fn local_constraint(&mut self) -> Value {
        match self.rng.u8(..8) {
            0 => json!({"absent": true}),
            1 => json!({"optional": self.constraint()}),
            2 => json!({"each": self.constraint()}),
            3 => json!({"optional": {"each": self.constraint()}}),
            _ => self.constraint(),
        }
    }

    fn rules_of(&mut self, constraint: fn(&mut Self) -> Value) -> Value {
        let rule = |_| {
            let mut args = json!({});
            for (name, chance) in [("x", 19), ("y", 4)] {
                if self.rng.u8(..20) < chance {
                    args[name] = constraint(self);
                }
            }
            json!({"tool": if self.rng.u8(..30) == 0 { "u" } else { "t" }, "args": args})
        };
        (0..3).map(rule).collect::<Vec<_>>().into_iter().take(self.rng.usize(1..=3)).collect()
    }

    pub(crate) fn rules(&mut self) -> Value {
        self.rules_of(Self::constraint)
    }

    pub(crate) fn local_rules(&mut self) -> Value {
        self.rules_of(Self::local_constraint)
    }

    /// Arguments objects: every short string as `x`, and `extra` random ones.
    pub(crate) fn calls(&mut self, extra: usize) -> Vec<Value> {
        let short =
            if self.awkward { words(&AWKWARD[2..], 2) } else { words(&["a", "b", "/", "."], 4) };
        let mut calls: Vec<Value> = short.into_iter().map(|x| json!({"x": x})).collect();
        for _ in 0..extra {
            let mut arguments = json!({});
            for name in ["x", "y"] {
                arguments[name] = match self.rng.u8(..10) {
                    0 => continue,
                    1 => (0..self.rng.u8(..3)).map(|_| self.value()).collect(),
                    2..=4 => json!(self.string(6)),
                    _ => self.value(),
                };
            }
            calls.push(arguments);
        }
        calls
    }
}

/// Calls under one setting, whose readings are shared by every bound that is tried on them.
pub(crate) struct Probe<'a> {
    calls: Vec<(Call<'a>, &'a Value)>,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(arguments: &'a [Value], kinds: &'a Kinds) -> Self {
        let to_t = arguments
            .iter()
            .map(|arguments| (Call::from_value("t", Some(arguments), kinds), arguments));
        let to_u = arguments
            .iter()
            .rev()
            .take(20)
            .map(|arguments| (Call::from_value("u", Some(arguments), kinds), arguments));
        Self { calls: to_t.chain(to_u).collect() }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Call<'a>, &'a Value)> {
        self.calls.iter()
    }

    /// Arguments that `inner` admits and `outer` does not.
    pub(crate) fn escape(&self, inner: &LocalBound, outer: &LocalBound) -> Option<&Value> {
        let escapes = |call| inner.admit(None, call).is_ok() && outer.admit(None, call).is_err();
        self.calls.iter().find(|(call, _)| escapes(call)).map(|(_, arguments)| *arguments)
    }
}

pub(crate) fn reparse(json: &str) -> Bound {
    Bound::parse(json.as_bytes(), &Default::default()).unwrap()
}
