//! Starting and dropping a service for each server, as the config gains and loses them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use toolbound_store::file::Watch;

use crate::{Console, Deployment, Error, Service};

/// Stands for a server's name in a notice that is about all of them.
pub(super) const SPEAKER: &str = "gateway";
const POLL: Duration = Duration::from_millis(300);
/// How often a server that failed is tried again, since the cure may be in any file.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) enum Change {
    Started(String, Service),
    Failed(String),
    Removed(String),
}

#[derive(Debug)]
pub(super) struct Roster {
    deployment: Deployment,
    console: Arc<dyn Console>,
    watch: Watch,
    /// Whether the config has changed since it was last read.
    is_due: bool,
    /// Why it could not be read then.
    config_fault: Option<String>,
    /// Each server, and why it has no service, if it has none.
    known: BTreeMap<String, Option<String>>,
    tried: Instant,
}

impl Roster {
    pub(super) fn new(
        mut deployment: Deployment,
        console: Arc<dyn Console>,
    ) -> Result<Self, Error> {
        let watch = Watch::new(deployment.config().path());
        // Read again now that it is watched, so that no edit falls between the two.
        deployment.reread_config()?;
        let (known, tried) = (BTreeMap::new(), Instant::now());
        Ok(Self { deployment, console, watch, is_due: false, config_fault: None, known, tried })
    }

    /// Polls on a thread of its own, since files and the store may block, until nobody listens.
    pub(super) fn spawn(mut self) -> Result<mpsc::UnboundedReceiver<Change>, Error> {
        let (changes, changed) = mpsc::unbounded_channel();
        let poll = move || {
            while !changes.is_closed() {
                std::thread::sleep(POLL);
                if self.poll_config() || self.tried.elapsed() >= RETRY {
                    self.reconcile(|change| drop(changes.send(change)));
                }
            }
        };
        let thread = std::thread::Builder::new().name("roster".to_owned()).spawn(poll);
        thread.map(|_| changed).map_err(|cause| Error::system("start a thread", cause))
    }

    /// Whether there is a new config.
    fn poll_config(&mut self) -> bool {
        // Half a config can be a valid one with fewer servers, so it must rest for a poll.
        if self.watch.changed() {
            self.is_due = true;
            return false;
        }
        if !std::mem::take(&mut self.is_due) && self.config_fault.is_none() {
            return false;
        }
        match self.deployment.reread_config() {
            Ok(()) => self.config_fault = None,
            Err(fault) => {
                let fault = fault.to_string();
                if self.config_fault.as_ref() != Some(&fault) {
                    let text = format_args!("no server is added or removed for now: {fault}");
                    self.console.notice(SPEAKER, &text);
                }
                self.config_fault = Some(fault);
            }
        }
        self.config_fault.is_none()
    }

    pub(super) fn reconcile(&mut self, mut report: impl FnMut(Change)) {
        // Even if no server loads now, one that is added later must not be open to all.
        self.deployment.track_callers();
        let config = self.deployment.config();
        for (name, _) in self.known.extract_if(.., |name, _| !config.has_server(name)) {
            report(Change::Removed(name));
        }
        for name in config.server_names() {
            if self.known.get(name) == Some(&None) {
                continue;
            }
            let fault = match self.start(name) {
                Ok(service) => {
                    report(Change::Started(name.to_owned(), service));
                    None
                }
                Err(fault) => Some(fault.to_string()),
            };
            let before = self.known.insert(name.to_owned(), fault.clone()).flatten();
            if let Some(fault) = fault.filter(|fault| before.as_ref() != Some(fault)) {
                self.console
                    .notice(name, &format_args!("not served until this is mended: {fault}"));
                report(Change::Failed(name.to_owned()));
            }
        }
        self.tried = Instant::now();
    }

    fn start(&self, name: &str) -> Result<Service, Error> {
        if matches!(name, "" | "." | "..") {
            return Err(Error::system("serve it", "its name cannot be part of a URL"));
        }
        Service::start(self.deployment.for_another_server(), name, Arc::clone(&self.console))
    }
}
