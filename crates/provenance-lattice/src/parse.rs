//! JSON to rules. Anything that is not understood is an error, since ignoring it could widen.

use std::borrow::Cow;
use std::sync::Arc;

use toolbound_jcs::{Document, JsonKind, Node};

use crate::constraint::{Atom, Atoms, Member, Set};
use crate::error::{Error, Problem};
use crate::fold::Name;
use crate::glob::Glob;
use crate::json::{Json, MAX_DEPTH, members};
use crate::limits::Limits;
use crate::reading::{Role, Text};
use crate::rule::{Condition, Presence, Rule, Rules};

/// Pattern bytes of one chain that may keep their automata, which caps what a memo of it holds.
const AUTOMATA_ALLOWANCE: usize = 4096;

const SURROGATE: Problem = Problem::Shape("a string holds a lone surrogate");

/// Every operator of the rule language. A config's key checks, its variables and its schema follow this.
#[rustfmt::skip]
pub const OPERATORS: &[Operator] = &[
    Operator { name: "eq", operand: Operand::Value, is_on_wire: true, meaning: "Has this type and value." },
    Operator { name: "in", operand: Operand::Values, is_on_wire: true, meaning: "Equals one of these." },
    Operator { name: "prefix", operand: Operand::Text, is_on_wire: true, meaning: "Starts with this. End a folder with `/`." },
    Operator { name: "glob", operand: Operand::Glob, is_on_wire: true, meaning: "Matches this whole." },
    Operator { name: "and", operand: Operand::Constraints, is_on_wire: true, meaning: "Satisfies them all." },
    Operator { name: "each", operand: Operand::Constraint, is_on_wire: false, meaning: "Is an array whose elements all satisfy this." },
    Operator { name: "optional", operand: Operand::Constraint, is_on_wire: false, meaning: "Is left out, or satisfies this." },
    Operator { name: "absent", operand: Operand::True, is_on_wire: false, meaning: "Is left out." },
];

/// The one member of a constraint.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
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
}

pub(crate) fn within(limit: &'static str, size: usize, most: usize) -> Result<(), Problem> {
    if size <= most { Ok(()) } else { Err(Problem::Limit(limit, most)) }
}

/// Checks the size before parsing, then hands `read` the root.
pub(crate) fn with_root<T>(
    bytes: &[u8],
    most: usize,
    read: impl FnOnce(Node<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    within("chain_bytes", bytes.len(), most)?;
    let document = Document::parse(bytes).map_err(|why| Problem::Json(why.to_string()))?;
    read(document.root())
}

pub(crate) fn expect<'a>(
    node: Option<Node<'a>>,
    kind: JsonKind,
    otherwise: &'static str,
) -> Result<Node<'a>, Problem> {
    node.filter(|node| node.kind() == kind).ok_or(Problem::Shape(otherwise))
}

pub(crate) fn string<'a>(
    node: Option<Node<'a>>,
    otherwise: &'static str,
) -> Result<Cow<'a, str>, Problem> {
    expect(node, JsonKind::String, otherwise)?.as_str().ok_or(SURROGATE)
}

pub(crate) struct RuleParser<'l> {
    limits: &'l Limits,
    /// Whether the config-only forms are allowed.
    local: bool,
    allowance: usize,
}

impl<'l> RuleParser<'l> {
    pub(crate) fn wire(limits: &'l Limits) -> Self {
        Self { limits, local: false, allowance: AUTOMATA_ALLOWANCE }
    }

    pub(crate) fn local(limits: &'l Limits) -> Self {
        Self { limits, local: true, allowance: usize::MAX }
    }

    pub(crate) fn rules(&mut self, bound: Option<Node<'_>>) -> Result<Rules, Error> {
        let mut list = Vec::new();
        for (at, rule) in
            expect(bound, JsonKind::Array, "a bound must be an array of rules")?.items().enumerate()
        {
            within("rules", at + 1, self.limits.rules)?;
            list.push(self.rule(rule).map_err(|error| error.in_rule(at))?);
        }
        Ok(Rules::new(list))
    }

