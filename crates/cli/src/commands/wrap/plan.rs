//! Planning a wrap against the config, and storing it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toolbound_config::{Environment as _, HostEntry, WrappedTable};
use toolbound_deployment::config::{Config, ThisMachine};
use toolbound_deployment::{Error, Options};
use toolbound_hosts::{
    EntryState, GuardCommand, Mend, Names, Pointer, Reason, ServerEntry, WrapPlan, Wrapped,
};
use toolbound_store::StateFolder;

use crate::host_files::moves::{GuardPaths, changed_paths};
use crate::host_files::program::KeptCopy;
use crate::host_files::selection::Selection;
use crate::host_files::{
    Opened, RecordFile, config_of, discover, existing_config, is_same_file, wrapped_table,
};

/// Wraps files one after another, so that their servers get distinct names.
pub(super) struct Wrapper {
    config_path: PathBuf,
    /// As it was before any wrap.
    pub(super) config: Option<Config>,
    state: StateFolder,
    guard: GuardCommand,
    /// `None` if no path of this machine may be written.
    paths: Option<GuardPaths>,
    names: Names,
    relinked: Vec<String>,
    /// Every host's files, selected or not.
    known: Vec<Result<Opened, Error>>,
}

/// What wrapping one file would do.
pub(super) struct Wrapping {
    pub(super) opened: Opened,
    pub(super) edit: WrapPlan,
    pub(super) mends: Vec<Mend>,
    /// The names that were taken before this file.
    names: Names,
    relinked: Vec<WrappedTable>,
}

impl Wrapping {
    /// Servers whose entries run the guard already, but which the config lacks or has lost track
    /// of, as in a fresh clone or after a renaming or a move. Only the config changes for these.
    pub(super) fn relinked(&self) -> impl Iterator<Item = (&str, Pointer)> {
        self.relinked.iter().map(|table| (table.name.as_str(), pointer_to(&table.pointer)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.edit.servers.is_empty() && self.relinked.is_empty() && self.mends.is_empty()
    }
}

impl Wrapper {
    /// Reads the config, which need not exist.
    pub(super) fn new(
        options: &Options,
        guard: GuardCommand,
        paths: Option<GuardPaths>,
    ) -> Result<Self, Error> {
        let config = existing_config(options)?;
        let mut names = Names::default();
        if let Some(config) = &config {
            for name in config.server_names() {
                names.insert(name, config.host_entry(name)?.as_ref().map(pointer_to));
            }
        }
        let (config_path, state) = (options.config_path()?, options.state_folder()?);
        let known = discover(config.as_ref())?;
        Ok(Self { config_path, config, state, guard, paths, names, relinked: Vec::new(), known })
    }

    /// The file that a server was wrapped from, according to the config.
    pub(super) fn known_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.config.as_ref()?.host_entry(name).ok()??.file)
    }

    /// The kept copy, if a selected entry will run it once this plan is applied.
    pub(super) fn copy_for(&self, plan: &Wrapping, selection: &Selection) -> Option<KeptCopy> {
        let paths = self.paths.as_ref()?;
        let selected = plan.opened.entries.iter().filter(|entry| selection.takes(entry));
        let old = selected.filter_map(|entry| match &entry.state {
            EntryState::Wrapped(wrapped) => Some(paths.mended(wrapped).guard.into()),
            _ => None,
        });
        let new = plan.edit.servers.first().map(|_| paths.program.clone());
        old.chain(new).find_map(|program: PathBuf| KeptCopy::at(&program))
    }

    /// Plans to wrap each entry that is selected. Nothing is written.
    pub(super) fn plan(
        &mut self,
        opened: Opened,
        selection: &Selection,
    ) -> Result<Wrapping, Error> {
        let record = RecordFile::of(&opened.file, &self.state).load()?;
        let at_risk = self.at_risk(&opened, selection)?;
        let select =
            |entry: &ServerEntry| selection.takes(entry) && !at_risk.contains_key(&entry.path);
        let (mut relinked, mut mends) = (Vec::new(), Vec::new());
        for entry in opened.entries.iter().filter(|entry| select(entry)) {
            let EntryState::Wrapped(written) = &entry.state else { continue };
            let wrapped = self.paths.as_ref().map_or(written.clone(), |it| it.mended(written));
            if wrapped != *written {
                let paths = changed_paths(written, &wrapped);
                mends.push(Mend { entry: entry.path.clone(), paths });
            }
            if let Some(table) = self.relink(&opened, entry, &wrapped) {
                self.names.insert(&table.name, Some(pointer_to(&table.pointer)));
                self.relinked.push(table.name.clone());
                relinked.push(table);
            }
        }
        let names = self.names.clone();
        let plan =
            opened.file.plan_wrap(&opened.bytes, &self.guard, &mut self.names, &record, select);
        let mut plan = plan.map_err(|problem| opened.fault(problem))?;
        for left in plan.left.iter_mut().filter(|left| left.reason == Reason::Skipped) {
            left.reason = at_risk.get(&left.entry).copied().unwrap_or(Reason::Skipped);
        }
        Ok(Wrapping { opened, edit: plan, mends, names, relinked })
    }

