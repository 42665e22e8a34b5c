//! Demands on the size and type of a bound's JSON. Errors name a hop, a rule and an argument.

use std::borrow::Cow;

use toolbound_jcs::{Document, JsonKind, Node};

use crate::error::{Error, Problem};

const SURROGATE: Problem = Problem::Shape("a string holds a lone surrogate");

pub(crate) fn within(limit: &'static str, size: usize, most: usize) -> Result<(), Problem> {
    if size <= most { Ok(()) } else { Err(Problem::Limit(limit, most)) }
}

/// Checks the size before parsing, then hands `read` the root.
pub(crate) fn with_root<T>(
    bytes: &[u8],
    most: usize,
    read: impl FnOnce(Node<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    within("chain_bytes", bytes.len(), most)?;
    let document = Document::parse(bytes).map_err(|why| Problem::Json(why.to_string()))?;
    read(document.root())
}

pub(crate) fn expect<'a>(
    node: Option<Node<'a>>,
    kind: JsonKind,
    otherwise: &'static str,
) -> Result<Node<'a>, Problem> {
    node.filter(|node| node.kind() == kind).ok_or(Problem::Shape(otherwise))
}

pub(crate) fn string<'a>(
    node: Option<Node<'a>>,
    otherwise: &'static str,
) -> Result<Cow<'a, str>, Problem> {
    expect(node, JsonKind::String, otherwise)?.as_str().ok_or(SURROGATE)
}
