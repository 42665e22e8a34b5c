//! `cargo xtask vectors`: writes, checks and runs the conformance suites.

mod adapter;
mod case;
mod file;
mod trace;

use anyhow::{Context, Result, bail};
use lexopt::prelude::*;

use self::adapter::{Adapter, Reply};
pub(crate) use self::case::{Basis, Case, Suite};

#[derive(Default)]
pub(crate) struct Options {
    suites: Vec<String>,
    write: bool,
    against: Option<String>,
    spec_only: bool,
}

impl Options {
    pub(crate) fn parse(mut args: lexopt::Parser) -> Result<Self> {
        let mut options = Self::default();
        while let Some(arg) = args.next()? {
            match arg {
                Long("write") => options.write = true,
                Long("against") => options.against = Some(args.value()?.string()?),
                Long("spec-only") => options.spec_only = true,
                Value(suite) => options.suites.push(suite.string()?),
                other => return Err(other.unexpected().into()),
            }
        }
        Ok(options)
    }
}

/// One row of the table.
#[derive(Default)]
struct Tally {
    spec: usize,
    rulings: usize,
    passed: usize,
    skipped: usize,
    failures: Vec<String>,
}

/// Says whether every answer was right and every file is up to date.
pub(crate) fn run(all: &[Suite], options: &Options) -> Result<bool> {
    let names: Vec<_> = all.iter().map(|suite| suite.name).collect();
    if let Some(unknown) = options.suites.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no suite {unknown:?}; the suites are {}", names.join(", "));
    }
    let chosen = |suite: &&Suite| {
        options.suites.is_empty() || options.suites.iter().any(|name| name == suite.name)
    };
    let adapter = options.against.as_deref().map(Adapter::start).transpose()?;

    let mut problems = Vec::new();
    let mut answered = 0;
    println!("{:<16}   spec  rulings  passed  failed  skipped", "suite");
    for suite in all.iter().filter(chosen) {
        let name = suite.name;
        if options.write {
            file::write(suite)?;
        }
        // After a write, this catches a generator that is not deterministic.
        if !file::is_current(suite)? {
            problems.push(format!("{name}.json is out of date: run `cargo xtask vectors --write`"));
        }
        let Tally { spec, rulings, passed, skipped, failures } =
            run_suite(suite, adapter.as_ref(), options.spec_only)?;
        let failed = failures.len();
        println!("{name:<16} {spec:>6} {rulings:>8} {passed:>7} {failed:>7} {skipped:>8}");
        answered += passed + failed;
        problems.extend(failures);
    }
    if answered == 0 {
        problems.push("no case was answered".into());
    }
    for stray in file::strays(all)? {
        problems.push(format!("{} belongs to no suite", stray.display()));
    }
    if options.suites.is_empty() && adapter.is_none() {
        problems.extend(trace::check(all)?);
    }
    for problem in &problems {
        println!("FAIL {problem}");
    }
    Ok(problems.is_empty())
}

fn run_suite(suite: &Suite, adapter: Option<&Adapter>, spec_only: bool) -> Result<Tally> {
    let mut tally = Tally::default();
    for case in file::read(suite)? {
        let basis = match &case.basis {
            Basis::Ruling(_) if spec_only => continue,
            Basis::Ruling(rule) => {
                tally.rulings += 1;
                format!("our ruling: {rule}")
            }
            Basis::Spec(section) => {
                tally.spec += 1;
                section.clone()
            }
        };
        let place = format!("{}/{}", suite.name, case.id);
        let reply = adapter.map(|adapter| adapter.ask(suite.name, &case)).transpose();
        let verdict = match reply.with_context(|| place.clone())? {
            None => (suite.answer)(&case.input).and_then(|answer| case.check_ours(&answer)),
            Some(Reply::Answer(answer)) => case.check(&answer),
            Some(Reply::Skip) => {
                tally.skipped += 1;
                continue;
            }
        };
        match verdict {
            Ok(()) => tally.passed += 1,
            Err(error) => {
                tally.failures.push(format!("{place} ({basis})\n     {}", shown(&error)));
            }
        }
    }
    Ok(tally)
}

/// An answer may be huge, or hold characters that a terminal would act on.
fn shown(error: &anyhow::Error) -> String {
    file::ascii(&format!("{error:#}")).chars().take(2000).collect()
}
