//! Clients that each keep one call open, on a connection and a session of their own.

use std::io::Write;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use httparse::{EMPTY_HEADER, Response, Status, parse_chunk_size};
use memchr::memmem::find;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::{content_length, header, read_ready};
use crate::appendix::{self, INSIDE, OUTSIDE};
use crate::host::{INITIALIZE, INITIALIZED};

pub(crate) const CONNECTIONS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(60);
/// Node and uvicorn close a connection after five idle seconds.
const IDLE: Duration = Duration::from_secs(2);

struct Client {
    stream: TcpStream,
    /// The headers of every request, which name its session once it has one.
    headers: String,
    id: u64,
    input: Vec<u8>,
}

pub(crate) struct Load {
    address: SocketAddr,
    poll: Poll,
    clients: Vec<Client>,
    used: Instant,
    idle: Duration,
    /// What a right answer holds.
    expected: String,
    pub(crate) calls: u64,
}

impl Load {
    /// Opens the sessions, once the port takes connections. `hops` must reach the server.
    pub(crate) fn open(port: u16, hops: Option<usize>) -> Result<Self> {
        Self::open_with(port, hops, IDLE, vec![String::new(); CONNECTIONS])
    }

    /// The same, with a client for each of these sets of further header lines. They connect again
    /// after a rest longer than `idle`.
    pub(crate) fn open_with(
        port: u16,
        hops: Option<usize>,
        idle: Duration,
        clients: impl IntoIterator<Item = String>,
    ) -> Result<Self> {
        let expected = hops.map_or(r#" hops""#.to_owned(), |hops| format!(r#""{hops} hops""#));
        let (address, used) = (([127, 0, 0, 1], port).into(), Instant::now());
        let mut load = Self {
            address,
            poll: Poll::new()?,
            clients: Vec::new(),
            used,
            idle,
            expected,
            calls: 0,
        };
        while std::net::TcpStream::connect(address).is_err() {
            ensure!(used.elapsed() < PATIENCE, "nothing listens on {address}");
            std::thread::sleep(Duration::from_millis(20));
        }
        for (at, more) in clients.into_iter().enumerate() {
            let stream = load.connect(at)?;
            let headers = format!(
                "host: {address}\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n{more}"
            );
            load.clients.push(Client { stream, headers, id: 0, input: Vec::new() });
        }
        load.exchange(|client| client.request("initialize", INITIALIZE), "forge", Duration::ZERO)?;
        load.exchange(|client| client.post(INITIALIZED), "", Duration::ZERO)?;
        Ok(load)
    }

    /// Calls for about this long, and returns the calls a second.
    pub(crate) fn run(&mut self, time: Duration) -> Result<f64> {
        let params = appendix::params(INSIDE, "planner");
        self.run_with(time, || Ok(&params))
    }

    /// The same, where each call has `params` of its own.
    pub(crate) fn run_with<Text: AsRef<str>>(
        &mut self,
        time: Duration,
        mut params: impl FnMut() -> Result<Text>,
    ) -> Result<f64> {
        let call = |client: &mut Client| client.request("tools/call", params()?.as_ref());
        let (calls, taken) = self.exchange(call, &self.expected.clone(), time)?;
        self.calls += calls;
        Ok(calls as f64 / taken.as_secs_f64())
    }

    /// Has the clients call in turn, one each `gap` whether or not earlier ones have their answers,
    /// and returns how long each call took.
    pub(crate) fn latencies(&mut self, gap: Duration, time: Duration) -> Result<Vec<Duration>> {
        let (params, count) = (appendix::params(INSIDE, "planner"), self.clients.len());
        let (mut events, mut scratch) = (Events::with_capacity(count), vec![0; 64 << 10]);
        let (mut asked, mut times, mut body) = (vec![None; count], Vec::new(), Vec::new());
        let (started, total, mut sent) = (Instant::now(), time.div_duration_f64(gap) as usize, 0);
        while times.len() < total {
            let due = |sent: usize| started + gap * sent as u32;
            let is_free = |asked: &[Option<Instant>], sent: usize| {
                sent < total && asked[sent % count].is_none()
            };
            while is_free(&asked, sent) && due(sent) <= Instant::now() {
                asked[sent % count] = Some(Instant::now());
                self.clients[sent % count].request("tools/call", &params)?;
                sent += 1;
            }
            let next =
                is_free(&asked, sent).then(|| due(sent).saturating_duration_since(Instant::now()));
            self.poll.poll(&mut events, next.or(Some(PATIENCE)))?;
            ensure!(next.is_some() || !events.is_empty(), "no answer in {PATIENCE:?}");
            for at in events.iter().map(|event| event.token().0) {
                let client = &mut self.clients[at];
                let is_connected = read_ready(&mut client.stream, &mut scratch, &mut client.input)?;
                ensure!(is_connected, "a connection closed");
                if client.take_response(&mut body)? {
                    times.push(asked[at].take().context("an answer to nothing")?.elapsed());
                    client.check(&body, &self.expected)?;
                }
            }
        }
        self.calls += total as u64;
        self.used = Instant::now();
        Ok(times)
    }

    /// Fails unless the confused deputy's call is refused.
    pub(crate) fn check_refusal(&mut self) -> Result<()> {
        self.check_refused(&appendix::params(OUTSIDE, "planner"), "bounds.argument-outside")
    }

    pub(crate) fn check_refused(&mut self, params: &str, reason: &str) -> Result<()> {
        let call = |client: &mut Client| client.request("tools/call", params);
        self.exchange(call, reason, Duration::ZERO).map(drop)
    }

    fn connect(&self, at: usize) -> Result<TcpStream> {
        let stream = std::net::TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let mut stream = TcpStream::from_std(stream);
        self.poll.registry().register(&mut stream, Token(at), Interest::READABLE)?;
        Ok(stream)
    }

    /// Every client sends, and sends again on each answer until the time is up.
    fn exchange(
        &mut self,
        mut send: impl FnMut(&mut Client) -> Result<()>,
        expected: &str,
        time: Duration,
    ) -> Result<(u64, Duration)> {
        if self.used.elapsed() > self.idle {
            for at in 0..self.clients.len() {
                self.clients[at].stream = self.connect(at)?;
            }
        }
        let (mut events, mut scratch) = (Events::with_capacity(CONNECTIONS), vec![0; 64 << 10]);
        let (mut open, mut answered, mut body) = (vec![true; self.clients.len()], 0, Vec::new());
        let started = Instant::now();
        self.used = started + time;
        self.clients.iter_mut().try_for_each(&mut send)?;
        while open.contains(&true) {
            self.poll.poll(&mut events, Some(PATIENCE))?;
            ensure!(!events.is_empty(), "no answer in {PATIENCE:?}");
            let goes_on = started.elapsed() < time;
            for at in events.iter().map(|event| event.token().0) {
                let client = &mut self.clients[at];
                let is_connected = read_ready(&mut client.stream, &mut scratch, &mut client.input)?;
                if !client.take_response(&mut body)? {
                    ensure!(is_connected || !open[at], "a connection closed before its answer");
                    continue;
                }
                client.check(&body, expected)?;
                answered += 1;
                if goes_on {
                    send(client)?;
                }
                open[at] = goes_on;
            }
        }
        Ok((answered, started.elapsed()))
    }
}

impl Client {
    fn check(&self, body: &[u8], expected: &str) -> Result<()> {
        let holds = |text: &str| find(body, text.as_bytes()).is_some();
        ensure!(
            expected.is_empty() || (holds(expected) && holds(&format!(r#""id":{}"#, self.id))),
            "the wrong answer to request {}: {}",
            self.id,
            String::from_utf8_lossy(body)
        );
        Ok(())
    }

    fn request(&mut self, method: &str, params: &str) -> Result<()> {
        self.id += 1;
        let id = self.id;
        self.post(&format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        ))
    }

    fn post(&mut self, body: &str) -> Result<()> {
        let request = format!(
            "POST /mcp HTTP/1.1\r\n{}content-length: {}\r\n\r\n{body}",
            self.headers,
            body.len()
        );
        Ok(self.stream.write_all(request.as_bytes())?)
    }

    /// Moves the response's body, JSON or events, into `body` if all of it is there.
    fn take_response(&mut self, body: &mut Vec<u8>) -> Result<bool> {
        let mut headers = [EMPTY_HEADER; 32];
        let mut response = Response::new(&mut headers);
        let Status::Complete(mut at) = response.parse(&self.input)? else { return Ok(false) };
        body.clear();
        if header(response.headers, "transfer-encoding").is_none() {
            let end = at + content_length(response.headers)?;
            let Some(whole) = self.input.get(at..end) else { return Ok(false) };
            body.extend(whole);
        } else {
            loop {
                let size = parse_chunk_size(&self.input[at..]).ok().context("a bad chunk")?;
                let Status::Complete((line, size)) = size else { return Ok(false) };
                let (start, size) = (at + line, size as usize);
                at = start + size + 2;
                let Some(chunk) = self.input.get(start..at) else { return Ok(false) };
                body.extend(&chunk[..size]);
                if size == 0 {
                    break;
                }
            }
        }
        let status = response.code.unwrap_or_default();
        ensure!(matches!(status, 200 | 202), "HTTP {status}: {}", String::from_utf8_lossy(body));
        if self.id == 1 && status == 200 {
            self.headers += "mcp-protocol-version: 2025-11-25\r\n";
            if let Some(id) = header(response.headers, "mcp-session-id") {
                self.headers += &format!("mcp-session-id: {id}\r\n");
            }
        }
        self.input.clear();
        Ok(true)
    }
}
