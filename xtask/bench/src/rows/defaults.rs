//! What the baseline and a pin cost a server that does real work.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::net::sockopt::set_socket_linger;
use toolbound_jcs::quote;

use super::TOOLS;
use crate::Setup;
use crate::appendix::{self, INSIDE};
use crate::guard::Guard;
use crate::host::{Between, Host, INITIALIZE, INITIALIZED};
use crate::process::{Running, ourselves};
use crate::report::Figure::Time;
use crate::report::{Report, Target};
use crate::server::{CONNECTIONS, SEARCHED_FILES, WORD};
use crate::timing::in_turns;

const PACKAGE: &str = "@modelcontextprotocol/server-memory";

pub(super) fn search(setup: &Setup, report: &mut Report) -> Result<()> {
    let tree = tempfile::tempdir()?;
    let text = format!("{}{WORD}\n", "fn main() { println!(\"hello\"); }\n".repeat(60));
    for file in 0..SEARCHED_FILES {
        let folder = tree.path().join((file / 100).to_string());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{file}.rs")), &text)?;
    }
    let tree_name =
        quote(tree.path().to_str().context("the temporary folder's path is not UTF-8")?);
    let command = format!(r#"command = [{}, "--serve-search", {tree_name}]"#, quote(&ourselves()?));
    let block = format!("sandbox = {{ subprocess = true, filesystem.read = [{tree_name}] }}");
    let settings = ["danger_unconfined = true", "", "max_sandbox_level = 'fallback'", &block];
    let guards = settings.map(|it| Guard::new(setup, &format!("{command}\n{it}"), TOOLS));
    let guards = guards.into_iter().collect::<Result<Vec<_>>>()?;
    let hosts = guards.iter().map(|guard| Host::start(Between::Guard(guard)));
    let mut hosts = hosts.collect::<Result<Vec<_>>>()?;
    let params = appendix::params(INSIDE, "planner");
    let [free, covered, fallback, block] = in_turns(21, |at| hosts[at].call(&params, None))?;
    for (work, ours, target) in [
        ("`grep -r` over 20,000 files under the baseline", covered, Target::AtMost(1.15)),
        ("The same without namespaces", fallback, Target::AtMost(2.0)),
        ("The same under a `sandbox` block", block, Target::AtMost(2.0)),
    ] {
        report.row(work, Time(ours), ("the same server, unconfined", Time(free)), target);
    }
    let mut confined = guards[1..].iter().zip(["namespaces", "fallback", "namespaces"]);
    confined.try_for_each(|(guard, level)| guard.check_confined(level))
}

pub(super) fn connect(setup: &Setup, report: &mut Report) -> Result<()> {
    // A call's connections all wait in the queue, so no other thread takes the core meanwhile.
    let listener = TcpListener::bind("127.0.0.1:0")?;
    rustix::net::listen(&listener, 2 * CONNECTIONS as i32)?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let command = format!(r#"command = [{}, "--serve-connect", "{port}"]"#, quote(&ourselves()?));
    let block = format!("sandbox.network = ['127.0.0.1:{port}']");
    let guards = ["danger_unconfined = true", "", &block]
        .map(|it| Guard::new(setup, &format!("{command}\n{it}"), TOOLS));
    let guards = guards.into_iter().collect::<Result<Vec<_>>>()?;
    let hosts = guards.iter().map(|guard| Host::start(Between::Guard(guard)));
    let mut hosts = hosts.collect::<Result<Vec<_>>>()?;
    let params = appendix::params(INSIDE, "planner");
    let [free, covered, block] = in_turns(15, |at| {
        let seconds = hosts[at].call(&params, None)?;
        for connection in listener.incoming().take(CONNECTIONS) {
            // A reset frees the port at once, where a minute's wait would slow later turns.
            set_socket_linger(
                connection.context("a connection is missing")?,
                Some(Duration::ZERO),
            )?;
        }
        Ok(seconds)
    })?;
    let beside = ("the same server, unconfined", Time(free));
    report.row(
        "500 connections to loopback under the baseline",
        Time(covered),
        beside,
        Target::None,
    );
    report.row("The same under a `sandbox` block", Time(block), beside, Target::AtMost(3.0));
    guards[1..].iter().try_for_each(|guard| guard.check_confined("namespaces"))
}

pub(super) fn pinned(setup: &Setup, report: &mut Report) -> Result<()> {
    let guard = Guard::with_config(setup, &format!("command = ['npx', '-y', '{PACKAGE}']"))?;
    let bare = || {
        let mut npx = Command::new("npx");
        npx.args(["-y", PACKAGE]);
        npx
    };
    // Fills npx's own cache.
    until_listed(bare())?;
    let side = |at| if at == 0 { bare() } else { guard.command(&["run", "forge"]) };
    let [npx, ours] = in_turns(15, |at| until_listed(side(at)))?;
    report.row(
        "From launch to the first list, for server-memory pinned under the baseline",
        Time(ours),
        ("bare `npx -y`, with its cache filled", Time(npx)),
        Target::AtMost(0.5),
    );
    guard.check_confined("namespaces")
}

fn until_listed(mut command: Command) -> Result<f64> {
    let started = Instant::now();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Running::start(&mut command)?;
    let mut input = server.0.stdin.take().context("no stdin")?;
    let mut lines = BufReader::new(server.0.stdout.take().context("no stdout")?).lines();
    writeln!(input, r#"{{"jsonrpc":"2.0","id":1,"method":"initialize","params":{INITIALIZE}}}"#)?;
    lines.next().context("no greeting")??;
    writeln!(input, r#"{INITIALIZED}{}{{"jsonrpc":"2.0","id":2,"method":"tools/list"}}"#, '\n')?;
    let listing = lines.next().context("no listing")??;
    ensure!(listing.contains("read_graph"), "not the listing: {listing:.400}");
    Ok(started.elapsed().as_secs_f64())
}
