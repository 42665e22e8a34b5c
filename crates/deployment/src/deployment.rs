//! A config together with its lock and state: everything on disk that a decision rests on.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use toolbound_config::Overrides;
use toolbound_regate::{Facts, Lock, Offer, Restrictions, Review, ServerLock};
use toolbound_store::file::{self, DEFAULT_MAX_BYTES, Edit};
use toolbound_store::shared::{DEFAULT_TIMEOUT, Pause, RevocationKind, SharedState};
use toolbound_store::{Shelf, StateFolder};
use toolbound_transport::http::oauth::TokenStore;
use toolbound_trust_policy::HostKind;

use crate::Error;
use crate::config::{Config, Server, absolute};
use crate::ledger::{Lease, SharedLedger, tool_id};
use crate::term_store::SharedTerms;

/// Where the config and the state are, and what overrides the config. The default overrides nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The config, if not at [`Config::default_path`].
    pub config: Option<PathBuf>,
    /// The state folder, if not `$TOOLBOUND_STATE` or the user's.
    pub state_dir: Option<PathBuf>,
    /// Overrides `host`.
    pub host: Option<HostKind>,
    /// Overrides `component`.
    pub component: Option<String>,
    /// Overrides `seals.delegation`.
    pub delegation: Option<PathBuf>,
    /// Overrides the server's `command`. It is not expanded.
    pub command: Option<Vec<OsString>>,
    /// Whether what a server is refused while it is inspected is recorded, as a guard records it.
    pub records_requests: bool,
}

impl Options {
    /// Where the config is, or would be.
    pub fn config_path(&self) -> Result<PathBuf, Error> {
        absolute(&self.config.clone().map_or_else(Config::default_path, Ok)?)
    }

    /// The state folder.
    pub fn state_folder(&self) -> Result<StateFolder, Error> {
        let folder = self
            .state_dir
            .clone()
            .map_or_else(StateFolder::locate, |path| Ok(StateFolder::at(path)))?;
        Ok(StateFolder::at(absolute(folder.path())?))
    }
}

impl Config {
    /// Resolves a server from the config alone: its policy has no approvals yet.
    pub fn server(&self, name: &str, options: &Options) -> Result<Server, Error> {
        let overrides = Overrides {
            host: options.host,
            component: options.component.clone(),
            delegation: options.delegation.as_deref().map(absolute).transpose()?,
            command: options.command.clone(),
        };
        Ok(Server::new(self.resolve(name, &overrides)?))
    }
}

/// A config, its lock and its state. Opening one writes nothing.
#[derive(Clone, Debug)]
pub struct Deployment {
    pub(crate) options: Options,
    pub(crate) config: Config,
    folder: StateFolder,
    pub(crate) shared: Arc<SharedState>,
    pub(crate) lease: Arc<Lease>,
    /// Whether any clone has had a config with `[callers]`.
    had_callers: Arc<AtomicBool>,
}

impl Deployment {
    /// Reads the config.
    pub fn open(options: Options) -> Result<Self, Error> {
        let config = Config::load(&options.config_path()?)?;
        Self::with_config(options, config)
    }

    /// Takes a config that is already read.
    pub fn with_config(options: Options, config: Config) -> Result<Self, Error> {
        // For a program that embeds the runtime, this is start-up.
        crate::installed::own_program();
        let folder = options.state_folder()?;
        let shared = match config.store_url()? {
            None => SharedState::sqlite(folder.database(), DEFAULT_TIMEOUT),
            Some(url) => SharedState::redis(&url, DEFAULT_TIMEOUT)?,
        };
        let had_callers = Arc::new(config.has_callers().into());
        Ok(Self {
            options,
            config,
            folder,
            shared: Arc::new(shared),
            lease: Arc::default(),
            had_callers,
        })
    }

    /// Reads the config again. After a fault it is as it was.
    pub fn reread_config(&mut self) -> Result<(), Error> {
        self.config = Config::load(self.config.path())?;
        Ok(())
    }

    /// A copy with which to guard another server, since a lease speaks for one.
    #[must_use]
    pub fn for_another_server(&self) -> Self {
        Self { lease: Arc::default(), ..self.clone() }
    }

