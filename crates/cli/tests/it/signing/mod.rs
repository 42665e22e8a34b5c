//! The publisher's commands, and a guard in front of what they sign.

mod commands;
mod fixtures;
mod interop;
mod serving;
mod trust;

use serde_json::{Value, json};

use crate::support::{BINARY, Home, Host, Ran, eventually, reason, tool};

const ID: &str = "urn:example:notes";
const PUBLISHER: &str = "https://example.com/mcp-publisher.json";
const DOCUMENT: &str = "mcp-publisher.json";
const CHANGED: &str = "notifications/tools/list_changed";
const LABELS: &str = "
[defaults.tools]
egress = 'none'
dataSensitivity = 'public'

[tools.read]
effect = 'read-only'

[tools.erase]
effect = 'destructive'
";
/// For a server that has to reach this home's files, which no signed block here grants.
const UNCONFINED: &str = "max_sandbox_level = 'unconfined'
accept_unenforced = ['filesystem', 'network', 'subprocess', 'env']";

fn catalogue(description: &str) -> Value {
    json!({ "tools": [tool("read", description), tool("erase", "Erases a note.")] })
}

/// A publisher with the key `a.key`, a document and labels, and a server to sign.
struct Publisher {
    home: Home,
    server: Vec<String>,
    key: String,
}

impl Publisher {
    fn new() -> Self {
        let home = Home::new();
        home.declare(&catalogue("Reads a note."));
        home.write("labels.toml", LABELS);
        let mut publisher = Self { server: home.server_command(), home, key: String::new() };
        publisher.key = publisher.keygen("a.key", "");
        publisher.run(&format!("publisher init {PUBLISHER} --key a.key")).exits(0);
        publisher
    }

    /// Runs a command line in which no word has a space.
    fn run(&self, line: &str) -> Ran {
        self.home.run(&Vec::from_iter(line.split_whitespace()))
    }

    /// Gives the thumbprint.
    fn keygen(&self, file: &str, flags: &str) -> String {
        let made = self.run(&format!("keygen {file} --json {flags}")).exits(0).json();
        made["thumbprint"].as_str().unwrap().to_owned()
    }

    /// The whole command line, with the server after `--`.
    fn fronting(&self, line: &str) -> Vec<String> {
        let words = [BINARY].into_iter().chain(line.split_whitespace()).chain(["--"]);
        words.map(str::to_owned).chain(self.server.iter().cloned()).collect()
    }

    fn with_server(&self, line: &str) -> Ran {
        self.home.run(&Vec::from_iter(self.fronting(line)[1..].iter().map(String::as_str)))
    }

    fn sign(&self, key: &str, out: &str) -> Ran {
        self.with_server(&format!("sign {} --out {out}", signing_with(key)))
    }

    fn verify(&self, bundle: &str, jwks: &str) -> Value {
        self.run(&format!("verify {bundle} --jwks {jwks} --server {ID} --json")).json()
    }

    /// `serve` with these flags, before any handshake.
    fn serve(&self, flags: &str) -> Host {
        let mut command = self.home.program(BINARY);
        command.args(&self.fronting(&format!("serve {flags}"))[1..]);
        Host::start(command)
    }

    /// Writes the config of a guard for `command`. `settings` go under the server.
    fn configure(&self, top: &str, command: &[String], settings: &str) {
        let command = json!(command);
        let server = format!("[servers.s]\ncommand = {command}\n{settings}");
        self.home
            .write("toolbound.toml", format!("absent_provenance = 'originate'\n{top}\n{server}"));
    }

    /// The same for `serve` with these flags, under this publisher's `id`.
    fn guard(&self, flags: &str, trust: &str) {
        let settings = format!("id = '{ID}'\n{UNCONFINED}\n{trust}");
        self.configure("", &self.fronting(&format!("serve {flags}")), &settings);
    }

    fn pin(&self) -> String {
        format!("[publishers.'{PUBLISHER}']\nkeys = ['{}']", self.key)
    }

    fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.home.read(file)).unwrap()
    }
}

fn signing_with(key: &str) -> String {
    format!("--key {key} --server {ID} --document {DOCUMENT} --labels labels.toml")
}

#[track_caller]
fn verdict(host: &mut Host, tool: &str) -> String {
    reason(&host.call(tool, json!({}))).to_owned()
}

/// Waits for the guard to say this of its own accord, while the host sends nothing.
#[track_caller]
fn says(host: &Host, text: &str) {
    eventually(text, || host.stderr().contains(text));
}

#[track_caller]
fn complains(ran: Ran, text: &str) {
    let ran = ran.exits(2);
    assert!(ran.stderr.contains(text), "{text:?} is not in {:?}", ran.stderr);
}
