use toml_edit::{Document, Item, Key, Table, TableLike, Value};

use super::node::{MAX_DEPTH, Member, Node, NodeKind, SyntaxFault, too_deep};

pub(super) fn parse(text: &str) -> Result<Node, SyntaxFault> {
    let document = Document::parse(text)
        .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
    table(text, document.as_table(), 0)
}

fn table(text: &str, table: &Table, depth: usize) -> Result<Node, SyntaxFault> {
    let node = Node::new(table.span().unwrap_or_default(), map(text, table, depth)?);
    Ok(Node { block: true, ..node })
}

fn map(text: &str, map: &dyn TableLike, depth: usize) -> Result<NodeKind, SyntaxFault> {
    let mut members = Vec::new();
    for (key, item) in map.iter() {
        let key_span = map.key(key).and_then(Key::span).unwrap_or_default();
        if depth >= MAX_DEPTH {
            return Err(too_deep(key_span.start));
        }
        let node = match item {
            Item::None => continue,
            Item::Value(inner) => value(text, inner, depth + 1)?,
            Item::Table(inner) => table(text, inner, depth + 1)?,
            Item::ArrayOfTables(tables) => {
                let items = tables.iter().map(|inner| table(text, inner, depth + 1));
                let kind = NodeKind::List(items.collect::<Result<_, _>>()?);
                Node { block: true, ..Node::new(tables.span().unwrap_or_default(), kind) }
            }
        };
        members.push(Member { key: key.to_owned(), key_span, node });
    }
    Ok(NodeKind::Map(members))
}

fn value(text: &str, inner: &Value, depth: usize) -> Result<Node, SyntaxFault> {
    let span = inner.span().unwrap_or_default();
    let kind = match inner {
        Value::String(string) => NodeKind::Text(string.value().clone()),
        Value::Boolean(flag) => NodeKind::Bool(*flag.value()),
        Value::InlineTable(inline) => map(text, inline, depth)?,
        Value::Array(array) => {
            let items = array.iter().map(|item| value(text, item, depth + 1));
            NodeKind::List(items.collect::<Result<_, _>>()?)
        }
        _ => NodeKind::Other(text.get(span.clone()).unwrap_or_default().to_owned()),
    };
    Ok(Node::new(span, kind))
}
