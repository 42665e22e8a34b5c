//! One HTTP request to the server: pooled connections, credentials and redirects.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderName};
use hyper::{HeaderMap, Response, StatusCode, Uri};
use tokio::time::{Instant, timeout};
use url::Url;

use super::UpstreamConfig;
use super::request::{Repeat, Request};
use crate::http::error::{origin, quoted};
use crate::http::net::{self, Connection, MAX_REDIRECTS};
use crate::http::{Challenge, Error, Secret, header, is_loopback};
use crate::lock;

const MAX_IDLE: usize = 256;
/// How many headers a request usually adds to those of every request.
const OWN_HEADERS: usize = 6;
/// The time to resolve, connect and shake hands.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Common servers close an unused connection after 5 s, and a call that meets a closing
/// connection cannot be sent again.
const REUSE_WITHIN: Duration = Duration::from_secs(4);

type Outgoing = hyper::Request<http_body_util::Full<Bytes>>;

pub(super) struct Endpoint {
    pub(super) config: UpstreamConfig,
    target: Uri,
    /// Those of every request.
    headers: HeaderMap,
    /// Oldest first.
    idle: Mutex<VecDeque<(Instant, Connection)>>,
}

/// A response whose body is still to be read. Dropping it closes the connection.
pub(super) struct Reply {
    pub(super) response: Response<Incoming>,
    connection: Connection,
}

