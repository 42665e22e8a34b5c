//! Which process each message goes to, and which of theirs go on.

use std::time::{Duration, Instant};

use toolbound_transport::Oversized;
use toolbound_wire::{Frame, Id, List, Message, Parser, Subscriptions, code, compose, edit};

use super::super::conduct::Work;
use super::super::replay::Replay;
use super::super::worker::{Parcel, Serial};
use super::{Kind, Routed, Router, Task};

/// How many tasks' processes are remembered.
const TASKS: usize = 4096;

/// At least as lenient as any guard's, so that nothing that the guard reads slips past unread.
pub(in super::super) fn read(bytes: &[u8]) -> Option<Frame<'_>> {
    Frame::parse(bytes, &Parser::new().with_max_depth(Parser::DEEPEST).allow_lone_surrogates()).ok()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

impl Router {
    pub(super) fn take_from_guard(&mut self, bytes: Vec<u8>) {
        let Some(Frame::Single(message)) = read(&bytes) else { return };
        let (id, method, params) = match message {
            Message::Request { id, method, params } => (Some(id), method, params),
            Message::Notification { method, params } if method == "tools/call" => {
                (None, method, params)
            }
            Message::Notification { method, params } => {
                return self.notify(&method, params.unwrap_or("{}"), text(&bytes));
            }
            Message::Response { id, .. } => {
                let answer = id.and_then(|id| self.asks.answer(&id, text(&bytes)));
                return answer.into_iter().for_each(|(to, answer)| self.send(to, answer.into()));
            }
        };
        let work = Work::read(&method, params);
        let member = |name| edit::get(params?, &[name]);
        let task = method.starts_with("tasks/").then(|| member("taskId")).flatten();
        let task = task.and_then(|task| Some((task, self.worker_of_task(task)?)));
        let worker = match task {
            Some((_, worker)) => Ok(worker),
            None => self.worker_for(work.tool.as_deref()),
        };
        let worker = match worker {
            Ok(worker) => worker,
            Err(error) => {
                self.launcher.around.console.notice(self.server.name(), &error);
                let cause = "the process for this tool cannot start; the guard's stderr says why";
                return id.iter().for_each(|id| self.fail(id, "sandbox.launch-failed", cause));
            }
        };
        if let Some(id) = &id {
            let kind = match (&work.tool, task) {
                (Some(tool), _) => {
                    Kind::Call { tool: tool.clone(), is_task: member("task").is_some() }
                }
                (None, Some((task, _))) => {
                    let is_last = method == "tasks/result" || method == "tasks/cancel";
                    Kind::AboutTask { task: task.to_owned(), is_last }
                }
                (None, None) => {
                    Kind::Repeatable { message: text(&bytes).to_owned(), is_acknowledged: false }
                }
            };
            self.requests.insert(id.clone(), Routed { worker, kind });
        }
        self.send(worker, Parcel { bytes, work: Some((id, work)) });
    }

    /// Hands a request that the last main process did not answer to the new one.
    pub(super) fn repeat(&mut self, id: Id, kind: Kind) {
        if let Kind::Repeatable { message, .. } = &kind {
            self.take_from_guard(message.clone().into_bytes());
        }
        self.requests.entry(id).and_modify(|routed| routed.kind = kind);
    }

    fn worker_of_task(&self, task: &str) -> Option<Serial> {
        let known = self.tasks.iter().rfind(|known| known.id == task)?;
        Some(known.worker).filter(|worker| self.workers.contains_key(worker))
    }

    fn notify(&mut self, method: &str, params: &str, message: &str) {
        match method {
            "notifications/cancelled" => {
                let id = edit::get(params, &["requestId"]).and_then(Id::parse);
                let Some((id, routed)) = id.and_then(|id| self.requests.remove_entry(&id)) else {
                    return self.send(self.main, message.to_owned().into());
                };
                self.end_work(routed.worker, &id, true);
                self.send(routed.worker, message.to_owned().into());
            }
            "notifications/progress" => {
                let (to, message) =
                    self.asks.progress(message).unwrap_or_else(|| (self.main, message.to_owned()));
                self.send(to, message.into());
            }
            _ => {
                self.replay.is_initialized |= method == "notifications/initialized";
                self.workers.values_mut().for_each(|worker| worker.send(message.to_owned().into()));
            }
        }
    }

    fn send(&mut self, to: Serial, parcel: Parcel) {
        if let Some(worker) = self.workers.get_mut(&to) {
            worker.send(parcel);
        }
    }

    fn end_work(&mut self, serial: Serial, id: &Id, may_go_on: bool) {
        let Some(worker) = self.workers.get_mut(&serial) else { return };
        worker.process.conduct.end(id, may_go_on);
        let is_it = |parcel: &Parcel| matches!(&parcel.work, Some((Some(held), _)) if held == id);
        worker.held.iter_mut().for_each(|held| held.retain(|parcel| !is_it(parcel)));
    }

