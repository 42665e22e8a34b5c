use serde_json::Value;
use toolbound_declarations::{Bundle, Error, Kind, Listing, SignedAttestation, rfc3339};
use toolbound_jose::{Algorithm, KeySet, PrivateKey};

use crate::{draft, keys, now, server, stamped};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures");

fn signed(name: &str) -> Vec<u8> {
    std::fs::read(format!("{FOLDER}/signed/{name}")).unwrap()
}

fn run(case: &Value) -> Result<(), Error> {
    let text = |member| case[member].as_str().unwrap();
    let at = rfc3339::parse(text("at")).unwrap();
    let keys = KeySet::parse(&signed("publisher.jwks.json")).unwrap();
    let manifest =
        Bundle::parse(&signed(text("bundle")))?.verify(&keys, &text("server").parse()?, at)?;
    if let Some(file) = case["attestation"].as_str() {
        let keys = KeySet::parse(&signed("verifier.jwks.json")).unwrap();
        let attestation = SignedAttestation::parse(&signed(file))?.verify(&manifest, &keys, at)?;
        assert!(attestation.attests("find_notes") && attestation.attests("purge_notes"));
    }
    Ok(())
}

fn cause(id: &str) -> &'static str {
    match id {
        "expired" => "declarations.expired",
        "not-yet-valid" => "declarations.not-yet-valid",
        "other-server" => "declarations.wrong-server",
        "edited-description"
        | "edited-and-restamped"
        | "edited-prompt"
        | "widened-capabilities" => "declarations.hash-mismatch",
        "edited-manifest" | "same-kid-other-key" | "key-in-header" => "jose.bad-signature",
        "extra-tool" => "declarations.not-in-manifest",
        "missing-tool" => "declarations.missing-declaration",
        "duplicate-tool" => "declarations.duplicate-name",
        "alg-none" | "alg-hs256" => "jose.alg-not-allowed",
        "alg-key-mismatch" => "jose.alg-mismatch",
        "unknown-crit" => "jose.unsupported-extension",
        "der-signature" => "jose.malformed-jws",
        "no-nonce" => "declarations.malformed",
        "attestation-nonconformant" => "attestation.nonconformant",
        "attestation-other-manifest" => "attestation.wrong-manifest",
        "attestation-other-server" => "attestation.wrong-server",
        "attestation-expired" => "attestation.expired",
        "attestation-by-publisher" => "attestation.bad-signature",
        other => panic!("state the cause for {other}"),
    }
}

#[test]
#[ignore = "needs the shared fixtures"]
fn each_signed_case_gets_its_verdict_for_the_right_reason() {
    let cases = String::from_utf8(signed("cases.jsonl")).unwrap();
    assert!(cases.lines().count() >= 32);
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let id = case["id"].as_str().unwrap();
        let expected = if case["valid"] == true { Ok(()) } else { Err(cause(id)) };
        assert_eq!(run(&case).map_err(|error| error.code()), expected, "{id}");
    }
}

#[test]
#[ignore = "needs the shared fixtures"]
fn every_catalogue_signs_and_verifies() {
    let files: Vec<_> = std::fs::read_dir(format!("{FOLDER}/catalogues")).unwrap().collect();
    assert!(files.len() >= 16);
    for file in files {
        let json = std::fs::read(file.unwrap().path()).unwrap();
        let tools =
            serde_json::from_slice::<Value>(&json).unwrap()["tools"].as_array().unwrap().len();
        let listing = stamped(&Listing::parse(&json).unwrap());
        for algorithm in [Algorithm::Es256, Algorithm::EdDsa] {
            let key = PrivateKey::from_random(algorithm, &[1; 32]).unwrap();
            let file = draft().sign(listing.clone(), &key).unwrap().to_json();
            let verify =
                |file: &str| Bundle::parse(file.as_bytes())?.verify(&keys(&key), &server(), now());
            assert_eq!(verify(&file).unwrap().names(Kind::Tool).count(), tools);
            let edited = file.replacen(r#""description":""#, r#""description":"!"#, 1);
            assert_eq!(verify(&edited).unwrap_err().code(), "declarations.hash-mismatch");
        }
    }
}
