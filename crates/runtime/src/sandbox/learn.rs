//! Watching a run, to draft a block.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use toolbound_sandbox::{Draft, Event};
use toolbound_sandbox_capabilities::{Access, Capabilities};

use super::Basis;
use super::plan::Plan;
use super::trial::{Calls, Played, Suspects, Trial, Witness, launch_of};
use crate::config::{Server, confined_command};
use crate::toml::{key, quoted};
use crate::{Console, Deployment, Error, Service};

/// A server that runs **unconfined** while its attempts are recorded.
#[derive(Clone, Debug)]
pub struct Learning {
    deployment: Deployment,
    server: Server,
    variables: Capabilities,
    notebook: Arc<Notebook>,
}

/// The smallest sensible blocks for what has been seen. They need a review.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Learned {
    /// For the whole server.
    pub block: Capabilities,
    /// For starting it, and for whatever it did outside a tool call.
    pub startup: Capabilities,
    /// For each tool that was called, start-up included.
    pub tools: BTreeMap<String, Capabilities>,
    /// What it tried that no block can grant, and that would get it quarantined.
    pub ungrantable: Vec<String>,
}

#[derive(Debug)]
struct Notebook(Mutex<Drafts>);

#[derive(Debug)]
struct Drafts {
    whole: Draft,
    startup: Draft,
    tools: BTreeMap<String, Draft>,
}

impl Notebook {
    fn open(&self) -> MutexGuard<'_, Drafts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Witness for Notebook {
    fn called(&self, tool: &str) {
        let Drafts { startup, tools, .. } = &mut *self.open();
        tools.entry(tool.to_owned()).or_insert_with(|| startup.clone());
    }

    fn saw(&self, event: &Event, suspects: &Suspects<'_>) {
        // A refusal that counts for nothing needs no grant, and no warning.
        if !event.was_allowed() && !event.is_violation() {
            return;
        }
        let Drafts { whole, startup, tools } = &mut *self.open();
        let is_idle = suspects.in_flight.is_empty();
        let tools =
            tools.iter_mut().filter(|(tool, _)| is_idle || suspects.in_flight.contains(&&***tool));
        let drafts = tools.map(|(_, draft)| draft).chain([whole]).chain(is_idle.then_some(startup));
        drafts.for_each(|draft| draft.record(event));
    }
}

impl Learning {
    /// Prepares to watch a server. It sees the variables that the config sets or grants, and
    /// `variables`. Reading one cannot be observed, so all of these are drafted.
    pub fn new(deployment: &Deployment, name: &str, variables: &[String]) -> Result<Self, Error> {
        let server = deployment.server(name)?;
        let draft = Draft::new(&confined_command(launch_of(&server)?));
        let named = Capabilities::from_value(&serde_json::json!({ "env": variables }));
        let named = named.map_err(|problem| Error::system("pass on a variable", problem))?;
        let granted = Plan::of(&server, false).map(|plan| plan.union()).unwrap_or_default();
        let variables = named
            .join(&Capabilities::covering(&granted.env().map(Access::env).collect::<Vec<_>>()));
        let drafts = Drafts { whole: draft.clone(), startup: draft, tools: BTreeMap::new() };
        let notebook = Arc::new(Notebook(Mutex::new(drafts)));
        let plan = Plan::single(Basis::Operator, variables.clone());
        let trial = Trial { plan, is_permissive: true, witness: notebook.clone() };
        Ok(Self { deployment: deployment.on_trial(trial), server, variables, notebook })
    }

    /// Makes these calls. They need no approval, since no model is involved.
    pub async fn play(
        &self,
        calls: &Calls,
        console: Arc<dyn Console>,
    ) -> Result<Vec<Played>, Error> {
        calls.play(self.deployment.clone(), &self.server, console).await
    }

    /// A guard like any other, for a real host, except that its server is watched and not confined.
    pub fn service(&self, console: Arc<dyn Console>) -> Result<Service, Error> {
        Service::start(self.deployment.clone(), self.server.name(), console)
    }

    /// The draft so far.
    pub fn learned(&self) -> Learned {
        let drafts = self.notebook.open();
        let block = |draft: &Draft| draft.block().join(&self.variables);
        Learned {
            block: block(&drafts.whole),
            startup: block(&drafts.startup),
            tools: drafts.tools.iter().map(|(tool, draft)| (tool.clone(), block(draft))).collect(),
            ungrantable: drafts.whole.ungrantable().map(ToString::to_string).collect(),
        }
    }
}

impl Learned {
    /// A `sandbox` table for the config.
    pub fn for_config(&self, server: &str) -> String {
        // The config would expand `${`, and the server picks its own file names.
        let members = members(&self.block).replace("${", "$${");
        format!("[servers.{}.sandbox]\n{members}", key(server))
    }

    /// `capabilities` tables for a publisher's labels file.
    pub fn for_labels(&self) -> String {
        let mut text = format!("[defaults.tools.capabilities]\n{}", members(&self.startup));
        for (tool, block) in &self.tools {
            let _infallible =
                write!(text, "\n[tools.{}.capabilities]\n{}", key(tool), members(block));
        }
        text
    }
}

fn members(block: &Capabilities) -> String {
    let paths = |paths: &mut dyn Iterator<Item = &std::path::Path>| {
        list(paths.map(|path| path.to_string_lossy().into_owned()))
    };
    format!(
        "network = {}\nfilesystem.read = {}\nfilesystem.write = {}\nsubprocess = {}\nenv = {}\n",
        list(block.network().map(ToString::to_string)),
        paths(&mut block.read_paths()),
        paths(&mut block.write_paths()),
        block.subprocess(),
        list(block.env().map(str::to_owned)),
    )
}

fn list(items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.map(|item| quoted(&item)).collect();
    match items.as_slice() {
        [] | [_] => format!("[{}]", items.concat()),
        several => format!("[\n  {},\n]", several.join(",\n  ")),
    }
}
