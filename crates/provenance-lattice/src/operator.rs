//! The operators on a value: each one's name, operand, meaning and wire form.
//!
//! To add one, name it in [`OPERATORS`] and read it in [`Atom::parse`]. That is all, if a set, a
//! prefix or a glob can say what it means. If not, give [`Atom`] a variant, and the compiler asks
//! for its other arms. The algebra proves nothing of it until `algebra/local.rs` does.

use std::sync::Arc;

use smallvec::SmallVec;
use toolbound_jcs::{JsonKind, Node, push_quoted};

use crate::constraint::{Member, Set, Subject};
use crate::error::Problem;
use crate::glob::Glob;
use crate::json::{Json, separate};
use crate::limits::{Budget, Limits, Spent};
use crate::range::Range;
use crate::reading::{Role, Slot, Style, Text};
use crate::shape::{expect, string, within};
use crate::source::Source;

/// Every operator of the rule language. A config's key checks, its variables and its schema follow this.
#[rustfmt::skip]
pub const OPERATORS: &[Operator] = &[
    Operator { name: "eq", operand: Operand::Value, is_on_wire: true, meaning: "Has this type and value." },
    Operator { name: "in", operand: Operand::Values, is_on_wire: true, meaning: "Equals one of these." },
    Operator { name: "prefix", operand: Operand::Text, is_on_wire: true, meaning: "Starts with this. An absolute path or a URL keeps its boundary." },
    Operator { name: "glob", operand: Operand::Glob, is_on_wire: true, meaning: "Matches this whole." },
    Operator { name: "and", operand: Operand::Constraints, is_on_wire: true, meaning: "Satisfies them all." },
    Operator { name: "each", operand: Operand::Constraint, is_on_wire: false, meaning: "Is an array whose elements all satisfy this." },
    Operator { name: "optional", operand: Operand::Constraint, is_on_wire: false, meaning: "Is left out, or satisfies this." },
    Operator { name: "absent", operand: Operand::True, is_on_wire: false, meaning: "Is left out." },
    Operator { name: "any", operand: Operand::True, is_on_wire: false, meaning: "Is anything, or is left out." },
    Operator { name: "range", operand: Operand::Range, is_on_wire: false, meaning: "Is a number from `min` to `max`. Either may be left out." },
    Operator { name: "not", operand: Operand::Constraint, is_on_wire: false, meaning: "Has the type that this speaks of, and fails it under every reading." },
    Operator { name: "from", operand: Operand::Source, is_on_wire: false, meaning: "Stood at this place in an earlier result of this tool." },
];

/// The one member of a constraint.
#[derive(Debug, Clone, Copy)]
pub struct Operator {
    /// The member's name.
    pub name: &'static str,
    /// What its value is.
    pub operand: Operand,
    /// Whether a chain may hold it. If not, only a [`LocalBound`](crate::LocalBound) may.
    pub is_on_wire: bool,
    /// When an argument satisfies it, as a sentence.
    pub meaning: &'static str,
}

impl Operator {
    /// The row of [`OPERATORS`] with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        OPERATORS.iter().find(|operator| operator.name == name)
    }
}

/// What an operator takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// Any value.
    Value,
    /// An array of values.
    Values,
    /// A string.
    Text,
    /// A string in which metacharacters have a meaning.
    Glob,
    /// A constraint.
    Constraint,
    /// An array of one or more constraints.
    Constraints,
    /// Only `true`.
    True,
    /// An object with `min`, `max` or both.
    Range,
    /// An object with `tool` and `path`, and perhaps `server` and `json_text`.
    Source,
}

/// A conjunction: nested `and`s are flattened, and it is never empty.
pub(crate) type Atoms = SmallVec<[Arc<Atom>; 1]>;

/// A constraint other than `and`. `eq` is a set of one.
#[derive(Debug)]
pub(crate) enum Atom {
    Set(Set),
    Prefix(Text<'static>),
    Glob(Glob),
    Range(Range),
    /// Holds no `not` and no `from`.
    Not(Atoms),
    /// Checks only that a result could have held the value. The rest is a [`Demand`](crate::Demand).
    From(Source),
}

impl Atom {
    /// `None` for an unknown operator. `allowance` is the pattern bytes that may still keep automata.
    pub(crate) fn parse(
        operator: &str,
        operand: Node<'_>,
        limits: &Limits,
        allowance: &mut usize,
    ) -> Result<Option<Self>, Problem> {
        let member = |node| {
            Member::new(Json::Node(node))
                .ok_or(Problem::Shape("an operand holds a lone surrogate or nests too deep"))
        };
        let pattern = |otherwise| {
            let pattern = string(Some(operand), otherwise)?;
            within("pattern_bytes", pattern.len(), limits.pattern_bytes).map(|()| pattern)
        };
        Ok(Some(match operator {
            "eq" => Self::Set(Set::new(vec![member(operand)?], true)),
            "in" => {
                let items = expect(Some(operand), JsonKind::Array, "`in` takes an array")?.items();
                Self::Set(Set::new(items.map(member).collect::<Result<_, _>>()?, false))
            }
            "prefix" => {
                let prefix = pattern("`prefix` takes a string")?;
                Self::Prefix(Text::new(prefix.into_owned().into(), Role::Prefix))
            }
            "glob" => {
                let source = pattern("`glob` takes a string")?;
                Self::Glob(Glob::parse(&source, allowance).map_err(Problem::Glob)?)
            }
            "range" => Self::Range(Range::parse(operand)?),
            "from" => Self::From(Source::parse(operand, limits.pattern_bytes)?),
            _ => return Ok(None),
        }))
    }

