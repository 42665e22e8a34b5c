//! `delegate` settles what is free when it issues.

use serde_json::{Value, json};

use super::*;
use crate::support::{Host, Ran};

const NAMED: &str = "id = 'urn:example:s'\nexpect_unsigned = true";

fn delegate(home: &Home, from: &str, rule: &Value, out: &str) -> Ran {
    let line = format!("delegate --json --component boss {from} --bound [{rule}] --out {out}");
    home.run(&Vec::from_iter(line.split(' ')))
}

fn on_to() -> Value {
    json!({ "tool": "send", "args": { "to": { "eq": "ann" } } })
}

fn with_key() -> Home {
    let home = approved(NAMED);
    home.run(&["keygen", "host.jwk"]).exits(0);
    home
}

fn start(home: &Home, args: &[&str]) -> Host {
    let mut host = Host::start(home.command(args));
    host.initialize(&json!({}));
    host
}

#[test]
fn a_delegation_on_to_refuses_bcc_whatever_the_schema_later_says() {
    let home = with_key();
    let made = delegate(&home, "--key host.jwk --server s", &on_to(), "a.d").exits(0).json();
    assert_eq!(made["chain"][0]["bound"], json!([on_to()]));
    let args = json!({ "to": { "eq": "ann" }, "body": { "any": true } });
    assert_eq!(
        made["link_rules"][0]["rules"],
        json!([{ "tool": "send", "args": args, "others": "none" }])
    );
    home.run(&["delegate", "--from", "a.d", "--tool", "send", "--out", "b.d"]).exits(0);

    home.declare(&json!({ "tools": [send(&["to", "bcc"])] }));
    home.run(&["approve", "s", "--yes"]).exits(0);
    let mut host = start(&home, &["run", "s", "--delegation", "b.d"]);
    assert_eq!(reason(&host.call("send", mail(json!({})))), "admitted");
    let refusal = host.call("send", mail(json!({ "bcc": "eve" })));
    assert_eq!(reason(&refusal), "bounds.argument-unnamed");
    assert_eq!(refusal["error"]["data"]["component"], "boss");
}

