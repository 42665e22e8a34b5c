//! What lies on other machines: a server's metadata and auth posture, its publisher's keys, and signing in.

mod discovery;
mod network;
mod posture;

use std::sync::{Arc, OnceLock};

use toolbound_transport::http::oauth::TokenStore;
use toolbound_transport::http::{Fetcher, Network, Url};

pub(crate) use self::discovery::Discovery;
pub use self::posture::Posture;
pub(crate) use self::posture::{PostureGate, posture};
use crate::config::{Endpoint, Server};
use crate::{Deployment, Error};

/// Connections and fetched documents, which the sessions of one server share. Most stdio servers never need any.
#[derive(Clone, Default)]
pub(crate) struct LazyReach(Arc<OnceLock<Arc<Reach>>>);

impl std::fmt::Debug for LazyReach {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LazyReach")
    }
}

pub(crate) struct Reach {
    pub(crate) network: Network,
    /// For URLs that the server supplies.
    pub(crate) fetcher: Fetcher,
    metadata: posture::MetadataCache,
    documents: discovery::Documents,
}

impl Server {
    /// What fetches the URLs that it supplies, under the config's `[network]`.
    pub fn fetcher(&self) -> Result<Fetcher, Error> {
        Ok(self.reach()?.fetcher.clone())
    }

    pub(crate) fn reach(&self) -> Result<Arc<Reach>, Error> {
        if let Some(reach) = self.reach.0.get() {
            return Ok(Arc::clone(reach));
        }
        let network = self.network.open()?;
        // What the operator wrote is no server's word, so it may be at any address.
        let trust = &self.policy().trust;
        let identities = trust.publishers.keys().chain(trust.verifiers.keys());
        let mut written: Vec<Url> = identities.filter_map(|url| url.parse().ok()).collect();
        if let Endpoint::Url(remote) = self.endpoint() {
            written.extend(remote.issuer.iter().chain([&remote.url]).cloned());
        }
        let fetcher = written.iter().fold(self.network.fetcher(&network), Fetcher::allow_origin);
        let reach = Reach {
            metadata: posture::MetadataCache::new(self.network.refresh),
            documents: discovery::Documents::new(fetcher.clone(), self.network.refresh),
            network,
            fetcher,
        };
        Ok(Arc::clone(self.reach.0.get_or_init(|| Arc::new(reach))))
    }
}

impl Deployment {
    /// The tokens that `toolbound login` stored.
    pub fn tokens(&self) -> TokenStore {
        TokenStore::new(self.state_folder().path().join("tokens"))
    }
}

/// An error of HTTP's, with the setting that would allow what it refused.
pub fn explained(error: &toolbound_transport::http::Error) -> String {
    match error.code() {
        "fetch.address-refused" => format!("{error}, in `private_ranges` under [network]"),
        "tls.handshake-failed" if error.to_string().contains("UnknownIssuer") => {
            format!("{error}; if it has a private CA, set `ca` under [network]")
        }
        _ => error.to_string(),
    }
}
