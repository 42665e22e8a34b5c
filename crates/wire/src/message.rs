//! Reading a JSON-RPC envelope.

use std::borrow::Cow;

use toolbound_jcs::{JsonKind, Node, Parser};

use crate::{Id, edit};

/// JSON-RPC error codes.
pub mod code {
    /// The message is not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The message is not a valid request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The peer does not offer the method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The request could not be served.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// A guard refused the request (SEP-3246, section 4.3).
    pub const REFUSED: i64 = -32001;
    /// An HTTP header disagrees with the body.
    pub const HEADER_MISMATCH: i64 = -32020;
}

/// What one line, or one HTTP body, holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// One message.
    Single(Message<'a>),
    /// The text of each element of a batch, each still to be read.
    Batch(Vec<&'a str>),
}

/// A JSON-RPC message. Each `&str` is a slice of the original JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// A request, which wants a response.
    Request {
        /// What the response must carry.
        id: Id,
        /// The method's name.
        method: Cow<'a, str>,
        /// The JSON of `params`.
        params: Option<&'a str>,
    },
    /// A request without an id.
    Notification {
        /// The method's name.
        method: Cow<'a, str>,
        /// The JSON of `params`.
        params: Option<&'a str>,
    },
    /// A `result` or an `error`.
    Response {
        /// The request's id. Only an error may lack one.
        id: Option<Id>,
        /// The JSON of `result`, or of `error`.
        outcome: Result<&'a str, &'a str>,
    },
}

/// Why some bytes are not a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MessageError {
    /// They are not strict JSON.
    #[error(transparent)]
    Json(#[from] toolbound_jcs::Error),
    /// They are JSON, but not JSON-RPC 2.0.
    #[error("not JSON-RPC 2.0: {0}")]
    Envelope(&'static str),
    /// A key differs from this one only by case, and some parsers would take it for that.
    #[error("a key differs from `{0}` only by case")]
    Lookalike(&'static str),
}

impl MessageError {
    /// A stable name for the cause.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Json(error) => error.code(),
            Self::Envelope(_) => "message.invalid",
            Self::Lookalike(_) => "message.ambiguous-key",
        }
    }

    /// The JSON-RPC error code that answers it.
    pub fn rpc_code(&self) -> i64 {
        match self.code() {
            "json.syntax" | "json.invalid-utf8" => code::PARSE_ERROR,
            _ => code::INVALID_REQUEST,
        }
    }
}

impl<'a> Frame<'a> {
    /// Reads the envelope, and checks only the syntax of what it holds.
    ///
    /// # Errors
    /// If the bytes are not JSON, are not JSON-RPC 2.0, or could be read in two ways.
    pub fn parse(bytes: &'a [u8], parser: &Parser) -> Result<Self, MessageError> {
        let outline = parser.allow_lone_surrogates().outline(bytes)?;
        match outline.kind() {
            JsonKind::Array => match outline.items().collect::<Vec<_>>() {
                items if items.is_empty() => Err(MessageError::Envelope("a batch is empty")),
                items => Ok(Self::Batch(items)),
            },
            _ => Message::from_members(outline.members()).map(Self::Single),
        }
    }
}

const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

impl<'a> Message<'a> {
    /// Reads the envelope of a message that is already parsed.
    ///
    /// # Errors
    /// If it is not JSON-RPC 2.0, or could be read in two ways.
    pub fn from_node(node: Node<'a>) -> Result<Self, MessageError> {
        Self::from_members(node.members().map(|(key, value)| (key, value.raw())))
    }

    fn from_members<'k>(
        members: impl Iterator<Item = (Cow<'k, str>, &'a str)>,
    ) -> Result<Self, MessageError> {
        let [mut version, mut id, mut method, mut params, mut result, mut error] = [None; 6];
        for (key, value) in members {
            match &*key {
                "jsonrpc" => version = Some(value),
                "id" => id = Some(value),
                "method" => method = Some(value),
                "params" => params = Some(value),
                "result" => result = Some(value),
                "error" => error = Some(value),
                other => {
                    if let Some(name) = ENVELOPE.iter().find(|name| is_lookalike(other, name)) {
                        return Err(MessageError::Lookalike(name));
                    }
                }
            }
        }
        if version.and_then(edit::text).as_deref() != Some("2.0") {
            return Err(MessageError::Envelope("`jsonrpc` must be \"2.0\""));
        }
        let read_id = |json| {
            Id::parse(json)
                .ok_or(MessageError::Envelope("`id` must be a string or a number of at most 1 KiB"))
        };
        match (method, result, error) {
            (Some(method), None, None) => {
                let method = edit::text(method)
                    .ok_or(MessageError::Envelope("`method` must be a string"))?;
                Ok(match id {
                    Some(id) => Self::Request { id: read_id(id)?, method, params },
                    None => Self::Notification { method, params },
                })
            }
            (None, Some(result), None) => {
                Ok(Self::Response { id: Some(read_id(id.unwrap_or("null"))?), outcome: Ok(result) })
            }
            (None, None, Some(error)) => {
                let id = id.filter(|id| *id != "null").map(read_id).transpose()?;
                Ok(Self::Response { id, outcome: Err(error) })
            }
            _ => Err(MessageError::Envelope(
                "it needs exactly one of `method`, `result` and `error`",
            )),
        }
    }
}

/// The first of `names` that some key of the object differs from only by case.
pub fn find_lookalike(object: Node<'_>, names: &[&'static str]) -> Option<&'static str> {
    object
        .members()
        .filter(|(key, _)| !names.contains(&&**key))
        .find_map(|(key, _)| names.iter().copied().find(|name| is_lookalike(&key, name)))
}

/// Whether `key` is not the ASCII `name`, yet matches it where case is ignored: `ſ` matches `s`.
pub fn is_lookalike(key: &str, name: &str) -> bool {
    const COMBINING_DOT: char = '\u{307}';
    if key.is_ascii() {
        return key != name && key.eq_ignore_ascii_case(name);
    }
    let folded = key.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    folded.filter(|c| *c != COMBINING_DOT).eq(name.chars().map(|c| c.to_ascii_lowercase()))
}

/// Replaces each CR and LF in valid JSON, where they can only be white space, with a space.
///
/// Some servers end a message at a bare CR, and would find a second message inside the first.
pub fn one_line(json: &mut [u8]) {
    if let Some(first) = memchr::memchr2(b'\r', b'\n', json) {
        json.iter_mut().skip(first).filter(|b| matches!(b, b'\r' | b'\n')).for_each(|b| *b = b' ');
    }
}
