use std::ops::Range;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle};

use super::node::{MAX_DEPTH, Member, Node, NodeKind, SyntaxFault, too_deep};

/// A collection whose end has not been seen. A map's children alternate key and value.
struct OpenCollection {
    start: usize,
    flow: bool,
    shared: bool,
    children: Vec<Node>,
}

pub(super) fn parse(text: &str) -> Result<Node, SyntaxFault> {
    // The parser takes a NUL for the end of the file, and would hide what follows it.
    if let Some(at) = text.find('\0') {
        return Err((at, "a NUL character".to_owned()));
    }
    // The parser counts characters; edits need bytes.
    let offsets: Vec<usize> = text.char_indices().map(|(at, _)| at).collect();
    let offset = |marker: &Marker| offsets.get(marker.index()).copied().unwrap_or(text.len());
    let mut open: Vec<OpenCollection> = Vec::new();
    let mut root = None;
    for event in Parser::new_from_iter(text.chars()) {
        let (event, span) = event.map_err(|e| (offset(e.marker()), e.info().to_owned()))?;
        let span = offset(&span.start)..offset(&span.end);
        let raw = text.get(span.clone()).unwrap_or_default();
        let node = match event {
            Event::Scalar(value, style, anchor, _) => {
                Node { shared: anchor != 0, ..scalar(&value, style, span.start, raw) }
            }
            Event::Alias(_) => {
                Node { shared: true, ..Node::new(span, NodeKind::Other(raw.into())) }
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                if open.len() >= MAX_DEPTH {
                    return Err(too_deep(span.start));
                }
                let (flow, shared) = (raw.starts_with(['[', '{']), anchor != 0);
                open.push(OpenCollection { start: span.start, flow, shared, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(done) = open.pop() else { continue };
                close(text, done, span, event == Event::MappingEnd)
            }
            _ => continue,
        };
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if root.is_none() => root = Some(node),
            None => return Err((node.span.start, "more than one document".to_owned())),
        }
    }
    Ok(root.unwrap_or(Node::new(0..0, NodeKind::Null)))
}

fn scalar(value: &str, style: ScalarStyle, start: usize, raw: &str) -> Node {
    let kind = match (style, value) {
        (ScalarStyle::Plain, "" | "~" | "null" | "Null" | "NULL") => NodeKind::Null,
        (ScalarStyle::Plain, "true" | "True" | "TRUE") => NodeKind::Bool(true),
        (ScalarStyle::Plain, "false" | "False" | "FALSE") => NodeKind::Bool(false),
        _ => NodeKind::Text(value.to_owned()),
    };
    let length = match style {
        ScalarStyle::Plain if value.is_empty() || (value == "~" && raw != "~") => 0,
        ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => quoted_length(raw),
        _ => raw.trim_end().len(),
    };
    Node::new(start..start + length, kind)
}

/// The parser's span for a quoted scalar can run on over a comment.
fn quoted_length(raw: &str) -> usize {
    let mut bytes = raw.bytes().enumerate().peekable();
    let Some((_, quote)) = bytes.next() else { return 0 };
    while let Some((at, byte)) = bytes.next() {
        let doubled = byte == b'\'' && bytes.peek().is_some_and(|&(_, next)| next == b'\'');
        if (quote == b'"' && byte == b'\\') || (quote == b'\'' && doubled) {
            bytes.next();
        } else if byte == quote {
            return at + 1;
        }
    }
    raw.len()
}

fn close(text: &str, done: OpenCollection, closer: Range<usize>, is_map: bool) -> Node {
    let (kind, last) = if is_map {
        let mut members: Vec<Member> = Vec::new();
        let mut children = done.children.into_iter();
        while let (Some(key), Some(mut node)) = (children.next(), children.next()) {
            if node.span.is_empty() {
                // A missing value is placed just after its colon.
                let rest = text.get(key.span.end..).unwrap_or_default();
                let after = rest.trim_start_matches(' ').strip_prefix(':').unwrap_or(rest);
                node.span = text.len() - after.len()..text.len() - after.len();
            }
            members.push(Member { key: key.word().unwrap_or_default(), key_span: key.span, node });
        }
        let last = members.last().map(|member| member.node.span.end);
        (NodeKind::Map(members), last)
    } else {
        let last = done.children.last().map(|item| item.span.end);
        (NodeKind::List(done.children), last)
    };
    let end = if done.flow { closer.start + 1 } else { last.unwrap_or(done.start) };
    Node { span: done.start..end, kind, block: !done.flow, shared: done.shared }
}
