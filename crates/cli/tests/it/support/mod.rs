//! A scratch home for the binary, and a scriptable host.

mod daemon;
mod host;
mod terminal;

use std::ffi::OsStr;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolbound_confinement::Variables;

pub(crate) use self::daemon::{Daemon, Port};
pub(crate) use self::host::{Host, PATIENCE, reason};
pub(crate) use self::terminal::Terminal;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_toolbound");

/// The binary under test. `cargo xtask builds` also runs some tests on each way of installing it.
pub(crate) fn binary() -> PathBuf {
    std::env::var_os("TOOLBOUND_TEST_BINARY").unwrap_or(BINARY.into()).into()
}

/// A folder that is a command's home, working directory, config folder and state folder.
pub(crate) struct Home {
    _folder: TempDir,
    root: PathBuf,
    /// Inherited variables that its commands go without.
    pub(crate) unset: &'static [&'static str],
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Home {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { root: folder.path().canonicalize().unwrap(), _folder: folder, unset: &[] }
    }

    /// A home whose config has one server, `s`: the built-in one, declaring `catalogue`.
    /// `settings` follow its `command`, so they may add keys to it, and then more tables.
    pub(crate) fn serving(catalogue: &Value, settings: &str) -> Self {
        let home = Self::new();
        home.declare(catalogue);
        home.configure("absent_provenance = \"originate\"", settings);
        home
    }

    /// Writes the config of [`Home::serving`] again, with `top` above the first table.
    pub(crate) fn configure(&self, top: &str, settings: &str) {
        let command = json!(self.server_command());
        self.write(
            "toolbound.toml",
            format!("{top}\n\n[servers.s]\ncommand = {command}\n{settings}\n"),
        );
    }

    pub(crate) fn server_command(&self) -> Vec<String> {
        let path = |name| self.path(name).display().to_string();
        vec![
            BINARY.into(),
            "demo-server".into(),
            path("catalogue.json"),
            "--received".into(),
            path("received.jsonl"),
        ]
    }

    /// Changes what the built-in server declares.
    pub(crate) fn declare(&self, catalogue: &Value) {
        self.write("catalogue.json", catalogue.to_string());
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Replaces a file in one step, so that a running process never reads half of it.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.path(name), self.path(format!("{name}.draft")));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Any program, in this home's environment.
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env("HOME", &self.root);
        command
            .env("TOOLBOUND_CONFIG", self.path("toolbound.toml"))
            .env("TOOLBOUND_STATE", self.path("state"));
        for inherited in [
            "XDG_CONFIG_HOME",
            "XDG_STATE_HOME",
            "XDG_CACHE_HOME",
            "TOOLBOUND_DELEGATION",
            "CLICOLOR_FORCE",
            "CLAUDE_CONFIG_DIR",
            "CODEX_HOME",
            "COPILOT_HOME",
            "GEMINI_CLI_HOME",
            "OPENCODE_CONFIG_DIR",
        ] {
            command.env_remove(inherited);
        }
        self.unset.iter().fold(&mut command, |command, name| command.env_remove(name));
        // The credentials of whoever runs the tests would show on screens. Only real runners need theirs.
        let mut variables = Variables::default();
        variables.command.extend(std::env::var_os("TOOLBOUND_INTEROP").map(|_| "npx".to_owned()));
        for (name, value) in std::env::vars_os() {
            if variables.holds_back(&name.to_string_lossy(), &value.to_string_lossy()) {
                command.env_remove(name);
            }
        }
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(binary());
        // Or each test's `wrap` would copy it out of the build folder.
        command.args(args).env("TOOLBOUND_GUARD", binary());
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        finish(self.command(args), b"")
    }

    /// Starts `toolbound run s`, and shakes hands with it as a 2025-11-25 host.
    pub(crate) fn host(&self) -> Host {
        let mut host = Host::start(self.command(&["run", "s"]));
        host.initialize(&json!({}));
        host
    }

    pub(crate) fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The `params` of each tool call that reached the built-in server.
    pub(crate) fn calls_received(&self) -> Vec<Value> {
        let calls = self
            .json_lines("received.jsonl")
            .into_iter()
            .filter(|message| message["method"] == "tools/call");
        calls.map(|call| call["params"].clone()).collect()
    }

    /// The audit log's records of one kind of event.
    pub(crate) fn audit(&self, event: &str) -> Vec<Value> {
        self.json_lines("state/audit.jsonl")
            .into_iter()
            .filter(|record| record["event"] == event)
            .collect()
    }
}

/// Runs a command to its end, with this input.
pub(crate) fn finish(mut command: Command, input: &[u8]) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// A tool with an unconstrained schema.
pub(crate) fn tool(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" } })
}

/// Waits until something holds. The deadline only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "this never came to hold: {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A path in the folder that `cargo xtask interop` installs.
pub(crate) fn installed(path: &str) -> String {
    format!(
        "{}/{path}",
        std::env::var("TOOLBOUND_INTEROP").expect("run this through `cargo xtask interop`")
    )
}
