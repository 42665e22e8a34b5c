//! Freshness, and the ids that the caller's store works with.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use toolbound_jose::{Algorithm, PrivateKey};
use toolbound_seals::{PendingCall, Replay, RevocationCheck, RevocationId, Sealer};

use crate::common::*;

fn pending(request: &Request, time: u64) -> PendingCall {
    request.verify(&verifier(), time).unwrap()
}

#[test]
fn a_call_is_fresh_for_two_minutes_and_may_be_one_ahead() {
    let request = Request::under(&workers(), 100, 0);
    for (time, expected) in
        [(39, "seals.stale-call"), (40, "ok"), (220, "ok"), (221, "seals.stale-call")]
    {
        assert_eq!(verdict(request.verify(&verifier(), time)), expected, "{time}");
    }
    // A replica whose clock is a minute behind the store's must by then find it stale.
    assert_eq!(pending(&request, 100).remember_until(), at(221 + 60));
}

#[test]
fn only_a_clean_answer_from_the_store_confirms() {
    let request = Request::honest();
    let confirm = |revocation, replay| verdict(pending(&request, 0).confirm(revocation, replay));
    assert_eq!(confirm(RevocationCheck::NoneRevoked, Replay::FirstUse), "ok");
    assert_eq!(confirm(RevocationCheck::NoneRevoked, Replay::SeenBefore), "seals.replayed");
    for replay in [Replay::FirstUse, Replay::RetryStateSpent] {
        assert_eq!(
            confirm(
                RevocationCheck::Revoked(toolbound_seals::RevocationId::Delegation(
                    toolbound_jcs::Digest::of("id")
                )),
                replay
            ),
            "seals.revoked"
        );
    }
}

#[test]
fn an_old_seal_needs_a_spent_state_and_a_very_old_one_fails() {
    let request = Request::honest();
    let retry = |time, replay| {
        let pending = request.retry(&verifier(), time);
        verdict(pending.and_then(|call| call.confirm(RevocationCheck::NoneRevoked, replay)))
    };
    assert_eq!(retry(120, Replay::FirstUse), "ok");
    assert_eq!(retry(121, Replay::FirstUse), "seals.stale-call");
    assert_eq!(retry(600, Replay::RetryStateSpent), "ok");
    assert_eq!(retry(601, Replay::RetryStateSpent), "seals.stale-call");
}

#[test]
fn a_replay_id_depends_on_the_signer_and_the_nonce_alone() {
    let id = |delegation, time, nonce| {
        pending(&Request::under(&delegation, time, nonce), time).replay_id()
    };
    assert_eq!(id(workers(), 0, 1), id(workers(), 9, 1));
    assert_ne!(id(workers(), 0, 1), id(workers(), 0, 2));
    assert_ne!(id(workers(), 0, 1), id(planners(), 0, 1));
}

#[test]
fn a_call_digest_ignores_nonce_and_time_but_not_the_call_or_chain() {
    let sealer = Sealer::from_delegation(&workers()).unwrap();
    let own = hop("worker", "/srv/acme/app/");
    let first = pending(&Request::honest(), 0).call_digest();
    assert_eq!(pending(&Request::under(&workers(), 50, 9), 50).call_digest(), first);
    for other in [
        Request::seal(&sealer, &own, "{}", 0, 0),
        Request::seal(&sealer, &hop("worker", "/srv/acme/"), ARGUMENTS, 0, 0),
        Request::under(&narrowed(&planners(), key(9)), 0, 0),
        Request::under(&narrowed(&issue(&root_grant(&bound("/")), planner()), worker()), 0, 0),
        Request { tool: "write".into(), ..Request::honest() }.edit(|_, seals| {
            seals["call"]["tool"] = "write".into();
            reseal_call(seals, &worker());
        }),
    ] {
        assert_ne!(pending(&other, 0).call_digest(), first, "{other:?}");
    }
}

#[test]
fn every_key_and_delegation_above_a_call_can_revoke_it() {
    let keys =
        [host(), planner(), worker()].map(|key| RevocationId::Key(key.public().thumbprint()));
    let delegations = [planners(), workers()].map(|held| RevocationId::Delegation(held.id()));
    let ids: Vec<_> = pending(&Request::honest(), 0).revocation_ids().collect();
    assert_eq!(ids, [&keys[..], &delegations].concat());
    assert_eq!(ids, workers().revocation_ids().collect::<Vec<_>>());
    for id in ids {
        assert_eq!(id.to_string().parse(), Ok(id));
    }
    assert_eq!(verdict("sha256-short".parse::<RevocationId>()), "seals.malformed");
}

/// The other valid signature: (r, n - s).
fn negate_s(jws: &str) -> String {
    const ORDER: [u128; 2] =
        [0xffff_ffff_0000_0000_ffff_ffff_ffff_ffff, 0xbce6_faad_a717_9e84_f3b9_cac2_fc63_2551];
    let (header, signature) = jws.split_once("..").unwrap();
    let bytes = URL_SAFE_NO_PAD.decode(signature).unwrap();
    let half = |start: usize| u128::from_be_bytes(bytes[start..start + 16].try_into().unwrap());
    let (low, borrow) = ORDER[1].overflowing_sub(half(48));
    let high = ORDER[0] - half(32) - u128::from(borrow);
    let twin = [&bytes[..32], &high.to_be_bytes(), &low.to_be_bytes()].concat();
    format!("{header}..{}", URL_SAFE_NO_PAD.encode(twin))
}

#[test]
fn altering_an_es256_signature_changes_no_id() {
    let p256 = |seed| PrivateKey::from_random(Algorithm::Es256, &[seed; 32]).unwrap();
    let delegation = narrowed(&issue(&root_grant(&bound("/srv/")), p256(2)), p256(3));
    let request = Request::under(&delegation, 0, 0);
    let twin = request.edit(|_, seals| {
        for pointer in ["/links/1/jws", "/call/jws"] {
            let jws = seals.pointer_mut(pointer).unwrap();
            *jws = negate_s(jws.as_str().unwrap()).into();
        }
    });
    assert_ne!(twin.parts(), request.parts());
    let [original, twin] = [request, twin].map(|request| pending(&request, 0));
    assert_eq!(twin.replay_id(), original.replay_id());
    assert_eq!(twin.call_digest(), original.call_digest());
    assert!(twin.revocation_ids().eq(original.revocation_ids()));
}
