//! Copies of the keys and attestations that one server names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use toolbound_transport::http::{CachePolicy, DocumentCache, Fetcher, Url};

/// How many URLs are remembered for one server. Past it, new ones are not fetched until old ones go unused.
const MAX_DOCUMENTS: usize = 64;

/// A cache for each URL.
#[derive(Debug)]
pub struct DocumentCaches {
    fetcher: Fetcher,
    /// How long a copy lasts.
    pub policy: CachePolicy,
    by_url: Mutex<HashMap<Url, (SystemTime, Arc<DocumentCache>)>>,
}

impl DocumentCaches {
    pub(super) fn new(fetcher: Fetcher, refresh: Duration) -> Self {
        let mut policy = CachePolicy::default();
        policy.fresh_for = refresh;
        policy.usable_for = policy.usable_for.max(refresh.saturating_mul(3));
        policy.min_interval = policy.min_interval.min(refresh);
        // Keys count by where they came from, which a redirect must not change.
        Self { fetcher: fetcher.same_origin_redirects(), policy, by_url: Mutex::default() }
    }

    /// This URL's cache, unless the server has named too many.
    pub fn cache(&self, url: &Url) -> Result<Arc<DocumentCache>, String> {
        let mut by_url = self.by_url.lock().unwrap_or_else(PoisonError::into_inner);
        by_url
            .retain(|_, (used, _)| used.elapsed().is_ok_and(|idle| idle < self.policy.usable_for));
        if by_url.len() >= MAX_DOCUMENTS && !by_url.contains_key(url) {
            return Err(format!("the server has named more than {MAX_DOCUMENTS} URLs"));
        }
        let new = || DocumentCache::new(self.fetcher.clone(), url.clone(), self.policy);
        let now = SystemTime::now();
        let (used, cache) = by_url.entry(url.clone()).or_insert_with(|| (now, Arc::new(new())));
        *used = now;
        Ok(Arc::clone(cache))
    }
}
