//! Access tokens at a listener. The claims are signed here, so that the checks behind the signature are reached.

#[path = "../../../../crates/transport/src/http/listener/claims.rs"]
mod claims;
#[path = "../../../../crates/transport/src/http/listener/jwt.rs"]
mod jwt;
#[path = "../../../../crates/transport/src/http/listener/principal.rs"]
mod principal;
#[path = "../../../../crates/transport/src/http/listener/bearer.rs"]
mod server;

/// What `server` takes from its own crate.
mod refusal {
    pub(super) struct Refusal;

    impl Refusal {
        pub(super) fn new(status: u16, _: &str, _: String) -> Self {
            assert!(matches!(status, 401 | 403));
            Self
        }

        pub(super) fn with_header(self, _: hyper::header::HeaderName, _: &str) -> Self {
            self
        }
    }
}

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use toolbound_fuzz::{reached, text};

use self::server::Bearer;
use super::{DocumentCache, Fetcher, NOW, finished, url};

const ISSUER: &str = "https://login.example.org";
const AUDIENCE: &str = "https://example.org/mcp";

static KEY: LazyLock<Ed25519KeyPair> =
    LazyLock::new(|| Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap());

pub(crate) fn token(header: &[u8], claims: &[u8], other_keys: &[u8]) {
    let encode = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
    let own = json!({ "kty": "OKP", "crv": "Ed25519", "kid": "k", "x": encode(KEY.public_key().as_ref()) });
    let keys = DocumentCache(Fetcher(json!({ "keys": [own] }).to_string().as_bytes().into()));
    let bearer = Bearer::new(ISSUER, url(AUDIENCE), keys).with_scopes(vec!["mcp".into()]);
    let bearer = bearer.with_audiences(vec!["team".into()]);
    let check = |token: &str| {
        let headers =
            HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {token}").parse().ok()?)]);
        finished(bearer.principal(&headers, None, &[])).ok()
    };
    assert!(check(text(header)).is_none(), "a forgery");

    let signed = format!("{}.{}", encode(header), encode(claims));
    let unsigned = format!("{signed}.");
    let Some(unsigned_token) = jwt::Unverified::parse(&unsigned) else { return };
    assert!(unsigned_token.verify(other_keys).is_none(), "it has no signature");
    let signature = encode(KEY.sign(signed.as_bytes()).as_ref());
    let Some(principal) = check(&format!("{signed}.{signature}")) else { return };
    reached!("an access token");

    let longer = encode(&[claims, b" "].concat());
    assert!(check(&format!("{}.{longer}.{signature}", encode(header))).is_none());
    let said: Value = serde_json::from_slice(claims).unwrap();
    let has = |value: &Value, wanted: &str| {
        value == wanted || value.as_array().is_some_and(|all| all.iter().any(|it| it == wanted))
    };
    assert!(said["iss"] == ISSUER && (has(&said["aud"], AUDIENCE) || has(&said["aud"], "team")));
    assert!(said["exp"].as_f64().unwrap() + 60.0 > NOW as f64 && said["cnf"].is_null());
    assert!(said["nbf"].as_f64().is_none_or(|start| start - 60.0 <= NOW as f64));
    assert!(said["sub"] == principal.name() || said["client_id"] == principal.name());
    let alike = Value::from((**principal.claims()).clone());
    assert!(has(&alike["scope"], "mcp") || has(&alike["roles"], "mcp"), "it lacks the scope");
    assert!(said["email_verified"] != false || alike["email"].is_null());
}
