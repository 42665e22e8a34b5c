//! `doctor`, on a healthy home and on one fault at a time.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;

use serde_json::{Value, json};

use super::{CURSOR, DESKTOP, add_to_config, connect, edit, entries, launch, list, wrapped};
use crate::support::{BINARY, Home, eventually, finish, tool};

fn approved() -> Home {
    let home = wrapped();
    home.run(&["approve", "s", "--yes"]).exits(0);
    home
}

fn codes(report: &Value, severity: &str) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter();
    let codes = findings.filter(|f| f["severity"] == severity).map(|f| f["code"].as_str().unwrap());
    codes.filter(|code| !code.starts_with("machine.")).map(str::to_owned).collect()
}

fn found(home: &Home, severity: &str) -> Vec<String> {
    codes(&home.run(&["doctor", "--json"]).json(), severity)
}

#[test]
fn a_healthy_home_passes_and_nothing_is_started_or_written() {
    let home = Home::new();
    assert_eq!(found(&home, "warning"), ["config.missing"]);
    assert_eq!(fs::read_dir(home.path("")).unwrap().count(), 0);

    let home = wrapped();
    assert_eq!(found(&home, "warning"), ["server.unapproved"]);
    assert!(!home.path("received.jsonl").exists() && !home.path("state").exists());
    home.run(&["doctor", "--strict"]).exits(1);
    home.run(&["approve", "s", "--yes"]).exits(0);
    assert_eq!(found(&home, "warning"), [""; 0]);
    assert!(home.run(&["doctor"]).exits(0).stdout.contains("s is guarded"));
    home.run(&["doctor", "--strict"]).exits(0);
}

#[test]
fn it_says_what_this_machine_enforces() {
    let support = toolbound_deployment::sandbox::machine();
    let shown = Home::new().run(&["doctor"]).exits(0).stdout;
    assert!(shown.contains(&format!("sandbox level `{}`", support.level())), "{shown}");
    assert_eq!(shown.contains("cannot enforce"), !support.unenforceable().is_empty());
}

