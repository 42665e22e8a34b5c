//! `from`: the place in a tool's results where a value must have stood.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use toolbound_jcs::{Digest, Document, JsonKind, Node, push_quoted};

use crate::error::Problem;
use crate::json::Json;
use crate::json_path::JsonPath;
use crate::reading::{Style, canonical};
use crate::shape::{expect, string, within};

/// Bytes of a call's arguments that are searched for echoes, summed over a result's values, for each that may count.
const ECHO_BYTES: usize = 1 << 16;
/// A shorter value is an echo only where it stands as a word.
const DISTINCTIVE_BYTES: usize = 8;

/// What a `from` names. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Source(Arc<Place>);

#[derive(Debug)]
struct Place {
    server: Option<Box<str>>,
    tool: Box<str>,
    path: Box<str>,
    json_text: bool,
    selection: Arc<JsonPath>,
}

impl Source {
    /// How many values of one result count. Later ones do not.
    pub const MAX_VALUES: usize = 4096;
    /// The size of the longest value that counts.
    pub const MAX_VALUE_BYTES: usize = 4096;

    pub(crate) fn parse(operand: Node<'_>, most: usize) -> Result<Self, Problem> {
        const SHAPE: &str = "`from` takes the strings `tool` and `path`, and may have the string \
                             `server` and the boolean `json_text`";
        let operand = expect(Some(operand), JsonKind::Object, SHAPE)?;
        within("pattern_bytes", operand.raw().len(), most)?;
        if operand
            .members()
            .any(|(key, _)| !matches!(&*key, "server" | "tool" | "path" | "json_text"))
        {
            return Err(Problem::Shape(SHAPE));
        }
        let text = |node| string(node, SHAPE).map(Box::<str>::from);
        let path = text(operand.get("path"))?;
        let json_text = operand.get("json_text").map_or(Some(false), Node::as_bool);
        Ok(Self(Arc::new(Place {
            server: operand.get("server").map(|it| text(Some(it))).transpose()?,
            tool: text(operand.get("tool"))?,
            json_text: json_text.ok_or(Problem::Shape(SHAPE))?,
            selection: Arc::new(JsonPath::parse(&path).map_err(Problem::JsonPath)?),
            path,
        })))
    }

    pub(crate) fn on_server(&self, server: &str) -> Self {
        let Place { tool, path, json_text, selection, .. } = &*self.0;
        let (tool, path, selection) = (tool.clone(), path.clone(), Arc::clone(selection));
        Self(Arc::new(Place {
            server: Some(server.into()),
            tool,
            path,
            json_text: *json_text,
            selection,
        }))
    }

    /// The tool's server, or `None` for the one that the rule's own call goes to.
    ///
    /// It is a server's name in a config's rule, and its URI in a delegation's.
    pub fn server(&self) -> Option<&str> {
        self.0.server.as_deref()
    }

    /// The tool whose results count.
    pub fn tool(&self) -> &str {
        &self.0.tool
    }

    /// The JSONPath, as written.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// Whether a text block that is wholly JSON counts too.
    pub fn json_text(&self) -> bool {
        self.0.json_text
    }

    /// A stable identity of the tool, the path and `json_text`. It leaves the server out, since
    /// one server can be named in several ways.
    pub fn id(&self) -> Digest {
        let mut json = String::from("{");
        self.write_place(&mut json);
        Digest::of(json)
    }

    /// The digests of the strings and numbers that count in the `result` of a call to the tool.
    ///
    /// Nothing counts in an error, nor does what the call's own `arguments` hold, in any case.
    pub fn digests(&self, arguments: Option<Node<'_>>, result: Node<'_>) -> BTreeSet<Digest> {
        self.first_digests(arguments.as_slice(), result, Self::MAX_VALUES)
    }

