//! The npm package `toolbound`, which is a launcher, and the package with one platform's program.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::archive::{self, Entry};
use super::release::{Release, own_licences};
use crate::cross::Platform;

/// One scope, so that nobody else can publish a platform's package.
fn package_of(platform: Platform) -> String {
    format!("@toolbound/{}", platform.name())
}

/// As `npm pack` names it.
fn file_name(package: &str, version: &str) -> String {
    format!("{}-{version}.tgz", package.trim_start_matches('@').replace('/', "-"))
}

pub(super) fn pack(release: &Release, folder: &Path) -> Result<()> {
    let Release { platform, version, .. } = release;
    let source = |name| Entry::from_workspace(name, &format!("xtask/npm/{name}"));
    let write = |name: &str, mut manifest: Map<String, Value>, mut files: Vec<Entry>| {
        manifest.extend([("name".into(), json!(name)), ("version".into(), json!(version))]);
        files.insert(0, Entry::new("package.json", format!("{:#}\n", Value::Object(manifest))));
        archive::tar(&folder.join(file_name(name, version)), &archive::under("package", files))
    };
    let mut launcher: Map<String, Value> = serde_json::from_slice(&source("package.json")?.bytes)?;

    let (os, cpu) = platform.name().split_once('-').context("a platform's name has two parts")?;
    let mut native: Map<String, Value> = serde_json::from_value(json!({
        "description": format!("The program of the package toolbound, for {}", platform.name()),
        "license": launcher.get("license"),
        "os": [os],
        "cpu": [cpu],
        // Yarn would leave it in a zip file, from which nothing runs.
        "preferUnplugged": true,
    }))?;
    native.extend((os == "linux").then(|| ("libc".into(), json!(["glibc"]))));
    write(&package_of(*platform), native, release.with_program()?)?;

    let optional = Map::from_iter(Platform::ALL.map(|it| (package_of(it), json!(version))));
    launcher.insert("optionalDependencies".into(), optional.into());
    let mut files = own_licences()?;
    files.extend([source("README.md")?, source("toolbound.cjs")?.executable()]);
    write("toolbound", launcher, files)
}
