use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde_json::{Number, Value};

use crate::string::{Escapes, unescape};
use crate::{Error, ErrorKind};

/// A JSON type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JsonKind {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool,
    /// A number.
    Number,
    /// A string.
    String,
    /// An array.
    Array,
    /// An object.
    Object,
}

/// One value or key. Tokens are in document order, a container before its contents.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub(crate) start: u32,
    pub(crate) end: u32,
    /// The index of the first token that is not inside this one.
    pub(crate) next: u32,
    pub(crate) kind: JsonKind,
    pub(crate) escapes: Escapes,
}

/// What an index past the end reads as: no text and no children.
const NOTHING: Token =
    Token { start: 0, end: 0, next: 0, kind: JsonKind::Null, escapes: Escapes::None };

/// Checked JSON, and an index of its values.
#[derive(Clone)]
pub struct Document<'a> {
    pub(crate) text: &'a str,
    pub(crate) tokens: Vec<Token>,
}

impl<'a> Document<'a> {
    /// The outermost value.
    #[inline]
    pub fn root(&self) -> Node<'_> {
        self.node(0)
    }

    #[inline]
    pub(crate) fn node(&self, index: usize) -> Node<'_> {
        let token = self.tokens.get(index).unwrap_or(&NOTHING);
        Node { document: self, token, index }
    }

    #[inline]
    pub(crate) fn slice(&self, span: Range<usize>) -> &'a str {
        self.text.get(span).unwrap_or_default()
    }
}

impl fmt::Debug for Document<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Document").field(&self.text).finish()
    }
}

/// One value in a [`Document`].
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub(crate) document: &'a Document<'a>,
    pub(crate) token: &'a Token,
    pub(crate) index: usize,
}

impl<'a> Node<'a> {
    /// The value's type.
    #[inline]
    pub fn kind(self) -> JsonKind {
        self.token.kind
    }

    /// Where the value stands in the parsed input.
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.token.start as usize..self.token.end as usize
    }

    /// The value exactly as it was written.
    #[inline]
    pub fn raw(self) -> &'a str {
        self.document.slice(self.span())
    }

    /// A string's text. `None` for another type, and for a string with a lone surrogate.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        if self.kind() != JsonKind::String {
            return None;
        }
        let span = self.span();
        let source = self.document.slice(span.start + 1..span.end - 1);
        match self.token.escapes {
            Escapes::None => Some(Cow::Borrowed(source)),
            Escapes::Canonical | Escapes::Other => unescape(source).map(Cow::Owned),
        }
    }

    /// A boolean's value.
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == JsonKind::Bool).then(|| self.raw() == "true")
    }

    /// A number that is written in digits alone and fits.
    pub fn as_u64(self) -> Option<u64> {
        self.raw().parse().ok()
    }

    /// An object's member, in time linear in the number of members.
    #[inline]
    pub fn get(self, key: &str) -> Option<Self> {
        let source = self.document.text.as_bytes();
        let is_key = |name: Self| match (name.token.escapes, name.span()) {
            (Escapes::None, span) => {
                source.get(span.start + 1..span.end - 1) == Some(key.as_bytes())
            }
            _ => name.as_str().is_some_and(|name| name == key),
        };
        self.entries().find_map(|(name, value)| is_key(name).then_some(value))
    }

    /// An object's members, in their order. Empty for another type.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> + Clone {
        // No parser lets a lone surrogate into a key, so every key has text.
        self.entries().map_while(|(key, value)| Some((key.as_str()?, value)))
    }

    /// An array's elements. Empty for another type.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        self.children(JsonKind::Array)
    }

    /// An object's members with each key as a node, for those who need its span.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> + Clone {
        let mut children = self.children(JsonKind::Object);
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    #[inline]
    pub(crate) fn keys(self) -> impl Iterator<Item = Self> {
        self.entries().map(|(key, _)| key)
    }

    #[inline]
    fn children(self, of: JsonKind) -> impl Iterator<Item = Self> + Clone {
        let end = if self.kind() == of { self.token.next as usize } else { 0 };
        let (document, mut next) = (self.document, self.index + 1);
        std::iter::from_fn(move || {
            let child = (next < end).then(|| document.node(next))?;
            next = child.token.next as usize;
            Some(child)
        })
    }

    /// Copies the value. An integer beyond 64 bits becomes the nearest double.
    ///
    /// # Errors
    /// If it holds a lone surrogate, or a number that is too large for a double.
    pub fn to_value(self) -> Result<Value, Error> {
        Ok(match self.kind() {
            JsonKind::Null => Value::Null,
            JsonKind::Bool => Value::Bool(self.raw() == "true"),
            JsonKind::Number => match (self.raw().parse::<u64>(), self.raw().parse::<i64>()) {
                (Ok(unsigned), _) => unsigned.into(),
                (_, Ok(signed)) => signed.into(),
                _ => Number::from_f64(self.double()?).into(),
            },
            JsonKind::String => Value::String(self.text()?.into_owned()),
            JsonKind::Array => {
                Value::Array(self.items().map(Self::to_value).collect::<Result<_, _>>()?)
            }
            JsonKind::Object => Value::Object(
                self.members()
                    .map(|(key, value)| Ok((key.into_owned(), value.to_value()?)))
                    .collect::<Result<_, Error>>()?,
            ),
        })
    }

    pub(crate) fn double(self) -> Result<f64, Error> {
        let double = self.raw().parse().ok().filter(|double: &f64| double.is_finite());
        double.ok_or_else(|| self.error(ErrorKind::NumberOutOfRange))
    }

    pub(crate) fn text(self) -> Result<Cow<'a, str>, Error> {
        self.as_str().ok_or_else(|| self.error(ErrorKind::LoneSurrogate))
    }

    fn error(self, kind: ErrorKind) -> Error {
        Error::at(kind, self.document.text.as_bytes(), self.span().start)
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node").field(&self.raw()).finish()
    }
}
