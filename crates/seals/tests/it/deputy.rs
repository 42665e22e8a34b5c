//! The check that a deputy makes on itself.

use serde_json::{Value, json};
use toolbound_provenance_lattice::{ArgumentKind, Kinds};
use toolbound_seals::{Deputy, Limits, META_KEY, RevocationId, Sealer};

use crate::common::*;

fn admit(deputy: &Deputy, request: &Request, time: u64) -> &'static str {
    let (provenance, seals) = request.parts();
    let meta =
        json!({"io.noescalation/provenance": provenance, META_KEY: seals, "progressToken": 1});
    let arguments: Value = request.arguments.parse().unwrap();
    verdict(deputy.admit(&meta, &request.tool, &arguments, at(time)))
}

#[test]
fn admits_a_sealed_call_once() {
    let deputy = Deputy::new(verifier());
    assert_eq!(admit(&deputy, &Request::honest(), 0), "ok");
    assert_eq!(admit(&deputy, &Request::honest(), 120), "seals.replayed");
    assert_eq!(admit(&deputy, &Request::under(&workers(), 0, 1), 120), "ok");
}

#[test]
fn a_holders_wide_hop_does_not_lift_the_hops_above_it() {
    let (deputy, sealer) = (Deputy::new(verifier()), Sealer::from_delegation(&workers()).unwrap());
    for path in ["/srv/other/secret", "/srv/acme/../other/secret"] {
        let arguments = json!({"path": path}).to_string();
        let request = Request::seal(&sealer, &hop("worker", "/"), &arguments, 0, 0);
        assert_eq!(request.verdict(), "ok");
        assert_eq!(admit(&deputy, &request, 0), "bounds.argument-outside");
    }
}

#[test]
fn a_sealed_but_malformed_bound_is_refused() {
    let sealer = Sealer::from_delegation(&workers()).unwrap();
    let rules = json!([{"tool": TOOL}, {"tool": "x", "args": {"a": {"regex": "."}}}]);
    let hop = json!({"component": "w", "bound": rules}).to_string();
    let request = Request::seal(&sealer, &hop, ARGUMENTS, 0, 0);
    assert_eq!(admit(&Deputy::new(verifier()), &request, 0), "bounds.unknown-operator");
}

#[test]
fn a_call_without_seals_is_refused() {
    let bare = json!({"io.noescalation/provenance": Request::honest().parts().0});
    for meta in [Value::Null, json!({}), bare] {
        let result = Deputy::new(verifier()).admit(&meta, TOOL, &json!({}), at(0));
        assert_eq!(verdict(result), "seals.unsealed");
    }
}

#[test]
fn a_revocation_takes_all_below_it_and_nothing_beside_it() {
    let sibling = narrowed(&planners(), key(9));
    for (id, siblings_fate) in [
        (RevocationId::Delegation(workers().id()), "ok"),
        (RevocationId::Key(worker().public().thumbprint()), "ok"),
        (RevocationId::Delegation(planners().id()), "seals.revoked"),
        (RevocationId::Key(host().public().thumbprint()), "seals.revoked"),
    ] {
        let deputy = Deputy::new(verifier());
        assert_eq!(admit(&deputy, &Request::honest(), 0), "ok");
        deputy.revoke(id);
        assert_eq!(admit(&deputy, &Request::under(&workers(), 0, 1), 0), "seals.revoked");
        assert_eq!(admit(&deputy, &Request::under(&sibling, 0, 0), 0), siblings_fate);
    }
}

#[test]
fn a_full_ledger_refuses_until_ids_lapse_and_never_forgets_early() {
    let mut limits = Limits::default();
    limits.replay_ids = 2;
    let (deputy, held) = (Deputy::new(verifier().with_limits(limits)), workers());
    let call = |time, nonce| admit(&deputy, &Request::under(&held, time, nonce), time);
    assert_eq!([call(0, 0), call(0, 1), call(0, 2)], ["ok", "ok", "seals.too-large"]);
    assert_eq!(call(0, 0), "seals.replayed");
    assert_eq!(call(181, 3), "ok");
    // The clock steps back to when a forgotten id was fresh.
    assert_eq!(call(0, 0), "seals.replayed");
}

#[test]
fn an_argument_is_read_as_the_kind_that_the_deputy_was_given() {
    let sealer = Sealer::from_delegation(&workers()).unwrap();
    let request = Request::seal(&sealer, &hop("worker", "/"), r#"{"path":"/srv/acme/../x"}"#, 0, 0);
    let mut kinds = Kinds::new();
    kinds.declare(TOOL, "path", ArgumentKind::Text);
    assert_eq!(admit(&Deputy::new(verifier()), &request, 0), "bounds.argument-outside");
    assert_eq!(admit(&Deputy::new(verifier()).with_kinds(kinds), &request, 0), "ok");
}
