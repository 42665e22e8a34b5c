use serde_json::{Value, json};
use toolbound_guard::Flow;
use toolbound_regate::Resources;
use toolbound_trust_policy::Sensitivity;

use crate::rig::Rig;

fn catalogue() -> Value {
    json!({
        "prompts": [{ "name": "greet" }],
        "resources": [{ "name": "index", "uri": "notes://index" }],
        "resourceTemplates": [{ "name": "note", "uriTemplate": "notes://by-id/{id}" }],
    })
}

fn read(rig: &mut Rig, uri: &str) -> String {
    rig.verdict("resources/read", json!({ "uri": uri }))
}

#[test]
fn approved_prompts_resources_and_templates_can_be_used_and_nothing_else() {
    let mut rig = Rig::legacy(catalogue());
    assert_eq!(rig.verdict("prompts/get", json!({ "name": "greet" })), "forwarded");
    assert_eq!(rig.verdict("prompts/get", json!({ "name": "other" })), "listing.unlisted");
    assert_eq!(read(&mut rig, "notes://index"), "forwarded");
    assert_eq!(read(&mut rig, "notes://by-id/7"), "forwarded");
    assert_eq!(read(&mut rig, "notes://other"), "listing.unlisted");
    assert_eq!(
        rig.verdict("resources/read", json!({ "uri": "notes://index", "URI": "notes://other" })),
        "message.ambiguous-key"
    );
}

#[test]
fn what_is_withheld_cannot_be_got_read_watched_or_completed() {
    let mut rig = Rig::unapproved(catalogue());
    rig.initialize(json!({}));
    for (method, params) in [
        ("prompts/get", json!({ "name": "greet" })),
        ("resources/read", json!({ "uri": "notes://index" })),
        ("resources/read", json!({ "uri": "notes://by-id/7" })),
        (
            "subscriptions/listen",
            json!({ "notifications": { "resourceSubscriptions": ["notes://index"] } }),
        ),
        ("resources/subscribe", json!({ "uri": "notes://index" })),
        ("completion/complete", json!({ "ref": { "type": "ref/prompt", "name": "greet" } })),
        (
            "completion/complete",
            json!({ "ref": { "type": "ref/resource", "uri": "notes://by-id/{id}" } }),
        ),
    ] {
        assert_eq!(rig.verdict(method, params.clone()), "regate.unapproved", "{method} {params}");
    }
}

#[test]
fn an_approved_template_does_not_open_a_withheld_resource() {
    let mut rig = Rig::legacy(catalogue());
    rig.catalogue["resources"][0]["uri"] = json!("notes://by-id/1");
    assert_eq!(read(&mut rig, "notes://by-id/1"), "regate.unapproved");
}

#[test]
fn live_resources_need_no_approval() {
    let mut rig = Rig::unapproved(catalogue());
    rig.configure(|policy| policy.trust.resources = Resources::Live);
    rig.initialize(json!({}));
    assert_eq!(read(&mut rig, "notes://index"), "forwarded");
    assert_eq!(read(&mut rig, "notes://never-listed"), "forwarded");
    assert_eq!(rig.verdict("prompts/get", json!({ "name": "greet" })), "regate.unapproved");
}

#[test]
fn getting_a_prompt_is_logged_and_labels_the_flow_before_its_result_is_released() {
    let mut rig = Rig::legacy(catalogue());
    rig.configure(|policy| policy.flow = Some(Flow::new("chat")));
    let params = json!({ "name": "greet", "arguments": { "a": "b" } });
    assert_eq!(rig.verdict("prompts/get", params), "forwarded");
    let logged = rig.memory().particulars.each_ref().map(Option::as_deref);
    assert_eq!(logged, [Some("greet"), Some(r#"{"a":"b"}"#), None]);
    rig.memory().flows.clear();
    rig.reply(json!({}));
    assert_eq!(rig.memory().flows["chat"], Sensitivity::Secret);
}
