//! The publisher's side: listing a server to sign it, and fronting it. None of it needs a config.

mod files;
mod front;
mod listen;
mod mirrored;
mod publication;
mod relay;

use std::sync::Arc;

use toolbound_declarations::{Declaration, Kind};
use toolbound_transport::http::Upstream;
use toolbound_transport::{Child, DEFAULT_MESSAGE_BYTES, Link};

pub use self::files::{Signing, read_attestation, read_bundle, read_document};
pub use self::listen::{listen, serve_all};
pub use self::publication::{Publication, Sources};
pub use self::relay::relay;
use crate::config::{Config, Endpoint, Launch, NetworkSettings, plain_command};
use crate::inspect::{Inspection, inspect, inspect_as};
use crate::remote::{open_network, upstream_config};
use crate::{Console, Deployment, Ending, Error, Options};

/// What the server is called in messages, since no config names it.
const NAME: &str = "server";

const CAPABLE_CLIENT: &str = r#"{"roots":{},"sampling":{},"elicitation":{"form":{},"url":{}}}"#;

/// Starts or connects to a server, fetches all that it declares, and stops it.
///
/// It does so twice, since some servers list more for a client that has capabilities.
pub async fn list(
    endpoint: Endpoint,
    network: NetworkSettings,
    console: Arc<dyn Console>,
) -> Result<Inspection, Error> {
    let text = format!("absent_provenance = 'originate'\n[servers.{NAME}]\ncommand = ['-']");
    let config = Config::parse("toolbound.toml".into(), text)?;
    let mut server = config.server(NAME, &Options::default())?;
    (server.endpoint, server.network) = (endpoint, network);
    let deployment = Deployment::with_config(Options::default(), config)?;
    let mut found = inspect(&deployment, &server, Arc::clone(&console)).await?;
    match inspect_as(CAPABLE_CLIENT, &deployment, &server, Arc::clone(&console)).await {
        Ok(more) => {
            let listing = &mut found.offer.listing;
            for kind in Kind::LISTS {
                let is_new =
                    |other: &&Declaration| listing.all_with_key(kind, other.key()).is_empty();
                let added = more.offer.listing.of(kind).iter().filter(is_new);
                let all: Vec<_> = listing.of(kind).iter().chain(added).cloned().collect();
                listing.replace(kind, all);
            }
        }
        Err(error) => console.notice(
            NAME,
            &format_args!("what it lists only for clients with capabilities is left out: {error}"),
        ),
    }
    Ok(found)
}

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
    stop: impl Future<Output = ()>,
) -> Result<Ending, Error> {
    let launch = match backend {
        Backend::Command(launch) => launch,
        Backend::Url(upstream) => {
            let (server, session) = upstream.connect_with_task();
            let ending = relay(publication, host, server, stop).await;
            let _has_told_the_server = session.await;
            return Ok(ending);
        }
    };
    let console = Arc::clone(publication.console());
    let on_stderr = move |line: &[u8]| console.server_output(NAME, line);
    let (server, child) = Child::spawn(plain_command(launch), DEFAULT_MESSAGE_BYTES, on_stderr)
        .map_err(|cause| Error::system("serve", cause))?;
    let ending = relay(publication, host, server, stop).await;
    Ok(match (ending, child.stop().await) {
        (Ending::ServerGone { .. }, Some(status)) => Ending::ServerGone {
            cause: format!("the server ended ({status})"),
            status: Some(status),
        },
        (ending, _) => ending,
    })
}
