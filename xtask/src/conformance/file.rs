//! The committed vector files.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Case, Suite};

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct File {
    version: u32,
    suite: String,
    about: String,
    cases: Vec<Case>,
}

pub(super) fn folder() -> PathBuf {
    crate::workspace().join("conformance-vectors")
}

fn path(suite: &Suite) -> PathBuf {
    folder().join(format!("{}.json", suite.name))
}

fn generate(suite: &Suite) -> Result<String> {
    let name = suite.name;
    let mut cases = (suite.cases)().with_context(|| format!("cannot generate {name}"))?;
    ensure!(!cases.is_empty(), "{name} has no cases");
    cases.iter_mut().for_each(Case::sort_keys);
    let mut ids = HashSet::new();
    for case in &cases {
        ensure!(ids.insert(&case.id), "{name} has two cases with the id {:?}", case.id);
    }
    let file = File { version: VERSION, suite: name.into(), about: suite.about.into(), cases };
    Ok(ascii(&serde_json::to_string_pretty(&file)?) + "\n")
}

/// Escapes the non-ASCII characters of JSON text, so that no editor, terminal or locale hides or
/// normalises what a case is about.
pub(super) fn ascii(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => escaped.push(byte.into()),
            _ => drop(write!(escaped, "\\u{unit:04x}")),
        }
    }
    escaped
}

pub(super) fn write(suite: &Suite) -> Result<()> {
    let path = path(suite);
    fs::write(&path, generate(suite)?).with_context(|| format!("cannot write {}", path.display()))
}

fn text(suite: &Suite) -> Result<String> {
    let path = path(suite);
    let text = fs::read_to_string(&path).with_context(|| {
        format!("cannot read {}; `cargo xtask vectors --write` makes it", path.display())
    })?;
    // Git may check the file out with CRLF.
    Ok(text.replace("\r\n", "\n"))
}

pub(super) fn is_current(suite: &Suite) -> Result<bool> {
    Ok(text(suite)? == generate(suite)?)
}

pub(super) fn read(suite: &Suite) -> Result<Vec<Case>> {
    let name = suite.name;
    let file: File =
        serde_json::from_str(&text(suite)?).with_context(|| format!("{name}.json is damaged"))?;
    ensure!(file.version == VERSION, "{name}.json has version {}, not {VERSION}", file.version);
    Ok(file.cases)
}

/// Vector files that no suite generates.
pub(super) fn strays(suites: &[Suite]) -> Result<Vec<PathBuf>> {
    let mut strays = Vec::new();
    for entry in fs::read_dir(folder()).context("cannot list conformance-vectors")? {
        let found = entry?.path();
        let is_json = found.extension().is_some_and(|extension| extension == "json");
        if is_json && !suites.iter().any(|suite| path(suite) == found) {
            strays.push(found);
        }
    }
    Ok(strays)
}
