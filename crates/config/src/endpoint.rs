//! The ways to reach a server. None of these types shows a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use url::{Host, Url};

/// How to reach a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// Start it, and speak over its stdio.
    Command(Launch),
    /// Speak Streamable HTTP to this URL.
    Url(Remote),
    /// Only its host can. What a guard saved can still be reviewed.
    HostOnly(HostOnly),
}

impl Endpoint {
    /// Whether the server is at a URL, and so beyond any sandbox.
    pub fn is_remote(&self) -> bool {
        match self {
            Self::Command(_) => false,
            Self::Url(_) => true,
            Self::HostOnly(entry) => entry.is_remote,
        }
    }

    /// Whether the server opens this machine's files: it is started here, or is at a loopback URL.
    pub fn is_here(&self) -> bool {
        let Self::Url(remote) = self else { return !self.is_remote() };
        remote.url.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.to_canonical().is_loopback(),
        })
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
    /// Inherited variables that it does not get.
    pub unset: BTreeSet<OsString>,
    /// The working directory, if not the guard's.
    pub cwd: Option<PathBuf>,
}

impl Launch {
    /// Runs `command` in the inherited environment.
    pub fn new(command: Vec<OsString>) -> Self {
        Self { command, ..Self::default() }
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("program", &self.command.first()).finish_non_exhaustive()
    }
}

/// A Streamable HTTP server. It displays as its origin, since a path or a query may hold a secret.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remote {
    /// Its address.
    pub url: Url,
    /// What it is sent. The values are secret.
    pub headers: Vec<(String, String)>,
    /// The authorization server that the operator named.
    pub issuer: Option<Url>,
    /// Whether credentials may go to another machine without TLS.
    pub allows_cleartext: bool,
}

impl Remote {
    /// A server at `url`, to be sent these headers. The error quotes neither.
    pub fn new(url: &str, headers: Vec<(String, String)>) -> Result<Self, String> {
        let url = Url::parse(url).map_err(|cause| format!("the URL is not valid: {cause}"))?;
        Ok(Self { url, headers, issuer: None, allows_cleartext: false })
    }

    /// The URL without its query, where keys are often put.
    pub(crate) fn bare_url(&self) -> String {
        let mut url = self.url.clone();
        url.set_query(None);
        url.set_fragment(None);
        url.into()
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.url.origin().ascii_serialization())
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Remote({self})")
    }
}

/// Why a wrapped server cannot be reached from here. It displays as that, with the way round it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostOnly {
    /// The reason alone.
    pub cause: String,
    /// Its process with only the variables that are known here, if that tells which code it runs.
    pub partial: Option<Launch>,
    pub(crate) is_remote: bool,
    pub(crate) remove_command: String,
}

impl fmt::Display for HostOnly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "it cannot be started from here: {}", self.cause)?;
        writeln!(f, "Once its host has started it, `approve` offers what the guard saw.")?;
        write!(f, "If no host runs it any more, `{}` forgets it.", self.remove_command)
    }
}

/// The host's entry that keeps a wrapped server's command and its secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostEntry {
    /// The host's file.
    pub file: PathBuf,
    /// The keys that lead to the entry.
    pub entry: Vec<String>,
}

/// A written URL without its query, unless a variable may put a secret in that part too.
pub(crate) fn public_part(url: &str) -> Option<&str> {
    url.split('?').next().filter(|part| !part.contains("${env:"))
}
