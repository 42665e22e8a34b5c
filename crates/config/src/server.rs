//! One server's settings, with variables expanded and the files that they name read.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use toolbound_declarations::{ServerUri, SignedAttestation};
use toolbound_guard::{Limits, Policy};
use toolbound_jcs::Parser;
use toolbound_provenance_lattice::Kinds;
use toolbound_sandbox_capabilities::{Access, Capabilities};
use toolbound_trust_policy::HostKind;

use crate::endpoint::{Endpoint, HostOnly, Launch, public_part};
use crate::error::{ConfigError, Error, nearest};
use crate::expand::Usage;
use crate::file::{ConfigFile, MAX_BYTES, shell_word};
use crate::model::{AuditSettings, ServerTable};
use crate::receiver::Receiver;
use crate::remote::NetworkSettings;
use crate::sandboxing::Sandboxing;
use crate::serve::Front;
use crate::webhook::Webhook;

/// What takes the place of the config's own settings. The default overrides nothing.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// For `host`.
    pub host: Option<HostKind>,
    /// For `component`.
    pub component: Option<String>,
    /// For `seals.delegation`, as an absolute path.
    pub delegation: Option<PathBuf>,
    /// For the server's `command`. It is not expanded.
    pub command: Option<Vec<OsString>>,
}

/// All that the config says about one server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerSettings {
    /// How to reach it.
    pub endpoint: Endpoint,
    /// The command taken apart, if it is `toolbound serve … -- COMMAND`.
    pub front: Option<Front>,
    /// What its guard decides by.
    pub policy: Arc<Policy>,
    /// How its calls are recorded.
    pub audit: AuditSettings,
    /// Where a span for each of its calls is sent.
    pub collector: Option<Receiver>,
    /// How it is confined.
    pub sandboxing: Sandboxing,
    /// How other machines are reached.
    pub network: NetworkSettings,
    /// Whether a remote server may be used though it does not authenticate its callers.
    pub allows_unauthenticated: bool,
    /// Where a call that waits for an approver is announced.
    pub webhook: Option<Webhook>,
    /// What is legal in its rules, but probably not meant.
    pub warnings: Vec<ConfigError>,
    /// The keys and other files that the policy was read from.
    pub files: Vec<PathBuf>,
}

impl ServerSettings {
    /// The operator's name for it.
    pub fn name(&self) -> &str {
        &self.policy.server
    }
}

