//! What is sent in one HTTP request to the server, in a form that can be sent again.

use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};

use crate::http::{ACCEPT_BOTH, EVENT_STREAM, JSON, LAST_EVENT_ID, PROTOCOL_VERSION, SESSION_ID};

/// The headers that `initialize` gives a session.
#[derive(Clone, Default)]
pub(super) struct SessionHeaders {
    pub(super) id: Option<HeaderValue>,
    pub(super) revision: Option<HeaderValue>,
}

/// Whether a request may be sent again with a fresh token after a 401.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Harmless,
    Never,
}

pub(super) enum Request {
    /// A message of a session.
    Post { session: SessionHeaders, body: Bytes },
    /// A stateless message, with the headers that mirror it.
    Stateless { headers: Box<HeaderMap>, body: Bytes },
    /// Opens a stream, after an event if there was one.
    Get { session: SessionHeaders, last_event: Option<HeaderValue> },
    /// Ends the session.
    Delete { session: SessionHeaders },
}

impl Request {
    pub(super) fn is_in_session(&self) -> bool {
        self.session().is_some_and(|session| session.id.is_some())
    }

    fn session(&self) -> Option<&SessionHeaders> {
        match self {
            Self::Post { session, .. } | Self::Get { session, .. } | Self::Delete { session } => {
                Some(session)
            }
            Self::Stateless { .. } => None,
        }
    }

    /// Adds its own headers to `all`, and gives its method and body.
    pub(super) fn fill(&self, all: &mut HeaderMap) -> (Method, Bytes) {
        let mut add = |name: HeaderName, value: &Option<HeaderValue>| {
            if let Some(value) = value {
                all.insert(name, value.clone());
            }
        };
        if let Some(session) = self.session() {
            add(const { HeaderName::from_static(SESSION_ID) }, &session.id);
            add(const { HeaderName::from_static(PROTOCOL_VERSION) }, &session.revision);
        }
        let body = match self {
            Self::Post { body, .. } => body,
            Self::Stateless { headers, body } => {
                for (name, value) in &**headers {
                    all.append(name, value.clone());
                }
                body
            }
            Self::Get { last_event, .. } => {
                add(HeaderName::from_static(LAST_EVENT_ID), last_event);
                all.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
                return (Method::GET, Bytes::new());
            }
            Self::Delete { .. } => return (Method::DELETE, Bytes::new()),
        };
        all.insert(CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
        all.insert(ACCEPT, const { HeaderValue::from_static(ACCEPT_BOTH) });
        (Method::POST, body.clone())
    }
}
