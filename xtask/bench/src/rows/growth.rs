//! How the cost grows with a chain's hops, a hop's rules and a server's tools.

use std::iter::repeat_n;
use std::time::Instant;

use anyhow::Result;
use toolbound_jose::Algorithm;

use super::decisions::{Memo, beside_one_signature, compiled, from_wire, sealed};
use super::listings::verifying;
use super::stdio::CALLS;
use crate::appendix::{self, INSIDE, NARROW_RULE};
use crate::guard::Guard;
use crate::host::{Between, Host};
use crate::report::Figure::{self, Added, Bytes, Time};
use crate::report::Report;
use crate::timing::{Side, compare, in_turns};
use crate::{Setup, server};

/// The time of the work at each size. The sizes take turns, as the sides of a row do.
fn times<const N: usize>(
    sizes: [usize; N],
    work: impl Fn(usize) -> Result<Side<'static>>,
) -> Result<[Figure; N]> {
    let sides: Vec<_> = sizes.into_iter().map(work).collect::<Result<_>>()?;
    let sides = sides.try_into().ok().expect("there is a side for each size");
    Ok(compare(41, sides)?.map(Time))
}

pub(super) fn hops(_: &Setup, report: &mut Report) -> Result<()> {
    const HOPS: [usize; 7] = [1, 2, 4, 8, 16, 32, 64];
    let hop = appendix::hop("planner", &appendix::narrow_bound());
    let wire = |hops| appendix::provenance(&vec![hop.clone(); hops]);
    report.growth(
        "Hops",
        &HOPS,
        &[
            ("Deciding, chain compiled", &times(HOPS, |hops| compiled(&wire(hops)))?),
            ("Deciding from wire bytes", &times(HOPS, |hops| Ok(from_wire(&wire(hops))))?),
            ("A sealed call, cold", &times(HOPS, |hops| sealed(hops, Memo::Cold))?),
            ("A sealed call, chain known", &times(HOPS, |hops| sealed(hops, Memo::Known))?),
        ],
    );
    beside_one_signature(report)
}

pub(super) fn rules(_: &Setup, report: &mut Report) -> Result<()> {
    const RULES: [usize; 7] = [1, 4, 16, 64, 256, 1024, 4096];
    // The rule that matches comes last.
    let wire = |rules, of: &str| {
        let others: String =
            (1..rules).map(|at| NARROW_RULE.replace(of, &format!("{of}{at}")) + ",").collect();
        appendix::provenance(&[appendix::hop("host", &format!("[{others}{NARROW_RULE}]"))])
    };
    let (tools, repos) = (|rules| wire(rules, "create_issue"), |rules| wire(rules, "acme/app"));
    report.growth(
        "Rules in a hop",
        &RULES,
        &[
            ("Compiled, the rest for other tools", &times(RULES, |rules| compiled(&tools(rules)))?),
            ("Compiled, all for this tool", &times(RULES, |rules| compiled(&repos(rules)))?),
            ("From wire bytes", &times(RULES, |rules| Ok(from_wire(&tools(rules))))?),
        ],
    );
    Ok(())
}

pub(super) fn tools(setup: &Setup, report: &mut Report) -> Result<()> {
    const TOOLS: [usize; 4] = [10, 100, 1000, 10_000];
    let params = appendix::params(INSIDE, "planner");
    let [mut calls, mut lists, mut starts, mut peaks] = [const { Vec::new() }; 4];
    for tools in TOOLS {
        let guard = Guard::of_stdio(setup, tools)?;
        let sides = [Between::Nothing(tools), Between::Guard(&guard)];
        let [direct, ours] = in_turns(5, |at| {
            let started = Instant::now();
            let mut host = Host::start(sides[at])?;
            let greeted = started.elapsed().as_secs_f64();
            Ok(greeted + host.list(tools)?)
        })?;
        starts.push(Added(ours - direct));

        let mut hosts = [Host::start(sides[0])?, Host::start(sides[1])?];
        let [direct, ours] = in_turns(11, |at| hosts[at].list(tools))?;
        lists.push(Added(ours - direct));
        hosts[1].check_refusal()?;
        let [direct, ours] = in_turns(101, |at| hosts[at].round_trip(repeat_n(&params, CALLS)))?;
        calls.push(Added(ours - direct));
        peaks.push(Bytes(hosts[1].process().memory("VmHWM")?));
        guard.check_log(hosts[1].calls)?;
    }
    let verify = |tools| verifying(&server::listing(tools), Algorithm::EdDsa).map(|[ours, _]| ours);
    report.growth(
        "Tools, 500 bytes each",
        &TOOLS,
        &[
            ("Added to a call", &calls),
            ("Added to `tools/list`", &lists),
            ("Added to start-up, until they are listed", &starts),
            ("Peak memory", &peaks),
            ("Parsing and verifying them, signed", &times(TOOLS, verify)?),
        ],
    );
    Ok(())
}
