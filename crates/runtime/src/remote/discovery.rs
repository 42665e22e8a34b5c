//! Looking up a signed server's keys and attestations. Whether any of it counts is the review's business.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::task::JoinSet;
use toolbound_declarations::{PublisherDocument, SignedAttestation, SignedManifest};
use toolbound_deployment::config::{Endpoint, Server};
use toolbound_deployment::remote::{Reach, explained};
use toolbound_jose::KeySet;
use toolbound_regate::{Anchor, Discovered};
use toolbound_transport::http::{ResourceMetadata, Url};
use toolbound_wire::Id;

use crate::Console;
use crate::news::{News, NewsSender};

const MAX_ATTESTATIONS: usize = 8;

/// One session's look-ups. Dropping it ends them.
pub(crate) struct Discovery {
    console: Arc<dyn Console>,
    news: NewsSender,
    tasks: JoinSet<()>,
    /// The latest look-up's task goes on to watch for changes.
    latest: Arc<Mutex<LatestLookup>>,
}

#[derive(Default)]
struct LatestLookup {
    number: u64,
    /// The faults that the operator last heard of.
    told: Vec<String>,
}

impl Discovery {
    pub(crate) fn new(console: Arc<dyn Console>, news: NewsSender) -> Self {
        Self { console, news, tasks: JoinSet::new(), latest: Arc::default() }
    }

    /// Starts a look-up if there is anywhere to look, and says whether it did.
    pub(crate) fn start(&mut self, server: &Arc<Server>, ticket: &Id, manifest: &str) -> bool {
        let trust = &server.policy().trust;
        let is_remote = matches!(server.endpoint(), Endpoint::Url(_));
        if !is_remote && !trust.publishers.values().chain(trust.verifiers.values()).any(is_bare) {
            return false;
        }
        let Ok(manifest) = SignedManifest::parse(manifest.as_bytes()) else { return false };
        let reach = match server.reach() {
            Ok(reach) => reach,
            Err(error) => {
                self.console.notice(server.name(), &error);
                return false;
            }
        };
        let number = {
            let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
            latest.number += 1;
            latest.number
        };
        let search = KeyLookup { server: Arc::clone(server), reach, manifest };
        while self.tasks.try_join_next().is_some() {}
        let latest = Arc::clone(&self.latest);
        self.tasks.spawn(search.report(
            Arc::clone(&self.console),
            self.news.clone(),
            ticket.clone(),
            latest,
            number,
        ));
        true
    }
}

/// An identity that is allow-listed with no keys, which only a fetch can supply.
fn is_bare(anchor: &Anchor) -> bool {
    anchor.pins.is_empty() && anchor.keys.is_empty()
}

struct KeyLookup {
    server: Arc<Server>,
    reach: Arc<Reach>,
    manifest: SignedManifest,
}

#[derive(Default)]
struct Fetched {
    keys: Vec<Discovered>,
    attestations: Vec<SignedAttestation>,
    faults: Vec<String>,
}

#[derive(Clone)]
enum Wanted {
    /// The keys of `identity`, and whether their place may speak for it.
    Keys {
        identity: String,
        is_its_own: bool,
    },
    Attestation,
}

impl KeyLookup {
    async fn report(
        self,
        console: Arc<dyn Console>,
        news: NewsSender,
        ticket: Id,
        latest: Arc<Mutex<LatestLookup>>,
        number: u64,
    ) {
        let latest = || latest.lock().unwrap_or_else(PoisonError::into_inner);
        let mut found = self.find(false).await;
        if !self.is_complete(&found) {
            found = self.find(true).await;
        }
        if std::mem::replace(&mut latest().told, found.faults.clone()) != found.faults {
            found.faults.iter().for_each(|fault| console.notice(self.server.name(), fault));
        }
        news.send(News::Discovered(ticket, found.keys.clone(), found.attestations.clone()));

        // An idle guard must hear of a revocation too.
        loop {
            tokio::time::sleep((self.server.network.refresh / 4).min(Duration::from_secs(10)))
                .await;
            if latest().number != number {
                return;
            }
            let now = self.find(false).await;
            if now.keys != found.keys || now.attestations != found.attestations {
                news.send(News::Refresh);
            }
        }
    }

    /// Whether the copies in hand are as new as the manifest: its key is among them, and so is its attestation.
    fn is_complete(&self, found: &Fetched) -> bool {
        let Self { manifest, .. } = self;
        let publisher = found.keys.iter().filter(|it| it.identity == manifest.claimed_publisher());
        let keys: KeySet = publisher.flat_map(|it| it.document.keys.keys()).cloned().collect();
        let verified = manifest.verify(&keys, manifest.claimed_server(), SystemTime::now());
        let mut attestations = found.attestations.iter().chain(manifest.attestations());
        verified.is_ok()
            && (self.server.policy().trust.verifiers.is_empty()
                || attestations.any(|it| it.claimed_manifest() == Some(manifest.digest())))
    }

