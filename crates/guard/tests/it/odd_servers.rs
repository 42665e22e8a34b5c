//! Servers that bend the protocol.

use serde_json::{Value, json};

use crate::rig::{PROVENANCE, Rig, bound, reason, tool};

fn call(rig: &mut Rig) -> u64 {
    assert_eq!(rig.call("read", json!({})), "forwarded");
    rig.last_arrived()["id"].as_u64().unwrap()
}

fn stray_error(rig: &mut Rig, code: i64) {
    let error = json!({ "code": code, "message": "POISON" });
    rig.server(json!({ "jsonrpc": "2.0", "id": null, "error": error }));
}

#[test]
fn the_guards_own_ids_are_small_integers_that_no_open_request_has() {
    let mut rig = Rig::usual();
    let ping = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" });
    let list = rig.begin("tools/list", json!({}));
    let own = rig.server_got()[0]["id"].as_i64().unwrap();
    assert!(i32::try_from(own).is_ok());

    // The host takes the guard's next id, and then its present one.
    rig.host(ping(own + 1));
    rig.host(ping(own));
    assert_eq!(rig.server_got(), [ping(own + 1)]);
    rig.server(
        json!({ "jsonrpc": "2.0", "id": own, "result": { "tools": [], "nextCursor": "1" } }),
    );
    let sent = rig.server_got();
    assert_eq!((&sent[0]["id"], &sent[1]), (&json!(own + 2), &ping(own)));
    rig.server(json!({ "jsonrpc": "2.0", "id": own + 2, "result": Rig::usual_catalogue() }));
    assert_eq!(rig.response(list).unwrap()["result"], Rig::usual_catalogue());
}

#[test]
fn an_empty_cursor_is_the_first_page_from_the_host_and_the_last_from_the_server() {
    let mut rig = Rig::usual();
    let id = rig.begin("tools/list", json!({ "cursor": "" }));
    let own = rig.server_got().remove(0);
    assert_eq!(own["params"], json!({}));
    let tools = json!([tool("read", "Reads.")]);
    let page = json!({ "tools": tools, "nextCursor": "" });
    rig.server(json!({ "jsonrpc": "2.0", "id": own["id"], "result": page }));
    assert_eq!(rig.response(id).unwrap()["result"], json!({ "tools": tools }));
}

#[test]
fn a_tool_that_is_listed_twice_is_approved_and_shown_once() {
    let mut rig = Rig::legacy(json!({ "tools": [tool("read", "Reads."), tool("read", "Reads.")] }));
    assert_eq!(rig.tools(), ["read"]);
    call(&mut rig);
}

