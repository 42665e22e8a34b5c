//! One cargo run a platform, for the command and Python's extension together.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use toml_edit::DocumentMut;

use super::inspect::{self, Kind};
use super::release::{Release, VERSION};
use crate::cross::{self, Platform};
use crate::process::stdout_of;

/// What cargo says of each thing that it built.
#[derive(Deserialize)]
pub(super) struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
    profile: Profile,
}

#[derive(Deserialize)]
struct Profile {
    overflow_checks: bool,
}

/// Builds a release, and says what is wrong with it.
pub(super) fn release(platform: Platform) -> Result<(Release, Vec<String>)> {
    let places = cross::local_places()?;
    let mut cargo = platform.cargo("zigbuild")?;
    let given = cargo.get_envs().find(|(name, _)| *name == "CARGO_ENCODED_RUSTFLAGS");
    let mut flags = Vec::from_iter(given.and_then(|(_, flags)| Some(flags?.to_owned())));
    let maps = |flag| places.iter().map(move |(from, to)| format!("{flag}={from}={to}"));
    flags.extend(maps("--remap-path-prefix").map(OsString::from));
    cargo
        .args(["--release", "--message-format=json-render-diagnostics"])
        .args(["-p", "toolbound-cli", "-p", "toolbound-python"])
        .args(["--features", "toolbound-python/extension"])
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f".as_ref()))
        .env("CFLAGS", Vec::from_iter(maps("-ffile-prefix-map")).join(" "))
        .env("CARGO_PROFILE_RELEASE_STRIP", "symbols")
        // The stable ABI needs no interpreter: Windows imports from python3.dll by name, and
        // elsewhere the process that loads the extension has the symbols.
        .env("PYO3_NO_PYTHON", "1")
        .env("PYO3_BUILD_EXTENSION_MODULE", "1");
    let artifacts = artifacts(&stdout_of(&mut cargo)?, platform);

    let [program, extension] = match platform {
        Platform::LinuxX64 | Platform::LinuxArm64 => ["toolbound", "libtoolbound_python.so"],
        Platform::MacX64 | Platform::MacArm64 => ["toolbound", "libtoolbound_python.dylib"],
        Platform::WindowsX64 => ["toolbound.exe", "toolbound_python.dll"],
    }
    .map(|name| {
        let path = artifacts.iter().flat_map(|it| &it.filenames).find(|it| it.ends_with(name));
        anyhow::Ok(fs::read(path.with_context(|| format!("cargo built no {name}"))?)?)
    });
    let (program, extension) = (program?, extension?);

    let mut faults = unchecked(&artifacts);
    let tools = cross::tools().display().to_string();
    let local = Vec::from_iter(places.iter().map(|(path, _)| path.as_str()).chain([&*tools]));
    for (kind, bytes) in [(Kind::Program, &program), (Kind::Extension, &extension)] {
        let found = inspect::faults(bytes, kind, platform, &local)?;
        faults.extend(found.iter().map(|fault| format!("{kind} {fault}")));
    }
    let notices = notices(&artifacts)?.into();
    Ok((Release { platform, version: VERSION.into(), program, extension, notices }, faults))
}

/// What was built for the platform, without build scripts and macros.
pub(super) fn artifacts(messages: &str, platform: Platform) -> Vec<Artifact> {
    let all = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    // A toolchain's folder has the triple in its name too, but not as all of it.
    all.filter(|it| it.filenames.iter().flatten().any(|part| part == platform.triple())).collect()
}

pub(super) fn unchecked(artifacts: &[Artifact]) -> Vec<String> {
    let unchecked = artifacts.iter().filter(|it| !it.profile.overflow_checks);
    unchecked.map(|it| format!("{} has no overflow checks", it.manifest_path.display())).collect()
}

/// Each licence text once, after the crates that ship it.
fn notices(artifacts: &[Artifact]) -> Result<String> {
    let mut texts = BTreeMap::<String, BTreeSet<String>>::new();
    for Artifact { manifest_path, .. } in artifacts {
        let manifest: DocumentMut = fs::read_to_string(manifest_path)?.parse()?;
        let field = |key| manifest.get("package")?.get(key)?.as_str();
        let name = field("name").context("a crate has no name")?;
        if name.starts_with("toolbound") {
            continue;
        }
        let [version, licence] = ["version", "license"].map(|key| field(key).unwrap_or_default());
        let mut found = licence_texts(manifest_path.parent().unwrap_or(manifest_path))?;
        if found.is_empty() {
            found.push("These crates name their licence, and ship no text of it.".into());
        }
        for text in found {
            texts.entry(text).or_default().insert(format!("{name} {version} ({licence})\n"));
        }
    }
    let mut notices =
        "toolbound holds code of Rust's standard library (MIT OR Apache-2.0), of the \
        runtime libraries that Zig links in, and of these crates.\n"
            .to_owned();
    for (text, crates) in texts {
        notices += &format!("\n{}\n{}\n{text}\n", "=".repeat(80), String::from_iter(crates));
    }
    Ok(notices)
}

fn licence_texts(folder: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        if path.is_file() && ["LICEN", "COPYING", "NOTICE"].iter().any(|it| name.starts_with(it)) {
            texts.push(String::from_utf8_lossy(&fs::read(path)?).trim().to_owned());
        }
    }
    Ok(texts)
}
