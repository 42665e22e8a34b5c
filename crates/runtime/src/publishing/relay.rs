//! One host and one unmodified server, with the signed fields put in between them.

use std::borrow::Cow;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, MissedTickBehavior, timeout};
use toolbound_publisher::Output;
use toolbound_transport::{Context, DEFAULT_MESSAGE_BYTES, End, Incoming, Link, Message, Sender};
use toolbound_wire::{Id, code, compose};

use super::Publication;
use crate::Ending;

const TICK: Duration = Duration::from_millis(250);
/// After the host's input ends, how long its last requests may wait for a listing.
const LAST_LISTING: Duration = Duration::from_secs(10);
/// How long the server then has to answer them and end. Official clients start killing after 2 s.
const LAST_ANSWERS: Duration = Duration::from_millis(1500);
const LAST_WRITE: Duration = Duration::from_secs(2);
/// Past this many bytes unread by the server, its own messages wait too, since some lead to requests.
const BACKLOG: usize = 3 * DEFAULT_MESSAGE_BYTES;

/// How far the host is with leaving.
#[derive(Clone, Copy)]
enum Stage {
    Open,
    Listing(Instant),
    Answering(Instant),
}

/// Runs one session, until either link ends or `stop` completes.
pub async fn relay(
    publication: &Publication,
    mut host: Link,
    mut server: Link,
    stop: impl Future<Output = ()>,
) -> Ending {
    let mut session = publication.source().session();
    let outlet = Outlet { publication, host: &host.tx, server: &server.tx };
    let (mut stop, mut stage) = (pin!(stop), Stage::Open);
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let ending = loop {
        let from_host = async {
            host.tx.room().await;
            host.rx.recv_when_room(&server.tx).await
        };
        let from_server = async {
            server.tx.below(BACKLOG).await;
            server.rx.recv_when_room(&host.tx).await
        };
        tokio::select! {
            incoming = from_server => match incoming {
                Incoming::Message(message) => {
                    let (bytes, context) = message.into_parts();
                    outlet.deliver(session.from_server(&bytes, SystemTime::now()), &context);
                }
                Incoming::Oversized(ends) => {
                    publication.say(format_args!("dropped a message of {} bytes from the server", ends.size()));
                    // As the server's own error, so that whatever waits for this answer fails too.
                    if let Some(id) = Id::recover_response(ends.head(), ends.tail()) {
                        let error = too_large(Some(&id), code::INTERNAL_ERROR);
                        outlet.deliver(session.from_server(&error, SystemTime::now()), &Context::default());
                    }
                }
                Incoming::End(_) if matches!(stage, Stage::Answering(_)) => break Ending::Asked,
                Incoming::End(end) => break Ending::ServerGone { cause: cause(&end), status: None },
            },
            incoming = from_host, if matches!(stage, Stage::Open) => match incoming {
                Incoming::Message(message) => {
                    let (bytes, context) = message.into_parts();
                    publication.look_for_changes();
                    outlet.deliver(session.poll(SystemTime::now()), &Context::default());
                    match context.param_headers().and_then(|_| publication.mirrored().refusal(&bytes, &context)) {
                        Some(refusal) => drop(host.tx.send(Message::new(refusal.into_bytes(), context))),
                        None => outlet.deliver(session.from_host(&bytes, SystemTime::now()), &context),
                    }
                }
                Incoming::Oversized(ends) => {
                    let id = Id::recover(ends.head(), ends.tail());
                    let _gone = host.tx.send(too_large(id.as_ref(), code::INVALID_REQUEST));
                }
                Incoming::End(_) => stage = Stage::Listing(Instant::now() + LAST_LISTING),
            },
            _ = ticks.tick() => {
                publication.look_for_changes();
                outlet.deliver(session.poll(SystemTime::now()), &Context::default());
            }
            () = &mut stop => break Ending::Asked,
        }
        match stage {
            Stage::Listing(until) if !session.is_waiting() || Instant::now() >= until => {
                server.tx.close();
                stage = Stage::Answering(Instant::now() + LAST_ANSWERS);
            }
            Stage::Answering(until) if Instant::now() >= until => break Ending::Asked,
            _ => {}
        }
    };
    let _a_host_that_does_not_read = timeout(LAST_WRITE, host.tx.flush()).await;
    ending
}

struct Outlet<'a> {
    publication: &'a Publication,
    host: &'a Sender,
    server: &'a Sender,
}

impl Outlet<'_> {
    /// `context` came with the input, and goes on with whatever passes unchanged.
    fn deliver(&self, outputs: Vec<Output<'_>>, context: &Context) {
        for output in outputs {
            let (to, bytes) = match output {
                Output::ToHost(bytes) => (self.host, bytes),
                Output::ToServer(bytes) => (self.server, bytes),
                Output::Notice(notice) => {
                    self.publication.hear(&notice);
                    continue;
                }
            };
            // A peer that has gone shows as the end of its link.
            let _gone = to.send(match bytes {
                Cow::Borrowed(bytes) => Message::new(bytes.to_vec(), context.clone()),
                Cow::Owned(bytes) => bytes.into(),
            });
        }
    }
}

fn too_large(id: Option<&Id>, rpc_code: i64) -> Vec<u8> {
    let why = format!("a message is past the limit of {DEFAULT_MESSAGE_BYTES} bytes");
    compose::failure(id, rpc_code, "serve.too-large", &why).into_bytes()
}

fn cause(end: &End) -> String {
    match end {
        End::SessionExpired => "the server's session has expired; connect again".to_owned(),
        End::Failed(cause) => format!("the connection to the server failed: {cause}"),
        _ => "the server closed its output".to_owned(),
    }
}
