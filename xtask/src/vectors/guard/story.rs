//! Writes a transcript: each step beside what must come of it.

use serde_json::{Value, json};
use toolbound_provenance_lattice::META_KEY;

use super::play::ERROR;
use crate::conformance::{Basis, Case};
use crate::vectors::declarations::sample::{AT, SERVER};
use crate::vectors::jose::key::patched;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Era {
    Legacy,
    Stateless,
}

impl Era {
    /// A request's `params` or a result, with what this era adds to it.
    pub(super) fn params(self, params: Value) -> Value {
        if self == Self::Legacy {
            return params;
        }
        let introduction = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let meta = patched(introduction, params.get("_meta").cloned().unwrap_or_default());
        patched(params, json!({"_meta": meta}))
    }

    pub(super) fn result(self, result: Value) -> Value {
        patched(result, json!({"resultType": (self == Self::Stateless).then_some("complete")}))
    }

    fn greeting_method(self) -> &'static str {
        match self {
            Self::Legacy => "initialize",
            Self::Stateless => "server/discover",
        }
    }

    /// The greeting of a server that `offers` lists, `instructions`, and perhaps a `signed` result.
    fn greeting(self, offers: &Value) -> Value {
        let signed = offers.get("signed").map(|_| json!({"signed": true, "labels": true}));
        let lists = json!({"tools": {"listChanged": true}, "prompts": {"listChanged": true}});
        let start = match self {
            Self::Legacy => {
                json!({"protocolVersion": "2025-11-25", "serverInfo": {"name": "s", "version": "1"}})
            }
            Self::Stateless => json!({"supportedVersions": ["2026-07-28"]}),
        };
        let capabilities = patched(lists, json!({"declarations": signed}));
        let rest =
            json!({"capabilities": capabilities, "instructions": offers.get("instructions")});
        self.result(patched(start, rest))
    }

    fn answers(self, offers: &Value) -> Value {
        let list =
            |member: &str| offers.get(member).map(|items| self.result(json!({member: items})));
        let answers = json!({
            "tools/list": list("tools"), "prompts/list": list("prompts"),
            "declarations/manifest": offers.get("signed"),
        });
        patched(json!({self.greeting_method(): self.greeting(offers)}), answers)
    }
}

pub(super) fn chain(hops: &[&Value]) -> Value {
    json!({"v": 1, "chain": hops})
}

#[derive(Clone)]
pub(super) struct Story {
    era: Era,
    input: Value,
    steps: Vec<Value>,
    to_host: Vec<Value>,
    to_server: Vec<Value>,
    errors: Vec<Value>,
    reasons: Vec<&'static str>,
    /// Members of `expected` to add, or with `null` to leave out.
    demands: Value,
    /// The host's latest request.
    request: Value,
    sent: u64,
}

impl Story {
    /// A guard with these changes to the usual policy, whose operator `approved` that offer.
    pub(super) fn new(era: Era, policy: Value, approved: &Value) -> Self {
        let usual = json!({
            "component": "guard", "absentProvenance": "originate", "host": "interactive", "server": SERVER,
        });
        let input =
            json!({"policy": patched(usual, policy), "at": AT, "approved": era.answers(approved)});
        let (steps, to_host, to_server, errors, reasons) = Default::default();
        let (demands, request) = (json!({}), Value::Null);
        Self { era, input, steps, to_host, to_server, errors, reasons, demands, request, sent: 0 }
    }

    pub(super) fn step(mut self, step: Value) -> Self {
        self.steps.push(step);
        self
    }

    /// From now on the server offers this.
    pub(super) fn offering(self, offers: &Value) -> Self {
        let answers = self.era.answers(offers);
        self.step(json!({"answers": answers}))
    }

    /// The host greets a server that `offers` this, and is told all of it.
    pub(super) fn meeting(self, offers: &Value) -> Self {
        self.meeting_as(offers, offers)
    }

