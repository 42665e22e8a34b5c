//! `cargo xtask interop`: runs the tests that need real servers and clients.

pub(crate) mod install;

use std::env;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use lexopt::prelude::*;

use crate::process::{cargo, stdout_of};

const FOLDER_VARIABLE: &str = "TOOLBOUND_INTEROP";

#[derive(Default)]
pub(crate) struct Options {
    install_only: bool,
    popular: bool,
    packages: Vec<String>,
    filter: Option<String>,
}

impl Options {
    pub(crate) fn parse(mut args: lexopt::Parser) -> Result<Self> {
        let mut options = Self::default();
        while let Some(arg) = args.next()? {
            match arg {
                Long("install-only") => options.install_only = true,
                Long("popular") => options.popular = true,
                Long("package") | Short('p') => options.packages.push(args.value()?.string()?),
                Value(filter) if options.filter.is_none() => {
                    options.filter = Some(filter.string()?);
                }
                other => return Err(other.unexpected().into()),
            }
        }
        Ok(options)
    }
}

/// The folder of real servers and clients, installed unless one is given.
pub(crate) fn folder() -> Result<PathBuf> {
    let folder = match env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
        Some(given) => path::absolute(given)?,
        None => {
            let folder = crate::workspace().join("target/interop");
            install::everything(&folder)?;
            folder
        }
    };
    ensure!(folder.is_dir(), "{FOLDER_VARIABLE} names {}, which is no folder", folder.display());
    Ok(folder)
}

/// Says whether every test passed.
pub(crate) fn run(options: &Options) -> Result<bool> {
    let folder = folder()?;
    if options.install_only {
        println!("{}", folder.display());
        return Ok(true);
    }

    // The test harness takes the union of its filters, and we need the intersection.
    let listing = stdout_of(ignored_tests(options).arg("--list"))?;
    let filter = options.filter.as_deref().unwrap_or_default();
    let module = if options.popular { "popular::" } else { "interop::" };
    let names: Vec<_> = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .filter(|name| name.contains(module) && name.contains(filter))
        .collect();
    ensure!(!names.is_empty(), "no ignored `{module}` test has {filter:?} in its name");

    let status = ignored_tests(options)
        .arg("--exact")
        .args(names)
        .env(FOLDER_VARIABLE, &folder)
        .env("PATH", search_path(&folder)?)
        .status()
        .context("cannot start cargo")?;
    Ok(status.success())
}

fn ignored_tests(options: &Options) -> Command {
    let mut command = cargo();
    command.args(["test", "--tests", "--no-fail-fast"]);
    if options.packages.is_empty() {
        command.arg("--workspace");
    }
    for package in &options.packages {
        command.args(["--package", package]);
    }
    command.args(["--", "--ignored"]);
    command
}

/// `PATH` with our Node first, and last the folder where Debian puts nginx.
fn search_path(folder: &Path) -> Result<OsString> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = [folder.join("bin")].into_iter().chain(env::split_paths(&inherited));
    Ok(env::join_paths(folders.chain(["/usr/sbin".into()]))?)
}
