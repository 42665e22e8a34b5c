//! From a URL to an HTTP/1.1 connection, in steps that can be checked and replaced.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue, USER_AGENT};
use hyper::{HeaderMap, Method, Request, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::rustls::pki_types::ServerName;
use url::{Host, Position, Url};

use super::error::origin;
use super::tls::Trust;
use super::{BoxFuture, Error};

/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
pub(super) const MAX_REDIRECTS: usize = 3;

pub(super) type Connection = http1::SendRequest<Full<Bytes>>;

/// Turns a host name into addresses.
pub trait Resolver: Send + Sync {
    /// Every address of `host`, which is never an IP literal.
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>>;
}

/// Opens a connection to an address.
pub trait Connector: Send + Sync {
    /// Connects to exactly `address`.
    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpStream>>;
}

struct System;

impl Resolver for System {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(
            async move { Ok(tokio::net::lookup_host((host, 0)).await?.map(|a| a.ip()).collect()) },
        )
    }
}

impl Connector for System {
    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpStream>> {
        Box::pin(TcpStream::connect(address))
    }
}

/// How to reach other machines: name resolution, connections, and whom TLS trusts.
///
/// The default is the system's resolver and roots. Proxy variables are not read.
#[derive(Clone)]
pub struct Network {
    resolver: Arc<dyn Resolver>,
    connector: Arc<dyn Connector>,
    trust: Arc<Trust>,
}

impl Default for Network {
    fn default() -> Self {
        Self { resolver: Arc::new(System), connector: Arc::new(System), trust: Arc::default() }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").finish_non_exhaustive()
    }
}

impl Network {
    /// Also trusts the CA certificates in this PEM text.
    pub fn with_ca_pem(self, pem: &[u8]) -> Result<Self, Error> {
        Ok(Self { trust: Arc::new(self.trust.with(pem)?), ..self })
    }

    /// Replaces the resolver.
    #[must_use]
    pub fn with_resolver(self, resolver: Arc<dyn Resolver>) -> Self {
        Self { resolver, ..self }
    }

    /// Replaces the connector.
    #[must_use]
    pub fn with_connector(self, connector: Arc<dyn Connector>) -> Self {
        Self { connector, ..self }
    }

    pub(super) async fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, Error> {
        match url.host() {
            Some(Host::Ipv4(address)) => Ok(vec![address.into()]),
            Some(Host::Ipv6(address)) => Ok(vec![address.into()]),
            Some(Host::Domain(name)) => {
                self.resolver.resolve(name).await.map_err(|error| unreachable(url, error))
            }
            None => Err(Error::new("http.bad-url", "the URL has no host")),
        }
    }

    /// Connects to one of `addresses`, with no second look-up.
    pub(super) async fn open(&self, url: &Url, addresses: &[IpAddr]) -> Result<Connection, Error> {
        let port = url.port_or_known_default().unwrap_or(443);
        let tcp = self.race(addresses, port).await.map_err(|error| unreachable(url, error))?;
        tcp.set_nodelay(true).map_err(|error| unreachable(url, error))?;
        // A call has no time-out, so only this notices a peer that vanished.
        let _ = rustix::net::sockopt::set_socket_keepalive(&tcp, true);
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_keepidle(&tcp, Duration::from_secs(60));
        if url.scheme() == "http" {
            return handshake(url, tcp).await;
        }
        let failed = |error: &dyn fmt::Display| {
            let cause = error.to_string().escape_debug().to_string().replace("\\\"", "\"");
            Error::new("tls.handshake-failed", format!("TLS with {} failed: {cause}", origin(url)))
        };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|error| failed(&error))?;
        let tls = self.trust.connector()?.connect(name, tcp).await.map_err(|e| failed(&e))?;
        handshake(url, tls).await
    }

    async fn race(&self, addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
        let mut untried = addresses.iter().take(MAX_ADDRESSES);
        let mut attempts = JoinSet::new();
        let mut failure = io::Error::other("the name has no address");
        loop {
            if let Some(&ip) = untried.next() {
                let connector = self.connector.clone();
                attempts.spawn(async move { connector.connect((ip, port).into()).await });
            }
            match tokio::time::timeout(HEAD_START, attempts.join_next()).await {
                Ok(Some(Ok(Ok(stream)))) => return Ok(stream),
                Ok(Some(Ok(Err(error)))) => failure = error,
                Ok(None) => return Err(failure),
                Ok(Some(Err(_))) | Err(_) => {}
            }
        }
    }
}

async fn handshake(
    url: &Url,
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Connection, Error> {
    let (sender, driver) = http1::handshake(TokioIo::new(io)).await.map_err(|e| broken(url, &e))?;
    tokio::spawn(super::in_turn(driver));
    Ok(sender)
}

pub(super) fn unreachable(url: &Url, cause: impl fmt::Display) -> Error {
    Error::new("http.unreachable", format!("cannot connect to {}: {cause}", origin(url)))
}

pub(super) fn broken(url: &Url, cause: &hyper::Error) -> Error {
    Error::new("http.broken", format!("the exchange with {} broke off: {cause}", origin(url)))
}

pub(super) fn too_large(url: &Url, limit: usize) -> Error {
    Error::new("http.too-large", format!("{} sent more than {limit} bytes", origin(url)))
}

fn bad_url(url: &Url) -> Error {
    Error::new("http.bad-url", format!("a URL at {} is not valid", origin(url)))
}

/// What a request line names of `url`.
pub(super) fn target(url: &Url) -> Result<Uri, Error> {
    url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| bad_url(url))
}

/// Adds `Host`, and `User-Agent` if there is none.
pub(super) fn introduce(url: &Url, headers: &mut HeaderMap) -> Result<(), Error> {
    let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
    headers.insert(HOST, host.map_err(|_| bad_url(url))?);
    let agent = HeaderValue::from_static(concat!("toolbound/", env!("CARGO_PKG_VERSION")));
    headers.entry(USER_AGENT).or_insert(agent);
    Ok(())
}

pub(super) fn request(
    method: Method,
    target: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Request<Full<Bytes>> {
    let mut request = Request::new(Full::new(body));
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, target, headers);
    request
}

pub(super) async fn read_body(
    url: &Url,
    body: &mut hyper::body::Incoming,
    limit: usize,
) -> Result<Vec<u8>, Error> {
    let mut all = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|error| broken(url, &error))?.into_data().unwrap_or_default();
        if all.len() + data.len() > limit {
            return Err(too_large(url, limit));
        }
        all.extend_from_slice(&data);
    }
    Ok(all)
}

/// Whether a URL names this machine: `localhost`, or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
