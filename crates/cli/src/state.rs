//! The shared state as an operator reaches it, with or without a config.

use std::collections::BTreeSet;
use std::path::PathBuf;

use toolbound_runtime::{Deployment, Error, LEASE, Options};
use toolbound_seals::{Delegation, RevocationId};
use toolbound_store::StateFolder;
use toolbound_store::audit::{Line, Reader};
use toolbound_store::shared::{DEFAULT_TIMEOUT, Revocation, RevocationKind, SharedState};
use toolbound_wire::edit;

use crate::host_files::{discover, path_in_entry};

/// Revocations, quarantines, nonces and flow labels, wherever these options keep them.
#[derive(Debug)]
pub(crate) struct State {
    deployment: Option<Deployment>,
    folder: StateFolder,
    local: SharedState,
}

impl State {
    /// The config's store. With no config, and none named in `options`, the state folder's.
    pub(crate) fn open(options: Options) -> Result<Self, Error> {
        let folder = options.state_folder()?;
        let is_named = options.config.is_some();
        let deployment = match Deployment::open(options) {
            Err(Error::NoConfig(_)) if !is_named => None,
            opened => Some(opened?),
        };
        let local = SharedState::sqlite(folder.database(), DEFAULT_TIMEOUT);
        Ok(Self { deployment, folder, local })
    }

    /// The deployment, if there is a config.
    pub(crate) fn deployment(&self) -> Option<&Deployment> {
        self.deployment.as_ref()
    }

    /// The store.
    pub(crate) fn shared(&self) -> &SharedState {
        self.deployment.as_ref().map_or(&self.local, Deployment::shared)
    }

    /// Whether the store is Redis or Valkey.
    pub(crate) fn is_redis(&self) -> bool {
        self.deployment.as_ref().is_some_and(|deployment| deployment.config().has_store())
    }

    /// Records revocations, and says of each whether it is new. Once this returns, every running
    /// guard that shares the store refuses new calls under them.
    pub(crate) fn revoke(&self, revocations: &[Revocation]) -> Result<Vec<bool>, Error> {
        let recorded = revocations.iter().map(|revocation| self.shared().revoke(revocation));
        let are_new = recorded.collect::<Result<_, _>>()?;
        // Outwaits every lease, and the poll at which a verifier's or an endorsing key falls.
        // With Redis, running guards meanwhile take the copy that survives its loss.
        if self.is_redis() || revocations.iter().any(|one| one.kind() != RevocationKind::Delegation)
        {
            std::thread::sleep(LEASE);
        }
        Ok(are_new)
    }

    /// Whether the store, or the config's `revoked_keys`, withdraws anything that a delegation rests on.
    pub(crate) fn is_revoked(&self, delegation: &Delegation) -> Result<bool, Error> {
        let stored = if self.shared().exists() { self.shared().revocations()? } else { Vec::new() };
        let listed = self.deployment.as_ref().map(|it| it.config().revoked_keys());
        Ok(delegation.revocation_ids().any(|id| {
            let kind = match id {
                RevocationId::Delegation(_) => RevocationKind::Delegation,
                RevocationId::Key(key) if listed.is_some_and(|keys| keys.contains(&key)) => {
                    return true;
                }
                RevocationId::Key(_) => RevocationKind::Key,
            };
            let id = id.to_string();
            stored.iter().any(|one| one.kind() == kind && one.id() == id)
        }))
    }

    /// Reasons to think that a guard on this machine uses another store, and so would miss a change to this one.
    pub(crate) fn doubts(&self) -> Vec<String> {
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
            for entry in opened.entries() {
                let toolbound_hosts::State::Wrapped(wrapped) = &entry.state else { continue };
                let variable = wrapped.inner.env.iter().find(|(name, _)| name == "TOOLBOUND_STATE");
                let named =
                    wrapped.state_dir.as_deref().or(variable.map(|(_, path)| path.expose()));
                folders.extend(named.and_then(|path| path_in_entry(opened.file(), path).ok()));
            }
        }
        folders
    }
}

/// `approve` writes to the log too, and that shows no guard.
fn has_guard_records(folder: &StateFolder) -> bool {
    let Ok(mut log) = Reader::open(folder.audit_log()) else { return false };
    let mut lines = std::iter::from_fn(|| log.next_line().ok()?);
    lines.any(
        |line| matches!(line, Line::Record(record) if !record.contains(r#""event":"approval""#)),
    )
}

/// The stores that a folder's audit log names. A log that cannot be read names none.
fn stores_started_with(folder: PathBuf) -> BTreeSet<String> {
    let mut stores = BTreeSet::new();
    let Ok(mut log) = Reader::open(StateFolder::at(folder).audit_log()) else { return stores };
    while let Ok(Some(line)) = log.next_line() {
        if let Line::Record(record) = line
            && record.contains(r#""event":"start""#)
        {
            stores.extend(edit::get_text(&record, &["store"]).map(String::from));
        }
    }
    stores
}
