//! Development tasks, run as `cargo xtask TASK`.

mod bench;
mod circles;
mod conformance;
mod cross;
mod dist;
mod frameworks;
mod fuzz;
mod interop;
mod kernels;
mod layers;
mod process;
mod vectors;
mod wine;

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use lexopt::prelude::*;

const USAGE: &str = "\
Usage: cargo xtask TASK

  vectors [SUITE...]      Run the conformance vectors, and check that they are up to date
      --write             Regenerate the files first
      --against COMMAND   Run them on another implementation, over JSON Lines
      --spec-only         Leave out the cases that rest on a ruling of ours
  fuzz [TARGET...]        Seed the fuzz targets from the vectors, and run each with cargo-fuzz
      --seconds N         CPU seconds for each: 300 unless given. 0 runs the corpus once
      --seeds-only        Stop after the seeds
  layers                  Check what each crate depends on, and that no files import in a circle
  interop [FILTER]        Install real servers and clients, and run the tests that need them
      --install-only      Stop after the install
      --popular           Run ten popular servers under the baseline instead. Needs Chromium
      -p, --package NAME  Test this package only
  builds                  Build, install and try the command in each way that a user can
  cross PLATFORM COMMAND  Run `cargo zigbuild`, `clippy` or `test` for linux-x64, linux-arm64,
                          darwin-x64, darwin-arm64 or win32-x64. Further arguments go to cargo
  kernels [KERNEL...] [FILTER...]
                          Run the sandbox's tests under QEMU on Debian's 6.1 and 6.12, or 6.1-arm64
      --namespaces on|off Boot only with user namespaces on, or only with them off
      --demo BINARY       Run this build's `toolbound demo` there too
  dist [PLATFORM...]      Write archives, wheels and npm packages to target/dist, and check them
      --try               Install this machine's with no Rust, and guard a real server
      --crates            Package the crates, the command's with the release profile
  wine [FILTER]           Build for Windows, and run its tests under Wine
  bench [ROWS...]         Measure toolbound beside its peers. ROWS: stdio, pair, large, decide,
                          seals, canonical, listing, http, gate, bridge, memory, start, search,
                          connect, pinned, flood, python, hops, rules, tools, tenfold
      --write             Put the figures into docs/performance.md
      --catalogue FILE    The tools/list result that `canonical` and `listing` work on

Exit status: 0 if all is well, 1 if a check failed, 2 if the task could not run.";

fn main() -> ExitCode {
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Runs the task on the command line, and says whether its checks passed.
fn run() -> Result<bool> {
    let mut args = lexopt::Parser::from_env();
    match args.next()? {
        Some(Value(task)) if task == "vectors" => {
            conformance::run(vectors::SUITES, &conformance::Options::parse(args)?)
        }
        Some(Value(task)) if task == "fuzz" => fuzz::run(&fuzz::Options::parse(args)?),
        Some(Value(task)) if task == "layers" => match args.next()? {
            None => layers::run(),
            Some(extra) => Err(extra.unexpected().into()),
        },
        Some(Value(task)) if task == "interop" => interop::run(&interop::Options::parse(args)?),
        Some(Value(task)) if task == "builds" => match args.next()? {
            None => Ok(Command::new(workspace().join(".ci/run")).arg("builds").status()?.success()),
            Some(extra) => Err(extra.unexpected().into()),
        },
        Some(Value(task)) if task == "cross" => cross::run(args),
        Some(Value(task)) if task == "kernels" => kernels::run(&kernels::Options::parse(args)?),
        Some(Value(task)) if task == "dist" => dist::run(args),
        Some(Value(task)) if task == "wine" => wine::run(args),
        Some(Value(task)) if task == "bench" => bench::run(&bench::Options::parse(args)?),
        None | Some(Long("help") | Short('h')) => {
            println!("{USAGE}");
            Ok(true)
        }
        Some(other) => bail!("{}\n\n{USAGE}", other.unexpected()),
    }
}

/// The workspace's root folder.
fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}
