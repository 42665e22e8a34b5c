//! `run --listen` beside other proxies. The proxy has one core; the clients and the HTTP backend
//! share another.

use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use toolbound_jcs::{Document, quote};
use toolbound_seals::{Call, META_KEY};

use super::TOOLS;
use super::decisions::{SERVER, key, sealer};
use crate::Setup;
use crate::appendix::{self, INSIDE, TOOL};
use crate::guard::Guard;
use crate::http::backend;
use crate::http::issuer::Issuer;
use crate::http::load::{CONNECTIONS, Load};
use crate::process::{Running, ourselves, pin};
use crate::report::Figure::{PerSecond, Time};
use crate::report::{Report, Target};
use crate::timing::in_turns;

/// One process, no access log, and connections kept alive on both sides.
const NGINX: &str = "
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    keepalive_requests 100000000;
    upstream forge { server 127.0.0.1:BACKEND; keepalive 64; keepalive_requests 100000000; }
    server {
        listen 127.0.0.1:PORT;
        location / { proxy_pass http://forge; proxy_http_version 1.1; proxy_set_header Connection ''; }
    }
}";

/// supergateway has no option for its address, and would listen on every one.
const LOOPBACK_ONLY: &str = "data:text/javascript,\
    import { Server } from 'node:net'; const { listen } = Server.prototype; \
    Server.prototype.listen = function (port, ready) { return listen.call(this, port, '127.0.0.1', ready) }";

struct Proxy {
    load: Load,
    process: Running,
}

impl Proxy {
    /// Starts the command that is to listen on a port, and opens the sessions.
    fn start(
        setup: &Setup,
        hops: Option<usize>,
        command: impl FnOnce(u16) -> Result<Command>,
    ) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        pin(setup.cores.measured)?;
        // supergateway ends when its input does.
        let process = Running::start(command(port)?.stdin(Stdio::piped()).stdout(Stdio::null()))?;
        pin(setup.cores.load)?;
        let mut load = Load::open(port, hops)?;
        load.run(Duration::from_secs(2))?;
        Ok(Self { load, process })
    }

    fn guard(setup: &Setup, guard: &Guard<'_>) -> Result<Self> {
        let mut proxy = Self::start(setup, Some(3), |port| {
            Ok(guard.command(&["run", "forge", "--listen", &format!("127.0.0.1:{port}")]))
        })?;
        proxy.load.check_refusal()?;
        Ok(proxy)
    }

    fn cpu_per_call(&self) -> Result<f64> {
        Ok(self.process.cpu_time()? / self.load.calls as f64)
    }
}

pub(super) fn reverse_proxy(setup: &Setup, report: &mut Report) -> Result<()> {
    pin(setup.cores.load)?;
    let (_backend, backend_port) = backend::start()?;

    let (guard, folder) = (Guard::of_http(setup, backend_port, TOOLS)?, tempfile::tempdir()?);
    let nginx = Proxy::start(setup, Some(2), |port| {
        let config =
            NGINX.replace("BACKEND", &backend_port.to_string()).replace("PORT", &port.to_string());
        fs::write(folder.path().join("nginx.conf"), config)?;
        let mut command = Command::new("nginx");
        command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        Ok(command)
    })?;
    let mut proxies = [Proxy::guard(setup, &guard)?, nginx];
    let [ours, nginx] = in_turns(31, |at| proxies[at].load.run(Duration::from_millis(200)))?;
    let name = "nginx as a plain reverse proxy";
    let work = "HTTP calls, 64 connections on loopback";
    report.row(work, PerSecond(ours), (name, PerSecond(nginx)), Target::AtLeast(0.7));
    let (ours, nginx) = (proxies[0].cpu_per_call()?, proxies[1].cpu_per_call()?);
    report.row("The proxy's CPU time for each", Time(ours), (name, Time(nginx)), Target::None);
    guard.check_log(proxies[0].load.calls)
}