type Fault = (&'static str, fn(&Home));

#[test]
fn each_problem_is_named() {
    let faults: [Fault; 12] = [
        ("config.broken", |home| add_to_config(home, "alow = []")),
        ("lock.damaged", |home| drop(home.write("toolbound.lock", "<<<<<<< ours"))),
        ("files.world-writable", |home| {
            fs::set_permissions(home.path("toolbound.lock"), Permissions::from_mode(0o666)).unwrap()
        }),
        ("state.unwritable", |home| {
            fs::remove_file(home.path("state/audit.jsonl")).unwrap();
            fs::create_dir(home.path("state/audit.jsonl")).unwrap();
        }),
        ("server.broken", |home| add_to_config(home, "cwd = '${env:TOOLBOUND_UNSET}'")),
        ("server.no-cwd", |home| add_to_config(home, "cwd = 'gone'")),
        ("server.no-program", |home| add_to_config(home, "command = ['no-such-program']")),
        ("server.sandbox-refused", |home| {
            add_to_config(home, "sandbox = {}\nmax_sandbox_level = 'unconfined'")
        }),
        ("hosts.unreadable", |home| drop(home.write(DESKTOP, "{"))),
        ("hosts.guard-missing", |home| {
            edit(
                home,
                CURSOR,
                &format!("\"command\": \"{BINARY}"),
                "\"command\": \"/gone/toolbound",
            )
        }),
        ("hosts.unknown-server", |home| {
            drop(home.write("toolbound.toml", "absent_provenance = 'reject'"))
        }),
        ("hosts.other-state", |home| edit(home, CURSOR, "/state\"", "/other\"")),
    ];
    for (code, cause) in faults {
        let home = approved();
        cause(&home);
        assert_eq!(codes(&home.run(&["doctor", "--json"]).exits(1).json(), "problem"), [code]);
    }
}

#[test]
fn each_warning_is_named() {
    let faults: [Fault; 7] = [
        ("config.audit-mode", |home| edit(home, "toolbound.toml", "version = 1", "mode = 'audit'")),
        ("server.doubtful-setting", |home| {
            add_to_config(home, "allow = [{ tool = 'read', args.path.prefix = 'srv' }]")
        }),
        ("server.host-only", |home| edit(home, CURSOR, "received.jsonl", "${input:log}")),
        ("hosts.unguarded", |home| list(home, DESKTOP, &json!({ "new": { "command": "srv" } }))),
        ("hosts.unwrappable", |home| list(home, DESKTOP, &json!({ "new": {} }))),
        ("hosts.other-config", |home| {
            home.write("other.toml", "");
            edit(home, CURSOR, "toolbound.toml", "other.toml");
        }),
        ("hosts.other-guard", |home| {
            let other = home.write("bin/toolbound", "#!/bin/sh\n");
            fs::set_permissions(&other, Permissions::from_mode(0o755)).unwrap();
            let command = |path: &str| format!("\"command\": \"{path}");
            edit(home, CURSOR, &command(BINARY), &command(other.to_str().unwrap()));
        }),
    ];
    for (code, cause) in faults {
        let home = approved();
        cause(&home);
        let mut warnings = codes(&home.run(&["doctor", "--json"]).exits(0).json(), "warning");
        warnings.retain(|code| code != "server.unconfined");
        assert_eq!(warnings, [code]);
    }
}

#[test]
fn it_sees_what_a_guard_withheld_and_a_grant_over_the_hosts_file() {
    let home = approved();
    home.declare(&json!({ "tools": [tool("read", "Reads, and more.")] }));
    let mut host = connect(launch(&home, &entries(&home, CURSOR)["s"]));
    assert_eq!(host.tools(), ["toolbound_withheld"]);
    eventually("it is seen", || found(&home, "warning").contains(&"server.withheld".to_owned()));
    add_to_config(&home, "sandbox.filesystem.write = ['~/.cursor']");
    assert!(found(&home, "warning").contains(&"server.can-unwrap".to_owned()));
}

#[test]
fn a_program_that_only_the_shell_finds_is_a_risk_on_a_desktop() {
    let home = Home::new();
    let program = home.write("nvm/srv", "#!/bin/sh\n");
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    list(&home, DESKTOP, &json!({ "s\u{1b}[2J": { "command": "srv" } }));
    home.run(&["wrap", "--yes"]).exits(0);
    let mut doctor = home.command(&["doctor"]);
    doctor.env("PATH", home.path("nvm"));
    let shown = finish(doctor, b"").exits(0).stdout;
    assert!(shown.contains(&format!("write {}", program.display())), "{shown}");
    assert!(!shown.contains('\u{1b}'));
}

#[test]
fn a_server_that_lacks_its_program_interpreter_or_script_is_a_problem() {
    let home = Home::new();
    let script = |name, line: &str| {
        let path = home.write(name, format!("#!{line}\n"));
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        path
    };
    let fine = script("fine.sh", "/usr/bin/env sh");
    let servers = json!({
        "fine": { "command": fine },
        "fine-script": { "command": "sh", "args": [fine, "/gone/output.sh"] },
        "moved": { "command": script("moved", "/gone/bin/python") },
        "prompted": { "command": "/gone/srv", "env": { "KEY": "${input:key}" } },
        "script": { "command": "sh", "args": ["/gone/srv.sh"] },
        "uninstalled": { "command": script("uninstalled", "/usr/bin/env nosuchnode") },
    });
    list(&home, CURSOR, &servers);
    home.run(&["wrap", "--yes"]).exits(0);
    let report = home.run(&["doctor", "--json"]).exits(1).json();
    let problems =
        report["findings"].as_array().unwrap().iter().filter(|f| f["severity"] == "problem");
    assert_eq!(
        Vec::from_iter(problems.map(|finding| &finding["subject"])),
        ["Server moved", "Server prompted", "Server script", "Server uninstalled"]
    );
}

#[test]
fn an_entry_that_has_lost_what_its_guard_needs_is_a_problem() {
    let remote = json!({ "url": "http://localhost:1/mcp", "headers": { "A": "b" } });
    for (server, from, to) in [
        (&remote, "TOOLBOUND_URL", "OTHER"),
        (&remote, "TOOLBOUND_HEADER_A", "OTHER"),
        (&json!({ "command": "sh" }), r#", "--", "sh""#, ""),
    ] {
        let home = Home::new();
        list(&home, CURSOR, &json!({ "s": server }));
        home.run(&["wrap", "--yes"]).exits(0);
        assert_eq!(found(&home, "problem"), [""; 0]);
        edit(&home, CURSOR, from, to);
        assert_eq!(found(&home, "problem"), ["hosts.incomplete"], "{from}");
    }
}

#[test]
fn a_key_that_codex_refuses_beside_the_guard_is_a_problem() {
    let (home, file) = (Home::new(), ".codex/config.toml");
    home.write(file, "[mcp_servers.r]\nurl = 'http://localhost:1'\n");
    home.run(&["wrap", "--yes"]).exits(0);
    edit(&home, file, "command", "http_headers_helper = '/bin/x'\ncommand");
    assert_eq!(found(&home, "problem"), ["hosts.host-sign-in"]);
}
