//! Stand-ins for the two Apple frameworks through which toolbound reads the system's trusted
//! certificates. A linker needs only the names that each exports, so it then needs no Apple SDK.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{cargo, stdout_of};

/// Each framework, and the crate that declares its functions.
const FRAMEWORKS: [(&str, &str); 2] =
    [("CoreFoundation", "core-foundation-sys"), ("Security", "security-framework-sys")];

/// Writes them in `folder`, for the linker to search.
pub(crate) fn write(folder: PathBuf) -> Result<PathBuf> {
    let metadata = stdout_of(cargo().args(["metadata", "--locked", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let packages = metadata.get("packages").and_then(Value::as_array).context("no packages")?;
    for (name, declarer) in FRAMEWORKS {
        let package = packages.iter().find(|it| it.get("name").is_some_and(|it| it == declarer));
        let manifest = package.and_then(|it| it.get("manifest_path")?.as_str());
        let manifest = manifest.with_context(|| format!("nothing uses {declarer} any more"))?;
        let symbols = Vec::from_iter(declared(&Path::new(manifest).with_file_name("src"))?);
        let targets = "targets: [ x86_64-macos, arm64-macos ]";
        let text = format!(
            "--- !tapi-tbd\ntbd-version: 4\n{targets}\n\
             install-name: '/System/Library/Frameworks/{name}.framework/Versions/A/{name}'\n\
             exports:\n  - {targets}\n    symbols: [ {} ]\n...\n",
            symbols.join(", ")
        );
        let framework = folder.join(format!("{name}.framework"));
        fs::create_dir_all(&framework)?;
        fs::write(framework.join(format!("{name}.tbd")), text)?;
    }
    Ok(folder)
}

/// The linker's name for each public function and static in a folder of Rust source.
fn declared(source: &Path) -> Result<BTreeSet<String>> {
    let mut symbols = BTreeSet::new();
    for file in fs::read_dir(source)? {
        for line in fs::read_to_string(file?.path())?.lines().map(str::trim_start) {
            let rest = ["pub fn ", "pub static "].iter().find_map(|it| line.strip_prefix(it));
            let name = rest.and_then(|it| it.trim_start_matches("mut ").split(['(', ':']).next());
            symbols.extend(name.map(|name| format!("_{name}")));
        }
    }
    Ok(symbols)
}
