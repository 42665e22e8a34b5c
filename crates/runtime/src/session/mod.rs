//! One host, one server and the guard between them, in one task.

mod wiring;

use std::pin::pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, timeout};
use toolbound_declarations::SignedAttestation;
use toolbound_guard::Guard;
use toolbound_regate::{Discovered, Offer, ServerLock};
use toolbound_transport::{End, Incoming, Link, Receiver, Sender};
use toolbound_wire::Id;

use self::wiring::Wiring;
use crate::config::Server;
use crate::journal::Journal;
use crate::{Console, Deployment, Error, keys, upstream};

/// How far the host may write ahead of a server that is not reading.
const READ_AHEAD: usize = 16 << 20;
const TICK: Duration = Duration::from_millis(500);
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

/// What reaches a session beside messages.
pub(crate) enum Control {
    Tick,
    Changed(Arc<Server>),
    /// An unconfined server showed a trusted signature, and this baseline records it.
    Signed(Box<ServerLock>),
    Discovered(Id, Vec<Discovered>, Vec<SignedAttestation>),
    /// What the server declares, or who vouches for it, may have changed.
    Refresh,
    Stop,
}

/// What a session and its upstream work with.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub(crate) deployment: Arc<Deployment>,
    pub(crate) console: Arc<dyn Console>,
    /// `None` in an inspection, which leaves no trace.
    pub(crate) journal: Option<Arc<Journal>>,
    pub(crate) control: mpsc::UnboundedSender<Control>,
}

impl Surroundings {
    /// Logs an event that stands whether or not the log takes it.
    pub(crate) fn log(&self, event: &str, fields: &Value) {
        if let Some(journal) = &self.journal {
            let _stands_unrecorded = journal.event(event, fields, SystemTime::now());
        }
    }
}

pub(crate) struct Finished {
    pub(crate) ending: Ending,
    pub(crate) offer: Offer,
    pub(crate) unreadable: usize,
}

pub(crate) async fn run(
    deployment: Arc<Deployment>,
    console: Arc<dyn Console>,
    journal: Option<Arc<Journal>>,
    mut current: watch::Receiver<Arc<Server>>,
    host: Link,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<Finished, Error> {
    let server = Arc::clone(&current.borrow_and_update());
    let (control, controls) = mpsc::unbounded_channel();
    let around = Surroundings { deployment, console, journal, control: control.clone() };
    // One channel carries all that is rare, so that a message's path polls little else.
    tokio::spawn(send_controls(control, current, stop));

    let upstream = upstream::connect(&around, &server).await?;
    let ends = Ends {
        host_rx: host.rx,
        host_tx: host.tx.clone(),
        server_rx: upstream.link.rx,
        server_tx: upstream.link.tx.clone(),
    };
    let largest_message = server.policy().limits.message_bytes;
    let policy = Arc::clone(&server.policy);
    let wiring = Wiring::new(around, server, host.tx, upstream.link.tx, upstream.attendant);
    let mut session = Session {
        guard: Guard::new(policy, keys::random()?, wiring),
        ends,
        controls,
        largest_message,
    };
    let end = session.relay().await;
    Ok(session.finish(end).await)
}

async fn send_controls(
    control: mpsc::UnboundedSender<Control>,
    mut current: watch::Receiver<Arc<Server>>,
    stop: impl Future<Output = ()>,
) {
    let mut stop = pin!(stop);
    let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let next = tokio::select! {
            () = &mut stop => Control::Stop,
            Ok(()) = current.changed() => Control::Changed(Arc::clone(&current.borrow_and_update())),
            _ = ticks.tick() => Control::Tick,
        };
        let is_last = matches!(next, Control::Stop);
        if control.send(next).is_err() || is_last {
            return;
        }
    }
}

struct Ends {
    host_rx: Receiver,
    host_tx: Sender,
    server_rx: Receiver,
    server_tx: Sender,
}

struct Session {
    guard: Guard<Wiring>,
    ends: Ends,
    controls: mpsc::UnboundedReceiver<Control>,
    largest_message: usize,
}

/// How far the host is with leaving.
#[derive(Clone, Copy)]
enum Stage {
    Open,
    Listing(Instant),
    Answering(Instant),
}

