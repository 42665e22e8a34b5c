//! A session with a publisher in it, which puts the signed fields in.

use std::borrow::Cow;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use toolbound_publisher::{Output, Session};
use toolbound_transport::{Context, DEFAULT_MESSAGE_BYTES, Link, Message, Oversized, Sender};
use toolbound_wire::{Id, code, compose};

use super::publication::Publication;
use crate::session::server_side::Linked;
use crate::session::{self, Ending, Relay, control};

const TICK: Duration = Duration::from_millis(250);

/// Fronts a server for one host, until either leaves or `stop` completes.
pub(super) async fn publish(
    publication: Publication,
    host: Link,
    server: Linked,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Ending {
    let (session, (_, controls)) = (publication.source().session(), control::channel(TICK, stop));
    let mut relay = Publishing { publication, session, host: host.tx.clone(), server };
    session::run(&mut relay, host, controls, DEFAULT_MESSAGE_BYTES).await
}

struct Publishing {
    publication: Publication,
    session: Session,
    host: Sender,
    server: Linked,
}

impl Publishing {
    /// `context` came with the input, and goes on with whatever passes unchanged.
    fn deliver(&self, outputs: Vec<Output<'_>>, context: &Context) {
        let parts = |bytes: Cow<'_, [u8]>| match bytes {
            Cow::Borrowed(bytes) => (bytes.to_vec(), context.clone()),
            Cow::Owned(bytes) => (bytes, Context::default()),
        };
        for output in outputs {
            match output {
                Output::ToHost(bytes) => self.tell_host(parts(bytes)),
                Output::ToServer(bytes) => {
                    let (bytes, context) = parts(bytes);
                    self.server.send(bytes, context);
                }
                Output::Notice(notice) => self.publication.hear(&notice),
            }
        }
    }

    fn tell_host(&self, (bytes, context): (Vec<u8>, Context)) {
        let _shows_as_the_links_end = self.host.send(Message::new(bytes, context));
    }
}

impl Relay for Publishing {
    type Server = Linked;
    type News = Infallible;

    fn server(&mut self) -> &mut Linked {
        &mut self.server
    }

    fn take_from_host(&mut self, message: Message) {
        self.tick();
        let (bytes, context) = message.into_parts();
        let mirrored = context.param_headers().map(|_| self.publication.mirrored());
        if let Some(refusal) = mirrored.and_then(|mirrored| mirrored.refusal(&bytes, &context)) {
            return self.tell_host((refusal.into(), context));
        }
        let outputs = self.session.from_host(&bytes, SystemTime::now());
        self.deliver(outputs, &context);
    }

    fn take_from_server(&mut self, message: Message) {
        let (bytes, context) = message.into_parts();
        let outputs = self.session.from_server(&bytes, SystemTime::now());
        self.deliver(outputs, &context);
    }

    fn oversized_from_host(&mut self, ends: &Oversized) {
        let id = Id::recover(ends.head(), ends.tail());
        self.tell_host((too_large(id.as_ref(), code::INVALID_REQUEST), Context::default()));
    }

    fn oversized_from_server(&mut self, ends: &Oversized) {
        let size = ends.size();
        self.publication.say(format_args!("dropped a message of {size} bytes from the server"));
        // As the server's own error, so that whatever waits for this answer fails too.
        if let Some(id) = Id::recover_response(ends.head(), ends.tail()) {
            self.take_from_server(too_large(Some(&id), code::INTERNAL_ERROR).into());
        }
    }

    fn tick(&mut self) {
        self.publication.look_for_changes();
        let outputs = self.session.poll(SystemTime::now());
        self.deliver(outputs, &Context::default());
    }

    fn hear(&mut self, news: Infallible) {
        match news {}
    }

    fn is_busy(&self) -> bool {
        self.session.is_waiting()
    }

    /// What merely passes through is not counted, so the server gets its time to end.
    fn awaits_answers(&self) -> bool {
        true
    }
}

fn too_large(id: Option<&Id>, rpc_code: i64) -> Vec<u8> {
    let why = format!("a message is past the limit of {DEFAULT_MESSAGE_BYTES} bytes");
    compose::failure(id, rpc_code, "serve.too-large", &why).into_bytes()
}
