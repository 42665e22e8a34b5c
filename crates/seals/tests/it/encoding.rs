//! What an intermediary may respell, and what it may not.

use toolbound_jcs::{Digest, Document, Parser};
use toolbound_seals::{Call, Sealer};

use crate::common::*;

fn sealer() -> Sealer {
    Sealer::from_delegation(&workers()).unwrap()
}

/// Seals `signed` and sends `sent`: as an argument, then inside a bound.
fn verdicts(signed: &str, sent: &str) -> [&'static str; 2] {
    let arguments = |value| format!(r#"{{"n":{value}}}"#);
    let hop = |value| {
        r#"{"component":"w","bound":[{"tool":"read","args":{"n":{"eq":?}}}]}"#.replace('?', value)
    };
    let request = Request::seal(&sealer(), &hop(signed), &arguments(signed), 0, 0);
    assert_eq!(request.verdict(), "ok");
    let provenance = request.provenance.replace(&hop(signed), &hop(sent));
    assert_ne!(provenance, request.provenance);
    [Request { arguments: arguments(sent), ..request.clone() }, Request { provenance, ..request }]
        .map(|request| request.verdict())
}

#[test]
fn numbers_with_one_double_are_still_different() {
    for (a, b) in [
        ("9007199254740993", "9007199254740992"),
        ("9223372036854775807", "9223372036854776000"),
        ("-18446744073709551617", "-18446744073709551616"),
        ("0.1", "0.10000000000000001"),
        ("0", "1e-400"),
        ("1", "1.00000000000000000001"),
        ("9007199254740993", "9007199254740993.0"),
    ] {
        let canonical = |text: &str| toolbound_jcs::canonicalize(text.as_bytes()).unwrap();
        assert_eq!(canonical(a), canonical(b));
        assert_eq!(verdicts(a, b), ["seals.edited"; 2], "{a} as {b}");
        assert_eq!(verdicts(b, a), ["seals.edited"; 2], "{b} as {a}");
    }
}

#[test]
fn other_spellings_of_one_value_verify() {
    for (a, b) in [
        ("5.0", "5"),
        ("1e2", "100"),
        ("-0.0", "0"),
        ("1e-07", "0.0000001"),
        ("1e+30", "1E30"),
        (r#""é/😀""#, r#""\u00E9\/\ud83d\ude00""#),
        (r#"{"a":1,"b":[2]}"#, r#"{ "\u0062": [ 2 ], "a": 1 }"#),
    ] {
        assert_eq!(verdicts(a, b), ["ok"; 2], "{a} as {b}");
    }
}

#[test]
fn types_and_unicode_forms_are_not_confused() {
    for (a, b) in [("1", r#""1""#), ("1", "true"), ("[]", "{}"), (r#""\u00e9""#, r#""e\u0301""#)] {
        assert_eq!(verdicts(a, b), ["seals.edited"; 2], "{a} as {b}");
    }
}

#[test]
fn the_whole_request_may_be_serialised_again() {
    let honest = Request::honest();
    let (provenance, seals) = honest.parts();
    let seals = format!("{seals:#}").replace(&START.to_string(), "1.8e9");
    assert!(seals.contains("1.8e9"));
    assert_eq!(Request { provenance: format!("{provenance:#}"), seals, ..honest }.verdict(), "ok");
}

#[test]
fn absent_arguments_are_the_empty_object_and_nothing_else() {
    let sealed =
        sealer().seal(Call::new(SERVER, TOOL, None), &hop("w", "/"), at(0), [0; 16]).unwrap();
    assert_eq!(Request::of(&sealed, "{ }").verdict(), "ok");
    assert_eq!(Request::of(&sealed, "null").verdict(), "seals.edited");
}

#[test]
fn a_lone_surrogate_cannot_be_sealed() {
    for json in [r#"{"a":"\ud800"}"#, r#"{"a":["x\udc00"]}"#] {
        let document = Parser::new().allow_lone_surrogates().parse(json.as_bytes()).unwrap();
        let call = Call::new(SERVER, TOOL, Some(document.root()));
        assert_eq!(verdict(sealer().seal(call, &hop("w", "/"), at(0), [0; 16])), "seals.malformed");
    }
}

#[test]
fn inbound_hops_and_members_go_on_byte_for_byte_but_on_one_line() {
    let inner = r#"{ "bound": [{"tool":"re\u0061d"}], "component": "inner", "note": 1.50 }"#;
    let inbound = format!("{{\"v\":1,\"trace\":[\r\n7],\"chain\":[{inner}]}}");
    let document = Document::parse(inbound.as_bytes()).unwrap();
    let call = Call::new(SERVER, TOOL, None).with_inbound(Some(document.root()));
    let own = hop("worker", "/").replace(',', ",\n");
    let request = Request::of(&sealer().seal(call, &own, at(0), [0; 16]).unwrap(), "{}");

    assert_eq!(request.verdict(), "ok");
    assert!(request.provenance.contains(inner));
    assert!(!request.provenance.contains(['\r', '\n']));
    let (provenance, _) = request.parts();
    let components = [0, 1, 2, 3].map(|n| provenance["chain"][n]["component"].clone());
    assert_eq!(components, ["host", "planner", "inner", "worker"]);
    assert_eq!(provenance["trace"][0], 7);
}

#[test]
fn an_empty_inbound_chain_is_not_lost_among_the_other_hops() {
    let document = Document::parse(br#"{"v":1,"chain":[]}"#).unwrap();
    let call = Call::new(SERVER, TOOL, None).with_inbound(Some(document.root()));
    assert_eq!(verdict(sealer().seal(call, &hop("w", "/"), at(0), [0; 16])), "seals.empty-chain");
}

#[test]
fn arguments_are_sealed_by_the_digest_of_their_exact_form() {
    let sealer = Sealer::new(host()).unwrap();
    for (sent, exact) in [
        (r#""\u001F""#, r#""\u001f""#),
        (r#""\u0022""#, r#""\"""#),
        (r#""\u005c""#, r#""\\""#),
        (r#""\u0020""#, r#"" ""#),
        ("9007199254740991.0", "9007199254740991"),
        ("9007199254740992.0", "9007199254740992e0"),
    ] {
        let request =
            Request::seal(&sealer, &hop("host", "/"), &format!(r#"{{"x": {sent}}}"#), 0, 0);
        let expected = Digest::of(format!(r#"{{"x":{exact}}}"#)).to_string();
        assert_eq!(request.parts().1["call"]["arguments"], expected, "{sent}");
    }
}
