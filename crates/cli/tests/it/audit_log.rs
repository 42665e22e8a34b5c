//! `log`, over what real guards wrote.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{Home, eventually, reason, tool};

const ORIGINATE: &str = "absent_provenance = 'originate'";

fn home(top: &str, settings: &str) -> Home {
    let home =
        Home::serving(&json!({ "tools": [tool("read", "Reads."), tool("wipe", "Wipes.")] }), "");
    home.configure(&format!("{ORIGINATE}\n{top}"), settings);
    home.run(&["approve", "s", "--yes"]).exits(0);
    home
}

fn names(home: &Home, filters: &[&str]) -> Vec<String> {
    let ran = home.run(&[&["log", "--json", "--event", "decision"], filters].concat()).exits(0);
    let name =
        |line| serde_json::from_str::<Value>(line).unwrap()["name"].as_str().unwrap().to_owned();
    ran.stdout.lines().map(name).collect()
}

#[test]
fn filters_select_records() {
    let home = home("", "allow = [{ tool = 'read' }]");
    let mut host = home.host();
    for tool in ["read", "wipe", "\u{1b}[2J"] {
        host.call(tool, json!({ "path": "hunter2" }));
    }
    host.leave();
    for age in ["1h", "4000d"] {
        assert_eq!(names(&home, &["s", "--since", age]), ["read", "wipe", "\u{1b}[2J"]);
    }
    assert!(names(&home, &["--since", "0s"]).is_empty());
    assert_eq!(names(&home, &["--refused"]), ["wipe", "\u{1b}[2J"]);
    assert_eq!(names(&home, &["--reason", "bounds."]), ["wipe"]);
    assert_eq!(names(&home, &["--tool", "read"]), ["read"]);
    assert_eq!(names(&home, &["-n", "1"]), ["\u{1b}[2J"]);
    assert!(
        names(&home, &["other"]).is_empty() && names(&home, &["--since", "2999-01-01"]).is_empty()
    );
    assert_eq!(home.audit("decision")[1]["hop_component"], "toolbound");
    let shown = home.run(&["log"]).exits(0).stdout;
    assert!(shown.contains("admitted      read(path)") && shown.contains("\\u{1b}[2J"), "{shown}");
    assert!(!shown.contains("hunter2"));
}

#[test]
fn follow_prints_what_is_written_later() {
    let home = home("", "");
    let mut host = home.host();
    let mut command = home.command(&["log", "--follow"]);
    let mut follower =
        command.stdout(File::create(home.path("followed")).unwrap()).spawn().unwrap();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        eventually("the start is shown", || home.read("followed").contains("start"));
        host.call("wipe", json!({}));
        eventually("the call is shown", || home.read("followed").contains("wipe()"));
    }));
    follower.kill().unwrap();
    follower.wait().unwrap();
    outcome.unwrap();
}

#[test]
fn a_damaged_line_is_skipped_and_a_newer_format_refused() {
    let home = Home::new();
    home.write("state/audit.jsonl", "{\"v\":1,\"ev\n{\"v\":1,\"event\":\"start\"}\n");
    let ran = home.run(&["log"]).exits(0);
    assert!(ran.stdout.contains("start") && ran.stderr.contains("1 damaged line"), "{ran:?}");
    home.write("state/audit.jsonl", "{\"v\":2}\n");
    assert!(home.run(&["log"]).exits(2).stderr.contains("newer toolbound"));
}

#[test]
fn drafted_rules_admit_what_was_seen_and_little_else() {
    let home = home("mode = 'audit'\naudit.arguments = true", "allow = []");
    home.run(&["log", "--draft"]).exits(2);
    let seen = [
        json!({ "path": "/srv/acme/a.txt", "as": "text", "also": ["/tmp/x/1", "/tmp/x/2"], "q": "${env:HOME}" }),
        json!({ "path": "/srv/acme/docs/b.txt", "as": "by\"tes\u{202e}\n", "head": 5, "q": "x" }),
    ];
    let mut host = home.host();
    for arguments in &seen {
        host.call("read", arguments.clone());
    }
    host.leave();
    let draft = home.run(&["log", "s", "--draft"]).exits(0).stdout;
    insta::assert_snapshot!(draft);

    home.configure(ORIGINATE, &draft);
    let mut host = home.host();
    for arguments in seen {
        assert!(host.call("read", arguments).get("result").is_some());
    }
    let outside = host.call("read", json!({ "path": "/srv/other", "as": "text" }));
    assert_eq!(reason(&outside), "bounds.argument-outside");
    assert_eq!(host.tools(), ["read"]);
}
