use std::borrow::Cow;

use crate::{Document, JsonKind};

/// The top level of some well-formed JSON, from [`Parser::outline`](crate::Parser::outline).
///
/// It lets a relay read an envelope without paying for what the envelope holds.
#[derive(Clone, Debug)]
pub struct Outline<'a>(pub(crate) Document<'a>);

impl<'a> Outline<'a> {
    /// The type of the outermost value.
    pub fn kind(&self) -> JsonKind {
        self.0.root().kind()
    }

    /// An object's keys, each with its value's original text. Empty for any other type.
    pub fn members(&self) -> impl Iterator<Item = (Cow<'_, str>, &'a str)> {
        self.0.root().members().map(|(key, value)| (key, self.0.slice(value.span())))
    }

    /// The original text of each element of an array. Empty for any other type.
    pub fn items(&self) -> impl Iterator<Item = &'a str> {
        self.0.root().items().map(|item| self.0.slice(item.span()))
    }
}
