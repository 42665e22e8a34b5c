//! The public items of each library, from rustdoc's JSON.

use std::collections::HashSet;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::process::{self, cargo};

/// The format that Rust 1.95 writes.
const FORMAT: u32 = 57;
/// Set, to the real rustdoc, when cargo runs this program in its place.
const REAL_RUSTDOC: &str = "XTASK_REAL_RUSTDOC";

/// Writes `doc/CRATE.json` under the target folder, for every library.
///
/// JSON output needs `RUSTC_BOOTSTRAP`. Build scripts watch that variable, so giving it to cargo
/// would rebuild every dependency. Instead cargo runs this program as its rustdoc.
pub(super) fn build() -> Result<()> {
    process::run(
        cargo()
            .args(["doc", "--quiet", "--workspace", "--lib", "--no-deps", "--all-features"])
            .env(REAL_RUSTDOC, env::var_os("RUSTDOC").unwrap_or_else(|| "rustdoc".into()))
            .env("RUSTDOC", env::current_exe()?)
            .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
            .env_remove("CARGO_ENCODED_RUSTDOCFLAGS"),
    )
}

/// Runs the real rustdoc, if cargo started this program in its place.
pub(crate) fn stand_in() -> Option<ExitCode> {
    let mut rustdoc = Command::new(env::var_os(REAL_RUSTDOC)?);
    let status = rustdoc.args(env::args_os().skip(1)).env("RUSTC_BOOTSTRAP", "1").status();
    let status = status.inspect_err(|error| eprintln!("error: cannot start rustdoc: {error}"));
    Some(ExitCode::from(u8::from(!status.is_ok_and(|status| status.success()))))
}

/// One line for each public item, without blanket impls or the methods that a trait dictates.
pub(super) fn items(json: &Path) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Header {
        format_version: u32,
    }
    let unreadable = || format!("cannot read {}", json.display());
    let Header { format_version } =
        serde_json::from_slice(&fs::read(json).with_context(unreadable)?)
            .with_context(unreadable)?;
    ensure!(
        format_version == FORMAT,
        "this toolchain's rustdoc writes JSON format {format_version}, and the snapshots are made \
         from format {FORMAT}; run `cargo +1.95 xtask api`"
    );

    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    let api = api.with_context(unreadable)?;
    let is_trait_impl = |line: String| line.starts_with("impl") && line.contains(" for ");
    let trait_impls: HashSet<_> =
        api.items().filter(|item| is_trait_impl(item.to_string())).map(|item| item.id()).collect();
    let lines = api.items().filter_map(|item| {
        let line = item.to_string();
        let is_dictated = item.parent_id().is_some_and(|parent| trait_impls.contains(&parent))
            && !line.starts_with("pub type ");
        (!is_dictated).then_some(line)
    });
    Ok(lines.collect())
}
