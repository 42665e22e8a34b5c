//! A server at a URL.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use toolbound_transport::Sender;
use toolbound_transport::http::{self, oauth::StoredCredentials};

use super::{Attendant, Stopping, Upstream};
use crate::Error;
use crate::config::{Remote, Server, shell_word};
use crate::remote::{PostureGate, explained, upstream_config};
use crate::session::Surroundings;

/// Sends nothing yet, so a server that is down fails each request and not the guard.
pub(super) fn connect(
    around: &Surroundings,
    server: &Arc<Server>,
    remote: &Remote,
) -> Result<Upstream, Error> {
    let (reach, name) = (server.reach()?, server.name().to_owned());
    let mut config = upstream_config(remote);
    config.network = reach.network.clone();
    config.message_bytes = server.policy().limits.message_bytes;
    let (tokens, fetcher) = (around.deployment.tokens(), reach.fetcher.clone());
    config.credentials =
        Some(Arc::new(StoredCredentials::new(tokens, remote.url.clone(), fetcher)));
    config.login_hint = Some(match remote.headers.is_empty() {
        true => {
            let flag = around.deployment.config().config_flag();
            format!("run `toolbound login {}{flag}`", shell_word(&name))
        }
        false => "check the headers that it is sent".to_owned(),
    });
    let console = Arc::clone(&around.console);
    config.on_notice = Some(Arc::new(move |error| console.notice(&name, &explained(error))));

    let (changes, current) = watch::channel(Arc::clone(server));
    let mut warning = JoinSet::new();
    // An inspection calls nothing, and reports the posture itself.
    if around.journal.is_some() && !http::is_loopback(&remote.url) {
        let gate = Arc::new(PostureGate {
            around: around.clone(),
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
    let attendant = Connected { changes, sender: link.tx.clone(), session, _warning: warning };
    Ok(Upstream { link, attendant: Box::new(attendant) })
}

struct Connected {
    changes: watch::Sender<Arc<Server>>,
    sender: Sender,
    session: JoinHandle<()>,
    _warning: JoinSet<()>,
}

impl Attendant for Connected {
    fn server_changed(&mut self, server: &Arc<Server>) {
        self.changes.send_replace(Arc::clone(server));
    }

    fn stop(self: Box<Self>) -> Stopping {
        self.sender.close();
        let session = self.session;
        Box::pin(async {
            let _has_told_the_server = session.await;
            None
        })
    }
}
