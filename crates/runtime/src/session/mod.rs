//! The one loop that moves messages between a host and a server, whatever stands between them.

pub(crate) mod control;
pub(crate) mod server_side;

use std::process::ExitStatus;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use toolbound_transport::{End, Incoming, Link, Message, Oversized};

use self::control::{Control, Controls};
use self::server_side::ServerSide;

/// How far the host may write ahead of a server that is not reading.
const READ_AHEAD: usize = 16 << 20;
/// After the host's input ends, how long its last requests may wait for a listing.
const LAST_LISTING: Duration = Duration::from_secs(10);
/// How long the server then has to answer them. Official clients start killing after 2 s.
const LAST_ANSWERS: Duration = Duration::from_millis(1500);
const LAST_WRITE: Duration = Duration::from_secs(2);

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The host left, or the guard was told to stop.
    Asked,
    /// The server ended first.
    #[non_exhaustive]
    ServerGone {
        /// What happened, in words.
        cause: String,
        /// How its process ended, if it was one.
        status: Option<ExitStatus>,
    },
}

impl Ending {
    /// What went wrong, unless the session ran and was asked to end.
    pub(crate) fn fault(outcome: &Result<Self, impl ToString>) -> Option<String> {
        match outcome {
            Ok(Self::Asked) => None,
            Ok(Self::ServerGone { cause, .. }) => Some(cause.clone()),
            Err(error) => Some(error.to_string()),
        }
    }
}

/// What stands between the host and the server: a guard, a publisher, or in a trial nothing.
/// It sends for itself, and never waits.
pub(crate) trait Relay {
    type Server: ServerSide;
    /// What reaches it beside messages.
    type News;

    fn server(&mut self) -> &mut Self::Server;
    fn take_from_host(&mut self, message: Message);
    fn take_from_server(&mut self, message: Message);
    fn oversized_from_host(&mut self, ends: &Oversized);
    fn oversized_from_server(&mut self, ends: &Oversized);
    fn tick(&mut self);
    fn hear(&mut self, news: Self::News);

    /// Deals with what the last step left to do. `Some` if the server cannot go on.
    fn follow_up(&mut self) -> Option<End> {
        None
    }

    /// Whether it still has something to ask the server on the host's behalf.
    fn is_busy(&self) -> bool;

    /// Whether the host may still be waiting for an answer.
    fn awaits_answers(&self) -> bool;

    /// The server will answer nothing more.
    fn server_closed(&mut self, _reason: &'static str, _cause: &str) {}
}

/// How far the host is with leaving.
#[derive(Clone, Copy)]
enum Stage {
    Open,
    Listing(Instant),
    Answering(Instant),
}

/// Runs until either side ends or `controls` says to stop, then stops the server.
pub(crate) async fn run<R: Relay>(
    relay: &mut R,
    mut host: Link,
    mut controls: Controls<R::News>,
    largest_message: usize,
) -> Ending {
    let mut stage = Stage::Open;
    let end = loop {
        let room = relay.server().room_below(READ_AHEAD);
        let from_host = async {
            // A host may finish writing before it reads, so one unread result must not stop this side.
            host.tx.below(largest_message + READ_AHEAD).await;
            room.wait().await;
            host.rx.recv().await
        };
        let from_server = async {
            host.tx.room().await;
            // Some of the server's messages need replies, so it too waits if it never reads.
            relay.server().recv(largest_message.saturating_mul(3) + READ_AHEAD).await
        };
        tokio::select! {
            incoming = from_server => match incoming {
                Some(Incoming::Message(message)) => relay.take_from_server(message),
                Some(Incoming::Oversized(ends)) => relay.oversized_from_server(&ends),
                Some(Incoming::End(end)) => break Some(end),
                None => {}
            },
            incoming = from_host, if matches!(stage, Stage::Open) => match incoming {
                Incoming::Message(message) => relay.take_from_host(message),
                Incoming::Oversized(ends) => relay.oversized_from_host(&ends),
                Incoming::End(_) => stage = Stage::Listing(Instant::now() + LAST_LISTING),
            },
            control = controls.recv() => match control {
                Some(Control::Tick) => relay.tick(),
                Some(Control::News(news)) => relay.hear(news),
                Some(Control::Stop) | None => break None,
            },
        }
        if let Some(end) = relay.follow_up() {
            break Some(end);
        }
        if let Stage::Listing(until) = stage
            && (!relay.is_busy() || Instant::now() >= until)
        {
            relay.server().close();
            stage = Stage::Answering(Instant::now() + LAST_ANSWERS);
        }
        if let Stage::Answering(until) = stage
            && (!relay.awaits_answers() || Instant::now() >= until)
        {
            break None;
        }
    };
    // A server whose input was closed is meant to end.
    let end = end.filter(|_| !matches!(stage, Stage::Answering(_)));
    let cause = match &end {
        None => "the guard is shutting down".to_owned(),
        Some(End::SessionExpired) => "the server's session has expired; connect again".to_owned(),
        Some(End::Failed(cause)) => format!("the connection to the server failed: {cause}"),
        Some(_) => "the server closed its output".to_owned(),
    };
    relay.server_closed(end.as_ref().map_or("guard.stopping", End::code), &cause);
    let (status, _) = tokio::join!(relay.server().stop(), timeout(LAST_WRITE, host.tx.flush()));
    end.map_or(Ending::Asked, |_| Ending::ServerGone {
        cause: status.map_or(cause, |status| format!("the server ended ({status})")),
        status,
    })
}
