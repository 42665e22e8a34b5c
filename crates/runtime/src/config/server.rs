//! One server's settings, with variables expanded and the files that they name read.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use toolbound_declarations::{ServerUri, SignedAttestation};
use toolbound_guard::{Limits, Policy};
use toolbound_jcs::Parser;
use toolbound_trust_policy::HostKind;

use super::error::nearest;
use super::expand::Usage;
use super::{Config, ConfigError, model};
use crate::publishing::Front;
use crate::{Error, Options, keys};

/// A server, ready to be guarded.
#[derive(Clone, Debug)]
pub struct Server {
    pub(crate) endpoint: Endpoint,
    /// The command taken apart, if it is `toolbound serve`.
    pub(crate) front: Option<Front>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) audit: model::Audit,
    pub(crate) sandboxing: super::Sandboxing,
    pub(crate) network: super::NetworkSettings,
    pub(crate) reach: crate::remote::LazyReach,
    pub(crate) allows_unauthenticated: bool,
    pub(crate) warnings: Vec<ConfigError>,
    /// Names in its settings that no approval has.
    pub(crate) stray_names: Vec<ConfigError>,
    /// The keys and other files that the policy was read from.
    pub(crate) files: Vec<PathBuf>,
    /// Why the lock could not be read.
    pub(crate) lock_fault: Option<String>,
    /// It has left the config of a running guard, and must not be started again.
    pub(crate) is_removed: bool,
}

/// A written URL without its query, unless a variable may put a secret in that part too.
pub(super) fn public_part(url: &str) -> Option<&str> {
    url.split('?').next().filter(|part| !part.contains("${env:"))
}

/// How to reach a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// Start it, and speak over its stdio.
    Command(Launch),
    /// Speak Streamable HTTP to this URL.
    Url(super::Remote),
    /// Only its host can. What a guard saved can still be reviewed.
    HostOnly(super::HostOnly),
}

impl Endpoint {
    /// Whether the server is at a URL, and so beyond any sandbox.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Url(_) | Self::HostOnly(super::HostOnly { is_remote: true, .. }))
    }
}

/// A server's command. Its `Debug` shows no argument and no variable's value.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The program, then its arguments.
    pub command: Vec<OsString>,
    /// Variables to set, on top of the inherited ones.
    pub env: BTreeMap<String, String>,
    /// The working directory, if not the guard's.
    pub cwd: Option<PathBuf>,
}

impl Launch {
    /// Runs `command` in the inherited environment.
    pub fn new(command: Vec<OsString>) -> Self {
        Self { command, ..Self::default() }
    }

    pub(crate) fn to_confined(&self) -> toolbound_sandbox::Command {
        let mut words = self.command.iter();
        let command = toolbound_sandbox::Command::new(words.next().cloned().unwrap_or_default());
        let command =
            self.env.iter().fold(command, |command, (name, value)| command.env(name, value));
        self.cwd.iter().fold(command.args(words), toolbound_sandbox::Command::cwd)
    }

    pub(crate) fn to_command(&self) -> Command {
        let mut words = self.command.iter();
        let mut command = Command::new(words.next().cloned().unwrap_or_default());
        command.args(words).envs(&self.env);
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }
}

impl std::fmt::Debug for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Launch").field("program", &self.command.first()).finish_non_exhaustive()
    }
}

