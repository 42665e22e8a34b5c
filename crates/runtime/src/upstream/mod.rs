//! Reaching a server: a link, and whatever has to live beside it.

mod confined;
mod http;
mod process;

use std::pin::Pin;
use std::process::ExitStatus;
use std::sync::Arc;

use toolbound_guard::ClearedCall;
use toolbound_transport::Link;
use toolbound_wire::Id;

use crate::Error;
use crate::config::{Endpoint, Server};
use crate::publishing::Publication;
use crate::session::Surroundings;

pub(crate) struct Upstream {
    pub(crate) link: Link,
    pub(crate) attendant: Box<dyn Attendant>,
}

pub(crate) type Stopping = Pin<Box<dyn Future<Output = Option<ExitStatus>> + Send>>;

/// What one kind of upstream needs to hear from its session.
pub(crate) trait Attendant: Send {
    /// A call is about to be sent.
    fn call_cleared(&mut self, _call: &ClearedCall<'_>) {}

    /// Any other message is about to be sent.
    fn sending(&mut self, _message: &[u8]) {}

    /// An upstream to use from now on, if the server's new settings call for one. It has to answer
    /// the requests that this one has not.
    fn successor(&mut self, _server: &Arc<Server>, _unanswered: Vec<Id>) -> Option<Upstream> {
        None
    }

    /// Whether it is a local process that nothing confines.
    fn is_unconfined(&self) -> bool {
        false
    }

    /// The config, the lock or the shared state has changed.
    fn server_changed(&mut self, _server: &Arc<Server>) {}

    /// Ends the server's process or session, within 3 s.
    fn stop(self: Box<Self>) -> Stopping;
}

pub(crate) async fn connect(
    around: &Surroundings,
    server: &Arc<Server>,
) -> Result<Upstream, Error> {
    if server.is_removed {
        return Err(Error::server(server.name(), "it is no longer in the config"));
    }
    if let Some(front) = &server.front {
        let publication = Publication::of_front(front, server.name(), &around.console)?;
        let Upstream { link, attendant } = confined::start(around, server, &front.launch).await?;
        return Ok(Upstream { link: publication.in_front_of(link), attendant });
    }
    match server.endpoint() {
        Endpoint::HostOnly(why) => Err(Error::server(server.name(), why)),
        Endpoint::Command(launch) => confined::start(around, server, launch).await,
        Endpoint::Url(remote) => http::connect(around, server, remote),
    }
}
