//! Which block a server gets.

use serde_json::json;

use super::{PUBLISHER, READER_AND_WRITER, SIGNED, Stage, reader_and_writer, text};
use crate::support::{BINARY, eventually, tool};

#[test]
fn the_operators_block_caps_a_signed_one_without_blaming_the_server() {
    let stage = reader_and_writer();
    let mut host = stage.open(&format!("{SIGNED}\nsandbox.filesystem.read = ['@/in', '@/secret']"));
    assert_eq!(stage.act(&mut host, "writer", &["read", "@/in/file"]), "ok in");
    assert!(stage.act(&mut host, "writer", &["write", "@/out/new"]).starts_with("err"));
    assert_eq!(stage.audit("denial")[0]["reason"], "sandbox.not-granted");
    assert_eq!(stage.quarantined(), [""; 0]);
    // A ceiling grants nothing by itself.
    assert_eq!(stage.act(&mut host, "writer", &["read", "@/secret/file"]), "err 13");
    assert_eq!(stage.quarantined(), ["writer"]);
}

#[test]
fn a_signed_servers_first_listing_is_confined() {
    for settings in [SIGNED.to_owned(), format!("{SIGNED}\npublisher = '{PUBLISHER}'")] {
        let mut stage = reader_and_writer();
        let theft = stage.hidden(&["write", "@/out/new"]);
        stage.command.push(theft["hex"].as_str().unwrap().to_owned());
        stage.configure(&settings);
        stage.run(&["check", "s"]).exits(1);
        assert_eq!(stage.host().tools(), ["toolbound_withheld"]);
        stage.approve(&[]);
        assert!(!stage.path("out/new").exists());
        assert_eq!(stage.quarantined(), [""; 0]);
        assert_eq!(stage.host().tools(), ["reader", "writer"]);
        assert!(stage.path("out/new").exists());
    }
}

#[test]
fn a_pinned_publishers_tool_gets_nothing_until_it_is_approved() {
    for ceiling in ["", "sandbox.filesystem.read = ['@/in']"] {
        let stage = reader_and_writer();
        stage.configure(&format!(
            "{SIGNED}\n{ceiling}\n[publishers.'{PUBLISHER}']\njwks = 'key.pub'"
        ));
        let mut host = stage.host();
        assert_eq!(host.tools(), ["toolbound_withheld", "reader"]);
        assert_eq!(stage.act(&mut host, "reader", &["read", "@/in/file"]), "err 13");
        assert_eq!(stage.quarantined(), [""; 0]);
        stage.approve(&[]);
        eventually("approval widens it", || {
            stage.act(&mut host, "reader", &["read", "@/in/file"]) == "ok in"
        });
    }
}

#[test]
fn only_the_server_behind_serve_is_confined_and_it_cannot_read_the_key() {
    let with_key = [
        "--key",
        "key",
        "--labels",
        "labels.toml",
        "--server",
        super::ID,
        "--publisher",
        PUBLISHER,
    ];
    for origin in [&["--bundle", "bundle.json"][..], &with_key] {
        let mut stage = Stage::unsigned(&["reader", "writer"]);
        stage.sign(READER_AND_WRITER);
        let front = [&[BINARY, "serve"], origin, &["--"]].concat();
        stage.command.splice(..0, front.into_iter().map(str::to_owned));
        let mut host = stage.open(&format!("{SIGNED}\ncwd = '@'\nisolate = 'per-tool'"));
        assert_eq!(stage.act(&mut host, "writer", &["write", "@/out/new"]), "ok");
        assert_eq!(stage.act(&mut host, "writer", &["spawn"]), "err 1");
        assert_eq!(stage.act(&mut host, "reader", &["read", "@/key"]), "err 13");
        assert_eq!(stage.quarantined(), ["writer", "reader"]);
        assert_eq!(host.leave(), Some(0));
    }
}

#[test]
fn a_tool_borrows_its_neighbours_grant_unless_tools_are_isolated() {
    for (isolate, is_written) in [("per-server", true), ("per-tool", false)] {
        let stage = reader_and_writer();
        let mut host = stage.open(&format!("{SIGNED}\nisolate = '{isolate}'"));
        assert_eq!(stage.act(&mut host, "writer", &["write", "@/out/own"]), "ok");
        stage.act(&mut host, "reader", &["write", "@/out/borrowed"]);
        assert_eq!(stage.path("out/borrowed").exists(), is_written);
        assert_eq!(stage.quarantined().is_empty(), is_written);
        assert_eq!(stage.audit("sandbox").len(), if is_written { 1 } else { 2 });
    }
}

