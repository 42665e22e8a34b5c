//! The guard's own files, inside a grant.

use serde_json::json;

use super::{PUBLISHER, Stage, levels, require_namespaces, text};
use crate::support::{BINARY, eventually};

const WHOLE_HOME: &str = "sandbox.filesystem.write = ['@']";

#[test]
fn they_are_masked_and_stay_so_when_the_lock_is_first_made() {
    require_namespaces();
    let stage = Stage::unsigned(&["t"]);
    stage.run(&["keygen", "key"]).exits(0);
    stage.run(&["keygen", "seal"]).exits(0);
    let other = "[servers.other]\ncommand = ['x']\nid = 'urn:example:o'\nseals.key = 'seal'";
    stage
        .configure(&format!("{WHOLE_HOME}\n{other}\n[publishers.'{PUBLISHER}']\njwks = 'key.pub'"));
    stage.run(&["check", "s"]).exits(1);
    let mut host = stage.host();
    assert_eq!(host.tools(), ["toolbound_withheld"]);
    assert!(!stage.path("toolbound.lock").exists());

    stage.approve(&[]);
    eventually("it is exposed", || host.tools() == ["t"]);
    assert_eq!(stage.act(&mut host, "t", &["write", "@/beside"]), "ok");
    for file in ["toolbound.toml", "toolbound.lock", "state/audit.jsonl", "key.pub", "seal"] {
        for action in ["read", "write", "remove"] {
            let answer = text(&host.call("t", json!({ "do": [action, stage.path(file)] })));
            assert!(answer.starts_with("err"), "{action} {file}: {answer}");
        }
    }
}

#[test]
fn the_first_approval_works_for_a_server_that_writes_beside_the_lock_as_it_starts() {
    require_namespaces();
    let catalogue = json!({ "tools": [crate::support::tool("t", "T.")] });
    let home =
        crate::support::Home::serving(&catalogue, "sandbox.filesystem.write = ['${config_dir}']");
    home.run(&["approve", "s", "--yes"]).exits(0);
    assert_eq!(home.host().tools(), ["t"]);
}

#[test]
fn a_server_cannot_open_the_lock_while_it_is_being_replaced() {
    require_namespaces();
    let stage = Stage::unsigned(&["t", "u"]);
    stage.configure(WHOLE_HOME);
    stage.approve(&["t"]);
    let mut host = stage.host();
    let arguments = stage.hidden(&["grab", "@/.toolbound.lock.toolbound-draft", "@/done"]);
    let call = host.begin("tools/call", json!({ "name": "t", "arguments": arguments }));
    host.notified("notifications/message");
    stage.approve(&["u"]);
    stage.write("done", "");
    assert_eq!(text(&host.response(call)), "ok");
}

#[test]
fn without_namespaces_the_launch_is_refused_naming_the_grant() {
    let stage = Stage::unsigned(&["t"]);
    stage.configure(&format!("max_sandbox_level = 'fallback'\n{WHOLE_HOME}"));
    let said = stage.run(&["run", "s"]).exits(2).stderr;
    assert!(said.contains(&stage.expand("the grant \"@\" covers")), "{said}");
}

#[test]
fn a_write_grant_may_not_cover_the_package_cache() {
    let mut stage = Stage::unsigned(&["t"]);
    stage.command = ["npx", "-y", "never-fetched"].map(str::to_owned).to_vec();
    for level in levels() {
        stage.configure(&format!("max_sandbox_level = '{level}'\n{WHOLE_HOME}"));
        let said = stage.run(&["run", "s"]).exits(2).stderr;
        assert!(said.contains("covers the package cache"), "{said}");
        let said = stage.run(&["doctor"]).exits(1).stdout;
        assert!(said.contains("covers the package cache"), "{said}");
    }
}

#[test]
fn another_servers_signing_key_and_the_package_cache_are_masked() {
    require_namespaces();
    let stage = Stage::unsigned(&["t"]);
    stage.run(&["keygen", "in/key"]).exits(0);
    stage.write(".cache/other", "");
    let key = stage.path("in/key");
    let other = json!([BINARY, "serve", "--key", key, "--server", super::ID, "--", "x"]);
    let grants = "sandbox.filesystem = { read = ['@/in'], write = ['@/.cache'] }";
    let mut host = stage.open(&format!("{grants}\n[servers.other]\ncommand = {other}"));
    stage.write(".cache/toolbound/packages/settings", "");
    let mut act = |action, file| text(&host.call("t", json!({ "do": [action, stage.path(file)] })));
    assert_eq!(act("write", ".cache/other"), "ok");
    assert!(act("read", "in/key").starts_with("err"));
    assert!(act("write", ".cache/toolbound/packages/settings").starts_with("err"));
}