impl ConfigFile {
    /// Resolves a server from the config alone: its policy has no approvals yet.
    pub fn resolve(&self, name: &str, overrides: &Overrides) -> Result<ServerSettings, Error> {
        let written = self.written.servers.get(name).ok_or_else(|| self.unknown_server(name))?;
        let endpoint = self.endpoint(name, written, overrides)?;
        let id = self.id(name, written, &endpoint)?;
        let component = overrides.component.as_deref().or(self.written.component.as_deref());
        let mut policy =
            Policy::new(name, component.unwrap_or("toolbound"), self.written.absent_provenance);
        let (mut warnings, mut files) = (Vec::new(), Vec::new());

        policy.mode = self.written.mode;
        policy.refusals = self.written.refusals;
        policy.limits = self.limits()?;
        policy.kinds = written.argument_kinds();
        policy.kinds.set_windows(self.environment.is_windows() && endpoint.is_here());
        if let Some(rules) = &written.allow {
            let bound;
            (bound, warnings) =
                self.bound(&["servers", name], rules, &policy.kinds, &policy.limits.bounds)?;
            policy.bound = Some(bound);
            files.extend(self.approver_files(&["servers", name], rules)?);
        }
        policy.callers =
            self.callers(name, &policy.limits.bounds, &mut warnings, &mut files)?.map(Arc::new);
        policy.sources_elsewhere = self.sources_elsewhere(name, &policy.limits.bounds);
        policy.seals = self.seals(
            name,
            written,
            id.as_ref(),
            overrides.delegation.as_deref(),
            &policy.limits,
            &mut files,
        )?;
        self.check_approvers(&policy)?;
        policy.pass_on = self.pass_on(name, written, &policy)?;
        // `wrap` leaves the URL in the host's entry. A manifest must name it all the same.
        let id = id.or_else(|| match &endpoint {
            Endpoint::Url(remote) if written.wrapped.is_some() => remote.bare_url().parse().ok(),
            _ => None,
        });
        policy.trust =
            self.trust(name, written, id, &mut files, &mut policy.restrictions.revoked_keys)?;
        policy.trust.host = overrides.host.or(self.written.host).unwrap_or(HostKind::Interactive);
        policy.trust.limits.declarations = policy.limits.declarations;
        policy.restrictions.revoked_keys.extend(&self.written.revoked_keys);
        for attestation in &written.attestations {
            let path = self.expand_path(&["servers", name, "attestations"], attestation)?;
            policy.attestations.push(self.read(&path, MAX_BYTES, SignedAttestation::parse)?);
            files.push(path);
        }
        policy.confirm.tools = written.confirm.tools.clone();
        policy.confirm.labels.effect = written.confirm.effect;
        policy.confirm.labels.egress = written.confirm.egress;
        policy.confirm.labels.data_sensitivity = written.confirm.data_sensitivity;
        policy.flow = self.written.flow();
        policy.omits_provenance = written.omit_provenance;
        policy.results.refuse = written.results.refuse.clone();
        policy.results.max_bytes = written.results.max_bytes;
        let toolbound = self.environment.command_name();
        policy.approve_command =
            format!("{toolbound} approve {}{}", shell_word(name), self.config_flag());
        policy.command_name = toolbound;

        let audit = self.written.audit.clone();
        let front = match &endpoint {
            Endpoint::Command(launch) => Front::of(launch, &*self.environment),
            _ => None,
        };
        let sandboxing = self.sandboxing(name, written)?;
        // The user wrote the entry's variables for this server, as they did its block.
        let in_entry = Vec::from_iter(sandboxing.variables.in_entry.iter().map(Access::env));
        policy.trust.ceiling =
            policy.trust.ceiling.map(|block| block.join(&Capabilities::covering(&in_entry)));
        Ok(ServerSettings {
            endpoint,
            front,
            policy: Arc::new(policy),
            audit,
            collector: self.collector(&mut warnings),
            sandboxing,
            network: self.network_for(name)?,
            allows_unauthenticated: written.allow_unauthenticated,
            webhook: self.webhook(&mut warnings),
            warnings,
            files,
        })
    }

    /// The error for a name that it lacks, with the nearest that it has.
    pub fn unknown_server(&self, name: &str) -> Error {
        let hint = match nearest(name, self.server_names()) {
            Some(other) => format!("did you mean `{other}`?"),
            None => format!("`{} add NAME -- COMMAND` adds one", self.environment.command_name()),
        };
        Error::UnknownServer { config: self.path.clone(), name: name.to_owned(), hint }
    }

    /// How a server's arguments are read, before any schema. Nothing else of it need resolve.
    pub(crate) fn declared_kinds(&self, name: &str) -> Kinds {
        let Some(written) = self.written.servers.get(name) else { return Kinds::new() };
        let is_here = || {
            let endpoint = self.endpoint(name, written, &Overrides::default());
            endpoint.map_or(written.url.is_none(), |it| it.is_here())
        };
        let mut kinds = written.argument_kinds();
        kinds.set_windows(self.environment.is_windows() && is_here());
        kinds
    }

