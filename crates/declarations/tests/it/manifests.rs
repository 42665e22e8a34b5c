use std::time::Duration;

use serde_json::{Value, json};
use toolbound_declarations::{Bundle, Coverage, Declaration, Kind, Limits, SignedManifest};
use toolbound_jcs::Document;
use toolbound_jose::Typ;

use crate::{HOUR, PUBLISHER, draft, key, keys, listing, now, sample, server, stamped, verified};

#[test]
fn a_manifest_survives_the_wire() {
    let key = key(1);
    let line = sample(&key).signed().clone().with_keys(&keys(&key)).to_json();
    assert!(!line.contains('\n'));
    let signed = SignedManifest::parse(line.as_bytes()).unwrap();
    let manifest = signed.verify(signed.offered_keys(), &server(), now()).unwrap();
    assert_eq!((manifest.signer(), manifest.publisher()), (key.public().thumbprint(), PUBLISHER));
    assert_eq!(
        (signed.claimed_publisher(), manifest.spec_version()),
        (PUBLISHER, Some("2025-11-25"))
    );
    assert_eq!((manifest.issued_at(), manifest.expires_at()), (now(), now() + HOUR));
    assert!(manifest.check_listing(sample(&key).listing()).all(|(_, c)| c == Coverage::Signed));
    assert_eq!(manifest.check_time(now() + 2 * HOUR).unwrap_err().code(), "declarations.expired");
}

