//! One server's settings, with what the lock and the shared state add to them.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use toolbound_config::{ConfigError, Endpoint, ServerSettings};
use toolbound_guard::Policy;
use toolbound_store::shared::Pause;
use toolbound_transport::http::Fetcher;

use crate::Error;
use crate::paths::{absolute, dir_entry};
use crate::remote::Reach;

/// A server, ready to be guarded.
#[derive(Clone, Debug)]
pub struct Server {
    settings: ServerSettings,
    /// Most stdio servers never need it.
    reach: Arc<OnceLock<Arc<Reach>>>,
    /// Names in its settings that no approval has.
    pub(crate) stray_names: Vec<ConfigError>,
    pub(crate) pauses: Vec<Pause>,
    /// Why the lock could not be read.
    pub(crate) lock_fault: Option<String>,
    /// It is started only to be listed, for a person and not for a host.
    pub is_inspected: bool,
    /// Its pin is on trial, and that code is to get none of its data.
    pub(crate) is_kept_from_data: bool,
}

impl Server {
    pub(crate) fn new(mut settings: ServerSettings) -> Self {
        let is_here = settings.endpoint.is_here();
        Arc::make_mut(&mut settings.policy).resolver = is_here.then_some(dir_entry);
        let (reach, stray_names, pauses) = Default::default();
        Self {
            settings,
            reach,
            stray_names,
            pauses,
            lock_fault: None,
            is_inspected: false,
            is_kept_from_data: false,
        }
    }

    /// How to reach it.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// What its guard decides by.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// What is legal in its settings, but probably not meant.
    pub fn warnings(&self) -> impl Iterator<Item = &ConfigError> {
        self.warnings.iter().chain(&self.stray_names)
    }

    /// Its own pause, and those of its tools.
    pub fn pauses(&self) -> &[Pause] {
        &self.pauses
    }

    /// Keeps one more file out of its reach, wherever it is confined.
    pub fn protect(&mut self, path: &Path) -> Result<(), Error> {
        self.sandboxing.secrets.push(absolute(path)?);
        Ok(())
    }

    /// Why the lock cannot be read, in which case everything is withheld.
    pub fn lock_fault(&self) -> Option<&str> {
        self.lock_fault.as_deref()
    }

    /// What fetches the URLs that it supplies, under the config's `[network]`.
    pub fn fetcher(&self) -> Result<Fetcher, Error> {
        Ok(self.reach()?.fetcher.clone())
    }

    /// Its connections and fetched documents, which its clones share.
    pub fn reach(&self) -> Result<Arc<Reach>, Error> {
        if let Some(reach) = self.reach.get() {
            return Ok(Arc::clone(reach));
        }
        let reach = Reach::new(self)?;
        Ok(Arc::clone(self.reach.get_or_init(|| Arc::new(reach))))
    }
}

impl Deref for Server {
    type Target = ServerSettings;

    fn deref(&self) -> &ServerSettings {
        &self.settings
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut ServerSettings {
        &mut self.settings
    }
}
