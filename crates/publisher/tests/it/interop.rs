//! Real servers behind a session, over their own stdio.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use serde_json::{Value, json};
use toolbound_declarations::{Bundle, Kind};
use toolbound_publisher::{Output, Session, Source};

use crate::{
    keys, listing,
    rig::{notification, request, stateless},
    signer, start, verify,
};

struct Fronted {
    session: Session,
    child: Child,
    lines: Receiver<Vec<u8>>,
}

fn installed(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TOOLBOUND_INTEROP").unwrap()).join(path)
}

impl Fronted {
    fn start(source: &Source, command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            stdout.split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { session: source.session(), child, lines }
    }

    fn send(&mut self, message: &Value) -> Option<Value> {
        let line = message.to_string();
        let outputs = self.session.from_host(line.as_bytes(), start());
        self.route(outputs)
    }

    /// The result of a request.
    fn ask(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.send(&request(1, method, params));
        while reply.is_none() {
            let line = self.lines.recv_timeout(Duration::from_secs(120)).unwrap();
            let outputs = self.session.from_server(&line, start());
            reply = self.route(outputs);
        }
        let reply = reply.unwrap();
        reply.get("result").unwrap_or_else(|| panic!("{method}: {reply}")).clone()
    }

    fn route(&mut self, outputs: Vec<Output<'_>>) -> Option<Value> {
        let mut reply = None;
        for output in outputs {
            match output {
                Output::ToServer(line) => self
                    .child
                    .stdin
                    .as_mut()
                    .unwrap()
                    .write_all(&[&line[..], b"\n"].concat())
                    .unwrap(),
                Output::ToHost(line) => {
                    let message: Value = serde_json::from_slice(&line).unwrap();
                    reply = reply.or(message.get("method").is_none().then_some(message));
                }
                Output::Notice(_) => {}
            }
        }
        reply
    }
}

impl Drop for Fronted {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a conversation with a key, then again from the bundle that the key left.
fn with_a_key_then_a_bundle(converse: impl Fn(&Source)) {
    let signing = Source::from_signer(signer());
    converse(&signing);
    let bundle = Bundle::parse(signing.bundle_json().unwrap().as_bytes()).unwrap();
    converse(&Source::from_bundle(&bundle, &keys(1), start()).unwrap());
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn server_everything_is_signed_in_each_legacy_revision() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        with_a_key_then_a_bundle(|source| {
            let program = installed("npm/node_modules/.bin/mcp-server-everything");
            let mut server =
                Fronted::start(source, Command::new(installed("bin/node")).arg(program));
            let client = json!({"name": "test", "version": "1"});
            let hello = server.ask(
                "initialize",
                json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client}),
            );
            assert_eq!(
                (&hello["protocolVersion"], hello["instructions"].is_string()),
                (&json!(revision), true)
            );
            server.send(&notification("notifications/initialized", json!({})));

            let lists =
                Kind::LISTS.map(|kind| server.ask(kind.list().unwrap().method(), json!({})));
            assert!(lists.iter().all(|list| !listing(list).is_empty()));
            let manifest = server.ask("declarations/manifest", json!({}));
            verify(&manifest, &Vec::from_iter(lists.iter().chain([&hello])), start());
            let echoed =
                server.ask("tools/call", json!({"name": "echo", "arguments": {"message": "hi"}}));
            assert_eq!(echoed["content"][0]["text"], "Echo: hi");
        });
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_python_server_is_signed_without_a_handshake() {
    const SERVER: &str = "
from mcp.server.mcpserver import MCPServer
server = MCPServer('sums', instructions='Add things.')
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
server.run()
";
    with_a_key_then_a_bundle(|source| {
        let mut server = Fronted::start(
            source,
            Command::new(installed("py2/bin/python")).args(["-B", "-c", SERVER]),
        );
        let call =
            json!({"name": "add", "arguments": {"a": 2, "b": 3}, "_meta": stateless()["_meta"]});
        assert_eq!(server.ask("tools/call", call)["content"][0]["text"], "5");
        let [manifest, hello, tools] = ["declarations/manifest", "server/discover", "tools/list"]
            .map(|m| server.ask(m, stateless()));
        verify(&manifest, &[&hello, &tools], start());
        assert_eq!(
            (&hello["instructions"], &hello["capabilities"]["declarations"]["signed"]),
            (&json!("Add things."), &json!(true))
        );
        assert_eq!((listing(&tools).len(), &tools["resultType"]), (1, &json!("complete")));
    });
}
