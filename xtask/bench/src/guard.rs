//! A config, a lock and a state folder for the real binary, made as a user would make them.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use toolbound_jcs::quote;

use crate::Setup;
use crate::process::ourselves;
use crate::server::tool_name;

const HEAD: &str = r#"
component = "worker"
audit.keep = 1000

[servers.forge]
"#;

/// The host's bound from Appendix A.
const BOUND: &str = r#"
[[servers.forge.allow]]
tool = "create_issue"
args.repo = { in = ["acme/app", "acme/docs"] }
others = "any"

[[servers.forge.allow]]
tool = "read_file"
args.path = { prefix = "/srv/acme/" }
"#;

pub(crate) struct Guard<'a> {
    setup: &'a Setup,
    folder: TempDir,
    takes_fresh_pages: bool,
}

impl<'a> Guard<'a> {
    /// Before a stdio server with this many tools, all approved and allowed.
    pub(crate) fn of_stdio(setup: &'a Setup, tools: usize) -> Result<Self> {
        Self::of_ourselves(setup, "--serve-stdio", tools, "")
    }

    /// The same, under a block that grants nothing.
    pub(crate) fn of_confined(setup: &'a Setup, tools: usize) -> Result<Self> {
        Self::of_ourselves(setup, "--serve-stdio", tools, "\nsandbox = {}")
    }

    /// The same, with each tool on a page of its own.
    pub(crate) fn of_pages(setup: &'a Setup, tools: usize) -> Result<Self> {
        Self::of_ourselves(setup, "--serve-pages", tools, "")
    }

    fn of_ourselves(setup: &'a Setup, flag: &str, tools: usize, more: &str) -> Result<Self> {
        let command = format!(r#"command = [{}, "{flag}", "{tools}"]"#, quote(&ourselves()?));
        Self::new(setup, &(command + more), tools)
    }

    pub(crate) fn of_http(setup: &'a Setup, port: u16, tools: usize) -> Result<Self> {
        Self::new(setup, &format!(r#"url = "http://127.0.0.1:{port}/mcp""#), tools)
    }

    /// `server` is its table's keys.
    pub(crate) fn new(setup: &'a Setup, server: &str, tools: usize) -> Result<Self> {
        let allow = |at| format!("\n[[servers.forge.allow]]\ntool = \"{}\"\n", tool_name(at));
        let others: String = (2..tools).map(allow).collect();
        let limits = format!("\n[limits]\nrules = {}\n", tools.max(4096));
        Self::with_config(setup, &[server, BOUND, &others, &limits].concat())
    }

    /// With no rules but those in `rest`, which follows the head of the server's table.
    pub(crate) fn with_config(setup: &'a Setup, rest: &str) -> Result<Self> {
        Self::approved(setup, &["absent_provenance = 'originate'", HEAD, rest].concat())
    }

    /// The same, for a guard that demands seals.
    pub(crate) fn gate(setup: &'a Setup, rest: &str) -> Result<Self> {
        Self::approved(setup, &["absent_provenance = 'reject'", HEAD, rest].concat())
    }

    fn approved(setup: &'a Setup, config: &str) -> Result<Self> {
        let guard = Self { setup, folder: tempfile::tempdir()?, takes_fresh_pages: false };
        fs::write(guard.folder.path().join("toolbound.toml"), config)?;
        let approval =
            guard.command(&["approve", "forge", "--yes"]).stdin(Stdio::null()).output()?;
        let said = String::from_utf8_lossy(&approval.stderr);
        ensure!(approval.status.success(), "`toolbound approve` failed: {said}");
        Ok(guard)
    }

    /// glibc reuses freed blocks of up to 32 MiB, and maps larger ones afresh. That step would pass
    /// for growth, so this has every large block mapped afresh.
    pub(crate) fn taking_fresh_pages(self) -> Self {
        Self { takes_fresh_pages: true, ..self }
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.setup.toolbound);
        command.args(args).env_remove("TOOLBOUND_DELEGATION");
        command.env("TOOLBOUND_CONFIG", self.folder.path().join("toolbound.toml"));
        command.env("TOOLBOUND_STATE", self.folder.path().join("state"));
        command.env("XDG_CACHE_HOME", self.folder.path().join("cache"));
        command.envs(self.takes_fresh_pages.then_some(("MALLOC_MMAP_THRESHOLD_", "131072")));
        command
    }

    /// Revokes a key that nothing uses, since a shared state that does not exist is cheaper to ask.
    pub(crate) fn fill_shared_state(&self) -> Result<()> {
        let revoked = self.command(&["revoke", "--key", &"A".repeat(43)]).output()?;
        let said = String::from_utf8_lossy(&revoked.stderr);
        ensure!(revoked.status.success(), "`toolbound revoke` failed: {said}");
        Ok(())
    }

    /// Fails unless the server was started with the kernel enforcing all of its sandbox, at `level`.
    pub(crate) fn check_confined(&self, level: &str) -> Result<()> {
        let launches = self.command(&["log", "--json", "--event", "sandbox"]).output()?.stdout;
        let launches = String::from_utf8_lossy(&launches);
        let wanted = [r#""claims":[]"#, &format!(r#""level":"{level}""#)];
        ensure!(
            wanted.iter().all(|it| launches.contains(it)),
            "it was not so confined: {launches}"
        );
        Ok(())
    }

    /// Fails unless the audit log holds a record of exactly this many admitted calls.
    pub(crate) fn check_log(&self, calls: u64) -> Result<()> {
        let mut logged = 0;
        for entry in fs::read_dir(self.folder.path().join("state"))? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with("audit") {
                let parts = [r#""decision":"admitted""#, r#""method":"tools/call""#];
                let is_admitted = |record: &&str| parts.iter().all(|part| record.contains(part));
                logged += fs::read_to_string(entry.path())?.lines().filter(is_admitted).count();
            }
        }
        ensure!(logged as u64 == calls, "the audit log holds {logged} calls of {calls}");
        Ok(())
    }
}
