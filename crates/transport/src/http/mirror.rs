//! The headers in which a stateless request repeats parts of its body.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::HeaderName;
use toolbound_jcs::Node;
use toolbound_wire::Parser;
use toolbound_wire::edit::{self, Object};

use super::Error;
use super::error::quoted;
use crate::Context;

pub(super) const MISMATCH: &str = "http.header-mismatch";
pub(super) const METHOD: &str = "mcp-method";
pub(super) const NAME: &str = "mcp-name";
pub(super) const PARAM_PREFIX: &str = "mcp-param-";

/// The parameter that `Mcp-Name` repeats.
pub(super) fn named_by(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

fn wrapped(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// Wraps whatever would not come out of a header as it went in.
pub(super) fn encode(text: &str) -> Cow<'_, str> {
    let printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if printable && text.trim() == text && wrapped(text).is_none() {
        return text.into();
    }
    format!("=?base64?{}?=", STANDARD.encode(text)).into()
}

pub(super) fn decode(value: &str) -> Option<Cow<'_, str>> {
    let Some(encoded) = wrapped(value) else { return value.is_ascii().then_some(value.into()) };
    Some(String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?.into())
}

/// An argument that a tool's schema marks with `x-mcp-header`.
pub(super) struct Mirrored {
    /// In lower case, without the prefix.
    pub(super) name: String,
    path: Vec<String>,
}

impl Mirrored {
    /// A mark that no conforming client would follow is ignored.
    pub(super) fn in_schema(schema: &[u8]) -> Vec<Self> {
        let mut found = Vec::new();
        let has = |needle: &[u8]| memchr::memmem::find(schema, needle).is_some();
        if (has(b"x-mcp-header") || has(b"\\u00"))
            && let Ok(schema) = Parser::new().allow_lone_surrogates().parse(schema)
        {
            collect(schema.root(), &mut Vec::new(), &mut found);
        }
        found
    }

    /// About how much memory it holds.
    pub(super) fn size(&self) -> usize {
        path_size(&self.path) + self.name.len() + size_of::<Self>()
    }

    /// The argument as a header would give it. `None` if it is absent, null or not a scalar.
    pub(super) fn value<'a>(&self, arguments: &Object<'a>) -> Option<Scalar<'a>> {
        let (first, rest) = self.path.split_first()?;
        let json = (rest.iter())
            .try_fold(arguments.get(first)?, |json, step| Object::of(Some(json)).get(step))?;
        match json.bytes().next()? {
            b'"' => edit::text(json).map(Scalar::Text),
            b't' | b'f' => Some(Scalar::Text(json.into())),
            b'n' | b'[' | b'{' => None,
            _ => Some(Scalar::Number(json)),
        }
    }
}

pub(super) enum Scalar<'a> {
    Text(Cow<'a, str>),
    Number(&'a str),
}

impl Scalar<'_> {
    pub(super) fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => without_zero_fraction(number),
        }
    }

    fn matches(&self, header: &str) -> bool {
        match self {
            Self::Text(text) => text == header,
            Self::Number(_) => self.text() == without_zero_fraction(header),
        }
    }
}

/// Compared as text, so that two integers never round to the same.
fn without_zero_fraction(number: &str) -> &str {
    match number.split_once('.') {
        Some((whole, zeros)) if !zeros.is_empty() && zeros.bytes().all(|b| b == b'0') => whole,
        _ => number,
    }
}

fn collect(schema: Node<'_>, path: &mut Vec<String>, found: &mut Vec<Mirrored>) {
    for (key, property) in schema.get("properties").into_iter().flat_map(Node::members) {
        path.push(key.into_owned());
        let text = |member| property.get(member).and_then(Node::as_str);
        if let Some(Ok(name)) = text("x-mcp-header").map(|name| HeaderName::try_from(&*name))
            && matches!(text("type").as_deref(), Some("string" | "integer" | "boolean"))
            && found.len() < MAX_MIRRORED
            && path_size(path) <= MAX_PATH_BYTES
            && found.iter().all(|other| other.name != name.as_str())
        {
            found.push(Mirrored { name: name.as_str().to_owned(), path: path.clone() });
        }
        collect(property, path, found);
        path.pop();
    }
}

fn path_size(path: &[String]) -> usize {
    path.iter().map(|step| step.len() + size_of::<String>()).sum()
}

const MAX_PATH_BYTES: usize = 16 << 10;

/// More headers than this would not get through an HTTP server.
const MAX_MIRRORED: usize = 100;

/// Checks a `tools/call`'s `Mcp-Param-*` headers against its arguments, given the tool's
/// `inputSchema`. Both are JSON text. Answer a failure with [`toolbound_wire::code::HEADER_MISMATCH`].
///
/// It passes at once for a request that did not come over stateless HTTP. Headers that the schema
/// does not name are left alone, to be forwarded.
pub fn check_param_headers(
    context: &Context,
    input_schema: &str,
    arguments: Option<&str>,
) -> Result<(), Error> {
    let Some(headers) = context.param_headers() else { return Ok(()) };
    let mirrored = Mirrored::in_schema(input_schema.as_bytes());
    let arguments = Object::of(arguments.filter(|_| !mirrored.is_empty()));
    check(headers, &mirrored, &arguments)
}

pub(super) fn check(
    headers: &[(String, String)],
    mirrored: &[Mirrored],
    arguments: &Object<'_>,
) -> Result<(), Error> {
    for param in mirrored {
        let mut sent = headers.iter().filter(|(name, _)| *name == param.name);
        let problem = match (sent.next(), param.value(arguments)) {
            _ if sent.next().is_some() => "is repeated",
            (None, None) => continue,
            (None, Some(_)) => "is missing",
            (Some(_), None) => "has no argument in the body",
            (Some((_, header)), Some(value)) => match decode(header) {
                Some(header) if value.matches(&header) => continue,
                Some(_) => "differs from the argument in the body",
                None => "is badly encoded",
            },
        };
        let name = quoted(&format!("{PARAM_PREFIX}{}", param.name));
        return Err(Error::new(MISMATCH, format!("the header {name} {problem}")));
    }
    Ok(())
}
