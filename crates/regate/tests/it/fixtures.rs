use serde_json::Value;
use toolbound_declarations::{Bundle, Kind, Listing, SignedAttestation, rfc3339};
use toolbound_jose::KeySet;
use toolbound_regate::{Anchor, Attestation, Change, Offer, Signing};

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures");

fn read(path: &str) -> Vec<u8> {
    std::fs::read(format!("{FIXTURES}/{path}")).unwrap()
}

fn catalogue(name: &str) -> Offer {
    Offer::unsigned(Listing::parse(&read(&format!("catalogues/{name}.json"))).unwrap())
}

/// JSON text with the keys of each object, and the server's lists, in a random order.
fn shuffled(value: &Value, depth: usize, rng: &mut fastrand::Rng) -> String {
    let mut inner = |value| shuffled(value, depth + 1, rng);
    let (mut parts, [open, close]): (Vec<_>, _) = match value {
        Value::Object(members) => (
            members.iter().map(|(k, v)| format!("{}:{}", Value::from(&**k), inner(v))).collect(),
            ['{', '}'],
        ),
        Value::Array(items) => (items.iter().map(inner).collect(), ['[', ']']),
        scalar => return scalar.to_string(),
    };
    if value.is_object() || depth == 1 {
        rng.shuffle(&mut parts);
    }
    format!("{open}{}{close}", parts.join(", "))
}

#[test]
#[ignore = "needs the shared fixtures"]
fn no_real_catalogue_raises_an_alarm_by_being_reordered() {
    let (mut rng, mut seen) = (fastrand::Rng::with_seed(3140), 0);
    for file in std::fs::read_dir(format!("{FIXTURES}/catalogues")).unwrap() {
        let path = file.unwrap().path();
        let bytes = std::fs::read(&path).unwrap();
        let listing = Listing::parse(&bytes).unwrap();
        let text = shuffled(&serde_json::from_slice(&bytes).unwrap(), 0, &mut rng);
        let reordered = Listing::parse(text.as_bytes()).unwrap();
        for [first, second] in [
            [&listing, &reordered].map(|listing| Offer::unsigned(listing.clone())),
            [&listing, &reordered].map(|listing| sign(&draft(0), listing, &key(1))),
        ] {
            let review = Guard::new().approve(&first).review(&second);
            assert!(review.is_clean() && review.withdrawn().is_empty(), "{path:?}");
            assert!(review.entries().iter().all(|entry| *entry.change() == Change::Unchanged));
            assert!(!review.entries().is_empty());
        }
        seen += 1;
    }
    assert!(seen >= 16);
}

#[test]
#[ignore = "needs the shared fixtures"]
fn each_filesystem_release_withholds_what_it_changed() {
    for (old, new, expected) in [
        ("-0.6.2", "-2025.3.28", [2, 1, 8]),
        ("-2025.3.28", "-2025.7.1", [1, 1, 10]),
        ("-2025.7.1", "-2025.8.21", [2, 2, 10]),
        ("-2025.8.21", "-2025.11.25", [0, 14, 0]),
        ("-2025.11.25", "", [0, 14, 0]),
        ("-2025.8.21", "-2025.8.21-zod4", [0, 13, 1]),
    ] {
        let [old, offer] = [old, new].map(|release| catalogue(&format!("filesystem{release}")));
        let mut guard = Guard::new();
        let codes = guard.approve(&old).sees(&offer);
        let count = |code| codes.iter().filter(|found| **found == code).count();
        assert_eq!(
            ["regate.unapproved", "regate.changed", "exposed"].map(count),
            expected,
            "{new}"
        );
        assert!(guard.approve(&offer).review(&offer).is_clean());
    }
}

#[test]
#[ignore = "needs the shared fixtures"]
fn a_dependency_that_empties_the_schemas_is_shown_path_by_path() {
    let review = Guard::new()
        .approve(&catalogue("filesystem-2025.8.21"))
        .review(&catalogue("filesystem-2025.8.21-zod4"));
    let differences = review.get(Kind::Tool, "read_file").unwrap().change().differences();
    let lost = ["additionalProperties", "properties", "required", "type"];
    let paths = Vec::from_iter(differences.iter().map(|difference| difference.path()));
    assert_eq!(paths, lost.map(|member| format!("/inputSchema/{member}")));
    assert!(differences.iter().all(|d| d.before().is_some() && d.after().is_none()));
}

#[test]
#[ignore = "needs the shared fixtures"]
fn only_the_valid_signed_cases_can_be_approved_in_full() {
    let keys = |file| Anchor { pins: Vec::new(), keys: KeySet::parse(&read(file)).unwrap() };
    let cases = String::from_utf8(read("signed/cases.jsonl")).unwrap();
    assert!(cases.lines().count() >= 32);
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let file = |member: &str| case[member].as_str().map(|name| read(&format!("signed/{name}")));
        let mut guard = Guard::new();
        guard.now = rfc3339::parse(case["at"].as_str().unwrap()).unwrap();
        guard.settings.server = case["server"].as_str().unwrap().parse().ok();
        let publisher = "https://publisher.example/mcp-publisher.json";
        guard.settings.publishers.insert(publisher.into(), keys("signed/publisher.jwks.json"));

        let bundle = file("bundle").unwrap();
        let signing = Bundle::parse(&bundle).map_or_else(
            |error| Signing::Malformed(error.to_string()),
            |bundle| Signing::Manifest(bundle.signed().clone()),
        );
        let mut offer = Offer::new(Listing::parse(&bundle).unwrap(), signing);
        if let Some(attestation) = file("attestation") {
            let verifier = "https://verifier.example/verifier.json";
            guard.settings.verifiers.insert(verifier.into(), keys("signed/verifier.jwks.json"));
            guard.settings.attestation = Attestation::Required;
            offer.attestations.push(SignedAttestation::parse(&attestation).unwrap());
        }
        // Unlike a bundle, a live server may list less than it signed.
        let expected = case["valid"] == true || case["id"] == "missing-tool";
        let review = guard.approve(&offer).review(&offer);
        assert_eq!(review.is_clean(), expected, "{case}: {:?}", codes(&review));
    }
}
