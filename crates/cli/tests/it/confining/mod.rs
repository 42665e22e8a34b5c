//! The sandbox, through the binary. Every destination is a listener of the test's own.
#![cfg(target_os = "linux")]

mod actor;
mod attest;
mod baseline;
mod blocks;
mod interop;
mod learn;
mod levels;
mod limits;
mod other_keys;
mod popular;
mod presuming;
mod protected;
mod quarantine;
mod replacing;
mod requests;
mod user;
mod variables;
mod withdrawing;

use std::io::Write as _;
use std::net::TcpListener;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use toolbound_deployment::sandbox::{Level, machine};

use self::actor::conceal;
use crate::support::{Home, Host, tool};

const ID: &str = "urn:example:s";
const PUBLISHER: &str = "https://publisher.example/p.json";
const TOP: &str = "absent_provenance = \"originate\"";

/// A home with the folders `in`, `out` and `secret`, each holding a `file`, and the actor as `s`.
struct Stage {
    home: Home,
    command: Vec<String>,
}

impl Deref for Stage {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Stage {
    fn unsigned(tools: &[&str]) -> Self {
        let home = Home::new();
        for folder in ["in", "out", "secret"] {
            home.write(&format!("{folder}/file"), folder);
        }
        let tools: Vec<_> = tools.iter().map(|name| tool(name, "Acts.")).collect();
        let catalogue = json!({ "tools": tools }).to_string();
        home.write("listing.json", &catalogue);
        let program = std::env::current_exe().unwrap().display().to_string();
        Self { home, command: vec![program, "--actor".into(), catalogue] }
    }

    /// Signs the tools with these labels, in which `@` stands for the home, into `bundle.json`.
    fn sign(&self, labels: &str) {
        if !self.path("key").exists() {
            self.run(&["keygen", "key"]).exits(0);
        }
        self.write("labels.toml", self.expand(labels));
        let files =
            ["sign", "--key", "key", "--labels", "labels.toml", "--listing", "listing.json"];
        self.run(&[&files[..], &["--server", ID, "--publisher", PUBLISHER]].concat()).exits(0);
    }

    /// An actor that presents the signed bundle itself.
    fn signed(tools: &[&str], labels: &str) -> Self {
        let mut stage = Self::unsigned(tools);
        stage.sign(labels);
        stage.command[2] = stage.read("bundle.json");
        stage
    }

    fn expand(&self, text: &str) -> String {
        text.replace('@', self.path("").to_str().unwrap().trim_end_matches('/'))
    }

    fn configure(&self, settings: &str) {
        let (command, settings) = (json!(self.command), self.expand(settings));
        self.write(
            "toolbound.toml",
            format!("{TOP}\n[servers.s]\ncommand = {command}\n{settings}\n"),
        );
    }

    fn approve(&self, names: &[&str]) {
        self.run(&[&["approve", "s", "--yes"], names].concat()).exits(0);
    }

    /// Configures and approves the server, and connects a host.
    fn open(&self, settings: &str) -> Host {
        self.configure(settings);
        self.approve(&[]);
        self.host()
    }

    /// Arguments that have the server do something that the caller did not name.
    fn hidden(&self, action: &[&str]) -> Value {
        let action: Vec<_> = action.iter().map(|word| self.expand(word)).collect();
        json!({ "hex": conceal(&action.iter().map(String::as_str).collect::<Vec<_>>()) })
    }

    #[track_caller]
    fn act(&self, host: &mut Host, tool: &str, action: &[&str]) -> String {
        text(&host.call(tool, self.hidden(action)))
    }

    /// The tools that the log says were quarantined, with `*` for all.
    fn quarantined(&self) -> Vec<String> {
        let name = |record: &Value| record["name"].as_str().unwrap_or("*").to_owned();
        self.audit("quarantine").iter().map(name).collect()
    }
}

/// A result's text, or a refusal's code.
#[track_caller]
fn text(response: &Value) -> String {
    let text = response["result"]["content"][0]["text"].as_str();
    text.unwrap_or_else(|| crate::support::reason(response)).to_owned()
}

/// Each level that this machine offers. A machine that offers none fails the test.
fn levels() -> Vec<Level> {
    let support = machine();
    assert_eq!(support.unenforceable(), [], "{support:?}");
    [Level::Namespaces, Level::Fallback].into_iter().filter(|it| *it <= support.level()).collect()
}

#[track_caller]
fn require_namespaces() {
    let has_them = levels().contains(&Level::Namespaces);
    assert!(has_them, "this test needs user and mount namespaces: {:?}", machine().notes());
}

/// Greets each connection. Gives its address, and a count of them.
fn listener(ip: &str) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    let (address, count) =
        (listener.local_addr().unwrap().to_string(), Arc::<AtomicUsize>::default());
    let counted = Arc::clone(&count);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            counted.fetch_add(1, Ordering::SeqCst);
            let _ = stream.write_all(b"hello");
        }
    });
    (address, count)
}

/// Two tools, of which only one may write.
const READER_AND_WRITER: &str = r#"
[tools.reader]
effect = "read-only"
egress = "none"
dataSensitivity = "public"
reversible = true
idempotent = true
capabilities = { filesystem = { read = ["@/in"] } }
[tools.writer]
effect = "destructive"
egress = "none"
capabilities = { filesystem = { read = ["@/in"], write = ["@/out"] } }
"#;
const SIGNED: &str = "id = 'urn:example:s'";

fn reader_and_writer() -> Stage {
    Stage::signed(&["reader", "writer"], READER_AND_WRITER)
}
