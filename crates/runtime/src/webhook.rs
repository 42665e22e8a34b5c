//! Announcing a call that waits for an approver. Nothing waits for this.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::sync::Semaphore;
use toolbound_config::Webhook;
use toolbound_deployment::config::Server;
use toolbound_deployment::remote::{explained, new_fetcher, open_network};
use toolbound_deployment::{SharedTerms, described};
use toolbound_jcs::Digest;
use toolbound_seals::PendingRequest;

use crate::purpose::Purpose;

/// The pause before each try.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5)];

/// A receiver that hangs holds this many connections at most. The rest wait their turn.
static SENDING: Semaphore = Semaphore::const_new(8);
/// As many as can wait for an approver.
static QUEUED: Semaphore = Semaphore::const_new(PendingRequest::MAX_IN_STORE as usize);

pub(crate) fn announce(purpose: &Purpose, server: &Arc<Server>, request: Digest) {
    let Some(webhook) = server.webhook.clone() else { return };
    let (purpose, server, place) = (purpose.clone(), Arc::clone(server), QUEUED.try_acquire());
    tokio::spawn(async move {
        let sent = match place {
            Ok(_held) => deliver(&purpose, &server, &webhook, request).await,
            Err(_) => Err("too many announcements are waiting".to_owned()),
        };
        if let Err(cause) = sent {
            let text = format!("the webhook was not told of request {request}: {cause}");
            purpose.console.notice(server.name(), &text);
            purpose.log("webhook", &json!({ "pending": request.to_string(), "fault": cause }));
        }
    });
}

async fn deliver(
    purpose: &Purpose,
    server: &Arc<Server>,
    webhook: &Webhook,
    id: Digest,
) -> Result<(), String> {
    let turn = SENDING.acquire().await;
    let (deployment, settings) = (Arc::clone(&purpose.deployment), Arc::clone(server));
    let read = tokio::task::spawn_blocking(move || {
        let all = PendingRequest::all(&mut SharedTerms(deployment.shared()), SystemTime::now());
        let request = all.map_err(|it| it.to_string())?.into_iter().find(|it| it.id() == id);
        let network = open_network(&settings.network).map_err(|it| it.to_string())?;
        Ok::<_, String>((request, new_fetcher(&settings.network, &network)))
    });
    // With none, it has been answered already.
    let (Some(request), fetcher) = read.await.map_err(|it| it.to_string())?? else { return Ok(()) };
    drop(turn);

    let mut body = described(&request, server.name(), webhook.has_arguments);
    // Chat services show `text` and read markup in it, so it has only the operator's words.
    let text = format!("A call to {} waits for approval, as request {id}", server.name());
    let more = [("event", "approval-requested"), ("text", &text)];
    body.as_object_mut()
        .into_iter()
        .for_each(|it| it.extend(more.map(|(k, v)| (k.into(), v.into()))));
    let (fetcher, body) = (fetcher.allow_origin(&webhook.url), body.to_string());
    let mut outcome = Ok(());
    for pause in PAUSES {
        tokio::time::sleep(pause).await;
        let _turn = SENDING.acquire().await;
        outcome = fetcher
            .deliver(&webhook.url, "application/json", &webhook.headers, body.clone().into())
            .await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome.map_err(|error| explained(&error))
}