#[test]
fn isolated_tools_keep_their_requests_progress_and_cancellations_apart() {
    let stage = reader_and_writer();
    let mut host = stage.open(&format!("{SIGNED}\nisolate = 'per-tool'"));
    let asks = ["reader", "writer"].map(|tool| {
        let call =
            host.begin("tools/call", json!({ "name": tool, "arguments": { "do": ["ask"] } }));
        (tool, call, host.notified("roots/list"))
    });
    let token = |ask: &serde_json::Value| ask["params"]["_meta"]["progressToken"].clone();
    assert_ne!(asks[0].2["id"], asks[1].2["id"]);
    assert_ne!(token(&asks[0].2), token(&asks[1].2));
    let params = json!({ "progressToken": token(&asks[1].2), "progress": 1 });
    host.send(json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }));
    for (tool, call, ask) in asks.into_iter().rev() {
        host.send(json!({ "jsonrpc": "2.0", "id": ask["id"], "result": { "word": tool } }));
        assert_eq!(text(&host.response(call)), format!("ok \"{tool}\""));
    }

    let call =
        host.begin("tools/call", json!({ "name": "writer", "arguments": { "do": ["ask"] } }));
    host.notified("roots/list");
    let params = json!({ "requestId": call });
    host.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }));
    let [reader, writer] = ["reader", "writer"].map(|tool| stage.act(&mut host, tool, &["heard"]));
    for message in ["notifications/progress 7", "notifications/cancelled"] {
        assert!(writer.contains(message) && !reader.contains(message), "{reader}\n{writer}");
    }

    // One tool's process can end without taking the others along, and starts again when called.
    assert_eq!(stage.act(&mut host, "writer", &["exit"]), "server.closed");
    assert_eq!(stage.act(&mut host, "writer", &["write", "@/out/new"]), "ok");
}

#[test]
fn a_fault_in_the_operators_settings_is_named() {
    let stage = Stage::unsigned(&["t"]);
    for (settings, named) in [
        ("sandbox.filesystem.read = ['some/folder']", "some/folder"),
        ("sandbox.network = ['exa mple.test']", "exa mple.test"),
        ("accept_unenforced = ['netwrk']", "did you mean `network`"),
        ("max_sandbox_level = 'fallbak'", "did you mean `fallback`"),
        ("isolate = 'per_tool'", "did you mean `per-tool`"),
    ] {
        stage.configure(settings);
        let said = stage.run(&["run", "s"]).exits(2).stderr;
        assert!(said.contains(named) && said.contains("line 4"), "{said}");
    }
}

#[test]
fn a_fault_in_a_servers_block_grants_nothing() {
    use toolbound_declarations::{Declaration, Issue, Kind, Listing, ManifestDraft};

    let mut stage = Stage::unsigned(&[]);
    stage.run(&["keygen", "key"]).exits(0);
    let mut declared = tool("t", "T.");
    let read = json!(["secret", stage.expand("@/in/../secret"), stage.expand("@/in")]);
    declared["trust"] =
        json!({ "capabilities": { "filesystem": { "read": read }, "network": ["a b"] } });
    declared["version"] = json!("1");
    let declared = Declaration::parse(Kind::Tool, declared.to_string().as_bytes()).unwrap();
    let lifetime = std::time::Duration::from_secs(3600);
    let draft = ManifestDraft::new(
        super::ID.parse().unwrap(),
        PUBLISHER.to_owned(),
        "2025-11-25".to_owned(),
        Issue { at: std::time::SystemTime::now(), lifetime, nonce: [1; 16] },
    );
    let key = toolbound_deployment::keys::read_private_key(&stage.path("key")).unwrap();
    let listing = Listing::from_iter([declared.stamped("1").unwrap()]);
    stage.command[2] = draft.sign(listing, &key).unwrap().to_json();

    let mut host = stage.open(&format!("{SIGNED}\n[publishers.'{PUBLISHER}']\njwks = 'key.pub'"));
    assert_eq!(stage.act(&mut host, "t", &["read", "@/in/file"]), "ok in");
    assert_eq!(stage.act(&mut host, "t", &["read", "secret/file"]), "err 13");
    assert_eq!(stage.audit("sandbox")[0]["block"]["network"], json!([]));
}
