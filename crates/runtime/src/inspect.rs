//! Asking a live server for all that it declares, through a real guard, as a host would.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{oneshot, watch};
use toolbound_declarations::Kind;
use toolbound_deployment::config::{Endpoint, Server};
use toolbound_regate::Offer;
use toolbound_transport::Link;

use crate::client::Client;
use crate::purpose::Purpose;
use crate::remote::{self, Posture};
use crate::{Console, Deployment, Ending, Error, guarding};

/// What a live server presented.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// Its declarations and signature, not yet reviewed. Every kind that did not fail is listed, if only as empty.
    pub offer: Offer,
    /// Each list, other than the tools, that the server failed to give, and how.
    pub failed: Vec<(Kind, String)>,
    /// How many declarations were too malformed to be in the offer.
    pub unreadable: usize,
    /// The revision that it spoke.
    pub revision: String,
    /// Whether it authenticates its callers, if it is at a URL.
    pub auth: Option<Posture>,
}

/// Starts or connects to the server, fetches everything, and stops it. Nothing is logged or stored.
///
/// The server's own output is kept back, and its last lines become part of any error.
pub async fn inspect(
    deployment: &Deployment,
    server: &Server,
    console: Arc<dyn Console>,
) -> Result<Inspection, Error> {
    inspect_as("{}", deployment, server, console).await
}

/// As [`inspect`], for a client that claims these capabilities. It serves none of them.
pub async fn inspect_as(
    capabilities: &'static str,
    deployment: &Deployment,
    server: &Server,
    console: Arc<dyn Console>,
) -> Result<Inspection, Error> {
    let quiet = Arc::new(Quiet { console, last_lines: Mutex::default() });
    let (ours, theirs) = Link::pair();
    let mut inspected = server.clone();
    inspected.is_inspected = true;
    Arc::make_mut(&mut inspected.policy).lists_notice = false;
    let (_updates, current) = watch::channel(Arc::new(inspected));
    let (done, stop) = oneshot::channel::<()>();
    let purpose = Purpose::inspection(deployment, quiet.clone());
    let (has_started, start) = oneshot::channel::<()>();
    let stop = async { drop(stop.await) };
    let guarded = guarding::guard(purpose, current, theirs, stop, || drop(has_started));
    let mut client = Client::new(ours, server);
    client.capabilities = capabilities;
    let listing = async move {
        let _stops_the_session = done;
        // An installation can take longer than a server has to answer.
        let _started_or_failed = start.await;
        client.list_everything().await.map(|revision| (revision, client.faults))
    };
    let (finished, listed) = tokio::join!(guarded, listing);
    let mut finished = finished?;
    let (revision, faults) = listed.map_err(|problem| {
        let problem = match &finished.ending {
            Ending::ServerGone { cause, .. } => cause.clone(),
            Ending::Asked => problem,
        };
        Error::server(server.name(), quiet.with_last_lines(problem))
    })?;
    let failed = Vec::from_iter(faults.into_iter().map(|(list, fault)| (Kind::from(list), fault)));
    for kind in Kind::ALL {
        // A list that failed is unknown, so nothing approved in it counts as withdrawn.
        if !finished.offer.listing.is_listed(kind) && failed.iter().all(|(it, _)| *it != kind) {
            finished.offer.listing.replace(kind, []);
        }
    }
    let auth = match server.endpoint() {
        Endpoint::Url(at) => Some(remote::posture(deployment, server, at, &*server.reach()?).await),
        _ => None,
    };
    Ok(Inspection {
        offer: finished.offer,
        failed,
        unreadable: finished.unreadable,
        revision,
        auth,
    })
}

/// Passes notices on, and keeps the server's last lines.
struct Quiet {
    console: Arc<dyn Console>,
    last_lines: Mutex<VecDeque<String>>,
}

impl Quiet {
    fn with_last_lines(&self, problem: String) -> String {
        let lines = self.last_lines.lock().unwrap_or_else(PoisonError::into_inner);
        let start = if lines.is_empty() { problem } else { format!("{problem}. Its last output:") };
        lines.iter().fold(start, |text, line| format!("{text}\n  | {line}"))
    }
}

impl Console for Quiet {
    fn notice(&self, server: &str, text: &dyn Display) {
        self.console.notice(server, text);
    }

    fn server_output(&self, _: &str, line: &[u8]) {
        let mut lines = self.last_lines.lock().unwrap_or_else(PoisonError::into_inner);
        lines.push_back(String::from_utf8_lossy(line.trim_ascii_end()).chars().take(400).collect());
        if lines.len() > 12 {
            lines.pop_front();
        }
    }
}
