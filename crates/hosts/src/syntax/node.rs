//! What each of the parsers makes.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

/// Deeper than any config, and shallow enough to walk by recursion.
pub(super) const MAX_DEPTH: usize = 128;

/// A byte offset and what is wrong there. It never quotes the file, which may hold secrets.
pub(super) type SyntaxFault = (usize, String);

pub(super) fn too_deep(offset: usize) -> SyntaxFault {
    (offset, format!("nested more than {MAX_DEPTH} deep"))
}

pub(crate) struct Node {
    pub(crate) span: Range<usize>,
    pub(crate) kind: NodeKind,
    /// Laid out by lines rather than brackets: a YAML block, or a TOML table that is not inline.
    pub(crate) block: bool,
    /// A YAML anchor or alias, whose text counts in more than one place.
    pub(crate) shared: bool,
}

pub(crate) enum NodeKind {
    Null,
    Bool(bool),
    Text(String),
    /// A number, a date or an alias, as written.
    Other(String),
    List(Vec<Node>),
    Map(Vec<Member>),
}

pub(crate) struct Member {
    pub(crate) key: String,
    pub(crate) key_span: Range<usize>,
    pub(crate) node: Node,
}

impl Member {
    pub(crate) fn span(&self) -> Range<usize> {
        self.key_span.start..self.node.span.end
    }
}

impl Node {
    pub(super) fn new(span: Range<usize>, kind: NodeKind) -> Self {
        Self { span, kind, block: false, shared: false }
    }

    pub(crate) fn members(&self) -> &[Member] {
        if let NodeKind::Map(members) = &self.kind { members } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Node] {
        if let NodeKind::List(items) = &self.kind { items } else { &[] }
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.key == key)
    }

    /// The value of `key`, unless it is absent or null.
    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.member(key)
            .map(|member| &member.node)
            .filter(|node| !matches!(node.kind, NodeKind::Null))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let NodeKind::Text(text) = &self.kind { Some(text) } else { None }
    }

    /// A scalar as it would reach a command line or an environment.
    pub(crate) fn word(&self) -> Option<String> {
        match &self.kind {
            NodeKind::Text(text) | NodeKind::Other(text) => Some(text.clone()),
            NodeKind::Bool(flag) => Some(flag.to_string()),
            _ => None,
        }
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.kind, NodeKind::Map(_))
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.kind, NodeKind::List(_))
    }

    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        if let NodeKind::Bool(flag) = self.get(key)?.kind { Some(flag) } else { None }
    }

    /// Whether `test` holds for this node or any below it.
    pub(crate) fn any(&self, test: &impl Fn(&Node) -> bool) -> bool {
        test(self)
            || self.items().iter().any(|item| item.any(test))
            || self.members().iter().any(|member| member.node.any(test))
    }

    pub(crate) fn repeats_a_key(&self) -> bool {
        let mut seen = HashSet::new();
        !self.members().iter().all(|member| seen.insert(&member.key))
    }

    /// The meaning without the layout, to compare before and after an edit.
    pub(crate) fn value(&self) -> Value {
        match &self.kind {
            NodeKind::Null => Value::Null,
            NodeKind::Bool(flag) => Value::Bool(*flag),
            NodeKind::Text(text) => Value::from(text.as_str()),
            NodeKind::Other(raw) => serde_json::json!({ "\0as written": raw }),
            NodeKind::List(items) => items.iter().map(Node::value).collect(),
            NodeKind::Map(members) => members.iter().map(|m| (&*m.key, m.node.value())).collect(),
        }
    }
}
