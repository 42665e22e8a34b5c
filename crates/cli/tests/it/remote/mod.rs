//! Streamable HTTP through the binary. Every name that a test uses is mapped to loopback.

mod callers;
mod discovery;
mod fleet;
mod gateway;
mod interop;
mod proxy;
mod removal;
mod team_interop;
mod telemetry;
pub(crate) mod tokens;
mod upstream;

use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Home, PATIENCE, eventually};

const HOSTS: &str = "[network.hosts]\n'mcp.test' = '127.0.0.1'\n'publisher.test' = '127.0.0.1'\n'other.test' = '127.0.0.1'";

/// A port that stays free until its test uses it. The system gives none this low to a `bind` of
/// port 0 or to a connection, and a UDP socket on the same number keeps other tests off it.
fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let claim = |port: u16| {
        let claim = UdpSocket::bind(("127.0.0.1", port)).ok()?;
        TcpListener::bind(("127.0.0.1", port)).ok()?;
        CLAIMS.lock().unwrap().push(claim);
        Some(port)
    };
    (20_000..32_000).find_map(claim).unwrap()
}

/// Makes `s` a server at `url`. `settings` follow that key.
fn point_at(home: &Home, url: &str, settings: &str) {
    let top = "absent_provenance = 'originate'";
    home.write(
        "toolbound.toml",
        format!("{top}\n[servers.s]\nurl = '{url}'\n{settings}\n{HOSTS}\n"),
    );
}

/// A process that has printed its first line. Dropping it ends it.
pub(crate) struct Running {
    child: Child,
    first_line: String,
}

/// A gateway for the server `s`.
pub(crate) fn listening(home: &Home) -> Running {
    Running::start(home.command(&["run", "s", "--listen", "0"]))
}

impl Running {
    /// The response to a 2026-07-28 call with these `params`.
    pub(crate) fn call(&self, params: &Value, headers: &[(&str, &str)]) -> Value {
        post_call(self.url(), params.clone(), headers).json()
    }

    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut first_line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut first_line).unwrap();
        assert!(!first_line.is_empty(), "{command:?} ended at once");
        Self { child, first_line }
    }

    /// The URL at the end of the first line.
    fn url(&self) -> &str {
        self.first_line.split_whitespace().last().unwrap()
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    fn exit_code(&mut self) -> Option<i32> {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// An HTTP request or response.
#[derive(Clone, Debug)]
struct Text {
    head: String,
    body: String,
}

impl Text {
    fn status(&self) -> u16 {
        self.head.split(' ').nth(1).unwrap().parse().unwrap()
    }

    fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        let pairs = self.head.lines().filter_map(|line| line.split_once(": "));
        pairs.filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    /// The body, or each event in it.
    fn messages(&self) -> Vec<Value> {
        let lines = self.body.lines().map(|line| line.trim_start_matches("data:"));
        lines.filter_map(|line| serde_json::from_str(line).ok()).filter(Value::is_object).collect()
    }

    #[track_caller]
    fn json(&self) -> Value {
        self.messages().pop().unwrap_or_else(|| panic!("no JSON in {self:?}"))
    }
}

/// One plain request to loopback, at the port and path of `url`.
fn http(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Text {
    let rest = url.strip_prefix("http://127.0.0.1:").unwrap();
    let (port, path) = rest.split_at(rest.find('/').unwrap());
    let mut stream = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let host = format!("127.0.0.1:{port}");
    let usual = [("host", &*host), ("content-type", "application/json")];
    let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
    let lines: String =
        usual.chain(headers).map(|(name, text)| format!("{name}: {text}\r\n")).collect();
    // Version 1.0 has no chunks to undo.
    let length = body.len();
    let request =
        format!("{method} {path} HTTP/1.0\r\n{lines}content-length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    Text { head: head.to_owned(), body: body.to_owned() }
}

/// A 2026-07-28 call.
fn call(url: &str, tool: &str, arguments: &Value, headers: &[(&str, &str)]) -> Text {
    post_call(url, json!({ "name": tool, "arguments": arguments }), headers)
}

fn post_call(url: &str, mut params: Value, headers: &[(&str, &str)]) -> Text {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    let tool = params["name"].as_str().unwrap();
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let mirrored =
        [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", tool)];
    http("POST", url, &[&mirrored, headers].concat(), &body.to_string())
}

/// A server that answers as a script says, so that it can misbehave.
struct Scripted {
    port: u16,
    requests: Arc<Mutex<Vec<Text>>>,
}

impl Scripted {
    /// The script gives a whole response, or `None` for that of a plain server with the tool `t`.
    fn start(script: impl Fn(&Text) -> Option<String> + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { port: socket.local_addr().unwrap().port(), requests: Arc::default() };
        let shared = Arc::new((script, Arc::clone(&this.requests)));
        std::thread::spawn(move || {
            for mut stream in socket.incoming().flatten() {
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || {
                    let request = read_request(&stream)?;
                    shared.1.lock().unwrap().push(request.clone());
                    let response = shared.0(&request).unwrap_or_else(|| plain_answer(&request));
                    stream.write_all(response.as_bytes()).ok()
                });
            }
        });
        this
    }

    fn url(&self, host: &str) -> String {
        format!("http://{host}:{}/mcp", self.port)
    }

    /// The requests that hold this text, in their head or body.
    fn saw(&self, text: &str) -> Vec<Text> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .filter(|it| it.head.contains(text) || it.body.contains(text))
            .cloned()
            .collect()
    }
}

fn read_request(stream: &TcpStream) -> Option<Text> {
    let mut reader = BufReader::new(stream);
    let mut request = Text { head: String::new(), body: String::new() };
    while !request.head.ends_with("\r\n\r\n") {
        reader.read_line(&mut request.head).ok().filter(|read| *read > 0)?;
    }
    let length = request.header("content-length").map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut request.body).ok()?;
    Some(request)
}

fn response(status: u16, content_type: &str, body: impl std::fmt::Display) -> String {
    let head = "connection: close\r\nmcp-session-id: one";
    format!("HTTP/1.1 {status} X\r\n{head}\r\ncontent-type: {content_type}\r\n\r\n{body}")
}

fn result_for(request: &Text, result: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request.json()["id"], "result": result })
}

fn plain_answer(request: &Text) -> String {
    let Some(message) = request.messages().pop() else { return response(405, "text/plain", "") };
    let result = match message["method"].as_str().unwrap_or_default() {
        _ if message.get("id").is_none() => return response(202, "text/plain", ""),
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "scripted", "version": "1" },
        }),
        "tools/list" => json!({ "tools": [crate::support::tool("t", "A tool")] }),
        _ => json!({ "content": [] }),
    };
    response(200, "application/json", result_for(request, &result))
}
