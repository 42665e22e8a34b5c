use std::borrow::Cow;

use toolbound_jcs::{Document, ErrorKind, JsonKind, Parser};

#[test]
fn ambiguous_or_broken_input_is_refused_with_its_cause() {
    let many: String = (0..40).map(|n| format!("\"k{n}\":0,")).collect();
    let many = format!("{{{many}\"k7\":1}}");
    for (input, code) in [
        (&br#"{"a":1,"a":1}"#[..], "json.duplicate-key"),
        (b"[1}", "json.syntax"),
        (br#"{"\u0061b":1,"a\u0062":1}"#, "json.duplicate-key"),
        (br#"{"abc":1,"a123456c":1,"a\u0062c":1}"#, "json.duplicate-key"),
        (br#"[{"a":1,"b":2,"\u0061":3}]"#, "json.duplicate-key"),
        (many.as_bytes(), "json.duplicate-key"),
        (br#""\ud800""#, "json.lone-surrogate"),
        (br#""\ud800\u0041""#, "json.lone-surrogate"),
        (br#""\udc00\ud800""#, "json.lone-surrogate"),
        (b"\"\xC3\"", "json.invalid-utf8"),
        (b"\xEF\xBB\xBF{}", "json.syntax"),
        (b"", "json.syntax"),
        (b"{} {}", "json.syntax"),
        (b"[1,]", "json.syntax"),
        (b"01", "json.syntax"),
        (b"1.", "json.syntax"),
        (b"\"a\tb\"", "json.syntax"),
        (br#""\u+041""#, "json.syntax"),
        (b"NaN", "json.syntax"),
    ] {
        let shown = String::from_utf8_lossy(input);
        assert_eq!(Document::parse(input).unwrap_err().code(), code, "{shown}");
    }
}

#[test]
fn an_error_names_the_line_and_column() {
    let error = Document::parse("{\n \"é\": 1, \"é\": 2}".as_bytes()).unwrap_err();
    assert_eq!(error.to_string(), "duplicate key at line 2, column 10");
    assert_eq!(error.offset(), Some(12));
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat().into_bytes();
    assert!(Document::parse(&nested(128)).is_ok());
    assert_eq!(Document::parse(&nested(129)).unwrap_err().code(), "json.too-deep");
    assert_eq!(Parser::new().outline(&nested(129)).unwrap_err().code(), "json.too-deep");

    let deepest = Parser::new().with_max_depth(usize::MAX);
    let input = nested(Parser::DEEPEST);
    assert_eq!(deepest.parse(&input).unwrap().root().canonical().unwrap(), input);
    assert_eq!(deepest.parse(&nested(1 << 20)).unwrap_err().code(), "json.too-deep");
}

#[test]
fn nodes_give_back_the_original_text() {
    let input = br#" {"a": [1.50, {"b": "x\ny"}, true], "c": 18446744073709551617} "#;
    let document = Document::parse(input).unwrap();
    let items: Vec<_> = document.root().get("a").unwrap().items().collect();
    assert_eq!(items[0].raw(), "1.50");
    assert_eq!(items[1].get("b").unwrap().as_str().unwrap(), "x\ny");
    assert_eq!(items[2].as_bool(), Some(true));
    assert_eq!(&input[items[1].span()], br#"{"b": "x\ny"}"#);
    assert_eq!(document.root().get("c").unwrap().raw(), "18446744073709551617");
    assert!(document.root().get("b").is_none());
    assert_eq!(document.root().items().count(), 0);
}

#[test]
fn a_tolerated_lone_surrogate_has_no_text_and_is_never_a_key() {
    let lenient = Parser::new().allow_lone_surrogates();
    let document = lenient.parse(br#""cut \ud83d""#).unwrap();
    assert_eq!((document.root().kind(), document.root().as_str()), (JsonKind::String, None));
    assert_eq!(document.root().canonical().unwrap_err().code(), "json.lone-surrogate");
    assert_eq!(lenient.parse(br#"{"\ud83d":1}"#).unwrap_err().code(), "json.lone-surrogate");
}

#[test]
fn an_outline_judges_keys_at_the_top_and_syntax_everywhere() {
    let parser = Parser::new();
    let outline = parser.outline(br#"{"a":{"x":1,"x":[{}]},"b":2}"#).unwrap();
    let members: Vec<_> = outline.members().collect();
    assert_eq!(members, [("a".into(), r#"{"x":1,"x":[{}]}"#), ("b".into(), "2")]);
    assert_eq!(parser.outline(br#"{"a":{},"a":2}"#).unwrap_err().code(), "json.duplicate-key");
    assert_eq!(parser.outline(br#"{"a":{"x":[1,]}}"#).unwrap_err().code(), "json.syntax");
    assert_eq!(parser.outline(b"[[1], 2]").unwrap().items().collect::<Vec<_>>(), ["[1]", "2"]);
}

#[test]
fn the_index_stops_at_its_limit() {
    let parser = Parser::new().with_max_values(5);
    assert!(parser.parse(br#"{"a":[1,2]}"#).is_ok());
    assert_eq!(parser.parse(br#"{"a":[1,2,3]}"#).unwrap_err().code(), "json.too-many-values");
    assert!(parser.outline(br#"{"a":[1,2,3]}"#).is_ok());
    assert!(parser.outline(br#"{"a":{"x":1,"y":2,"z":3}}"#).is_ok());
}

#[test]
fn input_that_ends_inside_an_escape_is_truncated() {
    assert_eq!(*Document::parse(br#""a\"#).unwrap_err().kind(), ErrorKind::Truncated);
}

#[test]
fn a_string_with_no_escape_is_borrowed() {
    assert!(matches!(
        Document::parse(br#""a""#).unwrap().root().as_str(),
        Some(Cow::Borrowed("a"))
    ));
}
