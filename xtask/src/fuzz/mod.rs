//! `cargo xtask fuzz`: writes the seeds, and runs the targets in `xtask/fuzz` one at a time.

mod samples;
mod seeds;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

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
        let program = build(target)?;
        let artifacts = folder.join("artifacts").join(target);
        fs::create_dir_all(&artifacts)
            .with_context(|| format!("cannot make {}", artifacts.display()))?;
        let (is_clean, spent) = fuzz(&program, &corpus, &artifacts, options.seconds.into())?;
        println!("{target}: {spent:.0} CPU seconds");
        if !is_clean {
            failed.push(*target);
        }
    }
    for target in &failed {
        println!("FAIL {target}: the input is in xtask/fuzz/artifacts/{target}");
    }
    Ok(failed.is_empty())
}

/// With no sanitizer, stable Rust will do. The fuzzed code has no `unsafe` for one to check.
fn build(target: &str) -> Result<PathBuf> {
    const BUILT: &str = "xtask/fuzz/target";
    let host = process::stdout_of(process::in_workspace("rustc").args(["--print", "host-tuple"]))?;
    let mut command = process::cargo();
    command.args(["fuzz", "build", "--fuzz-dir", "xtask/fuzz", "--sanitizer", "none"]);
    command.args(["--codegen-units", "16", "--target-dir", BUILT, "--target", host.trim(), target]);
    process::run(&mut command).context("is cargo-fuzz installed?")?;
    Ok(crate::workspace().join(BUILT).join(host.trim()).join("release").join(target))
}

/// Runs a target until it has had `seconds` of a core, or finds something. libFuzzer counts only
/// elapsed time, so on a busy machine that takes several runs.
fn fuzz(program: &Path, corpus: &Path, artifacts: &Path, seconds: f64) -> Result<(bool, f64)> {
    let (started, mut spent, mut slowdown) = (Instant::now(), 0.0, 1.0);
    loop {
        // To libFuzzer, 0 seconds means for ever.
        let length = match ((seconds - spent) * slowdown).ceil() {
            0.0 => "-runs=0".to_owned(),
            left => format!("-max_total_time={left}"),
        };
        // The shell's `times` is the one portable way to a child's CPU time that needs no `unsafe`.
        let mut command = process::in_workspace("sh");
        command.args(["-c", r#""$@" >&2; status=$?; times; exit $status"#, "sh"]).arg(program);
        command.args([&length, "-max_len=8192", "-timeout=20", "-print_final_stats=1"]);
        command.arg(format!("-artifact_prefix={}/", artifacts.display())).arg(corpus);
        let ran = command.stderr(Stdio::inherit()).output().context("cannot start sh")?;
        let times = String::from_utf8_lossy(&ran.stdout);
        spent += childrens_seconds(&times).with_context(|| format!("`times` said {times:?}"))?;
        if !ran.status.success() || spent >= seconds {
            return Ok((ran.status.success(), spent));
        }
        slowdown = (started.elapsed().as_secs_f64() / spent).clamp(1.0, 4.0);
    }
}

/// The sum of user and system time on the last line, such as `1m2.50s 0m0.25s`.
fn childrens_seconds(times: &str) -> Option<f64> {
    let seconds = |time: &str| {
        let (minutes, seconds) = time.strip_suffix('s')?.split_once('m')?;
        Some(minutes.parse::<f64>().ok()? * 60.0 + seconds.replace(',', ".").parse::<f64>().ok()?)
    };
    let (user, system) = times.lines().last()?.split_once(' ')?;
    Some(seconds(user)? + seconds(system)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_childrens_time_is_the_second_line() {
        assert_eq!(childrens_seconds("0m9.00s 0m9.00s\n1m2.500000s 0m0,25s\n"), Some(62.75));
        assert_eq!(childrens_seconds(""), None);
    }
}
