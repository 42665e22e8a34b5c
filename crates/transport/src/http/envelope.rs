//! As much of JSON-RPC as routing needs. Judging a message is left to whoever holds the link.

use std::borrow::Cow;

use toolbound_jcs::{JsonKind, Outline, Parser, quote};
use toolbound_wire::Id;
pub(super) use toolbound_wire::code::{
    HEADER_MISMATCH, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR,
};
pub(super) use toolbound_wire::edit::text as string;
pub(super) use toolbound_wire::meta::PROTOCOL_VERSION as META_VERSION;

pub(super) const CANCELLED: &str = "notifications/cancelled";

const MAX_BATCH: usize = 1024;

/// As lax as any holder of a link could be, so that the holder's own limits decide.
pub(super) const PARSER: Parser = Parser::new().allow_lone_surrogates();

fn outline(json: &[u8]) -> Result<Outline<'_>, toolbound_jcs::Error> {
    PARSER.with_max_depth(Parser::DEEPEST).outline(json)
}

/// A JSON object's members as text. Empty for what is absent, is no object, or repeats a key.
pub(super) struct Object<'a>(Option<Outline<'a>>);

impl<'a> Object<'a> {
    pub(super) fn of(json: Option<&'a str>) -> Self {
        Self(json.and_then(|json| outline(json.as_bytes()).ok()))
    }

    pub(super) fn get(&self, key: &str) -> Option<&'a str> {
        self.0.as_ref()?.members().find_map(|(name, value)| (name == key).then_some(value))
    }

    pub(super) fn object(&self, key: &str) -> Self {
        Self::of(self.get(key))
    }

    pub(super) fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        string(self.get(key)?)
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().flat_map(Outline::items)
    }
}

/// The form in which two ids or progress tokens are compared. Empty, like no id, for anything else.
pub(super) fn key(id: &str) -> String {
    Id::parse(id).map(|id| id.as_json().to_owned()).unwrap_or_default()
}

pub(super) fn is_id(json: &str) -> bool {
    Id::parse(json).is_some()
}

/// One request, notification or response. Every `&str` is a slice of `text`.
pub(super) struct Envelope<'a> {
    pub(super) text: &'a [u8],
    pub(super) id: Option<&'a str>,
    pub(super) method: Option<Cow<'a, str>>,
    pub(super) params: Option<&'a str>,
    pub(super) result: Option<&'a str>,
    pub(super) error: Option<&'a str>,
}

/// A body's messages: one, or those of a batch.
pub(super) struct Body<'a> {
    pub(super) messages: Vec<Envelope<'a>>,
    pub(super) is_batch: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("is not valid JSON ({})", .0.code())]
    Json(#[from] toolbound_jcs::Error),
    #[error("is not a JSON-RPC message")]
    Shape,
    #[error("is a batch of more than {MAX_BATCH} messages")]
    LongBatch,
}

impl<'a> Body<'a> {
    pub(super) fn read(text: &'a [u8]) -> Result<Self, Unreadable> {
        let top = outline(text)?;
        if top.kind() != JsonKind::Array {
            return Ok(Self { messages: vec![Envelope::read(text, &top)?], is_batch: false });
        }
        if top.items().nth(MAX_BATCH).is_some() {
            return Err(Unreadable::LongBatch);
        }
        let messages = top.items().map(str::as_bytes);
        let messages = messages.map(|item| Envelope::read(item, &outline(item)?));
        let messages = messages.collect::<Result<Vec<_>, _>>()?;
        if messages.is_empty() {
            return Err(Unreadable::Shape);
        }
        Ok(Self { messages, is_batch: true })
    }

    pub(super) fn single(&self) -> Option<&Envelope<'a>> {
        self.messages.first().filter(|_| !self.is_batch)
    }
}

impl<'a> Envelope<'a> {
    fn read(text: &'a [u8], outline: &Outline<'a>) -> Result<Self, Unreadable> {
        let mut it = Self { text, id: None, method: None, params: None, result: None, error: None };
        for (name, value) in outline.members() {
            match &*name {
                "id" => it.id = Some(value),
                "method" => it.method = Some(string(value).ok_or(Unreadable::Shape)?),
                "params" => it.params = Some(value),
                "result" => it.result = Some(value),
                "error" => it.error = Some(value),
                _ => {}
            }
        }
        let well_formed = match it.method {
            Some(_) => it.id.is_none_or(is_id),
            None => it.result.is_some() || it.error.is_some(),
        };
        well_formed.then_some(it).ok_or(Unreadable::Shape)
    }

    /// The id, if this is a request.
    pub(super) fn request_id(&self) -> Option<&'a str> {
        self.method.as_ref().and(self.id)
    }

    pub(super) fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    pub(super) fn params(&self) -> Object<'a> {
        Object::of(self.params)
    }

    /// A member of `params._meta`. A key with no escape stands in the text as it is, so most
    /// messages need no second and third scan to show that they lack it.
    pub(super) fn meta(&self, key: &str) -> Option<&'a str> {
        let params = self.params?;
        // The standard search is quickest for short words.
        let last_word = key.rsplit('/').next().unwrap_or(key);
        let may_have =
            params.contains(last_word) || memchr::memchr(b'\\', params.as_bytes()).is_some();
        may_have.then(|| self.params().object("_meta").get(key))?
    }

    /// The key of the request that this notification cancels.
    pub(super) fn cancels(&self) -> Option<String> {
        (self.is(CANCELLED) && self.id.is_none())
            .then(|| self.params().get("requestId").map(key))?
    }

    /// A copy in which each given slice of the text is replaced.
    pub(super) fn replacing(&self, mut edits: Vec<(&'a str, &str)>) -> Vec<u8> {
        edits.sort_by_key(|(old, _)| old.as_ptr());
        let mut out = Vec::with_capacity(self.text.len() + 32);
        let mut copied = 0;
        for (old, new) in edits {
            let start = old.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
            let Some(before) = self.text.get(copied..start) else { continue };
            out.extend_from_slice(before);
            out.extend_from_slice(new.as_bytes());
            copied = start + old.len();
        }
        out.extend_from_slice(self.text.get(copied..).unwrap_or_default());
        out
    }
}

/// An error response whose `data.reason` is a stable code.
pub(super) fn error_response(id: &str, code: i64, reason: &str, message: &str) -> Vec<u8> {
    let (message, reason) = (quote(message), quote(reason));
    with_error(
        id,
        &format!(r#"{{"code":{code},"message":{message},"data":{{"reason":{reason}}}}}"#),
    )
}

pub(super) fn with_error(id: &str, error: &str) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#).into_bytes()
}
