//! Where a listener's connections run.

use std::io::{self, BufRead, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;

use tokio::runtime::{Builder, Runtime};
use toolbound_transport::HIGH_WATER;

use super::legacy::Host;
use super::*;

fn one_thread() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

/// Keeps the runtime's only thread busy until the result is dropped.
fn block(runtime: &Runtime) -> mpsc::Sender<()> {
    let ((began, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel());
    runtime.spawn(async move {
        began.send(()).unwrap();
        let _ = released.recv();
    });
    has_begun.recv().unwrap();
    release
}

struct Client(io::BufReader<std::net::TcpStream>);

impl Client {
    fn connect(listener: &Listener) -> Self {
        let stream = std::net::TcpStream::connect(listener.local_addr()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        Self(io::BufReader::new(stream))
    }

    /// Sends a request, and gives the status line of the next response.
    fn ask(&mut self, line: &str) -> String {
        write!(self.0.get_mut(), "{line} HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        let mut lines = (&mut self.0).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once("HTTP/1.1 ")?.1.to_owned())).unwrap()
    }
}

#[test]
fn mcp_connections_need_only_the_workers_and_health_needs_only_the_listener() {
    let (front, workers) = (one_thread(), one_thread());
    let handle = workers.handle().clone();
    let listener = front.block_on(async { listen(|config| config.workers = Some(handle)) });
    let mut host = Client::connect(&listener);
    for _ in 0..2 {
        assert_eq!(host.ask("GET /mcp"), "405 Method Not Allowed");
    }

    let blocked = block(&front);
    assert_eq!(host.ask("GET /mcp"), "405 Method Not Allowed");
    drop(blocked);

    let _blocked = block(&workers);
    let mut probe = Client::connect(&listener);
    for _ in 0..2 {
        assert_eq!(probe.ask("GET /healthz"), "200 OK");
    }
}

#[test]
fn health_outlasts_clients_that_give_up_on_blocked_workers() {
    let (front, workers) = (one_thread(), one_thread());
    let handle = workers.handle().clone();
    let listener = front.block_on(async {
        listen(|config| (config.workers, config.limits.connections) = (Some(handle), 2))
    });
    let _blocked = block(&workers);
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n";
    let stuck = [(); 2].map(|()| {
        let mut client = Client::connect(&listener);
        write!(client.0.get_mut(), "{head}content-length: 9\r\n\r\n").unwrap();
        client
    });
    assert_eq!(Client::connect(&listener).ask("GET /mcp"), "503 Service Unavailable");
    drop(stuck);
    for _ in 0..40 {
        assert_eq!(Client::connect(&listener).ask("GET /healthz"), "200 OK");
    }
}

#[tokio::test]
async fn a_link_that_floods_its_clients_lets_their_connections_run() {
    let listener = listen(|_| {});
    let (_host, link) = Host::start(&listener).await;
    let has_run = Arc::new(AtomicBool::new(false));
    let other_task = has_run.clone();
    tokio::spawn(async move { other_task.store(true, SeqCst) });
    link.tx.room().await;
    assert!(!has_run.load(SeqCst));
    send(&link, notification("n", json!({"text": "x".repeat(HIGH_WATER)})));
    link.tx.room().await;
    assert!(has_run.load(SeqCst));
}
