//! Stored tokens for an upstream, refreshed by one process at a time.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::TokenStore;
use super::token::{GRANT_REFUSED, Tokens};
use crate::http::{BoxFuture, Credentials, Error, Fetcher, Secret, unix_now};

/// How soon a running process notices a sign-in or sign-out, or tries again after a failure.
const RECHECK: Duration = Duration::from_secs(1);

/// The tokens that a [`Login`](super::Login) stored for one server. With none stored it sends none.
pub struct StoredCredentials {
    source: Arc<Source>,
    recent: Arc<Mutex<Option<(Instant, Outcome)>>>,
}

type Outcome = Result<Option<Secret>, Error>;

struct Source {
    store: TokenStore,
    server: Url,
    fetcher: Fetcher,
}

impl StoredCredentials {
    /// `fetcher` must be able to reach the token endpoint.
    pub fn new(store: TokenStore, server: Url, fetcher: Fetcher) -> Self {
        Self { source: Arc::new(Source { store, server, fetcher }), recent: Arc::default() }
    }
}

impl Credentials for StoredCredentials {
    fn bearer<'a>(&'a self, rejected: Option<&'a Secret>) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut recent = self.recent.clone().lock_owned().await;
            if let Some((at, outcome)) = &*recent
                && at.elapsed() < RECHECK
                && (rejected.is_none() || outcome.as_ref().map(Option::as_ref) != Ok(rejected))
            {
                return outcome.clone();
            }
            // On a task of its own: a refresh that was cancelled half way would lose the only
            // copy of a rotated refresh token.
            let (source, rejected) = (self.source.clone(), rejected.cloned());
            let task = tokio::spawn(async move {
                let outcome = source.current(rejected.as_ref()).await;
                *recent = Some((Instant::now(), outcome.clone()));
                outcome
            });
            task.await
                .unwrap_or_else(|_| Err(Error::new("oauth.store", "the refresh was interrupted")))
        })
    }
}

impl Source {
    async fn current(&self, rejected: Option<&Secret>) -> Outcome {
        let good_until = |tokens: &Tokens, limit: Option<u64>| {
            let token = Secret::new(&tokens.access_token);
            (Some(&token) != rejected && limit.is_none_or(|at| unix_now() < at)).then_some(token)
        };
        let Some(grant) = self.store.load(&self.server)? else { return Ok(None) };
        if let Some(token) = good_until(&grant.tokens, grant.tokens.renew_at) {
            return Ok(Some(token));
        }

        // Using a refresh token twice can revoke the whole grant, so look again under the lock.
        let locked = self.store.lock(&self.server).await?;
        let Some(mut grant) = self.store.load(&self.server)? else { return Ok(None) };
        if let Some(token) = good_until(&grant.tokens, grant.tokens.renew_at) {
            return Ok(Some(token));
        }
        let still_valid = good_until(&grant.tokens, grant.tokens.expires_at);
        let Some(refresh_token) = grant.tokens.refresh_token.take() else {
            let expired = || Error::new("oauth.expired", "the sign-in has expired");
            return still_valid.map(Some).ok_or_else(expired);
        };
        let fields = [("grant_type", "refresh_token"), ("refresh_token", &refresh_token)];
        match grant.client.redeem(&self.fetcher, &fields).await {
            Ok(tokens) => {
                grant.tokens = tokens;
                grant.tokens.refresh_token.get_or_insert(refresh_token);
                locked.save(&grant)?;
                Ok(Some(Secret::new(grant.tokens.access_token)))
            }
            Err(error) => {
                if error.code() == GRANT_REFUSED {
                    // Saved without the dead refresh token, so that nobody offers it again.
                    locked.save(&grant)?;
                }
                still_valid.map(Some).ok_or(error)
            }
        }
    }
}

impl fmt::Debug for StoredCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredCredentials")
            .field("store", &self.source.store)
            .finish_non_exhaustive()
    }
}