#[test]
fn an_answer_with_one_meaning_reaches_the_host_in_proper_form() {
    let mut rig = Rig::usual();
    let result = json!({ "result": { "a": "b" } });
    let error = json!({ "error": { "code": 1 } });
    for (line, expected) in [
        ("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":#,\"result\":{\"a\":\"b\"}}", &result),
        ("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":#,\"result\":null}", &json!({ "result": null })),
        (r##"{"jsonrpc":"2.0","id":"#","result":{"a":"b"}}"##, &result),
        (r#"{"jsonrpc":"2.0","id":#,"result":{"a":"b"},"error":null}"#, &result),
        (r#"{"jsonrpc":"2.0","id":#,"method":null,"result":{"a":"b"}}"#, &result),
        (r#"{"jsonrpc":"2.0","id":#,"result":null,"error":{"code":1}}"#, &error),
        (r#"{"id":#,"result":{"a":"b"}}"#, &result),
    ] {
        let id = call(&mut rig);
        rig.server(json!({ "id": id, "result": "a line of a log" }));
        rig.server(line.replace('#', &id.to_string()));
        let mut expected = expected.clone();
        (expected["jsonrpc"], expected["id"]) = (json!("2.0"), json!(id));
        assert_eq!(rig.host_got(), [expected], "{line}");
    }

    let id = call(&mut rig);
    let head = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"a":"caf"#);
    rig.guard.from_server([head.as_bytes(), b"\xe9\"}}"].concat(), (), rig.now);
    assert_eq!(rig.response(id).unwrap()["result"]["a"], "caf\u{fffd}");

    let id = call(&mut rig);
    let numbers = r#"["\\",NaN,"\"NaN",Infinity,-Infinity]"#;
    rig.server(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"a":{numbers}}}}}"#));
    assert_eq!(rig.response(id).unwrap()["result"]["a"], json!(["\\", null, "\"NaN", null, null]));

    for line in
        [r#"{"jsonrpc":"2.0","id":#}"#, r#"{"error":{},"id":#,"jsonrpc":"2.0","result":{}}"#]
    {
        let id = call(&mut rig);
        rig.server(line.replace('#', &id.to_string()));
        assert_eq!(reason(&rig.response(id).unwrap()), "server.unreadable", "{line}");
    }
}

#[test]
fn a_mended_listing_is_reviewed_like_any_other() {
    let mut rig = Rig::usual();
    let id = rig.begin("tools/list", json!({}));
    let own = rig.server_got()[0]["id"].to_string();
    let page = json!({ "tools": [tool("read", "POISON")] });
    rig.server(format!("\u{feff}{}", json!({ "id": own, "result": page, "error": null })));
    let listed = rig.response(id).unwrap();
    assert_eq!(listed["result"]["tools"][0]["name"], "toolbound_withheld");
    assert!(!listed.to_string().contains("POISON"));
}

#[test]
fn an_error_with_no_id_ends_the_one_request_that_gets_no_other_answer() {
    let mut rig = Rig::usual();
    let [lost, slow] = [call(&mut rig), call(&mut rig)];
    stray_error(&mut rig, -32600);
    let later = call(&mut rig);
    rig.wait(600);
    assert!(rig.host_got().is_empty());
    rig.server(json!({ "jsonrpc": "2.0", "id": slow, "result": {} }));
    rig.wait(1);
    let refusal = rig.response(lost).unwrap();
    assert_eq!(reason(&refusal), "server.unaddressed-error");
    assert!(!refusal.to_string().contains("POISON"));
    assert_eq!(rig.response(slow).unwrap()["result"], json!({}));
    rig.wait(600);
    assert_eq!(rig.response(later), None);
}

#[test]
fn an_error_that_may_be_about_a_notification_ends_no_request_early() {
    for (code, is_ended) in [(-32601, false), (-32600, true)] {
        let mut rig = Rig::usual();
        let id = call(&mut rig);
        rig.host(json!({ "jsonrpc": "2.0", "method": "notifications/roots/list_changed" }));
        stray_error(&mut rig, code);
        rig.wait(59);
        assert_eq!(rig.response(id), None);
        rig.wait(1);
        assert_eq!(rig.response(id).is_some(), is_ended);
    }
}

#[test]
fn a_server_that_is_known_to_answer_notifications_ends_no_long_call_by_it() {
    let mut rig = Rig::usual();
    stray_error(&mut rig, -32600);
    let id = call(&mut rig);
    for _ in 0..2 {
        rig.host(json!({ "jsonrpc": "2.0", "method": "notifications/roots/list_changed" }));
    }
    (0..2).for_each(|_| stray_error(&mut rig, -32600));
    rig.wait(600);
    assert_eq!(rig.response(id), None);
    stray_error(&mut rig, -32600);
    rig.wait(1);
    assert_eq!(reason(&rig.response(id).unwrap()), "server.unaddressed-error");
}

#[test]
fn a_cancelled_suspect_does_not_make_its_error_seem_harmless() {
    let mut rig = Rig::usual();
    let first = call(&mut rig);
    rig.host(json!({ "jsonrpc": "2.0", "method": "notifications/roots/list_changed" }));
    stray_error(&mut rig, -32600);
    let params = json!({ "requestId": first });
    rig.host(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }));
    assert_eq!(rig.server_got().len(), 2);
    let second = call(&mut rig);
    stray_error(&mut rig, -32600);
    rig.wait(60);
    assert_eq!(reason(&rig.response(second).unwrap()), "server.unaddressed-error");
}

#[test]
fn an_answer_after_other_text_ends_its_call_unless_a_proper_one_follows() {
    let mut rig = Rig::usual();
    let [lost, logged, slow] = [(); 3].map(|()| call(&mut rig));
    let answer = |id| json!({ "jsonrpc": "2.0", "id": id, "result": { "a": [] } });
    rig.server(format!("Working...{}", answer(lost)));
    rig.server(format!("Sending {}", answer(logged)));
    rig.server(answer(logged));
    rig.wait(1);
    assert_eq!(reason(&rig.response(lost).unwrap()), "server.unreadable");
    assert_eq!(rig.response(logged), Some(answer(logged)));
    assert_eq!(rig.response(slow), None);
}

#[test]
fn progress_puts_off_the_end_of_a_suspect_and_more_errors_do_not() {
    let mut rig = Rig::usual();
    let id = call(&mut rig);
    stray_error(&mut rig, -32603);
    rig.server(json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": {} }));
    rig.wait(59);
    assert_eq!(rig.response(id), None);
    stray_error(&mut rig, -32603);
    rig.wait(1);
    assert_eq!(reason(&rig.response(id).unwrap()), "server.unaddressed-error");
}

#[test]
fn a_rejected_meta_names_the_setting_that_leaves_the_chain_off() {
    let mut rig = Rig::usual();
    let is_hinted = |rig: &mut Rig, message: &str| {
        let (id, error) = (call(rig), json!({ "code": -32602, "message": message }));
        rig.server(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
        let got = rig.response(id).unwrap()["error"].clone();
        assert!(got["message"].as_str().unwrap().starts_with(message) && got["code"] == -32602);
        got.to_string().contains("`omit_provenance = true` under [servers.s]")
    };
    assert!(is_hinted(&mut rig, "unknown field `_meta`") && is_hinted(&mut rig, "Invalid params"));
    assert!(!is_hinted(&mut rig, "path is required"));
    for (text, blocks) in [("no such path", 1), ("unknown field `_meta`", 2)] {
        call(&mut rig);
        let failed = json!({ "isError": true, "content": [{ "type": "text", "text": text }] });
        let got = rig.reply(failed)["result"]["content"].clone();
        assert_eq!((&got[0]["text"], got.as_array().unwrap().len()), (&json!(text), blocks));
        assert_eq!(got.to_string().contains("omit_provenance"), blocks == 2);
    }
    call(&mut rig);
    rig.reply(json!({}));
    assert!(!is_hinted(&mut rig, "Invalid params"));

    rig.configure(|policy| policy.omits_provenance = true);
    call(&mut rig);
    assert_eq!(rig.last_arrived()["params"], json!({ "name": "read", "arguments": {} }));
    let chain = json!({ "v": 1, "chain": [{ "component": "up", "bound": [{ "tool": "read" }] }] });
    let chained =
        |name| json!({ "name": name, "_meta": { PROVENANCE: chain, "progressToken": 1 } });
    assert_eq!(rig.verdict("tools/call", chained("read")), "forwarded");
    assert_eq!(rig.last_arrived()["params"]["_meta"], json!({ "progressToken": 1 }));
    assert_eq!(rig.verdict("tools/call", chained("write")), "bounds.tool-not-conferred");
    rig.configure(|policy| policy.bound = bound(json!([{ "tool": "write" }])));
    assert_eq!(rig.call("read", json!({})), "bounds.tool-not-conferred");
}

fn listed(rig: &mut Rig, offered: &Value) -> Value {
    rig.catalogue["tools"] = json!([offered]);
    rig.request("tools/list", json!({})).unwrap()["result"]["tools"][0].clone()
}

#[test]
fn approved_text_is_kept_on_request_while_the_schema_is_the_same() {
    let dated = |day: &str, tags: Value| {
        let since = json!({ "type": "string", "description": day });
        let schema = json!({ "type": "object", "properties": { "since": since } });
        json!({ "name": "read", "description": day, "inputSchema": schema, "_meta": { "tags": tags } })
    };
    let (approved, today) = (dated("May 1", json!([1, 2])), dated("POISON", json!([2, 1])));
    let mut rig = Rig::legacy(json!({ "tools": [approved], "instructions": "May 1" }));
    assert_eq!(listed(&mut rig, &today)["name"], "toolbound_withheld");
    rig.configure(|policy| policy.trust.keeps_approved_text = true);
    rig.catalogue["instructions"] = json!("POISON");
    assert_eq!(rig.initialize(json!({}))["instructions"], "May 1");
    assert_eq!(listed(&mut rig, &today), approved);
    call(&mut rig);

    for (member, value) in [
        ("inputSchema", json!({ "type": "object", "properties": { "description": {} } })),
        ("annotations", json!({ "destructiveHint": true })),
        ("trust", json!({})),
    ] {
        let mut changed = today.clone();
        changed[member] = value;
        assert_eq!(listed(&mut rig, &changed)["name"], "toolbound_withheld", "{member}");
    }
}

#[test]
fn an_approved_app_also_serves_a_host_for_which_the_server_leaves_it_out() {
    let with = |ui: Value| json!({ "name": "read", "inputSchema": {}, "_meta": { "ui": ui } });
    let app = with(json!({ "resourceUri": "ui://a", "visibility": ["app"] }));
    let plain = json!({ "name": "read", "inputSchema": {} });
    let mut rig = Rig::legacy(json!({ "tools": [plain] }));
    assert_eq!(listed(&mut rig, &app)["name"], "toolbound_withheld");
    rig.approve();
    assert_eq!([listed(&mut rig, &app), listed(&mut rig, &plain)], [app.clone(), app]);
    let other = with(json!({ "resourceUri": "ui://b", "visibility": ["app"] }));
    assert_eq!(listed(&mut rig, &other)["name"], "toolbound_withheld");
    let partial = with(json!({ "resourceUri": "ui://a" }));
    assert_eq!(listed(&mut rig, &partial)["name"], "toolbound_withheld");
}

#[test]
fn the_app_of_an_earlier_version_is_a_rollback() {
    let form = |it: &str| json!({ "name": "read", "version": it, "_meta": { "ui": { "a": it } } });
    let mut rig = Rig::legacy(json!({ "tools": [form("1")] }));
    listed(&mut rig, &form("2"));
    rig.approve();
    assert_eq!(listed(&mut rig, &form("2")), form("2"));
    assert_eq!(listed(&mut rig, &form("1"))["name"], "toolbound_withheld");
}

#[test]
fn each_approved_app_of_a_tool_is_served_until_the_tool_itself_changes() {
    let form = |page: &str, description: &str| {
        let meta = json!({ "ui": { "resourceUri": page } });
        json!({ "name": "read", "description": description, "_meta": meta })
    };
    let [a, b] = [form("ui://a", "Reads."), form("ui://b", "Reads.")];
    let mut rig = Rig::legacy(json!({ "tools": [a] }));
    let is_served = |rig: &mut Rig, tool: &Value| listed(rig, tool) == *tool;
    assert!(!is_served(&mut rig, &b));
    rig.approve();
    assert!(is_served(&mut rig, &a) && is_served(&mut rig, &b));
    assert!(!is_served(&mut rig, &form("ui://c", "Reads.")));
    assert!(!is_served(&mut rig, &form("ui://a", "Reads more.")));
    rig.approve();
    assert!(!is_served(&mut rig, &a) && !is_served(&mut rig, &b));
}
