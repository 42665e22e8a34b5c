use toolbound_declarations::{
    Advertisement, Declaration, Kind, Limits, ListChanged, Listing, ServerUri, rfc3339,
};
use toolbound_jcs::{Digest, Document};

use crate::{listing, now};

#[test]
fn a_declaration_keeps_its_bytes_and_stamping_keeps_its_digits() {
    let raw = "{ \"name\":\"a\",\n \"max\": 9223372036854775807, \"text\": \"a \\\" b\\\\\", \"version\": 4 }";
    let tool = Declaration::parse(Kind::Tool, raw.as_bytes()).unwrap();
    assert_eq!((tool.raw(), tool.version(), tool.claimed_hash()), (raw, None, None));

    let stamped = tool.stamped("5").unwrap();
    let hash =
        Digest::of(r#"{"max":9223372036854776000,"name":"a","text":"a \" b\\","version":"5"}"#);
    let body = r#""name":"a","max":9223372036854775807,"text":"a \" b\\","version":"5""#;
    assert_eq!(stamped.raw(), format!(r#"{{{body},"contentHash":"{hash}"}}"#));
    assert_eq!((stamped.content_hash(), stamped.claimed_hash()), (hash, Some(hash)));
    assert_eq!(stamped.stamped("5").unwrap(), stamped);
    assert!(tool.with_members(&[("trust", Some(r#"1,"other":2"#))]).is_err());
}

#[test]
fn instructions_hash_as_a_canonical_string() {
    let parsed = Declaration::parse(Kind::Instructions, br#""\u0041\n""#).unwrap();
    assert_eq!(parsed.content_hash(), Digest::of(r#""A\n""#));
    assert_eq!(parsed.content_hash(), Declaration::instructions("A\n").content_hash());
}

#[test]
fn a_listing_knows_unlisted_from_empty_and_keys_from_names() {
    let mut all = listing(
        r#"{"prompts":[],"tools":[{"name":"b"},{"name":"a"},{"name":"b","x":1}],
        "resources":[{"name":"r","uri":"n://1"},{"name":"r","uri":"n://2"}]}"#,
    );
    assert_eq!(Vec::from_iter(all.kinds()), [Kind::Tool, Kind::Prompt, Kind::Resource]);
    assert_eq!(Vec::from_iter(all.iter().map(Declaration::key)), ["b", "a", "b", "n://1", "n://2"]);
    assert!(all.get(Kind::Tool, "a").is_some() && all.get(Kind::Resource, "n://2").is_some());
    assert!(all.get(Kind::Tool, "b").is_none() && all.is_duplicate(&all.of(Kind::Tool)[0]));

    all.update(&listing(r#"{"tools":[]}"#));

    assert!(!all.is_listed(Kind::ResourceTemplate));
    assert_eq!(
        (all.len(), all.is_listed(Kind::Tool), all.is_listed(Kind::Prompt)),
        (2, true, true)
    );
    assert!(!listing(r#"{"tools":[]}"#).is_listed(Kind::Prompt));
}

#[test]
fn a_malformed_listing_names_the_field() {
    for (json, message) in [
        (r#"{"tools":{}}"#, "`tools` is not an array"),
        (r#"{"tools":[{"name":"a"},7]}"#, "`tools[1].name` is missing"),
        (r#"{"resources":[{"name":"a","uri":1}]}"#, "`resources[0].uri` is not a string"),
        (r#"{"instructions":[]}"#, "`instructions` is not a string"),
    ] {
        assert_eq!(Listing::parse(json.as_bytes()).unwrap_err().to_string(), message);
    }
}

#[test]
fn the_declaration_limit_spans_the_kinds() {
    let document =
        Document::parse(br#"{"tools":[{"name":"a"}],"prompts":[{"name":"a"}]}"#).unwrap();
    let mut limits = Limits::default();
    limits.declarations = 2;
    assert!(Listing::from_node(document.root(), &limits).is_ok());
    limits.declarations = 1;
    assert_eq!(
        Listing::from_node(document.root(), &limits).unwrap_err().code(),
        "declarations.too-many"
    );
}

#[test]
fn changes_say_what_is_material() {
    let before =
        listing(r#"{"tools":[{"name":"same"},{"name":"title"},{"name":"meta"},{"name":"gone"}]}"#);
    let after = listing(
        r#"{"tools":[{ "name":"same"},{"name":"title","title":"T"},{"name":"meta","_meta":{}},{"name":"new"}]}"#,
    );
    let changes = ListChanged::between(&before, &after, &[Kind::Tool]);
    let seen = changes
        .changed
        .iter()
        .map(|c| (c.name.as_str(), c.from.is_some(), c.to.is_some(), c.material));
    assert_eq!(
        Vec::from_iter(seen),
        [
            ("title", true, true, false),
            ("meta", true, true, true),
            ("new", false, true, true),
            ("gone", true, false, true)
        ]
    );
    let json = changes.to_json();
    assert!(json.ends_with(r#""manifest":"declarations/manifest"}"#));
    assert_eq!(
        ListChanged::from_node(
            Document::parse(json.as_bytes()).unwrap().root(),
            &Limits::default()
        ),
        Ok(changes)
    );
}

#[test]
fn a_garbled_offer_is_still_an_offer() {
    for (value, signed) in
        [("true", true), ("{}", true), ("\"yes\"", true), ("false", false), ("null", false)]
    {
        let json = format!(r#"{{"declarations":{{"signed":{value}}}}}"#);
        let offer =
            Advertisement::from_capabilities(Document::parse(json.as_bytes()).unwrap().root());
        assert_eq!((offer.signed, offer.labels), (signed, false));
    }
}

#[test]
fn canonical_uris_are_stable_and_errors_hide_passwords() {
    assert_eq!("http://[0:0::1]:80/?q".parse::<ServerUri>().unwrap().as_str(), "http://[::1]?q");
    assert!(
        !"https://me:hunter2@host/"
            .parse::<ServerUri>()
            .unwrap_err()
            .to_string()
            .contains("hunter2")
    );

    let mut random = fastrand::Rng::with_seed(8707);
    let pieces = ["/", ":", "443", "A", "%", "2f", "[", "]", "::1", "?", ".", "é", "+"];
    let mut accepted = 0;
    for _ in 0..5000 {
        let tail: String = (0..random.usize(..7)).map(|_| random.choice(pieces).unwrap()).collect();
        if let Ok(uri) = format!("https://{tail}").parse::<ServerUri>() {
            assert_eq!(uri.as_str().parse(), Ok(uri.clone()), "{tail}");
            accepted += 1;
        }
    }
    assert!(accepted > 500);
}

#[test]
fn times_are_written_in_utc_and_read_in_any_offset() {
    assert_eq!(rfc3339::format(now()), "2027-01-15T08:00:00.000Z");
    assert_eq!(rfc3339::parse("2027-01-15T03:00:00-05:00"), Some(now()));
    for bad in ["2027-01-15", "2027-01-15T08:00:00", "2027-02-30T08:00:00Z", "1969-12-31T23:59:59Z"]
    {
        assert_eq!(rfc3339::parse(bad), None, "{bad}");
    }
    let latest = rfc3339::parse("9999-12-31T23:59:59-23:59").unwrap();
    assert_eq!(rfc3339::format(latest), "9999-12-31T23:59:59.999Z");
}

#[test]
fn declarations_are_equal_when_their_kinds_and_bytes_are() {
    let parse = |kind, json: &str| Declaration::parse(kind, json.as_bytes()).unwrap();
    let (compact, spaced) = (r#"{"name":"a b"}"#, r#"{ "name": "a b" }"#);
    assert_eq!(parse(Kind::Tool, spaced).compact(), compact);
    assert_ne!(parse(Kind::Tool, compact), parse(Kind::Tool, spaced));
    assert_ne!(parse(Kind::Tool, compact), parse(Kind::Prompt, compact));
}

#[test]
fn a_server_uri_has_one_spelling_or_is_refused() {
    for (uri, canonical) in [
        ("HTTPS://Host:443/", Some("https://host")),
        ("https://host:8443/mcp/", Some("https://host:8443/mcp/")),
        ("https://host/abc%2fdef%zz", Some("https://host/abc%2Fdef%zz")),
        ("urn:a%ffb", Some("urn:a%FFb")),
        ("https://host/a b", None),
        ("https://host\\a", None),
        ("https://:8443/", None),
        ("https://host:+443/", None),
        ("https://host:65536/", None),
        ("1a:b", None),
        ("a/b:c", None),
        ("urn:", None),
    ] {
        let parsed = uri.parse::<ServerUri>().ok();
        assert_eq!(parsed.as_ref().map(ServerUri::as_str), canonical, "{uri}");
    }
}
