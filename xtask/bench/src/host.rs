//! A stdio host that checks every answer.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Command};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use toolbound_jcs::Document;

use crate::appendix::{self, OUTSIDE};
use crate::guard::Guard;
use crate::process::{Running, cat, ourselves, pipeline};
use crate::timing::median;

pub(crate) const INITIALIZE: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#;
pub(crate) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

/// What stands between the host and a server with some number of tools.
#[derive(Clone, Copy)]
pub(crate) enum Between<'a> {
    Nothing(usize),
    /// `cat | server | cat`, with no shell.
    Cats(usize),
    /// The same, where the first also appends each request to this file.
    TeeAndCat(usize, &'a Path),
    Guard(&'a Guard<'a>),
}

pub(crate) struct Host {
    // Dropped first, so that each process sees the end of its input.
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    processes: Vec<Running>,
    request: Vec<u8>,
    line: Vec<u8>,
    sent: u64,
    received: u64,
    /// The result of a call, which says how many hops reached the server.
    result: String,
    pub(crate) calls: u64,
}

impl Host {
    /// Starts the processes, and returns once `initialize` is answered.
    pub(crate) fn start(between: Between<'_>) -> Result<Self> {
        let server = |tools: usize| -> Result<Command> {
            let mut command = Command::new(ourselves()?);
            command.args(["--serve-stdio", &tools.to_string()]);
            Ok(command)
        };
        let (commands, hops) = match between {
            Between::Nothing(tools) => (vec![server(tools)?], 2),
            Between::Cats(tools) => (vec![cat(), server(tools)?, cat()], 2),
            Between::TeeAndCat(tools, log) => {
                let mut tee = Command::new("tee");
                tee.arg("-a").arg(log);
                (vec![tee, server(tools)?, cat()], 2)
            }
            Between::Guard(guard) => (vec![guard.command(&["run", "forge"])], 3),
        };
        let (input, output, processes) = pipeline(commands)?;
        let mut host = Self {
            input,
            output: BufReader::with_capacity(1 << 20, output),
            processes,
            request: Vec::new(),
            line: Vec::new(),
            sent: 0,
            received: 0,
            result: format!(r#"{{"content":[{{"type":"text","text":"{hops} hops"}}]}}"#),
            calls: 0,
        };
        host.ask("initialize", INITIALIZE)?;
        ensure!(host.result()?.contains("forge"), "no greeting");
        host.input.write_all(format!("{INITIALIZED}\n").as_bytes())?;
        Ok(host)
    }

    /// The process that the host talks to.
    pub(crate) fn process(&self) -> &Running {
        &self.processes[0]
    }

    /// The seconds until every tool is listed.
    pub(crate) fn list(&mut self, tools: usize) -> Result<f64> {
        let (mut seconds, mut listed, mut next) = (0.0, 0, Some("{}".to_owned()));
        while let Some(params) = next {
            seconds += self.ask("tools/list", &params)?;
            let page = Document::parse(self.result()?.as_bytes())?;
            listed += page.root().get("tools").map_or(0, |tools| tools.items().count());
            next = page.root().get("nextCursor").map(|at| format!(r#"{{"cursor":{}}}"#, at.raw()));
        }
        ensure!(listed == tools, "{listed} tools of {tools} were listed");
        Ok(seconds)
    }

    /// The seconds until a call is answered with `result`, or else with the right number of hops.
    pub(crate) fn call(&mut self, params: &str, result: Option<&str>) -> Result<f64> {
        let seconds = self.ask("tools/call", params)?;
        self.check_call(result)?;
        Ok(seconds)
    }

    /// The median seconds of a round trip, over one call with each of these `params`.
    pub(crate) fn round_trip(&mut self, params: impl Iterator<Item: AsRef<str>>) -> Result<f64> {
        Ok(median(params.map(|params| self.call(params.as_ref(), None)).collect::<Result<_>>()?))
    }

    /// Sends the calls together, and then reads their answers. They must fit a pipe.
    pub(crate) fn call_together(&mut self, all: &[String]) -> Result<()> {
        all.iter().try_for_each(|params| self.queue("tools/call", params))?;
        self.send()?;
        all.iter().try_for_each(|_| self.receive().and_then(|()| self.check_call(None)))
    }

    /// Fails unless the confused deputy's call is refused.
    pub(crate) fn check_refusal(&mut self) -> Result<()> {
        self.ask("tools/call", &appendix::params(OUTSIDE, "planner"))?;
        let answer = String::from_utf8_lossy(&self.line);
        ensure!(answer.contains("bounds.argument-outside"), "not a refusal: {answer}");
        Ok(())
    }

    fn ask(&mut self, method: &str, params: &str) -> Result<f64> {
        self.queue(method, params)?;
        let started = Instant::now();
        self.send()?;
        self.receive()?;
        Ok(started.elapsed().as_secs_f64())
    }

    fn queue(&mut self, method: &str, params: &str) -> Result<()> {
        self.sent += 1;
        let id = self.sent;
        Ok(writeln!(
            self.request,
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        )?)
    }

    fn send(&mut self) -> Result<()> {
        self.input.write_all(&self.request)?;
        self.request.clear();
        Ok(())
    }

    fn receive(&mut self) -> Result<()> {
        self.line.clear();
        self.received += 1;
        ensure!(self.output.read_until(b'\n', &mut self.line)? > 0, "the server's output ended");
        Ok(())
    }

    fn check_call(&mut self, result: Option<&str>) -> Result<()> {
        self.calls += 1;
        let found = self.result()?;
        ensure!(found == result.unwrap_or(&self.result), "the wrong result: {found:.400}");
        Ok(())
    }

    fn result(&self) -> Result<&str> {
        let line = str::from_utf8(&self.line)?;
        let start = format!(r#"{{"jsonrpc":"2.0","id":{},"result":"#, self.received);
        let result = line.strip_prefix(&start).and_then(|rest| rest.strip_suffix("}\n"));
        result.with_context(|| format!("not the result of request {}: {line:.400}", self.received))
    }
}
