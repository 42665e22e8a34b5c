//! Against programs that we did not write.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use toolbound_transport::http::oauth::{Login, LoginOptions, StoredCredentials, TokenStore};
use toolbound_transport::http::{Auth, Bearer, Credentials, Listener, ListenerConfig, Url};
use toolbound_transport::{Child, DEFAULT_MESSAGE_BYTES, Incoming, Link};

use crate::http::{answer_all, ask, connect, http, listen, loopback_fetcher, reason, stateless};
use crate::{next_text, soon};

fn installed(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TOOLBOUND_INTEROP").unwrap()).join(path)
}

fn spawn(command: Command) -> (Link, Child) {
    Child::spawn(command, DEFAULT_MESSAGE_BYTES, |_| {}).unwrap()
}

fn relay(
    listener: Listener,
    mut start: impl FnMut() -> (Link, Option<Child>) + Send + 'static,
) -> String {
    let url = listener.url();
    tokio::spawn(async move {
        while let Some(accepted) = listener.accept().await {
            let (mut host, (mut server, child)) = (accepted.link, start());
            tokio::spawn(async move {
                let _child = child;
                while let (Incoming::Message(message), to) = tokio::select! {
                    incoming = host.rx.recv_when_room(&server.tx) => (incoming, &server.tx),
                    incoming = server.rx.recv_when_room(&host.tx) => (incoming, &host.tx),
                } {
                    let _ = to.send(message);
                }
            });
        }
    });
    url
}

async fn output(mut command: Command, arguments: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    command.args(arguments).current_dir(&folder);
    let output = tokio::process::Command::from(command).output().await.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn node(program: &str) -> Command {
    let mut command = Command::new(installed("bin/node"));
    command.arg(installed("npm/node_modules/.bin").join(program));
    command
}

#[tokio::test]
#[ignore = "run by cargo xtask interop"]
async fn the_conformance_suite_passes_through_listener_and_client() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut reference = Command::new(installed("py2/bin/python"));
    reference.args(["-m", "mcp_everything_server", "--port", &address.port().to_string()]);
    let (mut log, _server) = spawn(reference);
    tokio::spawn(async move { while !matches!(log.rx.recv().await, Incoming::End(_)) {} });
    soon(async {
        while tokio::net::TcpStream::connect(address).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    })
    .await;

    for (revision, passes) in [("2025-11-25", 84), ("2026-07-28", 152)] {
        let listener = listen(|_| {});
        let url =
            relay(listener, move || (connect(&format!("http://{address}/mcp"), |_| {}), None));
        let arguments = ["server", "--url", &url, "--suite", "all", "--spec-version", revision];
        let report = output(node("conformance"), &arguments).await;
        assert!(report.contains(&format!("Total: {passes} passed, 0 failed")), "{report}");
    }
}

#[tokio::test]
#[ignore = "run by cargo xtask interop"]
async fn official_clients_reach_stdio_servers_through_the_listener() {
    let time = || Command::new(installed("bin/mcp-server-time"));
    let legacy_only = || node("mcp-server-memory");
    let cases: [(fn() -> Command, _, _); 3] = [
        (time, "legacy", "get_current_time"),
        (time, "modern", "get_current_time"),
        (legacy_only, "auto", "read_graph"),
    ];
    for (server, era, tool) in cases {
        let url = relay(listen(|_| {}), move || {
            let (link, child) = spawn(server());
            (link, Some(child))
        });
        let arguments = ["--cli", &url, "--protocol-era", era, "--method", "tools/list"];
        let listed = output(node("mcp-inspector"), &arguments).await;
        assert!(listed.contains(tool), "{era}: {listed}");
    }
}

/// Follows redirects, with cookies, as a browser would.
async fn browse(mut url: Url) {
    let mut jar = HashMap::new();
    loop {
        let address = SocketAddr::from(([127, 0, 0, 1], url.port().unwrap()));
        let cookies: Vec<_> = jar.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let line = format!("GET {}", &url[url::Position::BeforePath..]);
        let answer = http(address, &line, &[("cookie", &cookies.join("; "))], "").await;
        if answer.status / 100 != 3 {
            return assert_eq!(answer.status, 200, "{url}");
        }
        for cookie in answer.headers.get_all("set-cookie") {
            let (name, value) =
                cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            jar.insert(name.to_owned(), value.to_owned());
        }
        url = url.join(answer.header("location")).unwrap();
    }
}

#[tokio::test]
#[ignore = "run by cargo xtask interop"]
async fn login_refresh_and_a_call_work_against_oidc_provider() {
    for algorithm in ["RS256", "PS256", "ES256"] {
        let mut command = Command::new(installed("bin/node"));
        command.args(["--input-type=module", "--eval", include_str!("issuer.mjs")]);
        command.current_dir(installed("npm")).env("ALG", algorithm);
        let (mut stdout, _issuer) = spawn(command);
        let issuer = next_text(&mut stdout).await;

        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let url: Url = format!("http://{}/mcp", socket.local_addr().unwrap()).parse().unwrap();
        let bearer = Bearer::discover(loopback_fetcher(), &issuer, url.clone()).await.unwrap();
        let mut config = ListenerConfig::default();
        config.auth = Auth::Bearer(bearer.with_scopes(vec!["mcp".into()]).into());
        let _server = answer_all(Listener::serve(socket, config).unwrap());
        let call = || stateless(1, "tools/call", json!({"name": "t"}));
        assert_eq!(
            reason(&ask(&mut connect(url.as_str(), |_| {}), call()).await),
            "http.unauthorized"
        );

        let folder = tempfile::tempdir().unwrap();
        let (store, options) = (TokenStore::new(folder.path()), LoginOptions::default());
        let login =
            Login::begin(loopback_fetcher(), store.clone(), url.clone(), &options).await.unwrap();
        let browser = browse(login.url().clone());
        tokio::join!(login.finish(Duration::from_secs(30)), browser).0.unwrap();

        // The provider rotates refresh tokens, and revokes the grant if one is used twice.
        let [a, b] = [0; 2].map(|_| {
            Arc::new(StoredCredentials::new(store.clone(), url.clone(), loopback_fetcher()))
        });
        let mut link = connect(url.as_str(), |config| config.credentials = Some(a.clone()));
        for _ in 0..3 {
            assert_eq!(ask(&mut link, call()).await["result"]["principal"], "user");
            let old = a.bearer(None).await.unwrap();
            let (one, other) = tokio::join!(a.bearer(old.as_ref()), b.bearer(old.as_ref()));
            assert_eq!(one, other);
            assert_ne!(one.unwrap(), old);
        }
    }
}
