//! A server at a URL, and the `[network]` table.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use toolbound_sandbox_capabilities::Cidr;
use toolbound_transport::http::oauth::LoginOptions;
use toolbound_transport::http::{Secret, Upstream, UpstreamConfig, Url};

use super::expand::Usage;
use super::{Config, ConfigError, model};
use crate::Error;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NetworkTable {
    ca: Option<String>,
    private_ranges: Vec<String>,
    hosts: BTreeMap<String, IpAddr>,
    refresh_seconds: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OAuthTable {
    issuer: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    client_metadata_url: Option<Url>,
    scopes: Vec<String>,
    redirect_port: u16,
}

/// How other machines are reached.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetworkSettings {
    /// A PEM file of CAs to trust beside the system's.
    pub ca: Option<PathBuf>,
    /// Special addresses at which a URL that a server supplies may be fetched.
    pub private_ranges: Vec<Cidr>,
    /// Names, in lower case, that are not looked up in DNS.
    pub hosts: BTreeMap<String, IpAddr>,
    /// How long fetched keys and metadata are used before they are fetched again.
    pub refresh: Duration,
}

impl Default for NetworkSettings {
    fn default() -> Self {
        let refresh = Duration::from_secs(5 * 60);
        Self { ca: None, private_ranges: Vec::new(), hosts: BTreeMap::new(), refresh }
    }
}

/// A Streamable HTTP server. It displays as its origin, since a path or a query may hold a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Remote {
    /// Its address, which may hold a secret.
    pub url: Url,
    /// The headers that it is sent, which may hold secrets.
    pub headers: Vec<(String, Secret)>,
    pub(crate) issuer: Option<Url>,
    pub(crate) allows_cleartext: bool,
}

impl Remote {
    /// A server at `url`, to be sent these headers. The error quotes neither.
    pub fn new(url: &str, headers: Vec<(String, Secret)>) -> Result<Self, Error> {
        Self::checked(url, headers, false).map_err(|problem| Error::system("use the URL", problem))
    }

    fn checked(
        url: &str,
        headers: Vec<(String, Secret)>,
        allows_cleartext: bool,
    ) -> Result<Self, String> {
        let url = Url::parse(url).map_err(|cause| format!("the URL is not valid: {cause}"))?;
        let remote = Self { url, headers, issuer: None, allows_cleartext };
        Upstream::new(remote.upstream_config()).map_err(|problem| match problem.code() {
            "http.cleartext-credentials" => {
                format!("{problem}; use https, or set `danger_cleartext_credentials = true`")
            }
            _ => problem.to_string(),
        })?;
        Ok(remote)
    }

    pub(crate) fn upstream_config(&self) -> UpstreamConfig {
        let mut config = UpstreamConfig::new(self.url.clone());
        config.headers = self.headers.clone();
        config.danger_cleartext_credentials = self.allows_cleartext;
        config
    }

    /// The URL without its query, where keys are often put.
    pub(super) fn bare_url(&self) -> String {
        let mut url = self.url.clone();
        url.set_query(None);
        url.set_fragment(None);
        url.into()
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.url.origin().ascii_serialization())
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remote({self})")
    }
}

impl Config {
    pub(super) fn remote(
        &self,
        name: &str,
        url: &str,
        written: &model::Server,
    ) -> Result<Remote, ConfigError> {
        let expand = |place: &[&str], text| {
            self.expand(&[&["servers", name], place].concat(), text, Usage::Operand)
        };
        let fault = |key, problem| self.fault(&["servers", name, key], problem);
        let url = expand(&["url"], url)?;
        Remote::checked(&url, Vec::new(), false).map_err(|problem| fault("url", problem))?;
        let mut headers = Vec::new();
        for (header, value) in &written.headers {
            headers.push((header.clone(), Secret::new(expand(&["headers", header], value)?)));
        }
        let mut remote = Remote::checked(&url, headers, written.danger_cleartext_credentials)
            .map_err(|problem| fault("headers", problem))?;
        if let Some(issuer) = &written.oauth.issuer {
            let issuer = expand(&["oauth", "issuer"], issuer)?.parse();
            let not_a_url = |cause| fault("oauth", format!("`issuer` is not a URL: {cause}"));
            remote.issuer = Some(issuer.map_err(not_a_url)?);
        }
        Ok(remote)
    }

    /// Refuses on a command the keys that do something only for a URL.
    pub(super) fn check_not_remote(
        &self,
        name: &str,
        written: &model::Server,
    ) -> Result<(), ConfigError> {
        let keys = [
            ("headers", !written.headers.is_empty()),
            ("oauth", written.oauth != OAuthTable::default()),
        ];
        match keys.into_iter().find(|(_, is_set)| *is_set && written.url.is_none()) {
            Some((key, _)) => Err(self.fault(
                &["servers", name, key],
                format_args!("`{key}` is for a server with a `url`; a command takes `env`"),
            )),
            None => Ok(()),
        }
    }

    /// Read only to sign in, so that a guard needs no client secret in its environment.
    pub fn login_options(&self, name: &str) -> Result<LoginOptions, ConfigError> {
        let mut options = LoginOptions::default();
        let Some(written) = self.file.servers.get(name).map(|server| &server.oauth) else {
            return Ok(options);
        };
        let expand = |key, text: &Option<String>| {
            let place = ["servers", name, "oauth", key];
            text.as_ref().map(|text| self.expand(&place, text, Usage::Operand)).transpose()
        };
        options.issuer = expand("issuer", &written.issuer)?;
        options.client_id = expand("client_id", &written.client_id)?;
        options.client_secret = expand("client_secret", &written.client_secret)?.map(Secret::new);
        options.client_metadata_url = written.client_metadata_url.clone();
        (options.scopes, options.redirect_port) = (written.scopes.clone(), written.redirect_port);
        Ok(options)
    }

    /// The `[network]` table.
    pub fn network(&self) -> Result<NetworkSettings, ConfigError> {
        let (written, mut settings) = (&self.file.network, NetworkSettings::default());
        let ca = written.ca.as_ref().map(|ca| self.expand_path(&["network", "ca"], ca));
        settings.ca = ca.transpose()?;
        for range in &written.private_ranges {
            let bad = |problem| self.fault(&["network", "private_ranges"], problem);
            settings.private_ranges.push(range.parse().map_err(bad)?);
        }
        settings.hosts =
            written.hosts.iter().map(|(name, ip)| (name.to_ascii_lowercase(), *ip)).collect();
        if let Some(seconds) = written.refresh_seconds {
            settings.refresh = Duration::from_secs(seconds.get().into());
        }
        Ok(settings)
    }
}
