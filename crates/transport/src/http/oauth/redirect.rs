//! The loopback address that the browser comes back to (RFC 8252 §7.3).

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::http::secret::digest;
use crate::lock;

pub(super) const PATH: &str = "/callback";
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIME: Duration = Duration::from_secs(10);

pub(super) type Query = HashMap<String, String>;

/// The query of the first request that knows `state`. Any other request changes nothing.
pub(super) async fn receive(socket: &TcpListener, state: &str) -> Query {
    // Compared as digests, so that timing tells nothing about the state.
    let state: Arc<str> = digest(state).into();
    // Side by side, because a browser opens spare connections and sends nothing on them.
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Ok((stream, _)) = socket.accept(), if connections.len() < MAX_CONNECTIONS => {
                connections.spawn(answer(stream, state.clone()));
            }
            Some(done) = connections.join_next() => {
                if let Ok(Some(query)) = done {
                    return query;
                }
            }
            else => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn answer(stream: TcpStream, state: Arc<str>) -> Option<Query> {
    let found = Mutex::new(None);
    let service = service_fn(|request: Request<_>| {
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let pairs: Vec<_> = url::form_urlencoded::parse(query).into_owned().collect();
        let query: Query = pairs.iter().cloned().collect();
        let ours = request.uri().path() == PATH
            && query.len() == pairs.len()
            && query.get("state").is_some_and(|sent| digest(sent) == *state);
        let (status, text) = match ours {
            true => (StatusCode::OK, "You can close this tab, and go back to the terminal.\n"),
            false => {
                (StatusCode::BAD_REQUEST, "This is not the sign-in that is being waited for.\n")
            }
        };
        *lock(&found) = ours.then_some(query);
        let mut response = Response::new(Full::new(text.as_bytes()));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        async { Ok::<_, Infallible>(response) }
    });
    let connection =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    let _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
    lock(&found).take()
}
