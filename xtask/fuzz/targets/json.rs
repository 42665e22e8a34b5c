//! JSON against serde_json, the canonical form, JSON-RPC envelopes, mending, batches, edits and paging.
//!
//! Fields: a JSON text, and a key to set in it.
#![no_main]

use serde_json::Value;
use toolbound_fuzz::{fields, reached, text};
use toolbound_jcs::{Digest, Document, JsonKind, Node, Parser};
use toolbound_wire::{
    Batches, Era, Frame, Id, Inert, List, Message, PageLimits, Pager, Subscriptions, edit,
    inert_json, is_hidden, mended, one_line,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [json, key] = fields(input);
    let (head, tail) = json.split_at(json.len() / 2);
    for id in [Id::recover(json, json), Id::recover(head, tail), Id::recover_response(head, tail)] {
        assert!(id.is_none_or(|id| Id::parse(id.as_json()) == Some(id)));
    }
    assert!(!Inert(text(json)).to_string().chars().any(is_hidden));
    if let Ok(digest) = text(key).parse::<Digest>() {
        assert_eq!(digest.to_string(), text(key), "a digest has one spelling");
    }

    let lenient = Parser::new().with_max_depth(64).allow_lone_surrogates();
    let envelope = Frame::parse(json, &lenient);
    mending(json, &lenient);
    let theirs = serde_json::from_slice::<Value>(json);
    let document = match lenient.parse(json) {
        Ok(document) => document,
        Err(error) => return assert!(theirs.is_err() || error.code() != "json.syntax", "{error}"),
    };
    let root = document.root();
    assert_eq!(lenient.outline(json).expect("an outline asks less").kind(), root.kind());
    if let Ok(Frame::Single(message)) = envelope {
        same_message(&message, root);
    }
    batch(root, key);
    edits(text(json), text(key), &lenient);
    let _ = Pager::new(List::Tools, &Era::of(Some(text(json))).params(), PageLimits::default())
        .turn(text(json));
    let _ = Subscriptions::named_in(Some(text(json)));

    // A number beyond a double is the only strict JSON that has no value.
    let Ok(strict) = Document::parse(json) else { return };
    let Ok(ours) = strict.root().to_value() else { return assert!(theirs.is_err()) };
    assert!(same(&ours, &theirs.expect("serde_json reads all that we do")));
    let canonical = strict.root().canonical().expect("it has a value");
    let again = Document::parse(&canonical).expect("the canonical form is JSON");
    assert_eq!(again.root().canonical().unwrap(), canonical);
    assert_eq!(toolbound_jcs::to_vec(&ours).unwrap(), canonical);
    assert!(same(&serde_json::from_slice(&canonical).unwrap(), &ours));

    let mut line = json.to_vec();
    one_line(&mut line);
    for rewritten in [line, inert_json(text(json)).into_bytes()] {
        assert_eq!(toolbound_jcs::canonicalize(&rewritten).unwrap(), canonical);
    }
});

/// Reading the envelope alone gives what reading it all does.
fn same_message(message: &Message<'_>, root: Node<'_>) {
    let whole = Message::from_node(root).expect("the outline was accepted");
    assert_eq!(format!("{whole:?}"), format!("{message:?}"));
    if let Message::Request { method, .. } | Message::Notification { method, .. } = message {
        assert_eq!(root.get("method").and_then(Node::as_str).as_ref(), Some(method));
    }
}

/// Mending makes up no method and no result, and a byte order mark changes nothing.
fn mending(json: &[u8], parser: &Parser) {
    let mend = |bytes: &[u8]| mended(bytes, &Frame::parse(bytes, parser).err()?);
    if let Some(whole) = mend(json)
        && let Ok(message) = Message::parse(whole.as_bytes(), parser)
    {
        reached!("a mended message");
        if let Ok(written) = parser.parse(json) {
            match message {
                Message::Response { outcome: Ok(result), .. } => {
                    assert_eq!(written.root().get("result").map(Node::raw), Some(result));
                }
                Message::Response { .. } => {}
                Message::Request { method, .. } | Message::Notification { method, .. } => {
                    assert_eq!(written.root().get("method").and_then(Node::as_str), Some(method));
                }
            }
        }
    }
    if let Ok(message) = Message::parse(json, parser) {
        let whole = mend(&["\u{feff}".as_bytes(), json].concat()).expect("it has one meaning");
        let again = Message::parse(whole.as_bytes(), parser).expect("a mended message");
        assert_eq!(format!("{again:?}"), format!("{message:?}"));
    }
}

/// Each request of a batch is answered once, in any order and however small the arrays must be.
fn batch(root: Node<'_>, order: &[u8]) {
    let ids = root.items().filter_map(|item| Id::parse(item.get("id")?.raw()));
    let mut open = Vec::from_iter(std::collections::BTreeSet::from_iter(ids.clone()));
    let mut batches = Batches::new(4 * order.len(), 64);
    assert!(batches.open(ids, &[]).is_none());
    let (count, mut heard) = (open.len(), Vec::<usize>::new());
    for (number, turn) in order.iter().chain(std::iter::repeat(&0)).take(count).enumerate() {
        reached!("a batch");
        let id = open.swap_remove(usize::from(*turn) % open.len());
        if let Some(array) = batches.settle(&id, Some(number.to_string().into_bytes())) {
            heard.extend(serde_json::from_slice::<Vec<usize>>(&array).expect("an array"));
        }
    }
    assert!(heard.into_iter().eq(0..count) && batches.unanswered() == 0);
}

/// An edit makes valid JSON, and keeps the bytes of every other member.
fn edits(json: &str, key: &str, parser: &Parser) {
    let edited = edit::set(json, &["params", key], "[1.50]");
    let after = parser.parse(edited.as_bytes()).expect("an edit is JSON");
    assert_eq!(edit::get(&edited, &["params", key]), Some("[1.50]"));
    let before = parser.parse(json.as_bytes()).unwrap();
    for (name, value) in before.root().members().filter(|(name, _)| name != "params") {
        assert_eq!(after.root().get(&name).map(Node::raw), Some(value.raw()));
    }
    assert_eq!(edit::is_object(json), before.root().kind() == JsonKind::Object);
}

/// Equality with every number read as a double.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}
