//! A server that nothing confines yet. Its messages take no detour, but it keeps what a confined
//! process would need in order to take over.

use std::collections::HashMap;
use std::sync::Arc;

use toolbound_wire::{Id, Message, Subscriptions, edit};

use super::replay::Replay;
use super::router::read;
use super::{Handover, take_over};
use crate::Error;
use crate::config::{Launch, Server};
use crate::sandbox::plan::Plan;
use crate::session::Surroundings;
use crate::upstream::{Attendant, Stopping, Upstream, process};

/// How many open subscriptions are carried over.
const LISTENS: usize = 1024;

pub(super) fn start(
    around: &Surroundings,
    server: &Server,
    launch: &Launch,
) -> Result<Upstream, Error> {
    let Upstream { link, attendant: child } = process::start(around, server, launch)?;
    let (around, launch) = (around.clone(), launch.clone());
    let plain = Plain { child, around, launch, replay: Replay::default(), listens: HashMap::new() };
    Ok(Upstream { link, attendant: Box::new(plain) })
}

struct Plain {
    child: Box<dyn Attendant>,
    around: Surroundings,
    launch: Launch,
    replay: Replay,
    listens: HashMap<Id, String>,
}

impl Attendant for Plain {
    fn sending(&mut self, bytes: &[u8]) {
        match read(bytes) {
            Some(toolbound_wire::Frame::Single(Message::Request { id, method, params })) => {
                self.replay.agreed(&method, params.unwrap_or("{}"));
                if method == Subscriptions::LISTEN && self.listens.len() < LISTENS {
                    self.listens.insert(id, String::from_utf8_lossy(bytes).into_owned());
                }
            }
            Some(toolbound_wire::Frame::Single(Message::Notification { method, params })) => {
                self.replay.is_initialized |= method == "notifications/initialized";
                let params = params.filter(|_| method == "notifications/cancelled");
                let cancelled = params.and_then(|all| Id::parse(edit::get(all, &["requestId"])?));
                cancelled.and_then(|id| self.listens.remove(&id));
            }
            _ => {}
        }
    }

    fn is_unconfined(&self) -> bool {
        true
    }

    fn successor(&mut self, server: &Arc<Server>, unanswered: Vec<Id>) -> Option<Upstream> {
        if server.is_removed {
            return None;
        }
        let plan = Plan::of(server, false)?;
        let open = unanswered.into_iter().map(|id| (self.listens.remove(&id), id)).collect();
        let handover = Handover { replay: std::mem::take(&mut self.replay), open };
        Some(take_over(&self.around, server, &self.launch, plan, handover))
    }

    fn stop(self: Box<Self>) -> Stopping {
        self.child.stop()
    }
}
