//! Span edits to one entry. Each edit also states what the entry should then mean, and
//! [`apply`] holds the new text to that.

use std::ops::Range;

use serde_json::{Map, Value};

use crate::Reason;
use crate::record::Original;
use crate::scan::EntrySite;
use crate::syntax::{Format, Member, Node, SyntaxTree};

/// A JSON string is also a TOML and a YAML string.
pub(crate) fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

/// A value to write, and what it should read back as.
#[derive(Clone)]
pub(crate) struct Piece {
    pub(crate) text: String,
    pub(crate) value: Value,
}

impl Piece {
    pub(crate) fn string(text: &str) -> Self {
        Self { text: quote(text), value: text.into() }
    }

    pub(crate) fn list(items: &[Piece]) -> Self {
        let texts: Vec<_> = items.iter().map(|item| item.text.as_str()).collect();
        let value = items.iter().map(|item| item.value.clone()).collect();
        Self { text: format!("[{}]", texts.join(", ")), value }
    }
}

pub(crate) struct EntryEdit<'a> {
    pub(crate) document: &'a SyntaxTree<'a>,
    pub(crate) site: &'a EntrySite<'a>,
    splices: Vec<(Range<usize>, String)>,
    /// What the entry's body should mean afterwards.
    pub(crate) expected: Map<String, Value>,
}

impl<'a> EntryEdit<'a> {
    pub(crate) fn new(document: &'a SyntaxTree<'a>, site: &'a EntrySite<'a>) -> Self {
        let expected = site.body.members().iter().map(|m| (m.key.clone(), m.node.value()));
        Self { document, site, splices: Vec::new(), expected: expected.collect() }
    }

    pub(crate) fn member(&self, key: &str) -> Result<&'a Member, Reason> {
        self.site.body.member(key).ok_or(Reason::Layout)
    }

    pub(crate) fn splice(&mut self, span: Range<usize>, text: impl Into<String>) {
        self.splices.push((span, text.into()));
    }

    pub(crate) fn piece(&self, node: &Node) -> Piece {
        Piece { text: self.document.raw(node.span.clone()).to_owned(), value: node.value() }
    }

    pub(crate) fn original(&self, member: &Member) -> Original {
        let text = self.document.raw(member.span()).to_owned();
        Original { key: member.key.clone(), text, value: member.node.value() }
    }

    /// A scalar as written, unless it is bare YAML that would read differently inside brackets.
    pub(crate) fn portable(&self, node: &Node) -> Piece {
        let piece = self.piece(node);
        let fragile = self.document.format == Format::Yaml
            && !piece.text.starts_with(['"', '\''])
            && piece.text.contains([',', '[', ']', '{', '}', ':', '?', '\n']);
        if fragile { Piece::string(node.text().unwrap_or_default()) } else { piece }
    }

    /// `key` must need no quotes in TOML or YAML.
    pub(crate) fn key_text(&self, key: &str) -> String {
        if matches!(self.document.format, Format::Json { .. }) { quote(key) } else { key.into() }
    }

    pub(crate) fn member_text(&self, key: &str, piece: &Piece) -> String {
        let joint = if self.document.format == Format::Toml { " = " } else { ": " };
        format!("{}{joint}{}", self.key_text(key), piece.text)
    }

    /// The line break before `at` and the text since.
    fn line_before(&self, at: usize) -> (&'static str, &'a str) {
        let before = self.document.raw(0..at);
        let (above, line) = before.rsplit_once('\n').unwrap_or(("", before));
        (if above.ends_with('\r') { "\r\n" } else { "\n" }, line)
    }

    /// What to put between the child of `parent` that starts at `at` and a new neighbour.
    fn separator(&self, parent: &Node, at: usize) -> String {
        let (newline, lead) = self.line_before(at);
        if !parent.block {
            return if lead.trim().is_empty() { format!(",{newline}{lead}") } else { ", ".into() };
        }
        // The lead is repeated: an item's dash, or a TOML key's dotted prefix. A YAML key that
        // shares its line with a dash is only aligned.
        if parent.is_map() && self.document.format == Format::Yaml {
            return format!("{newline}{}", lead.replace('-', " "));
        }
        format!("{newline}{lead}")
    }

    pub(crate) fn set(&mut self, member: &Member, piece: Piece) {
        self.splice(member.node.span.clone(), piece.text);
        self.expected.insert(member.key.clone(), piece.value);
    }

    /// As [`Self::set`], but writes the key and what joins them afresh too.
    pub(crate) fn rewrite(&mut self, member: &Member, piece: Piece) {
        self.splice(member.span(), self.member_text(&member.key, &piece));
        self.expected.insert(member.key.clone(), piece.value);
    }

    pub(crate) fn restore(&mut self, member: &Member, was: &Original) {
        self.splice(member.span(), was.text.clone());
        self.expected.remove(&member.key);
        self.expected.insert(was.key.clone(), was.value.clone());
    }

    /// Splices a member into `map`; the caller states the meaning.
    pub(crate) fn splice_after(&mut self, map: &Node, anchor: &Member, key: &str, piece: &Piece) {
        let text = self.separator(map, anchor.key_span.start) + &self.member_text(key, piece);
        self.splice(anchor.node.span.end..anchor.node.span.end, text);
    }

    pub(crate) fn insert_after(&mut self, anchor: &Member, key: &str, piece: Piece) {
        self.splice_after(self.site.body, anchor, key, &piece);
        self.expected.insert(key.to_owned(), piece.value);
    }

    /// Splices a member out of `map`, the exact inverse of [`Self::splice_after`]. It also copes
    /// with a member that has since been moved or given a comment.
    pub(crate) fn splice_out(&mut self, map: &Node, key: &str) {
        let members = map.members();
        let Some(index) = members.iter().position(|member| member.key == key) else { return };
        let Some(span) = members.get(index).map(Member::span) else { return };
        let previous = index.checked_sub(1).and_then(|index| members.get(index));
        let (newline, lead) = self.line_before(span.start);
        if map.block && (previous.is_some() || self.document.format == Format::Toml) {
            let start = span.start.saturating_sub(lead.len() + newline.len());
            return self.splice(start..span.end, "");
        }
        match (previous, members.get(index + 1)) {
            (Some(previous), _) => {
                let start = previous.node.span.end;
                let gap = self.document.raw(start..span.start).replacen(',', "", 1);
                self.splice(start..span.end, if gap.trim().is_empty() { "" } else { &gap });
            }
            (None, Some(next)) => self.splice(span.start..next.key_span.start, ""),
            (None, None) => self.splice(span, ""),
        }
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.splice_out(self.site.body, key);
        self.expected.remove(key);
    }

    pub(crate) fn prepend(&mut self, member: &Member, pieces: &[Piece]) {
        let list = &member.node;
        let texts: Vec<_> = pieces.iter().map(|piece| piece.text.as_str()).collect();
        let (at, text) = match list.items().first() {
            Some(first) => {
                let separator = self.separator(list, first.span.start);
                (first.span.start, texts.join(&separator) + &separator)
            }
            None => (list.span.start + 1, texts.join(", ")),
        };
        self.splice(at..at, text);
        let values = pieces.iter().map(|piece| piece.value.clone());
        let values = values.chain(list.items().iter().map(Node::value));
        self.expected.insert(member.key.clone(), values.collect());
    }

    /// Takes the first `count` items out of a list, the exact inverse of [`Self::prepend`].
    pub(crate) fn drop_first(&mut self, member: &Member, count: usize) {
        let (list, items) = (&member.node, member.node.items());
        let (Some(first), Some(last)) = (items.first(), items.last()) else { return };
        let after = self.document.raw(last.span.end..list.span.end);
        match items.get(count) {
            Some(kept) => self.splice(first.span.start..kept.span.start, ""),
            None if list.block => self.splice(member.key_span.end..last.span.end, ": []"),
            None => {
                let rest = after.trim_start().strip_prefix(',').unwrap_or(after);
                self.splice(first.span.start..list.span.end - rest.len(), "");
            }
        }
        self.expected
            .insert(member.key.clone(), items.iter().skip(count).map(Node::value).collect());
    }
}

