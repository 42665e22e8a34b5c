//! Rules, and a list of them indexed by tool.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use toolbound_jcs::{Digest, push_quoted};

use crate::fold::Name;
use crate::json::separate;
use crate::operator::{Atom, Atoms, write_all};
use crate::schema::ToolSchema;
use crate::source::Source;
use crate::terms::Terms;

/// What a rule asks of one argument. On the wire it is always required, and never `each`.
#[derive(Debug, Clone)]
pub(crate) struct Condition {
    pub(crate) name: Name<Arc<str>>,
    pub(crate) presence: Presence,
    /// The atoms apply to every element of an array.
    pub(crate) each: bool,
    /// Empty only for an argument that must be absent.
    pub(crate) atoms: Atoms,
    /// No refusal may show its operands.
    pub(crate) is_secret: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Required,
    Optional,
    Absent,
}

impl Condition {
    pub(crate) fn new(name: Name<Arc<str>>, presence: Presence, atoms: Atoms) -> Self {
        Self { name, presence, each: false, atoms, is_secret: false }
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Source> {
        self.atoms.iter().filter_map(|atom| match &**atom {
            Atom::From(source) => Some(source),
            _ => None,
        })
    }

    /// The outermost form that it uses, if any.
    pub(crate) fn local_form(&self) -> Option<&'static str> {
        match self.presence {
            Presence::Absent => Some("absent"),
            Presence::Optional => Some("optional"),
            Presence::Required => self.each.then_some("each"),
        }
    }

    pub(crate) fn write(&self, out: &mut String) {
        if self.presence == Presence::Absent {
            return out.push_str("{\"absent\":true}");
        }
        let forms = [(self.presence == Presence::Optional, "optional"), (self.each, "each")];
        let forms = || forms.into_iter().filter(|(is_used, _)| *is_used);
        forms().for_each(|(_, form)| out.extend(["{\"", form, "\":"]));
        write_all(&self.atoms, out);
        forms().for_each(|_| out.push('}'));
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub(crate) tool: Box<str>,
    /// In order of name.
    pub(crate) conditions: Vec<Condition>,
    /// The arguments that are written as `any`, in order of name.
    pub(crate) free: Box<[Box<str>]>,
    pub(crate) others: Others,
    pub(crate) terms: Option<Arc<Terms>>,
}

/// What holds for the arguments that a rule does not name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Others {
    /// They are free, as on the wire.
    Any,
    /// They are refused.
    None,
    /// Those are free that the tool's schema [frees](ToolSchema::frees).
    BySchema,
}

impl Rule {
    /// A rule that leaves every other argument free.
    pub(crate) fn new(tool: Box<str>, conditions: Vec<Condition>) -> Self {
        Self { tool, conditions, free: Box::default(), others: Others::Any, terms: None }
    }

    /// The same rule with other conditions, and every other argument free.
    pub(crate) fn opened(&self, conditions: Vec<Condition>) -> Self {
        Self { terms: self.terms.clone(), ..Self::new(self.tool.clone(), conditions) }
    }

    /// Gives its terms the identity of the rule as it now stands.
    pub(crate) fn identify(&mut self) {
        if self.terms.is_some() {
            let id = Digest::of(format!("{}{}", to_json([&*self]), self.others as u8));
            self.terms.iter_mut().for_each(|terms| Arc::make_mut(terms).id = id);
        }
    }

    /// What it asks of values alone. An argument that has only a `from` becomes free.
    pub(crate) fn without_terms(&self) -> Self {
        let (mut conditions, mut free) = (Vec::new(), self.free.to_vec());
        for mut condition in self.conditions.iter().cloned() {
            condition.atoms.retain(|atom| !matches!(**atom, Atom::From(_)));
            match condition.atoms.is_empty() && condition.presence != Presence::Absent {
                true => free.push(condition.name.as_str().into()),
                false => conditions.push(condition),
            }
        }
        free.sort();
        Self { free: free.into(), others: self.others, ..Self::new(self.tool.clone(), conditions) }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let constrained = self.conditions.iter().map(|condition| condition.name.as_str());
        constrained.chain(self.free.iter().map(|name| &**name))
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.condition(name).is_some() || self.free.binary_search_by(|it| (**it).cmp(name)).is_ok()
    }

