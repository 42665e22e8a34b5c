//! One tree with byte spans for JSON, TOML and YAML.

mod json;
mod toml;
mod yaml;

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use crate::Error;

/// Deeper than any config, and shallow enough to walk by recursion.
const MAX_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json { comments: bool, trailing_commas: bool },
    Toml,
    Yaml,
}

impl Format {
    pub(crate) const JSONC: Self = Self::Json { comments: true, trailing_commas: true };
}

pub(crate) struct Node {
    pub(crate) span: Range<usize>,
    pub(crate) kind: Kind,
    /// Laid out by lines rather than brackets: a YAML block, or a TOML table that is not inline.
    pub(crate) block: bool,
    /// A YAML anchor or alias, whose text counts in more than one place.
    pub(crate) shared: bool,
}

pub(crate) enum Kind {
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
    fn new(span: Range<usize>, kind: Kind) -> Self {
        Self { span, kind, block: false, shared: false }
    }

    pub(crate) fn members(&self) -> &[Member] {
        if let Kind::Map(members) = &self.kind { members } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Node] {
        if let Kind::List(items) = &self.kind { items } else { &[] }
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.key == key)
    }

    /// The value of `key`, unless it is absent or null.
    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.member(key).map(|member| &member.node).filter(|node| !matches!(node.kind, Kind::Null))
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Kind::Text(text) = &self.kind { Some(text) } else { None }
    }

    /// A scalar as it would reach a command line or an environment.
    pub(crate) fn word(&self) -> Option<String> {
        match &self.kind {
            Kind::Text(text) | Kind::Other(text) => Some(text.clone()),
            Kind::Bool(flag) => Some(flag.to_string()),
            _ => None,
        }
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.kind, Kind::List(_))
    }

    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        if let Kind::Bool(flag) = self.get(key)?.kind { Some(flag) } else { None }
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
            Kind::Null => Value::Null,
            Kind::Bool(flag) => Value::Bool(*flag),
            Kind::Text(text) => Value::from(text.as_str()),
            Kind::Other(raw) => serde_json::json!({ "\0as written": raw }),
            Kind::List(items) => items.iter().map(Node::value).collect(),
            Kind::Map(members) => members.iter().map(|m| (&*m.key, m.node.value())).collect(),
        }
    }
}

/// A parsed file. Spans count from after any byte order mark.
pub(crate) struct Document<'a> {
    pub(crate) bom: &'static str,
    pub(crate) text: &'a str,
    pub(crate) format: Format,
    pub(crate) root: Node,
}

/// A byte offset and what is wrong there. It never quotes the file, which may hold secrets.
type Fault = (usize, String);

fn too_deep(offset: usize) -> Fault {
    (offset, format!("nested more than {MAX_DEPTH} deep"))
}

impl<'a> Document<'a> {
    pub(crate) fn parse(bytes: &'a [u8], format: Format) -> Result<Self, Error> {
        let whole = std::str::from_utf8(bytes).map_err(|_| Error::NotUtf8)?;
        let (bom, text) = whole.strip_prefix('\u{feff}').map_or(("", whole), |t| ("\u{feff}", t));
        let root = match format {
            Format::Json { comments, trailing_commas } => {
                json::parse(text, comments, trailing_commas)
            }
            Format::Toml => toml::parse(text),
            Format::Yaml => yaml::parse(text),
        };
        let root = root.map_err(|(offset, cause)| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            Error::Syntax { line, cause }
        })?;
        Ok(Self { bom, text, format, root })
    }

    pub(crate) fn raw(&self, span: Range<usize>) -> &'a str {
        self.text.get(span).unwrap_or_default()
    }
}
