//! Rules, and a list of them indexed by tool.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use toolbound_jcs::push_quoted;

use crate::fold::Name;
use crate::json::separate;
use crate::operator::{Atoms, write_all};

/// What a rule asks of one argument. On the wire it is always required, and never `each`.
#[derive(Debug, Clone)]
pub(crate) struct Condition {
    pub(crate) name: Name<Arc<str>>,
    pub(crate) presence: Presence,
    /// The atoms apply to every element of an array.
    pub(crate) each: bool,
    /// Empty only for an argument that must be absent.
    pub(crate) atoms: Atoms,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Required,
    Optional,
    Absent,
}

impl Condition {
    /// The config-only form that it uses, if any.
    pub(crate) fn local_form(&self) -> Option<&'static str> {
        match self.presence {
            Presence::Absent => Some("absent"),
            Presence::Optional => Some("optional"),
            Presence::Required => self.each.then_some("each"),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub(crate) tool: Box<str>,
    /// In order of name.
    pub(crate) conditions: Vec<Condition>,
}

impl Rule {
    pub(crate) fn condition(&self, name: &str) -> Option<&Condition> {
        let at = self.conditions.binary_search_by(|other| other.name.as_str().cmp(name)).ok()?;
        self.conditions.get(at)
    }

    /// Whether its wire form depends on the call that it admitted.
    pub(crate) fn varies(&self) -> bool {
        self.conditions.iter().any(|c| c.each || c.presence == Presence::Optional)
    }

    /// Writes a rule that has no local forms.
    pub(crate) fn write(&self, out: &mut String) {
        out.push_str("{\"tool\":");
        push_quoted(out, &self.tool);
        if !self.conditions.is_empty() {
            out.push_str(",\"args\":{");
            for condition in &self.conditions {
                separate(out);
                push_quoted(out, condition.name.as_str());
                out.push(':');
                write_all(&condition.atoms, out);
            }
            out.push('}');
        }
        out.push('}');
    }
}

pub(crate) fn to_json<'r>(rules: impl IntoIterator<Item = &'r Rule>) -> String {
    let mut out = String::from("[");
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
}

impl Rules {
    const SCANNED: usize = 16;

    pub(crate) fn new(list: Vec<Rule>) -> Self {
        Self { list, by_tool: OnceLock::new() }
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
