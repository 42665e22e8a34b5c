use std::io::Write;
use std::net::{IpAddr, TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::sync::{Arc, Mutex};

use serde_json::json;
use toolbound_sandbox::{Attempt, Sandbox};

use crate::harness::{Session, Tree, levels, setups};

/// Greets whoever connects. Gives its port.
pub(crate) fn greeter(ip: &str) -> u16 {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|mut stream| drop(stream.write_all(b"hello")));
    });
    port
}

/// A listener that nothing should ever reach, and its address.
fn forbidden(ip: &str) -> (TcpListener, String) {
    let listener = TcpListener::bind((ip, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Resolves every `.test` name to 127.0.0.2, and keeps the names.
pub(crate) fn with_resolver(sandbox: Sandbox) -> (Sandbox, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let log = Arc::clone(&asked);
    let sandbox = sandbox.resolver(move |name| {
        log.lock().unwrap().push(name.to_owned());
        Ok(name.ends_with(".test").then_some(IpAddr::from([127, 0, 0, 2])).into_iter().collect())
    });
    (sandbox, asked)
}

#[test]
fn only_declared_hosts_and_ports_are_reached() {
    let (named, local, literal) =
        (greeter("127.0.0.2"), greeter("127.0.0.1"), greeter("127.0.0.3"));
    let (wrong_port, wrong_address) = forbidden("127.0.0.2");
    let (wrong_host, other) = forbidden("127.0.0.4");
    let block = json!({ "network": [
        format!("api.example.test:{named}"), format!("127.0.0.2:{named}"),
        format!("localhost:{local}"), "127.0.0.3", "*.wild.test",
    ] });
    for setup in setups() {
        let (sandbox, asked) = with_resolver(setup.sandbox(&block));
        let mut server = Session::start(sandbox);
        assert_eq!(server.allows(&["tcp", &format!("api.example.test:{named}")]), "hello");
        assert_eq!(server.allows(&["tcp", &format!("localhost:{local}")]), "hello");
        assert_eq!(server.allows(&["tcp", &format!("127.0.0.3:{literal}")]), "hello");

        let by_name = wrong_address.replace("127.0.0.2", "api.example.test");
        server.refuses(&["tcp", &by_name], &[&format!("connect {by_name}")]);
        server.refuses(&["tcp", &other], &[&format!("connect {other}")]);
        server.refuses(&["tcp", &format!("evil.test:{named}")], &["look up evil.test"]);
        server.refuses(&["lookup", "notwild.test"], &["look up notwild.test"]);
        assert_eq!(server.allows(&["lookup", "a.b.wild.test"]), "127.0.0.2");
        let asked = asked.lock().unwrap();
        assert!(asked.iter().all(|name| name == "api.example.test" || name == "a.b.wild.test"));
    }
    assert!(wrong_port.accept().is_err() && wrong_host.accept().is_err());
}

#[test]
fn a_declared_name_cannot_point_at_an_undeclared_private_address() {
    let (listener, address) = forbidden("127.0.0.2");
    for setup in levels() {
        let block = json!({ "network": ["api.example.test"] });
        let mut server = Session::start(with_resolver(setup.sandbox(&block)).0);
        let answer = server.ask(&["tcp", &address.replace("127.0.0.2", "api.example.test")]);
        assert_eq!(answer, format!("err {}", libc::EACCES));
        let events = server.events();
        assert!(matches!(events[0].attempt(), Attempt::PrivateAddress { .. }), "{events:?}");
        assert!(!events[0].is_violation());
    }
    assert!(listener.accept().is_err());
}

#[test]
fn no_other_kind_of_socket_leads_anywhere() {
    let tree = Tree::new();
    let (stream, datagram) = (tree.at("writable/stream"), tree.at("writable/datagram"));
    let name = format!("toolbound-test-{}", std::process::id());
    let unix = UnixListener::bind(&stream).unwrap();
    let hidden = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let (unix_datagram, udp) =
        (UnixDatagram::bind(&datagram).unwrap(), UdpSocket::bind("127.0.0.5:0").unwrap());
    let (to, (tcp, tcp_address)) = (udp.local_addr().unwrap().to_string(), forbidden("127.0.0.1"));
    for network in [json!([]), json!(["127.0.0.5"])] {
        for setup in setups() {
            let mut block = tree.block();
            block["network"] = network.clone();
            let mut server = Session::start(setup.sandbox(&block));
            server.refuses(&["tcp", &tcp_address], &[&format!("connect {tcp_address}")]);
            server.refuses(&["udp", &to], &[&format!("send UDP to {to}")]);
            server.refuses(&["udp-connected", &to], &[&format!("send UDP to {to}")]);
            server.ask(&["udp-unreported", &to]);
            let reach = |path: &str| format!("reach the unix socket {path:?}");
            server.refuses(&["unix", &stream], &[&reach(&stream)]);
            server.refuses(&["unix-datagram", &datagram], &[&reach(&datagram)]);
            server.refuses(&["unix-pair", &datagram], &[]);
            server.refuses(&["abstract", &name], &[&reach(&format!("@{name}"))]);
            for protocol in [libc::IPPROTO_TCP, libc::IPPROTO_MPTCP] {
                server.refuses(&["fast-open", &protocol.to_string(), &tcp_address], &[]);
            }
            server.refuses(&["listen"], &["listen for connections"]);
        }
    }
    unix.set_nonblocking(true).and(hidden.set_nonblocking(true)).unwrap();
    unix_datagram.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
    assert!(unix.accept().is_err() && hidden.accept().is_err() && tcp.accept().is_err());
    assert!(unix_datagram.recv(&mut [0]).is_err() && udp.recv(&mut [0]).is_err());
}

#[test]
fn rewriting_the_address_during_a_connect_gains_nothing() {
    let allowed = format!("127.0.0.1:{}", greeter("127.0.0.1"));
    let (listener, denied) = forbidden("127.0.0.1");
    for setup in levels() {
        let mut server = Session::start(setup.sandbox(&json!({ "network": [allowed] })));
        // Until the race has gone both ways.
        let (mut connected, mut refused) = (false, false);
        for _ in 0..200 {
            let answer = server.ask(&["race", &allowed, &denied]);
            connected |= answer != "ok 0";
            refused |= answer != "ok 60";
            if connected && refused {
                break;
            }
        }
        assert!(connected && refused);
    }
    assert!(listener.accept().is_err());
}