    pub(super) fn take_from_worker(&mut self, serial: Serial, bytes: Vec<u8>, may_be_batch: bool) {
        let goes_on = match read(&bytes) {
            Some(Frame::Batch(elements)) => {
                for element in elements.into_iter().filter(|_| may_be_batch) {
                    self.take_from_worker(serial, element.into(), false);
                }
                false
            }
            Some(Frame::Single(Message::Response { id: Some(id), outcome })) => {
                self.take_answer(serial, &id, outcome.ok())
            }
            Some(Frame::Single(Message::Request { id, .. })) => {
                self.take_request(serial, id, text(&bytes));
                false
            }
            Some(Frame::Single(Message::Notification { method, params })) => {
                self.take_notification(serial, &method, params, text(&bytes))
            }
            // The guard drops these, says so, and fails the request that one was meant to answer.
            Some(Frame::Single(Message::Response { id: None, .. })) | None => {
                let id = Id::recover_response(&bytes, &bytes);
                id.is_none_or(|id| self.take_answer(serial, &id, None))
            }
        };
        if goes_on {
            self.tell_guard(bytes);
        }
    }

    pub(super) fn drop_oversized(&mut self, serial: Serial, ends: &Oversized) {
        let cause = format!("the server's message of {} bytes is over the limit", ends.size());
        self.launcher.around.console.notice(self.server.name(), &cause);
        if let Some(id) = Id::recover_response(ends.head(), ends.tail())
            && self.take_answer(serial, &id, None)
        {
            self.fail(&id, "server.unreadable", &cause);
        }
    }

    /// Whether the guard should get it. No process may answer what another was asked.
    fn take_answer(&mut self, serial: Serial, id: &Id, result: Option<&str>) -> bool {
        if let Some(worker) = self.workers.get_mut(&serial)
            && *id == Replay::greeting_id()
            && let Some(held) = worker.held.take()
        {
            held.into_iter().for_each(|parcel| worker.send(parcel));
            return false;
        }
        match self.requests.get(id) {
            Some(routed) if routed.worker == serial => {}
            Some(_) => return false,
            None => return serial == self.main && !Replay::is_own(id),
        }
        let mut is_running = false;
        match (self.requests.remove(id).map(|routed| routed.kind), result) {
            (Some(Kind::Call { is_task: true, tool }), Some(result)) => {
                let task = edit::get(result, &["task", "taskId"]);
                if let Some(task) = task.filter(|task| task.len() <= Id::MAX_BYTES) {
                    is_running = true;
                    let ttl = edit::get(result, &["task", "ttl"]).and_then(|ttl| ttl.parse().ok());
                    let expires =
                        ttl.and_then(|ttl| Instant::now().checked_add(Duration::from_millis(ttl)));
                    let id = task.to_owned();
                    self.tasks.push_back(Task { id, tool, worker: serial, is_open: true, expires });
                    self.tasks.drain(..self.tasks.len().saturating_sub(TASKS));
                }
            }
            // A cancellation fails for a task that has finished, and its result can still be fetched.
            (Some(Kind::AboutTask { task, is_last: true }), Some(_)) => {
                let ended = self.tasks.iter_mut().filter(|it| it.id == task && it.worker == serial);
                ended.for_each(|task| task.is_open = false);
            }
            (Some(Kind::Repeatable { message, .. }), Some(_)) => {
                let method = edit::get_text(&message, &["method"]).unwrap_or_default();
                self.replay.agreed(&method, edit::get(&message, &["params"]).unwrap_or("{}"));
            }
            _ => {}
        }
        self.end_work(serial, id, is_running);
        true
    }

    fn take_request(&mut self, serial: Serial, id: Id, message: &str) {
        if self.asks.len() < self.server.policy().limits.requests {
            let request = self.asks.open(serial, id, message);
            return self.tell_guard(request);
        }
        // A process that asks without reading gets no more answers, which would only pile up.
        if self.workers.get(&serial).is_some_and(|w| w.tx.has_room() && w.held.is_none()) {
            let cause = "toolbound: too many requests await the host";
            let refusal =
                compose::failure(Some(&id), code::INTERNAL_ERROR, "message.too-many", cause);
            self.send(serial, refusal.into());
        }
    }

    /// Whether the guard should get it as it is.
    fn take_notification(
        &mut self,
        serial: Serial,
        method: &str,
        params: Option<&str>,
        message: &str,
    ) -> bool {
        if method == "notifications/cancelled" {
            let Some(cancellation) = self.asks.cancel(serial, message) else {
                return serial == 0;
            };
            self.tell_guard(cancellation);
            return false;
        }
        if method == Subscriptions::ACKNOWLEDGED
            && let Some(id) = Subscriptions::named_in(params)
            && let Some(Routed { worker, kind: Kind::Repeatable { is_acknowledged, .. } }) =
                self.requests.get_mut(&id)
        {
            return *worker == serial && !std::mem::replace(is_acknowledged, true);
        }
        serial == self.main || List::changed_by(method).next().is_none()
    }
}
