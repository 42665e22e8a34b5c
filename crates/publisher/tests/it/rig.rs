//! A session in front of a scripted server, whose lists change when a test says so.

use std::{collections::VecDeque, time::SystemTime};

use serde_json::{Value, json};
use toolbound_declarations::Kind;
use toolbound_publisher::{Notice, Output, Session};

pub(crate) fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub(crate) fn stateless() -> Value {
    json!({"_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }})
}

pub(crate) fn catalogue() -> Value {
    json!({
        "instructions": "Read first.",
        "tools": [{"name": "read", "description": "Reads."}, {"name": "write", "description": "Writes."}],
        "resources": [{"name": "index", "uri": "notes://index"}],
        "resourceTemplates": [{"name": "note", "uriTemplate": "notes://note/{id}"}],
    })
}

pub(crate) struct Rig {
    pub(crate) session: Session,
    pub(crate) declares: Value,
    pub(crate) now: SystemTime,
    /// While true, the server leaves requests in `backlog`.
    pub(crate) paused: bool,
    backlog: VecDeque<Value>,
    pub(crate) server_saw: Vec<Value>,
    pub(crate) host_saw: Vec<Value>,
    pub(crate) notices: Vec<Notice>,
}

impl Rig {
    pub(crate) fn new(session: Session) -> Self {
        let (declares, now, backlog) = (catalogue(), crate::start(), VecDeque::new());
        Self {
            session,
            declares,
            now,
            paused: false,
            backlog,
            server_saw: vec![],
            host_saw: vec![],
            notices: vec![],
        }
    }

    /// Goes through the legacy handshake, and returns the `initialize` result.
    pub(crate) fn initialize(&mut self) -> Value {
        let result = self.ask("initialize", json!({}))["result"].take();
        self.host(&notification("notifications/initialized", json!({})));
        result
    }

    pub(crate) fn ask(&mut self, method: &str, params: Value) -> Value {
        self.host(&request(7, method, params));
        self.host_saw.remove(self.host_saw.iter().position(|message| message["id"] == 7).unwrap())
    }

    pub(crate) fn get(&mut self, method: &str) -> Value {
        self.ask(method, json!({}))["result"].take()
    }

    pub(crate) fn host(&mut self, message: &Value) {
        let line = message.to_string();
        let outputs = self.session.from_host(line.as_bytes(), self.now);
        self.route(outputs);
    }

    pub(crate) fn server(&mut self, message: &Value) {
        let line = message.to_string();
        let outputs = self.session.from_server(line.as_bytes(), self.now);
        self.route(outputs);
    }

    pub(crate) fn announce(&mut self) {
        self.server(&json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
    }

    pub(crate) fn resume(&mut self) {
        self.paused = false;
        self.route(Vec::new());
    }

    /// Has the server answer its oldest request, if it has one.
    pub(crate) fn step(&mut self) {
        if let Some(request) = self.backlog.pop_front() {
            let mut response = self.answer(&request);
            (response["jsonrpc"], response["id"]) = (json!("2.0"), request["id"].clone());
            self.server(&response);
        }
    }

    pub(crate) fn count(&self, method: &str) -> usize {
        self.server_saw.iter().filter(|message| message["method"] == method).count()
    }

    fn route(&mut self, outputs: Vec<Output<'_>>) {
        for output in outputs {
            match output {
                Output::ToHost(line) => self.host_saw.push(serde_json::from_slice(&line).unwrap()),
                Output::ToServer(line) => {
                    let message: Value = serde_json::from_slice(&line).unwrap();
                    if message.get("id").is_some() && message["method"] != "subscriptions/listen" {
                        self.backlog.push_back(message.clone());
                    }
                    self.server_saw.push(message);
                }
                Output::Notice(notice) => self.notices.push(notice),
            }
        }
        while !self.paused && !self.backlog.is_empty() {
            self.step();
        }
    }

    /// Lists come one declaration a page.
    fn answer(&self, request: &Value) -> Value {
        let method = request["method"].as_str().unwrap();
        if ["initialize", "server/discover"].contains(&method) {
            let capabilities = json!({"tools": {}, "resources": {"subscribe": true}});
            return json!({"result": {"capabilities": capabilities, "instructions": self.declares["instructions"]}});
        }
        let Some(kind) = toolbound_wire::List::requested_by(method).map(Kind::from) else {
            return json!({"result": {"ran": method}});
        };
        let items = match &self.declares[kind.member()] {
            Value::Array(items) => items,
            Value::Null => return json!({"error": {"code": -32601, "message": "No."}}),
            scripted => return scripted.clone(),
        };
        let page: usize =
            request["params"]["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let next = (page + 1 < items.len()).then(|| (page + 1).to_string());
        json!({"result": {kind.member(): Vec::from_iter(items.get(page)), "nextCursor": next, "ttlMs": 5}})
    }
}
