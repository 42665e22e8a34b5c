//! A listener whose server is taken out of the config.

use serde_json::json;

use super::{Running, http};
use crate::support::{Home, eventually, tool};

#[test]
fn no_new_session_starts_the_server() {
    let home = Home::serving(&json!({ "tools": [tool("t", "T.")] }), "");
    let gateway = Running::start(home.command(&["run", "s", "--listen", "0"]));
    home.write("toolbound.toml", "absent_provenance = 'originate'");
    let params = json!({ "protocolVersion": "2025-03-26", "capabilities": {} });
    let request = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params });
    let is_greeted =
        || http("POST", gateway.url(), &[], &request.to_string()).body.contains("serverInfo");
    eventually("the edit applies", || !home.audit("reload").is_empty());
    eventually("sessions are refused", || !is_greeted());

    let received = home.read("received.jsonl");
    assert!(!is_greeted());
    assert_eq!(home.read("received.jsonl"), received);
    eventually("the log says why", || {
        home.audit("stop")
            .iter()
            .any(|it| it["detail"].to_string().contains("no longer in the config"))
    });
}
