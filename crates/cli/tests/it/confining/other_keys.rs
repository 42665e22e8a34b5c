//! The keys of a config's other servers are hidden from a confined one, or it does not start.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolbound_config::Environment as _;
use toolbound_deployment::config::ThisMachine;
use toolbound_runtime::{Deployment, Options, Service, Stderr};
use toolbound_transport::{Incoming, Link};

use super::{ID, Level, Stage, levels, require_namespaces, text};
use crate::support::{BINARY, eventually, finish};

const READS_IN: &str = "sandbox.filesystem.read = ['@/in']";
const UNSET: &str = "${env:TOOLBOUND_TEST_UNSET}";

/// An approved server `s` that may read the folder in which `other` keeps its key.
fn beside(other: &str) -> Stage {
    let stage = Stage::unsigned(&["t"]);
    stage.run(&["keygen", "in/key"]).exits(0);
    stage.configure(READS_IN);
    stage.approve(&[]);
    stage.configure(&format!("{READS_IN}\n[servers.other]\n{other}"));
    stage
}

fn serve(key: &str, rest: &[&str]) -> String {
    format!("command = {}", json!([&[BINARY, "serve", "--key", key, "--id", ID], rest].concat()))
}

/// Has `other` wrapped from a VS Code entry with this key, and a token that only the host can fill in.
fn wrapped(key: &str) -> Stage {
    let stage = beside("wrapped = { file = '.vscode/mcp.json', entry = ['servers', 'other'] }");
    let args = ["serve", "--key", key, "--id", ID, "--", "x", "${input:token}"];
    let entry = json!({ "command": BINARY, "args": args, "env": { "TOKEN": "${input:token}" } });
    stage.write(".vscode/mcp.json", json!({ "servers": { "other": entry } }).to_string());
    stage
}

fn reading(stage: &Stage, file: &str) -> Value {
    json!({ "do": ["read", stage.path(file)] })
}

/// Only namespaces can mask a file. Without them, a grant that covers one is refused.
#[track_caller]
fn assert_hidden(stage: &Stage) {
    if !levels().contains(&Level::Namespaces) {
        let said = stage.run(&["run", "s"]).exits(2).stderr;
        return assert!(said.contains("sandbox.protected-exposed"), "{said}");
    }
    let mut host = stage.host();
    assert!(text(&host.call("t", reading(stage, "in/file"))).starts_with("ok"));
    assert!(text(&host.call("t", reading(stage, "in/key"))).starts_with("err"));
}

#[test]
fn a_fault_elsewhere_in_the_other_server_leaves_its_key_hidden() {
    for other in [
        format!("{}\nenv.TOKEN = '{UNSET}'", serve("@/in/key", &["--", "x"])),
        format!("{}\ncwd = '{UNSET}'", serve("@/in/key", &["--", "x"])),
        serve("@/in/key", &["--publisher", UNSET, "--", "x", UNSET]),
        serve("@/in/key", &["--url", UNSET]),
        format!("command = ['{UNSET}']\nseals.key = 'in/key'"),
        "command = ['x']\n[listen]\ntls_key = 'in/key'".to_owned(),
    ] {
        assert_hidden(&beside(&other));
    }
    assert_hidden(&wrapped("${userHome}/in/key"));
}

#[test]
fn a_key_whose_path_is_not_known_stops_only_a_confined_launch() {
    for (other, cause) in [
        (serve(UNSET, &["--", "x"]), "TOOLBOUND_TEST_UNSET is unset"),
        (format!("command = ['x']\nseals.key = '{UNSET}'"), "TOOLBOUND_TEST_UNSET is unset"),
        (serve("@/in/key", &["--second-key", "k", "--", "x"]), "does not take --second-key"),
    ] {
        let stage = beside(&other);
        let said = stage.run(&["run", "s"]).exits(2).stderr;
        assert!(said.contains(cause) && said.contains("no sandbox can hide"), "{said}");
        assert!(stage.run(&["doctor"]).exits(1).stdout.contains("no sandbox can hide"));
        stage.run(&["log"]).exits(0);

        stage.configure(&format!("[servers.other]\n{other}"));
        assert_eq!(stage.host().tools(), ["t"]);
    }
}

