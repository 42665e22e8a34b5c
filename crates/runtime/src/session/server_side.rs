//! A server, as the session loop sees it.

use std::pin::Pin;
use std::process::ExitStatus;

use toolbound_transport::{Context, Incoming, Link, Message, Sender};

/// Ends a server's processes or its session, within 3 s.
pub(crate) type Stopping = Pin<Box<dyn Future<Output = Option<ExitStatus>> + Send>>;

pub(crate) trait ServerSide {
    /// When it will have fewer than this many bytes left to read.
    fn room_below(&self, bytes: usize) -> Room;

    /// Its next message, once it has fewer than `backlog` bytes left to read. `None` if something
    /// else happened that is to be followed up. Cancel-safe.
    async fn recv(&mut self, backlog: usize) -> Option<Incoming>;

    /// Closes its input.
    fn close(&mut self);

    fn stop(&mut self) -> Stopping;
}

pub(crate) enum Room {
    Now,
    Below(Sender, usize),
    /// Not until the server has said something.
    Later,
}

impl Room {
    pub(crate) fn of<'a>(senders: impl IntoIterator<Item = &'a Sender>, bytes: usize) -> Self {
        let jammed = senders.into_iter().find(|sender| sender.queued() >= bytes);
        jammed.map_or(Self::Now, |sender| Self::Below(sender.clone(), bytes))
    }

    pub(crate) async fn wait(&self) {
        match self {
            Self::Now => {}
            Self::Below(sender, bytes) => sender.below(*bytes).await,
            Self::Later => std::future::pending().await,
        }
    }
}

/// A server behind one link.
pub(crate) struct Linked {
    link: Link,
    stopping: Option<Stopping>,
}

impl Linked {
    /// `stopping` is not polled until the server is to stop.
    pub(crate) fn new(
        link: Link,
        stopping: impl Future<Output = Option<ExitStatus>> + Send + 'static,
    ) -> Self {
        Self { link, stopping: Some(Box::pin(stopping)) }
    }

    /// A server at a URL, whose `session` ends once it has been told that its link is closed.
    pub(crate) fn remote(link: Link, session: impl Future + Send + 'static) -> Self {
        let sender = link.tx.clone();
        Self::new(link, async move {
            sender.close();
            session.await;
            None
        })
    }

    pub(crate) fn send(&self, message: Vec<u8>, context: Context) {
        let _shows_as_the_links_end = self.link.tx.send(Message::new(message, context));
    }
}

impl ServerSide for Linked {
    fn room_below(&self, bytes: usize) -> Room {
        Room::of([&self.link.tx], bytes)
    }

    async fn recv(&mut self, backlog: usize) -> Option<Incoming> {
        self.link.tx.below(backlog).await;
        Some(self.link.rx.recv().await)
    }

    fn close(&mut self) {
        self.link.tx.close();
    }

    fn stop(&mut self) -> Stopping {
        self.stopping.take().unwrap_or_else(|| Box::pin(async { None }))
    }
}
