//! Authorization server metadata: RFC 8414 and OpenID Connect Discovery.

use serde::Deserialize;
use url::Url;

use crate::http::error::quoted;
use crate::http::metadata::list;
use crate::http::{Error, Fetcher, from_json};

#[derive(Deserialize)]
pub(in crate::http) struct AuthorizationServer {
    pub(super) issuer: String,
    pub(super) authorization_endpoint: Option<Url>,
    pub(super) token_endpoint: Option<Url>,
    pub(super) registration_endpoint: Option<Url>,
    pub(in crate::http) jwks_uri: Option<Url>,
    #[serde(default, deserialize_with = "list")]
    pub(super) scopes_supported: Vec<String>,
    #[serde(default, deserialize_with = "list")]
    pub(super) code_challenge_methods_supported: Vec<String>,
    #[serde(default, deserialize_with = "list")]
    pub(super) token_endpoint_auth_methods_supported: Vec<String>,
    pub(super) client_id_metadata_document_supported: Option<bool>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

impl AuthorizationServer {
    pub(in crate::http) async fn discover(fetcher: &Fetcher, issuer: &str) -> Result<Self, Error> {
        let found = Self::find(fetcher, issuer).await?;
        if found.issuer != issuer {
            let (wanted, named) = (quoted(issuer), quoted(&found.issuer));
            let message = format!("the metadata of {wanted} names another issuer, {named}");
            return Err(Error::new("oauth.wrong-issuer", message));
        }
        Ok(found)
    }

    /// For a server without resource metadata, which in 2025-03-26 is its own issuer.
    pub(super) async fn at_origin_of(fetcher: &Fetcher, server: &Url) -> Result<Self, Error> {
        let origin = server.origin().ascii_serialization();
        let found = Self::find(fetcher, &origin).await?;
        if found.issuer.strip_suffix('/').unwrap_or(&found.issuer) != origin {
            let message = format!("{origin} names another issuer, {}", quoted(&found.issuer));
            return Err(Error::new("oauth.wrong-issuer", message));
        }
        Ok(found)
    }

    async fn find(fetcher: &Fetcher, issuer: &str) -> Result<Self, Error> {
        let failed = |code, problem: &str| {
            Error::new(code, format!("the issuer {} {problem}", quoted(issuer)))
        };
        let mut url =
            Url::parse(issuer).map_err(|_| failed("oauth.bad-metadata", "is not a URL"))?;
        let path = url.path().trim_end_matches('/').to_owned();
        let mut places = vec![
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        places.dedup();
        for place in places {
            url.set_path(&place);
            match fetcher.get(&url).await {
                Ok(document) if document.trim_ascii_start().starts_with(b"{") => {
                    return from_json(&document).map_err(|cause| {
                        failed("oauth.bad-metadata", &format!("has malformed metadata: {cause}"))
                    });
                }
                Err(error) if error.code() != "fetch.not-found" => return Err(error),
                _ => {}
            }
        }
        Err(failed("oauth.no-metadata", "publishes no OAuth metadata"))
    }
}
