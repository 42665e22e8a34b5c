//! Labels that follow data from one guard to another.

use serde_json::json;

use super::*;
use crate::support::reason;

const LABELS: &str = r#"
labels.read = { egress = "none", dataSensitivity = "confidential" }
labels.write = { egress = "external", dataSensitivity = "public" }
"#;

fn flowing(rule: &str) -> Home {
    let home = Home::serving(&catalogue(), LABELS);
    home.configure(&format!("{ORIGINATE}\nflow = {{ name = \"chat\"{rule} }}"), LABELS);
    approve(&home, "toolbound.toml");
    home
}

#[test]
fn a_read_blocks_another_guards_send_until_the_flow_is_cleared() {
    let home = flowing("");
    home.write("other.toml", home.read("toolbound.toml").replace("chat", "other"));
    let (mut reader, mut sender) = (home.host(), home.host());
    assert_eq!(reason(&sender.call("write", json!({}))), "admitted");
    assert_eq!(reason(&reader.call("read", json!({}))), "admitted");
    assert_eq!(reason(&sender.call("write", json!({}))), "flow.blocked");
    assert_eq!(reason(&sender.call("read", json!({}))), "admitted");
    let shown = &ok(&home, "flow")["flows"][0];
    assert_eq!([&shown["name"], &shown["label"], &shown["server"]], ["chat", "confidential", "s"]);
    let mut unrelated = start(&home, "run s --config other.toml");
    assert_eq!(reason(&unrelated.call("write", json!({}))), "admitted");

    ok(&home, "flow clear chat");
    home.run(&["flow", "clear", "chat"]).exits(1);
    assert_eq!(reason(&sender.call("write", json!({}))), "admitted");
}

#[test]
fn the_rule_may_start_higher_or_ask_the_user() {
    let home = flowing(", from = \"secret\"");
    let mut host = home.host();
    host.call("read", json!({}));
    assert_eq!(reason(&host.call("write", json!({}))), "admitted");

    let home = flowing(", external = \"confirm\"");
    let mut host = Host::start(home.command(&["run", "s"]));
    host.initialize(&json!({ "elicitation": {} }));
    host.call("read", json!({}));
    for (action, outcome) in [("decline", "confirmation.declined"), ("accept", "admitted")] {
        let id = host.begin("tools/call", json!({ "name": "write" }));
        let question = host.notified("elicitation/create");
        assert!(question["params"]["message"].as_str().unwrap().contains("confidential"));
        host.send(
            json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": action } }),
        );
        assert_eq!(reason(&host.response(id)), outcome);
    }
    assert_eq!(reason(&home.host().call("write", json!({}))), "confirmation.unsupported");
}

#[test]
fn nothing_is_read_while_the_label_cannot_be_recorded() {
    let home = flowing("");
    home.write("state/state.sqlite", "not a database ".repeat(100));
    assert_eq!(reason(&home.host().call("read", json!({}))), "store.unavailable");
    assert!(home.calls_received().is_empty());
}
