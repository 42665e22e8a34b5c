//! The guard's outlet: two links, the audit log, the state folder and the console.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::json;
use toolbound_declarations::Declaration;
use toolbound_guard::{ClearedCall, Event, Ledger, Lookup, Outlet, Unavailable};
use toolbound_jcs::{Digest, Node};
use toolbound_regate::{Offer, Review, ServerLock, Standing};
use toolbound_transport::http::check_param_headers;
use toolbound_transport::{Context, Link, Message, Sender};
use toolbound_wire::Id;

use super::{Control, Surroundings};
use crate::Error;
use crate::config::Server;
use crate::ledger::SharedLedger;
use crate::remote::Discovery;
use crate::upstream::{Attendant, Stopping};
use crate::workers::waiting;

/// How much of a stray line is shown.
const NOISE_BYTES: usize = 4 << 10;

pub(super) struct Wiring {
    around: Surroundings,
    server: Arc<Server>,
    host: Sender,
    upstream: Sender,
    attendant: Option<Box<dyn Attendant>>,
    ledger: SharedLedger,
    discovery: Discovery,
    /// Stands for the last review that was logged, so that a repeat is not.
    logged: Option<Digest>,
    /// The same for the saved offer. `approve` removes that, so a new policy saves it again.
    saved: Option<Digest>,
    /// What the operator was last told about withheld declarations.
    told: String,
    dropped: u64,
    /// The server turned out to be signed. Its unconfined process gets nothing more, and its
    /// successor answers for what was kept back.
    awaits_sandbox: bool,
}

impl Wiring {
    pub(super) fn new(
        around: Surroundings,
        server: Arc<Server>,
        host: Sender,
        upstream: Sender,
        attendant: Box<dyn Attendant>,
    ) -> Self {
        let ledger = SharedLedger {
            shared: Arc::clone(&around.deployment.shared),
            lease: Arc::clone(&around.deployment.lease),
            server: server.name().to_owned(),
        };
        let attendant = Some(attendant);
        Self {
            around,
            server,
            host,
            upstream,
            attendant,
            ledger,
            discovery: Discovery::default(),
            logged: None,
            saved: None,
            told: String::new(),
            dropped: 0,
            awaits_sandbox: false,
        }
    }

    pub(super) fn set_server(&mut self, server: Arc<Server>) {
        self.attendant.iter_mut().for_each(|attendant| attendant.server_changed(&server));
        (self.server, self.saved) = (server, None);
    }

    /// Moves to the upstream's successor, if it has one, and gives that link.
    pub(super) fn succeed(&mut self, unanswered: Vec<Id>) -> Option<Link> {
        let next = self.attendant.as_mut()?.successor(&self.server, unanswered)?;
        tokio::spawn(self.stop());
        self.awaits_sandbox = false;
        (self.attendant, self.upstream) = (Some(next.attendant), next.link.tx.clone());
        Some(next.link)
    }

    /// The server as it will be once this baseline has been read back.
    pub(super) fn server_with(&self, baseline: ServerLock) -> Arc<Server> {
        let mut server = Server::clone(&self.server);
        Arc::make_mut(&mut server.policy).baseline = baseline;
        Arc::new(server)
    }

    fn send_upstream(&self, message: Vec<u8>, context: Context) {
        if !self.awaits_sandbox {
            let _gone = self.upstream.send(Message::new(message, context));
        }
    }

    pub(super) fn stop(&mut self) -> Stopping {
        self.attendant.take().map_or_else(|| Box::pin(async { None }) as Stopping, Attendant::stop)
    }

    fn reviewed(
        &mut self,
        offer: &Offer,
        review: &Review,
        unreadable: usize,
        at: SystemTime,
    ) -> Result<(), Error> {
        let Surroundings { deployment, journal: Some(journal), .. } = &self.around else {
            return Ok(());
        };
        deployment.save_baseline(&self.server, review)?;
        if let Some(baseline) = review.new_baseline().filter(|new| new.signer().is_some())
            && self.attendant.as_ref().is_some_and(|attendant| attendant.is_unconfined())
            && !std::mem::replace(&mut self.awaits_sandbox, true)
        {
            let _session_is_over =
                self.around.control.send(Control::Signed(Box::new(baseline.clone())));
        }
        let summary = Some(summary(review, unreadable));
        let mut outcome = Ok(());
        if std::mem::replace(&mut self.saved, summary) != summary
            && let Err(error) = deployment.save_offer(&self.server, offer, review)
        {
            self.saved = None;
            self.notice(&format_args!("cannot keep the withheld listing for `approve`: {error}"));
        }
        if std::mem::replace(&mut self.logged, summary) != summary {
            outcome = journal.review(review, unreadable, at);
            self.logged.take_if(|_| outcome.is_err());
            let text = self.describe(review, unreadable);
            if text != self.told {
                self.notice(&if text.is_empty() { "nothing is withheld any more" } else { &text });
                self.told = text;
            }
        }
        outcome
    }