impl Endpoint {
    pub(super) fn new(mut config: UpstreamConfig) -> Result<Self, Error> {
        let url = &config.url;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::new("http.bad-url", "a server's URL must be http: or https:"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            let message = "a server's URL may not hold a user name or password; use a header";
            return Err(Error::new("http.bad-url", message));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &config.headers {
            // Not quoted: a whole `Name: secret` line put here by mistake would be shown.
            let name = HeaderName::try_from(name)
                .map_err(|_| Error::new("http.bad-header", "a header's name is not valid"))?;
            if is_reserved(name.as_str()) {
                let message = format!("the header {name} is set by the transport");
                return Err(Error::new("http.bad-header", message));
            }
            headers.insert(name, value.header_value("")?);
        }
        net::introduce(url, &mut headers)?;
        let target = net::target(url)?;
        if headers.contains_key(AUTHORIZATION) {
            config.credentials = None;
        }
        let endpoint = Self { config, target, headers, idle: Mutex::default() };
        if !endpoint.config.headers.is_empty() {
            endpoint.check_confidential()?;
        }
        Ok(endpoint)
    }

    pub(super) fn url(&self) -> &Url {
        &self.config.url
    }

    fn check_confidential(&self) -> Result<(), Error> {
        let url = self.url();
        if url.scheme() == "https" || is_loopback(url) || self.config.danger_cleartext_credentials {
            return Ok(());
        }
        let message = format!("refusing to send credentials to {} without TLS", origin(url));
        Err(Error::new("http.cleartext-credentials", message))
    }

    pub(super) async fn send(&self, request: &Request, repeat: Repeat) -> Result<Reply, Error> {
        if let Some(gate) = &self.config.gate {
            gate.admit().await?;
        }
        let token = self.token(None).await?;
        let mut reply =
            self.transmit(self.build(request, self.target.clone(), token.as_ref())?).await?;
        if reply.response.status().is_redirection()
            || reply.response.status() == StatusCode::UNAUTHORIZED
        {
            // Boxed, like all that is rare, so that it is not part of every request's task.
            reply = Box::pin(self.insist(request, repeat, token, reply)).await?;
        }
        self.refusal(&reply.response).map_or(Ok(reply), Err)
    }

    /// Goes on from a redirect or a 401.
    async fn insist(
        &self,
        request: &Request,
        repeat: Repeat,
        token: Option<Secret>,
        first: Reply,
    ) -> Result<Reply, Error> {
        let reply = self.follow(request, token.as_ref(), first).await?;
        if reply.response.status() != StatusCode::UNAUTHORIZED || token.is_none() {
            return Ok(reply);
        }
        let fresh = self.token(token.as_ref()).await?;
        if fresh.is_none() || fresh == token {
            return Ok(reply);
        }
        if repeat == Repeat::Never {
            let message = "the server refused the token, which has now been renewed; \
                           the request was not sent again";
            return Err(Error::new("http.token-renewed", message));
        }
        let reply =
            self.transmit(self.build(request, self.target.clone(), fresh.as_ref())?).await?;
        self.follow(request, fresh.as_ref(), reply).await
    }

    fn build(
        &self,
        request: &Request,
        target: Uri,
        token: Option<&Secret>,
    ) -> Result<Outgoing, Error> {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + OWN_HEADERS);
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token.header_value("Bearer ")?);
        }
        let (method, body) = request.fill(&mut headers);
        Ok(net::request(method, target, headers, body))
    }

    async fn token(&self, rejected: Option<&Secret>) -> Result<Option<Secret>, Error> {
        let Some(credentials) = &self.config.credentials else { return Ok(None) };
        let token = credentials.bearer(rejected).await.map_err(|error| self.with_hint(&error))?;
        token.map(|token| self.check_confidential().map(|()| token)).transpose()
    }

    /// A 401 cannot be relayed: the host would sign in for the wrong resource.
    fn refusal(&self, response: &Response<Incoming>) -> Option<Error> {
        let challenge = || Challenge::of(response.headers());
        let (code, problem) = match response.status() {
            StatusCode::UNAUTHORIZED => ("http.unauthorized", "wants valid credentials".into()),
            StatusCode::FORBIDDEN if challenge().error.as_deref() == Some("insufficient_scope") => {
                let scope = quoted(&challenge().scope.unwrap_or_default());
                ("http.insufficient-scope", format!("wants the scopes {scope}"))
            }
            _ => return None,
        };
        Some(self.with_hint(&Error::new(code, format!("{} {problem}", origin(self.url())))))
    }

    fn with_hint(&self, error: &Error) -> Error {
        let Some(hint) = &self.config.login_hint else { return error.clone() };
        Error::new(error.code(), format!("{error}; {hint}"))
    }

    /// Follows what only moves a request within the origin, such as `/mcp` to `/mcp/`.
    async fn follow(
        &self,
        request: &Request,
        token: Option<&Secret>,
        mut reply: Reply,
    ) -> Result<Reply, Error> {
        let mut url = self.url().clone();
        for redirects in 0..=MAX_REDIRECTS {
            if !reply.response.status().is_redirection() {
                return Ok(reply);
            }
            let to = header(reply.response.headers(), "location").and_then(|to| url.join(to).ok());
            let keeps_method = matches!(reply.response.status().as_u16(), 307 | 308);
            match to.filter(|to| keeps_method && to.origin() == url.origin()) {
                Some(to) if redirects < MAX_REDIRECTS => url = to,
                _ => break,
            }
            reply = self.transmit(self.build(request, net::target(&url)?, token)?).await?;
        }
        let message = format!("{} redirects elsewhere; use its new URL", origin(self.url()));
        Err(Error::new("http.redirected", message))
    }

    async fn transmit(&self, mut request: Outgoing) -> Result<Reply, Error> {
        while let Some(mut connection) = self.reusable() {
            if connection.ready().await.is_err() {
                continue;
            }
            match connection.try_send_request(request).await {
                Ok(response) => return Ok(Reply { response, connection }),
                // hyper gives a request back only if it wrote none of it.
                Err(mut failure) => match failure.take_message() {
                    Some(unsent) => request = unsent,
                    None => return Err(net::broken(self.url(), failure.error())),
                },
            }
        }
        Box::pin(self.transmit_afresh(request)).await
    }

    async fn transmit_afresh(&self, request: Outgoing) -> Result<Reply, Error> {
        let (url, network) = (self.url(), &self.config.network);
        let open = async { network.open(url, &network.resolve(url).await?).await };
        let outcome = timeout(CONNECT_TIMEOUT, open).await;
        let mut connection = outcome.unwrap_or_else(|_| Err(net::unreachable(url, "timed out")))?;
        let response = connection.send_request(request).await;
        Ok(Reply { response: response.map_err(|e| net::broken(url, &e))?, connection })
    }

    fn reusable(&self) -> Option<Connection> {
        let mut idle = lock(&self.idle);
        let now = Instant::now();
        while idle.pop_front_if(|(since, _)| now - *since >= REUSE_WITHIN).is_some() {}
        idle.pop_back().map(|(_, connection)| connection)
    }

    /// Keeps the connection of a reply that was read to its end.
    pub(super) fn recycle(&self, reply: Reply) {
        let mut idle = lock(&self.idle);
        if idle.len() < MAX_IDLE {
            idle.push_back((Instant::now(), reply.connection));
        }
    }

    pub(super) fn notice(&self, error: &Error) {
        if let Some(on_notice) = &self.config.on_notice {
            on_notice(error);
        }
    }
}

fn is_reserved(name: &str) -> bool {
    const FRAMING: [&str; 6] =
        ["accept", "connection", "content-length", "content-type", "host", "transfer-encoding"];
    const MCP: [&str; 5] =
        ["last-event-id", "mcp-method", "mcp-name", "mcp-protocol-version", "mcp-session-id"];
    FRAMING.contains(&name) || MCP.contains(&name) || name.starts_with("mcp-param-")
}
