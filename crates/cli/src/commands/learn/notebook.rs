//! Watching a run, to draft a block.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context as _;
use serde::Serialize;
use toolbound_confinement::{Plan, Suspects};
use toolbound_deployment::Server;
use toolbound_runtime::trial::{Trial, Witness, watched_command};
use toolbound_sandbox::{Draft, Event, is_always_visible};
use toolbound_sandbox_capabilities::{Access, Capabilities};

use crate::toml::{key, quoted};

/// The smallest sensible blocks for what has been seen. They need a review.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(super) struct Learned {
    /// For the whole server.
    pub(super) block: Capabilities,
    /// For starting it, and for whatever it did outside a tool call.
    pub(super) startup: Capabilities,
    /// For each tool that was called, start-up included.
    pub(super) tools: BTreeMap<String, Capabilities>,
    /// What it tried that no block can grant, and that would get it quarantined.
    pub(super) ungrantable: Vec<String>,
}

/// What a server that runs **unconfined** has been seen to try.
pub(super) struct Notebook {
    drafts: Mutex<Drafts>,
    variables: Capabilities,
}

struct Drafts {
    whole: Draft,
    startup: Draft,
    tools: BTreeMap<String, Draft>,
}

impl Witness for Notebook {
    fn called(&self, tool: &str) {
        let Drafts { startup, tools, .. } = &mut *self.open();
        tools.entry(tool.to_owned()).or_insert_with(|| startup.clone());
    }

    fn saw(&self, event: &Event, suspects: &Suspects) {
        // A refusal that counts for nothing needs no grant, and no warning.
        if !event.was_allowed() && !event.is_violation() {
            return;
        }
        let Drafts { whole, startup, tools } = &mut *self.open();
        let in_flight = suspects.tools();
        let is_idle = in_flight.is_empty();
        let tools =
            tools.iter_mut().filter(|(tool, _)| is_idle || in_flight.contains(tool.as_str()));
        let drafts = tools.map(|(_, draft)| draft).chain([whole]).chain(is_idle.then_some(startup));
        drafts.for_each(|draft| draft.record(event));
    }
}

impl Notebook {
    /// Prepares to watch a server. It sees the variables that the config or its host's entry names,
    /// and `variables`. Reading one cannot be observed, so all of these are drafted.
    pub(super) fn new(server: &Server, variables: &[String]) -> anyhow::Result<Arc<Self>> {
        let draft = Draft::new(&watched_command(server)?);
        let named = Capabilities::from_value(&serde_json::json!({ "env": variables }));
        let named = named.context("cannot pass on a variable")?;
        let granted = server.terms().plan().map(|plan| plan.union()).unwrap_or_default();
        let in_entry = server.sandboxing.variables.in_entry.iter().map(String::as_str);
        let in_entry = in_entry.filter(|name| !is_always_visible(name));
        let known = Vec::from_iter(granted.env().chain(in_entry).map(Access::env));
        let variables = named.join(&Capabilities::covering(&known));
        let drafts = Drafts { whole: draft.clone(), startup: draft, tools: BTreeMap::new() };
        Ok(Arc::new(Self { drafts: Mutex::new(drafts), variables }))
    }

    pub(super) fn trial(self: &Arc<Self>) -> Trial {
        let plan = Plan::operator(self.variables.clone());
        Trial { plan, is_permissive: true, witness: self.clone() }
    }

    fn open(&self) -> MutexGuard<'_, Drafts> {
        self.drafts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn learned(&self) -> Learned {
        let drafts = self.open();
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
    pub(super) fn for_config(&self, server: &str) -> String {
        // The config would expand `${`, and the server picks its own file names.
        let members = members(&self.block).replace("${", "$${");
        format!("[servers.{}.sandbox]\n{members}", key(server))
    }

    /// `capabilities` tables for a publisher's labels file.
    pub(super) fn for_labels(&self) -> String {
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