/// Makes the edits, and returns the new bytes only if they parse to exactly the old meaning with
/// the stated changes.
pub(crate) fn apply(document: &SyntaxTree<'_>, edits: &[&EntryEdit<'_>]) -> Option<Vec<u8>> {
    let mut splices: Vec<_> = edits.iter().flat_map(|edit| &edit.splices).collect();
    splices.sort_by_key(|(span, _)| (span.start, span.end));
    let mut text = document.bom.to_owned();
    let mut done = 0;
    for (span, new) in splices {
        // Both are `None` for spans that overlap or run backwards.
        text += document.text.get(done..span.start)?;
        document.text.get(span.clone())?;
        text += new;
        done = span.end;
    }
    text += document.text.get(done..)?;

    let mut expected = document.root.value();
    for edit in edits {
        let body = edit.site.route.iter().try_fold(&mut expected, |value, step| match value {
            Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
            _ => value.get_mut(step),
        })?;
        *body = Value::Object(edit.expected.clone());
    }
    let actual = SyntaxTree::parse(text.as_bytes(), document.format).ok()?.root.value();
    (actual == expected).then(|| text.into_bytes())
}

/// Runs `prove` on all the items at once. If that fails, the items that fail alone are dropped
/// and returned, so that one odd entry does not hold back the rest.
pub(crate) fn settle<T>(
    items: &mut Vec<T>,
    prove: impl Fn(&[T]) -> Option<Vec<u8>>,
) -> (Option<Vec<u8>>, Vec<T>) {
    if let Some(bytes) = prove(items) {
        return (Some(bytes), Vec::new());
    }
    let failed = items.extract_if(.., |item| prove(std::slice::from_ref(item)).is_none()).collect();
    (prove(items), failed)
}
