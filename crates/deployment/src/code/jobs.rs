//! Running a package's install scripts and builds, under the baseline.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read as _};
use std::process::Output;
use std::sync::mpsc;

use toolbound_packages::{Job, run_unconfined};
use toolbound_sandbox::{Command, Pipe, Sandbox};
use toolbound_sandbox_capabilities::Mark;

use crate::Deployment;
use crate::config::{Server, confined_command};
use crate::sandbox::{allow_runner, baseline_for, explain, held_back};

const KEPT_BYTES: u64 = 16 << 20;
const SHOWN_DENIALS: usize = 3;

pub(super) fn run(deployment: &Deployment, server: &Server, job: &Job<'_>) -> io::Result<Output> {
    let settings = &server.sandboxing;
    if settings.install_scripts || settings.is_unconfined {
        return run_unconfined(job.launch);
    }
    let launch = server.launch().unwrap_or(job.launch);
    let mut baseline = baseline_for(deployment, server, launch, &settings.baseline);
    match job.folder {
        Some(folder) => baseline.mark(Mark::Write, folder),
        None => allow_runner(&mut baseline, launch),
    }
    let (deny, denied) = mpsc::channel();
    let sandbox = Sandbox::baseline(&baseline)
        .max_level(settings.max_level)
        .max_landlock_abi(settings.max_landlock_abi)
        .on_event(move |event| {
            drop(deny.send(format!("\nthe baseline blocked an attempt to {event}")))
        });
    let (held, _) = held_back(server, launch, &settings.baseline, job.folder.is_some());
    let launched =
        sandbox.launch(&held.iter().fold(confined_command(job.launch), Command::env_remove));
    let (child, pipes) = launched.map_err(|refusal| io::Error::other(explain(&refusal)))?;
    drop(pipes.stdin);
    let [stdout, stderr] =
        [pipes.stdout, pipes.stderr].map(|pipe| std::thread::spawn(|| drain(pipe)));
    let status = child.wait_timeout(Job::PATIENCE)?.ok_or(io::ErrorKind::TimedOut)?;
    drop(child);
    let [stdout, mut stderr] = [stdout, stderr].map(|reader| reader.join().unwrap_or_default());
    // npm always tries its settings, which tells nothing.
    let denials = BTreeSet::from_iter(denied.try_iter().filter(|line| !line.contains(".npmrc")));
    stderr.extend(denials.iter().take(SHOWN_DENIALS).flat_map(|line| line.bytes()));
    Ok(Output { status, stdout, stderr })
}

fn drain(pipe: Pipe) -> Vec<u8> {
    let (pipe, mut kept) = (File::from(pipe), Vec::new());
    let read = (&pipe).take(KEPT_BYTES).read_to_end(&mut kept);
    let _ends_with_the_process = read.and_then(|_| io::copy(&mut &pipe, &mut io::sink()));
    kept
}
