//! `cargo xtask kernels`: runs the sandbox's tests on Debian's kernels, under QEMU.

mod debian;
mod disk;
mod guest;
mod kernel;
mod transcript;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use lexopt::prelude::*;

use self::kernel::{KERNELS, Kernel};
use self::transcript::{Outcome, Transcript};

pub(crate) struct Options {
    kernels: Vec<&'static Kernel>,
    /// Whether user namespaces are on, for each boot of a kernel.
    namespaces: Vec<bool>,
    filters: Vec<String>,
    demo: Option<PathBuf>,
}

impl Options {
    pub(crate) fn parse(mut args: lexopt::Parser) -> Result<Self> {
        let (mut kernels, mut filters, mut demo) = (Vec::new(), Vec::new(), None);
        let mut namespaces = vec![true, false];
        while let Some(arg) = args.next()? {
            match arg {
                Long("namespaces") => match args.value()?.string()?.as_str() {
                    "on" => namespaces = vec![true],
                    "off" => namespaces = vec![false],
                    other => bail!("--namespaces takes on or off, not {other:?}"),
                },
                Long("demo") => demo = Some(PathBuf::from(args.value()?)),
                Value(word) => match word.string()? {
                    // No test's name starts with a digit.
                    name if name.starts_with(|it: char| it.is_ascii_digit()) => {
                        kernels.push(Kernel::named(&name)?);
                    }
                    filter => filters.push(filter),
                },
                other => return Err(other.unexpected().into()),
            }
        }
        if kernels.is_empty() {
            kernels.extend(KERNELS.iter().filter(|kernel| kernel.machine.runs_the_command));
        }
        if let Some(binary) = &demo {
            ensure!(binary.is_file(), "--demo names {}, which is no file", binary.display());
            let machines = BTreeSet::from_iter(kernels.iter().map(|it| it.machine.debian));
            ensure!(machines.len() == 1, "--demo needs kernels of one architecture");
        }
        Ok(Self { kernels, namespaces, filters, demo })
    }
}

/// Says whether every guest was as asked, and passed.
pub(crate) fn run(options: &Options) -> Result<bool> {
    let root = crate::workspace().join("target/kernels");
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    let lock = |name: &str| {
        let path = root.join(format!("{name}.lock"));
        let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
        locked.with_context(|| format!("cannot lock {}", path.display()))
    };

    let mut runs = Vec::new();
    for kernel in &options.kernels {
        guest::require_emulator(kernel.machine)?;
        let folder = root.join(kernel.machine.debian);
        for &namespaces in &options.namespaces {
            let mut transcript = Transcript::new(kernel, namespaces);
            let name = format!("{}-{}", kernel.name, transcript.switch());
            let [disk, log] = ["ext4", "log"].map(|kind| root.join(format!("{name}.{kind}")));
            // Several commands can run at once, each with other guests.
            let (_booting, unpacking) = (lock(&name)?, lock(kernel.machine.debian)?);
            let image = debian::kernel(&folder, kernel)?;
            disk::make(&disk, &folder, kernel.machine, &options.filters, options.demo.as_deref())?;
            drop(unpacking);
            eprintln!("{transcript}; the console goes to {}", log.display());
            guest::boot(&image, &disk, &log, &mut transcript)?;
            fs::remove_file(disk)?;
            runs.push(transcript);
        }
    }
    print_table(&runs);
    Ok(runs.iter().all(|run| run.faults().is_empty()))
}

fn print_table(runs: &[Transcript]) {
    println!("| Kernel | User namespaces | Landlock ABI | Level | Passed | Failed | Skipped |");
    println!("|---|---|--:|---|--:|--:|--:|");
    for run in runs {
        let count = |is: fn(&Outcome) -> bool| run.results.iter().filter(|it| is(&it.1)).count();
        println!(
            "| {} | {} | {} | `{}` | {} | {} | {} |",
            run.fact("kernel"),
            run.fact("namespaces"),
            run.fact("abi"),
            run.fact("level"),
            count(|it| *it == Outcome::Passed),
            count(|it| *it == Outcome::Failed),
            count(|it| matches!(it, Outcome::Skipped(_))),
        );
    }
    let skips = runs.iter().flat_map(|run| &run.results).filter_map(|(name, it)| match it {
        Outcome::Skipped(reason) => Some((reason, name)),
        Outcome::Passed | Outcome::Failed => None,
    });
    for (reason, name) in BTreeSet::from_iter(skips) {
        println!("skipped {name}: {reason}");
    }
    for run in runs {
        run.faults().iter().for_each(|fault| println!("FAILED on {run}: {fault}"));
    }
}
