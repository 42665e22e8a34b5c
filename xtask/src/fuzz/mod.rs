//! `cargo xtask fuzz`: writes the seeds, and runs the targets in `xtask/fuzz` one at a time.

mod samples;
mod seeds;

use std::fs;

use anyhow::{Context, Result, bail};
use lexopt::prelude::*;
use toolbound_jcs::Digest;

use self::seeds::TARGETS;
use crate::process;

pub(crate) struct Options {
    targets: Vec<String>,
    seconds: u32,
    seeds_only: bool,
}

impl Options {
    pub(crate) fn parse(mut args: lexopt::Parser) -> Result<Self> {
        let mut options = Self { targets: Vec::new(), seconds: 300, seeds_only: false };
        while let Some(arg) = args.next()? {
            match arg {
                Long("seconds") => options.seconds = args.value()?.parse()?,
                Long("seeds-only") => options.seeds_only = true,
                Value(target) => options.targets.push(target.string()?),
                other => return Err(other.unexpected().into()),
            }
        }
        Ok(options)
    }
}

/// Says whether every target ran its time without a finding.
pub(crate) fn run(options: &Options) -> Result<bool> {
    let names: Vec<_> = TARGETS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = options.targets.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no target {unknown:?}; the targets are {}", names.join(", "));
    }
    let chosen =
        |name: &str| options.targets.is_empty() || options.targets.iter().any(|t| t == name);

    // The targets are built from the versions that ship.
    let (root, folder) = (crate::workspace(), crate::workspace().join("xtask/fuzz"));
    fs::copy(root.join("Cargo.lock"), folder.join("Cargo.lock"))
        .context("cannot copy Cargo.lock")?;

    let mut failed = Vec::new();
    for (target, seeds) in TARGETS.iter().filter(|(name, _)| chosen(name)) {
        let corpus = folder.join("corpus").join(target);
        fs::create_dir_all(&corpus).with_context(|| format!("cannot make {}", corpus.display()))?;
        let seeds = seeds()?;
        for seed in &seeds {
            let path = corpus.join(Digest::of(seed).to_string());
            fs::write(&path, seed).with_context(|| format!("cannot write {}", path.display()))?;
        }
        println!("{target}: {} seeds", seeds.len());
        if options.seeds_only {
            continue;
        }
        process::run(&mut cargo_fuzz("build", target)).context("is cargo-fuzz installed?")?;
        // To libFuzzer, 0 seconds means for ever.
        let length = match options.seconds {
            0 => "-runs=0".to_owned(),
            seconds => format!("-max_total_time={seconds}"),
        };
        let flags = ["--", &length, "-max_len=8192", "-timeout=20", "-print_final_stats=1"];
        if !cargo_fuzz("run", target).args(flags).status()?.success() {
            failed.push(*target);
        }
    }
    for target in &failed {
        println!("FAIL {target}: the input is in xtask/fuzz/artifacts/{target}");
    }
    Ok(failed.is_empty())
}

/// With no sanitizer, stable Rust will do. The fuzzed code has no `unsafe` for one to check.
fn cargo_fuzz(action: &str, target: &str) -> std::process::Command {
    let mut command = process::cargo();
    command.args(["fuzz", action, "--fuzz-dir", "xtask/fuzz", "--sanitizer", "none"]);
    command.args(["--codegen-units", "16", target]);
    command
}
