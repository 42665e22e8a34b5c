//! The real binary on stdio. The host, whatever is between and the server share one core.

use std::iter::repeat_n;
use std::time::Instant;

use anyhow::Result;

use super::TOOLS;
use crate::appendix::{self, HOST_BOUND, INSIDE};
use crate::guard::Guard;
use crate::host::{Between, Host};
use crate::report::Figure::{Added, Bytes, Time};
use crate::report::{Report, Target};
use crate::timing::in_turns;
use crate::{Setup, server};

pub(super) const CATS: &str = r"`cat \| server \| cat`";
/// Calls in one turn.
pub(super) const CALLS: usize = 100;

fn sides<'a>(guard: &'a Guard<'a>) -> [Between<'a>; 3] {
    [Between::Nothing(TOOLS), Between::Cats(TOOLS), Between::Guard(guard)]
}

fn hosts(guard: &Guard<'_>) -> Result<[Host; 3]> {
    let [direct, cats, guarded] = sides(guard).map(Host::start);
    let mut guarded = guarded?;
    guarded.check_refusal()?;
    Ok([direct?, cats?, guarded])
}

pub(super) fn round_trip(setup: &Setup, report: &mut Report) -> Result<()> {
    let guards = [Guard::of_stdio(setup, TOOLS)?, Guard::of_confined(setup, TOOLS)?];
    guards.iter().try_for_each(Guard::fill_shared_state)?;
    let [direct, cats, plain] = hosts(&guards[0])?;
    let mut confined = Host::start(Between::Guard(&guards[1]))?;
    confined.check_refusal()?;
    let log = tempfile::NamedTempFile::new()?;
    let mut hosts =
        [direct, cats, plain, confined, Host::start(Between::TeeAndCat(TOOLS, log.path()))?];
    let params = appendix::params(INSIDE, "planner");
    let [direct, cats, plain, confined, tee] =
        in_turns(601, |at| hosts[at].round_trip(repeat_n(&params, CALLS)))?;
    let beside = (CATS, Added(cats - direct));
    let work = "Added to a stdio round trip: a call with two hops plus ours, by default";
    report.row(work, Added(plain - direct), beside, Target::AtMost(1.25));
    let work = "The same under a `sandbox` block";
    report.row(work, Added(confined - direct), beside, Target::AtMost(1.25));
    let work = r"The floor: `tee -a FILE \| server \| cat`, which only logs";
    report.row(work, Added(tee - direct), beside, Target::None);
    report.row(
        "A whole stdio round trip under a `sandbox` block",
        Time(confined),
        ("the same under the baseline", Time(plain)),
        Target::AtMost(1.15),
    );

    let mut new = (0..).map(|count| appendix::params(INSIDE, &format!("planner-{count}")));
    let [direct, cats, ours] = in_turns(101, |at| hosts[at].round_trip(new.by_ref().take(CALLS)))?;
    report.row(
        "Added to a stdio round trip, if no chain is ever seen twice",
        Added(ours - direct),
        (CATS, Added(cats - direct)),
        Target::AtMost(1.8),
    );
    guards.iter().zip(&hosts[2..]).try_for_each(|(guard, host)| {
        guard.check_confined("namespaces")?;
        guard.check_log(host.calls)
    })
}

pub(super) fn large_result(setup: &Setup, report: &mut Report) -> Result<()> {
    let guard = Guard::of_stdio(setup, TOOLS)?;
    let mut hosts = hosts(&guard)?;
    let params = format!(
        r#"{{"name":"read_file","arguments":{{"path":"/srv/acme/main.rs"}},"_meta":{{"io.noescalation/provenance":{}}}}}"#,
        appendix::provenance(&[appendix::hop("host", HOST_BOUND)])
    );
    let result = server::large_result();
    let [direct, cats, ours] = in_turns(101, |at| hosts[at].call(&params, Some(&result)))?;
    report.row(
        "Relaying a 10 MB result: the whole round trip",
        Time(ours),
        (CATS, Time(cats)),
        Target::AtMost(2.0),
    );
    report.row(
        "The same, less the round trip with nothing between",
        Added(ours - direct),
        (CATS, Added(cats - direct)),
        Target::None,
    );
    guard.check_log(hosts[2].calls)
}

pub(super) fn memory(setup: &Setup, report: &mut Report) -> Result<()> {
    let guard = Guard::of_stdio(setup, TOOLS)?;
    let mut host = Host::start(Between::Guard(&guard))?;
    host.list(TOOLS)?;
    // One chain in ten is new, so that the memo of chains fills again and again.
    let mut together = vec![appendix::params(INSIDE, "planner"); 10];
    let mut peak_at = |calls| {
        while host.calls < calls {
            together[0] = appendix::params(INSIDE, &format!("planner-{}", host.calls));
            host.call_together(&together)?;
        }
        host.process().memory("VmHWM")
    };
    let (early, late) = (peak_at(100_000)?, peak_at(1_000_000)?);
    let work = "Peak memory of a stdio guard with 25 tools, over a million calls";
    report.row(work, Bytes(late), ("the budget", Bytes(f64::from(12 << 20))), Target::AtMost(1.0));
    let beside = ("its peak after 100,000 calls", Bytes(early));
    report.row("The same", Bytes(late), beside, Target::AtMost(1.02));
    let (work, own) = ("The part that no other guard shares", host.process().memory("RssAnon")?);
    report.row(work, Bytes(own), ("its peak", Bytes(late)), Target::None);
    guard.check_log(host.calls)
}

pub(super) fn start_up(setup: &Setup, report: &mut Report) -> Result<()> {
    let guard = Guard::of_stdio(setup, TOOLS)?;
    let sides = sides(&guard);
    let [direct, cats, ours] = in_turns(201, |at| {
        let started = Instant::now();
        let mut host = Host::start(sides[at])?;
        let greeted = started.elapsed().as_secs_f64();
        Ok(greeted + host.list(TOOLS)?)
    })?;
    report.row(
        "Added to start-up, until 25 tools are listed, under the baseline",
        Added(ours - direct),
        (CATS, Added(cats - direct)),
        Target::AtMost(5.0),
    );
    Ok(())
}
