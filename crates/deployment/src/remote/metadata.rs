//! What a remote server publishes about itself, fetched now and then.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use toolbound_transport::http::{self, Challenge, Fetcher, ResourceMetadata, Url};

/// How long a failure to find out stands before the server is asked again.
const RETRY_AFTER: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);

/// What a server publishes.
#[derive(Clone, Debug, Default)]
pub struct Published {
    /// Its protected resource metadata.
    pub metadata: Option<Arc<ResourceMetadata>>,
    /// It answered 401 to a request without credentials.
    pub challenges: bool,
    /// Why the last look failed. The rest is then from the look before.
    pub fault: Option<http::Error>,
}

/// The last look at what a server publishes.
#[derive(Debug)]
pub struct MetadataCache {
    fresh_for: Duration,
    last: Mutex<Option<(Instant, Published)>>,
}

impl MetadataCache {
    pub(super) fn new(fresh_for: Duration) -> Self {
        Self { fresh_for, last: Mutex::default() }
    }

    /// With `within`, a copy may be no older than that.
    pub async fn get(
        &self,
        fetcher: &Fetcher,
        server: &Url,
        within: Option<Duration>,
    ) -> Published {
        let mut last = self.last.lock().await;
        if let Some((at, published)) = &*last {
            let is_down = published.fault.as_ref().is_some_and(is_outage);
            let fresh_for = if is_down { RETRY_AFTER } else { within.unwrap_or(self.fresh_for) };
            if at.elapsed() < fresh_for {
                return published.clone();
            }
        }
        let late = |_| Err(http::Error::new("fetch.timeout", "its metadata did not come in time"));
        let found = timeout(PATIENCE, look(fetcher, server)).await.unwrap_or_else(late);
        let published = found.unwrap_or_else(|fault| Published {
            fault: Some(fault),
            ..last.take().map(|(_, earlier)| earlier).unwrap_or_default()
        });
        *last = Some((Instant::now(), published.clone()));
        published
    }
}

/// Whether nothing was learnt about the server at all.
pub fn is_outage(fault: &http::Error) -> bool {
    matches!(
        fault.code(),
        "http.unreachable"
            | "http.broken"
            | "fetch.timeout"
            | "fetch.bad-status"
            | "tls.handshake-failed"
    )
}

async fn look(fetcher: &Fetcher, server: &Url) -> Result<Published, http::Error> {
    let mut metadata = ResourceMetadata::discover(fetcher, server, None).await?;
    let mut challenges = false;
    if metadata.as_ref().is_none_or(|metadata| metadata.mcp_auth_required.is_none())
        && let Some(challenge) = Challenge::probe(fetcher, server).await?
    {
        challenges = true;
        if let (None, Some(hint)) = (&metadata, &challenge.resource_metadata) {
            metadata = ResourceMetadata::discover(fetcher, server, Some(hint)).await?;
        }
    }
    Ok(Published { metadata: metadata.map(Arc::new), challenges, fault: None })
}
