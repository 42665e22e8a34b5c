use toolbound_wire::{Era, Frame, Id, Inert, Message, Parser, edit, one_line};

fn refusal(line: &str) -> &'static str {
    Frame::parse(line.as_bytes(), &Parser::new()).unwrap_err().code()
}

#[test]
fn an_envelope_with_two_readings_is_refused() {
    for (rest, code) in [
        (r#""method":"ping","method":"tools/call""#, "json.duplicate-key"),
        (r#""method":"ping","Method":"tools/call""#, "message.ambiguous-key"),
        (r#""method":"tools/call","params":{},"paramſ":{}"#, "message.ambiguous-key"),
        (r#""id":1,"İd":2,"result":{}"#, "message.ambiguous-key"),
        (r#""id":1,"method":"tools/call","result":{}"#, "message.invalid"),
        (r#""id":1,"result":{},"error":{}"#, "message.invalid"),
        (r#""id":null,"method":"ping""#, "message.invalid"),
        (r#""id":[1],"result":{}"#, "message.invalid"),
        (r#""id":1,"method":["tools/call"]"#, "message.invalid"),
    ] {
        assert_eq!(refusal(&format!(r#"{{"jsonrpc":"2.0",{rest}}}"#)), code, "{rest}");
    }
    for other in ["[]", "7", r#"{"id":1,"method":"ping"}"#] {
        assert_eq!(refusal(other), "message.invalid");
    }
}

#[test]
fn an_escaped_method_is_decoded() {
    let line = br#"{"jsonrpc":"2.0","\u006dethod":"tools\/call"}"#;
    let frame = Frame::parse(line, &Parser::new()).unwrap();
    assert!(
        matches!(frame, Frame::Single(Message::Notification { method, .. }) if method == "tools/call")
    );
}

#[test]
fn ids_are_equal_by_type_and_value() {
    let id = |json| Id::parse(json).unwrap();
    assert_ne!(id("7"), id(r#""7""#));
    assert_ne!(id("9007199254740993"), id("9007199254740992"));
    assert_eq!(id(r#""\u00e9""#), Id::from_text("é"));
    assert_eq!(id("1.0"), Id::from(1));
    for other in ["07", "\"a", "\"a\"b\"", "true", &"1".repeat(Id::MAX_BYTES + 1)] {
        assert_eq!(Id::parse(other), None);
    }
}

#[test]
fn an_id_is_recovered_from_either_end_but_never_from_inside() {
    let first = Id::recover(br#"{"jsonrpc":"2.0", "id": 4, "result":{"id":5,"te"#, b"xt\"}}");
    let last = Id::recover(br#"{"result":{"id":5,"te"#, br#"xt","id":6},"id":"a:b"}"#);
    assert_eq!((first, last), (Some(Id::from(4)), Some(Id::from_text("a:b"))));
    assert_eq!(Id::recover(br#"{"result":{"id":5,"#, br#""id":6}}"#), None);

    let response = |line: &str| Id::recover_response(line.as_bytes(), line.as_bytes());
    assert_eq!(response(r#"{"jsonrpc":"2.0","id":1,"result":NaN}"#), Some(Id::from(1)));
    assert_eq!(response(r#"{"jsonrpc":"2.0","id":1,"method":"ping","params":NaN}"#), None);
    assert_eq!(response(r#"got {"jsonrpc":"2.0","id":1}"#), None);
}

#[test]
fn edits_keep_the_order_and_bytes_of_other_values() {
    let object = r#"{"z": 1.50, "a": {"k": "\u0041"}, "gone": 0}"#;
    assert_eq!(
        edit::with(object, &[("new", Some("[]")), ("gone", None), ("z", Some("2")), ("no", None)]),
        r#"{"z":2,"a":{"k": "\u0041"},"new":[]}"#
    );
    assert_eq!(edit::get_text(object, &["a", "k"]).unwrap(), "A");
    assert_eq!(edit::set(r#"{"a":null}"#, &["a", "b"], "1"), r#"{"a":{"b":1}}"#);
    assert_eq!(edit::get(r#"{"a":1,"a":2}"#, &["a"]), None);
}

#[test]
fn a_proxys_own_request_borrows_only_the_clients_introduction() {
    let version = r#""io.modelcontextprotocol/protocolVersion":"2026-07-28""#;
    let era = Era::of(Some(&format!(r#"{{"_meta":{{"progressToken":1,{version}}}}}"#)));
    assert_eq!(era.params(), format!(r#"{{"_meta":{{{version}}}}}"#));
    assert_eq!(Era::of(Some(r#"{"_meta":{"progressToken":1}}"#)), Era::Legacy);
}

#[test]
fn line_ends_and_hidden_characters_are_neutralised() {
    let mut json = b"{\r\"a\":\n1}".to_vec();
    one_line(&mut json);
    assert_eq!(json, b"{ \"a\": 1}");
    let shown = Inert("é\x1b[2J\u{202e}\u{e0041}\n").to_string();
    assert_eq!(shown, r"é\u{1b}[2J\u{202e}\u{e0041}\u{a}");
}
