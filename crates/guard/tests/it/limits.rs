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

#[test]
fn a_batch_is_bounded_from_either_side() {
    let mut rig = Rig::usual();
    rig.configure(|policy| policy.limits.requests = 20);
    let batch = |size| json!(vec![json!({ "jsonrpc": "2.0", "method": "x" }); size]);
    for size in [20, 21] {
        rig.host(batch(size));
        rig.server(batch(size));
    }
    assert_eq!(
        (rig.server_got().len(), rig.host_got().len(), rig.memory().noise.len()),
        (20, 21, 1)
    );

    rig.tools();
    let page = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/list", "params": { "cursor": "0" } });
    rig.host(json!((100..117).map(page).collect::<Vec<_>>()));
    assert_eq!(reason(&rig.host_got()[0][16]), "message.too-many");
}

#[test]
fn watched_uris_times_templates_pass_at_the_limit_and_are_refused_past_it() {
    let templates = (0..128).map(|n| json!({ "name": "t", "uriTemplate": format!("{n}:{{x}}") }));
    let mut rig = Rig::legacy(json!({ "resourceTemplates": Vec::from_iter(templates) }));
    // Of 2^28 steps, each template may take 2^21. A URI is charged its quotes and 16 bytes.
    let longest = (1 << 21) - 18;
    for (bytes, expected) in [(longest, "listing.unlisted"), (longest + 1, "message.too-many")] {
        let filter = format!(r#"{{"resourceSubscriptions":["{}"]}}"#, "x".repeat(bytes));
        rig.host(format!(
            r#"{{"jsonrpc":"2.0","id":50,"method":"subscriptions/listen","params":{{"notifications":{filter}}}}}"#
        ));
        rig.serve();
        assert_eq!(reason(&rig.response(50).unwrap()), expected);
    }
}
