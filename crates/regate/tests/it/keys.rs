use toolbound_declarations::{Kind, PublisherDocument};
use toolbound_jose::KeySet;
use toolbound_regate::{Anchor, Offer, Signing, Standing};
use toolbound_trust_policy::{Labels, Provenance};

use crate::support::*;

const EXPOSED: [&str; 2] = ["exposed"; 2];

fn by(seed: u8) -> Offer {
    signed(&notes(), &key(seed), 0)
}

fn provenance(guard: &mut Guard, offer: &Offer) -> Option<Provenance> {
    guard.review(offer).standing().signer().map(|signer| signer.provenance())
}

/// Key 1, succeeded by key 2.
fn rotated() -> PublisherDocument {
    let mut document = PublisherDocument::new(PUBLISHER, key(1).public().clone());
    document.rotate(&key(1), &key(2), at(0)).unwrap();
    document
}

fn carrying(mut offer: Offer, document: &PublisherDocument) -> Offer {
    let manifest = manifest(&offer).unwrap().clone().with_history(&document.history);
    offer.signing = Signing::Manifest(manifest);
    offer
}

#[test]
fn an_offered_key_counts_for_nothing_until_approval_records_it() {
    let mut guard = Guard::new();
    let review = guard.review(&by(1));
    let find = review.get(Kind::Tool, "find").unwrap();
    assert_eq!(
        (find.provenance(), *find.labels()),
        (Provenance::Unknown, Labels::MOST_RESTRICTIVE)
    );
    assert!(find.capabilities().is_some() && review.new_baseline().is_none());

    guard.approve_only(&by(1), "purge");
    assert_eq!(provenance(&mut guard, &by(1)), Some(Provenance::Tofu));
    assert_eq!(guard.sees(&by(1)), ["regate.unapproved", "exposed"]);
}

#[test]
fn a_new_key_suspends_every_approval_until_each_is_given_again() {
    let mut guard = Guard::new();
    assert_eq!(guard.approve(&by(1)).sees(&by(2)), ["regate.signer-changed"; 2]);
    assert_eq!(provenance(&mut guard, &by(2)), Some(Provenance::Unknown));
    assert_eq!(
        guard.sees(&signed(&notes(), &key(2).with_kid("key-1"), 0)),
        ["regate.kid-reused"; 2]
    );

    assert_eq!(
        guard.approve_only(&by(2), "find").sees(&by(2)),
        ["exposed", "regate.signer-changed"]
    );
    assert_eq!(Vec::from_iter(guard.lock.signed_capabilities().map(|(tool, _)| tool)), ["find"]);
    assert_eq!(guard.sees(&by(1)), ["regate.signer-changed"; 2]);
}

#[test]
fn an_impostor_under_a_pinned_name_cannot_be_approved() {
    let mut guard = Guard::trusting(pins(&[&key(1)]));
    let own_site = PublisherDocument::new(PUBLISHER, key(2).public().clone());
    let impostor = fetched(by(2), PUBLISHER, &own_site);
    assert_eq!(guard.approve(&impostor).sees(&impostor), ["regate.key-not-pinned"; 2]);
    guard.review(&by(1));
    let posing = signed(&notes(), &key(2).with_kid("key-1"), 0);
    assert_eq!(guard.approve(&posing).sees(&posing), ["regate.kid-reused"; 2]);
    assert!(guard.lock.is_empty());
}

#[test]
fn another_trusted_publisher_cannot_take_over_a_server() {
    let mut other = draft(0);
    other.publisher = "https://other.example/".into();
    let mut guard = Guard::trusting(pins(&[&key(1)]));
    guard.settings.publishers.insert(other.publisher.clone(), pins(&[&key(2)]));
    guard.review(&by(1));
    let taken = sign(&other, &listing(&notes()), &key(2));
    assert_eq!(guard.sees(&taken), ["regate.signer-changed"; 2]);
    assert_eq!(guard.sees(&taken), ["regate.signer-changed"; 2]);
    assert_eq!(
        guard.approve_only(&taken, "purge").sees(&taken),
        ["regate.signer-changed", "exposed"]
    );
}

#[test]
fn an_allow_listed_name_counts_only_with_keys_from_its_origin_or_a_file() {
    let document = PublisherDocument::new(PUBLISHER, key(1).public().clone());
    let seen =
        |source| Guard::trusting(Anchor::default()).sees(&fetched(by(1), source, &document))[0];
    assert_eq!(seen("https://PUBLISHER.example:443/jwks.json"), "exposed");
    for foreign in [
        "https://server.example/jwks.json",
        "http://publisher.example/jwks.json",
        "https://publisher.example:8443/jwks.json",
        "https://publisher.example.server.example/",
        "https://publisher.example@server.example/",
        "https://publisher.example\\@server.example/",
    ] {
        assert_eq!(seen(foreign), "regate.key-not-listed", "{foreign}");
    }
    let file = Anchor { pins: Vec::new(), keys: KeySet::from_iter([key(1).public().clone()]) };
    assert_eq!(provenance(&mut Guard::trusting(file), &by(1)), Some(Provenance::Allowlisted));
    let unlisted = fetched(by(1), PUBLISHER, &document);
    assert_eq!(provenance(&mut Guard::new(), &unlisted), Some(Provenance::Unknown));
}

