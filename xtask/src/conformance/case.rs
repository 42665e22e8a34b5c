//! What a suite is made of, and when an answer is right.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A list of cases, and the way to answer them with our crates.
pub(crate) struct Suite {
    /// Names the file, `conformance-vectors/NAME.json`.
    pub(crate) name: &'static str,
    /// Tells an implementer what the members of an input and of an answer mean.
    pub(crate) about: &'static str,
    /// States the cases. Must be deterministic.
    pub(crate) cases: fn() -> Result<Vec<Case>>,
    /// Answers one input with a JSON object. A refusal is an answer; `Err` is a broken case.
    pub(crate) answer: fn(&Value) -> Result<Value>,
}

/// Why a case's expected answer is the right one.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Basis {
    Spec(String),
    Ruling(String),
}

impl Basis {
    /// A proposal or an RFC requires it. Cite the section: `SEP-3246 §3.2`.
    pub(crate) fn spec(section: impl Into<String>) -> Self {
        Self::Spec(section.into())
    }

    /// The texts are silent or unsafe, and we decided. State the rule in a sentence.
    pub(crate) fn ruling(rule: impl Into<String>) -> Self {
        Self::Ruling(rule.into())
    }
}

/// One input, and the answer that it must get.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    pub(super) id: String,
    pub(super) basis: Basis,
    pub(super) input: Value,
    expected: Value,
    /// Further members of the answer, demanded of our crates alone.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    toolbound: Map<String, Value>,
}

impl Case {
    /// `expected` is an object. An answer needs each of its members, and may have more.
    ///
    /// JSON whose exact text matters (a large number, a duplicate key) belongs in a string.
    pub(crate) fn new(id: impl Into<String>, basis: Basis, input: Value, expected: Value) -> Self {
        Self { id: id.into(), basis, input, expected, toolbound: Map::new() }
    }

    /// Our answer must also have this refusal code, as its member `code`.
    pub(crate) fn code(self, code: &str) -> Self {
        self.ours("code", code)
    }

    /// Our answer must also have this member. Other implementations need not.
    pub(crate) fn ours(mut self, member: &str, value: impl Into<Value>) -> Self {
        self.toolbound.insert(member.to_owned(), value.into());
        self
    }

    pub(crate) fn input(&self) -> &Value {
        &self.input
    }

    /// Sorts keys, so that a file does not depend on serde_json's features.
    pub(super) fn sort_keys(&mut self) {
        self.input.sort_all_objects();
        self.expected.sort_all_objects();
        self.toolbound.sort_keys();
        self.toolbound.values_mut().for_each(Value::sort_all_objects);
    }

    /// Judges any implementation's answer.
    pub(super) fn check(&self, answer: &Value) -> Result<()> {
        let expected = self.expected.as_object().filter(|members| !members.is_empty());
        has_members(answer, expected.context("`expected` must be an object with a member")?)
    }

    /// Judges our own answer.
    pub(super) fn check_ours(&self, answer: &Value) -> Result<()> {
        self.check(answer)?;
        has_members(answer, &self.toolbound)
    }
}

fn has_members(answer: &Value, members: &Map<String, Value>) -> Result<()> {
    for (name, wanted) in members {
        let right = answer.get(name).is_some_and(|found| same(found, wanted));
        ensure!(right, "`{name}` should be {wanted}, but the answer was {answer}");
    }
    Ok(())
}

/// JSON equality, under which `5` is `5.0`: languages differ in which they print.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn expecting(expected: Value) -> Case {
        Case::new("case", Basis::spec("RFC 8785 §3"), Value::Null, expected)
    }

    #[test]
    fn only_the_top_level_may_have_further_members() {
        let case = expecting(json!({"rule": {"n": 5}}));
        assert!(case.check(&json!({"rule": {"n": 5.0}, "note": "x"})).is_ok());
        assert!(case.check(&json!({"rule": {"n": 5, "note": "x"}})).is_err());
        assert!(case.check(&json!({"rule": {"n": 6}})).is_err());
        assert!(case.check(&json!({})).is_err());
    }

    #[test]
    fn a_code_is_demanded_of_us_alone() {
        let case = expecting(json!({"valid": false})).code("jcs.syntax");
        let answer = json!({"valid": false, "code": "other"});
        assert!(case.check(&answer).is_ok());
        assert!(case.check_ours(&answer).is_err());
        assert!(case.check_ours(&json!({"valid": false, "code": "jcs.syntax"})).is_ok());
    }

    #[test]
    fn a_case_that_expects_nothing_fails() {
        assert!(expecting(json!({})).check(&json!({})).is_err());
        assert!(expecting(json!(true)).check(&json!(true)).is_err());
    }
}
