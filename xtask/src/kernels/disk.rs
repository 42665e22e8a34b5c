//! The guest's disk: Debian's programs, the tests, and `init.sh`, on ext4.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::debian;
use super::kernel::Machine;
use crate::process::{cargo, run, stdout_of};

/// Each suite's crate, and the filters that pick its tests of the baseline and of blocks.
const SUITES: [(&str, &str); 2] = [("sandbox", ""), ("cli", "confining:: demo::")];

const FILES: [(&str, &str); 6] = [
    ("init", include_str!("init.sh")),
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\ntester:x:4321:4321::/home/tester:/bin/sh\n"),
    ("etc/group", "root:x:0:\ntester:x:4321:\n"),
    ("etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
    ("etc/resolv.conf", "nameserver 127.0.0.1\n"),
    ("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

pub(super) fn make(
    disk: &Path,
    folder: &Path,
    machine: &Machine,
    filters: &[String],
    demo: Option<&Path>,
) -> Result<()> {
    let tree = folder.join("tree");
    let programs = debian::programs(folder, machine)?;
    run(Command::new("rm").arg("-rf").args([&tree, disk]))?;
    run(Command::new("cp").arg("-a").args([&programs, &tree]))?;
    for name in ["dev", "proc", "sys", "run", "tmp", "var/tmp", "home/tester", "tests"] {
        fs::create_dir_all(tree.join(name))?;
    }
    for (name, text) in FILES {
        fs::write(tree.join(name), text)?;
    }
    let copy = |from: &Path, to: &Path| {
        let to = tree.join(to.strip_prefix("/").unwrap_or(to));
        fs::create_dir_all(to.parent().unwrap_or(&tree))?;
        fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))
    };

    let mut suites = String::new();
    for (package, target, program) in build(machine)? {
        if target == "toolbound" {
            // Its tests know it by this path.
            copy(&program, &program)?;
        } else if let Some((suite, picked)) = SUITES.iter().find(|it| package.ends_with(it.0)) {
            copy(&program, &Path::new("tests").join(suite))?;
            suites += &format!("{suite} {picked}\n");
        }
    }
    if let Some(binary) = demo {
        copy(binary, Path::new("tests/demo"))?;
    }
    fs::write(tree.join("tests/suites"), suites)?;
    // An empty line matches every name.
    fs::write(tree.join("tests/filters"), filters.join("\n") + "\n")?;

    run(Command::new("chmod").args(["-R", "a+rX"]).arg(&tree))?;
    run(Command::new("chmod").arg("a+x").arg(tree.join("init")))?;
    let mut format = Command::new("/sbin/mke2fs");
    format.args(["-q", "-t", "ext4", "-O", "^has_journal", "-d"]).args([&tree, disk]).arg("4G");
    run(&mut format).context("this needs Debian's e2fsprogs")?;
    Ok(fs::remove_dir_all(tree)?)
}

/// Builds the tests. Gives each program's package folder, target name and path.
fn build(machine: &Machine) -> Result<Vec<(PathBuf, String, PathBuf)>> {
    let mut command = match machine.cross {
        Some(platform) => platform.cargo("test")?,
        None => {
            let mut command = cargo();
            command.arg("test");
            command
        }
    };
    command.args(["--no-run", "--test", "it", "--message-format=json-render-diagnostics"]);
    command.arg(if machine.runs_the_command { "--workspace" } else { "-ptoolbound-sandbox" });
    let program = |line: &str| {
        let message: Value = line.parse().ok()?;
        let text = |pointer| message.pointer(pointer)?.as_str();
        let package = Path::new(text("/manifest_path")?).parent()?;
        Some((package.into(), text("/target/name")?.into(), text("/executable")?.into()))
    };
    Ok(stdout_of(&mut command)?.lines().filter_map(program).collect())
}
