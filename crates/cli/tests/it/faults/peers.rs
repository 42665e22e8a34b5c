use std::io::{BufRead as _, BufReader, Write as _};
use std::process::Stdio;

use serde_json::json;

use super::capped_guard;
use crate::support::{Home, Host, eventually, finish, reason, tool};

fn scripted(script: &str, settings: &str) -> Home {
    let home = Home::new();
    let command = json!(["sh", "-c", script]);
    home.write(
        "toolbound.toml",
        format!("absent_provenance = 'originate'\n[servers.s]\ncommand = {command}\n{settings}"),
    );
    home
}

#[test]
fn a_server_that_floods_a_slow_host_waits_and_loses_nothing() {
    const MESSAGES: usize = 3000;
    let home =
        scripted(&format!("touch started; yes \"$(cat line)\" | head -n {MESSAGES}; cat"), "");
    home.write(
        "line",
        json!({ "jsonrpc": "2.0", "method": "x", "params": "x".repeat(30_000) }).to_string(),
    );
    let mut guard =
        capped_guard(&home, 48).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    eventually("the flood starts", || home.path("started").exists());
    std::thread::sleep(std::time::Duration::from_secs(2));
    let mut lines = BufReader::new(guard.stdout.take().unwrap()).lines();
    assert_eq!(lines.by_ref().take(MESSAGES).count(), MESSAGES);
    assert!(guard.wait().unwrap().success());
}

#[test]
fn a_host_that_floods_a_slow_server_waits_and_loses_nothing() {
    const MESSAGES: usize = 4000;
    let home = scripted("sleep 3; wc -l >count", "");
    let line =
        format!("{}\n", json!({ "jsonrpc": "2.0", "method": "x", "params": "x".repeat(30_000) }));
    let mut guard =
        capped_guard(&home, 96).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    (0..MESSAGES).for_each(|_| guard.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap());
    assert!(guard.wait().unwrap().success());
    assert_eq!(home.read("count").trim(), MESSAGES.to_string());
}

#[test]
fn a_line_that_never_ends_is_dropped_in_bounded_memory() {
    let script = r#"read ping; head -c 200000000 /dev/zero; echo; echo '{"jsonrpc":"2.0","id":1,"result":{}}'; cat"#;
    let home = scripted(script, "[limits]\nmessage_bytes = 1_000_000");
    assert_eq!(
        reason(&Host::start(capped_guard(&home, 48)).request("ping", json!({}))),
        "admitted"
    );
    assert_eq!(home.audit("dropped")[0]["reason"], "message.too-large");
}

#[test]
fn a_server_that_stalls_in_mid_list_costs_that_call_alone() {
    let home = scripted(
        r#"read list; printf '{"jsonrpc":"2.0","result":{"tools":['; cat >/dev/null"#,
        "[limits]\nlisting_seconds = 1",
    );
    let mut host = Host::start(home.command(&["run", "s"]));
    assert_eq!(reason(&host.call("read", json!({}))), "listing.timeout");
    assert_eq!(home.audit("decision")[0]["reason"], "listing.timeout");
    assert_eq!(host.leave(), Some(0));
}

#[test]
fn half_a_call_from_a_host_that_died_goes_nowhere() {
    let home = Home::serving(&json!({ "tools": [tool("read", "Reads.")] }), "");
    home.run(&["approve", "s", "--yes"]).exits(0);
    let half = br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":{"path":"/"#;
    finish(home.command(&["run", "s"]), half).exits(0);
    assert!(!home.read("received.jsonl").contains("tools/call"));
    assert_eq!(home.audit("decision")[0]["reason"], "json.syntax");
}
