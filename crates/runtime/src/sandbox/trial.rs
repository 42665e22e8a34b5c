//! A run whose events go to `learn` or `attest`, in place of the log and the quarantine.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::mpsc;
use toolbound_jcs::{Document, Node, quote};
use toolbound_sandbox::Event;
use toolbound_wire::{edit, one_line};

use super::plan::Plan;
use crate::config::{Endpoint, Launch, Server};
use crate::inspect::Client;
use crate::session::Surroundings;
use crate::{Console, Deployment, Error, keys, upstream};

const CALLS_FILE_BYTES: u64 = 64 << 20;
/// How much of a failed call's answer is kept.
const EXCERPT_CHARS: usize = 300;

/// Who was at work in a process when it tried something.
pub(crate) struct Suspects<'a> {
    pub(crate) in_flight: Vec<&'a str>,
    /// The tool that the process last ran, or was started for.
    pub(crate) latest: Option<&'a str>,
}

pub(crate) trait Witness: Send + Sync {
    fn called(&self, _tool: &str) {}

    fn saw(&self, event: &Event, suspects: &Suspects<'_>);
}

pub(crate) struct Trial {
    pub(crate) plan: Plan,
    /// Whether what lies outside the plan is allowed.
    pub(crate) is_permissive: bool,
    pub(crate) witness: Arc<dyn Witness>,
}

impl fmt::Debug for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trial").field("plan", &self.plan).finish_non_exhaustive()
    }
}

impl Deployment {
    pub(crate) fn on_trial(&self, trial: Trial) -> Self {
        let mut deployment = self.clone();
        deployment.options.trial = Some(Arc::new(trial));
        deployment
    }
}

/// The command that is watched.
pub(crate) fn launch_of(server: &Server) -> Result<&Launch, Error> {
    match server.endpoint() {
        Endpoint::Command(launch) => {
            Ok(server.front.as_ref().map_or(launch, |front| &front.launch))
        }
        Endpoint::HostOnly(_) => Err(Error::server(
            server.name(),
            "only its host knows its command; give one after `--`, or in the config",
        )),
        Endpoint::Url(_) => Err(Error::server(
            server.name(),
            "it is reached by URL, and only a process on this machine can be watched",
        )),
    }
}

/// Tool calls to make, in order.
#[derive(Clone, Debug)]
pub struct Calls {
    /// Each tool, and its arguments as they were written.
    list: Vec<(String, String)>,
    patience: Duration,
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

impl Calls {
    /// Reads `{"tool", "arguments"}` objects, one a line or as one array. `name` may stand for
    /// `tool`. Each call gets `patience` to finish.
    pub fn read(path: &Path, patience: Duration) -> Result<Self, Error> {
        let list = keys::read_file(path, CALLS_FILE_BYTES, parse)?;
        Ok(Self { list, patience })
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = &str> {
        self.list.iter().map(|(tool, _)| tool.as_str())
    }

    /// Starts the server, with no guard before it, makes each call and stops it.
    pub(crate) async fn play(
        &self,
        deployment: Deployment,
        server: &Server,
        console: Arc<dyn Console>,
    ) -> Result<Vec<Played>, Error> {
        let (control, _unheard) = mpsc::unbounded_channel();
        let around =
            Surroundings { deployment: Arc::new(deployment), console, journal: None, control };
        let upstream = upstream::connect(&around, &Arc::new(server.clone())).await?;
        let mut client = Client::new(upstream.link, server);
        let played = self.make_each(&mut client).await;
        let status = upstream.attendant.stop().await;
        played.map_err(|problem| match status.filter(|status| !status.success()) {
            Some(status) => Error::server(server.name(), format_args!("{problem} ({status})")),
            None => Error::server(server.name(), problem),
        })
    }

    async fn make_each(&self, client: &mut Client) -> Result<Vec<Played>, String> {
        let (era, _) = client.greet().await?;
        // A guard lists before any call, so whatever listing needs belongs in the block.
        let _some_servers_have_no_tools = client.ask("tools/list", &era.params()).await?;
        client.patience = self.patience;
        let mut played = Vec::new();
        for (number, (tool, arguments)) in (1..).zip(&self.list) {
            let members = [("name", Some(&*quote(tool))), ("arguments", Some(&**arguments))];
            let answer = client.ask("tools/call", &edit::with(&era.params(), &members)).await;
            let answer = answer.map_err(|problem| format!("call {number}, `{tool}`: {problem}"))?;
            let failure = failure(answer).map(|text| text.chars().take(EXCERPT_CHARS).collect());
            played.push(Played { tool: tool.clone(), failure });
        }
        Ok(played)
    }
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

fn parse(json: &[u8]) -> Result<Vec<(String, String)>, String> {
    let calls = match Document::parse(json) {
        Ok(whole) if whole.root().raw().starts_with('{') => vec![call(whole.root())?],
        Ok(whole) => {
            let numbered =
                |(number, node)| call(node).map_err(|why| format!("call {number}: {why}"));
            (1..).zip(whole.root().items()).map(numbered).collect::<Result<_, _>>()?
        }
        Err(error) if json.trim_ascii_start().starts_with(b"[") => return Err(error.to_string()),
        Err(_) => {
            let lines = (1..).zip(json.split(|byte| matches!(byte, b'\n' | b'\r')));
            let read = |(number, line)| {
                let parsed = Document::parse(line)
                    .map_err(|error| error.to_string().replace("line 1, ", ""));
                parsed
                    .and_then(|line| call(line.root()))
                    .map_err(|why| format!("line {number}: {why}"))
            };
            let lines = lines.filter(|(_, line)| !line.trim_ascii().is_empty());
            lines.map(read).collect::<Result<_, _>>()?
        }
    };
    if calls.is_empty() { Err(format!("it holds no call; {SHAPE}")) } else { Ok(calls) }
}

const SHAPE: &str = r#"a call is {"tool": "NAME", "arguments": {…}}"#;

fn call(node: Node<'_>) -> Result<(String, String), String> {
    let mut keys = node.entries().filter_map(|(key, _)| key.as_str());
    if let Some(key) = keys.find(|key| !["tool", "name", "arguments"].contains(&&**key)) {
        return Err(format!("unknown member {key:?}; {SHAPE}"));
    }
    let tool = node.get("tool").xor(node.get("name")).and_then(Node::as_str);
    let tool = tool.ok_or_else(|| format!("it must name one tool; {SHAPE}"))?;
    let mut arguments = node.get("arguments").map_or("{}", Node::raw).as_bytes().to_vec();
    if !arguments.starts_with(b"{") {
        return Err("`arguments` must be an object".to_owned());
    }
    one_line(&mut arguments);
    Ok((tool.into_owned(), String::from_utf8_lossy(&arguments).into_owned()))
}
