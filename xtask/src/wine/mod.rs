//! `cargo xtask wine`: runs the Windows build's tests under Wine, with Windows' own Node, Python
//! and uv. Every package is fetched beforehand, so nothing under Wine uses the network.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cross::{self, Platform};
use crate::interop::install::{self, part};
use crate::process::{self, stdout_of};

const CONDA: [&str; 2] = ["nodejs=22.22.2", "python=3.12.14"];
const NPM_SERVER: &str = "@modelcontextprotocol/server-memory@2026.8.31";
const PRNG: &str = include_str!("prng.c");

pub(crate) fn run(mut args: lexopt::Parser) -> Result<bool> {
    let version = stdout_of(Command::new("wine").arg("--version").env("WINEDEBUG", "-all"))
        .context("this needs Wine: `apt-get install wine wine64`")?;
    let root = crate::workspace().join("target/wine");
    programs(&root)?;
    let wine = Wine(root.join("prefix"));
    part(&wine.0, &format!("{version}{PRNG}"), |_| wine.create())?;
    // Or each gap between two programs would cost a new start.
    process::run(wine.enter(&mut Command::new("wineserver")).arg("-p600"))?;

    let mut test = Platform::WindowsX64.cargo("test")?;
    test.args(["--package", "toolbound-cli", "--test", "windows", "--"]).args(args.raw_args()?);
    test.env("CARGO_TARGET_X86_64_PC_WINDOWS_GNULLVM_RUNNER", "wine");
    test.env("TOOLBOUND_TEST_PROGRAMS", &root).env("TOOLBOUND_TEST_NPM_SERVER", NPM_SERVER);
    eprint!("under {version}");
    Ok(wine.enter(&mut test).status()?.success())
}

/// Windows' Node, Python and uv, and what npm and uv will install from.
fn programs(root: &Path) -> Result<()> {
    part(&root.join("conda"), &CONDA.join(" "), |folder| {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]);
        create.args(["--platform", "win-64", "--no-pyc", "--prefix"]).arg(folder).args(CONDA);
        process::run(&mut create).context("this needs micromamba")?;
        // Unlike Windows, Wine prints a comment that comes before `@ECHO OFF`.
        for shim in ["npm.cmd", "npx.cmd"].map(|name| folder.join(name)) {
            fs::write(&shim, format!("@ECHO OFF\r\n{}", fs::read_to_string(&shim)?))?;
        }
        // Wine 8 lacks a function that it calls, and Python can do without it.
        Ok(fs::remove_file(folder.join("DLLs/_wmi.pyd"))?)
    })?;
    part(&root.join("npm"), NPM_SERVER, |folder| {
        fs::create_dir_all(folder)?;
        // npm picks releases that suit the Node which runs it, so this one must be as new.
        let node = install::node_programs(root)?.join("node");
        // Each asks for another form of a package's listing.
        for step in [&["install", NPM_SERVER][..], &["ci"]] {
            let mut npm = Command::new(&node);
            npm.arg(root.join("conda/node_modules/npm/bin/npm-cli.js")).args(step);
            npm.args(["--ignore-scripts", "--omit-lockfile-registry-resolved", "--loglevel=error"]);
            npm.args(["--prefix=.", "--cache=cache"]).current_dir(folder);
            process::run(&mut npm)?;
        }
        Ok(())
    })?;
    let pins = crate::workspace().join("xtask/interop/wine/requirements.txt");
    part(&root.join("wheels"), &fs::read_to_string(&pins)?, |folder| {
        let pip = |verb: &str| {
            let mut pip = Command::new("python3");
            pip.args(["-m", "pip", verb, "--quiet", "--no-deps", "--only-binary=:all:"]);
            pip.args(["--platform=win_amd64", "--python-version=3.12"]);
            pip
        };
        process::run(pip("download").arg("-r").arg(&pins).arg("--dest").arg(folder))?;
        let mut uv = pip("install");
        uv.args(["uv", "--no-index", "--find-links=.", "--target=uv"]);
        process::run(uv.current_dir(folder))
    })
}

/// A Wine prefix. Its processes, and no other prefix's, end when this is dropped.
struct Wine(PathBuf);

impl Wine {
    fn enter<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("WINEPREFIX", &self.0).env("WINEDEBUG", "-all").env_remove("DISPLAY");
        // Without Mono and Gecko, Wine does not offer to fetch them. Nor does it add to the user's menus.
        command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=")
    }

    fn create(&self) -> Result<()> {
        fs::create_dir_all(&self.0)?;
        process::run(self.enter(&mut Command::new("wine")).args(["winecfg", "-v", "win10"]))?;
        process::run(self.enter(&mut Command::new("wineserver")).arg("--wait"))?;
        let library = self.0.join("drive_c/windows/system32/bcryptprimitives.dll");
        if library.exists() {
            return Ok(());
        }
        let source = self.0.join("prng.c");
        fs::write(&source, PRNG)?;
        let mut zig = Command::new(install::zig(&cross::tools())?.join("python"));
        zig.args(["-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-shared", "-ladvapi32"]);
        process::run(zig.arg(source).arg("-o").arg(library))
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        let _may_have_ended = self.enter(&mut Command::new("wineserver")).arg("--kill").status();
    }
}