    /// The selected entries that a wrap could break, for a reason that lies outside their file.
    fn at_risk(
        &self,
        opened: &Opened,
        selection: &Selection,
    ) -> Result<BTreeMap<Vec<String>, Reason>, Error> {
        let unreachable = opened.file.unreachable(&opened.bytes, |name| std::env::var(name).ok());
        let unreachable = unreachable.map_err(|problem| opened.fault(problem))?;
        let risk = |entry: &ServerEntry| {
            let found = unreachable.iter().find(|left| left.entry == entry.path);
            let may_sign_in = entry.may_need_sign_in && !selection.names(entry);
            found
                .map(|left| left.reason)
                .or(opened.is_merged(entry, &self.known).then_some(Reason::Merged))
                .or(may_sign_in.then_some(Reason::MaySignIn))
        };
        let selected = opened.entries.iter().filter(|it| selection.takes(it) && !it.is_guarded());
        Ok(selected.filter_map(|entry| Some((entry.path.clone(), risk(entry)?))).collect())
    }

    fn relink(
        &self,
        opened: &Opened,
        entry: &ServerEntry,
        wrapped: &Wrapped,
    ) -> Option<WrappedTable> {
        let name = &wrapped.server;
        let is_ours = is_same_file(&config_of(&opened.file, wrapped).ok()?, &self.config_path);
        let written = self.config.as_ref().filter(|config| config.has_server(name));
        let is_lost = match written {
            None => !self.names.contains(name) && !name.chars().any(toolbound_wire::is_hidden),
            Some(config) => config.host_entry(name).ok()?.is_some_and(|pointer| {
                if pointer.file == opened.file.path() {
                    opened.entries.iter().all(|entry| entry.path != pointer.entry)
                } else {
                    let is_local = !config.has_url(name);
                    is_local && pointer.entry == entry.path && ThisMachine.is_missing(&pointer.file)
                }
            }),
        };
        let is_process = !wrapped.inner.command.is_empty();
        let is_due = is_ours && is_lost && is_process && !self.relinked.contains(name);
        is_due.then(|| WrappedTable {
            name: name.clone(),
            pointer: HostEntry { file: opened.file.path().to_owned(), entry: entry.path.clone() },
            url: None,
            headers: Vec::new(),
        })
    }

    /// Stores the undo record, then the config, then the host's file, so that a crash between them
    /// loses nothing. Whatever else the host has written to its file since the plan is kept.
    pub(super) fn apply(&self, wrapping: &Wrapping) -> Result<Config, Error> {
        let Wrapping { opened, edit: shown, mends, names, relinked } = wrapping;
        let (edit, bytes) = opened.lock()?;
        self.paths.iter().try_for_each(|paths| paths.refile_state(opened))?;
        let record = RecordFile::of(&opened.file, &self.state);
        let was_shown = |entry: &ServerEntry| {
            shown.servers.iter().any(|server| server.wrapped.entry == entry.path)
        };
        let plan = opened
            .file
            .plan_wrap(&bytes, &self.guard, &mut names.clone(), &record.load()?, was_shown)
            .map_err(|problem| opened.fault(problem))?;
        if plan.servers != shown.servers {
            return Err(opened.changed());
        }
        let new = opened.file.plan_mend(&plan.bytes, mends).map_err(|why| opened.fault(why))?;
        record.store(&plan.record)?;
        let tables = plan.servers.iter().map(wrapped_table).chain(relinked.iter().cloned());
        let tables: Vec<_> = tables.collect();
        let config = Config::edit(&self.config_path, |config| config.with_wrapped(&tables))?;
        if new != bytes {
            edit.commit(&new)?;
        }
        Ok(config)
    }
}

fn pointer_to(entry: &HostEntry) -> Pointer {
    Pointer { file: entry.file.clone(), entry: entry.entry.clone() }
}
