//! A gateway with default limits and a thousand callers, with and without one that floods.

use std::net::TcpListener;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::TOOLS;
use crate::Setup;
use crate::guard::Guard;
use crate::http::backend;
use crate::http::issuer::Issuer;
use crate::http::load::Load;
use crate::process::{Running, pin};
use crate::report::Figure::Time;
use crate::report::{Report, Target};
use crate::timing::in_turns;

const CALLERS: usize = 1000;
/// With the others, as many as default limits fit into 20,000 open files.
const FLOOD_SESSIONS: usize = 28;
/// Each of the others calls about once a second.
const GAP: Duration = Duration::from_millis(1);
/// The gateway keeps an idle connection for 30 s.
const IDLE: Duration = Duration::from_secs(25);
const TURN: Duration = Duration::from_secs(3);

pub(super) fn one_among_many(setup: &Setup, report: &mut Report) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    pin(setup.cores.load)?;
    let (_backend, backend_port) = backend::start()?;
    let (issuer, guard) = (Issuer::start()?, Guard::of_http(setup, backend_port, TOOLS)?);
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let mut command = guard.command(&["run", "forge", "--listen", &port.to_string()]);
    command.args(issuer.flags());
    pin(setup.cores.measured)?;
    let _gateway = Running::start(command.stdout(Stdio::null()))?;
    pin(setup.cores.load)?;

    let header = |caller| issuer.header(caller);
    let mut others = Load::open_with(port, Some(3), IDLE, (1..CALLERS).map(header))?;
    let mut flooder = Load::open_with(port, Some(3), IDLE, vec![header(0); FLOOD_SESSIONS])?;
    others.run(Duration::ZERO)?;
    flooder.run(Duration::ZERO)?;
    others.latencies(GAP, TURN)?;

    let [quiet, flooded] = in_turns(7, |floods| {
        let mut times = std::thread::scope(|scope| {
            let flood = (floods == 1).then(|| scope.spawn(|| flooder.run(TURN)));
            let times = others.latencies(GAP, TURN);
            flood.map(|it| it.join().map_err(|_| anyhow!("the flood panicked"))?).transpose()?;
            times
        })?;
        times.sort();
        Ok(times[times.len() * 99 / 100].as_secs_f64())
    })?;
    let work = "The 99th percentile of 999 callers, while one more floods";
    report.row(work, Time(flooded), ("With no flood", Time(quiet)), Target::AtMost(2.0));
    guard.check_log(others.calls + flooder.calls)
}