    /// Remembers that the config has `[callers]`, if it does. Says whether it has lost its last table.
    pub fn track_callers(&self) -> bool {
        let has_callers = self.config.has_callers();
        self.had_callers.fetch_or(has_callers, Ordering::SeqCst) && !has_callers
    }

    /// The config.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The command line's overrides.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The state folder.
    pub fn state_folder(&self) -> &StateFolder {
        &self.folder
    }

    /// Revocations, quarantines, nonces and flow labels.
    pub fn shared(&self) -> &SharedState {
        &self.shared
    }

    /// What a guard of this server puts its questions to.
    pub fn ledger(&self, name: &str) -> SharedLedger {
        SharedLedger {
            shared: Arc::clone(&self.shared),
            terms: SharedTerms(Arc::clone(&self.shared)),
            lease: Arc::clone(&self.lease),
            server: name.to_owned(),
            config_flag: self.config.config_flag(),
            is_confined: true,
        }
    }

    /// The tokens that `toolbound login` stored.
    pub fn tokens(&self) -> TokenStore {
        TokenStore::new(self.state_folder().path().join("tokens"))
    }

    /// The lock. One that does not exist is empty.
    pub fn lock(&self) -> Result<Lock, Error> {
        match file::read_text(self.config.lock_path(), DEFAULT_MAX_BYTES) {
            Err(error) if error.is_not_found() => Ok(Lock::default()),
            text => self.parse_lock(text?.as_str()),
        }
    }

    /// Changes the lock while no other process can. A damaged lock is an error, and is left as it is.
    pub(crate) fn edit_lock<T>(&self, change: impl FnOnce(&mut Lock) -> T) -> Result<T, Error> {
        self.edit_lock_logged(change, |_| Ok(()))
    }

    /// The change takes effect only after `log` has recorded it.
    pub(crate) fn edit_lock_logged<T>(
        &self,
        change: impl FnOnce(&mut Lock) -> T,
        log: impl FnOnce(&T) -> Result<(), Error>,
    ) -> Result<T, Error> {
        let path = self.config.lock_path();
        let _paused = self.pause_servers()?;
        let edit = Edit::begin(&path)?;
        let saved = edit.read_text(DEFAULT_MAX_BYTES)?;
        let before = saved
            .as_ref()
            .map(|text| self.parse_lock(text.as_str()))
            .transpose()?
            .unwrap_or_default();
        let mut lock = before.clone();
        let outcome = change(&mut lock);
        lock.keep_former_tools(&before, |server, tool| self.config.follows_schema(server, tool));
        if lock != before {
            let json = lock.to_json().map_err(|problem| Error::file(&path, problem))?;
            edit.commit_after(saved.unwrap_or_default().encode(&json), || log(&outcome))?;
        } else {
            log(&outcome)?;
        }
        Ok(outcome)
    }

    fn parse_lock(&self, text: &str) -> Result<Lock, Error> {
        Lock::parse(text.as_bytes()).map_err(|problem| {
            let has_conflict = text.lines().any(|line| line.starts_with("<<<<<<<"));
            let hint = if has_conflict { "; it has an unresolved merge conflict" } else { "" };
            Error::file(self.config.lock_path(), format_args!("{problem}{hint}"))
        })
    }

    /// A server with its approvals and restrictions. A damaged lock is its [`Server::lock_fault`].
    pub fn server(&self, name: &str) -> Result<Server, Error> {
        let mut server = self.server_on_disk(name)?;
        server.restrict(self.restrictions(name)?);
        Ok(server)
    }

    /// As [`server`](Self::server), without asking the shared state.
    pub fn server_on_disk(&self, name: &str) -> Result<Server, Error> {
        let mut server = self.config.server(name, &self.options)?;
        let lock = self.lock();
        server.lock_fault = lock.as_ref().err().map(ToString::to_string);
        let policy = Arc::make_mut(&mut server.policy);
        policy.approved = lock.ok().map(|mut lock| lock.remove_server(name).unwrap_or_default());
        policy.baseline = self.first_sights(name)?;
        server.stray_names = self.config.stray_names(&server, None);
        Ok(server)
    }

