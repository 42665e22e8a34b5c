//! Reaching a guard's server. Each transport is one file here that gives a [`Linked`].

mod denials;
mod http;
mod launcher;
mod processes;

use std::sync::Arc;

use tokio::sync::watch;
use toolbound_deployment::config::{Endpoint, Server};
use toolbound_guard::{ClearedCall, Closure, Screening};
use toolbound_transport::{Context, Incoming};
use toolbound_wire::{Frame, Id, Message, Parser};

use self::processes::Processes;
pub(crate) use self::processes::Report;
use crate::Error;
use crate::purpose::Purpose;
use crate::session::server_side::{Linked, Room, ServerSide, Stopping};

pub(crate) enum Upstream {
    /// Processes on this machine, confined or not.
    Local(Box<Processes>),
    Remote(Linked),
}

impl Upstream {
    /// `current` follows `server` as its settings change.
    pub(crate) async fn connect(
        purpose: &Purpose,
        server: &Arc<Server>,
        current: watch::Receiver<Arc<Server>>,
    ) -> Result<Self, Error> {
        if server.policy().is_removed {
            return Err(Error::server(server.name(), "it is no longer in the config"));
        }
        Ok(match server.endpoint() {
            Endpoint::HostOnly(why) => return Err(Error::server(server.name(), why)),
            Endpoint::Command(launch) => {
                Self::Local(Processes::start(purpose, server, launch).await?)
            }
            Endpoint::Url(remote) => Self::Remote(http::connect(purpose, server, current, remote)?),
        })
    }

    fn local(&mut self) -> Option<&mut Processes> {
        match self {
            Self::Local(processes) => Some(processes),
            Self::Remote(_) => None,
        }
    }

    pub(crate) fn send_call(&mut self, call: ClearedCall<'_>, context: Context) {
        match self {
            Self::Local(processes) => processes.route(|router| router.send_call(call)),
            Self::Remote(linked) => linked.send(call.into_message(), context),
        }
    }

    pub(crate) fn send_parsed(&mut self, parsed: &Message<'_>, message: Vec<u8>, context: Context) {
        match self {
            Self::Local(processes) => processes.route(|router| router.send(parsed, message)),
            Self::Remote(linked) => linked.send(message, context),
        }
    }

    /// Sends a message that toolbound wrote, and that nothing has parsed yet.
    pub(crate) fn send_own(&mut self, message: Vec<u8>, context: Context) {
        if let Self::Remote(linked) = self {
            linked.send(message, context);
        } else if let Ok(Frame::Single(parsed)) = Frame::parse(&message, &deep_parser()) {
            self.send_parsed(&parsed, message.clone(), context);
        }
    }

    /// Whether the message that was just received may be taken as the server's.
    pub(crate) fn screen(&mut self, parsed: &Message<'_>, message: &[u8]) -> Screening {
        self.local().map_or(Screening::Take, |processes| processes.screen(parsed, message))
    }

    pub(crate) fn request_closed(&mut self, request: &Id, how: Closure<'_>) {
        if let Some(processes) = self.local() {
            processes
                .route(|router| router.request_closed(request, how, std::time::Instant::now()));
        }
    }

    pub(crate) fn tick(&mut self) {
        if let Some(processes) = self.local() {
            processes.route(|router| router.tick(std::time::Instant::now()));
        }
    }

    /// Follows a change of the config, the lock or the shared state.
    pub(crate) fn follow(&mut self, server: &Arc<Server>) {
        if let Some(processes) = self.local() {
            processes.follow(server);
        }
    }

    pub(crate) fn is_confined(&self) -> bool {
        matches!(self, Self::Local(processes) if processes.is_confined())
    }

    pub(crate) fn next_report(&mut self) -> Option<Report> {
        self.local()?.next_report()
    }
}

/// At least as lenient as any guard's.
pub(crate) fn deep_parser() -> Parser {
    Parser::new().with_max_depth(Parser::DEEPEST).with_max_values(usize::MAX)
}

impl ServerSide for Upstream {
    fn room_below(&self, bytes: usize) -> Room {
        match self {
            Self::Local(processes) => processes.room_below(bytes),
            Self::Remote(linked) => linked.room_below(bytes),
        }
    }

    async fn recv(&mut self, backlog: usize) -> Option<Incoming> {
        match self {
            Self::Local(processes) => processes.recv(backlog).await,
            Self::Remote(linked) => linked.recv(backlog).await,
        }
    }

    fn close(&mut self) {
        match self {
            Self::Local(processes) => processes.close(),
            Self::Remote(linked) => linked.close(),
        }
    }

    fn stop(&mut self) -> Stopping {
        match self {
            Self::Local(processes) => processes.stop(),
            Self::Remote(linked) => linked.stop(),
        }
    }
}
