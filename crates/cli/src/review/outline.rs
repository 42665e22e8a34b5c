//! JSON as indented text for a person, with nothing left out and no escape left undecoded.

use serde_json::Value;
use toolbound_declarations::Declaration;
use toolbound_jcs::{JsonKind, Node, Parser};

/// The longest array or object that stays on one line.
const INLINE_BYTES: usize = 64;
const DEEPEST_INDENT: usize = 24;

pub(crate) fn of_declaration(declaration: &Declaration) -> String {
    // The heading has the name.
    of_json(&declaration.compact(), (declaration.key() == declaration.name()).then_some("name"))
}

pub(crate) fn of_value(value: &Value) -> String {
    of_json(&value.to_string(), None)
}

fn of_json(json: &str, omitted: Option<&str>) -> String {
    let Ok(document) = Parser::new().with_max_depth(Parser::DEEPEST).parse(json.as_bytes()) else {
        return json.to_owned();
    };
    let root = document.root();
    if (omitted.is_none() || root.kind() != JsonKind::Object)
        && let Some(leaf) = leaf(root)
    {
        return leaf;
    }
    let mut lines = Vec::new();
    children(root, 0, omitted, &mut lines);
    lines.join("\n")
}

fn children(node: Node<'_>, depth: usize, omitted: Option<&str>, lines: &mut Vec<String>) {
    let indent = "  ".repeat(depth.min(DEEPEST_INDENT));
    let mut members: Vec<_> = node.members().filter(|(key, _)| Some(&**key) != omitted).collect();
    members.sort_by_key(|(key, _)| (key != "title", key != "description"));
    let members = members.into_iter().map(|(key, value)| (format!("{key}:"), value));
    for (label, child) in members.chain(node.items().map(|item| ("•".to_owned(), item))) {
        let label = label.replace('\n', "\\n");
        match leaf(child) {
            Some(text) => {
                let text = text.replace('\n', &format!("\n{indent}  "));
                lines.push(format!("{indent}{label} {text}"));
            }
            None => {
                lines.push(format!("{indent}{label}"));
                children(child, depth + 1, None, lines);
            }
        }
    }
}

/// A value that needs no lines of its own. A string is quoted where it could pass for another type.
fn leaf(node: Node<'_>) -> Option<String> {
    let raw = node.raw();
    match node.as_str() {
        Some(text) if text.is_empty() || Parser::new().parse(text.as_bytes()).is_ok() => {
            Some(toolbound_jcs::quote(&text))
        }
        Some(text) => Some(text.into_owned()),
        None if matches!(node.kind(), JsonKind::Array | JsonKind::Object) => {
            (raw.len() <= INLINE_BYTES && !raw.contains('\\')).then(|| raw.to_owned())
        }
        None => Some(raw.to_owned()),
    }
}
