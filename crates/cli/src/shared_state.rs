//! The shared state as an operator reaches it, with or without a config.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::Value;
use toolbound_deployment::{Deployment, Error};
use toolbound_store::StateFolder;
use toolbound_store::audit::{Line, Reader, Rotation};
use toolbound_store::shared::{DEFAULT_TIMEOUT, SharedState};
use toolbound_wire::edit;

use crate::host_files::{discover, path_in_entry, variable};
use crate::options::Global;
use crate::terminal;

/// Revocations, quarantines, nonces and flow labels, wherever these options keep them.
pub(crate) struct SelectedState {
    pub(crate) deployment: Option<Deployment>,
    folder: StateFolder,
    local: SharedState,
}

impl SelectedState {
    /// The config's store. With no config, and none named, the state folder's.
    pub(crate) fn open(global: &Global) -> Result<Self, Error> {
        let folder = global.options().state_folder()?;
        let deployment = global.optional_deployment()?;
        let local = SharedState::sqlite(folder.database(), DEFAULT_TIMEOUT);
        Ok(Self { deployment, folder, local })
    }

    pub(crate) fn shared(&self) -> &SharedState {
        self.deployment.as_ref().map_or(&self.local, Deployment::shared)
    }

    pub(crate) fn folder(&self) -> &StateFolder {
        &self.folder
    }

    /// Whether the store is Redis or Valkey.
    pub(crate) fn is_redis(&self) -> bool {
        self.deployment.as_ref().is_some_and(|deployment| deployment.config().has_store())
    }

    /// Prints a result, with the store that it speaks of.
    pub(crate) fn print_json(&self, mut result: Value) -> anyhow::Result<()> {
        terminal::set(&mut result, "store", self.shared().to_string());
        terminal::print_json(&result)
    }

    /// A change that went to the wrong store must not pass in silence.
    pub(crate) fn warn_of_doubts(&self) {
        let doubts = self.doubts();
        if !doubts.is_empty() {
            let remedy = "To reach a guard, run this with its --config and its --state-dir.";
            terminal::warn(format_args!("{}\n{remedy}", doubts.join("\n")));
        }
    }

    /// What a Redis lists after a loss is not all that it was told.
    pub(crate) fn warn_unless_ready(&self) {
        if let Err(fault) = self.shared().connect(SystemTime::now()) {
            terminal::warn(fault);
        }
    }

    /// Reasons to think that a guard on this machine uses another store, and so would miss a change to this one.
    fn doubts(&self) -> Vec<String> {
        let here = self.shared().to_string();
        let folders = StateFolder::usual().into_iter().chain([self.folder.clone()]);
        let folders = folders.map(|folder| folder.path().to_owned()).chain(self.hosts_folders());
        let mut used: BTreeSet<_> =
            BTreeSet::from_iter(folders).into_iter().flat_map(stores_started_with).collect();
        let is_used = used.remove(&here);
        let mut doubts = Vec::from_iter(used.iter().map(|other| {
            format!("guards on this machine have also used {other}, which this does not change")
        }));
        if !is_used && !self.is_redis() && !has_guard_records(&self.folder) {
            doubts.push(format!("no guard has run with {here} yet"));
        }
        doubts
    }

    /// The state folders that hosts' files give their guards.
    fn hosts_folders(&self) -> Vec<PathBuf> {
        let files = discover(self.deployment.as_ref().map(Deployment::config)).unwrap_or_default();
        let mut folders = Vec::new();
        for opened in files.iter().flatten() {
            for entry in &opened.entries {
                let toolbound_hosts::EntryState::Wrapped(wrapped) = &entry.state else { continue };
                let named = wrapped.state_dir.as_deref().or(variable(wrapped, "TOOLBOUND_STATE"));
                folders.extend(named.and_then(|path| path_in_entry(&opened.file, path).ok()));
            }
        }
        folders
    }
}

/// The operator's commands write to the log too, and that shows no guard.
fn has_guard_records(folder: &StateFolder) -> bool {
    let is_a_guards = |event: &str| matches!(event, "start" | "stop" | "decision" | "review");
    records(folder)
        .any(|record| edit::get_text(&record, &["event"]).is_some_and(|it| is_a_guards(&it)))
}

fn stores_started_with(folder: PathBuf) -> BTreeSet<String> {
    records(&StateFolder::at(folder))
        .filter(|record| record.contains(r#""event":"start""#))
        .filter_map(|record| edit::get_text(&record, &["store"]).map(String::from))
        .collect()
}

/// The newest records of a folder's audit log: as many as fill one file of the default size.
fn records(folder: &StateFolder) -> impl Iterator<Item = String> {
    let mut log = Reader::open_at_end(folder.audit_log()).ok();
    let mut left = Rotation::default().max_bytes;
    std::iter::from_fn(move || {
        let record = match log.as_mut()?.previous_line().ok()?? {
            Line::Record(record) => record,
            Line::Damaged => String::new(),
        };
        left = left.checked_sub(record.len().max(64) as u64)?;
        Some(record)
    })
}