impl Server {
    /// The operator's name for it.
    pub fn name(&self) -> &str {
        &self.policy.server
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

    /// Keeps one more file out of its reach, wherever it is confined.
    pub fn protect(&mut self, path: &std::path::Path) -> Result<(), Error> {
        self.sandboxing.secrets.push(super::absolute(path)?);
        Ok(())
    }

    /// Why the lock cannot be read, in which case everything is withheld.
    pub fn lock_fault(&self) -> Option<&str> {
        self.lock_fault.as_deref()
    }
}

impl Config {
    /// Resolves a server from the config alone: its policy has no approvals yet.
    pub fn server(&self, name: &str, options: &Options) -> Result<Server, Error> {
        let written = self.file.servers.get(name).ok_or_else(|| self.unknown_server(name))?;
        let endpoint = self.endpoint(name, written, options)?;
        let id = self.id(name, written, &endpoint)?;
        let component = options.component.as_deref().or(self.file.component.as_deref());
        let mut policy =
            Policy::new(name, component.unwrap_or("toolbound"), self.file.absent_provenance);
        let (mut warnings, mut files) = (Vec::new(), Vec::new());

        policy.mode = self.file.mode;
        policy.limits = self.limits()?;
        policy.kinds = written.argument_kinds();
        if let Some(rules) = &written.allow {
            let bound;
            (bound, warnings) = self.bound(name, rules, &policy.kinds, &policy.limits.bounds)?;
            policy.bound = Some(bound);
        }
        let delegation = options.delegation.as_deref().map(super::absolute).transpose()?;
        policy.seals = self.seals(
            name,
            written,
            id.as_ref(),
            delegation.as_deref(),
            &policy.limits,
            &mut files,
        )?;
        policy.trust =
            self.trust(name, written, id, &mut files, &mut policy.restrictions.revoked_keys)?;
        policy.trust.host = options.host.or(self.file.host).unwrap_or(HostKind::Interactive);
        policy.trust.limits.declarations = policy.limits.declarations;
        policy.restrictions.revoked_keys.extend(&self.file.revoked_keys);
        for attestation in &written.attestations {
            let path = self.expand_path(&["servers", name, "attestations"], attestation)?;
            policy.attestations.push(keys::read_file(
                &path,
                super::MAX_BYTES,
                SignedAttestation::parse,
            )?);
            files.push(path);
        }
        policy.confirm.tools = written.confirm.tools.clone();
        policy.confirm.labels.effect = written.confirm.effect;
        policy.confirm.labels.egress = written.confirm.egress;
        policy.confirm.labels.data_sensitivity = written.confirm.data_sensitivity;
        policy.flow = self.file.flow.clone();
        policy.results = written.results.clone();
        policy.approve_command =
            format!("toolbound approve {}{}", shell_word(name), self.config_flag());

        let audit = self.file.audit.clone();
        let front = match &endpoint {
            Endpoint::Command(launch) => options.front.and_then(|take_apart| take_apart(launch)),
            _ => None,
        };
        let sandboxing = self.sandboxing(name, written, options)?;
        Ok(Server {
            endpoint,
            front,
            policy: Arc::new(policy),
            audit,
            sandboxing,
            network: self.network()?,
            reach: Default::default(),
            allows_unauthenticated: written.allow_unauthenticated,
            warnings,
            stray_names: Vec::new(),
            files,
            lock_fault: None,
            is_removed: false,
        })
    }

    /// ` --config FILE` as a shell takes it, unless a command with no flag and no variable finds this file.
    pub fn config_flag(&self) -> String {
        let is_usual = std::env::var_os("TOOLBOUND_CONFIG").is_none()
            && Self::default_path().is_ok_and(|usual| usual == self.path);
        if is_usual {
            String::new()
        } else {
            format!(" --config {}", shell_word(&self.path.to_string_lossy()))
        }
    }

    fn unknown_server(&self, name: &str) -> Error {
        let hint = match nearest(name, self.server_names()) {
            Some(other) => format!("did you mean `{other}`?"),
            None => "`toolbound add NAME -- COMMAND` adds one".to_owned(),
        };
        Error::UnknownServer { config: self.path.clone(), name: name.to_owned(), hint }
    }

    pub(super) fn endpoint(
        &self,
        name: &str,
        written: &model::Server,
        options: &Options,
    ) -> Result<Endpoint, ConfigError> {
        let place = |key| ["servers", name, key];
        let mut launch = Launch::default();
        let command = match (&options.command, &written.command, &written.url) {
            (_, Some(_), Some(_)) => {
                return Err(
                    self.fault(&place("url"), "a server has a `command` or a `url`, never both")
                );
            }
            (Some(given), ..) => given.clone(),
            (None, None, Some(url)) => {
                if let Some(cause) = self.host_only_address(name, written) {
                    return Ok(Endpoint::HostOnly(super::HostOnly { cause, is_remote: true }));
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
                    Err(cause) => {
                        return Ok(Endpoint::HostOnly(super::HostOnly { cause, is_remote: false }));
                    }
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
        written: &model::Server,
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

    fn limits(&self) -> Result<Limits, ConfigError> {
        let (written, mut limits) = (&self.file.limits, Limits::default());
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
        for (key, value, most) in [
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

/// The text as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:@=+,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
