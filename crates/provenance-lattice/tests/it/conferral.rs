//! What a guard attaches.

use serde_json::{Value, json};
use toolbound_provenance_lattice::{Call, Chain, Conferral, Kinds, Limits, LocalBound};

use crate::support::{chain, on_x, policy};

/// The bound for the call, and whether it is the same for every call.
fn confer(policy: &LocalBound, inbound: Option<&Chain>, arguments: &Value) -> (Value, bool) {
    let (conferral, kinds) = (Conferral::new(policy, inbound, &Limits::default()), Kinds::new());
    let call = Call::from_value("t", Some(arguments), &kinds);
    let json = conferral.bound_for(&policy.admit(inbound, &call).unwrap());
    (serde_json::from_str(&json).unwrap(), conferral.fixed().is_some())
}

#[test]
fn a_policy_within_the_chain_goes_on_unchanged() {
    let own = on_x([json!({"in": ["/a/1", "/b/1"]}), json!({"eq": "/a/1"})]);
    let inbound = chain(&[on_x([json!({"prefix": "/a/"}), json!({"prefix": "/b/"})])]);
    for inbound in [None, Some(&inbound)] {
        assert_eq!(confer(&policy(&own), inbound, &json!({"x": "/a/1"})), (own.clone(), true));
    }
}

#[test]
fn a_policy_that_is_within_the_chain_under_only_some_kinds_is_met() {
    let (own, outer) = (json!({"eq": "/a"}), json!({"prefix": "/a/"}));
    let conferred = confer(
        &policy(&on_x([own.clone()])),
        Some(&chain(&[on_x([outer.clone()])])),
        &json!({"x": "/a"}),
    );
    assert_eq!(conferred, (on_x([json!({"and": [own, outer]})]), true));
}

#[test]
fn local_forms_become_what_the_wire_can_say() {
    let policy = policy(&json!([
        {"tool": "u", "args": {"force": {"absent": true}}},
        {"tool": "t", "args": {"x": {"each": {"prefix": "/a/"}}, "y": {"optional": {"in": [1, 2]}}}},
    ]));
    let with = |args| (json!([{"tool": "u"}, {"tool": "t", "args": args}]), false);
    assert_eq!(
        confer(&policy, None, &json!({"x": ["/a/1"]})),
        with(json!({"x": {"eq": ["/a/1"]}}))
    );
    assert_eq!(
        confer(&policy, None, &json!({"x": [], "y": 2})),
        with(json!({"x": {"eq": []}, "y": {"in": [1, 2]}}))
    );
}

#[test]
fn past_the_budget_only_the_admitting_rules_are_met() {
    let hop =
        |n| (0..6).map(|v| json!({"tool": "t", "args": {format!("a{n}"): {"eq": v}}})).collect();
    let inbound = chain(&(0..7).map(hop).collect::<Vec<Value>>());
    let policy = LocalBound::allow_tools(["t"]);
    let arguments: Value = (0..7).map(|n| (format!("a{n}"), n % 6)).collect();
    let args: Value = (0..7).map(|n| (format!("a{n}"), json!({"eq": n % 6}))).collect();
    assert_eq!(
        confer(&policy, Some(&inbound), &arguments),
        (json!([{"tool": "t", "args": args}]), false)
    );
    assert_eq!(
        Conferral::new(&policy, Some(&inbound), &Limits::default()).bound_for_refused(),
        "[]"
    );
}

#[test]
fn a_policy_too_large_for_a_hop_is_cut_to_the_call() {
    let policy =
        LocalBound::allow_tools((0..5000).map(|n| format!("tool{n}")).chain(["t".to_owned()]));
    assert_eq!(confer(&policy, None, &json!({})), (json!([{"tool": "t"}]), false));
}

#[test]
fn an_empty_chain_confers_nothing_even_on_a_foreign_proof() {
    let (policy, kinds) = (policy(&on_x([json!({"optional": {"eq": 1}})])), Kinds::new());
    let conferral = Conferral::new(&policy, Some(&chain(&[])), &Limits::default());
    let call = Call::from_value("t", None, &kinds);
    assert_eq!(conferral.bound_for(&policy.admit(None, &call).unwrap()), "[]");
    assert_eq!(conferral.bound_for_refused(), "[]");
}

#[test]
fn a_rule_keeps_its_constraints_when_it_loses_an_absent_argument() {
    let own = policy(&json!([{"tool": "t", "args": {"x": {"eq": 1}, "y": {"absent": true}}}]));
    assert_eq!(confer(&own, None, &json!({"x": 1})), (on_x([json!({"eq": 1})]), true));
}

#[test]
fn other_rules_go_with_the_calls_own_only_while_the_hop_has_room() {
    let own =
        policy(&json!([{"tool": "u"}, {"tool": "t", "args": {"x": {"optional": {"eq": 1}}}}]));
    let (both, alone, kinds) =
        (r#"[{"tool":"u"},{"tool":"t"}]"#, r#"[{"tool":"t"}]"#, Kinds::new());
    let call = Call::from_value("t", None, &kinds);
    // 256 bytes are kept for the hop's framing.
    let room = 256 + 2 * alone.len();
    for (rules, bytes, expected) in [(2, room, both), (1, room, alone), (2, room - 2, alone)] {
        let mut limits = Limits::default();
        (limits.rules, limits.chain_bytes) = (rules, bytes);
        let conferral = Conferral::new(&own, None, &limits);
        assert_eq!(conferral.bound_for(&own.admit(None, &call).unwrap()), expected);
    }
}
