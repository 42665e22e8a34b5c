//! A server at a URL.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinSet;
use toolbound_deployment::config::{Remote, Server, shell_word};
use toolbound_deployment::remote::{explained, upstream_config};
use toolbound_transport::http::{self, oauth::StoredCredentials};

use crate::Error;
use crate::purpose::Purpose;
use crate::remote::PostureGate;
use crate::session::server_side::Linked;

/// Sends nothing yet, so a server that is down fails each request and not the guard.
pub(super) fn connect(
    purpose: &Purpose,
    server: &Arc<Server>,
    current: watch::Receiver<Arc<Server>>,
    remote: &Remote,
) -> Result<Linked, Error> {
    let (reach, name) = (server.reach()?, server.name().to_owned());
    let mut config = upstream_config(remote);
    config.network = reach.network.clone();
    config.message_bytes = server.policy().limits.message_bytes;
    let (tokens, fetcher) = (purpose.deployment.tokens(), reach.fetcher.clone());
    config.credentials =
        Some(Arc::new(StoredCredentials::new(tokens, remote.url.clone(), fetcher)));
    config.login_hint = Some(match remote.headers.is_empty() {
        true => {
            let flag = purpose.deployment.config().config_flag();
            format!("run `{} login {}{flag}`", toolbound_deployment::Toolbound, shell_word(&name))
        }
        false => "check the headers that it is sent".to_owned(),
    });
    let console = Arc::clone(&purpose.console);
    config.on_notice = Some(Arc::new(move |error| console.notice(&name, &explained(error))));

    let mut warning = JoinSet::new();
    // An inspection calls nothing, and reports the posture itself.
    if purpose.journal.is_some() && !http::is_loopback(&remote.url) {
        let gate = Arc::new(PostureGate {
            purpose: purpose.clone(),
            server: current,
            remote: remote.clone(),
            reach,
            has_told: false.into(),
        });
        warning.spawn(Arc::clone(&gate).warn());
        config.gate = Some(gate);
    }
    let upstream = http::Upstream::new(config).map_err(|why| Error::server(server.name(), why))?;
    let (link, session) = upstream.connect_with_task();
    Ok(Linked::remote(link, async move {
        drop(warning);
        session.await
    }))
}
