//! Times the peers on request. Each line in is `WORK ITERATIONS`; each line out is CPU nanoseconds.

mod biscuit;
mod cedar;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::time::{ClockId, clock_gettime};

/// The repository of the call that Appendix A accepts, and of the one that it refuses.
const INSIDE: &str = "acme/app";
const OUTSIDE: &str = "acme/docs";

/// Decides one call, and says whether it is allowed.
type Decide = Box<dyn Fn() -> Result<bool>>;

fn prepare(work: &str, repo: &'static str) -> Result<Decide> {
    match work {
        "cedar-prebuilt" => cedar::prebuilt(repo),
        "cedar-parsing" => Ok(cedar::parsing(repo)),
        "biscuit" => biscuit::from_bytes(repo),
        other => bail!("there is no work called `{other}`"),
    }
}

/// The time that this thread has had on a core, which other processes do not add to.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn main() -> Result<()> {
    let mut prepared = std::collections::HashMap::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        let (work, iterations) = line.split_once(' ').context("expected `WORK ITERATIONS`")?;
        let iterations: u64 = iterations.parse()?;
        if !prepared.contains_key(work) {
            ensure!(!prepare(work, OUTSIDE)?()?, "{work} allowed the confused deputy's call");
            prepared.insert(work.to_owned(), prepare(work, INSIDE)?);
        }
        let decide = &prepared[work];
        let started = cpu_time();
        for _ in 0..iterations {
            ensure!(decide()?, "{work} refused the call");
        }
        println!("{}", (cpu_time() - started).as_nanos());
    }
    Ok(())
}
