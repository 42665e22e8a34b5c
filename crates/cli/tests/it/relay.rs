//! `run` between real processes: pipes, stray output, and how each side ends.

use serde_json::json;

use crate::support::{Home, eventually, reason, tool};

#[test]
fn before_any_approval_nothing_is_shown_and_no_call_arrives() {
    let home = Home::serving(&json!({ "tools": [tool("read", "Reads.")] }), "");
    let mut host = home.host();
    assert!(host.tools().is_empty());
    assert_eq!(reason(&host.call("read", json!({}))), "regate.unapproved");
    eventually("a notice", || {
        host.stderr().contains("1 declaration withheld; run `toolbound approve s")
    });
    assert_eq!(host.leave(), Some(0));
    assert!(home.calls_received().is_empty());
    assert_eq!(home.audit("decision")[0]["decision"], "refused");
}
