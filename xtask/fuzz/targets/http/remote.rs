//! Stands where `transport` has its module `http`, with that crate's files in it, and fetches
//! that are answered from the input.

#![allow(dead_code, reason = "the crate uses the rest of its files")]

#[path = "../../../../crates/transport/src/http/client/cookies.rs"]
mod cookies;
#[path = "../../../../crates/transport/src/http/error.rs"]
mod error;
#[path = "../../../../crates/transport/src/http/json.rs"]
mod json;
#[path = "bearer.rs"]
pub(crate) mod listener;
#[path = "../../../../crates/transport/src/http/metadata.rs"]
mod metadata;
#[path = "oauth.rs"]
pub(crate) mod oauth;
#[path = "../../../../crates/transport/src/http/proxy.rs"]
mod proxy;
#[path = "../../../../crates/transport/src/http/routing.rs"]
mod routing;
#[path = "../../../../crates/transport/src/http/secret.rs"]
mod secret;

mod net {
    pub(super) fn is_same_origin(one: &url::Url, other: &url::Url) -> bool {
        one.scheme() == other.scheme() && one.origin() == other.origin()
    }
}

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use hyper::header::{COOKIE, HeaderValue, SET_COOKIE};
use hyper::{HeaderMap, Response};
use toolbound_fuzz::reached;
use url::Url;

use self::error::Error;
use self::json::from_json;
use self::metadata::ResourceMetadata;
use self::proxy::{Proxies, is_loopback};
use self::secret::Secret;

const JSON: &str = "application/json";
const NOW: u64 = 1_800_000_000;

fn unix_now() -> u64 {
    NOW
}

/// Every URL has this document.
#[derive(Clone)]
pub struct Fetcher(Arc<[u8]>);

impl Fetcher {
    async fn get(&self, _: &Url) -> Result<Vec<u8>, Error> {
        Ok(self.0.to_vec())
    }

    async fn post(&self, _: &Url, _: HeaderMap, _: Vec<u8>) -> Result<Response<Vec<u8>>, Error> {
        Ok(Response::new(self.0.to_vec()))
    }
}

#[derive(Default)]
struct CachePolicy(());

pub struct DocumentCache(Fetcher);

impl DocumentCache {
    fn new(fetcher: Fetcher, _: Url, _: CachePolicy) -> Self {
        Self(fetcher)
    }

    async fn get(&self) -> Result<Arc<[u8]>, Error> {
        Ok(self.0.0.clone())
    }

    async fn refresh(&self) -> Result<Arc<[u8]>, Error> {
        self.get().await
    }
}

/// Nothing here waits.
fn finished<T>(work: impl Future<Output = T>) -> T {
    match std::pin::pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("it waits"),
    }
}

fn url(text: &str) -> Url {
    text.parse().unwrap()
}

/// A body or an event is taken apart into messages that are each JSON, and each part of it.
pub(crate) fn body(bytes: &[u8]) {
    let Ok(read) = routing::Messages::read(bytes) else { return };
    reached!("a body with messages");
    assert!(read.is_batch || read.messages.len() == 1);
    for message in read.messages {
        assert!(memchr::memmem::find(bytes, message.text).is_some());
        let alone = routing::Messages::read(message.text).expect("a message of a batch");
        assert!(!alone.is_batch && alone.messages[0].id == message.id);
    }
}

/// A server's cookie cannot displace the operator's, nor become two.
pub(crate) fn cookie(line: &[u8]) {
    let Ok(line) = HeaderValue::from_bytes(line) else { return };
    let (mut jar, place) = (cookies::Cookies::default(), url("https://example.org/a/mcp"));
    jar.learn(&place, &HeaderMap::from_iter([(SET_COOKIE, line)]));
    let mut request = HeaderMap::from_iter([(COOKIE, HeaderValue::from_static("own=1"))]);
    jar.add_to(&place, &mut request);
    match Vec::from_iter(request[COOKIE].to_str().unwrap().split(';'))[..] {
        ["own=1"] => {}
        ["own=1", added] => {
            reached!("a cookie that is sent back");
            assert_ne!(added.split('=').next().unwrap().trim(), "own");
        }
        ref other => panic!("{other:?}"),
    }
}

/// Loopback is never reached through a proxy, and a proxy's password stays out of its URL.
pub(crate) fn proxies(proxy: &str, direct: &str) {
    let proxies = Proxies::from_variables(|name| {
        Some(if name == "no_proxy" { direct } else { proxy }.to_owned())
    });
    for own in ["http://localhost:1/", "https://127.0.0.1/", "http://[::1]/"] {
        assert!(matches!(proxies.for_url(&url(own)), Ok(None)));
    }
    for other in ["https://a.example.org/", "http://192.0.2.1:81/", "https://[2001:db8::1]/"] {
        if let Ok(Some(proxy)) = proxies.for_url(&url(other)) {
            reached!("a proxy");
            assert!(proxy.url.username().is_empty() && proxy.url.password().is_none());
            assert!(proxy.authorization.iter().all(|it| !it.expose().contains(char::is_control)));
        }
    }
}
