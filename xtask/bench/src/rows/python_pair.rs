//! The stdio round trip between a host and a server in Python, which leave colder caches.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use toolbound_jcs::quote;

use super::TOOLS;
use super::stdio::{CALLS, CATS};
use crate::appendix::{self, INSIDE};
use crate::guard::Guard;
use crate::process::{Running, cat, pipeline};
use crate::report::Figure::Added;
use crate::report::{Report, Target};
use crate::timing::in_turns;
use crate::{Setup, server};

const SOURCE: &str = include_str!("../../python/pair.py");
const TURNS: usize = 201;

struct Pair {
    control: BufReader<UnixStream>,
    /// How many hops must reach the server.
    hops: usize,
    _processes: Vec<Running>,
}

impl Pair {
    fn start(python: &str, behind: Vec<Command>, hops: usize) -> Result<Self> {
        let (input, output, mut processes) = pipeline(behind)?;
        let (control, far) = UnixStream::pair()?;
        let mut host = Command::new(python);
        host.args(["-I", "-c", SOURCE, "host", &appendix::params(INSIDE, "planner")]);
        host.arg(CALLS.to_string()).stdin(output).stdout(input).stderr(OwnedFd::from(far));
        processes.push(Running::start(&mut host)?);
        Ok(Self { control: BufReader::new(control), hops, _processes: processes })
    }

    fn round_trip(&mut self) -> Result<f64> {
        let mut line = String::new();
        writeln!(self.control.get_mut())?;
        self.control.read_line(&mut line)?;
        let seconds = line.strip_suffix(&format!(" {} hops\n", self.hops));
        Ok(seconds.with_context(|| format!("the Python host said: {line}"))?.parse()?)
    }
}

pub(super) fn round_trip(setup: &Setup, report: &mut Report) -> Result<()> {
    // Not a version manager's script, which a block would not let start another program.
    let found =
        Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output()?;
    ensure!(found.status.success(), "python3 does not run");
    let python = String::from_utf8(found.stdout)?.trim_end().to_owned();
    let words = [&python, "-I", "-c", SOURCE, "serve", &server::listing(TOOLS)];
    let server = || {
        let mut command = Command::new(&python);
        command.args(&words[1..]);
        command
    };
    let command = format!("command = [{}]", words.map(quote).join(", "));
    let guards = [
        Guard::new(setup, &command, TOOLS)?,
        Guard::new(setup, &format!("{command}\nsandbox = {{}}"), TOOLS)?,
    ];
    guards.iter().try_for_each(Guard::fill_shared_state)?;
    let mut pairs = [
        Pair::start(&python, vec![server()], 2)?,
        Pair::start(&python, vec![cat(), server(), cat()], 2)?,
        Pair::start(&python, vec![guards[0].command(&["run", "forge"])], 3)?,
        Pair::start(&python, vec![guards[1].command(&["run", "forge"])], 3)?,
    ];
    let [direct, cats, plain, confined] = in_turns(TURNS, |at| pairs[at].round_trip())?;
    for (work, ours) in [
        ("Added to a stdio round trip between a Python host and server", plain),
        ("The same under a `sandbox` block", confined),
    ] {
        report.row(work, Added(ours - direct), (CATS, Added(cats - direct)), Target::AtMost(1.5));
    }
    guards.iter().try_for_each(|guard| {
        guard.check_confined("namespaces")?;
        guard.check_log((TURNS * CALLS) as u64)
    })
}
