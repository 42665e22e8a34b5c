//! Reading and changing parts of JSON text, leaving every other value's bytes as they are.
//!
//! These take text that is already known to be valid. Where a path meets something that is not an
//! object, or an object with a duplicate key or millions of members, a read finds nothing and a
//! write starts a new object.

use std::borrow::Cow;
use std::collections::BTreeMap;

use toolbound_jcs::{Document, JsonKind, Outline, Parser, quote};

fn outline(json: &str) -> Option<Outline<'_>> {
    Parser::new()
        .with_max_depth(Parser::DEEPEST)
        .with_max_values(1 << 22)
        .allow_lone_surrogates()
        .outline(json.as_bytes())
        .ok()
}

/// An object that is scanned once, for reading several members.
#[derive(Debug)]
pub struct Object<'a>(Option<Outline<'a>>);

impl<'a> Object<'a> {
    /// Scans the text. What is absent has no members.
    pub fn of(json: Option<&'a str>) -> Self {
        Self(json.and_then(outline))
    }

    /// A member's JSON.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0.as_ref()?.members().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// A member's own members.
    pub fn object(&self, key: &str) -> Self {
        Self::of(self.get(key))
    }

    /// What a member says, if it is a string.
    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        text(self.get(key)?)
    }
}

/// Whether the text is an object whose own keys are distinct.
pub fn is_object(json: &str) -> bool {
    outline(json).is_some_and(|outline| outline.kind() == JsonKind::Object)
}

/// The text of the value at a path of object keys.
pub fn get<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json, |object, key| Object::of(Some(object)).get(key))
}

/// The string at a path of object keys.
pub fn get_text<'a>(json: &'a str, path: &[&str]) -> Option<Cow<'a, str>> {
    get(json, path).and_then(text)
}

/// An object's keys, each with its value's text.
pub fn members(json: &str) -> Vec<(String, &str)> {
    let Some(outline) = outline(json) else { return Vec::new() };
    outline.members().map(|(key, value)| (key.into_owned(), value)).collect()
}

/// The text of each element, if this is an array.
pub fn items(json: &str) -> Option<Vec<&str>> {
    outline(json)
        .filter(|array| array.kind() == JsonKind::Array)
        .map(|array| array.items().collect())
}

/// What a JSON string says.
pub fn text(json: &str) -> Option<Cow<'_, str>> {
    let source = json.strip_prefix('"')?.strip_suffix('"')?;
    if !source.contains('\\') {
        return Some(Cow::Borrowed(source));
    }
    Some(Cow::Owned(Document::parse(json.as_bytes()).ok()?.root().as_str()?.into_owned()))
}

/// The object with `value` at a path of keys. Objects along the path are made where missing.
pub fn set(json: &str, path: &[&str], value: &str) -> String {
    match path {
        [] => value.to_owned(),
        [key, rest @ ..] => {
            let inner = set(get(json, &[key]).unwrap_or("{}"), rest, value);
            with(json, &[(key, Some(&inner))])
        }
    }
}

/// The object with each named member replaced in place, added at the end, or for `None` removed.
pub fn with(object: &str, changes: &[(&str, Option<&str>)]) -> String {
    let existing = members(object);
    let mut unused: BTreeMap<_, _> = changes.iter().copied().collect();
    let kept: Vec<_> = existing
        .iter()
        .map(|(key, value)| (&**key, unused.remove(&**key).unwrap_or(Some(value))))
        .collect();
    let added = changes.iter().copied().filter(|(name, _)| unused.contains_key(name));
    let mut out = String::with_capacity(object.len() + 64);
    out.push('{');
    for (key, value) in kept.into_iter().chain(added).filter_map(|(key, value)| Some((key, value?)))
    {
        if out.len() > 1 {
            out.push(',');
        }
        out.extend([&quote(key), ":", value]);
    }
    out.push('}');
    out
}

/// The `code` of a JSON-RPC error object.
pub fn error_code(error: &str) -> Option<i64> {
    get(error, &["code"])?.parse().ok()
}
