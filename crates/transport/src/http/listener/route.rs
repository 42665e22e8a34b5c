//! From an HTTP request to whatever answers it.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{ACCEPT, ALLOW, CONTENT_ENCODING};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method};
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;
use toolbound_wire::code::PARSE_ERROR;
use toolbound_wire::meta::PROTOCOL_VERSION as META_VERSION;

use super::post::{Caller, Post};
use super::principal::Principal;
use super::refusal::Refusal;
use super::reply::{Response, empty, refused, whole};
use super::shared::Shared;
use super::socket::Placement;
use super::{Auth, access, legacy, stateless};
use crate::http::routing::{Messages, Unreadable};
use crate::http::{ACCEPT_BOTH, EVENT_STREAM, JSON, has_content_type, is_media_type};
use crate::lock;

pub(super) async fn respond(
    shared: &Arc<Shared>,
    placement: &Placement,
    head: Parts,
    body: Incoming,
) -> Response {
    let response = route(shared, placement, &head, body).await;
    let response = response.unwrap_or_else(refused);
    shared.counters.count_response(response.status().as_u16());
    response
}

async fn route(
    shared: &Arc<Shared>,
    placement: &Placement,
    head: &Parts,
    body: Incoming,
) -> Result<Response, Refusal> {
    let headers = &head.headers;
    access::check(&shared.config, headers)?;
    let path = head.uri.path();
    if path.trim_end_matches('/') != shared.config.path.trim_end_matches('/') {
        return Box::pin(other_path(shared, &head.method, path, headers)).await;
    }
    if placement.is_spare {
        return Err(Refusal::busy(
            "listener.too-many-connections",
            "too many connections are open",
        ));
    }
    let caller = Caller::read(authenticate(shared, headers).await?, headers)?;
    placement.ask_to_move();
    let in_session = !caller.is_stateless() && caller.session.is_some();
    match head.method {
        Method::POST => post(shared, headers, caller, body).await,
        Method::GET if in_session => {
            require_accept(headers, &[EVENT_STREAM])?;
            legacy::get(shared, headers, caller)
        }
        Method::DELETE if in_session => legacy::delete(shared, caller),
        _ => Err(not_allowed("POST")),
    }
}

async fn authenticate(shared: &Shared, headers: &HeaderMap) -> Result<Option<Principal>, Refusal> {
    match &shared.config.auth {
        // Boxed, so that the state of a key fetch is not part of every request.
        Auth::Bearer(bearer) => Box::pin(bearer.principal(headers)).await.map(Some),
        Auth::LoopbackOnly | Auth::NoAuth => Ok(None),
    }
}

async fn other_path(
    shared: &Shared,
    method: &Method,
    path: &str,
    headers: &HeaderMap,
) -> Result<Response, Refusal> {
    let published = lock(&shared.documents).get(path).cloned();
    let response = match (path, published, &shared.config.auth) {
        (_, Some(document), _) => whole(200, JSON, document),
        ("/healthz", ..) if shared.is_serving() => whole(200, "text/plain", "ok\n"),
        ("/healthz", ..) => whole(503, "text/plain", "draining\n"),
        ("/metrics", ..) => {
            if !shared.config.public_metrics {
                authenticate(shared, headers).await?;
            }
            whole(200, "text/plain; version=0.0.4; charset=utf-8", shared.metrics_page())
        }
        (_, _, Auth::Bearer(bearer)) if path == bearer.metadata_url().path() => {
            whole(200, JSON, bearer.metadata().to_json())
        }
        _ => {
            let message = format!("nothing is here; the MCP endpoint is {}", shared.config.path);
            return Err(Refusal::new(404, "listener.not-found", message));
        }
    };
    matches!(*method, Method::GET | Method::HEAD)
        .then_some(response)
        .ok_or_else(|| not_allowed("GET, HEAD"))
}

fn not_allowed(allowed: &str) -> Refusal {
    let message = format!("only {allowed} is allowed here");
    Refusal::new(405, "listener.method-not-allowed", message).with_header(ALLOW, allowed)
}

fn require_accept(headers: &HeaderMap, needed: &[&str]) -> Result<(), Refusal> {
    let accepts = |wanted: &&str| {
        let offered = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let family = if *wanted == JSON { "application/*" } else { "text/*" };
        (offered.flat_map(|value| value.split(',')))
            .any(|range| [wanted, "*/*", family].iter().any(|name| is_media_type(range, name)))
    };
    if headers.get(ACCEPT).is_none_or(|usual| usual == ACCEPT_BOTH) || needed.iter().all(accepts) {
        return Ok(());
    }
    let message = format!("Accept must allow {}", needed.join(" and "));
    Err(Refusal::new(406, "listener.not-acceptable", message))
}

async fn post(
    shared: &Arc<Shared>,
    headers: &HeaderMap,
    caller: Caller<'_>,
    body: Incoming,
) -> Result<Response, Refusal> {
    require_accept(headers, &[JSON, EVENT_STREAM])?;
    // A web page cannot send this type to another origin unasked.
    if !has_content_type(headers, JSON) || headers.contains_key(CONTENT_ENCODING) {
        let message = "the body must be uncompressed application/json";
        return Err(Refusal::new(415, "listener.unsupported-media-type", message));
    }
    // The body and its share of the buffer are given up before the wait for an answer.
    let waiting = {
        let too_slow = |_| Refusal::new(408, "listener.slow-client", "the body came too slowly");
        let read = timeout(shared.config.limits.body_time, read_body(shared, body)).await;
        let (text, _share) = read.map_err(too_slow)??;
        let body = Messages::read(&text).map_err(|cause| {
            let refusal = Refusal::new(400, "http.bad-message", format!("the body {cause}"));
            if matches!(cause, Unreadable::Json(_)) {
                refusal.with_code(PARSE_ERROR)
            } else {
                refusal
            }
        })?;
        let post = Post { shared, headers, caller, text: &text, body: &body };
        // A body that names its revision is stateless, and must not get round the header checks.
        let sent = if post.caller.is_stateless() || names_revision(&body) {
            stateless::post(post).await
        } else {
            legacy::post(post).await
        };
        sent.map_err(|refusal| refusal.with_id(body.single().and_then(|it| it.request_id())))?
    };
    let Some(waiting) = waiting else { return Ok(empty(202)) };
    Ok(waiting.answer().await)
}

fn names_revision(body: &Messages<'_>) -> bool {
    body.messages.iter().any(|message| message.meta(META_VERSION).is_some())
}

async fn read_body(
    shared: &Shared,
    mut body: Incoming,
) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
    let limit = shared.config.limits.message_bytes;
    let too_large =
        || Refusal::new(413, "listener.too-large", format!("a body may have {limit} bytes"));
    let take = |bytes: usize| {
        let share = u32::try_from(bytes).ok().and_then(|n| shared.buffer.try_acquire_many(n).ok());
        share.ok_or_else(|| Refusal::busy("listener.busy", "too many large requests are under way"))
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut text, mut share) = (Vec::new(), take(0)?);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::new(400, "http.broken", "the body broke off"))?;
        let data = frame.into_data().unwrap_or_default();
        if text.len() + data.len() > limit {
            return Err(too_large());
        }
        share.merge(take(data.len())?);
        text.extend_from_slice(&data);
    }
    Ok((text, share))
}
