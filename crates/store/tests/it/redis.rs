//! Redis URLs, and servers that misbehave. `interop` has the real one.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use toolbound_store::shared::SharedState;

use crate::at;

const SOON: Duration = Duration::from_millis(200);

fn failure(listener: &TcpListener, before_host: &str) -> String {
    let url = format!("{before_host}{}", listener.local_addr().unwrap());
    let state = SharedState::redis(&url, SOON).unwrap();
    let error = state.spend("n", at(0)..at(9), at(1)).unwrap_err();
    assert_eq!(error.code(), "store.unavailable");
    format!("{error} {error:?} {state} {state:?}")
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for url in [
        "hunter2",
        "http://:hunter2@localhost",
        "redis://:hunter2@localhost:port",
        "redis://:hunter2@localhost/name",
        "redis://hunter2:1#rest@localhost",
        "rediss://:hunter2@localhost/#insecure",
    ] {
        let error = SharedState::redis(url, SOON).unwrap_err();
        assert_eq!(error.code(), "store.bad-url");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for before_host in ["redis://", "redis://:hunter2@", "rediss://:hunter2@"] {
        let shown = failure(&listener, before_host);
        assert!(shown.contains("no answer in 200ms") && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_server_that_repeats_the_password_does_not_get_it_shown() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.try_clone().unwrap();
    thread::spawn(move || {
        let (mut stream, _) = server.accept().unwrap();
        let reply = "-ERR bad hunter2, with args beginning with: 'hunt'\r\n".repeat(4);
        while stream.read(&mut [0; 4096]).is_ok_and(|length| length > 0) {
            drop(stream.write_all(reply.as_bytes()));
        }
    });
    let shown = failure(&listener, "redis://user:hunter2@");
    assert!(!shown.contains("hunt"), "{shown}");
}