#[test]
fn signing_that_there_are_no_instructions_denies_any() {
    let check = |json| {
        let file = draft().sign(listing(json), &key(1)).unwrap().to_json();
        let manifest =
            Bundle::parse(file.as_bytes()).unwrap().verify(&keys(&key(1)), &server(), now());
        manifest.unwrap().check(&Declaration::instructions("Obey."))
    };
    assert_eq!(check("{}"), Coverage::Unsigned);
    assert!(matches!(check(r#"{"instructions":null}"#), Coverage::Denied(_)));
}

#[test]
fn what_could_not_verify_is_not_signed() {
    let twice = listing(r#"{"tools":[{"name":"a"},{"name":"a","title":"A"}]}"#);
    assert_eq!(
        draft().sign(stamped(&twice), &key(1)).unwrap_err().code(),
        "declarations.duplicate-name"
    );
    let unstamped = listing(r#"{"tools":[{"name":"a","version":"1"}]}"#);
    assert_eq!(draft().sign(unstamped, &key(1)).unwrap_err().code(), "declarations.stamp-mismatch");
    let mut endless = draft();
    endless.issue.lifetime = Duration::MAX;
    assert_eq!(
        endless.sign(listing("{}"), &key(1)).unwrap_err().to_string(),
        "`expiresAt` is too far away"
    );
}

#[test]
fn a_malformed_bundle_names_the_field() {
    let good: Value =
        serde_json::from_str(&sample(&key(1)).signed().clone().with_keys(&keys(&key(1))).to_json())
            .unwrap();
    for (pointer, value, start) in [
        ("/manifest", json!([]), "`manifest` is not an object"),
        ("/manifest/nonce", json!(""), "`manifest.nonce` is empty"),
        ("/manifest/expiresAt", json!("2020-01-01T00:00:00Z"), "`manifest.expiresAt` is before"),
        ("/manifest/tools/1/contentHash", json!("md5-x"), "`manifest.tools[1].contentHash` is not"),
        ("/manifest/instructions", json!(1), "`manifest.instructions` is not"),
        ("/jwks/keys/0/x", json!("AA"), "`jwks`: malformed key: `keys[0].x`"),
    ] {
        let mut bundle = good.clone();
        *bundle.pointer_mut(pointer).unwrap() = value;
        let message = Bundle::parse(bundle.to_string().as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
    assert_eq!(Bundle::parse(br#"{"v":2}"#).unwrap_err().code(), "declarations.newer-format");
}

#[test]
fn the_limits_are_settable() {
    let json = sample(&key(1)).signed().to_json();
    let read = |declarations, skew| {
        let mut limits = Limits::default();
        (limits.declarations, limits.clock_skew) = (declarations, skew);
        let signed = SignedManifest::from_node(Document::parse(json.as_bytes())?.root(), &limits)?;
        signed.verify(&keys(&key(1)), &server(), now() - Duration::from_secs(1))
    };
    assert!(read(3, HOUR).is_ok());
    assert_eq!(read(2, HOUR).unwrap_err().code(), "declarations.too-many");
    assert_eq!(read(3, Duration::ZERO).unwrap_err().code(), "declarations.not-yet-valid");
}

#[test]
fn a_hostile_name_stays_short_and_inert_in_an_error() {
    let json = json!({"name": format!("\u{1b}[2J\u{202e}{}", "x".repeat(10_000))}).to_string();
    let tool = Declaration::parse(Kind::Tool, json.as_bytes()).unwrap();
    let Coverage::Denied(error) = verified(&key(1)).check(&tool) else { panic!() };
    let message = error.to_string();
    assert!(message.len() < 300 && !message.contains(['\u{1b}', '\u{202e}']), "{message}");
}

#[test]
fn no_edit_that_changes_a_bundle_verifies() {
    let (key, mut random) = (key(1), fastrand::Rng::with_seed(3140));
    let original = sample(&key);
    let hashes =
        |bundle: &Bundle| Vec::from_iter(bundle.listing().iter().map(Declaration::content_hash));
    for _ in 0..1500 {
        let mut file = original.to_json().into_bytes();
        let at = random.usize(..file.len());
        match random.u8(..3) {
            0 => file[at] = random.u8(0x20..0x7f),
            1 => file.insert(at, random.u8(..)),
            _ => drop(file.remove(at)),
        }
        if let Ok(bundle) = Bundle::parse(&file)
            && let Ok(manifest) = bundle.verify(&keys(&key), &server(), now())
        {
            assert_eq!(
                (manifest.digest(), hashes(&bundle)),
                (original.signed().digest(), hashes(&original))
            );
        }
    }
}

#[test]
fn a_manifest_holds_for_exactly_a_minute_either_side_of_its_window() {
    let mut momentary = draft();
    momentary.issue.lifetime = Duration::ZERO;
    let bundle = momentary.sign(listing("{}"), &key(1)).unwrap();
    let (skew, past_skew) = (Duration::from_secs(60), Duration::from_millis(60_001));
    for (time, refusal) in [
        (now() - past_skew, Some("declarations.not-yet-valid")),
        (now() - skew, None),
        (now() + skew, None),
        (now() + past_skew, Some("declarations.expired")),
    ] {
        let refused = bundle.verify(&keys(&key(1)), &server(), time).err();
        assert_eq!(refused.map(|error| error.code()), refusal);
    }
}

#[test]
fn a_declaration_must_match_its_one_entry_in_hash_and_stamp() {
    let bundle = sample(&key(1));
    let signed = bundle.listing().get(Kind::Tool, "a").unwrap();
    let denial = |edit: fn(&mut Value), members: &[(&str, Option<&str>)]| {
        let mut result: Value = serde_json::from_str(&bundle.signed().to_json()).unwrap();
        edit(&mut result["manifest"]["tools"]);
        let payload = toolbound_jcs::to_vec(&result["manifest"]).unwrap();
        result["signature"] = key(1).sign_detached(Typ::NONE, &payload).into();
        let manifest = SignedManifest::parse(result.to_string().as_bytes()).unwrap();
        let manifest = manifest.verify(&keys(&key(1)), &server(), now()).unwrap();
        match manifest.check(&signed.with_members(members).unwrap()) {
            Coverage::Denied(error) => error.code(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(denial(|_| (), &[("name", Some(r#""c""#))]), "declarations.not-in-manifest");
    assert_eq!(denial(|_| (), &[("description", None)]), "declarations.hash-mismatch");
    assert_eq!(denial(|_| (), &[("contentHash", None)]), "declarations.stamp-mismatch");
    assert_eq!(
        denial(|tools| tools[0]["version"] = json!("2"), &[]),
        "declarations.stamp-mismatch"
    );
    assert_eq!(denial(|tools| tools[1]["name"] = json!("a"), &[]), "declarations.duplicate-name");
}

#[test]
fn an_exact_check_misses_nothing_that_was_signed() {
    let (manifest, mut fewer) = (verified(&key(1)), sample(&key(1)).listing().clone());
    let first = fewer.of(Kind::Tool)[0].clone();
    fewer.replace(Kind::Tool, [first]);
    assert_eq!(
        manifest.check_exact(&fewer).unwrap_err().code(),
        "declarations.missing-declaration"
    );
}

#[test]
fn a_manifest_covers_templates_only_if_they_were_listed() {
    let silent = draft().sign(listing("{}"), &key(1)).unwrap();
    let silent = silent.verify(&keys(&key(1)), &server(), now()).unwrap();
    assert!(verified(&key(1)).covers(Kind::ResourceTemplate));
    assert!(silent.covers(Kind::Tool) && !silent.covers(Kind::ResourceTemplate));
}
