//! The config's settings, as the HTTP client takes them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use toolbound_config::{NetworkSettings, Remote};
use toolbound_transport::http::{
    BoxFuture, Fetcher, Network, Proxies, Resolver, Secret, UpstreamConfig,
};

use crate::{Error, keys};

const CA_FILE_BYTES: u64 = 4 << 20;

/// The settings' addresses, proxies and CAs.
pub fn open_network(settings: &NetworkSettings) -> Result<Network, Error> {
    let network =
        Network::default().with_resolver(Arc::new(FixedAddresses(settings.hosts.clone())));
    let variable = |name: &str| settings.variables.get(name).cloned();
    // The operator has said where those are.
    let proxies = Proxies::from_variables(variable).except(settings.hosts.keys().cloned());
    let mut files =
        BTreeSet::from_iter(NetworkSettings::CA_VARIABLES.into_iter().filter_map(variable));
    // The system's roots are read from there already.
    files.remove(&std::env::var("SSL_CERT_FILE").unwrap_or_default());
    let network = files
        .into_iter()
        .map(Into::into)
        .fold(network.with_proxies(proxies), Network::with_ca_file);
    match &settings.ca {
        Some(path) => keys::read_file(path, CA_FILE_BYTES, |pem| network.with_ca_pem(pem)),
        None => Ok(network),
    }
}

/// A fetcher that may also reach `private_ranges`.
pub fn new_fetcher(settings: &NetworkSettings, network: &Network) -> Fetcher {
    let ranges = settings.private_ranges.iter().copied();
    ranges.fold(Fetcher::new(network.clone()), Fetcher::allow_range)
}

/// How to connect to a server at a URL.
pub fn upstream_config(remote: &Remote) -> UpstreamConfig {
    let mut config = UpstreamConfig::new(remote.url.clone());
    let headers = remote.headers.iter().map(|(name, value)| (name.clone(), Secret::new(value)));
    config.headers = headers.collect();
    config.danger_cleartext_credentials = remote.allows_cleartext;
    config.explain = explained;
    config
}

/// An error of HTTP's, with the setting that would allow what it refused.
pub fn explained(error: &toolbound_transport::http::Error) -> String {
    match error.code() {
        "fetch.address-refused" => format!("{error}, in `private_ranges` under [network]"),
        "tls.handshake-failed" if error.to_string().contains("UnknownIssuer") => {
            format!(
                "{error}; if it has a private CA, set `ca` under [network], or NODE_EXTRA_CA_CERTS to a readable PEM file"
            )
        }
        _ => error.to_string(),
    }
}

struct FixedAddresses(BTreeMap<String, IpAddr>);

impl Resolver for FixedAddresses {
    fn resolve<'a>(&'a self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(async move {
            if let Some(address) = self.0.get(host) {
                return Ok(vec![*address]);
            }
            // Placeholder identities are common, and no DNS server need hear of them (RFC 2606).
            if host.ends_with(".example") || host.ends_with(".invalid") {
                return Err(io::Error::other("the name is reserved, and has no address"));
            }
            Ok(tokio::net::lookup_host((host, 0)).await?.map(|found| found.ip()).collect())
        })
    }
}