/// Takes on a server's new settings, and moves to the upstream that they call for.
fn adopt(
    guard: &mut Guard<Wiring>,
    server: Arc<Server>,
    stage: Stage,
    (server_rx, server_tx): (&mut Receiver, &mut Sender),
) {
    let policy = Arc::clone(&server.policy);
    guard.outlet_mut().set_server(server);
    let unanswered = guard.unanswered();
    let successor =
        matches!(stage, Stage::Open).then(|| guard.outlet_mut().succeed(unanswered)).flatten();
    guard.set_policy(policy, SystemTime::now());
    if let Some(link) = successor {
        (*server_rx, *server_tx) = (link.rx, link.tx);
        guard.refresh(SystemTime::now());
    }
}

impl Session {
    /// Runs until the server's link ends, with `Some`, or until the session is no longer wanted.
    async fn relay(&mut self) -> Option<End> {
        let Ends { host_rx, host_tx, server_rx, server_tx } = &mut self.ends;
        let mut stage = Stage::Open;
        loop {
            let from_host = async {
                // A host may finish writing before it reads, so one unread result must not stop this side.
                host_tx.below(self.largest_message + READ_AHEAD).await;
                server_tx.below(READ_AHEAD).await;
                host_rx.recv().await
            };
            let from_server = async {
                // Some of the server's messages need replies, so it too waits if it never reads.
                server_tx.below(self.largest_message.saturating_mul(3) + READ_AHEAD).await;
                server_rx.recv_when_room(host_tx).await
            };
            tokio::select! {
                incoming = from_server => match incoming {
                    Incoming::Message(message) => {
                        let (bytes, context) = message.into_parts();
                        self.guard.from_server(bytes, context, SystemTime::now());
                    }
                    Incoming::Oversized(ends) => self.guard.oversized_from_server(ends.head(), ends.tail(), SystemTime::now()),
                    Incoming::End(end) => return (!matches!(stage, Stage::Answering(_))).then_some(end),
                },
                incoming = from_host, if matches!(stage, Stage::Open) => match incoming {
                    Incoming::Message(message) => {
                        let (bytes, context) = message.into_parts();
                        self.guard.from_host(bytes, context, SystemTime::now());
                    }
                    Incoming::Oversized(ends) => self.guard.oversized_from_host(ends.head(), ends.tail(), SystemTime::now()),
                    Incoming::End(_) => stage = Stage::Listing(Instant::now() + LAST_LISTING),
                },
                control = self.controls.recv() => match control {
                    Some(Control::Tick) => self.guard.tick(SystemTime::now()),
                    Some(Control::Changed(server)) => adopt(&mut self.guard, server, stage, (server_rx, server_tx)),
                    Some(Control::Signed(baseline)) => {
                        let server = self.guard.outlet_mut().server_with(*baseline);
                        adopt(&mut self.guard, server, stage, (server_rx, server_tx));
                    }
                    Some(Control::Discovered(ticket, keys, attestations)) => {
                        self.guard.discovered(&ticket, keys, attestations, SystemTime::now());
                    }
                    Some(Control::Refresh) => self.guard.refresh(SystemTime::now()),
                    Some(Control::Stop) | None => return None,
                },
            }
            if let Stage::Listing(until) = stage
                && (!self.guard.is_busy() || Instant::now() >= until)
            {
                server_tx.close();
                stage = Stage::Answering(Instant::now() + LAST_ANSWERS);
            }
            if let Stage::Answering(until) = stage
                && (!self.guard.awaits_answers() || Instant::now() >= until)
            {
                return None;
            }
        }
    }

    async fn finish(mut self, end: Option<End>) -> Finished {
        let cause = match &end {
            None => "the guard is shutting down".to_owned(),
            Some(End::SessionExpired) => {
                "the server's session has expired; connect again".to_owned()
            }
            Some(End::Failed(cause)) => format!("the connection to the server failed: {cause}"),
            Some(_) => "the server closed its output".to_owned(),
        };
        self.guard.server_closed(
            end.as_ref().map_or("guard.stopping", End::code),
            &cause,
            SystemTime::now(),
        );
        let stopping = self.guard.outlet_mut().stop();
        let (status, _) = tokio::join!(stopping, timeout(LAST_WRITE, self.ends.host_tx.flush()));
        let ending = end.map_or(Ending::Asked, |_| Ending::ServerGone {
            cause: status.map_or(cause, |status| format!("the server ended ({status})")),
            status,
        });
        Finished { ending, offer: self.guard.offer().clone(), unreadable: self.guard.unreadable() }
    }
}