    fn describe(&self, review: &Review, unreadable: usize) -> String {
        let mut lines = Vec::new();
        if let Some(alarm) = review.standing().alarm() {
            let detail = match review.standing() {
                Standing::Failed(failure) => format!(": {}", failure.detail()),
                _ => String::new(),
            };
            lines.push(format!("{alarm} ({}){detail}", alarm.code()).replace('\n', " "));
        }
        let plural = |count| if count == 1 { "" } else { "s" };
        if let count @ 1.. = review.withheld().count() {
            let command = &self.server.policy().approve_command;
            lines.push(format!(
                "{count} declaration{} withheld; run `{command}` to review",
                plural(count)
            ));
        }
        if unreadable > 0 {
            lines
                .push(format!("{unreadable} malformed declaration{} left out", plural(unreadable)));
        }
        lines.join("\n")
    }

    fn notice(&self, text: &dyn std::fmt::Display) {
        self.around.console.notice(self.server.name(), text);
    }

    fn noise(&mut self, reason: &str, text: &[u8]) {
        // A stray response may be a whole unreviewed listing, and some hosts show stderr to the model.
        if text.trim_ascii_start().starts_with(b"{")
            && text.windows(9).take(NOISE_BYTES).any(|word| word == b"\"jsonrpc\"")
            || reason == "server.unmatched-response"
        {
            self.notice(&format_args!("dropped a message from the server ({reason})"));
        } else {
            self.around
                .console
                .server_output(self.server.name(), text.get(..NOISE_BYTES).unwrap_or(text));
        }
        // Ever more rarely, so that a flood cannot rotate real records away.
        self.dropped += 1;
        if self.dropped.is_power_of_two() {
            self.around.log("dropped", &json!({ "reason": reason, "count": self.dropped }));
        }
    }
}

fn summary(review: &Review, unreadable: usize) -> Digest {
    let mut bytes = format!("{unreadable} {:?}", review.standing().alarm()).into_bytes();
    for entry in review.entries() {
        bytes.extend(entry.offered().content_hash().as_bytes());
        bytes.extend(entry.withheld().map_or("", |why| why.code()).bytes());
    }
    bytes.extend(review.manifest().iter().flat_map(|manifest| *manifest.digest().as_bytes()));
    Digest::of(bytes)
}

impl Outlet for Wiring {
    type Context = Context;

    // A peer that has gone shows as the end of its link, so a failed send needs no handling here.
    fn send_host(&mut self, message: Vec<u8>, context: Context) {
        let _gone = self.host.send(Message::new(message, context));
    }

    fn send_server(&mut self, message: Vec<u8>, context: Context) {
        self.attendant.iter_mut().for_each(|attendant| attendant.sending(&message));
        self.send_upstream(message, context);
    }

    fn send_call(&mut self, call: ClearedCall<'_>, context: Context) {
        self.attendant.iter_mut().for_each(|attendant| attendant.call_cleared(&call));
        self.send_upstream(call.into_message(), context);
    }

    fn context_for(&self, request: &Id) -> Context {
        Context::default().with_related(request.as_json())
    }

    fn check_context(
        &self,
        context: &Context,
        tool: &Declaration,
        arguments: Option<Node<'_>>,
    ) -> Result<(), String> {
        if context.param_headers().is_none() {
            return Ok(());
        }
        let schema = toolbound_wire::edit::get(tool.raw(), &["inputSchema"]).unwrap_or_default();
        check_param_headers(context, schema, arguments.map(Node::raw))
            .map_err(|mismatch| mismatch.to_string())
    }

    fn record(&mut self, event: Event<'_>, at: SystemTime) -> Result<(), Unavailable> {
        let recorded = match (event, &self.around.journal) {
            (Event::Decision(decision), Some(journal)) => {
                journal.decision(decision, self.server.audit.arguments, at)
            }
            (Event::Review { offer, review, unreadable, .. }, _) => {
                waiting(|| self.reviewed(offer, review, unreadable, at))
            }
            (Event::Noise { reason, text, .. }, _) => {
                self.noise(reason, text);
                Ok(())
            }
            (Event::Decision(_), None) => Ok(()),
        };
        recorded.inspect_err(|error| self.notice(error)).map_err(Unavailable::new)
    }

    fn discover(&mut self, ticket: &Id, manifest: &str) -> Lookup {
        let started = self.discovery.start(&self.around, &self.server, ticket, manifest);
        if started { Lookup::Started } else { Lookup::Skipped }
    }

    fn ledger(&mut self) -> &mut dyn Ledger {
        &mut self.ledger
    }
}