    /// Compares one reading of a string with `form`, the same reading of one of its [`texts`](Self::texts).
    #[inline]
    pub(crate) fn matches(
        &self,
        form: &str,
        read: &str,
        slot: Slot,
        style: Style,
        budget: &mut Budget,
    ) -> Result<bool, Spent> {
        Ok(match self {
            Self::Glob(glob) => {
                glob.matches(form, read, style, budget)?
                    || (glob.admits_own_directory(form, slot)
                        && glob.matches(form, &format!("{read}/"), style, budget)?)
            }
            Self::Prefix(_) => has_prefix(read, form, slot),
            Self::Set(_) => form == read,
            Self::Range(_) | Self::Not(_) | Self::From(_) => false,
        })
    }

    pub(crate) fn operator(&self) -> &'static str {
        match self {
            Self::Set(set) => set.operator(),
            Self::Prefix(_) => "prefix",
            Self::Glob(_) => "glob",
            Self::Range(_) => "range",
            Self::Not(_) => "not",
            Self::From(_) => "from",
        }
    }

    pub(crate) fn is_wire(&self) -> bool {
        matches!(self, Self::Set(_) | Self::Prefix(_) | Self::Glob(_))
    }

    /// Whether it speaks of values of this type. An empty set speaks of all.
    pub(crate) fn takes(&self, kind: JsonKind) -> bool {
        match self {
            Self::Set(set) => {
                set.members.is_empty() || set.members.iter().any(|it| it.kind() == kind)
            }
            Self::Prefix(_) | Self::Glob(_) => kind == JsonKind::String,
            Self::Range(_) => kind == JsonKind::Number,
            Self::Not(denied) => denied.iter().all(|atom| atom.takes(kind)),
            Self::From(_) => matches!(kind, JsonKind::String | JsonKind::Number),
        }
    }

    pub(crate) fn takes_only_strings(&self) -> bool {
        use JsonKind::{Array, Bool, Null, Number, Object};
        ![Null, Bool, Number, Array, Object].into_iter().any(|kind| self.takes(kind))
    }

    /// Its pattern, or the strings of its set.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &Text<'static>> {
        let members = if let Self::Set(set) = self { &*set.members } else { &[] };
        let strings = members.iter().filter_map(|member| match &member.subject {
            Subject::String(text) => Some(text),
            Subject::Other(_) | Subject::Invalid => None,
        });
        strings.chain(self.pattern())
    }

    /// What a `not` holds.
    pub(crate) fn denied(&self) -> &[Arc<Self>] {
        if let Self::Not(denied) = self { denied } else { &[] }
    }

    /// The steps that it takes to look at each operand once.
    pub(crate) fn size(&self) -> usize {
        1 + match self {
            Self::Set(set) => set.members.iter().map(|it| 1 + it.subject.len() / 32).sum(),
            Self::Not(denied) => denied.iter().map(|atom| atom.size()).sum(),
            _ => self.pattern().map_or(8, |text| text.raw().len() / 32),
        }
    }

    /// The operand of a `prefix` or a `glob`. The algebra takes it to match from a value's start.
    pub(crate) fn pattern(&self) -> Option<&Text<'static>> {
        match self {
            Self::Set(_) | Self::Range(_) | Self::Not(_) | Self::From(_) => None,
            Self::Prefix(text) => Some(text),
            Self::Glob(glob) => Some(&glob.text),
        }
    }

    fn write(&self, out: &mut String) {
        out.extend(["{\"", self.operator(), "\":"]);
        match self {
            Self::Set(set) if set.single => set.members.iter().for_each(|member| member.write(out)),
            Self::Set(set) => {
                out.push('[');
                for member in &set.members {
                    separate(out);
                    member.write(out);
                }
                out.push(']');
            }
            Self::Prefix(text) => push_quoted(out, text.raw()),
            Self::Glob(glob) => push_quoted(out, &glob.source),
            Self::Range(range) => range.write(out),
            Self::Not(denied) => write_all(denied, out),
            Self::From(source) => source.write(out),
        }
        out.push('}');
    }
}

/// The directory that a prefix admits besides what is below it.
#[inline]
pub(crate) fn own_directory(prefix: &str, slot: Slot) -> Option<&str> {
    prefix.strip_suffix('/').filter(|stem| slot != Slot::TEXT && !stem.is_empty())
}

#[inline]
fn has_prefix(value: &str, prefix: &str, slot: Slot) -> bool {
    value.starts_with(prefix) || own_directory(prefix, slot) == Some(value)
}

pub(crate) fn write_all(atoms: &[Arc<Atom>], out: &mut String) {
    if let [only] = atoms {
        return only.write(out);
    }
    out.push_str("{\"and\":[");
    for atom in atoms {
        separate(out);
        atom.write(out);
    }
    out.push_str("]}");
}

pub(crate) fn same_pattern(a: &Atom, b: &Atom) -> bool {
    match (a, b) {
        (Atom::Prefix(a), Atom::Prefix(b)) => a.raw() == b.raw(),
        (Atom::Glob(a), Atom::Glob(b)) => a.source == b.source,
        _ => false,
    }
}
