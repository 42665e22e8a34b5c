//! A platform's wheel: the library of crates/python, and the command as a native script.

use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest as _, Sha256};
use toml_edit::{DocumentMut, Item};

use super::archive::{self, Entry, under};
use super::inspect::MACOS;
use super::release::Release;
use crate::cross::{GLIBC, Platform};
use crate::process::{in_workspace, stdout_of};

/// As the feature `abi3-py310` in crates/python.
const ABI: &str = "cp310-abi3";
const SOURCES: &str = "crates/python/python/";

fn platform_tags(platform: Platform) -> Vec<String> {
    let glibc = GLIBC.replace('.', "_");
    let linux = |cpu| vec![format!("manylinux2014_{cpu}"), format!("manylinux_{glibc}_{cpu}")];
    match platform {
        Platform::LinuxX64 => linux("x86_64"),
        Platform::LinuxArm64 => linux("aarch64"),
        Platform::MacX64 => vec![format!("macosx_{MACOS}_0_x86_64")],
        Platform::MacArm64 => vec![format!("macosx_{MACOS}_0_arm64")],
        Platform::WindowsX64 => vec!["win_amd64".into()],
    }
}

pub(super) fn file_name(version: &str, platform: Platform) -> String {
    format!("toolbound-{version}-{ABI}-{}.whl", platform_tags(platform).join("."))
}

pub(super) fn extension_name(platform: Platform) -> &'static str {
    match platform {
        Platform::WindowsX64 => "toolbound/_native.pyd",
        _ => "toolbound/_native.abi3.so",
    }
}

pub(super) fn pack(release: &Release, folder: &Path) -> Result<()> {
    let Release { platform, version, .. } = release;
    let mut files = Vec::new();
    // Git's list leaves out caches, and an extension that `maturin develop` put there.
    for path in stdout_of(in_workspace("git").args(["ls-files", SOURCES]))?.lines() {
        files.push(Entry::from_workspace(path.trim_start_matches(SOURCES), path)?);
    }
    files.push(Entry::new(extension_name(*platform), &*release.extension).executable());
    files.extend(under(&format!("toolbound-{version}.data/scripts"), vec![release.program()]));

    let licences = release.licences()?;
    let mut wheel = "Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n".to_owned();
    wheel.extend(platform_tags(*platform).iter().map(|tag| format!("Tag: {ABI}-{tag}\n")));
    let info = format!("toolbound-{version}.dist-info");
    files.push(Entry::new(format!("{info}/METADATA"), metadata(version, &licences)?));
    files.push(Entry::new(format!("{info}/WHEEL"), wheel));
    files.extend(under(&format!("{info}/licenses"), licences));

    let line = |Entry { name, bytes, .. }: &Entry| {
        format!("{name},sha256={},{}\n", URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)), bytes.len())
    };
    let record = String::from_iter(files.iter().map(line)) + &format!("{info}/RECORD,,\n");
    files.push(Entry::new(format!("{info}/RECORD"), record));
    archive::zip(&folder.join(file_name(version, *platform)), &files)
}

/// From pyproject.toml, so that this wheel and one that pip builds say the same.
fn metadata(version: &str, licences: &[Entry]) -> Result<String> {
    let read = |name| std::fs::read_to_string(crate::workspace().join("crates/python").join(name));
    let document: DocumentMut = read("pyproject.toml")?.parse()?;
    let project = document.get("project").context("pyproject.toml has no [project]")?;
    let text = |key| project.get(key).and_then(Item::as_str).context(format!("no project.{key}"));
    let list = |item: Option<&Item>| -> Vec<String> {
        let items = item.and_then(Item::as_array).into_iter().flatten();
        items.filter_map(|it| Some(it.as_str()?.to_owned())).collect()
    };
    let mut fields = vec![
        ("Metadata-Version", "2.4".to_owned()),
        ("Name", text("name")?.into()),
        ("Version", version.into()),
        ("Summary", text("description")?.into()),
        ("Keywords", list(project.get("keywords")).join(",")),
        ("License-Expression", text("license")?.into()),
        ("Requires-Python", text("requires-python")?.into()),
        ("Description-Content-Type", "text/markdown".into()),
    ];
    fields.extend(licences.iter().map(|it| ("License-File", it.name.clone())));
    for (field, key) in [("Classifier", "classifiers"), ("Requires-Dist", "dependencies")] {
        fields.extend(list(project.get(key)).into_iter().map(|it| (field, it)));
    }
    let extras = project.get("optional-dependencies").and_then(Item::as_table_like);
    for (extra, needs) in extras.iter().flat_map(|table| table.iter()) {
        fields.push(("Provides-Extra", extra.into()));
        let needs = list(Some(needs)).into_iter();
        fields.extend(needs.map(|it| ("Requires-Dist", format!("{it} ; extra == '{extra}'"))));
    }
    let head = String::from_iter(fields.iter().map(|(name, value)| format!("{name}: {value}\n")));
    Ok(format!("{head}\n{}", read(text("readme")?)?))
}
