//! Connections and fetched documents, which the sessions of one server share.

use toolbound_config::{Endpoint, ServerSettings};
use toolbound_transport::http::{Fetcher, Network, Url};

use super::documents::DocumentCaches;
use super::metadata::MetadataCache;
use super::network::{new_fetcher, open_network};
use crate::Error;

/// What the sessions of one server share.
pub struct Reach {
    /// For the connection to the server itself.
    pub network: Network,
    /// For URLs that the server supplies.
    pub fetcher: Fetcher,
    /// What it publishes about itself.
    pub metadata: MetadataCache,
    /// The keys and attestations that it names.
    pub documents: DocumentCaches,
}

impl Reach {
    pub(crate) fn new(server: &ServerSettings) -> Result<Self, Error> {
        let (settings, trust) = (&server.network, &server.policy.trust);
        let network = open_network(settings)?;
        // What the operator wrote is no server's word, so it may be at any address.
        let identities = trust.publishers.keys().chain(trust.verifiers.keys());
        let mut written: Vec<Url> = identities.filter_map(|url| url.parse().ok()).collect();
        if let Endpoint::Url(remote) = &server.endpoint {
            written.extend(remote.issuer.iter().chain([&remote.url]).cloned());
        }
        let fetcher = written.iter().fold(new_fetcher(settings, &network), Fetcher::allow_origin);
        Ok(Self {
            metadata: MetadataCache::new(settings.refresh),
            documents: DocumentCaches::new(fetcher.clone(), settings.refresh),
            network,
            fetcher,
        })
    }
}

impl std::fmt::Debug for Reach {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Reach")
    }
}
