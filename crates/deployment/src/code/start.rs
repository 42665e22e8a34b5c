//! From a server's command and its part of the lock to what really starts.

use std::path::PathBuf;

use serde_json::{Value, json};
use toolbound_packages::{Request, Resolution, Started};
use toolbound_regate::Pin;
use toolbound_sandbox_capabilities::{Access, Capabilities};

use crate::config::{Launch, Server};
use crate::{Console, Deployment, Error};

const SHOWN_FILES: usize = 3;

/// What to start in place of a runner. Keep it until the processes have ended.
#[derive(Debug)]
pub struct Prepared {
    /// What really starts.
    pub launch: Launch,
    /// The members of the log's `package` record, if it starts from a pin.
    pub record: Option<Value>,
    started: Option<Started>,
}

impl Prepared {
    /// Whether `launch` may not simply run as written. No block lets a runner fetch and spawn.
    pub fn is_needed(server: &Server, launch: &Launch, has_block: bool) -> bool {
        let request = Request::of(launch).and_then(Result::ok);
        let is_unknown = server.policy().approved.is_none();
        server.pin().is_some()
            || request.is_some_and(|it| is_unknown || has_block && !it.is_image())
    }

    /// It blocks, for as long as an installation takes.
    pub fn new(
        deployment: &Deployment,
        console: &dyn Console,
        server: &Server,
        launch: &Launch,
    ) -> Result<Self, Error> {
        let name = server.name();
        if server.policy().approved.is_none() {
            let problem =
                "it is not started while the lock, which says what code may run, is damaged";
            return Err(Error::server(name, problem));
        }
        let as_is =
            |launch: &Launch| Ok(Self { launch: launch.clone(), record: None, started: None });
        if let Some(pin) = server.pin() {
            let request = deployment.matching(server, launch, pin);
            let request =
                request.map_err(|why| Error::server(name, format_args!("not started: {why}")))?;
            return Self::start(deployment, console, server, &request, pin, None);
        }
        let Some(Ok(request)) = Request::of(launch) else { return as_is(launch) };
        let (pin, state) = match deployment.with_packages(server, &request, |it| it.resolve(false))
        {
            Ok(Resolution::Pinned(pin)) => (*pin, "resolved"),
            Ok(Resolution::Own(direct)) => return as_is(&direct),
            Ok(Resolution::Unpinnable(_)) => return as_is(launch),
            Err(fault) => {
                let last =
                    deployment.with_packages(server, &request, |it| Ok(it.last_installed()))?;
                let Some(last) = last else { return Err(fault) };
                console
                    .notice(name, &format_args!("as last time, since resolving failed: {fault}"));
                (last, "stale")
            }
        };
        let approve = &server.policy().approve_command;
        console.notice(name, &format_args!("using {pin}, which is not pinned until `{approve}`"));
        Self::start(deployment, console, server, &request, &pin, Some(state))
    }

    fn start(
        deployment: &Deployment,
        console: &dyn Console,
        server: &Server,
        request: &Request,
        pin: &Pin,
        state: Option<&str>,
    ) -> Result<Self, Error> {
        let gets_data = !server.is_kept_from_data;
        let started =
            deployment.with_packages(server, request, |it| Ok(it.start(pin, gets_data)))?;
        let started = started.map_err(|fault| {
            let update = deployment.update_command(server);
            let problem = match fault {
                toolbound_packages::Error::Hash(_) => {
                    format!(
                        "{pin} is not started: {fault}\n`{update}` shows what the registry has now"
                    )
                }
                _ => format!("{pin} is not installed here, and could not be: {fault}"),
            };
            Error::server(server.name(), problem)
        })?;
        if !started.undone.is_empty() {
            let (all, first) = (started.undone.len(), started.undone.iter().take(SHOWN_FILES));
            let first = Vec::from_iter(first.map(|path| path.display().to_string())).join(", ");
            let notice =
                format!("{pin} was installed again, since {all} of its files had changed: {first}");
            console.notice(server.name(), &notice);
        }
        let fields = json!({
            "package": pin.requested().first(),
            "version": pin.main().version,
            "state": state.unwrap_or(if started.is_new { "resolved" } else { "cached" }),
            "pinned": state.is_none(),
            "undone": started.undone.len(),
        });
        Ok(Self { launch: started.launch.clone(), record: Some(fields), started: Some(started) })
    }

    /// Whether no process has changed its code.
    pub fn is_intact(&self) -> bool {
        self.started.as_ref().is_none_or(Started::is_intact)
    }

    /// The package folder that is this server's own, if it runs from the cache.
    pub fn folder(&self) -> Option<PathBuf> {
        self.started.as_ref()?.folder()
    }

    /// `block`, and that folder.
    pub fn widen(&self, block: &Capabilities) -> Capabilities {
        let own = self.folder().into_iter().flat_map(|it| [Access::read(&it), Access::write(it)]);
        block.join(&Capabilities::covering(&Vec::from_iter(own)))
    }
}