#[test]
fn a_hosts_entry_is_read_for_keys_unless_it_is_gone() {
    let stage = wrapped("${input:key}");
    let said = stage.run(&["run", "s"]).exits(2).stderr;
    assert!(said.contains("only its host can fill in ${input:key}"), "{said}");
    stage.write(".vscode/mcp.json", r#"{"servers": {"other": {"args": ["serve", "#);
    let said = stage.run(&["run", "s"]).exits(2).stderr;
    assert!(said.contains("no sandbox can hide") && said.contains("mcp.json"), "{said}");

    stage.write(".vscode/mcp.json", r#"{"servers": {"other": {"command": "x" "args": []}}}"#);
    assert_eq!(stage.host().tools(), ["t"]);
    stage.write(".vscode/mcp.json", "{\"servers\": {}}");
    assert_eq!(stage.host().tools(), ["t"]);
    std::fs::remove_file(stage.path(".vscode/mcp.json")).unwrap();
    assert_eq!(stage.host().tools(), ["t"]);
}

#[test]
fn a_package_cache_that_cannot_be_found_stops_a_server_that_may_write() {
    let stage = Stage::unsigned(&["t"]);
    let approve = |settings| {
        stage.configure(settings);
        let mut command = stage.command(&["approve", "s", "--yes"]);
        command.env("HOME", "relative").env_remove("XDG_CACHE_HOME");
        finish(command, b"")
    };
    approve(READS_IN).exits(0);
    let said = approve("sandbox.filesystem.write = ['@/out']").exits(2).stderr;
    assert!(said.contains("cannot find the package cache: set HOME or"), "{said}");
}

#[test]
fn a_running_guard_keeps_its_process_and_its_masks_while_a_hosts_file_is_broken() {
    require_namespaces();
    for broken in [r#"{"servers": {"other": {"args": ["serve", "#, r#"{"servers": {"#] {
        let stage = wrapped("${userHome}/in/key");
        let mut host = stage.host();
        assert_eq!(host.tools(), ["t"]);
        stage.write(".vscode/mcp.json", broken);
        stage.write("toolbound.lock", stage.read("toolbound.lock") + "\n");
        eventually("it reloads", || !stage.audit("reload").is_empty());
        assert_eq!(host.tools(), ["t"]);
        assert!(text(&host.call("t", reading(&stage, "in/key"))).starts_with("err"));
        assert_eq!(stage.audit("sandbox").len(), 1);
    }
}

#[test]
fn a_key_behind_a_bar_of_this_users_own_is_not_taken_for_missing() {
    let stage = Stage::unsigned(&["t"]);
    // Unlike a folder's mode, a link to itself bars root too.
    std::os::unix::fs::symlink("loop", stage.path("in/loop")).unwrap();
    let is_missing = |file| ThisMachine.is_missing(&stage.path(file));
    assert_eq!(["in/file", "in/gone", "in/loop/key"].map(is_missing), [false, true, false]);
}

/// Reads each file through a guard in this process, which is not called `toolbound`.
fn read_through_library(stage: &Stage, files: &[&str]) -> Result<Vec<String>, String> {
    let mut options = Options::default();
    options.config = Some(stage.path("toolbound.toml"));
    options.state_dir = Some(stage.path("state"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let service = Service::start(Deployment::open(options).unwrap(), "s", Arc::new(Stderr));
        let (service, (mut host, to_guard)) = (service.unwrap(), Link::pair());
        let talk = async move {
            let client = json!({ "name": "test", "version": "1" });
            let hello =
                json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
            let calls = files.iter().map(|file| json!({ "name": "t", "arguments": reading(stage, file) }));
            let requests = [("initialize", hello)].into_iter().chain(calls.map(|it| ("tools/call", it)));
            let mut answers = Vec::new();
            for (id, (method, params)) in requests.enumerate() {
                let send = |message: Value| host.tx.send(message.to_string().into_bytes()).is_ok();
                if id == 1 {
                    send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
                }
                send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
                while let Incoming::Message(message) = host.rx.recv().await {
                    let message: Value = serde_json::from_slice(message.bytes()).unwrap();
                    if message["id"] == id {
                        answers.push(message);
                        break;
                    }
                }
            }
            answers.iter().skip(1).map(text).collect()
        };
        let both = async { tokio::join!(service.guard(to_guard, std::future::pending()), talk) };
        let (ended, answers) = tokio::time::timeout(Duration::from_secs(60), both).await.unwrap();
        ended.map(|_| answers).map_err(|error| error.to_string())
    })
}

#[track_caller]
fn assert_hidden_by_library(stage: &Stage) {
    let answers = read_through_library(stage, &["in/file", "in/key"]);
    if !levels().contains(&Level::Namespaces) {
        return assert!(answers.unwrap_err().contains("sandbox.protected-exposed"));
    }
    let answers = answers.unwrap();
    assert!(answers[0].starts_with("ok") && answers[1].starts_with("err"), "{answers:?}");
}

#[test]
fn a_library_user_gets_the_same_protection() {
    assert_hidden_by_library(&beside(&serve("@/in/key", &["--", "x", UNSET])));
    let refusal = read_through_library(&beside(&serve(UNSET, &["--", "x"])), &[]).unwrap_err();
    assert!(refusal.contains("no sandbox can hide"), "{refusal}");
}

#[test]
fn a_library_user_serves_on_behalf_of_its_own_server() {
    let mut stage = Stage::unsigned(&["t"]);
    stage.run(&["keygen", "in/key"]).exits(0);
    stage.write("labels.toml", stage.expand("[tools.t.capabilities]\nfilesystem.read = ['@/in']"));
    let signing = ["--key", "@/in/key", "--labels", "@/labels.toml", "--state-file", "@/served"];
    let identity = ["--id", ID, "--publisher", super::PUBLISHER, "--"];
    let words = [&[BINARY, "serve"][..], &signing, &identity].concat();
    let words: Vec<_> = words.iter().map(|word| stage.expand(word)).collect();
    stage.command.splice(..0, words);
    stage.configure(&format!("id = '{ID}'"));
    stage.approve(&[]);
    assert_hidden_by_library(&stage);
}
