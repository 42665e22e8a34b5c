//! `wrap`, `unwrap` and `doctor`, on hosts' files in a scratch home.

mod doctor;
mod editing;
mod interop;
mod keeping;
mod launching;
mod moving;
mod removing;
mod working;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{BINARY, Home, Host, tool};

const CURSOR: &str = ".cursor/mcp.json";
const DESKTOP: &str = ".config/Claude/claude_desktop_config.json";

/// A home in which Cursor starts the built-in server as `s`.
fn cursor() -> Home {
    let home = Home::new();
    home.declare(&json!({ "tools": [tool("read", "Reads."), tool("wipe", "Wipes.")] }));
    list(&home, CURSOR, &json!({ "s": entry(&home) }));
    home
}

fn wrapped() -> Home {
    let home = cursor();
    home.run(&["wrap", "--yes"]).exits(0);
    home
}

fn entry(home: &Home) -> Value {
    json!({ "command": BINARY, "args": home.server_command()[1..] })
}

fn list(home: &Home, file: &str, servers: &Value) {
    home.write(file, format!("{:#}\n", json!({ "mcpServers": servers })));
}

fn entries(home: &Home, file: &str) -> Value {
    serde_json::from_str::<Value>(&home.read(file)).unwrap()["mcpServers"].take()
}

fn edit(home: &Home, file: &str, from: &str, to: &str) {
    let text = home.read(file);
    assert!(text.contains(from), "{text}");
    home.write(file, text.replace(from, to));
}

fn add_to_config(home: &Home, text: &str) {
    home.write("toolbound.toml", format!("{}{text}\n", home.read("toolbound.toml")));
}

/// An entry's command as the TypeScript SDK starts it: with next to none of the shell's variables.
fn launch(home: &Home, entry: &Value) -> Command {
    let text = |word: &Value| word.as_str().unwrap().to_owned();
    let mut command = Command::new(text(&entry["command"]));
    command.args(entry["args"].as_array().unwrap().iter().map(text)).current_dir("/");
    command.env_clear().env("HOME", home.path("")).env("PATH", "/usr/bin:/bin");
    command.envs(entry["env"].as_object().into_iter().flatten().map(|(k, v)| (k, text(v))));
    command
}

fn connect(command: Command) -> Host {
    let mut host = Host::start(command);
    host.initialize(&json!({}));
    host
}
