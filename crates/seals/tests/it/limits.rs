//! Each limit, at its value and one past it.

use serde_json::json;
use toolbound_seals::{Call, Delegation, Grant, Limits, Sealer};

use crate::common::*;

#[test]
fn sizes_and_hops_bind_both_ends() {
    let honest = Request::honest();
    type Set = fn(&mut Limits, usize);
    let settings: [(Set, usize); 3] = [
        (|limits, n| limits.provenance_bytes = n, honest.provenance.len()),
        (|limits, n| limits.seals_bytes = n, honest.seals.len()),
        (|limits, n| limits.hops = n, 3),
    ];
    let arguments = toolbound_jcs::Document::parse(ARGUMENTS.as_bytes()).unwrap();
    for (set, size) in settings {
        for (limit, expected) in [(size, "ok"), (size - 1, "seals.too-large")] {
            let mut limits = Limits::default();
            set(&mut limits, limit);
            assert_eq!(verdict(honest.verify(&verifier().with_limits(limits), 0)), expected);
            let sealer = Sealer::from_delegation(&workers()).unwrap().with_limits(limits);
            let call = Call::new(SERVER, TOOL, Some(arguments.root()));
            let sealed = sealer.seal(call, &hop("worker", "/srv/acme/app/"), at(0), [0; 16]);
            assert_eq!(verdict(sealed), expected);
        }
    }
}

#[test]
fn the_longest_delegation_leaves_room_for_its_holders_hop() {
    let grant = Grant::new("agent", json!([{"tool": TOOL}]).to_string());
    let mut held = issue(&grant.clone().with_servers([SERVER]).with_expiry(at(60)), key(10));
    for seed in 11..73 {
        held =
            held.delegate(&grant, key(seed).public(), at(0)).unwrap().with_key(key(seed)).unwrap();
    }
    let request = Request::under(&held, 0, 0);
    assert_eq!(list(&mut request.parts().0["chain"]).len(), 64);
    assert_eq!(request.verdict(), "ok");
    assert_eq!(verdict(held.delegate(&grant, key(73).public(), at(0))), "seals.too-large");
}

#[test]
fn too_many_links_are_refused_before_any_is_read() {
    let request = Request::honest().edit(|_, seals| seals["links"] = json!(vec![0; 64]));
    assert_eq!(request.verdict(), "seals.too-large");
}

#[test]
fn an_oversized_file_is_refused_before_it_is_parsed() {
    assert_eq!(verdict(Delegation::parse(&vec![b'['; 2 << 20])), "seals.too-large");
}

#[test]
fn extreme_durations_do_not_overflow() {
    let mut limits = Limits::default();
    limits.call_age = std::time::Duration::MAX;
    limits.clock_skew = std::time::Duration::MAX;
    let sealer = Sealer::new(host()).unwrap().with_limits(limits);
    let sealer = sealer.handing_over_to(planner().public()).unwrap();
    let request = Request::seal(&sealer, &hop("host", "/"), ARGUMENTS, 0, 0);
    let verifier = verifier().with_limits(limits).with_own_key(planner().public().thumbprint());
    assert!(request.verify(&verifier, 1 << 30).unwrap().remember_until() > at(1 << 30));
}

#[test]
fn both_ends_can_be_shared_between_threads() {
    let (sealer, verifier) = (&Sealer::from_delegation(&workers()).unwrap(), &verifier());
    std::thread::scope(|scope| {
        for nonce in 0..4 {
            scope.spawn(move || {
                let request = Request::seal(sealer, &hop("worker", "/"), ARGUMENTS, 0, nonce);
                assert_eq!(verdict(request.verify(verifier, 0)), "ok");
            });
        }
    });
}

#[test]
fn a_link_with_too_many_hops_is_refused_before_its_signature_is_checked() {
    let hops = json!(vec![digest(&json!(0)); 65]);
    let request = Request::honest().edit(|_, seals| seals["links"][0]["hops"] = hops);
    assert_eq!(request.verdict(), "seals.too-large");
}

#[test]
fn a_file_has_room_for_its_key_beyond_the_limits_of_its_chain() {
    let (held, mut limits) = (workers(), Limits::default());
    (limits.provenance_bytes, limits.seals_bytes) = (held.provenance().len(), held.to_json().len());
    let file = format!("{}{}", &*held.to_secret_json().unwrap(), " ".repeat(32 << 10));
    assert_eq!(verdict(Delegation::parse_with_limits(file.as_bytes(), limits)), "ok");
}