#[test]
fn a_gate_enforces_the_link_on_a_holder_that_skips_its_guard() {
    let home = with_key();
    delegate(&home, "--key host.jwk --server s", &on_to(), "a.d").exits(0);
    home.configure("absent_provenance = 'reject'\nseals.roots = ['host.jwk.pub']", NAMED);
    let held = toolbound_deployment::keys::read_delegation(&home.path("a.d")).unwrap();
    let sealer = toolbound_seals::Sealer::from_delegation(&held).unwrap();
    let mut gate = home.host();
    for (nonce, more, expected) in
        [(1, json!({}), "admitted"), (2, json!({ "bcc": "eve" }), "bounds.argument-unnamed")]
    {
        let (arguments, hop) = (mail(more), r#"{"component":"w","bound":[{"tool":"send"}]}"#);
        let text = arguments.to_string();
        let document = toolbound_jcs::Document::parse(text.as_bytes()).unwrap();
        let call = toolbound_seals::Call::new("urn:example:s", "send", Some(document.root()));
        let sealed = sealer.seal(call, hop, std::time::SystemTime::now(), [nonce; 16]).unwrap();
        let [chain, seals] =
            [sealed.provenance(), sealed.seals()].map(|it| it.parse::<Value>().unwrap());
        let meta = json!({ "io.noescalation/provenance": chain, "toolbound/seals": seals });
        let params = json!({ "name": "send", "arguments": arguments, "_meta": meta });
        assert_eq!(reason(&gate.request("tools/call", params)), expected);
    }
}

#[test]
fn with_no_schema_it_wants_others() {
    let home = with_key();
    let (root, mut rule) = ("--key host.jwk --server urn:example:unknown", on_to());
    assert!(delegate(&home, root, &rule, "a.d").exits(2).stderr.contains(r#""others": "none""#));
    assert!(!home.path("a.d").exists());
    rule["others"] = "any".into();
    assert_eq!(delegate(&home, root, &rule, "a.d").exits(0).json()["link_rules"], json!([]));
    let mut closed = rule.clone();
    closed["others"] = "none".into();
    delegate(&home, "--from a.d", &closed, "b.d").exits(0);
    assert_eq!(
        delegate(&home, "--from b.d", &rule, "c.d").exits(1).json()["reason"],
        "seals.bound-exceeded"
    );
}

#[test]
fn a_delegated_prefix_keeps_its_boundary() {
    let home = with_key();
    let rule =
        json!({ "tool": "read_all", "args": { "paths": { "each": { "prefix": "/srv/acme" } } } });
    delegate(&home, "--key host.jwk --server s", &rule, "a.d").exits(0);
    let mut host = start(&home, &["run", "s", "--delegation", "a.d"]);
    for (path, expected) in
        [("/srv/acme/x", "admitted"), ("/srv/acme-secret/x", "bounds.argument-outside")]
    {
        assert_eq!(reason(&host.call("read_all", json!({ "paths": [path] }))), expected);
    }
}

#[test]
fn a_grant_that_no_call_could_use_is_refused_and_names_the_nearest() {
    let home = with_key();
    let source = json!({ "from": { "server": "s", "tool": "reed", "path": "$.a" } });
    for (tool, args, reason, said) in [
        ("sned", json!({ "to": { "eq": "ann" } }), "bounds.unknown-tool", r#"mean "send""#),
        ("send", json!({ "to": source }), "bounds.unknown-tool", r#"mean "read""#),
        ("send", json!({ "too": { "eq": "ann" } }), "bounds.never-matches", r#"mean "to""#),
        ("read_all", json!({ "paths": { "in": ["/a"] } }), "bounds.never-matches", "`each`"),
    ] {
        let rule = json!({ "tool": tool, "args": args });
        let answer = delegate(&home, "--key host.jwk --server s", &rule, "a.d").exits(1).json();
        assert_eq!(answer["reason"], reason);
        assert!(answer["detail"].as_str().unwrap().contains(said), "{answer}");
    }
    let line = "delegate --key host.jwk --server s --tool sned --out a.d";
    assert!(home.run(&Vec::from_iter(line.split(' '))).exits(1).stderr.contains(r#"mean "send""#));
    assert!(!home.path("a.d").exists());
}

#[test]
fn names_and_key_files_are_resolved_and_a_dash_is_standard_output() {
    let home = with_key();
    let from = |server| json!({ "from": { "server": server, "tool": "read", "path": "$.a" } });
    let rule = json!({ "tool": "send", "args": { "to": from("s") }, "max_calls": 2, "approval": ["host.jwk.pub"] });
    home.write("a.d", delegate(&home, "--key host.jwk --server s", &rule, "-").exits(0).stdout);
    assert!(!home.path("-").exists());
    let shown = home.run(&["delegate", "--json", "--show", "a.d"]).exits(0).json();
    let rule = &shown["link_rules"][0]["rules"][0];
    assert_eq!(rule["args"]["to"], from("urn:example:s"));
    assert_eq!((&rule["approval"][0], &rule["max_calls"]), (&shown["holders"][0], &json!(2)));
    // Every link binds, so a child need not repeat its parent's terms.
    delegate(&home, "--from a.d", &on_to(), "b.d").exits(0);
}

#[test]
fn a_clipped_child_stays_under_its_parents_range_and_not() {
    let home = with_key();
    let path = json!({ "and": [{ "prefix": "/r/" }, { "not": { "glob": "**/.env" } }] });
    let read = |path, max: u32| json!({ "tool": "read", "args": { "path": path, "head": { "range": { "max": max } } } });
    delegate(&home, "--key host.jwk --server s", &read(&path, 10), "a.d").exits(0);
    delegate(&home, "--from a.d", &read(&path, 5), "less.d").exits(0);
    let wider = json!({ "prefix": "/r/" });
    for rule in [read(&path, 11), read(&wider, 5)] {
        assert_eq!(
            delegate(&home, "--from a.d", &rule, "b.d").exits(1).json()["reason"],
            "seals.bound-exceeded"
        );
    }
    let mut above = read(&wider, 99);
    above["args"]["head"]["range"]["min"] = 11.into();
    let elsewhere = json!({ "prefix": "/s/" });
    for rule in [above, read(&elsewhere, 5), on_to()] {
        let answer = delegate(&home, "--clip --from a.d", &rule, "b.d").exits(1).json();
        assert_eq!(answer["reason"], "bounds.never-matches");
    }
    delegate(&home, "--clip --from a.d", &read(&wider, 99), "b.d").exits(0);
    let mut host = start(&home, &["run", "s", "--delegation", "b.d"]);
    assert_eq!(reason(&host.call("read", json!({ "path": "/r/a", "head": 10 }))), "admitted");
    assert_eq!(
        reason(&host.call("read", json!({ "path": "/r/%2eENV", "head": 1 }))),
        "bounds.argument-outside"
    );
    let refusal = host.call("read", json!({ "path": "/r/a", "head": 11 }))["error"].to_string();
    assert!(refusal.contains(r#"admits {\"range\":{\"max\":10}}"#), "{refusal}");
}
