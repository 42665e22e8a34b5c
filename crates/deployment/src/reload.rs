//! Noticing that a running guard's config, lock, keys or shared state have changed.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;
use tokio::sync::watch;
use toolbound_config::Environment as _;
use toolbound_guard::Mode;
use toolbound_store::file::Watch;

use crate::config::{Config, Server, ThisMachine};
use crate::deployment::Withdrawn;
use crate::journal::Journal;
use crate::ledger::AllClear;
use crate::{Console, Deployment, Error};

/// What the operator is told of a server in audit mode.
pub const AUDIT_MODE: &str =
    "audit mode: calls outside the bound are logged and forwarded, not refused";
const SHUT_OUT: &str = "there is no [callers] table any more, so nobody has any rights until one is back; a restart without one gives every caller all of the server's `allow`, unless the listener needs a table";
const POLL: Duration = Duration::from_millis(300);

/// Keeps one server's policy in step with its files and the shared state.
#[derive(Debug)]
pub struct Reloader {
    deployment: Deployment,
    console: Arc<dyn Console>,
    /// The config, the lock and the baseline.
    watches: [Watch; 3],
    key_watches: Vec<Watch>,
    /// The last good reading of the files.
    server: Server,
    withdrawn: Withdrawn,
    /// Whether the last `[callers]` table has gone, which is as likely meant to cut its members off.
    is_shut_out: bool,
    /// Whether a file has changed since the last reading.
    is_due: bool,
    /// Why the files, and the shared state, could not be read last time.
    file_fault: Option<String>,
    store_fault: Option<String>,
}

impl Reloader {
    /// Starts to watch the server's files, and reads them.
    pub fn new(
        mut deployment: Deployment,
        name: &str,
        console: Arc<dyn Console>,
    ) -> Result<Self, Error> {
        let config = deployment.config();
        let watches =
            [config.path().to_owned(), config.lock_path(), deployment.baseline_path(name)]
                .map(Watch::new);
        // Read again now that it is watched, so that no edit falls between the two.
        deployment.config = Config::load(config.path())?;
        let server = deployment.server_on_disk(name)?;
        let key_watches = server.files.iter().map(Watch::new).collect();
        let (withdrawn, is_shut_out) = (Withdrawn::default(), deployment.track_callers());
        if is_shut_out {
            console.notice(name, &SHUT_OUT);
        }
        Ok(Self {
            deployment,
            console,
            watches,
            key_watches,
            server,
            withdrawn,
            is_shut_out,
            is_due: false,
            file_fault: None,
            store_fault: None,
        })
    }

    /// The server as it is now, with what the shared state holds against it.
    pub fn first(&mut self) -> Arc<Server> {
        self.poll_store();
        self.snapshot()
    }

    /// Polls on a thread of its own, since files and the store may block, until nobody listens.
    pub fn spawn(
        mut self,
        updates: watch::Sender<Arc<Server>>,
        journal: Arc<Journal>,
    ) -> Result<(), Error> {
        let poll = move || {
            while !updates.is_closed() {
                std::thread::sleep(POLL);
                if self.poll_files(&journal) | self.poll_store() {
                    updates.send_replace(self.snapshot());
                }
            }
        };
        let thread = std::thread::Builder::new().name("reload".to_owned()).spawn(poll);
        thread.map(drop).map_err(|cause| Error::system("start a thread", cause))
    }

    fn snapshot(&self) -> Arc<Server> {
        let mut server = self.server.clone();
        server.restrict(self.withdrawn.clone());
        if self.is_shut_out {
            Arc::make_mut(&mut server.policy).callers = Some(Arc::default());
        }
        if self.file_fault.as_deref().is_some_and(is_shortage) {
            Arc::make_mut(&mut server.policy).is_unread = true;
        }
        Arc::new(server)
    }

    fn notice(&self, text: &dyn std::fmt::Display) {
        self.console.notice(self.server.name(), text);
    }

