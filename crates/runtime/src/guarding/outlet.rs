//! The guard's outlet: the host, the upstream, the audit log, the state folder and the console.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::json;
use toolbound_confinement::{Record, Request, Scope};
use toolbound_declarations::Declaration;
use toolbound_deployment::SharedLedger;
use toolbound_deployment::blocking::waiting;
use toolbound_deployment::config::Server;
use toolbound_guard::{
    ClearedCall, Closure, Event, Ledger, Lookup, Observer, Outcome, Outlet, Screening, Unavailable,
};
use toolbound_jcs::{Digest, Node};
use toolbound_regate::{Offer, Review, Standing};
use toolbound_transport::http::check_param_headers;
use toolbound_transport::{Context, Sender};
use toolbound_wire::{Id, Message};

use crate::news::NewsSender;
use crate::purpose::Purpose;
use crate::remote::Discovery;
use crate::upstream::Upstream;
use crate::{Error, webhook};

/// How much of a stray line is shown.
const NOISE_BYTES: usize = 4 << 10;

pub(super) struct SessionOutlet {
    purpose: Purpose,
    server: Arc<Server>,
    host: Sender,
    pub(super) upstream: Upstream,
    ledger: SharedLedger,
    discovery: Discovery,
    /// Stands for the last review that was logged, so that a repeat is not.
    logged: Option<Digest>,
    /// The same for the saved offer. `approve` removes that, so a new policy saves it again.
    saved: Option<Digest>,
    /// What the operator was last told about withheld declarations.
    told: String,
    dropped: u64,
}

impl SessionOutlet {
    pub(super) fn new(
        purpose: Purpose,
        server: Arc<Server>,
        host: Sender,
        upstream: Upstream,
        news: NewsSender,
    ) -> Self {
        let ledger = purpose.deployment.ledger(server.name());
        Self {
            discovery: Discovery::new(Arc::clone(&purpose.console), news),
            purpose,
            server,
            host,
            upstream,
            ledger,
            logged: None,
            saved: None,
            told: String::new(),
            dropped: 0,
        }
    }

    pub(super) fn set_server(&mut self, server: Arc<Server>) {
        self.upstream.follow(&server);
        (self.server, self.saved) = (server, None);
    }

    fn reviewed(
        &mut self,
        offer: &Offer,
        review: &Review,
        unreadable: usize,
        at: SystemTime,
    ) -> Result<(), Error> {
        let Purpose { deployment, journal: Some(journal), .. } = &self.purpose else {
            return Ok(());
        };
        deployment.save_baseline(&self.server, review)?;
        if let Some(baseline) = review.new_baseline().filter(|new| new.signer().is_some())
            && !self.upstream.is_confined()
        {
            // It turns out to be signed, so an unconfined process of it gets nothing more.
            let mut server = Server::clone(&self.server);
            Arc::make_mut(&mut server.policy).baseline = baseline.clone();
            self.upstream.follow(&Arc::new(server));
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
            outcome = journal.review(self.purpose.principal.as_deref(), review, unreadable, at);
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

    fn offer_arguments(&self, tool: &str, names: &[String]) {
        let requests = names.iter().filter_map(|name| Request::of_argument(tool, name));
        let records = Vec::from_iter(requests.map(|it| Record::new(it, Scope::Rules, [tool])));
        if !records.is_empty() {
            waiting(|| self.purpose.record_requests(self.server.name(), records));
        }
    }

    fn notice(&self, text: &dyn std::fmt::Display) {
        self.purpose.console.notice(self.server.name(), text);
    }

    fn noise(&mut self, reason: &str, text: &[u8]) {
        // A stray response may be a whole unreviewed listing, and some hosts show stderr to the model.
        if text.trim_ascii_start().starts_with(b"{")
            && text.windows(9).take(NOISE_BYTES).any(|word| word == b"\"jsonrpc\"")
            || reason == "server.unmatched-response"
        {
            self.notice(&format_args!("dropped a message from the server ({reason})"));
        } else {
            self.purpose
                .console
                .server_output(self.server.name(), text.get(..NOISE_BYTES).unwrap_or(text));
        }
        // Ever more rarely, so that a flood cannot rotate real records away.
        self.dropped += 1;
        if self.dropped.is_power_of_two() {
            self.purpose.log("dropped", &json!({ "reason": reason, "count": self.dropped }));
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

impl Outlet for SessionOutlet {
    type Context = Context;

    fn send_host(&mut self, message: Vec<u8>, context: Context) {
        let _shows_as_the_links_end =
            self.host.send(toolbound_transport::Message::new(message, context));
    }

    fn send_server(&mut self, message: Vec<u8>, context: Context) {
        self.upstream.send_own(message, context);
    }

    fn send_parsed(&mut self, parsed: &Message<'_>, message: Vec<u8>, context: Context) {
        self.upstream.send_parsed(parsed, message, context);
    }

    fn send_call(&mut self, call: ClearedCall<'_>, context: Context) {
        self.upstream.send_call(call, context);
    }

    fn screen(&mut self, parsed: &Message<'_>, message: &[u8]) -> Screening {
        self.upstream.screen(parsed, message)
    }

    fn observe(&mut self, request: &Id, meta: Option<Node<'_>>) -> Option<Arc<dyn Observer>> {
        self.purpose.telemetry.observe(self.server.name(), request, meta)
    }

    fn request_closed(&mut self, request: &Id, how: Closure<'_>) {
        self.upstream.request_closed(request, how);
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
        let recorded = match (event, &self.purpose.journal) {
            (Event::Decision(decision), Some(journal)) => {
                if let (Outcome::Refused(refusal), Some(tool)) =
                    (decision.outcome, decision.subject)
                {
                    self.offer_arguments(tool, refusal.overlooked_arguments());
                }
                if let Some(request) = decision.pending {
                    let (toolbound, flag) =
                        (toolbound_deployment::Toolbound, &self.ledger.config_flag);
                    self.notice(&format_args!(
                        "a call waits for an approver; run `{toolbound} pending show {request}{flag}`"
                    ));
                }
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

    fn approval_requested(&mut self, request: Digest) {
        webhook::announce(&self.purpose, &self.server, request);
    }

    fn discover(&mut self, ticket: &Id, manifest: &str) -> Lookup {
        let started = self.discovery.start(&self.server, ticket, manifest);
        if started { Lookup::Started } else { Lookup::Skipped }
    }

    fn ledger(&mut self) -> &mut dyn Ledger {
        self.ledger.is_confined = self.upstream.is_confined();
        &mut self.ledger
    }
}
