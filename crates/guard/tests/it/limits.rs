use serde_json::json;

use crate::rig::{Rig, reason};

#[test]
fn a_message_passes_at_the_size_limit_and_is_refused_past_it() {
    let mut rig = Rig::usual();
    rig.configure(|policy| policy.limits.message_bytes = 500);
    let padded = |message: serde_json::Value, size: usize| format!("{:size$}", message.to_string());
    let ping = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" });
    for (id, size) in [(10, 500), (11, 500), (12, 501)] {
        rig.host(padded(ping(id), size));
    }
    assert_eq!(rig.server_got(), [ping(10), ping(11)]);
    assert_eq!(reason(&rig.response(12).unwrap()), "message.too-large");

    for (id, size) in [(10, 500), (11, 501)] {
        rig.server(padded(json!({ "jsonrpc": "2.0", "id": id, "result": {} }), size));
    }
    assert_eq!(rig.response(10).unwrap()["result"], json!({}));
    assert_eq!(reason(&rig.response(11).unwrap()), "server.unreadable");
}

#[test]
fn nesting_passes_at_the_limit_and_is_refused_past_it() {
    let mut rig = Rig::usual();
    for (id, depth) in [(10, 128), (11, 129)] {
        let params = ["[".repeat(depth - 1), "]".repeat(depth - 1)].concat();
        rig.host(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"x","params":{params}}}"#));
    }
    assert_eq!(rig.memory().to_server.len(), 1);
    assert_eq!(reason(&rig.response(11).unwrap()), "json.too-deep");
}

#[test]
fn open_and_waiting_requests_are_bounded() {
    let mut rig = Rig::usual();
    rig.configure(|policy| policy.limits.requests = 2);
    let ids = [(); 3].map(|()| rig.begin("ping", json!({})));
    assert_eq!(rig.server_got().len(), 2);
    assert_eq!(reason(&rig.response(ids[2]).unwrap()), "message.too-many");
    rig.server(json!({ "jsonrpc": "2.0", "id": ids[0], "result": {} }));

    let ids = [(); 3].map(|()| rig.begin("tools/call", json!({ "name": "read" })));
    assert_eq!(ids.map(|id| rig.response(id).is_some()), [false, false, true]);
}
