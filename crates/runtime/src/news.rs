//! What reaches a guard beside messages.

use std::sync::Arc;

use tokio::sync::mpsc;
use toolbound_declarations::SignedAttestation;
use toolbound_deployment::config::Server;
use toolbound_regate::Discovered;
use toolbound_wire::Id;

use crate::session::control::Control;

pub(crate) enum News {
    /// The config, the lock or the shared state has changed.
    Changed(Arc<Server>),
    Discovered(Id, Vec<Discovered>, Vec<SignedAttestation>),
    /// Who vouches for the server may have changed.
    Refresh,
}

#[derive(Clone)]
pub(crate) struct NewsSender(pub(crate) mpsc::UnboundedSender<Control<News>>);

impl NewsSender {
    pub(crate) fn send(&self, news: News) {
        let _session_is_over = self.0.send(Control::News(news));
    }
}
