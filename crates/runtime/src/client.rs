//! The MCP client that stands in for a host, in an inspection or a trial.

use std::time::Duration;

use toolbound_deployment::config::Server;
use toolbound_transport::{Incoming, Link};
use toolbound_wire::{Era, Frame, Id, List, Message, Parser, code, compose, edit, meta};

const LEGACY_REVISION: &str = "2025-11-25";
const STATELESS_REVISION: &str = "2026-07-28";
const CLIENT_INFO: &str =
    concat!(r#"{"name":"toolbound","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
/// How often to list again when the server announces a change meanwhile.
const ROUNDS: usize = 3;

pub(crate) struct Client {
    link: Link,
    pub(crate) capabilities: &'static str,
    sent: u64,
    changed: bool,
    pub(crate) patience: Duration,
    /// Each list but the tools that could not be had, and why.
    pub(crate) faults: Vec<(List, String)>,
}

impl Client {
    pub(crate) fn new(link: Link, server: &Server) -> Self {
        Self {
            link,
            capabilities: "{}",
            sent: 0,
            changed: false,
            faults: Vec::new(),
            patience: server.policy().limits.listing_wait,
        }
    }

    /// Gives the revision that the server spoke.
    pub(crate) async fn list_everything(&mut self) -> Result<String, String> {
        let (era, greeting) = self.greet().await?;
        for _ in 0..ROUNDS {
            self.changed = false;
            self.faults.clear();
            for list in List::ALL {
                let is_offered = edit::get(&greeting, &["capabilities", list.capability()])
                    .is_some_and(|it| it != "null");
                if !is_offered && list != List::Tools {
                    continue;
                }
                if let Err(error) = self.ask(list.method(), &era.params()).await?
                    && !means_no_such_list(&error, list, is_offered)
                {
                    let fault = failure(list.method(), &error);
                    if list == List::Tools {
                        return Err(fault);
                    }
                    self.faults.push((list, fault));
                }
            }
            if !self.changed {
                break;
            }
        }
        let revision =
            edit::get_text(&greeting, &["protocolVersion"]).filter(|_| !era.is_stateless());
        Ok(revision.as_deref().unwrap_or(STATELESS_REVISION).to_owned())
    }

    pub(crate) async fn greet(&mut self) -> Result<(Era, String), String> {
        let params = format!(
            r#"{{"protocolVersion":"{LEGACY_REVISION}","capabilities":{},"clientInfo":{CLIENT_INFO}}}"#,
            self.capabilities
        );
        let refusal = match self.ask("initialize", &params).await? {
            Ok(greeting) => {
                self.send(compose::notification("notifications/initialized", None));
                return Ok((Era::Legacy, greeting));
            }
            Err(error) => failure("initialize", &error),
        };
        let revision = format!(r#""{STATELESS_REVISION}""#);
        let introduction = [
            (meta::PROTOCOL_VERSION, Some(&*revision)),
            (meta::CLIENT_CAPABILITIES, Some(self.capabilities)),
            (meta::CLIENT_INFO, Some(CLIENT_INFO)),
        ];
        let era = Era::Stateless { meta: edit::with("{}", &introduction) };
        match self.ask("server/discover", &era.params()).await {
            Ok(Ok(greeting)) => Ok((era, greeting)),
            Ok(Err(_)) | Err(_) => Err(refusal),
        }
    }

    fn send(&self, message: String) {
        let _shows_as_the_links_end = self.link.tx.send(message.into_bytes());
    }

    pub(crate) async fn ask(
        &mut self,
        method: &str,
        params: &str,
    ) -> Result<Result<String, String>, String> {
        self.sent += 1;
        let id = Id::from(self.sent);
        self.send(compose::request(&id, method, params));
        // The guard bounds the wait for each page of a list; a greeting has no such bound.
        let patience =
            if List::requested_by(method).is_some() { self.patience * 10 } else { self.patience };
        let late = format!(
            "it did not answer `{method}` within {} s; is it an MCP server?",
            patience.as_secs()
        );
        tokio::time::timeout(patience, self.answer_to(&id)).await.map_err(|_| late)?
    }

    async fn answer_to(&mut self, request: &Id) -> Result<Result<String, String>, String> {
        loop {
            self.link.tx.room().await;
            let Incoming::Message(message) = self.link.rx.recv().await else {
                return Err("the connection ended".to_owned());
            };
            let Ok(Frame::Single(message)) =
                Frame::parse(message.bytes(), &Parser::new().with_max_depth(Parser::DEEPEST))
            else {
                continue;
            };
            match message {
                Message::Response { id, outcome } if id.as_ref() == Some(request) => {
                    return Ok(outcome.map(str::to_owned).map_err(str::to_owned));
                }
                Message::Request { id, method, .. } if method == "ping" => {
                    self.send(compose::response(Some(&id), Ok("{}")))
                }
                Message::Request { id, .. } => self.send(compose::error(
                    Some(&id),
                    code::METHOD_NOT_FOUND,
                    "not offered",
                    None,
                )),
                Message::Notification { method, .. } => {
                    self.changed |= List::changed_by(&method).next().is_some()
                }
                Message::Response { .. } => {}
            }
        }
    }
}

/// Whether an error shows that a server has no such list. Any other leaves its contents unknown.
fn means_no_such_list(error: &str, list: List, is_offered: bool) -> bool {
    match edit::get(error, &["code"]).and_then(|code| code.parse().ok()) {
        Some(code::METHOD_NOT_FOUND) => !is_offered || list != List::Tools,
        // Version 1 of the Python SDK answers an unknown method so.
        Some(code::INVALID_PARAMS) => !is_offered,
        _ => false,
    }
}

fn failure(method: &str, error: &str) -> String {
    let message = edit::get_text(error, &["message"]).unwrap_or_default();
    let message: String =
        message.trim_start_matches("toolbound: ").replace('\n', " ").chars().take(500).collect();
    format!("`{method}` failed: {message}")
}
