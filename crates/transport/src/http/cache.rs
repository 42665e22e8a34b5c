//! A fetched document, such as a JWKS, that is fetched again at a bounded rate.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;
use url::Url;

use super::{Error, Fetcher};
use crate::lock;

/// When a [`DocumentCache`] fetches.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CachePolicy {
    /// How long a copy is used without asking again. Default: 5 minutes.
    pub fresh_for: Duration,
    /// How old a copy may be while fetching fails. Default: 15 minutes.
    pub usable_for: Duration,
    /// The least time between two fetches, whatever their outcome. Default: 10 s.
    pub min_interval: Duration,
}

impl Default for CachePolicy {
    fn default() -> Self {
        Self {
            fresh_for: Duration::from_secs(5 * 60),
            usable_for: Duration::from_secs(15 * 60),
            min_interval: Duration::from_secs(10),
        }
    }
}

/// One URL's JSON document. Callers that ask at once share a fetch.
#[derive(Debug)]
pub struct DocumentCache {
    fetcher: Fetcher,
    url: Url,
    policy: CachePolicy,
    copy: Mutex<Option<(Instant, Arc<[u8]>)>>,
    last_attempt: tokio::sync::Mutex<Option<(Instant, Outcome)>>,
}

type Outcome = Result<Arc<[u8]>, Error>;

impl DocumentCache {
    /// An empty cache. Nothing is fetched yet.
    pub fn new(fetcher: Fetcher, url: Url, policy: CachePolicy) -> Self {
        Self { fetcher, url, policy, copy: Mutex::default(), last_attempt: Default::default() }
    }

    /// The document, fetched if there is no fresh copy.
    pub async fn get(&self) -> Result<Arc<[u8]>, Error> {
        match self.younger_than(self.policy.fresh_for) {
            Some(copy) => Ok(copy),
            None => self.refresh().await,
        }
    }

    /// The document, fetched again if the rate allows. For a `kid` that the copy lacks.
    pub async fn refresh(&self) -> Result<Arc<[u8]>, Error> {
        let mut last = self.last_attempt.lock().await;
        let outcome = match &*last {
            Some((at, outcome)) if at.elapsed() < self.policy.min_interval => outcome.clone(),
            _ => {
                // Recorded first, so that giving up on a fetch is no way round the rate.
                let abandoned = Error::new("fetch.abandoned", "the last fetch was abandoned");
                *last = Some((Instant::now(), Err(abandoned)));
                let outcome = self.fetch().await;
                *last = Some((Instant::now(), outcome.clone()));
                outcome
            }
        };
        outcome.or_else(|error| self.younger_than(self.policy.usable_for).ok_or(error))
    }

    async fn fetch(&self) -> Outcome {
        let document: Arc<[u8]> = self.fetcher.get(&self.url).await?.into();
        // A maintenance page must not replace good keys.
        if let Err(error) = toolbound_jcs::Document::parse(&document) {
            let origin = super::error::origin(&self.url);
            let message = format!("the document from {origin} is not JSON ({})", error.code());
            return Err(Error::new("fetch.not-json", message));
        }
        *lock(&self.copy) = Some((Instant::now(), document.clone()));
        Ok(document)
    }

    fn younger_than(&self, age: Duration) -> Option<Arc<[u8]>> {
        lock(&self.copy).as_ref().filter(|(at, _)| at.elapsed() < age).map(|(_, copy)| copy.clone())
    }
}
