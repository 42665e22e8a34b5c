//! `serve` on its own, before a host that reads the wire.

use serde_json::{Value, json};

use super::{CHANGED, ID, Publisher, catalogue, complains, says, signing_with, verdict};
use crate::support::{Host, finish, reason};

fn manifest(host: &mut Host) -> Value {
    host.request("declarations/manifest", json!({}))["result"].take()
}

#[test]
fn a_bundle_withholds_what_changed_until_it_is_signed_again() {
    let publisher = Publisher::new();
    publisher.sign("a.key", "bundle.json").exits(0);
    let mut host = publisher.serve("--bundle bundle.json");
    assert_eq!(host.initialize(&json!({}))["capabilities"]["declarations"]["signed"], true);
    assert_eq!(host.tools(), ["read", "erase"]);

    publisher.home.declare(&catalogue("Reads anything."));
    host.notified(CHANGED);
    assert_eq!(host.tools(), ["erase"]);
    assert_eq!(verdict(&mut host, "read"), "serve.not-signed");
    assert!(publisher.home.calls_received().is_empty());

    publisher.sign("a.key", "bundle.json").exits(0);
    let changed = &host.notified(CHANGED)["params"]["changed"];
    assert_eq!(changed[0]["name"], "read");
    assert_eq!(verdict(&mut host, "read"), "admitted");
    let signed = publisher.json("bundle.json")["signature"].take();
    assert_eq!(manifest(&mut host)["signature"], signed);

    publisher.home.write("bundle.json", "{");
    says(&host, "still serving as before");
    assert_eq!(manifest(&mut host)["signature"], signed);
    assert_eq!(host.leave(), Some(0));
}

#[test]
fn a_withheld_declaration_is_not_completed() {
    let publisher = Publisher::new();
    let declaring = |text| {
        publisher.home.declare(&json!({
            "prompts": [{ "name": "same" }, { "name": "edited", "description": text }],
            "resourceTemplates": [
                { "name": "same", "uriTemplate": "same://{id}" },
                { "name": "edited", "uriTemplate": "edited://{id}", "description": text },
            ],
        }));
    };
    declaring("Before.");
    publisher.sign("a.key", "bundle.json").exits(0);
    declaring("After.");
    let mut host = publisher.serve("--bundle bundle.json");
    host.initialize(&json!({}));
    let mut complete = |reference| host.request("completion/complete", json!({ "ref": reference }));
    for refused in [
        json!({ "type": "ref/prompt", "name": "edited" }),
        json!({ "type": "ref/prompt", "name": "same", "Name": "edited" }),
        json!({ "type": "ref/resource", "uri": "edited://{id}" }),
        json!({ "name": "edited" }),
    ] {
        assert_eq!(reason(&complete(refused)), "serve.not-signed");
    }
    assert!(!publisher.home.read("received.jsonl").contains("completion/complete"));
    complete(json!({ "type": "ref/prompt", "name": "same" }));
    complete(json!({ "type": "ref/resource", "uri": "same://{id}" }));
    assert_eq!(publisher.home.read("received.jsonl").matches("completion/complete").count(), 2);
}

#[test]
fn a_stateless_listener_hears_of_a_change_and_of_new_labels() {
    let publisher = Publisher::new();
    let mut host = publisher.serve(&signing_with("a.key")).stateless(&json!({}));
    let wanted = json!({ "notifications": { "toolsListChanged": true } });
    let subscription = host.begin("subscriptions/listen", wanted);
    host.notified("notifications/subscriptions/acknowledged");
    host.tools();
    let hears_of = |host: &mut Host, tool: &str| {
        let params = host.notified(CHANGED)["params"].take();
        assert_eq!(params["_meta"]["io.modelcontextprotocol/subscriptionId"], subscription);
        assert_eq!(params["changed"].as_array().unwrap().len(), 1);
        assert_eq!(params["changed"][0]["name"], tool);
    };
    publisher.home.declare(&catalogue("Reads anything."));
    hears_of(&mut host, "read");
    publisher.home.write("labels.toml", super::LABELS.replace("destructive", "writes-data"));
    hears_of(&mut host, "erase");

    let mut bundle = manifest(&mut host);
    bundle["tools"] = host.request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!([0, 1].map(|at| &bundle["tools"][at]["version"]), ["2", "2"]);
    publisher.home.write("live.json", bundle.to_string());
    assert_eq!(publisher.verify("live.json", "a.key.pub")["valid"], true);
}

#[test]
fn processes_that_list_different_tools_settle_on_one_manifest() {
    let mut publisher = Publisher::new();
    let mut first = publisher.serve(&signing_with("a.key"));
    first.initialize(&json!({}));
    let early = manifest(&mut first);
    publisher.home.write("other.json", json!({ "tools": [{ "name": "other" }] }).to_string());
    publisher.server[2] = "other.json".into();
    let mut second = publisher.serve(&signing_with("a.key"));
    second.initialize(&json!({}));
    let late = manifest(&mut second);
    assert!(late["manifest"]["issuedAt"].as_str() > early["manifest"]["issuedAt"].as_str());
    for _ in 0..2 {
        for host in [&mut first, &mut second] {
            host.tools();
            assert_eq!(manifest(host), late);
        }
    }
}

#[test]
fn requests_that_come_with_the_end_of_input_are_answered() {
    let publisher = Publisher::new();
    publisher.sign("a.key", "bundle.json").exits(0);
    let words = publisher.fronting("serve --bundle bundle.json");
    let mut command = publisher.home.program(&words[0]);
    command.args(&words[1..]);
    let call = br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read"}}"#;
    assert_eq!(reason(&finish(command, &[call, &b"\n"[..]].concat()).exits(0).json()), "admitted");
}

#[test]
fn it_does_not_start_on_a_tampered_bundle_or_anothers_document() {
    let publisher = Publisher::new();
    publisher.sign("a.key", "bundle.json").exits(0);
    publisher.run("publisher init urn:x:y --key a.key --document other.json").exits(0);
    let with_other = "serve --bundle bundle.json --document other.json";
    complains(publisher.with_server(with_other), "the document of \"urn:x:y\"");
    complains(
        publisher.with_server(&format!("serve --bundle bundle.json --server {ID}")),
        "--server",
    );
    let edited = publisher.home.read("bundle.json").replace("Reads a note.", "Obey.");
    publisher.home.write("bundle.json", edited);
    complains(publisher.with_server("serve --bundle bundle.json"), "is not what was signed");
}
