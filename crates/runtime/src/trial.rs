//! Making calls with no guard before the server, for `learn` and `attest`. No model is involved.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{oneshot, watch};
use toolbound_deployment::config::{Endpoint, Server, confined_command};
use toolbound_guard::{Closure, Screening};
use toolbound_jcs::quote;
use toolbound_sandbox::Command;
use toolbound_transport::{Context, End, Link, Oversized, Sender};
use toolbound_wire::{Frame, Id, Message, code, compose, edit};

use crate::client::Client;
use crate::purpose::Purpose;
pub use crate::purpose::{Trial, Witness};
use crate::session::{self, Ending, Relay, control};
use crate::upstream::{Report, Upstream, deep_parser};
use crate::{Console, Deployment, Error};

/// How much of a failed call's answer is kept.
const EXCERPT_CHARS: usize = 300;
const TICK: Duration = Duration::from_millis(500);

/// Tool calls to make, in order.
#[derive(Clone, Debug)]
pub struct Calls {
    /// Each tool, and its arguments as one line of JSON.
    pub list: Vec<(String, String)>,
    /// How long each may take.
    pub patience: Duration,
}

/// How one call went.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Played {
    /// The tool.
    pub tool: String,
    /// The start of the server's error, if the call failed.
    pub failure: Option<String>,
}

/// The command that a trial of this server would watch.
pub fn watched_command(server: &Server) -> Result<Command, Error> {
    let problem = match server.endpoint() {
        Endpoint::Command(launch) => {
            return Ok(confined_command(server.front.as_ref().map_or(launch, |it| &it.launch)));
        }
        Endpoint::HostOnly(_) => {
            "only its host knows its command; give one after `--`, or in the config"
        }
        Endpoint::Url(_) => {
            "it is reached by URL, and only a process on this machine can be watched"
        }
    };
    Err(Error::server(server.name(), problem))
}

impl Trial {
    /// Starts the server, makes each call and stops it. Nothing is logged or quarantined.
    pub async fn play(
        self,
        deployment: &Deployment,
        server: &Server,
        calls: &Calls,
        console: Arc<dyn Console>,
    ) -> Result<Vec<Played>, Error> {
        watched_command(server)?;
        let purpose =
            Purpose { trial: Some(Arc::new(self)), ..Purpose::inspection(deployment, console) };
        let server = Arc::new(server.clone());
        let upstream =
            Upstream::connect(&purpose, &server, watch::channel(Arc::clone(&server)).1).await?;
        let ((ours, theirs), (done, stop)) = (Link::pair(), oneshot::channel::<()>());
        let (_, controls) = control::channel(TICK, async { drop(stop.await) });
        let mut relay = Unguarded { host: theirs.tx.clone(), upstream };
        let limit = server.policy().limits.message_bytes;
        let session = async move { session::run(&mut relay, theirs, controls, limit).await };
        let playing = async {
            let _stops_the_session = done;
            make_each(Client::new(ours, &server), calls).await
        };
        match tokio::join!(session, playing) {
            (_, Ok(played)) => Ok(played),
            (Ending::ServerGone { status: Some(status), .. }, Err(problem))
                if !status.success() =>
            {
                Err(Error::server(server.name(), format_args!("{problem} ({status})")))
            }
            (_, Err(problem)) => Err(Error::server(server.name(), problem)),
        }
    }
}

async fn make_each(mut client: Client, calls: &Calls) -> Result<Vec<Played>, String> {
    let (era, _) = client.greet().await?;
    // A guard lists before any call, so whatever listing needs belongs in the block.
    let _some_servers_have_no_tools = client.ask("tools/list", &era.params()).await?;
    client.patience = calls.patience;
    let mut played = Vec::new();
    for (number, (tool, arguments)) in (1..).zip(&calls.list) {
        let members = [("name", Some(&*quote(tool))), ("arguments", Some(&**arguments))];
        let answer = client.ask("tools/call", &edit::with(&era.params(), &members)).await;
        let answer = answer.map_err(|problem| format!("call {number}, `{tool}`: {problem}"))?;
        let failure = failure(answer).map(|text| text.chars().take(EXCERPT_CHARS).collect());
        played.push(Played { tool: tool.clone(), failure });
    }
    Ok(played)
}

fn failure(answer: Result<String, String>) -> Option<String> {
    let text = |json: &str, key| edit::get_text(json, &[key]).map(Into::into);
    match answer {
        Err(error) => Some(text(&error, "message").unwrap_or(error)),
        Ok(result) if edit::get(&result, &["isError"]) == Some("true") => {
            let content = edit::get(&result, &["content"]).and_then(edit::items);
            let first = content.into_iter().flatten().find_map(|item| text(item, "text"));
            Some(first.unwrap_or(result))
        }
        Ok(result) => text(&result, "resultType")
            .filter(|kind: &String| kind != "complete")
            .map(|kind| format!("it did not finish: {kind}")),
    }
}

/// Passes everything between our own client and the server.
struct Unguarded {
    host: Sender,
    upstream: Upstream,
}

impl Unguarded {
    fn take(&mut self, bytes: &[u8], may_be_batch: bool) {
        let parsed = match Frame::parse(bytes, &deep_parser()) {
            Ok(Frame::Single(parsed)) => parsed,
            Ok(Frame::Batch(all)) if may_be_batch => {
                return all.into_iter().for_each(|one| self.take(one.as_bytes(), false));
            }
            Ok(Frame::Batch(_)) | Err(_) => return,
        };
        let message = match self.upstream.screen(&parsed, bytes) {
            Screening::Take => bytes.to_vec(),
            Screening::Replace(other) => other.into(),
            Screening::Drop => return,
        };
        if let Message::Response { id: Some(id), outcome } = &parsed {
            self.upstream.request_closed(id, outcome.map_or(Closure::Failed, Closure::Answered));
        }
        let _client_is_done = self.host.send(message);
    }
}

impl Relay for Unguarded {
    type Server = Upstream;
    type News = Infallible;

    fn server(&mut self) -> &mut Upstream {
        &mut self.upstream
    }

    fn take_from_host(&mut self, message: toolbound_transport::Message) {
        self.upstream.send_own(message.into_parts().0, Context::default());
    }

    fn take_from_server(&mut self, message: toolbound_transport::Message) {
        self.take(message.bytes(), true);
    }

    /// No link in memory has a limit.
    fn oversized_from_host(&mut self, _: &Oversized) {}

    fn oversized_from_server(&mut self, ends: &Oversized) {
        if let Some(id) = Id::recover_response(ends.head(), ends.tail()) {
            let cause = format!("the server's message of {} bytes is over the limit", ends.size());
            self.take(
                compose::error(Some(&id), code::INTERNAL_ERROR, &cause, None).as_bytes(),
                false,
            );
        }
    }

    fn tick(&mut self) {
        self.upstream.tick();
    }

    fn hear(&mut self, news: Infallible) {
        match news {}
    }

    fn follow_up(&mut self) -> Option<End> {
        loop {
            match self.upstream.next_report()? {
                Report::Unanswerable(id, loss) => {
                    let error =
                        compose::error(Some(&id), code::INTERNAL_ERROR, &loss.to_string(), None);
                    let _client_is_done = self.host.send(error.into_bytes());
                }
                Report::Notification(_) | Report::Replaced => {}
                Report::Ended(end) => return Some(end),
            }
        }
    }

    fn is_busy(&self) -> bool {
        false
    }

    fn awaits_answers(&self) -> bool {
        false
    }
}