    /// With `again`, every copy is fetched anew, as far as the rate allows.
    async fn find(&self, again: bool) -> Fetched {
        let Self { server, reach, manifest } = self;
        let (trust, publisher) = (&server.policy().trust, manifest.claimed_publisher());
        let (mut found, mut wanted) = (Fetched::default(), Vec::new());
        let own_keys = |identity: &str| {
            let url = Url::parse(identity).ok().filter(|url| url.scheme() == "https")?;
            Some((url, Wanted::Keys { identity: identity.to_owned(), is_its_own: true }))
        };
        let is_remote = matches!(server.endpoint(), Endpoint::Url(_));
        if is_remote || trust.publishers.get(publisher).is_some_and(is_bare) {
            wanted.extend(own_keys(publisher));
        }
        if let Endpoint::Url(remote) = server.endpoint() {
            let within = again.then_some(reach.documents.policy.min_interval);
            let published = reach.metadata.get(&reach.fetcher, &remote.url, within).await;
            wanted.extend(published.metadata.iter().flat_map(|metadata| self.named_by(metadata)));
        }
        wanted.dedup_by(|a, b| a.0 == b.0);
        self.fetch(wanted, again, &mut found).await;

        let offered = [&found.attestations, manifest.attestations(), &server.policy().attestations];
        let verifiers = offered.into_iter().flatten().filter_map(|it| it.claimed_verifier());
        let verifiers: BTreeSet<_> = verifiers
            .filter(|identity| {
                // Pins are thumbprints, so the keys themselves must come from somewhere.
                trust.verifiers.get(*identity).is_some_and(|anchor| anchor.keys.is_empty())
            })
            .collect();
        let wanted = verifiers.into_iter().filter_map(own_keys).collect();
        self.fetch(wanted, again, &mut found).await;
        found
    }

    fn named_by(&self, metadata: &ResourceMetadata) -> Vec<(Url, Wanted)> {
        let identity = self.manifest.claimed_publisher();
        let keys = metadata.mcp_signing_jwks_uri.iter().filter_map(|url| {
            let url = Url::parse(url).ok()?;
            let is_its_own = Url::parse(identity).is_ok_and(|own| is_beside(&url, &own));
            Some((url, Wanted::Keys { identity: identity.to_owned(), is_its_own }))
        });
        let most =
            if self.server.policy().trust.verifiers.is_empty() { 0 } else { MAX_ATTESTATIONS };
        let attestations = metadata.mcp_conformance_attestations.iter().take(most);
        keys.chain(attestations.filter_map(|url| Some((url.parse().ok()?, Wanted::Attestation))))
            .collect()
    }

    async fn fetch(&self, wanted: Vec<(Url, Wanted)>, again: bool, found: &mut Fetched) {
        let mut fetches = JoinSet::new();
        for (position, (url, wanted)) in wanted.into_iter().enumerate() {
            let cache = self.reach.documents.cache(&url);
            fetches.spawn(async move {
                let fetch = async {
                    let cache = cache?;
                    let json = if again { cache.refresh().await } else { cache.get().await };
                    json.map_err(|error| explained(&error))
                };
                (position, fetch.await, url, wanted)
            });
        }
        let mut fetched = fetches.join_all().await;
        fetched.sort_by_key(|(position, ..)| *position);
        for (_, json, url, wanted) in fetched {
            let what = match wanted {
                Wanted::Keys { .. } => "keys",
                Wanted::Attestation => "an attestation",
            };
            if let Err(fault) = json.and_then(|json| found.take(&json, &url, wanted)) {
                found.faults.push(format!("cannot fetch {what}: {fault}"));
            }
        }
    }
}

impl Fetched {
    fn take(&mut self, json: &[u8], url: &Url, wanted: Wanted) -> Result<(), String> {
        // Only the origin is kept, since a server may repeat a secret of its URL in the ones that it names.
        let origin = url.origin().ascii_serialization();
        let unreadable = |error: toolbound_declarations::Error| {
            format!("the document from {origin} is malformed ({})", error.code())
        };
        match wanted {
            Wanted::Attestation => {
                self.attestations.push(SignedAttestation::parse(json).map_err(unreadable)?);
            }
            Wanted::Keys { identity, is_its_own } => {
                let document = PublisherDocument::parse(json).map_err(unreadable)?;
                if document.publisher.as_ref().is_some_and(|named| *named != identity) {
                    return Err(format!("the document from {origin} is another identity's"));
                }
                let source = if is_its_own { origin } else { "server".to_owned() };
                self.keys.push(Discovered { identity, source, document });
            }
        }
        Ok(())
    }
}

/// Whether whoever controls `identity` controls `url`. On a shared host, a neighbour has the same origin.
fn is_beside(url: &Url, identity: &Url) -> bool {
    let folder = identity.path().trim_end_matches(|c| c != '/');
    url.origin() == identity.origin()
        && [folder, "/.well-known/"].into_iter().any(|folder| {
            url.path().strip_prefix(folder).is_some_and(|rest| !rest.contains(['%', ';']))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_neighbour_on_a_shared_host_does_not_speak_for_an_identity() {
        let identity = "https://pages.example/acme/publisher.json".parse().unwrap();
        for (url, expected) in [
            ("https://pages.example/acme/keys/jwks.json", true),
            ("https://pages.example/.well-known/jwks.json", true),
            ("https://pages.example/acme-2/jwks.json", false),
            ("https://pages.example/acme/../other/jwks.json", false),
            ("https://pages.example/acme/..%2Fother/jwks.json", false),
            ("https://pages.example:8443/acme/jwks.json", false),
        ] {
            assert_eq!(is_beside(&url.parse().unwrap(), &identity), expected, "{url}");
        }
    }
}