    /// Whether there is a new policy.
    fn poll_files(&mut self, journal: &Journal) -> bool {
        let [config, lock, baseline] = &mut self.watches;
        let is_changing = config.changed();
        let others = [lock, baseline].into_iter().chain(&mut self.key_watches);
        self.is_due |= others.fold(is_changing, |any, watch| watch.changed() | any);
        // Half a config can be a valid and wider one, so it must rest for a poll before it is read.
        // Half of any other file does not parse, and waiting on those would let a server stall edits.
        if is_changing {
            return false;
        }
        let changed = std::mem::take(&mut self.is_due);
        // While something is broken, the fix may come in a file that is not watched yet.
        if !changed && self.file_fault.is_none() {
            return false;
        }
        let (server, fault) = self.read();
        let fault = fault.map(|fault| fault.to_string());
        if !changed && fault == self.file_fault {
            return false;
        }
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.file_fault) {
            self.notice(&match is_shortage(fault) {
                true => format!("everything is withheld until the policy can be read: {fault}"),
                false => format!("keeping the last good policy: {fault}"),
            });
        }
        let _applies_unrecorded =
            journal.event("reload", &json!({ "fault": fault }), SystemTime::now());
        self.file_fault = fault;
        if server.endpoint != self.server.endpoint {
            self.notice(
                &"the server's command or URL has changed; that applies once the host reconnects",
            );
        }
        if server.policy.mode == Mode::Audit && self.server.policy.mode != Mode::Audit {
            self.notice(&AUDIT_MODE);
        }
        if server.policy.bound.is_none() && self.server.policy.bound.is_some() {
            self.notice(&"there is no `allow` any more, so every approved tool can be called; `allow = []` admits none");
        }
        if server.policy.callers.is_some() && self.server.policy.callers.is_none() {
            self.notice(&"the config now has [callers], so a host without a token gets nothing");
        }
        for warning in server.warnings().filter(|new| self.server.warnings().all(|old| old != *new))
        {
            self.notice(&format_args!("warning: {warning}"));
        }
        if server.files != self.server.files {
            self.key_watches = server.files.iter().map(Watch::new).collect();
        }
        self.server = server;
        true
    }

    /// The server from the files that can be read, with the last good version of those that cannot.
    fn read(&mut self) -> (Server, Option<Error>) {
        let name = self.server.name();
        let mut edited = self.deployment.clone();
        let fresh = Config::load(edited.config().path()).and_then(|config| {
            edited.config = config;
            edited.server_on_disk(name)
        });
        let (mut server, mut fault) = match fresh {
            Ok(mut server) => {
                let is_same_config = edited.config.text() == self.deployment.config.text();
                let fault = is_same_config.then(|| self.keep_secrets(&mut server)).flatten();
                for setting in edited.config.changes_needing_restart(&self.deployment.config) {
                    self.notice(&format_args!(
                        "`{setting}` has changed; that applies once the guard restarts"
                    ));
                }
                let was_shut_out = std::mem::replace(&mut self.is_shut_out, edited.track_callers());
                if self.is_shut_out && !was_shut_out {
                    self.notice(&SHUT_OUT);
                }
                self.deployment = edited;
                (server, fault)
            }
            // Taking a server out of the config is no mistake: it takes away all of its authority.
            Err(Error::UnknownServer { .. }) => {
                self.notice(&"the server is no longer in the config, so everything is withheld");
                let mut removed = self.server.clone();
                Arc::make_mut(&mut removed.policy).is_removed = true;
                return (removed, None);
            }
            Err(fault) if self.server.policy.is_removed => {
                return (self.server.clone(), Some(fault));
            }
            Err(fault) => (
                self.deployment.server_on_disk(name).unwrap_or_else(|_| self.server.clone()),
                Some(fault),
            ),
        };
        if let Some(damage) = server.lock_fault.clone() {
            Arc::make_mut(&mut server.policy).approved = self.server.policy.approved.clone();
            fault = fault.or(Some(Error::system("read the lock", damage)));
        }
        (server, fault)
    }

    /// A host's file that is broken or half written must cost no key its mask, and no server its process.
    fn keep_secrets(&self, server: &mut Server) -> Option<Error> {
        let (old, new) = (&self.server.sandboxing, &mut server.sandboxing);
        if old.unplaced_secret.is_some() {
            return None;
        }
        let mut kept = old.secrets.clone();
        kept.retain(|path| !ThisMachine.is_missing(path));
        new.secrets.retain(|path| !kept.contains(path));
        new.secrets.splice(..0, kept);
        new.unplaced_secret.take().map(Error::from)
    }

    /// Whether the restrictions changed. Without a lease calls ask the store themselves, so a failure here admits nothing.
    fn poll_store(&mut self) -> bool {
        let connected = match self.deployment.config.has_store() {
            true => self.deployment.shared.connect(SystemTime::now()).map_err(Error::from),
            false => Ok(()),
        };
        let (asked, tally) = (Instant::now(), self.deployment.shared.quarantine_tally());
        let read = connected.and_then(|()| self.deployment.restrictions(self.server.name()));
        // Redis has no tally, so a guard that cannot reach it refuses at once.
        let tally = tally.filter(|_| read.as_ref().is_ok_and(Withdrawn::spares_every_tool));
        let server = self.server.name().to_owned();
        self.deployment.lease.renew(tally.map(|tally| AllClear { server, asked, tally }));
        match read {
            Ok(withdrawn) => {
                if self.store_fault.take().is_some() {
                    self.notice(&"the shared state is back");
                }
                std::mem::replace(&mut self.withdrawn, withdrawn) != self.withdrawn
            }
            Err(fault) => {
                if self.store_fault.replace(fault.to_string()).is_none() {
                    self.notice(&format_args!(
                        "calls are refused until the shared state is back: {fault}"
                    ));
                }
                false
            }
        }
    }
}

/// Whether a read failed for want of descriptors or memory. Clients can bring that about, and the
/// file may be a sound and stricter one. A lock's or a key's fault is kept only as text.
fn is_shortage(fault: &str) -> bool {
    toolbound_os::SHORTAGES
        .map(std::io::Error::from_raw_os_error)
        .iter()
        .any(|it| fault.contains(&it.to_string()))
}
