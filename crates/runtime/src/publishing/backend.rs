//! The server that `serve` fronts.

use std::sync::Arc;

use toolbound_deployment::config::{Endpoint, Launch, NetworkSettings, plain_command};
use toolbound_deployment::remote::{open_network, upstream_config};
use toolbound_transport::http::Upstream;
use toolbound_transport::{Child, DEFAULT_MESSAGE_BYTES, Link};

use super::Publication;
use super::relay::publish;
use crate::session::server_side::Linked;
use crate::{Ending, Error};

/// What the server is called in messages, since no config names it.
const NAME: &str = "server";

/// The server that is fronted.
#[derive(Clone, Debug)]
pub enum Backend {
    /// A command, started once for each session.
    Command(Launch),
    /// A server at a URL.
    Url(Upstream),
}

impl Backend {
    /// Checks the settings. Nothing is started or sent.
    pub fn new(endpoint: Endpoint, network: &NetworkSettings) -> Result<Self, Error> {
        match endpoint {
            Endpoint::Command(launch) => Ok(Self::Command(launch)),
            Endpoint::Url(remote) => {
                let mut config = upstream_config(&remote);
                config.network = open_network(network)?;
                Upstream::new(config).map(Self::Url).map_err(|cause| Error::system("serve", cause))
            }
            Endpoint::HostOnly(why) => Err(Error::system("serve", why)),
        }
    }
}

/// Starts or connects to a server for one host, and fronts it until either leaves or `stop` completes.
pub async fn serve(
    publication: &Publication,
    host: Link,
    backend: &Backend,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<Ending, Error> {
    let server = match backend {
        Backend::Command(launch) => {
            let console = Arc::clone(publication.console());
            let on_stderr = move |line: &[u8]| console.server_output(NAME, line);
            let (link, child) =
                Child::spawn(plain_command(launch), DEFAULT_MESSAGE_BYTES, on_stderr)
                    .map_err(|cause| Error::system("serve", cause))?;
            Linked::new(link, child.stop())
        }
        Backend::Url(upstream) => {
            let (link, session) = upstream.connect_with_task();
            Linked::remote(link, session)
        }
    };
    Ok(publish(publication.clone(), host, server, stop).await)
}