    fn rule(&mut self, rule: Node<'_>) -> Result<Rule, Error> {
        let (mut tool, mut args) = (None, None);
        for (key, value) in
            members(expect(Some(rule), JsonKind::Object, "a rule must be an object")?)
        {
            match &*key.ok_or(SURROGATE)? {
                "tool" => tool = Some(value),
                "args" => {
                    args = Some(expect(Some(value), JsonKind::Object, "`args` must be an object")?)
                }
                other => return Err(Problem::RuleMember(other.to_owned()).into()),
            }
        }
        let tool = string(tool, "a rule needs `tool`, a string")?.into();
        let mut conditions = Vec::with_capacity(usize::from(args.is_some()));
        for (name, constraint) in args.into_iter().flat_map(members) {
            let name = name.ok_or(SURROGATE)?;
            let condition = self.condition(&name, constraint);
            conditions.push(condition.map_err(|why| Error::from(why).in_argument(&name))?);
        }
        conditions.sort_by(|a, b| a.name.as_str().cmp(b.name.as_str()));
        Ok(Rule { tool, conditions })
    }

    fn condition(&mut self, name: &str, constraint: Node<'_>) -> Result<Condition, Problem> {
        let mut condition = Condition {
            name: Name::new(name.into()),
            presence: Presence::Required,
            each: false,
            atoms: Atoms::new(),
        };
        let (mut operator, mut operand) = operation(constraint)?;
        if self.local {
            if operator == "absent" {
                if operand.as_bool() != Some(true) {
                    return Err(Problem::Shape("`absent` takes only `true`"));
                }
                return Ok(Condition { presence: Presence::Absent, ..condition });
            }
            if operator == "optional" {
                condition.presence = Presence::Optional;
                (operator, operand) = operation(operand)?;
            }
            if operator == "each" {
                condition.each = true;
                (operator, operand) = operation(operand)?;
            }
        }
        self.atoms(&operator, operand, &mut condition.atoms, 0)?;
        Ok(condition)
    }

    fn atoms(
        &mut self,
        operator: &str,
        operand: Node<'_>,
        out: &mut Atoms,
        depth: usize,
    ) -> Result<(), Problem> {
        let member = |node| {
            Member::new(Json::Node(node))
                .ok_or(Problem::Shape("an operand holds a lone surrogate or nests too deep"))
        };
        let atom = match operator {
            "eq" => Atom::Set(Set::new(vec![member(operand)?], true)),
            "in" => {
                let items = expect(Some(operand), JsonKind::Array, "`in` takes an array")?.items();
                Atom::Set(Set::new(items.map(member).collect::<Result<_, _>>()?, false))
            }
            "prefix" => {
                let prefix = self.pattern(operand, "`prefix` takes a string")?;
                Atom::Prefix(Text::new(prefix.into_owned().into(), Role::Prefix))
            }
            "glob" => {
                let source = self.pattern(operand, "`glob` takes a string")?;
                Atom::Glob(Glob::parse(&source, &mut self.allowance).map_err(Problem::Glob)?)
            }
            "and" => {
                const SHAPE: &str = "`and` takes an array of one or more constraints";
                within("nesting", depth + 1, MAX_DEPTH)?;
                let before = out.len();
                for part in expect(Some(operand), JsonKind::Array, SHAPE)?.items() {
                    let (operator, operand) = operation(part)?;
                    self.atoms(&operator, operand, out, depth + 1)?;
                }
                return if out.len() > before { Ok(()) } else { Err(Problem::Shape(SHAPE)) };
            }
            "each" | "optional" | "absent" if self.local => {
                return Err(Problem::Shape(
                    "`each`, `optional` and `absent` go outermost; only `optional` may hold an `each`",
                ));
            }
            other => {
                let known = OPERATORS.iter().filter(|known| self.local || known.is_on_wire);
                let known = known.map(|known| known.name).collect::<Vec<_>>().join(", ");
                return Err(Problem::Operator(other.to_owned(), known));
            }
        };
        out.push(Arc::new(atom));
        Ok(())
    }

    fn pattern<'a>(
        &self,
        operand: Node<'a>,
        otherwise: &'static str,
    ) -> Result<Cow<'a, str>, Problem> {
        let pattern = string(Some(operand), otherwise)?;
        within("pattern_bytes", pattern.len(), self.limits.pattern_bytes)?;
        Ok(pattern)
    }
}

fn operation(constraint: Node<'_>) -> Result<(Cow<'_, str>, Node<'_>), Problem> {
    const SHAPE: &str = "a constraint must be an object with exactly one operator";
    let mut members = members(expect(Some(constraint), JsonKind::Object, SHAPE)?);
    match (members.next(), members.next()) {
        (Some((operator, operand)), None) => Ok((operator.ok_or(SURROGATE)?, operand)),
        _ => Err(Problem::Shape(SHAPE)),
    }
}
