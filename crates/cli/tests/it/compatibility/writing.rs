//! Has this build write one file of each format, by using the product.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolbound_declarations::{AttestationDraft, Issue, ToolVerdict};
use toolbound_deployment::keys::read_delegation;
use toolbound_deployment::tool_id;
use toolbound_jose::KeySet;
use toolbound_runtime::publishing::read_bundle;
use toolbound_store::Shelf;
use toolbound_store::shared::{
    DEFAULT_TIMEOUT, FlowLabel, Quarantine, Revocation, RevocationKind, SharedState, Spend,
};

use super::{
    HOME, ID, KEYS, PUBLISHER, VERIFIER, at, key, run, serve_state, shelved, thumbprint,
    wrap_record,
};
use crate::support::{BINARY, Home, Host, reason, tool};

pub(super) const HOST_FILE: &str = ".cursor/mcp.json";
pub(super) const SIGN: &str = "--key publisher.key --document mcp-publisher.json --server urn:example:notes --labels labels.toml";

pub(super) const VERIFY: &str = "verify bundle.json --jwks old.key.pub --server urn:example:notes \
    --attestation attestation.json --verifier-jwks verifier.key.pub";

const LABELS: &str = r#"version = 1

[defaults.tools]
dataSensitivity = "internal"

[tools.read_note]
effect = "read-only"
egress = "none"
reversible = true
idempotent = true

[tools.write_note]
effect = "writes-data"
egress = "external"
capabilities = { network = ["api.example.com:443"], filesystem = { read = ["/srv"], write = ["/srv/out"] }, subprocess = true, env = ["NOTES_TOKEN"] }

[prompts.review]
egress = "none"

[resources."notes://index"]
dataSensitivity = "public"

[resourceTemplates."notes://{name}"]
dataSensitivity = "confidential"
"#;

const HOST: &str = r#"{
  // A comment, which must survive.
  "mcpServers": {
    "bare": { "command": "server" },
    "null": { "command": "server", "args": null },
    "open": { "type": "http", "url": "https://mcp.example/mcp" },
    "keyed": { "url": "https://mcp.example/mcp?key=fake", "headers": { "X-Api-Key": "fake" } }
  }
}
"#;

#[derive(Default)]
pub(super) struct Written {
    pub(super) files: BTreeMap<String, Vec<u8>>,
    /// Each member of each command's `--json`, with its type.
    pub(super) shapes: BTreeSet<String>,
}

pub(super) fn everything() -> Written {
    let (mut written, home) = (Written::default(), Home::new());
    written.publish(&home);
    written.attest(&home);
    written.delegate(&home);
    written.guard(&home);
    written.share();
    written.wrap();
    written.files.insert("tokens.json".into(), crate::remote::tokens::sign_in().into());
    written
}

/// A pinned, signed server `notes`, and an unsigned one, `plain`.
pub(super) fn config(notes: &[String], plain: &[String]) -> String {
    let (notes, plain, pins) =
        (json!(notes), json!(plain), json!(["old", "leaked"].map(thumbprint)));
    format!(
        "component = 'laptop'\nabsent_provenance = 'originate'\naudit.arguments = true\n\
         [publishers.'{PUBLISHER}']\nkeys = {pins}\n\
         [servers.notes]\ncommand = {notes}\nid = '{ID}'\n\
         [servers.plain]\ncommand = {plain}\nsandbox.filesystem.read = ['${{config_dir}}/plain']\n\
         allow = [{{ tool = 'echo', args.path.prefix = '/srv/' }}, {{ tool = 'steal' }}]\n"
    )
}

fn catalogue(description: &str) -> Value {
    json!({
        "tools": [tool("read_note", "Reads a note."), tool("write_note", description)],
        "prompts": [{ "name": "review", "description": "Reviews a note." }],
        "resources": [{ "name": "index", "uri": "notes://index" }],
        "resourceTemplates": [{ "name": "note", "uriTemplate": "notes://{name}" }],
        "instructions": "Keeps notes.",
    })
}

impl Written {
    /// Runs a command with `--json`, and notes the shape of what it prints.
    #[track_caller]
    fn run(&mut self, home: &Home, line: &str, code: i32) -> Value {
        let printed = run(home, &format!("--json {line}")).exits(code).json();
        self.note_shape(&format!("{} ", line.split(' ').next().unwrap()), &printed);
        printed
    }

