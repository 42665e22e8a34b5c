use serde_json::{Value, json};
use toolbound_declarations::{
    AttestationDraft, Endorsement, Error, KeyHistory, SignedAttestation, SignedManifest,
    ToolVerdict,
};
use toolbound_jose::Typ;

use crate::{HOUR, PUBLISHER, issue, key, keys, now, server, verified};

fn draft(tools: &[(&str, &[Value])]) -> AttestationDraft {
    let verdict = |(name, found): &(&str, &[Value])| ToolVerdict {
        name: (*name).into(),
        violations: found.to_vec(),
    };
    AttestationDraft {
        verifier: "https://example.org/v.json".into(),
        tools: tools.iter().map(verdict).collect(),
        issue: issue(),
    }
}

#[test]
fn an_attestation_travels_with_its_manifest_and_names_what_it_skipped() {
    let manifest = verified(&key(1));
    let attestation = draft(&[("a", &[])]).sign(&manifest, &key(7)).unwrap();
    assert!(attestation.to_json().contains(r#""unexercised":["b"]"#));

    let line = manifest.signed().clone().with_attestation(attestation).to_json();
    let carried = SignedManifest::parse(line.as_bytes()).unwrap();
    let found = carried.attestations()[0].verify(&manifest, &keys(&key(7)), now()).unwrap();
    assert_eq!(found.verifier(), "https://example.org/v.json");
    assert!(found.attests("a") && !found.attests("b"));
    assert_eq!(Vec::from_iter(found.attested()), ["a"]);
    assert_eq!(Vec::from_iter(found.unexercised()), ["b"]);
    assert_eq!(found.check_time(now() + 2 * HOUR).unwrap_err().code(), "attestation.expired");
}

#[test]
fn one_bad_call_among_good_ones_is_signed_as_nonconformant() {
    let manifest = verified(&key(1));
    let calls = draft(&[("a", &[]), ("b", &[json!({"read": "/etc/passwd"})]), ("b", &[])]);
    let attestation = calls.sign(&manifest, &key(7)).unwrap();
    let refused = attestation.verify(&manifest, &keys(&key(7)), now()).unwrap_err();
    assert!(matches!(&refused, Error::Nonconformant { tools, .. } if tools == &["b"]), "{refused}");
}

#[test]
fn a_publisher_cannot_attest_itself_with_any_key_of_its_own() {
    let manifest = verified(&key(1));
    assert_eq!(draft(&[]).sign(&manifest, &key(1)).unwrap_err().code(), "attestation.by-publisher");

    let attestation = draft(&[]).sign(&manifest, &key(2)).unwrap();
    let mut history = KeyHistory::default();
    history.endorse(Endorsement::sign(PUBLISHER, &key(2), &key(1), now()).unwrap());
    let signed = manifest.signed().clone().with_history(&history);
    let manifest = signed.verify(&keys(&key(1)), &server(), now()).unwrap();
    assert_eq!(
        attestation.verify(&manifest, &keys(&key(2)), now()).unwrap_err().code(),
        "attestation.by-publisher"
    );
}

#[test]
fn a_verdict_must_be_on_a_signed_tool() {
    let refused = draft(&[("typo", &[])]).sign(&verified(&key(1)), &key(7)).unwrap_err();
    assert_eq!(refused.code(), "declarations.not-in-manifest");
}

#[test]
fn where_an_attestations_members_disagree_the_worst_holds() {
    let manifest = verified(&key(1));
    let clean = draft(&[("a", &[])]).sign(&manifest, &key(7)).unwrap().to_json();
    for (result, tool) in [
        ("nonconformant", json!({"name": "a", "conformant": true})),
        ("conformant", json!({"name": "a", "conformant": false})),
        ("conformant", json!({"name": "a", "conformant": true, "violations": ["spawn"]})),
    ] {
        let mut file: Value = serde_json::from_str(&clean).unwrap();
        file["attestation"]["result"] = json!(result);
        file["attestation"]["tools"] = json!([tool]);
        let payload = toolbound_jcs::to_vec(&file["attestation"]).unwrap();
        file["signature"] = key(7).sign_detached(Typ::NONE, &payload).into();
        let attestation = SignedAttestation::parse(file.to_string().as_bytes()).unwrap();
        let refused = attestation.verify(&manifest, &keys(&key(7)), now()).unwrap_err();
        assert_eq!(refused.code(), "attestation.nonconformant", "{result} {tool}");
    }
}
