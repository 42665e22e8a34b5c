use std::time::Duration;

use serde_json::{Value, json};
use toolbound_declarations::{AttestationDraft, Issue, PublisherDocument, ToolVerdict};
use toolbound_jose::KeySet;
use toolbound_regate::{Anchor, Assurance, Attestation, Offer};

use crate::support::*;

const VERIFIER: &str = "https://verifier.example/verifier.json";
const MISSING: [&str; 2] = ["exposed", "regate.attestation-required"];

fn attested(verifier: u8, tool: &str, violations: &[Value]) -> Offer {
    let mut offer = signed(&notes(), &key(1), 0);
    let draft = AttestationDraft {
        verifier: VERIFIER.into(),
        tools: vec![ToolVerdict { name: tool.into(), violations: violations.into() }],
        issue: Issue { at: at(0), lifetime: Duration::from_secs(600), nonce: [2; 16] },
    };
    let review = Guard::new().review(&offer);
    offer.attestations.push(draft.sign(review.manifest().unwrap(), &key(verifier)).unwrap());
    offer
}

fn requiring(verifier: Anchor) -> Guard {
    let mut guard = Guard::trusting(pins(&[&key(1)]));
    guard.approve(&signed(&notes(), &key(1), 0));
    guard.settings.attestation = Attestation::Required;
    guard.settings.verifiers.insert(VERIFIER.into(), verifier);
    guard
}

fn key_file() -> Anchor {
    Anchor { pins: Vec::new(), keys: KeySet::from_iter([key(7).public().clone()]) }
}

#[test]
fn a_high_risk_tool_needs_to_have_been_exercised_by_a_trusted_verifier() {
    let mut guard = requiring(key_file());
    let review = guard.review(&attested(7, "purge", &[]));
    assert_eq!((codes(&review), review.redo_at()), (vec!["exposed"; 2], Some(at(600))));
    assert_eq!(Vec::from_iter(review.attestations().iter().map(|c| &*c.verifier)), [VERIFIER]);
    assert_eq!(*review.entries()[0].assurance(), Assurance::Claim);
    assert_eq!(*review.entries()[1].assurance(), Assurance::Attested(VERIFIER.into()));

    let mut signed_again = signed(&notes(), &key(1), 10);
    signed_again.attestations = attested(7, "purge", &[]).attestations;
    for offer in [attested(7, "find", &[]), attested(8, "purge", &[]), signed_again] {
        assert_eq!(guard.approve(&offer).sees(&offer), MISSING);
    }
    guard.now = at(700);
    assert_eq!(guard.sees(&attested(7, "purge", &[])), MISSING);
}

#[test]
fn a_verifiers_key_is_trusted_like_a_publishers() {
    let mut document = PublisherDocument::new(VERIFIER, key(7).public().clone());
    let sees = |mut guard: Guard, source, document: &PublisherDocument| {
        guard.sees(&fetched(attested(7, "purge", &[]), source, document))
    };
    let elsewhere = "https://server.example/jwks.json";
    assert_eq!(sees(requiring(Anchor::default()), VERIFIER, &document), ["exposed"; 2]);
    assert_eq!(sees(requiring(Anchor::default()), elsewhere, &document), MISSING);
    assert_eq!(sees(requiring(pins(&[&key(7)])), elsewhere, &document), ["exposed"; 2]);
    assert_eq!(sees(requiring(pins(&[&key(8)])), VERIFIER, &document), MISSING);

    let mut guard = requiring(key_file());
    guard.restrictions.revoked_keys.insert(key(7).public().thumbprint());
    assert_eq!(sees(guard, VERIFIER, &document), MISSING);
    document.revoke(&key(7), key(7).public().thumbprint(), None, at(0)).unwrap();
    assert_eq!(sees(requiring(key_file()), VERIFIER, &document), MISSING);
}

#[test]
fn a_trusted_finding_of_drift_withholds_the_tools_though_none_was_required() {
    let mut guard = requiring(key_file());
    guard.settings.attestation = Attestation::Optional;
    let drift = [json!("connect")];
    assert_eq!(guard.sees(&attested(8, "purge", &drift)), ["exposed"; 2]);
    let offer = attested(7, "purge", &drift);
    assert_eq!(guard.approve(&offer).sees(&offer), ["attestation.nonconformant"; 2]);
}
