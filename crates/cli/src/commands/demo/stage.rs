//! A scratch folder in which the demo runs real `toolbound` commands, and shows them.

use std::fmt::Display;
use std::fs;
use std::io::{BufRead as _, BufReader, IsTerminal as _, Lines, Write as _};
use std::path::{MAIN_SEPARATOR_STR, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context as _, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolbound_config::shell_word;
use toolbound_wire::Inert;

use crate::terminal::{self, BAD, BOLD, DIM, GOOD};

pub(super) struct DemoHome {
    _folder: TempDir,
    root: PathBuf,
    pub(super) binary: PathBuf,
    is_quiet: bool,
}

impl DemoHome {
    pub(super) fn new(is_quiet: bool) -> anyhow::Result<Self> {
        let folder =
            TempDir::with_prefix("toolbound-demo-").context("cannot make a scratch folder")?;
        let own =
            toolbound_deployment::own_program().context("cannot find this program's own path")?;
        let (root, binary) = (toolbound_os::real_path(&folder)?, own.to_owned());
        Ok(Self { _folder: folder, root, binary, is_quiet })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name.replace('/', MAIN_SEPARATOR_STR))
    }

    /// Replaces a file in one step, since a running server may be reading it.
    pub(super) fn write(&self, name: &str, content: impl Display) -> anyhow::Result<()> {
        let (path, draft) = (self.path(name), self.path("draft"));
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        fs::write(&draft, content.to_string())?;
        Ok(toolbound_os::patiently(|| fs::rename(&draft, &path))?)
    }

    pub(super) fn read(&self, name: &str) -> anyhow::Result<String> {
        Ok(fs::read_to_string(self.path(name))?)
    }

    pub(super) fn print(&self, text: impl Display) -> anyhow::Result<()> {
        if !self.is_quiet {
            writeln!(terminal::stdout(), "{text}")?;
        }
        Ok(())
    }

    pub(super) fn say(&self, text: &str) -> anyhow::Result<()> {
        text.lines().try_for_each(|line| self.print(format_args!("   {line}")))
    }

    /// The demo's own config and state, never the user's. `line` is split at each space.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(line.split(' ')).current_dir(&self.root).env_remove("TOOLBOUND_DELEGATION");
        command
            .env(if cfg!(windows) { "USERPROFILE" } else { "HOME" }, self.path("home"))
            .env("TOOLBOUND_DEMO", &self.binary)
            .env("TOOLBOUND_CONFIG", self.path("toolbound.toml"))
            .env("TOOLBOUND_STATE", self.path("state"));
        if std::io::stdout().is_terminal() && !self.is_quiet {
            command.env("CLICOLOR_FORCE", "1");
        }
        command
    }

    /// Runs a command that must end with `status`, and gives its output.
    pub(super) fn run(&self, line: &str, status: i32) -> anyhow::Result<String> {
        let output = self.command(line).stdin(Stdio::null()).output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let ended = output.status;
        ensure!(ended.code() == Some(status), "`toolbound {line}` ended with {ended}\n{stderr}");
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub(super) fn show_command(&self, line: &str) -> anyhow::Result<()> {
        let words: Vec<_> = line.split(' ').map(shell_word).collect();
        self.print(format_args!("   {BOLD}$ toolbound {}{BOLD:#}", words.join(" ")))
    }

    /// As [`run`](Self::run), showing the command and its output, which it has already made inert.
    pub(super) fn show(&self, line: &str, status: i32) -> anyhow::Result<()> {
        self.show_command(line)?;
        let flag =
            format!(" --config {}", shell_word(&self.path("toolbound.toml").to_string_lossy()));
        let root = format!("{}{MAIN_SEPARATOR_STR}", self.root.display());
        let output = self.run(line, status)?.replace(&flag, "").replace(&root, "");
        let mut lines = output.trim_end().lines();
        lines.try_for_each(|line| self.print(format_args!("   {DIM}│{DIM:#} {line}")))
    }

    /// Starts a guard, and shakes hands with it as a host would.
    pub(super) fn host(&self, line: &str) -> anyhow::Result<DemoHost<'_>> {
        let stderr = fs::File::create(self.path("guard.log"))?;
        let mut guard = self
            .command(line)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr)
            .spawn()?;
        let lines = BufReader::new(guard.stdout.take().context("the guard has no output")?).lines();
        let mut host = DemoHost { stage: self, guard, lines, sent: 0 };
        let info = json!({ "name": "demo", "version": "1" });
        host.request(
            "initialize",
            &json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info }),
        )?;
        host.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        Ok(host)
    }
}

/// A host on the stdio of a running guard.
pub(super) struct DemoHost<'a> {
    stage: &'a DemoHome,
    guard: Child,
    lines: Lines<BufReader<ChildStdout>>,
    sent: u64,
}

impl DemoHost<'_> {
    fn send(&mut self, message: &Value) -> anyhow::Result<()> {
        let stdin = self.guard.stdin.as_mut().context("the guard has no input")?;
        // If the guard has ended, the next read says why.
        let _ended = writeln!(stdin, "{message}");
        Ok(())
    }

    fn request(&mut self, method: &str, params: &Value) -> anyhow::Result<Value> {
        self.sent += 1;
        self.send(
            &json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }),
        )?;
        for line in &mut self.lines {
            let message: Value = serde_json::from_str(&line?)?;
            if message.get("id").and_then(Value::as_u64) == Some(self.sent) {
                return Ok(message);
            }
        }
        anyhow::bail!("the guard ended early:\n{}", self.stage.read("guard.log")?)
    }

    /// Lists the tools, which must be these.
    pub(super) fn sees(&mut self, expected: &[&str]) -> anyhow::Result<()> {
        let response = self.request("tools/list", &json!({}))?;
        let tools =
            response.pointer("/result/tools").and_then(Value::as_array).into_iter().flatten();
        let names: Vec<_> = tools.filter_map(|tool| tool.get("name")?.as_str()).collect();
        ensure!(names == expected, "the host should see {expected:?}, and got {response}");
        let names = if names.is_empty() { "no tools".to_owned() } else { names.join(", ") };
        self.stage.say(&format!("The host sees: {names}"))
    }

    /// Makes a call, which must be admitted, or with `refusal` be refused for that reason. Gives the result's text.
    pub(super) fn call(&mut self, params: &Value, refusal: Option<&str>) -> anyhow::Result<String> {
        let response = self.request("tools/call", params)?;
        let text = |pointer| response.pointer(pointer).and_then(Value::as_str);
        ensure!(
            text("/error/data/reason") == refusal,
            "{params} should end as {refusal:?}, and got {response}"
        );
        let name = params.get("name").and_then(Value::as_str).unwrap_or_default();
        self.stage.say(&format!("→ {name} {}", params.get("arguments").unwrap_or(&json!({}))))?;
        let result = text("/result/content/0/text").unwrap_or_default();
        let detail = Inert(text("/error/data/detail").unwrap_or_default());
        self.stage.print(match refusal {
            None => format!("   {GOOD}✓ admitted{GOOD:#}  {}", Inert(result)),
            Some(code) => format!("   {BAD}✗ refused{BAD:#}   {code}\n     {DIM}{detail}{DIM:#}"),
        })?;
        Ok(result.to_owned())
    }
}

impl Drop for DemoHost<'_> {
    fn drop(&mut self) {
        // Waiting closes the guard's input, which ends it and its server.
        let _already_gone = self.guard.wait();
    }
}
