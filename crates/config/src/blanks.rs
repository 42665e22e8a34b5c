//! `${claim:NAME}` in the operands of a caller's rule.

use serde_json::Value;
use toolbound_guard::{Blank, Piece};
use toolbound_provenance_lattice::Operand;

use crate::error::ConfigError;
use crate::expand::Usage;
use crate::file::ConfigFile;
use crate::rules::operand_of;

const START: &str = "${claim:";

/// Text that every operand takes, which stands for a claim until there is a caller.
pub(crate) fn stand_in(claim: &str) -> String {
    let plain = claim.chars().filter(char::is_ascii_alphanumeric).take(32);
    format!("callers-{}", plain.collect::<String>().to_ascii_lowercase())
}

/// A walk through one argument's constraint.
struct Walk<'w> {
    config: &'w ConfigFile,
    place: &'w [&'w str],
    argument: &'w str,
    found: &'w mut Vec<Blank>,
}

impl ConfigFile {
    /// Finds a rule's blanks, and leaves a [`stand_in`] for each claim. `place` is the rule's.
    pub(crate) fn take_blanks(
        &self,
        place: &[&str],
        rule: &mut Value,
    ) -> Result<Vec<Blank>, ConfigError> {
        let mut found = Vec::new();
        for (argument, constraint) in
            rule.get_mut("args").and_then(Value::as_object_mut).into_iter().flatten()
        {
            let place = &[place, &["args", argument]].concat();
            let mut walk = Walk { config: self, place, argument, found: &mut found };
            walk.constraint(constraint, &below("/args", argument))?;
        }
        if rule.to_string().replace("$${", "").contains(START) {
            let message = "a claim can stand only in a string of `eq`, `in`, `prefix` or `glob`";
            return Err(self.fault(place, message));
        }
        Ok(found)
    }
}

fn below(pointer: &str, key: impl ToString) -> String {
    format!("{pointer}/{}", key.to_string().replace('~', "~0").replace('/', "~1"))
}

impl Walk<'_> {
    fn constraint(&mut self, constraint: &mut Value, pointer: &str) -> Result<(), ConfigError> {
        for (operator, operand) in constraint.as_object_mut().into_iter().flatten() {
            let pointer = below(pointer, operator);
            match (operand_of(operator), operand) {
                (Some(Operand::Constraints), Value::Array(all)) => {
                    for (at, inner) in all.iter_mut().enumerate() {
                        self.constraint(inner, &below(&pointer, at))?;
                    }
                }
                (Some(Operand::Constraint), inner) => self.constraint(inner, &pointer)?,
                (Some(Operand::Value | Operand::Values | Operand::Text | Operand::Glob), it) => {
                    self.operand(operator, it, pointer)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn operand(
        &mut self,
        operator: &str,
        value: &mut Value,
        pointer: String,
    ) -> Result<(), ConfigError> {
        match value {
            Value::String(text) => self.string(operator, text, pointer),
            Value::Array(items) => (items.iter_mut().enumerate())
                .try_for_each(|(at, it)| self.operand(operator, it, below(&pointer, at))),
            Value::Object(members) => (members.iter_mut())
                .try_for_each(|(key, it)| self.operand(operator, it, below(&pointer, key))),
            Value::Null | Value::Bool(_) | Value::Number(_) => Ok(()),
        }
    }

    fn string(
        &mut self,
        operator: &str,
        text: &mut String,
        pointer: String,
    ) -> Result<(), ConfigError> {
        let fault = |message| self.config.fault(self.place, message);
        let usage =
            if operand_of(operator) == Some(Operand::Glob) { Usage::Glob } else { Usage::Operand };
        let (mut pieces, mut sample, mut rest) = (Vec::new(), String::new(), text.as_str());
        let push_text = |pieces: &mut Vec<Piece>, own: &str| {
            // `~` is the home folder only at the very start.
            let (tilde, own) = match own.strip_prefix('~') {
                Some(_) if !pieces.is_empty() || own == "~" => {
                    own.split_at(own.len() - own.trim_start_matches('~').len())
                }
                _ => ("", own),
            };
            let own = format!("{tilde}{}", self.config.expand(self.place, own, usage)?);
            pieces.extend((!own.is_empty()).then_some(Piece::Text(own)));
            Ok::<_, ConfigError>(())
        };
        while let Some((before, after)) = split_at_claim(rest) {
            let (name, tail) = (after.split_once('}').filter(|(name, _)| !name.is_empty()))
                .ok_or_else(|| fault("write a claim as `${claim:NAME}`"))?;
            push_text(&mut pieces, before)?;
            if usage == Usage::Glob && !ends_plainly(&pieces) {
                return Err(fault("in a glob, a claim cannot stand inside `[…]` or after `\\`"));
            }
            if matches!(pieces.last(), Some(Piece::Claim(_))) {
                return Err(fault(
                    "put some text between two claims, or `ab` and `c` would read as `a` and `bc`",
                ));
            }
            pieces.push(Piece::Claim(name.to_owned()));
            sample.extend([before, &stand_in(name)]);
            rest = tail;
        }
        if !pieces.is_empty() {
            push_text(&mut pieces, rest)?;
            *text = sample + rest;
            let (argument, operator) = (self.argument.to_owned(), operator.to_owned());
            self.found.push(Blank { argument, pointer, operator, pieces });
        }
        Ok(())
    }
}

/// The text before and after the first `${claim:` that no `$` escapes.
fn split_at_claim(text: &str) -> Option<(&str, &str)> {
    text.match_indices(START).find_map(|(at, _)| {
        let (before, after) = text.split_at(at);
        Some((before, after.strip_prefix(START)?)).filter(|_| !before.ends_with('$'))
    })
}

/// Whether a glob that starts so takes what comes next as it stands.
fn ends_plainly(pieces: &[Piece]) -> bool {
    let Some(Piece::Text(text)) = pieces.last() else { return true };
    let (mut is_escaped, mut is_in_class) = (false, false);
    for c in text.chars() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '[' => is_in_class = true,
            ']' => is_in_class = false,
            _ => {}
        }
    }
    !is_escaped && !is_in_class
}
