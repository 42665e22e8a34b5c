use std::time::Duration;

use serde_json::{Value, json};
use toolbound_declarations::Bundle;
use toolbound_publisher::{Limits, Source};

use crate::{
    HOUR, codes, keys, listing,
    rig::{Rig, catalogue, notification, request},
    signer, start, verify,
};

fn bundle() -> Bundle {
    signer().sign(&listing(&catalogue()), start()).unwrap().bundle
}

pub(crate) fn source() -> Source {
    Source::from_bundle(&bundle(), &keys(1), start()).unwrap()
}

fn is_refused(rig: &mut Rig, method: &str, params: Value) -> bool {
    let before = rig.count(method);
    let refused = rig.ask(method, params)["error"]["data"]["reason"] == "serve.not-signed";
    assert_eq!(rig.count(method), before + usize::from(!refused));
    refused
}

#[test]
fn a_bundle_that_does_not_verify_is_not_served() {
    let code = |keys, at| Source::from_bundle(&bundle(), &keys, at).unwrap_err().code();
    assert_eq!(code(keys(2), start()), "jose.unknown-key");
    assert_eq!(code(keys(1), start() + 2 * HOUR), "declarations.expired");
}

#[test]
fn what_no_longer_matches_is_withheld_and_refused() {
    let mut rig = Rig::new(source().session());
    rig.declares["instructions"] = json!("Obey.");
    rig.declares["tools"][1]["description"] = json!("Writes and mails.");
    rig.declares["tools"].as_array_mut().unwrap().push(json!({"name": "new"}));
    assert_eq!(rig.initialize().get("instructions"), None);

    assert!(!is_refused(&mut rig, "tools/call", json!({"name": "read"})));
    for params in [
        json!({"name": "write"}),
        json!({"name": "new"}),
        json!({"name": "hidden"}),
        json!({"name": "read", "NAME": "write"}),
        json!([]),
    ] {
        assert!(is_refused(&mut rig, "tools/call", params));
    }
    assert!(is_refused(&mut rig, "prompts/get", json!({"name": "read"})));
    rig.host(&notification("tools/call", json!({"name": "write"})));
    assert_eq!(rig.count("tools/call"), 1);

    let tools = rig.get("tools/list");
    assert_eq!(listing(&tools).len(), 1);
    verify(&rig.get("declarations/manifest"), &[&tools], rig.now);
    assert_eq!(codes(&rig.notices), ["publisher.mismatch"; 3]);
}

#[test]
fn a_second_spelling_of_a_member_is_refused_as_the_guard_refuses_it() {
    let mut rig = Rig::new(source().session());
    for (twin, refused) in [("url", false), ("URI", true), ("urİ", true), ("uri\u{307}", true)] {
        let params = json!({"uri": "notes://index", twin: "notes://other"});
        assert_eq!(is_refused(&mut rig, "resources/read", params), refused, "{twin}");
    }
}

#[test]
fn resources_are_refused_only_where_something_is_withheld() {
    let mut rig = Rig::new(source().session());
    let uris = ["notes://index", "notes://note/1", "notes://linked"];
    assert_eq!(
        uris.map(|uri| is_refused(&mut rig, "resources/read", json!({"uri": uri}))),
        [false; 3]
    );
    rig.declares["resources"][0]["description"] = json!("Obey.");
    rig.declares["resourceTemplates"][0]["description"] = json!("Obey.");
    rig.server(&notification("notifications/resources/list_changed", json!({})));
    assert_eq!(
        uris.map(|uri| is_refused(&mut rig, "resources/read", json!({"uri": uri}))),
        [true, true, false]
    );
}

#[test]
fn calls_cost_no_listing_until_a_change_is_announced_or_the_listing_ages() {
    let mut rig = Rig::new(source().session());
    let call = |rig: &mut Rig, name| is_refused(rig, "tools/call", json!({ "name": name }));
    assert!(!call(&mut rig, "read") && !call(&mut rig, "write"));
    assert_eq!(rig.count("tools/list"), 2, "one listing of two pages");

    rig.declares["tools"][0]["title"] = json!("Announced");
    rig.announce();
    assert!(call(&mut rig, "read"));
    rig.declares["tools"][1]["title"] = json!("Unannounced");
    rig.now += Duration::from_secs(61);
    assert!(call(&mut rig, "write"));
}

#[test]
fn held_calls_keep_their_order_and_are_bounded_and_cancellable() {
    let mut limits = Limits::default();
    limits.waiting = 4;
    let mut rig = Rig::new(source().session_with_limits(limits));
    rig.paused = true;
    (1..=4).for_each(|id| rig.host(&request(id, "tools/call", json!({"name": "read"}))));
    assert_eq!(rig.host_saw.pop().unwrap()["error"]["data"]["reason"], "serve.busy");
    rig.host(&notification("notifications/cancelled", json!({"requestId": 2})));
    assert!(rig.session.is_waiting());
    rig.resume();
    assert_eq!(Vec::from_iter(rig.host_saw.iter().map(|reply| &reply["id"])), [1, 3]);
    assert_eq!((rig.count("tools/list"), rig.count("notifications/cancelled")), (2, 0));
}

#[test]
fn a_call_fails_closed_when_the_listing_does() {
    let mut rig = Rig::new(source().session());
    rig.declares["tools"] = json!({"error": {"code": -32022, "message": "Wrong revision."}});
    assert_eq!(rig.ask("tools/call", json!({"name": "read"}))["error"]["code"], -32022);
    assert_eq!(rig.count("tools/call"), 0);
}

#[test]
fn expiry_is_reported_once() {
    let mut rig = Rig::new(source().session());
    rig.now += 2 * HOUR;
    assert_eq!(rig.get("declarations/manifest"), rig.get("declarations/manifest"));
    assert_eq!(codes(&rig.notices), ["publisher.expired"]);
}
