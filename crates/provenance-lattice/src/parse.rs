//! JSON to rules. Anything that is not understood is an error, since ignoring it could widen.

use std::borrow::Cow;
use std::sync::Arc;

use toolbound_jcs::{JsonKind, Node};

use crate::error::{Error, Problem};
use crate::fold::Name;
use crate::json::MAX_DEPTH;
use crate::limits::Limits;
use crate::operator::{Atom, Atoms, OPERATORS, Operator};
use crate::rule::{Condition, Others, Presence, Rule, Rules};
use crate::shape::{expect, string, within};
use crate::terms::Terms;

/// Pattern bytes of one chain that may keep their automata, which caps what a memo of it holds.
const AUTOMATA_ALLOWANCE: usize = 4096;

pub(crate) struct RuleParser<'l> {
    limits: &'l Limits,
    /// Whether the local forms are allowed.
    local: bool,
    /// What `others` is where a rule constrains an argument and does not say.
    unstated: Others,
    allowance: usize,
    /// Whether what it reads from here on is kept out of refusals.
    pub(crate) is_secret: bool,
}

impl<'l> RuleParser<'l> {
    pub(crate) fn wire(limits: &'l Limits) -> Self {
        Self {
            limits,
            local: false,
            unstated: Others::Any,
            allowance: AUTOMATA_ALLOWANCE,
            is_secret: false,
        }
    }

    /// For rules that a person wrote.
    pub(crate) fn written(limits: &'l Limits) -> Self {
        Self { unstated: Others::BySchema, allowance: usize::MAX, ..Self::settled(limits) }
    }

    /// For rules that travel: they may use the local forms, and depend on no schema.
    pub(crate) fn settled(limits: &'l Limits) -> Self {
        Self { local: true, ..Self::wire(limits) }
    }

    pub(crate) fn rules(&mut self, bound: Option<Node<'_>>) -> Result<Rules, Error> {
        let mut list = Vec::new();
        let bound = expect(bound, JsonKind::Array, "a bound must be an array of rules")?;
        for (at, rule) in bound.items().enumerate() {
            within("rules", at + 1, self.limits.rules)?;
            list.push(self.rule(rule).map_err(|error| error.in_rule(at))?);
        }
        Ok(Rules::new(list))
    }

    fn rule(&mut self, rule: Node<'_>) -> Result<Rule, Error> {
        let (mut tool, mut args, mut others) = (None, None, None);
        let (mut max_calls, mut per, mut approval) = (None, None, None);
        let rule = expect(Some(rule), JsonKind::Object, "a rule must be an object")?;
        for (key, value) in rule.members() {
            match &*key {
                "tool" => tool = Some(value),
                "args" => {
                    args = Some(expect(Some(value), JsonKind::Object, "`args` must be an object")?)
                }
                "others" if self.local => {
                    others = Some(match value.as_str().as_deref() {
                        Some("any") => Others::Any,
                        Some("none") => Others::None,
                        _ => return Err(Problem::Shape("`others` is \"any\" or \"none\"").into()),
                    })
                }
                "max_calls" if self.local => max_calls = Some(value),
                "per" if self.local => per = Some(value),
                "approval" if self.local => approval = Some(value),
                other => {
                    let known = if self.local {
                        "`tool`, `args`, `others`, `max_calls`, `per` and `approval`"
                    } else {
                        "`tool` and `args`"
                    };
                    return Err(Problem::RuleMember(other.to_owned(), known).into());
                }
            }
        }
        let tool = string(tool, "a rule needs `tool`, a string")?.into();
        let mut conditions = Vec::with_capacity(usize::from(args.is_some()));
        let mut free: Vec<Box<str>> = Vec::new();
        for (name, constraint) in args.into_iter().flat_map(Node::members) {
            let condition = self.condition(&name, constraint);
            match condition.map_err(|why| Error::from(why).in_argument(&name))? {
                Some(condition) => conditions.push(condition),
                None => free.push(name.into()),
            }
        }
        free.sort();
        conditions.sort_by(|a, b| a.name.as_str().cmp(b.name.as_str()));
        let others =
            others.unwrap_or(if conditions.is_empty() { Others::Any } else { self.unstated });
        let has_sources = self.local && conditions.iter().any(|it| it.sources().next().is_some());
        let is_written = self.unstated == Others::BySchema;
        let terms =
            Terms::parse([max_calls, per, approval], has_sources, is_written)?.map(Arc::new);
        let mut rule = Rule { tool, conditions, free: free.into(), others, terms };
        rule.identify();
        Ok(rule)
    }

    /// `None` for `any`.
    fn condition(
        &mut self,
        name: &str,
        constraint: Node<'_>,
    ) -> Result<Option<Condition>, Problem> {
        let mut condition =
            Condition::new(Name::new(name.into()), Presence::Required, Atoms::new());
        condition.is_secret = self.is_secret;
        let (mut operator, mut operand) = operation(constraint)?;
        if self.local {
            if operator == "absent" || operator == "any" {
                if operand.as_bool() != Some(true) {
                    return Err(Problem::Shape("`absent` and `any` take only `true`"));
                }
                condition.presence = Presence::Absent;
                return Ok((operator == "absent").then_some(condition));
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
        Ok(Some(condition))
    }

    fn atoms(
        &mut self,
        operator: &str,
        operand: Node<'_>,
        out: &mut Atoms,
        depth: usize,
    ) -> Result<(), Problem> {
        let is_known = |it: &&Operator| self.local || it.is_on_wire;
        let atom = match operator {
            _ if Operator::named(operator).filter(is_known).is_none() => None,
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
            "each" | "optional" | "absent" | "any" => {
                return Err(Problem::Shape(
                    "`each`, `optional`, `absent` and `any` go outermost; only `optional` may hold an `each`",
                ));
            }
            "not" => {
                within("nesting", depth + 1, MAX_DEPTH)?;
                let (mut denied, (operator, operand)) = (Atoms::new(), operation(operand)?);
                self.atoms(&operator, operand, &mut denied, depth + 1)?;
                if denied.iter().any(|atom| matches!(**atom, Atom::Not(_) | Atom::From(_))) {
                    return Err(Problem::Shape("`not` may hold neither `from` nor another `not`"));
                }
                Some(Atom::Not(denied))
            }
            _ => Atom::parse(operator, operand, self.limits, &mut self.allowance)?,
        };
        let known = OPERATORS.iter().filter(|it| self.local || it.is_on_wire).map(|it| it.name);
        let unknown =
            || Problem::Operator(operator.to_owned(), known.collect::<Vec<_>>().join(", "));
        out.push(Arc::new(atom.ok_or_else(unknown)?));
        Ok(())
    }
}

fn operation(constraint: Node<'_>) -> Result<(Cow<'_, str>, Node<'_>), Problem> {
    const SHAPE: &str = "a constraint must be an object with exactly one operator";
    let mut members = expect(Some(constraint), JsonKind::Object, SHAPE)?.members();
    match (members.next(), members.next()) {
        (Some(only), None) => Ok(only),
        _ => Err(Problem::Shape(SHAPE)),
    }
}
