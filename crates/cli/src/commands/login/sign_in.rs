//! Signing in to a remote server, for every guard that shares the state folder.

use std::time::Duration;

use toolbound_runtime::config::{Endpoint, Remote, Server};
use toolbound_runtime::remote::explained;
use toolbound_runtime::{Deployment, Error};
use toolbound_transport::http::oauth::{Login, LoginOptions};
use toolbound_transport::http::{self, Secret};

/// A sign-in that is waiting for the user's browser.
#[derive(Debug)]
pub(super) struct SignIn {
    name: String,
    login: Login,
}

impl SignIn {
    /// Finds the server's issuer, registers if need be, and listens for the browser's return.
    pub(super) async fn begin(
        deployment: &Deployment,
        name: &str,
        scopes: Vec<String>,
    ) -> Result<Self, Error> {
        let server = deployment.config().server(name, deployment.options())?;
        let remote = remote(&server)?;
        if remote.headers.iter().any(|(header, _)| header.eq_ignore_ascii_case("authorization")) {
            let problem = "its `headers` set Authorization, so a sign-in would go unused";
            return Err(Error::server(name, problem));
        }
        let (written, mut options) = (deployment.config().oauth(name)?, LoginOptions::default());
        (options.issuer, options.client_id) = (written.issuer, written.client_id);
        options.client_secret = written.client_secret.map(Secret::new);
        options.client_metadata_url = written.client_metadata_url;
        options.scopes = [written.scopes, scopes].concat();
        options.redirect_port = written.redirect_port;
        let fetcher = server.fetcher()?;
        let login = Login::begin(fetcher, deployment.tokens(), remote.url.clone(), &options).await;
        Ok(Self { name: name.to_owned(), login: login.map_err(|error| failure(name, &error))? })
    }

    /// The page for the user to open.
    pub(super) fn url(&self) -> &str {
        self.login.url().as_str()
    }

    /// Waits for the browser, then gets and stores the tokens.
    pub(super) async fn finish(self, patience: Duration) -> Result<(), Error> {
        self.login.finish(patience).await.map_err(|error| failure(&self.name, &error))
    }
}

/// Forgets a server's tokens, and says whether there were any.
pub(super) async fn sign_out(deployment: &Deployment, name: &str) -> Result<bool, Error> {
    let server = deployment.config().server(name, deployment.options())?;
    deployment.tokens().remove(&remote(&server)?.url).await.map_err(|error| failure(name, &error))
}

fn remote(server: &Server) -> Result<&Remote, Error> {
    match server.endpoint() {
        Endpoint::Url(remote) => Ok(remote),
        Endpoint::HostOnly(why) => Err(Error::server(server.name(), why)),
        Endpoint::Command(_) => Err(Error::server(
            server.name(),
            "only a server with a `url` has a sign-in; a command takes credentials from `env`",
        )),
    }
}

fn failure(name: &str, error: &http::Error) -> Error {
    let hint = match error.code() {
        "fetch.address-refused" | "fetch.not-https" => {
            "\nAn issuer that you name, as `oauth.issuer` in the server's table, may be at a private address or on this machine."
        }
        _ => "",
    };
    Error::server(name, format_args!("{}{hint}", explained(error)))
}
