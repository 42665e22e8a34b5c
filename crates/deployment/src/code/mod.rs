//! A server's code: which release is pinned, and what really starts.

mod cache;
mod jobs;
mod start;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::json;
use toolbound_packages::{Job, Packages, Request};
pub use toolbound_packages::{Pruned, Resolution};
use toolbound_regate::Pin;

pub use self::cache::{cache_refusal, cache_to_protect};
pub use self::start::Prepared;
use crate::config::{Endpoint, Launch, Server, shell_word};
use crate::journal::Journal;
use crate::{Deployment, Error};

/// Where a server's code stands, from files alone.
#[derive(Clone, Debug)]
pub enum Code {
    /// This is what starts.
    Pinned(Box<Pin>),
    /// Its runner picks what starts, and this is why.
    Unpinned(String),
    /// The command does not name what is pinned, so nothing starts. This says so.
    Refused(String),
}

impl Server {
    /// The code that the lock holds for it.
    pub fn pin(&self) -> Option<&Pin> {
        self.policy().approved.as_ref()?.pin()
    }

    /// As if the lock held `pin`.
    #[must_use]
    pub fn with_pin(&self, pin: Option<Pin>) -> Self {
        let mut server = self.clone();
        if let Some(approved) = &mut Arc::make_mut(&mut server.policy).approved {
            approved.set_pin(pin);
        }
        server
    }

    /// As [`with_pin`](Self::with_pin), for code that is kept from the server's data until it is accepted.
    #[must_use]
    pub fn trying(&self, pin: Option<Pin>) -> Self {
        let mut server = self.with_pin(pin);
        server.is_kept_from_data = true;
        server
    }

    /// What it starts, behind any `serve`.
    pub(crate) fn launch(&self) -> Option<&Launch> {
        match (&self.front, self.endpoint()) {
            (Some(front), _) => Some(&front.launch),
            (None, Endpoint::Command(launch)) => Some(launch),
            (None, Endpoint::HostOnly(entry)) => entry.partial.as_ref(),
            (None, Endpoint::Url(_)) => None,
        }
    }

    fn request(&self) -> Option<Result<Request, String>> {
        Request::of(self.launch()?)
    }
}

impl Deployment {
    /// `None` for a server that fetches no code, and has none pinned.
    pub fn code(&self, server: &Server) -> Option<Code> {
        let request = server.request();
        let Some(pin) = server.pin() else {
            let noted = || self.package_cache().ok()?.why_unpinned(server.name());
            let is_approved = server.policy().approved.as_ref().is_some_and(|it| !it.is_empty());
            let waiting = || match server.endpoint() {
                Endpoint::HostOnly(_) if is_approved => {
                    format!("`{}` pins it", self.update_command(server))
                }
                _ => format!("`{}` pins it", server.policy().approve_command),
            };
            return Some(Code::Unpinned(request?.err().or_else(noted).unwrap_or_else(waiting)));
        };
        let refusal = server.launch().and_then(|launch| self.matching(server, launch, pin).err());
        Some(refusal.map_or_else(|| Code::Pinned(pin.clone().into()), Code::Refused))
    }

    /// What `launch` asks for, if that is what `pin` was made for.
    fn matching(&self, server: &Server, launch: &Launch, pin: &Pin) -> Result<Request, String> {
        let now = match Request::of(launch) {
            Some(Ok(request)) if request.is_met_by(pin) => return Ok(request),
            Some(Ok(request)) => format!("names {}", request.requested().join(" ")),
            Some(Err(why)) => format!("cannot be pinned: {why}"),
            None => "starts something else".to_owned(),
        };
        let update = self.update_command(server);
        Err(format!(
            "the lock pins {pin}, and the command now {now}. If that is meant, run `{update}`"
        ))
    }

    /// The command that moves this server to another release.
    pub fn update_command(&self, server: &Server) -> String {
        let toolbound = crate::installed::Toolbound;
        format!("{toolbound} update {}{}", shell_word(server.name()), self.config().config_flag())
    }

    fn with_packages<T>(
        &self,
        server: &Server,
        request: &Request,
        work: impl FnOnce(&Packages<'_>) -> Result<T, toolbound_packages::Error>,
    ) -> Result<T, Error> {
        let cache = self.package_cache()?;
        let confine = |job: &Job<'_>| jobs::run(self, server, job);
        let outcome = work(&Packages::new(&cache, server.name(), request, &confine));
        outcome.map_err(|fault| Error::server(server.name(), fault))
    }

    /// Asks the package manager what the bare command would run now, or with `newest` what it
    /// would after a pull. `None` for a command that fetches no code. It blocks.
    pub fn resolve_code(&self, server: &Server, newest: bool) -> Result<Option<Resolution>, Error> {
        let resolve = |request| match request {
            Ok(request) => self.with_packages(server, &request, |it| it.resolve(newest)),
            Err(why) => Ok(Resolution::Unpinnable(why)),
        };
        server.request().map(resolve).transpose()
    }

    /// Puts the pin that `server` has into the lock, and logs that.
    pub fn record_pin(&self, server: &Server) -> Result<(), Error> {
        let (journal, pin) = (Journal::open(self, server)?, server.pin());
        let main = pin.map(Pin::main);
        let fields = json!({
            "package": main.map(|main| &main.name),
            "version": main.map(|main| &main.version),
            "packages": pin.map_or(0, |pin| pin.packages().count()),
        });
        self.edit_lock_logged(
            |lock| lock.server_mut(server.name()).set_pin(pin.cloned()),
            |_| journal.event("pin", &fields, SystemTime::now()).and_then(|()| journal.sync()),
        )?;
        if let Some((request, pin)) = server.request().and_then(Result::ok).zip(pin) {
            let _left_for_pruning = self.with_packages(server, &request, |it| it.keep_only(pin));
        }
        Ok(())
    }

    /// The files that the server keeps beside its code, and the folder that has a copy of them.
    pub fn server_data(&self, server: &Server) -> Result<(Vec<PathBuf>, PathBuf), Error> {
        let Some(Ok(request)) = server.request() else { return Ok(Default::default()) };
        self.with_packages(server, &request, |it| it.data().map(|(files, at)| (files, at.into())))
    }

    /// That folder, if it holds anything. A pin finds it even when the server's command is gone.
    pub fn kept_data(&self, name: &str) -> Option<PathBuf> {
        let by_command = self.server_on_disk(name).and_then(|server| self.server_data(&server));
        let by_pin =
            || self.package_cache().ok()?.data_of(name, self.lock().ok()?.server(name).pin()?);
        by_command.ok().filter(|(files, _)| !files.is_empty()).map(|(_, at)| at).or_else(by_pin)
    }

    /// Puts those files where the bare command looks for them, and gives that place.
    pub fn hand_data_back(&self, server: &Server) -> Result<Option<PathBuf>, Error> {
        let request = server.request().and_then(Result::ok);
        request.map(|request| self.with_packages(server, &request, |it| it.hand_back())).transpose()
    }

    /// Removes the installations that no server of this config is pinned to. Their data is kept.
    pub fn prune_packages(&self) -> Result<Pruned, Error> {
        let lock = self.lock()?;
        let configured = lock.servers().filter(|(name, _)| self.config().has_server(name));
        let kept = Vec::from_iter(configured.filter_map(|(name, it)| Some((name, it.pin()?))));
        let pruned = self.package_cache()?.prune(&kept);
        pruned.map_err(|fault| Error::system("prune the package cache", fault))
    }
}