    /// What guards have exposed on a trusted publisher's word.
    pub fn first_sights(&self, name: &str) -> Result<ServerLock, Error> {
        let json = self.folder.load(Shelf::Baselines, &self.scope(), name)?;
        let read = json.map(|json| ServerLock::parse(&json)).transpose();
        Ok(read
            .map_err(|problem| Error::file(self.baseline_path(name), problem))?
            .unwrap_or_default())
    }

    pub(crate) fn baseline_path(&self, name: &str) -> PathBuf {
        self.folder.document(Shelf::Baselines, &self.scope(), name)
    }

    /// Keeps apart the stored documents of servers that have one name in different configs.
    pub(crate) fn scope(&self) -> String {
        let path = self.config.path();
        toolbound_os::real_path(path).as_deref().unwrap_or(path).to_string_lossy().into_owned()
    }

    pub(crate) fn restrictions(&self, name: &str) -> Result<Withdrawn, Error> {
        let mut withdrawn = Withdrawn::default();
        if !self.shared.exists() {
            return Ok(withdrawn);
        }
        let own_tools = tool_id(name, "");
        for revocation in self.shared.revocations()? {
            let id = revocation.id();
            match revocation.kind() {
                RevocationKind::Key => {
                    withdrawn.listed.revoked_keys.extend(id.parse::<toolbound_jose::Thumbprint>())
                }
                RevocationKind::Tool => withdrawn
                    .listed
                    .revoked_tools
                    .extend(id.strip_prefix(&own_tools).map(str::to_owned)),
                _ => {}
            }
        }
        for quarantine in
            self.shared.quarantines()?.iter().filter(|quarantine| quarantine.server() == name)
        {
            withdrawn.whole_server |= quarantine.tool().is_none();
            withdrawn.listed.quarantined_tools.extend(quarantine.tool().map(str::to_owned));
        }
        withdrawn.pauses = self.pauses(name)?;
        Ok(withdrawn)
    }

    /// The pauses of a server and of its tools.
    pub fn pauses(&self, name: &str) -> Result<Vec<Pause>, Error> {
        let mut all = self.shared.pauses()?;
        all.retain(|pause| pause.server() == name);
        Ok(all)
    }
}

/// What the shared state holds against one server.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Withdrawn {
    listed: Restrictions,
    whole_server: bool,
    pauses: Vec<Pause>,
}

impl Withdrawn {
    pub(crate) fn spares_every_tool(&self) -> bool {
        let Restrictions { revoked_tools, quarantined_tools, .. } = &self.listed;
        revoked_tools.is_empty()
            && quarantined_tools.is_empty()
            && !self.whole_server
            && self.pauses.is_empty()
    }
}

impl Server {
    pub(crate) fn restrict(&mut self, withdrawn: Withdrawn) {
        self.pauses = withdrawn.pauses;
        let policy = Arc::make_mut(&mut self.policy);
        let own = &mut policy.restrictions;
        own.revoked_keys.extend(withdrawn.listed.revoked_keys);
        own.revoked_tools.extend(withdrawn.listed.revoked_tools);
        own.quarantined_tools.extend(withdrawn.listed.quarantined_tools);
        if withdrawn.whole_server {
            let known =
                policy.approved.iter().chain([&policy.baseline]).flat_map(ServerLock::approvals);
            let tools = known
                .map(|approval| approval.declaration())
                .filter(|known| known.kind() == toolbound_declarations::Kind::Tool);
            own.quarantined_tools.extend(tools.map(|tool| tool.name().to_owned()));
        }
    }

    /// Reviews an offer exactly as this server's guard would. A damaged lock is an error.
    pub fn review(&self, offer: &Offer, now: SystemTime) -> Result<Review, Error> {
        let policy = self.policy();
        let damaged = || Error::system("read the lock", self.lock_fault().unwrap_or_default());
        let mut facts =
            Facts::new(&policy.trust, policy.approved.as_ref().ok_or_else(damaged)?, now);
        (facts.baseline, facts.restrictions) = (&policy.baseline, &policy.restrictions);
        let mut offer = offer.clone();
        for supplied in &policy.attestations {
            if !offer.attestations.contains(supplied) {
                offer.attestations.push(supplied.clone());
            }
        }
        Ok(toolbound_regate::review(&offer, &facts))
    }
}
