//! What routing needs of a body. Judging a message is left to whoever holds the link.

use toolbound_wire::compose::{self, CANCELLED};
use toolbound_wire::{Envelope, Frame, Id, MessageError, Parser};

const MAX_BATCH: usize = 1024;

/// The form in which two ids or progress tokens are compared. Empty, like no id, for anything else.
pub(super) fn key(id: &str) -> String {
    Id::parse(id).map(|id| id.as_json().to_owned()).unwrap_or_default()
}

pub(super) fn is_id(json: &str) -> bool {
    Id::parse(json).is_some()
}

/// A body's messages: one, or those of a batch.
pub(super) struct Messages<'a> {
    pub(super) messages: Vec<Envelope<'a>>,
    pub(super) is_batch: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("is not valid JSON ({0})")]
    Json(&'static str),
    #[error("is not a JSON-RPC message")]
    Shape,
    #[error("is a batch of more than {MAX_BATCH} messages")]
    LongBatch,
}

impl From<MessageError> for Unreadable {
    fn from(error: MessageError) -> Self {
        match error {
            MessageError::Json(error) => Self::Json(error.code()),
            _ => Self::Shape,
        }
    }
}

impl<'a> Messages<'a> {
    pub(super) fn read(text: &'a [u8]) -> Result<Self, Unreadable> {
        // As lax as any holder of a link could be, so that the holder's own limits decide.
        let parser = Parser::new().with_max_depth(Parser::DEEPEST);
        let (messages, is_batch) = match Envelope::frame(text, &parser)? {
            Frame::Single(message) => (vec![message], false),
            Frame::Batch(items) if items.len() > MAX_BATCH => return Err(Unreadable::LongBatch),
            Frame::Batch(items) => {
                let read = items.iter().map(|item| Envelope::parse(item.as_bytes(), &parser));
                (read.collect::<Result<_, _>>()?, true)
            }
        };
        let has_route = |message: &Envelope<'_>| match message.method {
            Some(_) => message.id.is_none_or(is_id),
            None => message.result.is_some() || message.error.is_some(),
        };
        messages
            .iter()
            .all(has_route)
            .then_some(Self { messages, is_batch })
            .ok_or(Unreadable::Shape)
    }

    pub(super) fn single(&self) -> Option<&Envelope<'a>> {
        self.messages.first().filter(|_| !self.is_batch)
    }
}

/// The key of the request that a notification cancels.
pub(super) fn cancels(message: &Envelope<'_>) -> Option<String> {
    (message.is(CANCELLED) && message.id.is_none())
        .then(|| message.params().get("requestId").map(key))?
}

/// A copy in which each given slice of `text` is replaced.
pub(super) fn replacing(text: &[u8], mut edits: Vec<(&str, &str)>) -> Vec<u8> {
    edits.sort_by_key(|(old, _)| old.as_ptr());
    let mut out = Vec::with_capacity(text.len() + 32);
    let mut copied = 0;
    for (old, new) in edits {
        let start = old.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        let Some(before) = text.get(copied..start) else { continue };
        out.extend_from_slice(before);
        out.extend_from_slice(new.as_bytes());
        copied = start + old.len();
    }
    out.extend_from_slice(text.get(copied..).unwrap_or_default());
    out
}

/// An error response whose `data.reason` is a stable code.
pub(super) fn error_response(id: &str, code: i64, reason: &str, message: &str) -> Vec<u8> {
    compose::failure(Id::parse(id).as_ref(), code, reason, message).into()
}

pub(super) fn with_error(id: &str, error: &str) -> Vec<u8> {
    compose::response(Id::parse(id).as_ref(), Err(error)).into()
}
