//! The options that `run` and `serve` share for Streamable HTTP.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde_json::{Map, json};
use toolbound_deployment::Config;
use toolbound_deployment::config::absolute;
use toolbound_runtime::{Fleet, Gateway, Listen};

use super::Global;
use crate::terminal::{self, GOOD};

#[derive(clap::Args)]
#[command(next_help_heading = "Listening")]
pub(crate) struct ListenArgs {
    /// Serve Streamable HTTP at /mcp on this address or port, in place of stdio
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Demand access tokens from this OAuth issuer
    #[arg(long, value_name = "URL", requires = "listen")]
    issuer: Option<String>,
    /// The issuer's keys [default: the ones that its metadata names]
    #[arg(long, value_name = "URL", requires = "listen")]
    issuer_jwks: Option<String>,
    /// What tokens may name in place of the public URL. May be repeated
    #[arg(long, value_name = "NAME", requires = "listen")]
    audience: Vec<String>,
    /// A scope that every token must have. May be repeated
    #[arg(long, requires = "listen")]
    scope: Vec<String>,
    /// Serve anyone who can connect, and not only this user
    #[arg(long, requires = "listen", conflicts_with = "issuer")]
    noauth: bool,
    /// The endpoint's URL as clients know it, and their tokens' audience
    #[arg(long, value_name = "URL", requires = "listen")]
    public_url: Option<String>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Another name that the Host header may hold. May be repeated
    #[arg(long, value_name = "NAME", requires = "listen")]
    allow_host: Vec<String>,
    /// Another origin that the Origin header may hold. May be repeated
    #[arg(long, value_name = "URL", requires = "listen")]
    allow_origin: Vec<String>,
}

/// An address with no host is on loopback.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let local = port.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    local.or_else(|_| text.parse()).or(Err("give a port, or an address such as 127.0.0.1:8080"))
}

impl ListenArgs {
    /// The config's `[listen]` table with these options over it, if there is to be a listener.
    pub(crate) fn resolve(self, config: Option<&Config>) -> anyhow::Result<Option<Listen>> {
        let Some(address) = self.listen else { return Ok(None) };
        let mut settings = config.map(|it| it.listen()).transpose()?.unwrap_or_default();
        if self.issuer.is_some() {
            (settings.issuer, settings.issuer_jwks, settings.noauth) = (self.issuer, None, false);
        }
        settings.noauth |= self.noauth;
        settings.issuer_jwks = self.issuer_jwks.or(settings.issuer_jwks);
        settings.public_url = self.public_url.or(settings.public_url);
        if let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) {
            (settings.tls_cert, settings.tls_key) = (Some(absolute(chain)?), Some(absolute(key)?));
        }
        settings.audience.extend(self.audience);
        settings.scopes.extend(self.scope);
        settings.allowed_hosts.extend(self.allow_host);
        settings.allowed_origins.extend(self.allow_origin);
        let mut listen = Listen::new(address);
        listen.settings = settings;
        listen.network = config.map(|it| it.network()).transpose()?.unwrap_or_default();
        Ok(Some(listen))
    }
}

/// Says where hosts can connect.
pub(crate) fn announce(gateway: &Gateway, listen: &Listen, global: &Global) -> anyhow::Result<()> {
    warn(gateway, listen);
    let json = json!({ "url": gateway.url(), "public_url": gateway.public_url().as_str() });
    global.print(json, format_args!("{GOOD}Listening{GOOD:#} at {}", gateway.url()))
}

/// The same, with a line for each server.
pub(crate) fn announce_all(fleet: &Fleet, listen: &Listen, global: &Global) -> anyhow::Result<()> {
    let (gateway, servers) = (fleet.gateway(), fleet.servers());
    warn(gateway, listen);
    let lines: String = servers.iter().map(|(_, url)| format!("\n  {url}")).collect();
    let servers =
        Map::from_iter(servers.into_iter().map(|(name, url)| (name, url.as_str().into())));
    let (url, public_url) = (gateway.url(), gateway.public_url().as_str());
    let json = json!({ "url": url, "public_url": public_url, "servers": servers });
    global.print(json, format_args!("{GOOD}Listening{GOOD:#} at {url}{lines}"))
}

fn warn(gateway: &Gateway, listen: &Listen) {
    let is_local = listen.address.ip().to_canonical().is_loopback();
    if !is_local && listen.settings.issuer.is_some() && gateway.public_url().scheme() == "http" {
        terminal::warn("without TLS, here or in a proxy, tokens cross the network in the clear");
    }
    gateway.shortage().into_iter().for_each(terminal::warn);
}
