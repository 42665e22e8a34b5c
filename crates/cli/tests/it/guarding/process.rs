//! The server's process: how it starts, and that it never outlives the guard.

use std::process::Command;

use serde_json::json;

use super::scripted;
use crate::support::{Home, Host, eventually, reason};

fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    !state.trim_ascii().is_empty() && !state.trim_ascii().starts_with(b"Z")
}

#[test]
fn the_whole_process_tree_ends_however_the_guard_does() {
    let signals = if cfg!(target_os = "linux") { &["", "TERM", "KILL"][..] } else { &["", "TERM"] };
    for signal in signals {
        let home = scripted("trap '' TERM; sleep 600 & echo $$ $! >pids; wait");
        let mut host = Host::start(home.command(&["run", "s"]));
        eventually("the server starts", || home.read("pids").ends_with('\n'));
        let pids = home.read("pids");
        assert!(pids.split_whitespace().all(is_running));
        if signal.is_empty() {
            assert_eq!(host.leave(), Some(0));
        } else {
            let kill = format!("kill -{signal} {}", host.child.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        }
        eventually("the server and its child end", || !pids.split_whitespace().any(is_running));
    }
}

#[test]
fn the_environment_is_inherited_and_the_config_adds_to_it() {
    let home = Home::new();
    home.write("work/.keep", "");
    home.write(
        "toolbound.toml",
        r#"
        absent_provenance = "originate"
        [servers.s]
        command = ["sh", "-c", 'echo "$HOME|${INHERITED}|$ADDED|$PWD|$0" >"$HOME/seen"', "~/x"]
        env = { ADDED = "<${env:INHERITED}>" }
        cwd = "${config_dir}/work"
        "#,
    );
    let mut command = home.command(&["run", "s"]);
    command.env("INHERITED", "a ${config_dir}");
    let _host = Host::start(command);
    eventually("the server runs", || home.read("seen").ends_with('\n'));
    let root = home.path("seen").parent().unwrap().display().to_string();
    assert_eq!(
        home.read("seen"),
        format!("{root}|a ${{config_dir}}|<a ${{config_dir}}>|{root}/work|{root}/x\n")
    );
}

#[test]
fn when_the_server_dies_each_pending_request_gets_an_error() {
    let home = scripted(
        "read a; read b; printf '{\"jsonrpc\":\"2.0\",\"id\":1,\"res'; echo 'out of memory' >&2; exit 3",
    );
    let mut host = Host::start(home.command(&["run", "s"]));
    let ids = [host.begin("ping", json!({})), host.begin("tools/call", json!({ "name": "read" }))];
    for id in ids {
        let response = host.response(id);
        assert_eq!(response["error"]["code"], -32603, "{}", reason(&response));
    }
    assert_eq!(host.leave(), Some(2));
    eventually("the cause", || {
        host.stderr().contains("out of memory") && host.stderr().contains("exit status: 3")
    });
    assert!(home.audit("stop")[0]["detail"].as_str().unwrap().contains("exit status: 3"));
}

#[test]
fn a_missing_program_is_named() {
    let home = Home::new();
    home.run(&["add", "s", "--", "no-such-program"]).exits(0);
    let ran = home.run(&["run", "s"]).exits(2);
    assert!(ran.stderr.contains("no-such-program") && ran.stdout.is_empty(), "{ran:?}");
}

/// The npm launcher passes on a Ctrl-C that the terminal has already sent.
#[test]
fn a_second_interrupt_does_not_cut_the_shutdown_short() {
    let wait = "until [ -e go ]; do sleep .05; done";
    let home =
        scripted(&format!("trap '' TERM; echo >started; cat >/dev/null; echo >closed; {wait}"));
    let mut host = Host::start(home.command(&["run", "s"]));
    for stage in ["started", "closed"] {
        eventually(stage, || home.path(stage).exists());
        rustix::process::kill_process(host.pid(), rustix::process::Signal::INT).unwrap();
    }
    home.write("go", "");
    assert_eq!(host.leave(), Some(0), "{}", host.stderr());
}
