//! A new user's first minute: three real servers, a terminal, and the MCP Inspector as the host.

#[cfg(target_os = "linux")]
mod real_hosts;

use std::fs;

use serde_json::json;

use super::{DESKTOP, list};
use crate::support::{Home, Terminal, finish, installed};

#[test]
#[ignore = "run by cargo xtask interop"]
fn three_real_servers_go_from_wrap_to_a_guarded_call_and_back() {
    let home = Home::new();
    let note = home.write("files/note.txt", "from the real server");
    let script = |name| installed(&format!("npm/node_modules/.bin/{name}"));
    let node = installed("bin/node");
    let servers = json!({
        "files": { "command": node, "args": [script("mcp-server-filesystem"), home.path("files")] },
        "memory": {
            "command": node,
            "args": [script("mcp-server-memory")],
            "env": { "MEMORY_FILE_PATH": home.path("graph.jsonl") },
        },
        "time": { "command": installed("bin/mcp-server-time") },
    });
    list(&home, DESKTOP, &servers);
    let original = fs::read(home.path(DESKTOP)).unwrap();

    // No variable names the config or the state, as for a new user.
    let toolbound = |args: &[&str]| {
        let mut command = home.command(args);
        command.env_remove("TOOLBOUND_CONFIG").env_remove("TOOLBOUND_STATE");
        command.env_remove("TOOLBOUND_GUARD");
        command
    };
    let mut terminal = Terminal::start(toolbound(&["wrap"]));
    terminal.answer("Wrap 3 servers?", "y\n");
    terminal.answer("Start 3 servers", "y\n");
    for menu in 1..=3 {
        crate::support::eventually("a review", || {
            terminal.shown().matches("[a]ll").count() == menu
        });
        terminal.answer("[a]ll", "a\n");
    }
    assert_eq!(terminal.code(), Some(0), "{}", terminal.shown());

    let call = |server: &str, tool: &str, argument: &str| {
        let mut inspector = home.program(&node);
        // By default it would ask the desktop for its keychain.
        inspector.env("MCP_INSPECTOR_SECRET_STORE", "memory");
        inspector.env_remove("TOOLBOUND_CONFIG").env_remove("TOOLBOUND_STATE");
        inspector.args([
            &script("mcp-inspector"),
            "--cli",
            "--config",
            DESKTOP,
            "--server",
            server,
        ]);
        inspector.args(["--method", "tools/call", "--tool-name", tool, "--tool-arg", argument]);
        finish(inspector, b"")
    };
    let read = || call("files", "read_text_file", &format!("path={}", note.display()));
    assert!(read().exits(0).stdout.contains("from the real server"));
    assert!(
        call("time", "get_current_time", "timezone=Asia/Tokyo").exits(0).stdout.contains("+09:00")
    );
    let entity = r#"entities=[{"name":"kept","entityType":"t","observations":[]}]"#;
    call("memory", "create_entities", entity).exits(0);
    assert!(home.read("graph.jsonl").contains("kept"));
    let log = home.read(".local/state/toolbound/audit.jsonl");
    assert_eq!(log.matches(r#""event":"decision""#).count(), 3, "{log}");

    let config = ".config/toolbound/toolbound.toml";
    let rule = "[[servers.files.allow]]\ntool = 'read_text_file'\nargs.path.prefix = '/srv/'\n";
    home.write(config, format!("{}\n{rule}", home.read(config)));
    let refused = read();
    let said = format!("{}{}", refused.stdout, refused.stderr);
    assert!(
        refused.code != 0 && said.contains("outside the bound") && !said.contains("real server"),
        "{said}"
    );

    finish(toolbound(&["check"]), b"").exits(0);
    finish(toolbound(&["doctor"]), b"").exits(0);
    finish(toolbound(&["unwrap", "--yes"]), b"").exits(0);
    assert_eq!(fs::read(home.path(DESKTOP)).unwrap(), original);
    assert!(home.read(config).contains(rule) && !home.read(config).contains("servers.time"));
}