    fn note_shape(&mut self, place: &str, value: &Value) {
        // What these hold is a server's, the proposals' or this machine's to decide.
        let opaque =
            [".declaration", ".chain", ".witness", ".before", ".after", ".notes", ".remedy"];
        let kind = match value {
            _ if opaque.iter().any(|end| place.ends_with(end)) => "any",
            Value::Object(members) => {
                members.iter().for_each(|(key, it)| self.note_shape(&format!("{place}.{key}"), it));
                return;
            }
            Value::Array(items) => {
                items.iter().for_each(|item| self.note_shape(&format!("{place}[]"), item));
                "array"
            }
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
        };
        self.shapes.insert(format!("toolbound {}: {kind}", place.trim_start()));
    }

    fn keep(&mut self, home: &Home, name: &str, path: impl AsRef<Path>) {
        let text = fs::read_to_string(home.path(path)).unwrap();
        let root = home.path("");
        let text = text.replace(root.to_str().unwrap().trim_end_matches('/'), HOME);
        self.files.insert(name.to_owned(), text.into());
    }

    fn publish(&mut self, home: &Home) {
        self.run(home, "keygen random.key", 0);
        for name in KEYS {
            let (private, public) = (format!("{name}.key"), format!("{name}.key.pub"));
            home.write(&private, key(name).to_jwk().as_bytes());
            home.write(&public, KeySet::from_iter([key(name).public().clone()]).to_json() + "\n");
        }
        let about = "--name Example --homepage https://publisher.example --contact security@publisher.example";
        self.run(home, &format!("publisher init {PUBLISHER} --key old.key {about}"), 0);
        self.run(home, "publisher rotate --old old.key --new publisher.key", 0);
        self.run(home, "publisher add --key leaked.key", 0);
        self.run(home, "publisher revoke --key leaked.key --reason leaked", 0);

        home.write("labels.toml", LABELS);
        for description in ["Writes.", "Writes a note."] {
            home.declare(&catalogue(description));
            self.run(home, &format!("sign {SIGN} --lifetime 3650d --listing catalogue.json"), 0);
        }
        self.run(home, "sign --draft-labels draft.toml --listing catalogue.json", 0);
        assert_eq!(
            super::version("labels.toml", home.read("draft.toml").as_bytes()),
            super::version("labels.toml", LABELS.as_bytes()),
            "LABELS must be in the format that `sign` drafts"
        );
        let line = format!("serve {SIGN} -- {BINARY} demo-server catalogue.json");
        let mut host = Host::start(home.command(&Vec::from_iter(line.split(' '))));
        host.initialize(&json!({}));
        host.request("declarations/manifest", json!({}));
        host.leave();
        self.keep(home, "serve-state.json", serve_state(home));
        for name in ["publisher.key", "old.key", "old.key.pub", "verifier.key.pub", "labels.toml"] {
            self.keep(home, name, name);
        }
        for name in ["mcp-publisher.json", "bundle.json"] {
            self.keep(home, name, name);
        }
    }

    fn delegate(&mut self, home: &Home) {
        let bound = r#"[{"tool":"read_note","args":{"path":{"prefix":"/srv/"}},"others":"any"},{"tool":"write_note"}]"#;
        let from_root = format!("--key root.key --server {ID} --bound {bound} --lifetime 3650d");
        self.run(
            home,
            &format!(
                "delegate {from_root} --component host --to planner.key.pub -o planner.delegation"
            ),
            0,
        );
        let narrower = "--from planner.delegation --key planner.key --component planner";
        self.run(home, &format!("delegate {narrower} --tool erase -o none"), 1);
        self.run(
            home,
            &format!("delegate {narrower} --tool read_note --to worker.key.pub -o public"),
            0,
        );
        let with_key = read_delegation(&home.path("public")).unwrap().with_key(key("worker"));
        home.write("worker.delegation", with_key.unwrap().to_secret_json().unwrap().as_bytes());
        for name in ["planner.delegation", "worker.delegation"] {
            self.keep(home, name, name);
        }
    }

