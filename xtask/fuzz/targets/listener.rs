//! HTTP requests to a listener on loopback, from their headers to the messages on its links.
//!
//! Each field is a request: a letter for the sender (`o` and `h` are web pages, by `Origin` and by
//! `Host`), a letter for the method, header lines, a blank line and the body. `$` stands for the
//! session's id, and `@` in a web page's body for text that must never reach a link.
#![no_main]

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use toolbound_fuzz::{SEPARATOR, text};
use toolbound_jcs::Parser;
use toolbound_transport::http::{Listener, ListenerConfig};
use toolbound_transport::{Incoming, Link};

const FORBIDDEN: &str = "from-a-web-page";
const PATIENCE: Duration = Duration::from_secs(10);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if memchr::memmem::find(input, FORBIDDEN.as_bytes()).is_some() {
        return;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut config = ListenerConfig::default();
        (config.limits.sessions, config.limits.requests) = (2, 4);
        (config.limits.message_bytes, config.limits.body_time) = (4096, Duration::from_millis(5));
        let listener = Listener::bind(([127, 0, 0, 1], 0).into(), config).unwrap();
        let serve = async {
            while let Some(accepted) = listener.accept().await {
                tokio::spawn(answer(accepted.link));
            }
        };
        let ask = async {
            let mut session = String::new();
            for step in input.split(|&byte| byte == SEPARATOR).take(8) {
                let answered = tokio::time::timeout(PATIENCE, ask(&listener, step, &mut session));
                answered.await.expect("every request is answered");
            }
        };
        tokio::select! {
            () = serve => panic!("the listener stopped"),
            () = ask => {}
        }
    });
});

/// Sends one request, and reads the head of its response.
async fn ask(listener: &Listener, step: &[u8], session: &mut String) {
    let [sender, method, rest @ ..] = step else { return };
    let (head, body) = text(rest).split_once("\n\n").unwrap_or((text(rest), ""));
    let (from, is_foreign) = match sender {
        b'o' => ("Host: localhost\r\nOrigin: http://page.example", true),
        b'h' => ("Host: page.example", true),
        _ => ("Host: localhost", false),
    };
    let method = match method {
        b'g' => "GET /mcp",
        b'd' => "DELETE /mcp",
        b'm' => "GET /metrics",
        _ => "POST /mcp",
    };
    let body = if is_foreign { body.replace('@', FORBIDDEN) } else { body.to_owned() };
    let lines = head.split(['\r', '\n']).filter(|line| !line.is_empty());
    let head: String = lines.map(|line| line.replace('$', session) + "\r\n").collect();
    let request = format!(
        "{method} HTTP/1.1\r\n{from}\r\nConnection: close\r\nContent-Length: {}\r\n{head}\r\n{body}",
        body.len()
    );

    let mut stream = TcpStream::connect(listener.local_addr()).await.unwrap();
    // A reset at the end, so that a long run does not use up the ports.
    stream.set_zero_linger().unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut lines = BufReader::new(stream).lines();
    let status = lines.next_line().await.unwrap().expect("a status line");
    assert!(!is_foreign || status.starts_with("HTTP/1.1 4"), "a web page got {status}");
    while let Some(line) = lines.next_line().await.unwrap().filter(|line| !line.is_empty()) {
        if let Some(id) = line.strip_prefix("mcp-session-id: ") {
            id.clone_into(session);
        }
    }
}

/// Answers each request on a link with an empty result.
async fn answer(mut link: Link) {
    let parser = Parser::new().allow_lone_surrogates().with_max_depth(Parser::DEEPEST);
    while let Incoming::Message(message) = link.rx.recv().await {
        let sent = str::from_utf8(message.bytes()).expect("a link carries text");
        assert!(!sent.contains(FORBIDDEN));
        let whole = parser.outline(message.bytes()).expect("a link carries JSON");
        for item in whole.items().chain([sent]) {
            let item = parser.outline(item.as_bytes()).expect("a batch holds JSON");
            let member = |name| item.members().find_map(|(key, raw)| (key == name).then_some(raw));
            if let (Some(id), Some(_)) = (member("id"), member("method")) {
                let result = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#);
                let _ = link.tx.send(result.into_bytes());
            }
        }
    }
}
