//! `--try`: installs the packages as a user with no Rust would, and guards a real server with them.

use std::env::{self, consts};
use std::ffi::OsString;
use std::fs;
use std::io::{BufRead as _, BufReader, Write as _};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::release::{NOTICES, Release, VERSION};
use super::{archive, npm, registry, wheel};
use crate::cross::Platform;

const LIMIT: Duration = Duration::from_secs(15);
const PATIENCE: Duration = Duration::from_secs(60);
const HOST_FILE: &str = ".cursor/mcp.json";
const NOTE: &str = "from the real server";
const LIBRARY: &str = "import toolbound as t; \
    d = t.Delegation.issue(t.Key.generate(), [t.allow('a')], servers='urn:s'); d.seal('a', {})";

/// Shell commands, run in a new home folder.
struct Way {
    name: &'static str,
    /// Not timed.
    prepare: &'static str,
    install: &'static str,
    toolbound: &'static str,
    python: Option<&'static str>,
    /// Removes all that the user may think is no longer needed.
    clean: &'static str,
    upgrade: &'static str,
    /// Whether hosts run the upgrade with no further `wrap`.
    upgrades_hosts: bool,
}

const WAYS: [Way; 6] = [
    Way {
        name: "uvx",
        prepare: "",
        install: "",
        toolbound: r#"uvx --no-index --find-links "$FILES" toolbound@latest"#,
        python: Some(r#"uv run --no-index --find-links "$FILES" --with toolbound python"#),
        clean: "uv cache clean",
        upgrade: "",
        upgrades_hosts: false,
    },
    Way {
        name: "uv tool install",
        prepare: "",
        install: r#"uv tool install --no-index --find-links "$FILES" toolbound"#,
        toolbound: ".local/bin/toolbound",
        python: None,
        clean: "uv cache clean",
        upgrade: r#"uv tool upgrade --no-index --find-links "$FILES" toolbound"#,
        upgrades_hosts: true,
    },
    Way {
        name: "pip install",
        prepare: r#""$UV_PYTHON" -m venv venv"#,
        install: r#"venv/bin/pip install --no-index --find-links "$FILES" toolbound"#,
        toolbound: "venv/bin/toolbound",
        python: Some("venv/bin/python"),
        clean: "venv/bin/pip uninstall --yes toolbound",
        upgrade: r#"venv/bin/pip install --no-index --find-links "$FILES" toolbound"#,
        upgrades_hosts: false,
    },
    Way {
        name: "npx",
        prepare: "",
        install: "",
        toolbound: "npx --yes toolbound@latest",
        python: None,
        clean: "npm cache clean --force && rm -r .npm/_npx",
        upgrade: "",
        upgrades_hosts: false,
    },
    Way {
        name: "npm install -g",
        prepare: "",
        install: "npm install -g toolbound",
        toolbound: "global/bin/toolbound",
        python: None,
        clean: "npm uninstall -g toolbound && npm cache clean --force",
        upgrade: "npm install -g toolbound@latest",
        upgrades_hosts: false,
    },
    Way {
        name: "npm, from files",
        prepare: "",
        install: FROM_TARBALLS,
        toolbound: "global/bin/toolbound",
        python: None,
        clean: "rm -r global && npm cache clean --force",
        upgrade: FROM_TARBALLS,
        upgrades_hosts: false,
    },
];
const FROM_TARBALLS: &str =
    r#"npm install -g --offline "$FILES"/toolbound-[0-9]*.tgz "$FILES/toolbound-$PLATFORM"-*.tgz"#;

/// Where one release's packages come from.
struct Source {
    files: PathBuf,
    registry: String,
    program: Vec<u8>,
}

struct User<'a> {
    home: PathBuf,
    interop: &'a Path,
    platform: Platform,
    search: &'a OsString,
}

pub(super) fn run(folder: &Path) -> Result<bool> {
    let platform = match (consts::OS, consts::ARCH) {
        ("linux", "x86_64") => Platform::LinuxX64,
        ("linux", "aarch64") => Platform::LinuxArm64,
        _ => bail!("--try runs on Linux"),
    };
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().canonicalize()?;
    let (this, next) = sources(folder, platform, &root.join("next"))
        .with_context(|| format!("run `cargo xtask dist {}` first", platform.name()))?;
    let interop = crate::interop::folder()?;
    let folders = [interop.join("bin"), "/usr/bin".into(), "/bin".into()];
    let cargo = folders.iter().find(|folder| folder.join("cargo").exists());
    ensure!(cargo.is_none(), "the trial needs a PATH with no Rust, and {cargo:?} has it");
    let search = env::join_paths(folders)?;

    let mut is_well = true;
    for (number, way) in WAYS.iter().enumerate() {
        let home = root.join(number.to_string());
        let user = User { home, interop: &interop, platform, search: &search };
        let outcome = user.follow(way, &this, &next);
        is_well &= outcome.as_ref().is_ok_and(|took| *took <= LIMIT);
        match outcome {
            Ok(took) => println!(
                "{:<16} installed in {:.1} s of {} s; ran, guarded, outlived a cleaning, upgraded",
                way.name,
                took.as_secs_f64(),
                LIMIT.as_secs(),
            ),
            Err(fault) => println!("{:<16} FAILED: {fault:#}", way.name),
        }
    }
    Ok(is_well)
}

