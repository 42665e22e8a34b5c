use toolbound_jcs::{Digest, Document, canonicalize, quote, to_vec};

fn canonical(json: &str) -> String {
    String::from_utf8(canonicalize(json.as_bytes()).unwrap()).unwrap()
}

#[test]
fn numbers_print_as_ecmascript_prints_their_double() {
    for (input, expected) in [
        ("-0", "0"),
        ("-0.0e5", "0"),
        ("1.0", "1"),
        ("1E2", "100"),
        ("999999999999999", "999999999999999"),
        ("9007199254740993", "9007199254740992"),
        ("9223372036854775807", "9223372036854776000"),
        ("1e21", "1e+21"),
        ("0.000001", "0.000001"),
        ("0.0000001", "1e-7"),
        ("4.9e-324", "5e-324"),
        ("1e-999", "0"),
    ] {
        assert_eq!(canonical(input), expected, "{input}");
    }
    assert_eq!(canonicalize(b"[1e999]").unwrap_err().code(), "json.number-out-of-range");
}

#[test]
fn keys_sort_by_utf16_code_units() {
    assert_eq!(
        canonical("{\"\u{ff61}\":1,\"\u{1f600}\":2,\"ab\":3,\"a\":4,\"\":5,\"\\n\":6}"),
        "{\"\":5,\"\\n\":6,\"a\":4,\"ab\":3,\"\u{1f600}\":2,\"\u{ff61}\":1}"
    );
}

#[test]
fn strings_keep_only_the_escapes_that_they_need() {
    assert_eq!(
        canonical(r#""\/\u0041\u000A\u001F\u007f\ud83d\ude00\"""#),
        "\"/A\\n\\u001f\u{7f}\u{1f600}\\\"\""
    );
    assert_eq!(quote("a\0\\é"), r#""a\u0000\\é""#);
}

#[test]
fn members_are_left_out_at_the_top_only() {
    let document = Document::parse(br#"{"x":1,"y":{"x":[]},"z":{}}"#).unwrap();
    assert_eq!(document.root().canonical_without(&["x"]).unwrap(), br#"{"y":{"x":[]},"z":{}}"#);
    assert_eq!(document.root().canonical_without(&["x", "y", "z"]).unwrap(), b"{}");
}

#[test]
fn a_serializable_value_is_canonicalised_or_refused() {
    assert_eq!(to_vec(&(u64::MAX, 2.0)).unwrap(), b"[18446744073709552000,2]");
    let keyed_by_pairs = std::collections::BTreeMap::from([((1, 2), 3)]);
    assert_eq!(to_vec(&keyed_by_pairs).unwrap_err().code(), "json.unserializable");
}

#[test]
fn a_digest_has_one_spelling() {
    let text = "sha256-47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU";
    assert_eq!(Digest::of(b"").to_string(), text);
    assert_eq!(text.parse(), Ok(Digest::of(b"")));
    for other in [
        format!("{text}="),
        format!("{text}AAAA"),
        text.replace("FU", "FV"),
        text.replace("sha", "SHA"),
        "sha256-".to_owned(),
    ] {
        assert_eq!(other.parse::<Digest>().unwrap_err().code(), "digest.malformed", "{other}");
    }
}

#[test]
fn two_keys_sort_by_utf16_units_whichever_comes_first() {
    for (lower, higher) in [("abcdefghA", "abcdefghZ"), ("è", "é"), ("😀", "\u{fb33}")] {
        let object = |a, b| format!(r#"{{"{a}":"padding","{b}":"padding"}}"#);
        for input in [object(lower, higher), object(higher, lower)] {
            assert_eq!(canonical(&input), object(lower, higher));
        }
    }
}