/// Each caller has a token and rules of its own, and seals each call under three hops.
pub(super) fn gate(setup: &Setup, report: &mut Report) -> Result<()> {
    pin(setup.cores.load)?;
    let (_backend, backend_port) = backend::start()?;
    let (issuer, roots) = (Issuer::start()?, tempfile::NamedTempFile::new()?);
    fs::write(&roots, format!(r#"{{"keys":[{}]}}"#, key(1)?.public().to_jwk()))?;
    let roots = quote(roots.path().to_str().context("the temporary folder's path is not UTF-8")?);
    let config = format!(
        r#"url = "http://127.0.0.1:{backend_port}/mcp"
        id = "{SERVER}"
        expect_unsigned = true
        [seals]
        roots = [{roots}]
        [callers.staff]
        claims.groups = "staff"
        servers.forge.allow = [{{ tool = "{TOOL}", args.repo.eq = "acme/app", others = "any" }}]"#
    );
    let guards = [Guard::of_http(setup, backend_port, TOOLS)?, Guard::gate(setup, &config)?];
    let mut plain = Proxy::guard(setup, &guards[0])?;

    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let mut command = guards[1].command(&["run", "forge", "--listen", &port.to_string()]);
    pin(setup.cores.measured)?;
    let _gate = Running::start(command.args(issuer.flags()).stdout(Stdio::null()))?;
    pin(setup.cores.load)?;
    let callers = (0..CONNECTIONS).map(|caller| issuer.header(caller));
    let mut load = Load::open_with(port, Some(4), Duration::from_secs(25), callers)?;
    load.check_refused(&appendix::params(INSIDE, "planner"), "seals.")?;

    let (sealer, arguments) = (sealer(3, SystemTime::now())?, Document::parse(INSIDE.as_bytes())?);
    let (hop, mut count) = (appendix::hop("worker", &appendix::narrow_bound()), 0_u128);
    let mut sealed = || {
        count += 1;
        let call = Call::new(SERVER, TOOL, Some(arguments.root()));
        let sealed = sealer.seal(call, &hop, SystemTime::now(), count.to_le_bytes())?;
        let (provenance, seals) = (sealed.provenance(), sealed.seals());
        Ok(format!(
            r#"{{"name":"{TOOL}","arguments":{INSIDE},"_meta":{{"io.noescalation/provenance":{provenance},"{META_KEY}":{seals}}}}}"#
        ))
    };
    let turn = Duration::from_millis(200);
    let [ours, plain] = in_turns(15, |at| match at {
        0 => load.run_with(turn, &mut sealed),
        _ => plain.load.run(turn),
    })?;
    let work = "HTTP calls with a token, caller rules and seals, and SQLite in the path";
    report.row(
        work,
        PerSecond(ours),
        ("the same gateway with none", PerSecond(plain)),
        Target::None,
    );
    guards[1].check_log(load.calls)
}

/// The stdio servers share the bridge's core, since the bridge starts them.
pub(super) fn bridge(setup: &Setup, report: &mut Report) -> Result<()> {
    let (guard, server) = (Guard::of_stdio(setup, TOOLS)?, ourselves()?);
    let mcp_proxy = Proxy::start(setup, None, |port| {
        let mut command = Command::new(setup.bridges.join("mcp-proxy/bin/mcp-proxy"));
        command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--log-level", "ERROR"]);
        command.args(["--", &server, "--serve-stdio", &TOOLS.to_string()]);
        Ok(command)
    })?;
    let supergateway = Proxy::start(setup, None, |port| {
        let mut command = Command::new(setup.bridges.join("bin/node"));
        command.args(["--import", LOOPBACK_ONLY]);
        command.arg(setup.bridges.join("supergateway/node_modules/.bin/supergateway"));
        // Without `--stateful` it starts a server for every request.
        command.args(["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"]);
        command.args(["--port", &port.to_string()]);
        command.args(["--stdio", &format!(r#"exec "$SERVER" --serve-stdio {TOOLS}"#)]);
        command.env("SERVER", &server);
        Ok(command)
    })?;
    let mut proxies = [Proxy::guard(setup, &guard)?, mcp_proxy, supergateway];
    let [ours, theirs @ ..] =
        in_turns::<3>(11, |at| proxies[at].load.run(Duration::from_millis(500)))?;
    for (name, theirs) in ["mcp-proxy", "supergateway"].into_iter().zip(theirs) {
        let work = "Bridging HTTP to a stdio server, 64 connections";
        report.row(work, PerSecond(ours), (name, PerSecond(theirs)), Target::AtLeast(10.0));
    }
    guard.check_log(proxies[0].load.calls)
}
