use serde_json::{Value, json};
use toolbound_declarations::Kind;
use toolbound_guard::{Flow, FlowAction};
use toolbound_trust_policy::{HostKind, PartialLabels, Sensitivity};

use crate::rig::{Rig, bound, reason};

fn confirming(mut rig: Rig) -> Rig {
    rig.configure(|policy| policy.confirm.tools = vec!["write".into()]);
    rig
}

fn label(rig: &mut Rig, tool: &str, labels: Value) {
    let labels = PartialLabels::from_value(&labels).unwrap();
    rig.configure(|policy| {
        policy.trust.labels.entry(Kind::Tool).or_default().extend([(tool.into(), labels)])
    });
}

fn write(path: &str) -> Value {
    json!({ "name": "write", "arguments": { "content": "x".repeat(5000), "path": path } })
}

/// Makes the call under a legacy host, and gives its id and the guard's question.
fn asked(rig: &mut Rig) -> (u64, Value) {
    let id = rig.begin("tools/call", write("/a\u{202e}"));
    rig.serve();
    (id, rig.host_got().pop().unwrap())
}

fn answer(rig: &mut Rig, question: &Value, action: &str) {
    rig.host(json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": action } }));
    rig.serve();
}

fn retry(mut call: Value, asked: &Value, action: &str) -> Value {
    call["requestState"] = asked["result"]["requestState"].clone();
    call["inputResponses"] = json!({ "toolbound/confirm": { "action": action } });
    call
}

#[test]
fn a_legacy_host_is_asked_and_the_call_waits_without_holding_others() {
    let mut rig = confirming(Rig::usual());
    let (id, question) = asked(&mut rig);
    assert_eq!(question["method"], "elicitation/create");
    let text = question["params"]["message"].as_str().unwrap();
    assert!(
        text.contains(r#""path": "/a\u{202e}""#) && text.contains("more bytes not shown"),
        "{text}"
    );
    assert_eq!(rig.call("read", json!({})), "forwarded");

    answer(&mut rig, &question, "accept");
    assert_eq!(rig.last_arrived()["id"], id);
    assert_eq!(rig.memory().log, ["asked", "admitted", "confirmed"]);

    let (id, question) = asked(&mut rig);
    answer(&mut rig, &question, "decline");
    assert_eq!(reason(&rig.response(id).unwrap()), "confirmation.declined");
}

#[test]
fn consent_does_not_outlast_the_authority_or_the_request() {
    let mut rig = confirming(Rig::usual());
    let (id, question) = asked(&mut rig);
    rig.host(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
    assert_eq!(rig.host_got()[0]["params"]["requestId"], question["id"]);
    answer(&mut rig, &question, "accept");

    let (id, question) = asked(&mut rig);
    rig.configure(|policy| policy.bound = bound(json!([])));
    answer(&mut rig, &question, "accept");
    assert_eq!(rig.response(id).unwrap()["error"]["code"], -32001);
    assert!(rig.arrived.iter().all(|line| !line.contains("tools/call")));
}

#[test]
fn a_host_that_cannot_ask_or_is_autonomous_is_told_why() {
    let mut rig = confirming(Rig::usual());
    for capabilities in [json!({}), json!({ "elicitation": { "url": {} } })] {
        rig.initialize(capabilities);
        assert_eq!(rig.verdict("tools/call", write("/a")), "confirmation.unsupported");
    }
    rig.initialize(json!({ "elicitation": {} }));
    rig.configure(|policy| policy.trust.host = HostKind::Autonomous);
    assert_eq!(rig.verdict("tools/call", write("/a")), "confirmation.autonomous");
}

#[test]
fn confirmation_by_label_covers_that_label_and_worse() {
    for (name, from, milder) in [
        ("effect", json!("writes-data"), json!("read-only")),
        ("egress", json!("internal"), json!("none")),
        ("dataSensitivity", json!("confidential"), json!("internal")),
        ("reversible", json!(false), json!(true)),
        ("idempotent", json!(false), json!(true)),
    ] {
        let mut rig = Rig::usual();
        rig.initialize(json!({}));
        let rule = PartialLabels::from_value(&json!({ name: from })).unwrap();
        rig.configure(|policy| policy.confirm.labels = rule);
        label(&mut rig, "read", json!({ name: milder }));
        assert_eq!(rig.call("read", json!({})), "forwarded", "{name}");
        assert_eq!(rig.call("write", json!({})), "confirmation.unsupported", "{name}");
        label(&mut rig, "read", json!({ name: from }));
        assert_eq!(rig.call("read", json!({})), "confirmation.unsupported", "{name}");
    }
}

#[test]
fn a_stateless_answer_serves_that_exact_call_once() {
    let mut rig = confirming(Rig::stateless(Rig::usual_catalogue()));
    let asked = rig.request("tools/call", write("/a")).unwrap();
    assert_eq!(asked["result"]["resultType"], "input_required");
    assert!(asked["result"]["requestState"].as_str().unwrap().starts_with("toolbound."));
    assert_eq!(
        rig.verdict("tools/call", retry(write("/b"), &asked, "accept")),
        "confirmation.invalid-state"
    );
    let mut forged = retry(write("/a"), &asked, "accept");
    forged["requestState"] =
        json!(forged["requestState"].as_str().unwrap().replace(".confirm.", ".confirmed."));
    assert_eq!(rig.verdict("tools/call", forged), "confirmation.invalid-state");

    assert_eq!(rig.verdict("tools/call", retry(write("/a"), &asked, "accept")), "forwarded");
    let params = &rig.last_arrived()["params"];
    assert_eq!((params.get("requestState"), params.get("inputResponses")), (None, None));
    assert_eq!(
        rig.verdict("tools/call", retry(write("/a"), &asked, "accept")),
        "confirmation.invalid-state"
    );

    let asked = rig.request("tools/call", write("/a")).unwrap();
    assert_eq!(
        rig.verdict("tools/call", retry(write("/a"), &asked, "decline")),
        "confirmation.declined"
    );
    let asked = rig.request("tools/call", write("/a")).unwrap();
    rig.wait(600);
    assert_eq!(
        rig.verdict("tools/call", retry(write("/a"), &asked, "accept")),
        "confirmation.invalid-state"
    );
}

#[test]
fn the_servers_own_question_after_a_confirmation_is_not_confirmed_again() {
    let mut rig = confirming(Rig::stateless(Rig::usual_catalogue()));
    let asked = rig.request("tools/call", write("/a")).unwrap();
    assert_eq!(rig.verdict("tools/call", retry(write("/a"), &asked, "accept")), "forwarded");
    let asked = rig.reply(json!({ "resultType": "input_required", "requestState": "the.servers", "inputRequests": {} }));

    let mut again = write("/a");
    (again["requestState"], again["inputResponses"]) =
        (asked["result"]["requestState"].clone(), json!({ "q": 1 }));
    assert_eq!(rig.verdict("tools/call", again), "forwarded");
    let params = &rig.last_arrived()["params"];
    assert_eq!(
        [&params["requestState"], &params["inputResponses"]],
        [&json!("the.servers"), &json!({ "q": 1 })]
    );
}

#[test]
fn a_sensitive_read_closes_the_flow_before_its_result_is_released() {
    let mut rig = Rig::usual();
    rig.configure(|policy| policy.flow = Some(Flow::new("chat")));
    label(&mut rig, "read", json!({ "egress": "none", "dataSensitivity": "confidential" }));
    label(&mut rig, "write", json!({ "egress": "external", "dataSensitivity": "public" }));
    assert_eq!(rig.call("write", json!({})), "forwarded");
    assert_eq!(rig.call("read", json!({})), "forwarded");
    rig.memory().flows.clear();
    rig.reply(json!({}));
    assert_eq!(rig.memory().flows["chat"], Sensitivity::Confidential);
    assert_eq!(rig.call("write", json!({})), "flow.blocked");

    assert_eq!(rig.call("read", json!({})), "forwarded");
    rig.memory().store_is_down = true;
    assert_eq!(reason(&rig.reply(json!({}))), "store.unavailable");
    rig.memory().store_is_down = false;

    rig.configure(|policy| policy.flow.as_mut().unwrap().external = FlowAction::Confirm);
    let (_, question) = asked(&mut rig);
    assert!(
        question["params"]["message"]
            .as_str()
            .unwrap()
            .contains("flow `chat` has seen confidential data")
    );
}

#[test]
fn a_guard_passes_on_the_state_of_a_namesake_further_down() {
    let (mut outer, mut inner) = (
        Rig::stateless(Rig::usual_catalogue()),
        confirming(Rig::stateless(Rig::usual_catalogue())),
    );
    assert_eq!(outer.verdict("tools/call", write("/a")), "forwarded");
    let asked = inner.request("tools/call", outer.last_arrived()["params"].clone()).unwrap();
    assert_eq!(outer.verdict("tools/call", retry(write("/a"), &asked, "accept")), "forwarded");
    assert_eq!(inner.verdict("tools/call", outer.last_arrived()["params"].clone()), "forwarded");
}
