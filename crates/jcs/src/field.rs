//! Typed reads of a document, whose errors name the place at fault.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::str::FromStr;

use crate::document::{JsonKind, Node};

/// A value that knows its place below the one at which reading began.
///
/// The place is worked out only for an error, so a read that succeeds allocates nothing.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    top: Node<'a>,
    node: Node<'a>,
    subject: &'static str,
}

/// Why a [`Field`] could not be read. Each format turns it into an error of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// What was being read, as [`Field::named`] was told.
    pub subject: &'static str,
    /// The [place](Field::place) of the value at fault, or of the object whose member is.
    pub place: String,
    /// What is wrong there.
    pub fault: FieldFault,
}

/// What is wrong with a [`Field`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldFault {
    /// It lacks this member.
    Missing(String),
    /// It has this member, which the format does not. The name is cut short and escaped.
    Unknown(String),
    /// The rest of a sentence about the value, such as "is not a string".
    Wrong(&'static str),
}

impl FieldError {
    /// The path of the value or member at fault, and the rest of a sentence about it.
    pub fn into_parts(self) -> (String, &'static str) {
        let dot = if self.place.is_empty() { "" } else { "." };
        match self.fault {
            FieldFault::Missing(name) => (self.place + dot + &name, "is missing"),
            FieldFault::Unknown(name) => (self.place + dot + &name, "is not a known member"),
            FieldFault::Wrong(problem) => (self.place, problem),
        }
    }
}

impl<'a> Field<'a> {
    /// Begins reading at `node`.
    pub fn new(node: Node<'a>) -> Self {
        Self { top: node, node, subject: "" }
    }

    /// Begins reading at an object, whose errors all carry `subject`.
    pub fn named(node: Node<'a>, subject: &'static str) -> Result<Self, FieldError> {
        Self { top: node, node, subject }.as_object()
    }

    /// The value itself.
    pub fn node(self) -> Node<'a> {
        self.node
    }

    /// What is being read, as [`Field::named`] was told.
    pub fn subject(self) -> &'static str {
        self.subject
    }

    /// Its path, such as `tools[1].name`, with names cut short and escaped. Empty at the top.
    pub fn place(self) -> String {
        let holds_it = |node: Node<'_>| node.span().contains(&self.node.span().start);
        let (mut at, mut place) = (self.top, String::new());
        loop {
            if let Some((name, member)) = at.members().find(|(_, member)| holds_it(*member)) {
                place.extend([if place.is_empty() { "" } else { "." }, &shown(&name)]);
                at = member;
            } else if let Some((index, item)) = at.items().enumerate().find(|it| holds_it(it.1)) {
                let _infallible = write!(place, "[{index}]");
                at = item;
            } else {
                return place;
            }
        }
    }

    /// An error about this value. `problem` ends a sentence that its place begins.
    pub fn fault(self, problem: &'static str) -> FieldError {
        self.error(FieldFault::Wrong(problem))
    }

    #[cold]
    fn error(self, fault: FieldFault) -> FieldError {
        FieldError { subject: self.subject, place: self.place(), fault }
    }

    /// What `read` makes of the value, or else `problem`.
    pub fn read<T>(
        self,
        problem: &'static str,
        read: impl FnOnce(Node<'a>) -> Option<T>,
    ) -> Result<T, FieldError> {
        read(self.node).ok_or_else(|| self.fault(problem))
    }

    /// Itself, if it is an object.
    pub fn as_object(self) -> Result<Self, FieldError> {
        self.read("is not an object", |node| (node.kind() == JsonKind::Object).then_some(self))
    }

    /// A string's text.
    pub fn as_text(self) -> Result<Cow<'a, str>, FieldError> {
        self.read("is not a string", Node::as_str)
    }

    /// An array's elements.
    pub fn items(self) -> Result<impl Iterator<Item = Self>, FieldError> {
        self.read("is not an array", |node| (node.kind() == JsonKind::Array).then_some(()))?;
        Ok(self.node.items().map(move |node| Self { node, ..self }))
    }

    /// An object's members.
    pub fn members(self) -> Result<impl Iterator<Item = (Cow<'a, str>, Self)>, FieldError> {
        Ok(self.as_object()?.node.members().map(move |(name, node)| (name, Self { node, ..self })))
    }

    /// Itself, if it is an object with no member but these.
    pub fn only(self, known: &[&str]) -> Result<Self, FieldError> {
        match self.members()?.find(|(name, _)| !known.contains(&&**name)) {
            Some((name, _)) => Err(self.error(FieldFault::Unknown(shown(&name)))),
            None => Ok(self),
        }
    }

    /// A member that may be left out.
    pub fn get(self, name: &str) -> Option<Self> {
        self.node.get(name).map(|node| Self { node, ..self })
    }

    /// A member that must be there.
    pub fn member(self, name: &str) -> Result<Self, FieldError> {
        self.get(name).ok_or_else(|| self.error(FieldFault::Missing(name.to_owned())))
    }

    /// A member that must be a string.
    pub fn text(self, name: &str) -> Result<Cow<'a, str>, FieldError> {
        self.member(name)?.as_text()
    }

    /// A member that must be a string that parses, or else has `problem`.
    pub fn parsed<T: FromStr>(self, name: &str, problem: &'static str) -> Result<T, FieldError> {
        let member = self.member(name)?;
        member.as_text()?.parse().map_err(|_| member.fault(problem))
    }
}

/// Keeps a hostile name from flooding a log or driving a terminal.
fn shown(name: &str) -> String {
    name.chars().take(120).flat_map(char::escape_debug).collect()
}
