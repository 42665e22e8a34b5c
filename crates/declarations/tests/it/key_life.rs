use toolbound_declarations::{
    Endorsement, KeyHistory, KeyStanding, Limits, PublisherDocument, Revocation, SignedManifest,
};
use toolbound_jcs::Document;
use toolbound_jose::Thumbprint;

use crate::{PUBLISHER, key, keys, now, sample, server};

fn id(seed: u8) -> Thumbprint {
    key(seed).public().thumbprint()
}

/// Key 1 handed over to key 2, and that to key 3.
fn rotated() -> PublisherDocument {
    let mut document = PublisherDocument::new(PUBLISHER, key(1).public().clone());
    document.rotate(&key(1), &key(2), now()).unwrap();
    document.rotate(&key(2), &key(3), now()).unwrap();
    document
}

#[test]
fn a_pin_outlives_two_rotations() {
    let line = sample(&key(3)).signed().clone().with_history(&rotated().history).to_json();
    let signed = SignedManifest::parse(line.as_bytes()).unwrap();
    assert_eq!(
        signed.verify(&keys(&key(1)), &server(), now()).unwrap_err().code(),
        "jose.unknown-key"
    );

    let reached = signed.history().with_successors(PUBLISHER, &keys(&key(1)), &[]);
    let manifest = signed.verify(&reached, &server(), now()).unwrap();
    assert_eq!(
        manifest.standing(&[id(1)], &[]),
        KeyStanding::Endorsed { chain: vec![id(1), id(2), id(3)] }
    );
    assert_eq!(manifest.standing(&[id(1)], &[id(2)]), KeyStanding::Unknown);
    assert_eq!(
        signed.history().with_successors(PUBLISHER, &keys(&key(1)), &[id(2)]),
        keys(&key(1))
    );
}

#[test]
fn the_document_is_also_a_key_set_and_keeps_its_history() {
    let mut document = rotated();
    document.name = Some("Notes \"Ltd\"".into());
    document.revoke(&key(3), id(2), Some("leaked"), now()).unwrap();
    assert_eq!(document.history.revocations()[0].reason(), Some("leaked"));
    let file = document.to_json();
    assert_eq!(PublisherDocument::parse(file.as_bytes()).unwrap(), document);
    let listed = toolbound_jose::KeySet::parse(file.as_bytes()).unwrap();
    assert_eq!(Vec::from_iter(listed.keys().iter().map(|key| key.thumbprint())), [id(1), id(3)]);

    assert_eq!(
        document.rotate(&key(2), &key(4), now()).unwrap_err().code(),
        "declarations.key-revoked"
    );
    let edited = PublisherDocument::parse(file.replace("leaked", "tidied").as_bytes()).unwrap_err();
    assert!(edited.to_string().contains("`revocations[0].signature`"), "{edited}");
}

#[test]
fn a_revocation_from_the_document_stops_a_manifest_that_omits_it() {
    let mut document = rotated();
    document.revoke(&key(3), id(2), None, now()).unwrap();
    let stolen = sample(&key(2)).signed().clone();
    assert!(stolen.verify(&keys(&key(2)), &server(), now()).is_ok());
    let refused = stolen.with_history(&document.history).verify(&keys(&key(2)), &server(), now());
    assert_eq!(refused.unwrap_err().code(), "declarations.key-revoked");
    assert_eq!(Vec::from_iter(document.history.revoked_keys(PUBLISHER, &[id(1)], &[])), [id(2)]);
}

#[test]
fn a_publisher_cannot_revoke_a_strangers_key_nor_a_revoked_key_another() {
    let mut history = rotated().history;
    history.revoke(Revocation::sign(&key(1), id(9), None, now()).unwrap());
    assert!(history.revoked_keys(PUBLISHER, &[id(1)], &[]).is_empty());

    history.revoke(Revocation::sign(&key(1), id(3), None, now()).unwrap());
    assert_eq!(history.standing(PUBLISHER, id(3), &[id(1), id(3)], &[]), KeyStanding::Revoked);
    assert_eq!(history.standing(PUBLISHER, id(3), &[id(1), id(3)], &[id(1)]), KeyStanding::Trusted);
}

#[test]
fn statements_and_chains_are_bounded() {
    let link = |old, new| Endorsement::sign(PUBLISHER, &key(old), &key(new), now()).unwrap();
    let json = format!(r#"{{"endorsements":[{},{}]}}"#, link(1, 2).as_json(), link(2, 3).as_json());
    let read = |statements, chain| {
        let mut limits = Limits::default();
        (limits.key_statements, limits.endorsement_chain) = (statements, chain);
        KeyHistory::from_node(Document::parse(json.as_bytes()).unwrap().root(), &limits)
    };
    assert_eq!(read(1, 2).unwrap_err().code(), "declarations.too-many");
    assert_eq!(read(2, 1).unwrap().standing(PUBLISHER, id(3), &[id(1)], &[]), KeyStanding::Unknown);
    assert_ne!(read(2, 2).unwrap().standing(PUBLISHER, id(3), &[id(1)], &[]), KeyStanding::Unknown);
}

#[test]
fn a_document_never_grows_past_what_clients_read() {
    let mut document = rotated();
    let added = (10..50).take_while(|n| document.revoke(&key(1), id(*n), None, now()).is_ok());
    assert_eq!(added.count(), Limits::default().key_statements);
    assert!(PublisherDocument::parse(document.to_json().as_bytes()).is_ok());
}

#[test]
fn a_key_that_nobody_trusts_can_revoke_itself_and_no_other() {
    for (signer, standing) in [(9, KeyStanding::Revoked), (8, KeyStanding::Unknown)] {
        let mut history = KeyHistory::default();
        history.revoke(Revocation::sign(&key(signer), id(9), None, now()).unwrap());
        assert_eq!(history.standing(PUBLISHER, id(9), &[id(1)], &[]), standing);
    }
}
