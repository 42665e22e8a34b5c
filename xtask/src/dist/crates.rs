//! The crates as they are published. Cargo packages a crate's own profile and not its workspace's,
//! and warns on every run if a member has one. So the command gets it in a copy of the tree.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml_edit::DocumentMut;

use super::archive;
use super::release::VERSION;
use crate::process::{self, in_workspace, stdout_of};

pub(super) fn pack(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    let tree = folder.join("tree");
    for path in stdout_of(in_workspace("git").args(["ls-files", "-z"]))?.split_terminator('\0') {
        let copy = tree.join(path);
        fs::create_dir_all(copy.parent().unwrap_or(&tree))?;
        fs::copy(crate::workspace().join(path), copy).context(format!("cannot copy {path}"))?;
    }
    let root = fs::read_to_string(tree.join("Cargo.toml"))?;
    let manifest = tree.join("crates/cli/Cargo.toml");
    fs::write(&manifest, fs::read_to_string(&manifest)? + &release_profile(&root)?)?;

    let mut cargo = process::cargo();
    cargo.args(["package", "--workspace", "--exclude", "xtask", "--exclude", "toolbound-python"]);
    cargo.args(["--quiet", "--locked", "--allow-dirty", "--no-verify", "--target-dir", ".."]);
    process::run(cargo.current_dir(&tree))?;

    let packaged = folder.join(format!("package/toolbound-cli-{VERSION}.crate"));
    let manifest = archive::read(&packaged, &format!("{VERSION}/Cargo.toml"))?;
    ensure!(checks_overflow(str::from_utf8(&manifest)?), "{packaged:?} has no overflow checks");
    println!("{}", folder.join("package").display());
    Ok(())
}

pub(super) fn release_profile(root: &str) -> Result<String> {
    let mut document: DocumentMut = root.parse()?;
    document.retain(|key, _| key == "profile");
    let profiles = document.get_mut("profile").and_then(|it| it.as_table_mut());
    profiles.context("the workspace has no profile")?.retain(|name, _| name == "release");
    Ok(document.to_string())
}

pub(super) fn checks_overflow(manifest: &str) -> bool {
    let setting =
        |it: DocumentMut| it.get("profile")?.get("release")?.get("overflow-checks")?.as_bool();
    manifest.parse().ok().and_then(setting) == Some(true)
}
