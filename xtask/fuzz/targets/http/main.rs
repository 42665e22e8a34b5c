//! Server-sent events, challenges, mirrored headers, cookies, proxies, OAuth's documents and access
//! tokens. Nothing is sent.
//!
//! Fields: a stream, a header, a schema or a document; a call's arguments, an issuer's answer or a
//! token's claims; a header's name, or keys; its value.
#![no_main]

/// The decoder is private to its crate, so its source is compiled in here.
#[path = "../../../../crates/transport/src/http/sse.rs"]
mod sse;

#[path = "remote.rs"]
mod http;

/// What `sse` takes from its own crate.
mod message {
    pub(crate) use toolbound_wire::one_line as blank_line_breaks;
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

use toolbound_fuzz::{fields, reached, text};
use toolbound_transport::Context;
use toolbound_transport::http::{Challenge, ResourceMetadata, check_param_headers};

const EVENT_BYTES: usize = 64;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [first, arguments, name, value] = fields(input);
    let whole = events(first, usize::MAX);
    assert_eq!(events(first, 1), whole, "where the chunks break makes no difference");
    assert_eq!(events(first, 2 + input.len() % 7), whole);
    if whole.2.1.is_some() {
        reached!("an HTTP+SSE endpoint");
    }
    for event in whole.0 {
        http::body(&event);
        assert!(event.len() <= EVENT_BYTES);
        let is_message =
            serde_json::from_slice(&event).is_ok_and(|it: serde_json::Value| it.is_object());
        assert!(!is_message || !sse::is_filler(&event), "no message is passed over");
        let mut stream = Vec::new();
        sse::write_event(&mut stream, &event);
        assert_eq!(events(&stream, usize::MAX).0.len(), 1, "one message makes one event");
    }

    let _ = Challenge::parse(text(first));
    let quoted = text(value).replace('\\', "\\\\").replace('"', "\\\"");
    let challenge =
        Challenge::parse(&format!("Basic realm=\"{quoted}\", Bearer scope=\"{quoted}\""));
    assert_eq!(challenge.scope.as_deref(), Some(text(value).trim()));
    assert!(challenge.error.is_none() && challenge.resource_metadata.is_none());

    if let Ok(metadata) = ResourceMetadata::parse(first) {
        let saved = metadata.to_json();
        assert_eq!(ResourceMetadata::parse(&saved).expect("saved metadata").to_json(), saved);
    }
    let context =
        Context::default().with_param_headers(vec![(text(name).into(), text(value).into())]);
    let _ = check_param_headers(&context, text(first), Some(text(arguments)));

    http::body(first);
    http::cookie(first);
    http::proxies(text(first), text(arguments));
    http::oauth::answers(first, arguments);
    http::listener::token(first, arguments, name);
});

/// The last id, and where an HTTP+SSE server wants its messages.
type Position = (Option<Vec<u8>>, Option<Vec<u8>>);

/// The events up to the first that is too large, whether there was one, and what the stream said of itself.
fn events(stream: &[u8], chunk: usize) -> (Vec<Vec<u8>>, bool, Position) {
    let (mut decoder, mut position) = (sse::Decoder::new(EVENT_BYTES), sse::Bookmark::default());
    let mut events = Vec::new();
    for mut chunk in stream.chunks(chunk) {
        while let Some(next) = decoder.next(&mut chunk, &mut position).transpose() {
            let Ok(event) = next else {
                return (events, true, (position.last_id, position.endpoint));
            };
            events.push(event);
        }
    }
    (events, false, (position.last_id, position.endpoint))
}
