use std::borrow::Cow;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::node::{MAX_DEPTH, Member, Node, NodeKind, SyntaxFault, too_deep};

pub(super) fn parse(
    text: &str,
    comments: bool,
    trailing_commas: bool,
) -> Result<Node, SyntaxFault> {
    let options = ParseOptions {
        allow_comments: comments,
        allow_trailing_commas: trailing_commas,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let text = mask_lone_surrogates(text);
    let parsed = parse_to_ast(&text, &CollectOptions::default(), &options)
        .map_err(|error| (error.range().start, error.kind().to_string()))?;
    parsed.value.map_or(Ok(Node::new(0..0, NodeKind::Null)), |value| convert(value, 0))
}

/// JavaScript hosts cut stored history in the middle of a surrogate pair, which they can read
/// back and the parser cannot. The mask has the same length, so spans still fit the real text.
fn mask_lone_surrogates(text: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut masked = Cow::Borrowed(text);
    let mut next = 0;
    for (at, _) in text.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next = at + 12,
            (Some(0xd800..=0xdfff), _) => masked.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    masked
}

fn convert(value: Value<'_>, depth: usize) -> Result<Node, SyntaxFault> {
    let span = value.start()..value.end();
    if depth > MAX_DEPTH {
        return Err(too_deep(span.start));
    }
    let kind = match value {
        Value::NullKeyword(_) => NodeKind::Null,
        Value::BooleanLit(flag) => NodeKind::Bool(flag.value),
        Value::StringLit(text) => NodeKind::Text(text.value.into_owned()),
        Value::NumberLit(number) => NodeKind::Other(number.value.to_owned()),
        Value::Array(array) => {
            let items = array.elements.into_iter().map(|item| convert(item, depth + 1));
            NodeKind::List(items.collect::<Result<_, _>>()?)
        }
        Value::Object(object) => {
            let members = object.properties.into_iter().map(|property| {
                Ok(Member {
                    key_span: property.name.start()..property.name.end(),
                    key: property.name.into_string(),
                    node: convert(property.value, depth + 1)?,
                })
            });
            NodeKind::Map(members.collect::<Result<_, SyntaxFault>>()?)
        }
    };
    Ok(Node::new(span, kind))
}
