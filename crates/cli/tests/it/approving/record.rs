//! What `approve` leaves in the audit log.

use serde_json::json;

use crate::support::{Home, tool};

#[test]
fn each_change_to_the_lock_is_logged_and_nothing_else_is() {
    let home = Home::serving(&json!({ "tools": [tool("a", "A."), tool("b", "B.")] }), "");
    home.run(&["approve"]).exits(1);
    home.run(&["approve", "s", "a", "--yes"]).exits(0);
    home.run(&["approve", "s", "a", "--yes"]).exits(0);
    let [record] = &home.audit("approval")[..] else {
        panic!("{}", home.read("state/audit.jsonl"))
    };
    home.write("a.json", tool("a", "A.").to_string());
    let hash = home.run(&["jcs", "a.json", "--digest", "--json"]).json()["digest"].clone();
    let approved = json!([{ "kind": "tool", "name": "a", "hash": hash, "released": false }]);
    assert_eq!((&record["server"], &record["declarations"]), (&json!("s"), &approved));

    home.declare(&json!({ "tools": [tool("b", "B.")] }));
    home.run(&["approve", "--yes", "--prune"]).exits(0);
    let record = &home.audit("approval")[1];
    assert_eq!((&record["approved"], &record["pruned"]), (&json!(1), &json!(1)));
    let doubt = home.run(&["revoke", "--tool", "s/b"]).exits(0).stderr;
    assert!(doubt.contains("no guard has run"), "{doubt}");
}

#[test]
fn nothing_is_approved_while_the_log_cannot_be_written() {
    let home = Home::serving(&json!({ "tools": [tool("a", "A.")] }), "");
    std::fs::create_dir_all(home.path("state/audit.jsonl")).unwrap();
    assert!(home.run(&["approve", "--yes"]).exits(2).stderr.contains("audit.jsonl"));
    assert!(!home.path("toolbound.lock").exists());
}
