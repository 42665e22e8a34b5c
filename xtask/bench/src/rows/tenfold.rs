//! Whether the guard's time and memory are linear in each thing that a limit bounds.

use anyhow::Result;

use super::TOOLS;
use crate::Setup;
use crate::appendix::{self, INSIDE, NARROW_RULE, TOOL};
use crate::guard::Guard;
use crate::host::{Between, Host};
use crate::report::Report;
use crate::timing::in_turns;

/// Linear work grows tenfold, and a little more once it outgrows a cache. Quadratic work nears 100.
const AT_MOST: f64 = 16.0;
/// Less than this is lost among the pages of code that a first call touches.
const LEAST_BYTES: f64 = (1 << 20) as f64;

/// A call that is large in one way.
struct Call {
    arguments: String,
    bound: String,
    hops: usize,
}

impl Call {
    fn titled(title: &str) -> Self {
        Self::with(&format!(r#""title":{title}"#))
    }

    fn with(members: &str) -> Self {
        let arguments = format!(r#"{{"repo":"acme/app",{members}}}"#);
        Self { arguments, ..Self::under(NARROW_RULE) }
    }

    fn under(rules: &str) -> Self {
        Self { arguments: INSIDE.to_owned(), bound: format!("[{rules}]"), hops: 1 }
    }

    fn matching(glob: &str, title: &str) -> Self {
        let rule = format!(r#"{{"tool":"{TOOL}","args":{{"title":{{"glob":"{glob}"}}}}}}"#);
        Self { bound: format!("[{rule}]"), ..Self::titled(&format!(r#""{title}""#)) }
    }

    /// Each turn's chain is new, so that the guard compiles it afresh.
    fn make(&self, host: &mut Host) -> Result<()> {
        let hop = appendix::hop(&format!("planner-{}", host.calls), &self.bound);
        let params = appendix::params_under(&self.arguments, &vec![hop; self.hops]);
        let hops = self.hops + 1;
        let result = format!(r#"{{"content":[{{"type":"text","text":"{hops} hops"}}]}}"#);
        host.call(&params, Some(&result)).map(drop)
    }
}

fn joined(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

/// What grows, its smaller size, and the call of a size.
type Growing = (&'static str, usize, fn(usize) -> Call);

const CALLS: [Growing; 9] = [
    ("Bytes of a message", 6_000_000, |n| Call::titled(&format!(r#""{}""#, "x".repeat(n)))),
    ("Values in a message", 100_000, |n| Call::titled(&format!("[{}]", joined(n, |_| "0".into())))),
    ("Arguments of a call", 6_000, |n| Call::with(&joined(n, |at| format!(r#""a{at}":0"#)))),
    ("Levels of nesting", 12, |n| Call::titled(&["[".repeat(n), "]".repeat(n)].concat())),
    ("Hops", 6, |hops| Call { hops, ..Call::under(NARROW_RULE) }),
    ("Rules in a hop", 400, |n| {
        let others = joined(n, |at| NARROW_RULE.replace("acme/app", &format!("acme/{at}")));
        Call::under(&format!("{others},{NARROW_RULE}"))
    }),
    ("Members of an `in`, to a chain of 1 MB", 8_000, |n| {
        let members = joined(n, |at| format!(r#""acme/{at}""#));
        Call::under(
            &NARROW_RULE
                .replace(r#""eq":"#, &format!(r#""in":[{members},"#))
                .replace("}}}", "]}}}"),
        )
    }),
    ("Bytes of a pattern", 400, |n| Call::matching(&"a?".repeat(n / 2), &"ab".repeat(n / 2))),
    ("Bytes that a pattern reads", 10_000, |n| Call::matching("*a*b", &"ab".repeat(n / 2))),
];

pub(super) fn limits(setup: &Setup, report: &mut Report) -> Result<()> {
    let guard = Guard::of_stdio(setup, TOOLS)?.taking_fresh_pages();
    let idle = || {
        let mut host = Host::start(Between::Guard(&guard))?;
        host.check_refusal().map(|()| host)
    };
    let floor = idle()?.process().memory("VmHWM")?;
    let mut row =
        |what, size, mut hosts: [Host; 2], work: &dyn Fn(usize, &mut Host) -> Result<()>| {
            let times = in_turns(15, |at| {
                let before = hosts[at].process().cpu_time()?;
                work(at, &mut hosts[at])?;
                Ok(hosts[at].process().cpu_time()? - before)
            })?;
            let [small, large] = hosts.each_ref().map(|host| host.process().memory("VmHWM"));
            let bytes = [small?, large?].map(|peak| (peak - floor).max(LEAST_BYTES));
            report.tenfold(what, size, times, bytes, AT_MOST);
            anyhow::Ok(())
        };
    for (what, size, call) in CALLS {
        let calls = [size, size * 10].map(call);
        row(what, size, [idle()?, idle()?], &|at, host| calls[at].make(host))?;
    }
    for (what, size, guard) in [
        ("Declarations", 2000, Guard::of_stdio as fn(_, _) -> _),
        ("Pages, of one tool each", 200, Guard::of_pages),
    ] {
        let sizes = [size, size * 10];
        let guards = [guard(setup, sizes[0])?, guard(setup, sizes[1])?];
        let [small, large] = guards.each_ref().map(|guard| Host::start(Between::Guard(guard)));
        row(what, size, [small?, large?], &|at, host| host.list(sizes[at]).map(drop))?;
    }
    Ok(())
}
