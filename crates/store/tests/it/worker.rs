//! Other processes, to race and to kill: this test binary again, running one job.

use std::env;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use toolbound_store::audit::{Log, Rotation};
use toolbound_store::file::{self, DEFAULT_MAX_BYTES, Edit};
use toolbound_store::shared::{FlowLabel, Revocation, RevocationKind, SharedState, Spend};
use toolbound_store::{Error, StateFolder};

use crate::at;

const REPORT: &str = "report: ";

/// A worker that will do `rounds` of `job` on `target`, once its stdin is closed.
pub(crate) fn command(job: &str, target: impl AsRef<OsStr>, rounds: u64) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "worker::main", "--ignored", "--nocapture"]);
    command
        .env("TOOLBOUND_TEST_JOB", job)
        .env("TOOLBOUND_TEST_TARGET", target)
        .env("TOOLBOUND_TEST_ROUNDS", rounds.to_string());
    command
}

/// Runs `inner` as the last arguments of `outer`.
pub(crate) fn within(mut outer: Command, inner: &Command) -> Command {
    outer.arg(inner.get_program()).args(inner.get_args());
    outer.envs(inner.get_envs().map(|(name, value)| (name, value.unwrap())));
    outer
}

pub(crate) struct Worker {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output }
    }

    /// Starts sixteen at one moment, and returns what each reported.
    pub(crate) fn race(job: &str, target: impl AsRef<OsStr>, rounds: u64) -> Vec<Vec<String>> {
        let mut workers =
            Vec::from_iter((0..16).map(|_| Self::start(command(job, &target, rounds))));
        workers.iter_mut().for_each(|worker| worker.child.stdin = None);
        workers.into_iter().map(Self::finish).collect()
    }

    fn reports(&mut self) -> impl Iterator<Item = String> {
        self.child.stdin = None;
        self.output.by_ref().filter_map(|line| Some(line.unwrap().split_once(REPORT)?.1.to_owned()))
    }

    pub(crate) fn finish(mut self) -> Vec<String> {
        let reports = self.reports().collect();
        assert!(self.child.wait().unwrap().success());
        reports
    }

    /// Sends SIGKILL this long after the first report, and returns all that was reported.
    pub(crate) fn kill_after(mut self, delay: Duration) -> Vec<String> {
        let first = self.reports().next().unwrap();
        std::thread::sleep(delay);
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        [first].into_iter().chain(self.reports()).collect()
    }
}

pub(crate) fn shared(target: &str) -> SharedState {
    // Generous, because sixteen processes share a busy machine's disk.
    let timeout = Duration::from_secs(60);
    match target.contains("://") {
        true => SharedState::redis(target, timeout).unwrap(),
        false => SharedState::sqlite(target, timeout),
    }
}

/// A counter's file: its value on every line, so that a mixture of two versions shows.
pub(crate) fn counter_file(value: u64) -> String {
    format!("{value:09}\n").repeat(20_000)
}

#[test]
#[ignore = "the body of the processes that other tests start"]
fn main() {
    let Ok(job) = env::var("TOOLBOUND_TEST_JOB") else { return };
    let target = env::var("TOOLBOUND_TEST_TARGET").unwrap();
    let rounds = env::var("TOOLBOUND_TEST_ROUNDS").unwrap().parse().unwrap();
    io::read_to_string(io::stdin()).unwrap();
    if let Err(error) = work(&job, &target, rounds) {
        println!("{REPORT}error {} {error}", error.code());
    }
}

/// Reports each thing once the store has said that it is done.
fn work(job: &str, target: &str, rounds: u64) -> Result<(), Error> {
    let me = std::process::id();
    let report = |text: &dyn std::fmt::Display| println!("{REPORT}{text}");
    match job {
        "locate" => report(&StateFolder::locate()?.path().display()),
        "key" => report(&file::create_private(target, counter_file(me.into())).map(|()| me)?),
        "count" => {
            for _ in 0..rounds {
                let edit = Edit::begin(target)?;
                let old = edit.read_text(DEFAULT_MAX_BYTES)?.unwrap_or_default();
                let value = old.as_str().lines().next().map_or(0, |line| line.parse().unwrap()) + 1;
                edit.commit(counter_file(value))?;
                report(&value);
            }
        }
        "log" => {
            let mut log = Log::open(target, Rotation { max_bytes: 1 << 20, keep: 10_000 })?;
            for round in 0..rounds {
                let padding = "x".repeat((round as usize * 997 + 1) % 9000);
                log.append(format!(r#"["{me}-{round}","{padding}"]"#).as_bytes())?;
                report(&format!("{me}-{round}"));
            }
        }
        "spend" => {
            let state = shared(target);
            for round in 0..rounds {
                if state.spend(&round.to_string(), at(0)..at(9), at(1))? == Spend::Fresh {
                    report(&round);
                }
            }
        }
        "revoke" => {
            let state = shared(target);
            for round in 0..rounds {
                let id = format!("{me}-{round}");
                state.raise_flow(&FlowLabel::new("chat", (me % 200) as u8, "", at(0)))?;
                state.revoke(&Revocation::new(
                    RevocationKind::Key,
                    &id,
                    &"x".repeat(900),
                    at(0),
                ))?;
                report(&id);
            }
        }
        _ => panic!("no job {job}"),
    }
    Ok(())
}