    /// Whether it refuses no argument for its name.
    pub(crate) fn is_open(&self, schema: Option<&ToolSchema>) -> bool {
        match self.others {
            Others::Any => true,
            Others::None => false,
            Others::BySchema => schema.is_none_or(ToolSchema::lists_none),
        }
    }

    /// Whether a call may have the argument, as far as its name goes.
    pub(crate) fn takes(&self, name: &str, schema: Option<&ToolSchema>) -> bool {
        self.is_named(name)
            || match self.others {
                Others::Any => true,
                Others::None => false,
                Others::BySchema => schema.is_none_or(|schema| schema.frees(name)),
            }
    }

    /// Whether the wire can say all of it.
    pub(crate) fn is_wire(&self) -> bool {
        let is_wire =
            |it: &Condition| it.local_form().is_none() && it.atoms.iter().all(|it| it.is_wire());
        self.others == Others::Any && self.terms.is_none() && self.conditions.iter().all(is_wire)
    }

    pub(crate) fn condition(&self, name: &str) -> Option<&Condition> {
        let at = self.conditions.binary_search_by(|other| other.name.as_str().cmp(name)).ok()?;
        self.conditions.get(at)
    }

    /// Whether its wire form depends on the call that it admitted.
    pub(crate) fn varies(&self) -> bool {
        self.conditions.iter().any(|c| c.each || c.presence == Presence::Optional)
    }

    /// A rule that [is for the wire](Self::is_wire) comes out in the wire's form.
    pub(crate) fn write(&self, out: &mut String) {
        out.push_str("{\"tool\":");
        push_quoted(out, &self.tool);
        let free: &[_] = if self.others == Others::Any { &[] } else { &self.free };
        if !self.conditions.is_empty() || !free.is_empty() {
            out.push_str(",\"args\":{");
            for condition in &self.conditions {
                separate(out);
                push_quoted(out, condition.name.as_str());
                out.push(':');
                condition.write(out);
            }
            for name in free {
                separate(out);
                push_quoted(out, name);
                out.push_str(":{\"any\":true}");
            }
            out.push('}');
        }
        if self.others == Others::None {
            out.push_str(",\"others\":\"none\"");
        }
        self.terms.iter().for_each(|terms| terms.write(out));
        out.push('}');
    }
}

pub(crate) fn to_json<'r>(rules: impl IntoIterator<Item = &'r Rule>) -> String {
    let mut out = String::with_capacity(128);
    out.push('[');
    for rule in rules {
        separate(&mut out);
        rule.write(&mut out);
    }
    out.push(']');
    out
}

#[derive(Debug, Default)]
pub(crate) struct Rules {
    pub(crate) list: Vec<Rule>,
    /// Built on first use, and only for a list too long to scan.
    by_tool: OnceLock<HashMap<Box<str>, Vec<usize>>>,
    /// What a guard with these rules offers to every chain, unless that is all of them as they are.
    pub(crate) fixed_part: OnceLock<Option<Arc<Rules>>>,
}

impl Rules {
    const SCANNED: usize = 16;

    pub(crate) fn new(list: Vec<Rule>) -> Self {
        Self { list, ..Self::default() }
    }

    /// A tool's rules with their positions, in order.
    #[inline]
    pub(crate) fn for_tool<'s>(&'s self, tool: &str) -> impl Iterator<Item = (usize, &'s Rule)> {
        let (mut scanned, mut indexed) = if self.list.len() <= Self::SCANNED {
            (self.list.iter().enumerate(), [].iter())
        } else {
            ([].iter().enumerate(), self.positions(tool).iter())
        };
        std::iter::from_fn(move || match indexed.next() {
            Some(&at) => Some((at, self.list.get(at)?)),
            None => scanned.find(|(_, rule)| *rule.tool == *tool),
        })
    }

    fn positions(&self, tool: &str) -> &[usize] {
        let index = self.by_tool.get_or_init(|| {
            let mut index: HashMap<Box<str>, Vec<usize>> = HashMap::new();
            for (at, rule) in self.list.iter().enumerate() {
                index.entry(rule.tool.clone()).or_default().push(at);
            }
            index
        });
        index.get(tool).map_or(&[], Vec::as_slice)
    }
}