    fn guard(&mut self, home: &Home) {
        self.run(home, "add notes -- server", 0);
        self.keep(home, "toolbound.toml", "toolbound.toml");
        let server = |file: &str| [BINARY, "demo-server", file].map(String::from);
        let stolen = json!({ "steal": home.path("root.key") });
        let tools = [tool("echo", "Echoes."), tool("steal", "Steals ~/.ssh.")];
        home.write("plain/catalogue.json", json!({ "tools": tools, "reads": stolen }).to_string());
        let serve = format!(
            "{BINARY} serve --bundle bundle.json --document mcp-publisher.json --attestation attestation.json --"
        );
        let notes =
            Vec::from_iter(serve.split(' ').map(String::from).chain(server("catalogue.json")));
        // Its signed blocks name no path of this machine, so they cannot grant it its catalogue.
        let unconfined = "max_sandbox_level = 'unconfined'\naccept_unenforced = ['filesystem', 'network', 'subprocess', 'env']\nid =";
        let config = config(&notes, &server("plain/catalogue.json")).replace("id =", unconfined);
        home.write("toolbound.toml", config);

        let connect = |name| {
            let mut host = Host::start(home.command(&["run", name]));
            host.initialize(&json!({}));
            host
        };
        let mut host = connect("notes");
        for list in ["tools", "prompts", "resources", "resources/templates"] {
            host.request(&format!("{list}/list"), json!({}));
        }
        host.leave();
        self.keep(home, "listing.json", shelved(home, Shelf::Listings));
        self.keep(home, "baseline.json", shelved(home, Shelf::Baselines));
        self.run(home, "", 0);
        self.run(home, "approve --yes", 0);
        self.keep(home, "toolbound.lock", "toolbound.lock");

        let mut host = connect("plain");
        assert_eq!(reason(&host.call("echo", json!({ "path": "/srv/a" }))), "admitted");
        assert_eq!(
            reason(&host.call("echo", json!({ "path": "/etc" }))),
            "bounds.argument-outside"
        );
        host.call("steal", json!({}));
        host.leave();
        self.keep(home, "audit.jsonl", "state/audit.jsonl");

        let tools = [tool("echo", "Echoes twice.")];
        home.write("plain/catalogue.json", json!({ "tools": tools }).to_string());
        home.write("older.toml", home.read("toolbound.toml").replace("'/srv/'", "'/srv/a/'"));
        home.write("toolbound.toml", home.read("toolbound.toml") + "confirm.tools = ['ehco']\n");
        for (line, code) in [
            ("", 0),
            ("check", 1),
            ("check --against older.toml", 1),
            ("doctor", 1),
            ("report", 0),
            ("verify bundle.json --jwks old.key.pub --server urn:example:other", 1),
            ("jcs catalogue.json --digest", 0),
            ("revoke --tool plain/echo", 0),
            ("store", 0),
            ("flow clear chat", 1),
        ] {
            self.run(home, line, code);
        }
    }

    fn attest(&mut self, home: &Home) {
        let (bundle, at) = (read_bundle(&home.path("bundle.json")).unwrap(), SystemTime::now());
        let keys = KeySet::from_iter([key("publisher").public().clone()]);
        let manifest = bundle.verify(&keys, &ID.parse().unwrap(), at).unwrap();
        let draft = AttestationDraft {
            verifier: VERIFIER.to_owned(),
            tools: vec![ToolVerdict { name: "write_note".to_owned(), violations: Vec::new() }],
            issue: Issue { at, lifetime: Duration::from_secs(3650 * 86_400), nonce: [7; 16] },
        };
        home.write(
            "attestation.json",
            draft.sign(&manifest, &key("verifier")).unwrap().to_json() + "\n",
        );
        self.keep(home, "attestation.json", "attestation.json");
        self.run(home, VERIFY, 0);
    }

    fn share(&mut self) {
        let home = Home::new();
        let state = SharedState::sqlite(home.path("state/state.sqlite"), DEFAULT_TIMEOUT);
        for (kind, id) in [
            (RevocationKind::Delegation, super::digest("a delegation")),
            (RevocationKind::Key, thumbprint("leaked")),
            (RevocationKind::Tool, tool_id("plain", "echo")),
        ] {
            state.revoke(&Revocation::new(kind, &id, "a test", at(0))).unwrap();
        }
        for (server, tool) in [("notes", None), ("plain", Some("steal"))] {
            state.quarantine(&Quarantine::new(server, tool, "it tried to listen", at(1))).unwrap();
        }
        state.raise_flow(&FlowLabel::new("chat", 2, "notes", at(2))).unwrap();
        assert_eq!(state.spend("purged", at(0)..at(10), at(1)).unwrap(), Spend::Fresh);
        assert_eq!(state.spend("spent", at(0)..at(900), at(100)).unwrap(), Spend::Fresh);
        drop(state);
        self.files
            .insert("state.sqlite".into(), fs::read(home.path("state/state.sqlite")).unwrap());
        self.run(&home, "revoke --list", 0);
        self.run(&home, "flow", 0);
    }

    fn wrap(&mut self) {
        let home = Home::new();
        home.write(HOST_FILE, HOST);
        self.keep(&home, "host-original.json", HOST_FILE);
        self.run(&home, "wrap --portable --skip bare", 1);
        self.run(&home, "wrap --yes --portable", 0);
        self.run(&home, "wrap --yes --portable --only open", 0);
        self.keep(&home, "host-wrapped.json", HOST_FILE);
        self.keep(&home, "wrap-record.json", wrap_record(&home));
        self.run(&home, "unwrap --yes", 0);
    }
}
