//! Pausing a server, taking its approvals back, and removing it.
//!
//! These go by its name, so they work on a server whose settings no longer resolve. Each opens the
//! log first, so that one that cannot be written stops the change.

use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::json;
use toolbound_config::nearest;
use toolbound_declarations::Declaration;
use toolbound_store::Shelf;
use toolbound_store::file::Edit;
use toolbound_store::shared::Pause;

use crate::config::Config;
use crate::journal::Journal;
use crate::{Deployment, Error};

impl Deployment {
    /// Records a pause, and says whether it is new. It binds every guard within a [`LEASE`](crate::LEASE).
    pub fn pause(&self, pause: &Pause) -> Result<bool, Error> {
        let journal = Journal::open_by_name(self, pause.server())?;
        let is_new = self.shared.pause(pause)?;
        if is_new {
            let detail = Some(pause.reason()).filter(|reason| !reason.is_empty());
            let fields = json!({ "name": pause.tool(), "detail": detail });
            journal.event("pause", &fields, SystemTime::now())?;
        }
        Ok(is_new)
    }

    /// Ends a pause, once that is in the log.
    pub fn resume(&self, pause: &Pause) -> Result<(), Error> {
        let journal = Journal::open_by_name(self, pause.server())?;
        journal.event("resume", &json!({ "name": pause.tool() }), SystemTime::now())?;
        Ok(self.shared.resume(pause.server(), pause.tool()).map(drop)?)
    }

    /// What is approved of a server, or has been exposed on its publisher's word.
    pub fn accepted(&self, name: &str) -> Result<Vec<Declaration>, Error> {
        Ok(self.lock()?.server(name).accepted(&self.first_sights(name)?).cloned().collect())
    }

    /// Makes these declarations, or with none all of a server's, wait for approval again. Gives them.
    pub fn take_back(&self, name: &str, keys: &[String]) -> Result<Vec<Declaration>, Error> {
        let accepted = self.accepted(name)?;
        if accepted.is_empty() && !self.config.has_server(name) {
            return Err(self.config.unknown_server(name).into());
        }
        let journal = Journal::open_by_name(self, name)?;
        let (seen, trusts) = (self.first_sights(name)?, self.config.trusts_publishers());
        let taken = self.edit_lock(|lock| lock.server_mut(name).take_back(keys, &seen, trusts))?;
        let taken = taken.map_err(|key| {
            let known = accepted.iter().map(Declaration::key).filter(|key| key.len() <= 256);
            let hint =
                nearest(key, known).map(|it| format!("; did you mean `{}`?", it.escape_debug()));
            Error::server(name, format_args!("`{key}` is not approved{}", hint.unwrap_or_default()))
        })?;
        if !taken.is_empty() {
            journal.taken_back(&taken)?;
        }
        Ok(taken)
    }

    /// The files that guards have saved about a server. None is the server's own.
    pub fn saved_files(&self, name: &str) -> Vec<PathBuf> {
        let (folder, scope) = (self.state_folder(), self.scope());
        let paths = Shelf::ALL.into_iter().map(|shelf| folder.document(shelf, &scope, name));
        paths.filter(|path| path.exists()).collect()
    }

    /// Takes a server out of the config, the lock and the saved files. If that is cut short, a
    /// second run finishes it. The shared state is left, since other configs go by the same names.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let approvals = self.lock()?.server(name).approvals().count();
        let journal = Journal::open_by_name(self, name)?;
        // The config goes first: a guard that lost only its lock would start the server unpinned.
        if self.config.has_server(name) {
            let _paused = self.pause_servers()?;
            Config::edit(self.config.path(), |config| config.without_server(name))?;
        }
        journal.event("remove", &json!({ "approvals": approvals }), SystemTime::now())?;
        self.edit_lock(|lock| lock.remove_server(name))?;
        for path in self.saved_files(name) {
            Edit::begin_private(path)?.remove()?;
        }
        Ok(())
    }
}
