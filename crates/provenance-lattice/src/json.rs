//! One view of a call's JSON, and exact equality for values that are not strings.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::Value;
use toolbound_jcs::{JsonKind, Node, push_quoted};
use unicode_normalization::UnicodeNormalization;

/// How deep a compared value or a nest of `and`s may go.
pub(crate) const MAX_DEPTH: usize = 128;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Json<'a> {
    Node(Node<'a>),
    Value(&'a Value),
}

impl<'a> Json<'a> {
    #[inline]
    pub(crate) fn kind(self) -> JsonKind {
        match self {
            Self::Node(node) => node.kind(),
            Self::Value(Value::Null) => JsonKind::Null,
            Self::Value(Value::Bool(_)) => JsonKind::Bool,
            Self::Value(Value::Number(_)) => JsonKind::Number,
            Self::Value(Value::String(_)) => JsonKind::String,
            Self::Value(Value::Array(_)) => JsonKind::Array,
            Self::Value(Value::Object(_)) => JsonKind::Object,
        }
    }

    #[inline]
    pub(crate) fn as_str(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Node(node) => node.as_str(),
            Self::Value(value) => value.as_str().map(Cow::Borrowed),
        }
    }

    /// The JSON text, with numbers as they were written.
    pub(crate) fn text(self) -> Cow<'a, str> {
        match self {
            Self::Node(node) => node.raw().into(),
            Self::Value(value) => value.to_string().into(),
        }
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let (node, value) = match self {
            Self::Node(node) => (Some(node.items()), None),
            Self::Value(value) => (None, value.as_array()),
        };
        node.into_iter()
            .flatten()
            .map(Self::Node)
            .chain(value.into_iter().flatten().map(Self::Value))
    }

    /// Visits an object's members.
    #[inline]
    pub(crate) fn for_each_member(self, mut visit: impl FnMut(Cow<'a, str>, Self)) {
        match self {
            Self::Node(node) => {
                node.members().for_each(|(key, value)| visit(key, Self::Node(value)))
            }
            Self::Value(value) => (value.as_object().into_iter().flatten())
                .for_each(|(key, value)| visit(key.into(), Self::Value(value))),
        }
    }

    /// Compact JSON text that equal values share, and no others. It is itself an equal value.
    /// `None` for a lone surrogate or nesting past [`MAX_DEPTH`].
    pub(crate) fn identity(self) -> Option<String> {
        self.identity_within(usize::MAX)
    }

    /// As [`identity`](Self::identity), but gives up on passing about `most` bytes.
    pub(crate) fn identity_within(self, most: usize) -> Option<String> {
        let mut out = String::new();
        self.write_identity(&mut out, 0, most).map(|()| out)
    }

    fn write_identity(self, out: &mut String, depth: usize, most: usize) -> Option<()> {
        let room = most.checked_sub(out.len())?;
        let fitting = |text: Cow<'a, str>| Some(text).filter(|text| text.len() <= room);
        match self.kind() {
            JsonKind::Null | JsonKind::Bool => out.push_str(&self.text()),
            JsonKind::Number => write_number(out, &fitting(self.text())?),
            JsonKind::String => match fitting(self.as_str()?)? {
                text if text.is_ascii() => push_quoted(out, &text),
                text => push_quoted(out, &text.nfc().collect::<String>()),
            },
            _ if depth >= MAX_DEPTH => return None,
            JsonKind::Array => {
                out.push('[');
                for item in self.items() {
                    separate(out);
                    item.write_identity(out, depth + 1, most)?;
                }
                out.push(']');
            }
            JsonKind::Object => {
                let (mut members, mut room) = (Vec::new(), Some(room));
                self.for_each_member(|key, value| {
                    let size = r#""":0,"#.len() + key.len();
                    room = room.and_then(|room| room.checked_sub(size));
                    members.extend(room.map(|_| (key, value)));
                });
                room?;
                members.sort_by(|a, b| a.0.cmp(&b.0));
                out.push('{');
                for (key, value) in members {
                    separate(out);
                    push_quoted(out, &key);
                    out.push(':');
                    value.write_identity(out, depth + 1, most)?;
                }
                out.push('}');
            }
        }
        Some(())
    }
}

/// Writes a number as its significant digits and a power of ten, with no rounding.
fn write_number(out: &mut String, text: &str) {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole.trim_start_matches('-'), fraction].concat();
    let unpadded = all.trim_start_matches('0');
    let digits = unpadded.trim_end_matches('0');
    let sign = if text.starts_with('-') { "-" } else { "" };
    match exponent.parse::<i64>() {
        _ if digits.is_empty() => out.push('0'),
        Ok(exponent) => {
            let shift = (unpadded.len() - digits.len()) as i128 - fraction.len() as i128;
            let _ = write!(out, "{sign}{digits}e{}", i128::from(exponent) + shift);
        }
        // An exponent this large equals only its own spelling.
        Err(_) => out.push_str(text),
    }
}

/// Puts a comma before any element or member but the first.
pub(crate) fn separate(out: &mut String) {
    if !out.ends_with(['[', '{']) {
        out.push(',');
    }
}
