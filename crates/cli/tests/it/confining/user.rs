//! A new user with no privileges, who runs `wrap` and `approve` and edits nothing.

use std::ffi::OsStr;
use std::ops::Deref;
use std::os::unix::process::CommandExt as _;
use std::process::Command;

use serde_json::{Value, json};
use toolbound_deployment::sandbox::Level;

use crate::support::{Home, Host, Ran, binary, finish};

const NOBODY: u32 = 65_534;
pub(super) const HOST_FILE: &str = ".cursor/mcp.json";
pub(super) const CONFIG: &str = ".config/toolbound/toolbound.toml";
/// How this machine reaches its registries.
const KEPT: &[&str] = &["npm_config_", "NODE_EXTRA_CA", "SSL_CERT_", "UV_", "PIP_"];

/// Whoever runs the tests, or `nobody` in place of root.
pub(super) struct User {
    home: Home,
    level: Level,
    pub(super) path: String,
}

impl Deref for User {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

impl User {
    /// On a machine that offers `level`.
    pub(super) fn at(level: Level) -> Self {
        let home = Home::new();
        let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
        let user = Self { home, level, path };
        user.install(binary(), "opt/toolbound");
        user
    }

    /// Copies a program to where this user can run it, and gives its path.
    pub(super) fn install(&self, program: impl AsRef<OsStr>, name: &str) -> String {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        // By another process, so that no fork of this one holds the copy open for writing.
        assert!(Command::new("cp").arg(program).arg(self.path(name)).status().unwrap().success());
        self.path(name).display().to_string()
    }

    /// Makes the files that the test wrote this user's own.
    pub(super) fn take_over(&self) {
        if is_root() {
            let mut chown = Command::new("chown");
            assert!(
                chown.args(["-hR", "65534:65534"]).arg(self.path("")).status().unwrap().success()
            );
        }
    }

    pub(super) fn start(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let kept = std::env::vars().filter(|(name, _)| KEPT.iter().any(|it| name.starts_with(it)));
        command.env_clear().envs(kept).current_dir(self.path(""));
        command.env("HOME", self.path("")).env("PATH", &self.path);
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub(super) fn toolbound(&self, args: &[&str]) -> Command {
        let mut command = self.start(self.path("opt/toolbound"));
        command.args(args);
        command
    }

    pub(super) fn runs(&self, args: &[&str]) -> Ran {
        finish(self.toolbound(args), b"")
    }

    #[track_caller]
    pub(super) fn shell(&self, script: &str) -> String {
        let mut shell = self.start("sh");
        shell.args(["-ec", script]);
        finish(shell, b"").exits(0).stdout
    }

    /// Lists the servers for a host, then wraps and approves them.
    pub(super) fn adopt(&self, servers: &Value) {
        self.write(HOST_FILE, json!({ "mcpServers": servers }).to_string());
        self.take_over();
        self.runs(&["wrap", "--yes"]).exits(0);
        if self.level != Level::Namespaces {
            // This stands in for a machine that has no namespaces.
            let limit = format!("\nmax_sandbox_level = '{}'\nwrapped", self.level);
            let limited = self.read(CONFIG).replace("\nwrapped", &limit);
            std::fs::write(self.path(CONFIG), limited).unwrap();
        }
        for name in servers.as_object().unwrap().keys() {
            self.runs(&["approve", name, "--yes"]).exits(0);
        }
    }

    /// Starts an entry as its host would, with these variables inherited too.
    pub(super) fn connect(&self, name: &str, inherited: &[(&str, &str)]) -> Host {
        let entry = &self.read(HOST_FILE).parse::<Value>().unwrap()["mcpServers"][name];
        let mut command = self.start(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
        let given = entry["env"].as_object().into_iter().flatten();
        command.envs(given.map(|(name, value)| (name, value.as_str().unwrap())));
        command.envs(inherited.iter().copied());
        let mut host = Host::start(command);
        host.initialize(&json!({}));
        let launch = self.logged("sandbox").pop().unwrap();
        let held = json!([launch["basis"], launch["level"], launch["claims"]]);
        assert_eq!(held, json!(["baseline", self.level.as_str(), []]), "{launch}");
        host
    }

    pub(super) fn logged(&self, event: &str) -> Vec<Value> {
        let log = self.read(".local/state/toolbound/audit.jsonl");
        let records = log.lines().map(|line| line.parse::<Value>().unwrap());
        records.filter(|record| record["event"] == event).collect()
    }
}
