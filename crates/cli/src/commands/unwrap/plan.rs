//! Planning an unwrap, storing it, and tidying the config afterwards.

use std::path::Path;

use toolbound_config::{HostEntry, WrappedTable};
use toolbound_deployment::{Config, Error, Options};
use toolbound_hosts::{EntryState, GuardCommand, Names, Record, Restored, ServerEntry, UnwrapPlan};
use toolbound_store::StateFolder;

use crate::host_files::{
    Opened, RecordFile, discover, existing_config, is_same_file, wrapped_table,
};

/// What unwrapping one file would do.
pub(super) struct Unwrapping {
    pub(super) opened: Opened,
    pub(super) edit: UnwrapPlan,
    record: RecordFile,
}

impl Unwrapping {
    /// Plans to restore each wrapped entry that `select` accepts. Nothing is written.
    pub(super) fn plan(
        opened: Opened,
        state: &StateFolder,
        select: impl Fn(&ServerEntry) -> bool,
    ) -> Result<Self, Error> {
        let record = RecordFile::of(&opened.file, state);
        let is_selected =
            |server: &str| opened.entries.iter().any(|entry| runs(entry, server) && select(entry));
        let edit = opened.file.plan_unwrap(&opened.bytes, &record.load()?, is_selected);
        let edit = edit.map_err(|problem| opened.fault(problem))?;
        Ok(Self { opened, edit, record })
    }

    /// Stores the host's file, then the undo record.
    pub(super) fn apply(&self) -> Result<(), Error> {
        let Self { opened, edit: shown, record } = self;
        let (edit, bytes) = opened.lock()?;
        let was_shown = |server: &str| shown.restored.iter().any(|one| one.server == server);
        let plan = opened.file.plan_unwrap(&bytes, &record.load()?, was_shown);
        let plan = plan.map_err(|problem| opened.fault(problem))?;
        if plan.restored != shown.restored {
            return Err(opened.changed());
        }
        edit.commit(&plan.bytes)?;
        record.store(&plan.record)
    }
}

/// Removes the tables of restored servers, unless the operator has added to them or another
/// entry still runs them. Names the tables that stay. The lock is left as it is.
pub(super) fn tidy(options: &Options, applied: &[&Unwrapping]) -> Result<Vec<String>, Error> {
    let Some(config) = existing_config(options)? else { return Ok(Vec::new()) };
    let files: Vec<_> = discover(Some(&config))?.into_iter().flatten().collect();
    let is_run = |name: &str| files.iter().flat_map(|file| &file.entries).any(|e| runs(e, name));
    let (mut ours, mut tables) = (Vec::new(), Vec::new());
    for Unwrapping { opened, edit: plan, .. } in applied {
        let again = as_wrap_would(opened, &plan.bytes).unwrap_or_default();
        for Restored { entry, server: name, .. } in &plan.restored {
            let is_its_own = |pointer: &HostEntry| {
                is_same_file(&pointer.file, opened.file.path()) && pointer.entry == *entry
            };
            let Some(pointer) = config.host_entry(name)?.filter(is_its_own) else { continue };
            ours.push(name.clone());
            let table = again.iter().find(|table| table.pointer.entry == *entry);
            if let Some(table) = table.filter(|_| !is_run(name)) {
                tables.push(WrappedTable { name: name.clone(), pointer, ..table.clone() });
            }
        }
    }
    if !tables.is_empty() {
        let tidied =
            Config::edit(&options.config_path()?, |config| config.without_wrapped(&tables))?;
        ours.retain(|name| tidied.has_server(name));
    }
    Ok(ours)
}

fn runs(entry: &ServerEntry, server: &str) -> bool {
    matches!(&entry.state, EntryState::Wrapped(wrapped) if wrapped.server == server)
}

/// The tables that wrapping the restored file would write: anything more is the operator's.
fn as_wrap_would(opened: &Opened, restored: &[u8]) -> Option<Vec<WrappedTable>> {
    let guard = GuardCommand::new(Path::new("toolbound"), None).ok()?;
    let (mut names, record) = (Names::default(), Record::default());
    let plan = opened.file.plan_wrap(restored, &guard, &mut names, &record, |_| true).ok()?;
    Some(plan.servers.iter().map(wrapped_table).collect())
}
