//! `cargo xtask api`: compares each library's public API with its snapshot in `xtask/api/`.

mod lines;
pub(crate) mod rustdoc;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lexopt::prelude::*;
use serde::Deserialize;

use crate::process::{cargo, stdout_of};

/// The other crates that a public API may name, and the libraries that may (all, if none is given).
/// Each ties our compatibility promise to that crate's major version.
const ALLOWED: &[(&str, &[&str])] = &[
    ("serde", &[]),
    ("serde_json", &[]),
    ("tokio", &["toolbound-transport"]),
    ("url", &["toolbound-transport", "toolbound-runtime"]),
];

pub(crate) struct Options {
    write: bool,
}

impl Options {
    pub(crate) fn parse(mut args: lexopt::Parser) -> Result<Self> {
        let mut options = Self { write: false };
        while let Some(arg) = args.next()? {
            match arg {
                Long("write") => options.write = true,
                other => return Err(other.unexpected().into()),
            }
        }
        Ok(options)
    }
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    target_directory: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    features: BTreeMap<String, Vec<String>>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<bool> {
    let metadata = stdout_of(cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
    let metadata: Metadata = serde_json::from_str(&metadata).context("bad cargo metadata")?;
    rustdoc::build()?;

    let folder = crate::workspace().join("xtask/api");
    fs::create_dir_all(&folder)?;
    let mut left_over: BTreeSet<_> =
        fs::read_dir(&folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    let (mut is_current, mut leaks) = (true, Vec::new());
    for package in &metadata.packages {
        let is_library = |target: &&Target| target.kind.iter().any(|kind| kind == "lib");
        let Some(library) = package.targets.iter().find(is_library) else { continue };
        let json = metadata.target_directory.join(format!("doc/{}.json", library.name));
        let items = rustdoc::items(&json)?;
        let api = lines::shorten(&items, &library.name);
        leaks.extend(leaks_of(&package.name, &api.foreign));

        let file = folder.join(format!("{}.txt", package.name));
        left_over.remove(&file);
        let text: String =
            features(package).chain(api.lines).map(|line| format!("{line}\n")).collect();
        is_current &= settle(&file, &text, options)?;
    }
    for file in left_over {
        is_current &= settle(&file, "", options)?;
    }

    if !is_current {
        println!(
            "FAIL the public API differs from its snapshots.\n\
             A line that is removed or changed (-) BREAKS THE COMPATIBILITY PROMISE: put it back.\n\
             So does a new variant, field or required method on a type that is not `non_exhaustive`.\n\
             Any other new line (+) becomes a promise. To record it, run `cargo xtask api --write`."
        );
    }
    for leak in &leaks {
        println!("FAIL {leak}");
    }
    Ok(is_current && leaks.is_empty())
}

fn features(package: &Package) -> impl Iterator<Item = String> {
    let defaults = package.features.get("default").into_iter().flatten();
    let named = package.features.keys().filter(|name| *name != "default");
    named
        .map(|name| format!("feature {name}"))
        .chain(defaults.map(|name| format!("default feature {name}")))
}

/// Shows how `text` differs from the file, and says whether the file now holds it.
fn settle(file: &Path, text: &str, options: &Options) -> Result<bool> {
    let recorded = match fs::read_to_string(file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
        read => read.with_context(|| format!("cannot read {}", file.display()))?,
    };
    let changes = changes(&recorded, text);
    if changes.is_empty() {
        return Ok(true);
    }
    let shown = file.strip_prefix(crate::workspace()).unwrap_or(file).display();
    if !options.write {
        println!("{shown}\n{}\n", changes.join("\n"));
        return Ok(false);
    }
    if text.is_empty() { fs::remove_file(file) } else { fs::write(file, text) }
        .with_context(|| format!("cannot write {shown}"))?;
    let broken = changes.iter().filter(|line| line.starts_with('-')).count();
    println!("wrote {shown}: {broken} lines removed, {} added", changes.len() - broken);
    Ok(true)
}

/// The lines that are gone, then those that are new. Each line stands alone, so order is no change.
fn changes(before: &str, after: &str) -> Vec<String> {
    let only_in = |one: &str, other: &str, sign: char| {
        let other: BTreeSet<_> = other.lines().collect();
        let lines = one.lines().filter(|line| !other.contains(line));
        lines.map(|line| format!("{sign} {line}")).collect::<Vec<_>>()
    };
    [only_in(before, after, '-'), only_in(after, before, '+')].concat()
}

fn leaks_of(package: &str, foreign: &BTreeMap<String, String>) -> Vec<String> {
    let is_allowed = |name: &str| {
        ALLOWED.iter().any(|(allowed, packages)| {
            *allowed == name && (packages.is_empty() || packages.contains(&package))
        })
    };
    let leaks = foreign.iter().filter(|(name, _)| !is_allowed(name));
    leaks
        .map(|(name, line)| {
            format!(
                "{package} exposes the crate {name}, which xtask/src/api/mod.rs does not allow: {line}"
            )
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_line_is_a_removal_and_a_moved_one_is_nothing() {
        assert_eq!(changes("a\nb\n", "b\na\n"), [""; 0]);
        assert_eq!(changes("fn f(u8)\nb\n", "b\nfn f(u16)\n"), ["- fn f(u8)", "+ fn f(u16)"]);
    }

    #[test]
    fn a_crate_outside_the_list_is_a_leak() {
        let foreign = ["serde_json", "p256"].map(|name| (name.to_owned(), "line".to_owned()));
        let leaks = leaks_of("toolbound-jose", &foreign.into());
        assert!(matches!(&leaks[..], [leak] if leak.contains("the crate p256")), "{leaks:?}");
    }
}
