//! Gathering what stands between a server and its hosts. Nothing is written.

use std::time::SystemTime;

use toolbound_deployment::{Deployment, Error, Server};
use toolbound_regate::{Entry, Offer, SavedReview, Scrutiny};
use toolbound_store::shared::Quarantine;

pub(crate) type OpenItem = toolbound_regate::OpenItem<Quarantine>;
pub(crate) type OpenItems = toolbound_regate::OpenItems<Quarantine>;

pub(crate) fn open_items(
    deployment: &Deployment,
    server: &Server,
    live: Option<&Offer>,
    saved: Option<&Offer>,
) -> anyhow::Result<OpenItems> {
    let now = SystemTime::now();
    let review = |offer: Option<&Offer>| offer.map(|offer| server.review(offer, now)).transpose();
    let predates_lock = deployment.saved_offer_predates_lock(server);
    let (live, saved) = (review(live)?, review(saved)?);
    let saved = saved.map(|review| SavedReview { review, predates_lock });
    let held = quarantines(deployment, server)?;
    let open =
        OpenItems::new(live, saved, |tool| held.iter().find(|it| it.tool() == tool).cloned());
    Ok(open.ok_or_else(|| Error::server(server.name(), "no guard has saved a listing of it"))?)
}

pub(crate) fn scrutiny(open: &OpenItems) -> Scrutiny {
    Scrutiny::new(open.declared().map(Entry::offered))
}

/// The quarantines of a server and of its tools.
pub(crate) fn quarantines(
    deployment: &Deployment,
    server: &Server,
) -> anyhow::Result<Vec<Quarantine>> {
    let shared = deployment.shared();
    let mut all = if shared.exists() { shared.quarantines()? } else { Vec::new() };
    all.retain(|quarantine| quarantine.server() == server.name());
    Ok(all)
}

/// What a guard saved. A damaged file costs a warning.
pub(crate) fn saved_offer(deployment: &Deployment, server: &Server) -> Option<Offer> {
    deployment.saved_offer(server).unwrap_or_else(|damage| {
        crate::terminal::warn(format_args!("ignoring the saved listing: {damage}"));
        None
    })
}
