//! From a URL to an HTTP/1.1 connection, in steps that can be checked and replaced.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper::header::{ACCEPT_ENCODING, HOST, HeaderValue, USER_AGENT};
use hyper::{HeaderMap, Method, Request, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::rustls::pki_types::ServerName;
use url::{Host, Position, Url};

use super::error::origin;
use super::proxy::{Proxies, Proxy};
use super::tls::Trust;
use super::{BoxFuture, Error};

/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
pub(super) const MAX_REDIRECTS: usize = 3;

pub(super) type Connection = http1::SendRequest<Full<Bytes>>;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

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
/// The default is the system's resolver and roots, and no proxy.
#[derive(Clone)]
pub struct Network {
    resolver: Arc<dyn Resolver>,
    connector: Arc<dyn Connector>,
    trust: Arc<Trust>,
    proxies: Arc<Proxies>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            resolver: Arc::new(System),
            connector: Arc::new(System),
            trust: Arc::default(),
            proxies: Arc::default(),
        }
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

    /// Also trusts the CA certificates in this PEM file, which is read when TLS is first needed.
    /// What cannot be read is passed over.
    #[must_use]
    pub fn with_ca_file(self, path: PathBuf) -> Self {
        Self { trust: Arc::new(self.trust.with_file(path)), ..self }
    }

    /// Goes through these proxies.
    #[must_use]
    pub fn with_proxies(self, proxies: Proxies) -> Self {
        Self { proxies: Arc::new(proxies), ..self }
    }

    pub(super) fn proxy_for(&self, url: &Url) -> Result<Option<&Proxy>, Error> {
        self.proxies.for_url(url)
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

    /// Connects to the origin of `url`. With `checked`, that is at one of those addresses, and
    /// neither we nor a proxy look the name up again.
    pub(super) async fn open(
        &self,
        url: &Url,
        checked: Option<&[IpAddr]>,
    ) -> Result<Connection, Error> {
        let is_plain = url.scheme() == "http";
        // What is checked and plain is on loopback.
        let stream = match self.proxy_for(url)?.filter(|_| !is_plain || checked.is_none()) {
            None => self.dial(url, checked).await?,
            Some(proxy) if is_plain => self.reach(url, proxy).await?,
            Some(proxy) => self.tunnel(url, proxy, checked).await?,
        };
        handshake(url, self.secure(url, stream).await?).await
    }

    async fn reach(&self, url: &Url, proxy: &Proxy) -> Result<Box<dyn Stream>, Error> {
        let stream = async { self.secure(&proxy.url, self.dial(&proxy.url, None).await?).await };
        stream.await.map_err(|error| unreachable(url, format_args!("its proxy failed: {error}")))
    }

    async fn tunnel(
        &self,
        url: &Url,
        proxy: &Proxy,
        checked: Option<&[IpAddr]>,
    ) -> Result<Box<dyn Stream>, Error> {
        let port = url.port_or_known_default().unwrap_or(443);
        let authorities = match checked {
            None => vec![format!("{}:{port}", url.host_str().unwrap_or_default())],
            Some(all) => all.iter().map(|ip| SocketAddr::new(*ip, port).to_string()).collect(),
        };
        let mut failure = io::Error::other("the name has no address");
        for authority in authorities.iter().take(MAX_ADDRESSES) {
            let mut stream = self.reach(url, proxy).await?;
            match proxy.tunnel(&mut stream, authority).await {
                Ok(()) => return Ok(stream),
                Err(error) => failure = error,
            }
        }
        Err(unreachable(url, format_args!("the proxy {} refused: {failure}", origin(&proxy.url))))
    }

    async fn dial(&self, url: &Url, checked: Option<&[IpAddr]>) -> Result<Box<dyn Stream>, Error> {
        let addresses = match checked {
            Some(addresses) => addresses,
            None => &self.resolve(url).await?,
        };
        let port = url.port_or_known_default().unwrap_or(443);
        let tcp = self.race(addresses, port).await.map_err(|error| unreachable(url, error))?;
        tcp.set_nodelay(true).map_err(|error| unreachable(url, error))?;
        // A call has no time-out, so only this notices a peer that vanished.
        let probes = socket2::TcpKeepalive::new().with_time(Duration::from_secs(60));
        let _ = socket2::SockRef::from(&tcp).set_tcp_keepalive(&probes);
        Ok(Box::new(tcp))
    }

    /// Adds TLS, if `url` asks for it.
    async fn secure(&self, url: &Url, tcp: Box<dyn Stream>) -> Result<Box<dyn Stream>, Error> {
        if url.scheme() == "http" {
            return Ok(tcp);
        }
        let failed = |error: &dyn fmt::Display| {
            let cause = error.to_string().escape_debug().to_string().replace("\\\"", "\"");
            Error::new("tls.handshake-failed", format!("TLS with {} failed: {cause}", origin(url)))
        };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|error| failed(&error))?;
        let tls = self.trust.connector()?.connect(name, tcp).await.map_err(|e| failed(&e))?;
        Ok(Box::new(tls))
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

async fn handshake(url: &Url, io: Box<dyn Stream>) -> Result<Connection, Error> {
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

/// Adds `Host`, and `User-Agent` and `Accept-Encoding` if there is none.
pub(super) fn introduce(url: &Url, headers: &mut HeaderMap) -> Result<(), Error> {
    let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
    headers.insert(HOST, host.map_err(|_| bad_url(url))?);
    let agent = HeaderValue::from_static(concat!("toolbound/", env!("CARGO_PKG_VERSION")));
    headers.entry(USER_AGENT).or_insert(agent);
    // Without it, a CDN is free to compress.
    headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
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

/// A `blob:` URL has the origin of the URL inside it, and is no place there.
pub(super) fn is_same_origin(one: &Url, other: &Url) -> bool {
    one.scheme() == other.scheme() && one.origin() == other.origin()
}
