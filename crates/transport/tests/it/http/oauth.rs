//! Against an issuer that misbehaves on request. `interop` has a real one.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;

use toolbound_transport::http::oauth::{Login, LoginOptions, StoredCredentials, TokenStore};
use toolbound_transport::http::{Credentials, Error, Secret};

use super::*;

struct Setup {
    server: Scripted,
    folder: tempfile::TempDir,
}

impl Setup {
    /// A server that is its own issuer, with `changes` to its metadata. A refresh token works once.
    async fn new(changes: Value) -> Self {
        let server = Scripted::start(move |seen| {
            let base = format!("http://{}", seen.header("host").unwrap());
            let tokens = |n| json!({"access_token": format!("secret-a{n}"), "refresh_token": format!("secret-r{n}"), "token_type": "Bearer"});
            let body = match &*seen.path {
                "/mcp" => return reply(401, "www-authenticate: Bearer scope=\"read\"\r\n", ""),
                "/.well-known/oauth-protected-resource/mcp" => {
                    json!({"resource": format!("{base}/mcp"), "authorization_servers": [format!("{base}/t")]})
                }
                "/t/.well-known/openid-configuration" => {
                    let mut metadata = json!({
                        "issuer": format!("{base}/t"), "authorization_endpoint": format!("{base}/auth"),
                        "token_endpoint": format!("{base}/token"), "registration_endpoint": format!("{base}/new"),
                        "code_challenge_methods_supported": ["S256"],
                    });
                    metadata.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
                    metadata
                }
                "/new" => json!({"client_id": "c"}),
                "/token" if seen.body.contains("code=good") => tokens(1),
                "/token" if seen.body.contains("secret-r1") => tokens(2),
                "/token" => {
                    return reply(
                        400,
                        AS_JSON,
                        json!({"error": "invalid_grant", "error_description": seen.body}),
                    );
                }
                _ => return reply(404, "", ""),
            };
            reply(200, AS_JSON, body)
        });
        Self { server: server.await, folder: tempfile::tempdir().unwrap() }
    }

    fn store(&self) -> TokenStore {
        TokenStore::new(self.folder.path().join("tokens"))
    }

    async fn begin(&self, options: &LoginOptions) -> Result<Login, Error> {
        Login::begin(loopback_fetcher(), self.store(), self.server.url("/mcp"), options).await
    }

    async fn sign_in(&self, answer: &str) -> Result<(), Error> {
        let login = self.begin(&LoginOptions::default()).await?;
        let asked: HashMap<_, _> = login.url().query_pairs().into_owned().collect();
        assert_eq!(
            (&*asked["scope"], &*asked["resource"]),
            ("read", self.server.url("/mcp").as_str())
        );
        let back = asked["redirect_uri"].parse::<Url>().unwrap().socket_addrs(|| None).unwrap()[0];
        let browser = async {
            let _spare = TcpStream::connect(back).await.unwrap();
            assert_eq!(http(back, "GET /callback?state=guess&code=bad", &[], "").await.status, 400);
            http(back, &format!("GET /callback?state={}&{answer}", asked["state"]), &[], "").await
        };
        tokio::join!(login.finish(Duration::from_secs(30)), browser).0
    }

    fn credentials(&self) -> StoredCredentials {
        StoredCredentials::new(self.store(), self.server.url("/mcp"), loopback_fetcher())
    }

    fn token_requests(&self) -> usize {
        self.server.seen().iter().filter(|seen| seen.path == "/token").count()
    }
}

#[tokio::test]
async fn an_unsafe_issuer_is_refused_before_the_browser_opens() {
    for (changes, code) in [
        (json!({"issuer": "https://other.test"}), "oauth.wrong-issuer"),
        (json!({"code_challenge_methods_supported": ["plain"]}), "oauth.no-pkce"),
        (json!({"code_challenge_methods_supported": null}), "oauth.no-pkce"),
        (json!({"authorization_endpoint": "javascript:void(0)"}), "fetch.not-https"),
        (json!({"registration_endpoint": null}), "oauth.client-needed"),
    ] {
        assert_eq!(Setup::new(changes).await.sign_in("").await.unwrap_err().code(), code);
    }
    let mut options = LoginOptions::default();
    (options.client_id, options.client_secret) = (Some("c".into()), Some(Secret::new("s")));
    let error = Setup::new(json!({})).await.begin(&options).await.unwrap_err();
    assert_eq!(error.code(), "oauth.issuer-needed");
}

#[tokio::test]
async fn a_doubtful_answer_is_never_redeemed() {
    let promise = json!({"authorization_response_iss_parameter_supported": true});
    for (changes, answer, code) in [
        (json!({}), "code=good&iss=https://other.test", "oauth.wrong-issuer"),
        (promise, "code=good", "oauth.wrong-issuer"),
        (json!({}), "error=access_denied", "oauth.denied"),
    ] {
        let setup = Setup::new(changes).await;
        assert_eq!(setup.sign_in(answer).await.unwrap_err().code(), code);
        assert_eq!(setup.token_requests(), 0);
    }
}

#[tokio::test]
async fn several_guards_refresh_once_and_a_dead_grant_tells_no_secret() {
    let setup = Setup::new(json!({})).await;
    assert_eq!(setup.credentials().bearer(None).await, Ok(None));
    setup.sign_in("code=good").await.unwrap();
    let [first, second] = ["secret-a1", "secret-a2"].map(Secret::new);
    let (a, b) = (setup.credentials(), setup.credentials());
    assert_eq!(a.bearer(None).await, Ok(Some(first.clone())));
    let renewed =
        tokio::join!(a.bearer(Some(&first)), b.bearer(Some(&first)), a.bearer(Some(&first)));
    assert_eq!(<[_; 3]>::from(renewed), [0; 3].map(|_| Ok(Some(second.clone()))));
    assert_eq!(setup.token_requests(), 2);

    let error = a.bearer(Some(&second)).await.unwrap_err();
    assert_eq!(error.code(), "oauth.grant-refused");
    assert!(!format!("{error:?} {a:?}").contains("secret-"));
    assert_eq!(b.bearer(Some(&second)).await.unwrap_err().code(), "oauth.expired");
    assert_eq!(setup.token_requests(), 3);
    assert_eq!(setup.store().remove(&setup.server.url("/mcp")).await, Ok(true));
}

#[tokio::test]
async fn the_file_is_private_versioned_and_for_one_server() {
    let setup = Setup::new(json!({})).await;
    setup.sign_in("code=good").await.unwrap();
    let contains =
        |path| setup.store().contains(&setup.server.url(path)).map_err(|error| error.code());
    assert_eq!((contains("/mcp"), contains("/other")), (Ok(true), Ok(false)));

    let folder = setup.folder.path().join("tokens");
    let mut files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let file = files.find(|path| path.extension().unwrap() == "json").unwrap();
    assert_eq!(
        [&folder, &file].map(|it| it.metadata().unwrap().permissions().mode() & 0o777),
        [0o700, 0o600]
    );
    std::fs::write(&file, r#"{"version":2,"grant":0}"#).unwrap();
    assert_eq!(contains("/mcp"), Err("oauth.newer-format"));
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    assert_eq!(contains("/mcp"), Err("oauth.store"));
}