#[test]
fn removing_a_publisher_from_the_config_suspends_its_approvals() {
    let mut guard = Guard::trusting(pins(&[&key(1)]));
    guard.approve(&by(1)).settings.publishers.clear();
    assert_eq!(guard.sees(&by(1)), ["regate.provenance-lowered"; 2]);
    assert_eq!(guard.approve(&by(1)).sees(&by(1)), EXPOSED);
    guard.settings.publishers.insert(PUBLISHER.into(), pins(&[&key(1)]));
    assert_eq!(guard.sees(&by(1)), EXPOSED);
}

#[test]
fn approvals_follow_an_endorsed_rotation_forwards_only() {
    let successor = carrying(by(2), &rotated());
    let mut guard = Guard::trusting(pins(&[&key(1)]));
    assert_eq!(guard.approve(&by(1)).sees(&successor), EXPOSED);

    let mut guard = Guard::new();
    assert_eq!(guard.approve(&by(1)).sees(&successor), EXPOSED);
    // Once any approval records the new key, the endorsement is no longer needed.
    assert_eq!(guard.approve_only(&successor, "find").sees(&by(2)), EXPOSED);
    assert_eq!(guard.lock.signed_capabilities().count(), 2);
    assert_eq!(guard.sees(&carrying(by(1), &rotated())), ["regate.signer-changed"; 2]);
}

#[test]
fn a_second_pinned_key_keeps_first_sights_but_not_approvals() {
    let mut guard = Guard::trusting(pins(&[&key(1), &key(2)]));
    guard.approve_only(&by(1), "purge");
    assert_eq!(guard.sees(&by(2)), ["exposed", "regate.signer-changed"]);
    assert!(matches!(guard.review(&by(2)).standing(), Standing::SignerChanged { .. }));
    assert_eq!(guard.baseline.signer().unwrap().key(), key(2).public());
}

#[test]
fn the_operators_revocation_cuts_off_a_key_and_its_successors() {
    let successor = carrying(by(2), &rotated());
    for (mut guard, code) in [
        (Guard::new(), "regate.signer-changed"),
        (Guard::trusting(pins(&[&key(1)])), "regate.key-not-pinned"),
    ] {
        guard.approve(&by(1)).restrictions.revoked_keys.insert(key(1).public().thumbprint());
        assert_eq!(guard.approve(&by(1)).sees(&by(1)), ["declarations.key-revoked"; 2]);
        assert_eq!(guard.sees(&successor), [code; 2]);
    }
}

#[test]
fn a_publishers_revocation_is_remembered_when_a_server_leaves_it_out() {
    let mut document = rotated();
    document.revoke(&key(2), key(1).public().thumbprint(), None, at(0)).unwrap();
    for mut guard in
        [Guard::new(), Guard::trusting(pins(&[&key(1)])), Guard::trusting(Anchor::default())]
    {
        guard.approve(&by(1));
        assert_eq!(
            guard.sees(&fetched(by(1), PUBLISHER, &document)),
            ["declarations.key-revoked"; 2]
        );
        assert_eq!(guard.sees(&by(1)), ["declarations.key-revoked"; 2]);
    }
}

#[test]
fn a_stranger_revokes_nothing() {
    let mut guard = Guard::trusting(pins(&[&key(1)]));
    guard.approve(&by(1));
    for (identity, source) in [
        (PUBLISHER, "https://stranger.example/"),
        ("https://stranger.example/", "https://stranger.example/"),
    ] {
        let mut document = PublisherDocument::new(identity, key(9).public().clone());
        document.revoke(&key(9), key(1).public().thumbprint(), None, at(0)).unwrap();
        document.keys.insert(key(1).public().clone());
        let mut draft = draft(0);
        draft.publisher = identity.into();
        guard.review(&fetched(sign(&draft, &listing(&notes()), &key(9)), source, &document));
        assert_eq!(guard.sees(&by(1)), EXPOSED);
    }
}

#[test]
fn a_revocation_in_both_the_lock_and_the_baseline_still_holds() {
    let mut document = rotated();
    document.revoke(&key(2), key(1).public().thumbprint(), None, at(0)).unwrap();
    let mut guard = Guard::trusting(pins(&[&key(1), &key(2)]));
    guard.approve(&carrying(by(2), &document));
    assert_eq!(guard.sees(&by(1)), ["declarations.key-revoked"; 2]);
}

#[test]
fn the_baseline_keeps_no_more_revocations_than_its_limit() {
    let mut document = PublisherDocument::new(PUBLISHER, key(1).public().clone());
    for seed in [2, 3] {
        document.revoke(&key(1), key(seed).public().thumbprint(), None, at(0)).unwrap();
    }
    let mut guard = Guard::trusting(pins(&[&key(1), &key(2), &key(3)]));
    guard.settings.limits.declarations = 1;
    guard.review(&carrying(by(1), &document));
    assert_eq!(guard.baseline.revoked_keys().count(), 1);
}
