//! The two halves of a link, whatever is behind them.

use std::future::poll_fn;
use std::sync::Arc;
use std::{fmt, io};

use toolbound_os::Handle;

use crate::channel::Channel;
use crate::stdio::{Fd, LineReader, LineWriter};
use crate::{Closed, End, Incoming, Message};

/// The default limit on one message: 64 MiB.
pub const DEFAULT_MESSAGE_BYTES: usize = 64 << 20;

/// A sender with this many bytes queued has no room: 1 MiB.
pub const HIGH_WATER: usize = 1 << 20;

/// A two-way connection that carries whole messages. Its halves borrow separately.
///
/// Links over descriptors must be made and used inside a tokio runtime.
#[derive(Debug)]
pub struct Link {
    /// Messages from the peer.
    pub rx: Receiver,
    /// Messages to the peer.
    pub tx: Sender,
}

impl Link {
    /// Two links joined in memory. Contexts pass through, and no message is oversized.
    pub fn pair() -> (Self, Self) {
        let (left_tx, right_rx) = channel();
        let (right_tx, left_rx) = channel();
        (Self { rx: left_rx, tx: left_tx }, Self { rx: right_rx, tx: right_tx })
    }

    /// A link over this process's stdin and stdout, one message a line.
    ///
    /// Pipes, sockets, files and terminals all work. Where a descriptor's flags have to change,
    /// dropping the link restores them. Call [`Sender::flush`] before exiting.
    pub fn stdio(message_bytes: usize) -> io::Result<Self> {
        Self::over(Fd::stdin()?, Fd::stdout()?, message_bytes)
    }

    /// A link that reads lines from `read` and writes lines to `write`.
    pub fn from_fds(read: Handle, write: Handle, message_bytes: usize) -> io::Result<Self> {
        Self::over(Fd::reader(read)?, Fd::writer(write)?, message_bytes)
    }

    fn over(read: Fd, write: Fd, message_bytes: usize) -> io::Result<Self> {
        Ok(Self {
            rx: Receiver(Source::Lines(Box::new(LineReader::new(read, message_bytes)?))),
            tx: Sender(Arc::new(Sink::Lines(LineWriter::new(write)?))),
        })
    }
}

pub(crate) fn channel() -> (Sender, Receiver) {
    let channel = Arc::new(Channel::default());
    (Sender(Arc::new(Sink::Channel(channel.clone()))), Receiver(Source::Channel(channel)))
}

/// The receiving half of a [`Link`].
pub struct Receiver(Source);

enum Source {
    Lines(Box<LineReader>),
    Channel(Arc<Channel>),
}

impl Receiver {
    /// The next message, or the end. Cancel-safe: dropping the future loses nothing.
    pub async fn recv(&mut self) -> Incoming {
        // A peer that always has more must not starve the tasks that drain the queues.
        tokio::task::coop::consume_budget().await;
        match &mut self.0 {
            Source::Lines(reader) => reader.next().await,
            Source::Channel(channel) => poll_fn(|cx| channel.poll_pop(cx)).await,
        }
    }

    /// Waits for room in `onward`, then receives. Cancel-safe.
    pub async fn recv_when_room(&mut self, onward: &Sender) -> Incoming {
        onward.room().await;
        self.recv().await
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        if let Source::Channel(channel) = &self.0 {
            channel.abandon();
        }
    }
}

/// The sending half of a [`Link`]. Dropping the last clone is [`close`](Self::close).
#[derive(Clone)]
pub struct Sender(Arc<Sink>);

enum Sink {
    Lines(Arc<LineWriter>),
    Channel(Arc<Channel>),
    #[cfg(feature = "http")]
    Clients(Box<dyn Dispatch>),
}

/// The far end of a sender that queues nothing, because whoever sends does the routing.
#[cfg(feature = "http")]
pub(crate) trait Dispatch: Send + Sync {
    fn send(&self, message: Message) -> Result<(), Closed>;

    /// Whether this many bytes were sent since it last said so.
    fn take_burst(&self, bytes: usize) -> bool;

    fn close(&self);
}

impl Sender {
    /// Writes or queues a message, and never waits. The queue drains by itself.
    ///
    /// Line and event-stream framing turn any raw CR or LF into a space, so that one message can
    /// never be read as two.
    pub fn send(&self, message: impl Into<Message>) -> Result<(), Closed> {
        match &*self.0 {
            Sink::Lines(writer) => writer.send(message.into().into_parts().0),
            Sink::Channel(channel) => channel.push(message.into()),
            #[cfg(feature = "http")]
            Sink::Clients(clients) => clients.send(message.into()),
        }
    }

    /// Bytes that the peer has yet to take. Zero once the peer has gone.
    pub fn queued(&self) -> usize {
        match &*self.0 {
            Sink::Lines(writer) => writer.queued(),
            Sink::Channel(channel) => channel.queued(),
            #[cfg(feature = "http")]
            Sink::Clients(_) => 0,
        }
    }

    /// Whether fewer than [`HIGH_WATER`] bytes are queued.
    pub fn has_room(&self) -> bool {
        self.queued() < HIGH_WATER
    }

    /// Waits until [`has_room`](Self::has_room). Cancel-safe.
    pub async fn room(&self) {
        self.below(HIGH_WATER).await;
    }

    /// Waits until nothing is queued. Cancel-safe.
    pub async fn flush(&self) {
        self.below(1).await;
    }

    /// Waits until fewer than `bytes` are queued. Cancel-safe.
    pub async fn below(&self, bytes: usize) {
        let drained = match &*self.0 {
            Sink::Lines(writer) => &writer.drained,
            Sink::Channel(channel) => &channel.drained,
            #[cfg(feature = "http")]
            Sink::Clients(clients) => {
                // A client must not be cut off as slow when its connection never had a turn.
                if clients.take_burst(bytes) {
                    tokio::task::yield_now().await;
                }
                return;
            }
        };
        while self.queued() >= bytes {
            // Made before the second look, so that a wake-up in between is not lost.
            let notified = drained.notified();
            if self.queued() >= bytes {
                notified.await;
            }
        }
    }

    /// Refuses further messages. The peer gets what is queued, then the end.
    pub fn close(&self) {
        self.0.end(End::Closed);
    }

    #[cfg(feature = "http")]
    pub(crate) fn to_clients(clients: impl Dispatch + 'static) -> Self {
        Self(Arc::new(Sink::Clients(Box::new(clients))))
    }

    #[cfg(feature = "http")]
    pub(crate) fn end(&self, end: End) {
        self.0.end(end);
    }

    pub(crate) fn downgrade(&self) -> impl Fn() -> Option<Self> + Send + Sync + use<> {
        let weak = Arc::downgrade(&self.0);
        move || weak.upgrade().map(Self)
    }
}

impl Sink {
    fn end(&self, end: End) {
        match self {
            Self::Lines(writer) => writer.close(),
            Self::Channel(channel) => channel.end(end),
            #[cfg(feature = "http")]
            Self::Clients(clients) => clients.close(),
        }
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.end(End::Closed);
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("queued", &self.queued()).finish()
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}
