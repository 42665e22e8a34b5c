//! A rule with blanks for claims. A claim fills one as literal text, or the rule is left out.

use serde_json::Value;
use toolbound_provenance_lattice::{Operand, Operator};

/// A rule of a `[callers]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallerRule {
    /// The rule, with any string at each blank.
    pub json: Value,
    /// The strings that depend on the caller.
    pub blanks: Vec<Blank>,
    /// The arguments whose constraints no refusal may show.
    pub secrets: Vec<String>,
}

/// One string of an operand that holds a claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blank {
    /// The argument whose constraint holds it.
    pub argument: String,
    /// Where it is in the rule, as a JSON Pointer.
    pub pointer: String,
    /// The operator whose operand it is, or is in.
    pub operator: String,
    /// What it is made of.
    pub pieces: Vec<Piece>,
}

/// Part of a [`Blank`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// This text.
    Text(String),
    /// The claim with this name.
    Claim(String),
}

impl CallerRule {
    /// The rule with each blank filled. `None` if `claim` lacks one, or gives what cannot stand there.
    ///
    /// The whole rule goes, so a missing claim admits nothing under `not` or `optional` either.
    pub fn fill(&self, claim: impl Fn(&str) -> Option<String>) -> Option<Value> {
        let mut rule = self.json.clone();
        for blank in &self.blanks {
            *rule.pointer_mut(&blank.pointer)? = blank.fill(&claim)?.into();
        }
        Some(rule)
    }
}

impl Blank {
    fn operand(&self) -> Option<Operand> {
        Operator::named(&self.operator).map(|it| it.operand)
    }

    fn fill(&self, claim: impl Fn(&str) -> Option<String>) -> Option<String> {
        let mut text = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(own) => text.push_str(own),
                Piece::Claim(name) => {
                    let value = claim(name).filter(|value| self.takes(value, &text))?;
                    for c in value.chars() {
                        if self.operand() == Some(Operand::Glob)
                            && matches!(c, '*' | '?' | '[' | ']')
                        {
                            text.push('\\');
                        }
                        text.push(c);
                    }
                }
            }
        }
        Some(text)
    }

    /// Whether `value` is only text under every reading, after the text `before`.
    fn takes(&self, value: &str, before: &str) -> bool {
        let is_dots = |step: &str| step.trim_matches(['.', ' ']).is_empty();
        // Operands are compared after NFC, which would make two callers of one.
        if is_dots(value)
            || value.contains(char::is_control)
            || !unicode_normalization::is_nfc(value)
        {
            return false;
        }
        // Alone and compared whole, it may be a URI, as some subjects are.
        if self.pieces.len() == 1
            && matches!(self.operand(), Some(Operand::Value | Operand::Values))
        {
            let mut steps = value.split(['/', '\\']).map(|step| step.split([';', '?', '#']).next());
            return !value.starts_with(';')
                && !may_name_a_share(value)
                && !steps.any(|step| matches!(step, Some("." | "..")));
        }
        // Some servers cut a path's step at a `;`, and end the path at a `?` or a `#`.
        if value.contains(['/', '\\', '%', ';']) || self.has_slash() && value.contains(['?', '#']) {
            return false;
        }
        match before.split_once("://") {
            Some((_, host)) if !host.contains('/') => {
                value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            }
            _ if before.contains("://") || before.starts_with("file:") => {
                !value.contains(['?', '#', '&', '='])
            }
            _ => true,
        }
    }

    /// Whether its own text has a `/`, so that fewer claims can stand in it.
    pub fn has_slash(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Text(text) if text.contains('/')))
    }

    /// Its text, with `${claim:NAME}` for each claim.
    pub fn shown(&self) -> String {
        let show = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Claim(name) => format!("${{claim:{name}}}"),
        };
        self.pieces.iter().map(show).collect()
    }
}

/// A guard on Windows looks at the shares that a rule names, which offers its credentials to their hosts.
fn may_name_a_share(value: &str) -> bool {
    let is_url = value.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"));
    let path = value.get(if is_url { 5 } else { 0 }..).unwrap_or_default();
    let separators = path.len() - path.trim_start_matches(['/', '\\']).len();
    let is_local_url = is_url && separators == 3 && path.starts_with("///");
    path.starts_with('\\') || (separators > 1 && !is_local_url)
}
