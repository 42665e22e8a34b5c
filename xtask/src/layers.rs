//! `cargo xtask layers`: checks what each crate depends on, and what its files import.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::circles;
use crate::process::{cargo, stdout_of};

/// A crate depends only on earlier rows. Tests may use any crate.
const LAYERS: &[&[&str]] = &[
    &["jcs", "sandbox-capabilities"],
    &["jose", "provenance-lattice", "trust-policy", "wire"],
    &["declarations", "seals"],
    &["regate"],
    &["guard", "publisher"],
    &["config", "confinement"],
    &["os"],
    &[FACADE, "sandbox", "transport", "store", "hosts", "packages"],
    &["deployment", "python"],
    &["runtime"],
    &["cli"],
];
const FACADE: &str = "toolbound";
/// This layer and those below it do no I/O. Nor does the facade.
const LAST_PURE_LAYER: usize = 5;
/// Runtimes, and the crates through which one does I/O.
const IMPURE: &[&str] = &[
    "async-executor",
    "async-io",
    "async-std",
    "futures-executor",
    "hyper",
    "mio",
    "rayon",
    "redis",
    "reqwest",
    "rusqlite",
    "smol",
    "socket2",
    "tokio",
    "ureq",
];
/// Cargo unifies features, so these would change how a user's own code reads JSON.
const FORBIDDEN_SERDE_JSON_FEATURES: &[&str] = &["arbitrary_precision", "preserve_order"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    dependencies: Vec<Dependency>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    src_path: PathBuf,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    kind: Option<String>,
    path: Option<String>,
}

pub(crate) fn run() -> Result<bool> {
    let metadata = stdout_of(cargo().args(["metadata", "--format-version=1", "--no-deps"]))?;
    let Metadata { packages } = serde_json::from_str(&metadata).context("bad cargo metadata")?;
    let mut problems = Vec::new();
    println!("{:<32} layer  dependencies", "package");
    for package in packages.iter().filter(|package| package.name != "xtask") {
        let name = &package.name;
        let Some(layer) = layer_of(name) else {
            problems.push(format!("{name} has no layer: give it one in xtask/src/layers.rs"));
            continue;
        };
        let tree = tree_of(name)?;
        let mut crates: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        crates.sort_unstable();
        crates.dedup();
        println!("{name:<32} {layer:>5} {:>13}", crates.len().saturating_sub(1));
        problems.extend(order_problems(package, layer));
        problems.extend(tree_problems(name, layer, &tree));
    }
    let folder = crate::workspace().join("crates");
    let roots = (packages.iter().flat_map(|package| &package.targets))
        .filter(|target| target.kind.iter().any(|kind| kind == "lib" || kind == "bin"))
        .filter_map(|target| Some(target.src_path.strip_prefix(&folder).ok()?.to_owned()));
    problems.extend(circles::problems(&folder, &roots.collect::<Vec<_>>(), circles::EXCEPTIONS)?);
    for problem in &problems {
        println!("FAIL {problem}");
    }
    Ok(problems.is_empty())
}

fn layer_of(package: &str) -> Option<usize> {
    let short = package.strip_prefix("toolbound-").unwrap_or(package);
    LAYERS.iter().position(|layer| layer.contains(&short))
}

/// What a user of this one package builds, as lines of `NAME VERSION|FEATURES`.
/// `cargo metadata` cannot say: it unifies features across the workspace and its tests.
fn tree_of(package: &str) -> Result<String> {
    stdout_of(cargo().args(["tree", "--quiet", "--package", package]).args([
        "--all-features",
        "--edges=normal",
        "--prefix=none",
        "--no-dedupe",
        "--format={p}|{f}",
    ]))
}

fn order_problems(package: &Package, layer: usize) -> Vec<String> {
    let ours = package.dependencies.iter().filter(|dependency| dependency.path.is_some());
    ours.filter(|dependency| dependency.kind.as_deref() != Some("dev"))
        .filter(|dependency| layer_of(&dependency.name).is_none_or(|other| other >= layer))
        .map(|other| format!("{} depends on {}, which is not below it", package.name, other.name))
        .collect()
}

fn tree_problems(package: &str, layer: usize, tree: &str) -> Vec<String> {
    let pure = layer <= LAST_PURE_LAYER || package == FACADE;
    let mut problems = Vec::new();
    for (described, features) in tree.lines().filter_map(|line| line.rsplit_once('|')) {
        let name = described.split(' ').next().unwrap_or(described);
        if pure && IMPURE.contains(&name) {
            problems.push(format!("{package} must do no I/O, but pulls in {name}"));
        }
        for feature in features.split(',') {
            if name == "serde_json" && FORBIDDEN_SERDE_JSON_FEATURES.contains(&feature) {
                problems.push(format!("{package} turns on serde_json's {feature}"));
            }
        }
    }
    problems.sort();
    problems.dedup();
    problems
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tests_may_depend_sideways_or_upwards() {
        let on = |name: &str, kind: Option<&str>| Dependency {
            name: format!("toolbound-{name}"),
            kind: kind.map(Into::into),
            path: Some(name.into()),
        };
        let dependencies =
            vec![on("jcs", None), on("wire", None), on("guard", Some("dev")), on("new", None)];
        assert_eq!(
            order_problems(
                &Package { name: "toolbound-jose".into(), dependencies, targets: vec![] },
                1
            ),
            [
                "toolbound-jose depends on toolbound-wire, which is not below it",
                "toolbound-jose depends on toolbound-new, which is not below it",
            ]
        );
    }

    #[test]
    fn a_runtime_is_refused_in_pure_crates_and_a_forbidden_feature_everywhere() {
        let tree = "serde_json v1.0.0|default,preserve_order,std\ntokio v1.0.0|rt\n";
        assert_eq!(tree_problems("toolbound-guard", 4, tree).len(), 2);
        assert_eq!(tree_problems("toolbound", LAST_PURE_LAYER + 1, tree).len(), 2);
        assert_eq!(
            tree_problems("toolbound-transport", LAST_PURE_LAYER + 1, tree),
            ["toolbound-transport turns on serde_json's preserve_order"]
        );
    }
}
