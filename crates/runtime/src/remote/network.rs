use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use toolbound_transport::http::{BoxFuture, Fetcher, Network, Resolver};

use crate::config::NetworkSettings;
use crate::{Error, keys};

const CA_FILE_BYTES: u64 = 4 << 20;

impl NetworkSettings {
    pub(crate) fn open(&self) -> Result<Network, Error> {
        let network = Network::default().with_resolver(Arc::new(Hosts(self.hosts.clone())));
        match &self.ca {
            Some(path) => keys::read_file(path, CA_FILE_BYTES, |pem| network.with_ca_pem(pem)),
            None => Ok(network),
        }
    }

    pub(crate) fn fetcher(&self, network: &Network) -> Fetcher {
        let ranges = self.private_ranges.iter().copied();
        ranges.fold(Fetcher::new(network.clone()), Fetcher::allow_range)
    }
}

struct Hosts(BTreeMap<String, IpAddr>);

impl Resolver for Hosts {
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