    /// As [`digests`](Self::digests), of at most the first `most` values. `said` has the arguments,
    /// and all else that the caller put into the call.
    pub fn first_digests(
        &self,
        said: &[Node<'_>],
        result: Node<'_>,
        most: usize,
    ) -> BTreeSet<Digest> {
        let (mut found, most) = (BTreeSet::new(), most.min(Self::MAX_VALUES));
        if result
            .get("isError")
            .is_some_and(|it| it.as_bool() != Some(false) && it.kind() != JsonKind::Null)
        {
            return found;
        }
        let mut sent = Sent::default();
        said.iter().for_each(|node| sent.take_in(*node, true));
        let mut room = ECHO_BYTES * most;
        let mut visit = |node: Node<'_>| {
            let Some(digest) = digest(Json::Node(node)).filter(|it| !found.contains(it)) else {
                return ControlFlow::Continue(());
            };
            room = room.saturating_sub(sent.text.len());
            if room == 0 || found.len() == most {
                return ControlFlow::Break(());
            }
            found.extend((!sent.holds(node)).then_some(digest));
            ControlFlow::Continue(())
        };
        let structured = result.get("structuredContent").into_iter();
        let _ = { structured }.try_for_each(|root| self.0.selection.select(root, &mut visit));
        let blocks =
            result.get("content").filter(|_| self.0.json_text).into_iter().flat_map(Node::items);
        let is_text = |block: &Node<'_>| {
            block.get("type").and_then(Node::as_str).is_some_and(|it| it == "text")
        };
        for text in blocks.filter(is_text).filter_map(|block| block.get("text")?.as_str()) {
            if let Ok(document) = Document::parse(text.as_bytes())
                && self.0.selection.select(document.root(), &mut visit).is_break()
            {
                break;
            }
        }
        found
    }

    pub(crate) fn write(&self, out: &mut String) {
        out.push('{');
        if let Some(server) = self.server() {
            out.push_str("\"server\":");
            push_quoted(out, server);
            out.push(',');
        }
        self.write_place(out);
    }

    fn write_place(&self, out: &mut String) {
        out.push_str("\"tool\":");
        push_quoted(out, self.tool());
        out.push_str(",\"path\":");
        push_quoted(out, self.path());
        out.push_str(if self.json_text() { ",\"json_text\":true}" } else { "}" });
    }

    fn key(&self) -> (Option<&str>, &str, &str, bool) {
        (self.server(), self.tool(), self.path(), self.json_text())
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Source {}

/// Equal strings and equal numbers have equal digests. No other value has one.
pub(crate) fn digest(value: Json<'_>) -> Option<Digest> {
    let is_scalar = matches!(value.kind(), JsonKind::String | JsonKind::Number);
    is_scalar.then(|| value.identity_within(Source::MAX_VALUE_BYTES))?.map(Digest::of)
}

/// What a call's arguments say. A server may trim it, change its case or type, or pick a part out.
#[derive(Default)]
struct Sent {
    /// Folded, a line for each string and number.
    text: String,
    numbers: BTreeSet<u64>,
}

impl Sent {
    fn take_in(&mut self, node: Node<'_>, is_top: bool) {
        match node.kind() {
            JsonKind::Array => node.items().for_each(|item| self.take_in(item, false)),
            JsonKind::Object => {
                for (key, value) in node.entries() {
                    // The names of the arguments are the tool's, and deeper keys may be the caller's.
                    if !is_top {
                        self.take_in(key, false);
                    }
                    self.take_in(value, false);
                }
            }
            JsonKind::String | JsonKind::Number => {
                let text = folded(node);
                self.numbers.extend(number(&text));
                self.text.extend([&text, "\n"]);
            }
            JsonKind::Null | JsonKind::Bool => {}
        }
    }

    fn holds(&self, value: Node<'_>) -> bool {
        let value = folded(value);
        let is_word = |at: usize| {
            let before = self.text.get(..at).and_then(|it| it.chars().next_back());
            let after = self.text.get(at + value.len()..).and_then(|it| it.chars().next());
            !before.into_iter().chain(after).any(char::is_alphanumeric)
        };
        number(&value).is_some_and(|it| self.numbers.contains(&it))
            || (self.text.match_indices(&value))
                .any(|(at, _)| value.len() >= DISTINCTIVE_BYTES || is_word(at))
    }
}

fn folded(node: Node<'_>) -> String {
    canonical(node.as_str().unwrap_or(node.raw().into()).trim().as_bytes(), Style::FOLDED)
}

/// The double that a server would make of it.
fn number(text: &str) -> Option<u64> {
    text.parse::<f64>().ok().map(|it| (it + 0.0).to_bits())
}