/// This release, and a stand-in for the next: a higher number, and a byte more in the program.
fn sources(folder: &Path, platform: Platform, later: &Path) -> Result<(Source, Source)> {
    let read = |ending| archive::read(&folder.join(wheel::file_name(VERSION, platform)), ending);
    let program = read("/scripts/toolbound")?;
    let next = Release {
        platform,
        version: "999.0.0".into(),
        program: [&program[..], b"\n"].concat(),
        extension: read(wheel::extension_name(platform))?,
        notices: read(NOTICES)?,
    };
    fs::create_dir(later)?;
    wheel::pack(&next, later)?;
    npm::pack(&next, later)?;
    let source = |files: &Path, program| {
        anyhow::Ok(Source { files: files.into(), registry: registry::start(files)?, program })
    };
    Ok((source(folder, program)?, source(later, next.program)?))
}

impl User<'_> {
    /// Gives the time from nothing to a first answer.
    fn follow(&self, way: &Way, this: &Source, next: &Source) -> Result<Duration> {
        let toolbound = |source, words| self.shell(source, &format!("{} {words}", way.toolbound));
        fs::create_dir_all(self.home.join(".cursor"))?;
        self.shell(this, way.prepare)?;
        let started = Instant::now();
        self.shell(this, way.install)?;
        toolbound(this, "--version")?;
        let took = started.elapsed();

        toolbound(this, "demo")?;
        if let Some(python) = way.python {
            self.shell(this, &format!("{python} -c \"{LIBRARY}\""))?;
        }
        let files = self.home.join("files");
        fs::create_dir(&files)?;
        fs::write(files.join("note.txt"), NOTE)?;
        let server = self.interop.join("npm/node_modules/.bin/mcp-server-filesystem");
        let entry = json!({ "command": self.interop.join("bin/node"), "args": [server, files] });
        fs::write(self.home.join(HOST_FILE), json!({ "mcpServers": { "fs": entry } }).to_string())?;
        toolbound(this, "wrap --yes")?;
        ensure!(self.host(this)?.read_note().is_err(), "a call passed before its approval");
        toolbound(this, "approve --yes")?;
        let report = toolbound(this, "doctor --json")?;
        ensure!(!report.contains("machine.unchecked-build"), "it has no overflow checks");

        self.shell(this, way.clean)?;
        let mut running = self.host(this).context("after a cleaning")?;
        running.read_note().context("after a cleaning")?;

        self.shell(next, way.upgrade)?;
        if !way.upgrades_hosts {
            let report = toolbound(next, "doctor --json")?;
            // The later package holds another build of the same version.
            ensure!(report.contains("hosts.other-guard"), "doctor misses the other copy: {report}");
            toolbound(next, "wrap --yes --replace-copy")?;
        }
        self.shell(next, way.clean)?;
        running.read_note().context("in a guard that ran through an upgrade")?;
        self.host(next).and_then(|mut host| host.read_note()).context("after an upgrade")?;
        Ok(took)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env_clear().env("HOME", &self.home);
        command.env("PATH", self.search);
        command
    }

    fn shell(&self, source: &Source, line: &str) -> Result<String> {
        let output = self
            .command("/bin/sh".as_ref())
            .args(["-c", line])
            .env("FILES", &source.files)
            .env("PLATFORM", self.platform.name())
            .env("UV_PYTHON", self.interop.join("py1/bin/python").canonicalize()?)
            .env("UV_OFFLINE", "1")
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("npm_config_registry", &source.registry)
            .env("npm_config_prefix", self.home.join("global"))
            .envs(
                ["audit", "fund", "update_notifier"]
                    .map(|it| (format!("npm_config_{it}"), "false")),
            )
            .stdin(Stdio::null())
            .output()?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        ensure!(output.status.success(), "`{line}` ended with {}\n{stdout}{stderr}", output.status);
        Ok(stdout.into_owned())
    }

    /// Starts the entry as its host would. It must run the program of `source`.
    fn host(&self, source: &Source) -> Result<Host> {
        #[derive(Deserialize)]
        struct Entry {
            command: PathBuf,
            args: Vec<String>,
        }
        let file: Value = serde_json::from_slice(&fs::read(self.home.join(HOST_FILE))?)?;
        let Entry { command, args } =
            Entry::deserialize(file.pointer("/mcpServers/fs").context("the entry is gone")?)?;
        let program = fs::read(&command).with_context(|| format!("cannot read {command:?}"))?;
        ensure!(program == source.program, "{command:?} is not this release's program");

        let mut command = self.command(&command);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut guard = command.spawn()?;
        let stdout = BufReader::new(guard.stdout.take().context("no pipe")?);
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut host = Host { guard, lines, id: 0, note: self.home.join("files/note.txt") };
        let client = json!({ "name": "trial", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        host.request("initialize", &hello)?;
        host.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        Ok(host)
    }
}

struct Host {
    guard: Child,
    lines: Receiver<String>,
    id: u64,
    note: PathBuf,
}

impl Host {
    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(writeln!(self.guard.stdin.as_mut().context("no pipe")?, "{message}")?)
    }

    fn request(&mut self, method: &str, params: &Value) -> Result<String> {
        self.id += 1;
        self.send(&json!({ "jsonrpc": "2.0", "id": self.id, "method": method, "params": params }))?;
        loop {
            let line =
                self.lines.recv_timeout(PATIENCE).context(format!("no answer to {method}"))?;
            if serde_json::from_str::<Value>(&line)?.get("id") == Some(&json!(self.id)) {
                return Ok(line);
            }
        }
    }

    fn read_note(&mut self) -> Result<()> {
        let call = json!({ "name": "read_text_file", "arguments": { "path": self.note } });
        let answer = self.request("tools/call", &call)?;
        ensure!(answer.contains(NOTE), "the call got {answer}");
        Ok(())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Waiting closes its input, at which a guard ends its server and then itself.
        drop(self.guard.wait());
    }
}
