//! The listener as an OAuth resource server.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use serde::Deserialize;
use url::Url;

use super::jwt::Unverified;
use super::principal::Principal;
use super::refusal::Refusal;
use crate::http::metadata::list;
use crate::http::oauth::AuthorizationServer;
use crate::http::secret::digest;
use crate::http::{
    CachePolicy, DocumentCache, Error, Fetcher, ResourceMetadata, from_json, unix_now,
};
use crate::lock;

/// Allowed clock difference, in seconds.
const SKEW: f64 = 60.0;
const MAX_REMEMBERED: usize = 4096;

/// Accepts JWT access tokens that one issuer made for this listener.
///
/// A token needs `iss`, `aud`, `exp`, and `sub` or `client_id`, and is signed with RS256, RS384,
/// RS512, PS256, ES256, ES384 or EdDSA. It goes no further than this check.
pub struct Bearer {
    issuer: String,
    audience: Url,
    scopes: Vec<String>,
    keys: DocumentCache,
    /// Claims by the digest of their token, which saves only the signature check.
    verified: Mutex<Verified>,
}

#[derive(Default)]
struct Verified {
    /// The key set that vouched for them. With another set, they count for nothing.
    jwks: Arc<[u8]>,
    claims: HashMap<String, Arc<Claims>>,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    #[serde(deserialize_with = "list")]
    aud: Vec<String>,
    exp: f64,
    nbf: Option<f64>,
    sub: Option<String>,
    client_id: Option<String>,
    #[serde(default, deserialize_with = "list")]
    scope: Vec<String>,
    #[serde(default, deserialize_with = "list")]
    scp: Vec<String>,
    /// Binds a token to a key, whose possession is not checked here.
    cnf: Option<serde::de::IgnoredAny>,
}

impl Bearer {
    /// `audience` is this listener's MCP URL as clients know it; `keys` is the issuer's JWKS.
    pub fn new(issuer: impl Into<String>, audience: Url, keys: DocumentCache) -> Self {
        Self {
            issuer: issuer.into(),
            audience,
            scopes: Vec::new(),
            keys,
            verified: Mutex::default(),
        }
    }

    /// As [`new`](Self::new), finding the JWKS in the issuer's metadata.
    pub async fn discover(fetcher: Fetcher, issuer: &str, audience: Url) -> Result<Self, Error> {
        let jwks = AuthorizationServer::discover(&fetcher, issuer).await?.jwks_uri;
        let jwks =
            jwks.ok_or_else(|| Error::new("oauth.no-jwks", "the issuer names no jwks_uri"))?;
        Ok(Self::new(issuer, audience, DocumentCache::new(fetcher, jwks, CachePolicy::default())))
    }

    /// Demands all of these scopes.
    #[must_use]
    pub fn with_scopes(self, scopes: Vec<String>) -> Self {
        Self { scopes, ..self }
    }

    /// The metadata that tells clients where to sign in. The listener serves it, unless another
    /// document is published at its path.
    pub fn metadata(&self) -> ResourceMetadata {
        ResourceMetadata {
            authorization_servers: vec![self.issuer.clone()],
            scopes_supported: self.scopes.clone(),
            mcp_auth_required: Some(true),
            ..ResourceMetadata::new(self.audience.as_str())
        }
    }

    pub(super) fn metadata_url(&self) -> Url {
        ResourceMetadata::url_for(&self.audience)
    }

    pub(super) fn host(&self) -> Option<&str> {
        self.audience.host_str()
    }

    /// Who sent the request.
    pub(super) async fn principal(&self, headers: &HeaderMap) -> Result<Principal, Refusal> {
        let mut sent = headers.get_all(AUTHORIZATION).iter();
        let sent = sent.next().filter(|_| sent.next().is_none());
        let token = sent.and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) = token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(self.challenge(401, None, "listener.no-token", "a bearer token is needed"));
        };
        let claims = self.claims(token.trim()).await?;
        let now = unix_now() as f64;
        let problem = if claims.iss != self.issuer {
            "is from another issuer"
        } else if !claims.aud.iter().any(|audience| audience == self.audience.as_str()) {
            "is for another audience"
        } else if now >= claims.exp + SKEW {
            "has expired"
        } else if claims.nbf.is_some_and(|start| now + SKEW < start) {
            "is not valid yet"
        } else if claims.cnf.is_some() {
            "is bound to a key"
        } else if let Some(principal) =
            Principal::of(claims.sub.as_deref(), claims.client_id.as_deref())
        {
            return self.check_scopes(&claims).map(|()| principal);
        } else {
            "names no subject"
        };
        Err(self.invalid(problem))
    }

    fn check_scopes(&self, claims: &Claims) -> Result<(), Refusal> {
        let granted = claims.scope.iter().chain(&claims.scp).flat_map(|scopes| scopes.split(' '));
        if self.scopes.iter().all(|needed| granted.clone().any(|scope| scope == needed)) {
            return Ok(());
        }
        let (error, reason) = (Some("insufficient_scope"), "listener.insufficient-scope");
        Err(self.challenge(403, error, reason, "the token lacks a scope"))
    }

    async fn claims(&self, token: &str) -> Result<Arc<Claims>, Refusal> {
        let unavailable = |error: Error| {
            let message = format!("the issuer's keys are unavailable ({})", error.code());
            Refusal::new(503, "listener.keys-unavailable", message)
        };
        let (mut jwks, digest) = (self.keys.get().await.map_err(unavailable)?, digest(token));
        if let Some(claims) = self.remembered(&jwks, &digest) {
            return Ok(claims);
        }
        let token =
            Unverified::parse(token).ok_or_else(|| self.invalid("is not a JWT access token"))?;
        let mut claims = token.verify(&jwks);
        if claims.is_none() {
            jwks = self.keys.refresh().await.map_err(unavailable)?;
            claims = token.verify(&jwks);
        }
        let claims = claims.ok_or_else(|| self.invalid("is not signed by the issuer"))?;
        let claims: Arc<Claims> = Arc::new(
            from_json(claims).map_err(|_| self.invalid("lacks a claim, or has a bad one"))?,
        );
        let mut verified = lock(&self.verified);
        if !Arc::ptr_eq(&verified.jwks, &jwks) || verified.claims.len() >= MAX_REMEMBERED {
            *verified = Verified { jwks, claims: HashMap::new() };
        }
        verified.claims.insert(digest, claims.clone());
        Ok(claims)
    }

    fn remembered(&self, jwks: &Arc<[u8]>, digest: &str) -> Option<Arc<Claims>> {
        let verified = lock(&self.verified);
        verified.claims.get(digest).filter(|_| Arc::ptr_eq(&verified.jwks, jwks)).cloned()
    }

    fn invalid(&self, problem: &str) -> Refusal {
        let message = format!("the token {problem}");
        self.challenge(401, Some("invalid_token"), "listener.invalid-token", &message)
    }

    fn challenge(
        &self,
        status: u16,
        error: Option<&str>,
        reason: &'static str,
        message: &str,
    ) -> Refusal {
        let mut challenge = format!("Bearer resource_metadata=\"{}\"", self.metadata_url());
        challenge.extend(error.map(|error| format!(", error=\"{error}\"")));
        if !self.scopes.is_empty() {
            challenge += &format!(", scope={:?}", self.scopes.join(" "));
        }
        Refusal::new(status, reason, message).with_header(WWW_AUTHENTICATE, &challenge)
    }
}

impl fmt::Debug for Bearer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Bearer").field("issuer", &self.issuer))
            .field("audience", &self.audience.as_str())
            .finish_non_exhaustive()
    }
}
