//! Listing a server that no config names.

use std::sync::Arc;

use toolbound_declarations::{Declaration, Kind};
use toolbound_deployment::config::{Endpoint, NetworkSettings};
use toolbound_deployment::{Config, Console, Deployment, Error, Options};
use toolbound_runtime::{Inspection, inspect, inspect_as};

/// What the server is called in messages.
const NAME: &str = "server";
const CAPABLE_CLIENT: &str = r#"{"roots":{},"sampling":{},"elicitation":{"form":{},"url":{}}}"#;

/// Starts or connects to a server, fetches all that it declares, and stops it.
///
/// It does so twice, since some servers list more for a client that has capabilities.
pub(super) async fn list(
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
