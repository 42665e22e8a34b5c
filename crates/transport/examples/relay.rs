//! A plain relay, which checks nothing: `relay ADDRESS URL`, or `relay ADDRESS COMMAND [ARG…]`.

use std::error::Error;
use std::process::Command;

use toolbound_transport::http::{Listener, ListenerConfig, Upstream, UpstreamConfig};
use toolbound_transport::{Child, DEFAULT_MESSAGE_BYTES, Incoming, Link};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [address, server, rest @ ..] = arguments.as_slice() else {
        return Err("usage: relay ADDRESS (URL | COMMAND [ARG…])".into());
    };
    let upstream = server.parse().ok().map(|url| Upstream::new(UpstreamConfig::new(url)));
    let upstream = upstream.transpose()?;
    let listener = Listener::bind(address.parse()?, ListenerConfig::default())?;
    println!("{}", listener.url());

    while let Some(host) = listener.accept().await {
        let (server, child) = match &upstream {
            Some(upstream) => (upstream.connect(), None),
            None => {
                let mut command = Command::new(server);
                command.args(rest);
                let log = |line: &[u8]| eprintln!("{}", line.escape_ascii());
                let (link, child) = Child::spawn(command, DEFAULT_MESSAGE_BYTES, log)?;
                (link, Some(child))
            }
        };
        tokio::spawn(async move {
            relay(host.link, server).await;
            drop(child);
        });
    }
    Ok(())
}

async fn relay(mut host: Link, mut server: Link) {
    loop {
        let (incoming, to) = tokio::select! {
            incoming = host.rx.recv_when_room(&server.tx) => (incoming, &server.tx),
            incoming = server.rx.recv_when_room(&host.tx) => (incoming, &host.tx),
        };
        match incoming {
            Incoming::Message(message) => drop(to.send(message)),
            Incoming::Oversized(dropped) => eprintln!("dropped {} bytes", dropped.size()),
            Incoming::End(_) => return,
        }
    }
}