    fn endpoint(
        &self,
        name: &str,
        written: &ServerTable,
        overrides: &Overrides,
    ) -> Result<Endpoint, ConfigError> {
        let place = |key| ["servers", name, key];
        let host_only = |cause, is_remote: bool| {
            let remove_command = format!(
                "{} remove {}{}",
                self.environment.command_name(),
                shell_word(name),
                self.config_flag()
            );
            let is_as_wrapped = !is_remote && written.env.is_empty() && written.cwd.is_none();
            let partial = is_as_wrapped.then(|| self.partial_launch(name)).flatten();
            Ok(Endpoint::HostOnly(HostOnly { cause, partial, is_remote, remove_command }))
        };
        let mut launch = Launch::default();
        let command = match (&overrides.command, &written.command, &written.url) {
            (_, Some(_), Some(_)) => {
                return Err(
                    self.fault(&place("url"), "a server has a `command` or a `url`, never both")
                );
            }
            (Some(given), ..) => given.clone(),
            (None, None, Some(url)) => {
                if let Some(cause) = self.host_only_address(name, written) {
                    return host_only(cause, true);
                }
                return self.remote(name, url, written).map(Endpoint::Url);
            }
            (None, Some(words), None) => {
                let expand = |word: &String| {
                    self.expand(&place("command"), word, Usage::Command).map(OsString::from)
                };
                words.iter().map(expand).collect::<Result<_, _>>()?
            }
            (None, None, None) if written.wrapped.is_some() => {
                launch = match self.wrapped_launch(name) {
                    Ok(launch) => launch,
                    Err(cause) => return host_only(cause, false),
                };
                std::mem::take(&mut launch.command)
            }
            (None, None, None) => {
                return Err(self.fault(&["servers", name], "a server needs a `command` or a `url`"));
            }
        };
        if command.first().is_none_or(|program| program.is_empty()) {
            return Err(self.fault(&place("command"), "`command` must start with a program"));
        }
        self.check_not_remote(name, written)?;
        launch.command = command;
        for (variable, value) in &written.env {
            launch.env.insert(
                variable.clone(),
                self.expand(&["servers", name, "env", variable], value, Usage::Command)?,
            );
        }
        if let Some(cwd) = &written.cwd {
            launch.cwd = Some(self.expand_path(&place("cwd"), cwd)?);
        }
        Ok(Endpoint::Command(launch))
    }

    /// The canonical server URI: `id`, or else the URL, unless a variable may have put a secret in it.
    fn id(
        &self,
        name: &str,
        written: &ServerTable,
        endpoint: &Endpoint,
    ) -> Result<Option<ServerUri>, ConfigError> {
        let before_query = written.url.as_deref().and_then(public_part);
        let is_literal = before_query.is_some();
        let (key, text) = match (&written.id, endpoint) {
            (Some(id), _) => ("id", id.clone()),
            (None, Endpoint::Url(remote)) if is_literal => ("url", remote.bare_url()),
            (None, Endpoint::HostOnly(_)) if is_literal => {
                ("url", before_query.unwrap_or_default().to_owned())
            }
            (None, _) => return Ok(None),
        };
        text.parse().map(Some).map_err(|error| self.fault(&["servers", name, key], error))
    }

    pub(crate) fn limits(&self) -> Result<Limits, ConfigError> {
        let (written, mut limits) = (&self.written.limits, Limits::default());
        for (limit, set) in [
            (&mut limits.message_bytes, written.message_bytes),
            (&mut limits.nesting, written.nesting),
            (&mut limits.values, written.values),
            (&mut limits.declarations, written.declarations),
            (&mut limits.pages, written.pages),
            (&mut limits.requests, written.requests),
            (&mut limits.bounds.chain_bytes, written.chain_bytes),
            (&mut limits.bounds.hops, written.hops),
            (&mut limits.bounds.rules, written.rules),
            (&mut limits.bounds.pattern_bytes, written.pattern_bytes),
        ] {
            *limit = set.map_or(*limit, NonZeroUsize::get);
        }
        if let Some(seconds) = written.listing_seconds {
            limits.listing_wait = Duration::from_secs(seconds.get().into());
        }
        if let Some(seconds) = written.approval_seconds {
            limits.approval_wait = Duration::from_secs(seconds.into());
        }
        for (key, value, most) in [
            // A call's seal must outlast the wait.
            ("approval_seconds", written.approval_seconds.map_or(0, usize::from), 300),
            ("nesting", limits.nesting, Parser::DEEPEST),
            ("message_bytes", limits.message_bytes, 1 << 30),
        ] {
            if value > most {
                return Err(
                    self.fault(&["limits", key], format_args!("`{key}` can be at most {most}"))
                );
            }
        }
        Ok(limits)
    }
}
