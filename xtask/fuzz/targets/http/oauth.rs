//! What an issuer answers: its metadata, a registration and tokens.

#[path = "../../../../crates/transport/src/http/oauth/discovery.rs"]
mod discovery;
#[path = "../../../../crates/transport/src/http/oauth/token.rs"]
mod token;

use toolbound_fuzz::reached;

pub(super) use self::discovery::AuthorizationServer;
use self::token::{Client, Registration};
use super::{Error, Fetcher, NOW, ResourceMetadata, finished, url};

const ISSUER: &str = "https://login.example.org/tenant";
/// It may be in any answer, and no error may repeat it.
const SECRET: &str = "s3cret";

pub(crate) fn answers(metadata: &[u8], answer: &[u8]) {
    let (fetcher, endpoint) = (Fetcher(metadata.into()), url(ISSUER));
    let resource = url("https://example.org/mcp");
    if let Ok(Some(found)) = finished(ResourceMetadata::discover(&fetcher, &resource, None)) {
        reached!("a resource's metadata");
        assert_eq!(url(&found.resource).origin(), resource.origin());
    }
    if let Ok(server) = finished(AuthorizationServer::discover(&fetcher, ISSUER)) {
        assert_eq!(server.issuer, ISSUER);
    }
    let server = match finished(AuthorizationServer::for_sign_in(&fetcher, ISSUER)) {
        Ok(server) => server,
        Err(error) => return assert!(!error.to_string().contains(char::is_control), "{error}"),
    };
    reached!("an issuer's metadata");
    assert_eq!(server.issuer.trim_end_matches('/'), ISSUER);
    assert!(matches!(&*server.with_refresh("a").0, "a" | "a offline_access"));

    let fetcher = Fetcher(answer.into());
    let is_discreet = |error: &Error| {
        assert!(!error.to_string().contains(SECRET), "{error}");
        assert!(!error.to_string().contains(char::is_control), "{error}");
    };
    let registered = finished(Registration::request(&fetcher, &server, &endpoint, "", "a"));
    let identity = registered.inspect_err(is_discreet).inspect(|_| reached!("a registration"));
    let client = Client {
        issuer: server.issuer.clone(),
        token_endpoint: endpoint,
        resource: resource.into(),
        identity: identity.unwrap_or_else(|_| Registration::given("id", None, &server)),
    };
    if let Ok(tokens) = finished(client.redeem(&fetcher, &[])).inspect_err(is_discreet) {
        reached!("tokens");
        assert!(tokens.renew_at <= tokens.expires_at && tokens.renew_at.is_none_or(|at| at > NOW));
        assert_ne!(tokens.refresh_token.as_deref(), Some(""));
    }
}