    /// The same, but the host is told what a server with the `shown` offer would say.
    pub(super) fn meeting_as(self, offers: &Value, shown: &Value) -> Self {
        let era = self.era;
        let params = match era {
            Era::Legacy => json!({
                "protocolVersion": "2025-11-25", "capabilities": {},
                "clientInfo": {"name": "h", "version": "1"},
            }),
            Era::Stateless => json!({}),
        };
        let story =
            self.offering(offers).ask(era.greeting_method(), params).told(era.greeting(shown));
        match era {
            Era::Legacy => {
                story.host_relays(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
            }
            Era::Stateless => story,
        }
    }

    /// A request with the next id, for the caller to send.
    pub(super) fn compose(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": self.era.params(params)})
    }

    pub(super) fn ask(mut self, method: &str, params: Value) -> Self {
        let request = self.compose(method, params);
        self.send(request)
    }

    pub(super) fn send(mut self, request: Value) -> Self {
        self.request = request.clone();
        self.step(json!({"host": request}))
    }

    /// The host calls a tool, with no provenance if that is `null`.
    pub(super) fn call(self, tool: &str, arguments: Value, provenance: &Value) -> Self {
        let meta = (!provenance.is_null()).then(|| json!({META_KEY: provenance}));
        self.ask(
            "tools/call",
            patched(json!({"name": tool, "arguments": arguments}), json!({"_meta": meta})),
        )
    }

    /// The latest request gets this result.
    fn told(self, result: Value) -> Self {
        let response = json!({"jsonrpc": "2.0", "id": self.request.get("id"), "result": result});
        self.host_gets(response)
    }

    /// The host asks for a list, and gets these.
    pub(super) fn lists(self, member: &str, items: &[&Value]) -> Self {
        let result = self.era.result(json!({member: items}));
        self.ask(&format!("{member}/list"), json!({})).told(result)
    }

    /// The latest call reaches the server with this provenance, and the server's result comes back.
    pub(super) fn forwarded(mut self, provenance: &Value) -> Self {
        let params = self.request.get("params").cloned().unwrap_or_default();
        let meta = patched(
            params.get("_meta").cloned().unwrap_or(json!({})),
            json!({META_KEY: provenance}),
        );
        let params = patched(params, json!({"_meta": meta}));
        self.request = patched(self.request, json!({"params": params}));
        self.relayed()
    }

    /// The latest request reaches the server as it is, and the server's result comes back.
    pub(super) fn relayed(self) -> Self {
        let (request, result) = (self.request.clone(), self.era.result(json!({"content": []})));
        let response = json!({"jsonrpc": "2.0", "id": request.get("id"), "result": result});
        self.server_gets(request).server_relays(response)
    }

    /// The latest request gets an error, for which toolbound gives this reason.
    pub(super) fn refused(mut self, reason: &'static str) -> Self {
        let [tool, arguments] =
            ["/params/name", "/params/arguments"].map(|at| self.request.pointer(at));
        self.errors
            .push(json!({"code": -32001, "tool": tool, "arguments": arguments, "named": true}));
        let response = json!({"jsonrpc": "2.0", "id": self.request.get("id"), "error": ERROR});
        self.because(reason).host_gets(response)
    }

    pub(super) fn because(mut self, reason: &'static str) -> Self {
        self.reasons.push(reason);
        self
    }

    pub(super) fn host_relays(self, message: Value) -> Self {
        self.step(json!({"host": message})).server_gets(message)
    }

    pub(super) fn server_relays(self, message: Value) -> Self {
        self.step(json!({"server": message})).host_gets(message)
    }

    pub(super) fn host_gets(mut self, message: Value) -> Self {
        self.to_host.push(message);
        self
    }

    pub(super) fn server_gets(mut self, message: Value) -> Self {
        self.to_server.push(message);
        self
    }

    /// Demands one more member of the answer, or with `null` one fewer.
    pub(super) fn demand(mut self, member: &str, value: Value) -> Self {
        if let Some(demands) = self.demands.as_object_mut() {
            demands.insert(member.to_owned(), value);
        }
        self
    }

    pub(super) fn probing(mut self, probes: Value) -> Self {
        self.input = patched(self.input, json!({"probes": probes}));
        self
    }

    pub(super) fn case(self, id: &str, basis: Basis) -> Case {
        let era = if self.era == Era::Legacy { "legacy" } else { "stateless" };
        let input = patched(self.input, json!({"steps": self.steps}));
        let expected =
            json!({"toHost": self.to_host, "toServer": self.to_server, "errors": self.errors});
        Case::new(format!("{id}/{era}"), basis, input, patched(expected, self.demands))
            .ours("reasons", self.reasons)
    }
}
