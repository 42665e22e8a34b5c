use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use toolbound_config::{
    ConfigError, ConfigFile, Endpoint, EntryLookup, Environment, HostEntry, Launch, Overrides,
    ReadError, Remote, ServerSettings,
};
use toolbound_declarations::Listing;
use toolbound_jose::{Algorithm, PrivateKey};
use toolbound_regate::{Facts, Offer, ServerLock, TrustSettings, Unsigned, review};

pub(crate) const PATH: &str = "/etc/tb/toolbound.toml";
pub(crate) const ORIGINATE: &str = "absent_provenance = 'originate'";
pub(crate) const REJECT: &str = "absent_provenance = 'reject'";
pub(crate) const WRAPPED: &str = "wrapped = { file = '/host.json', entry = ['e'] }";

/// A machine on which `/home/u` is the home, `/cwd` the working folder and `/bin/embedder` the program.
#[derive(Clone, Default)]
pub(crate) struct FakeMachine {
    variables: BTreeMap<String, OsString>,
    files: BTreeMap<PathBuf, String>,
    entry: Option<EntryLookup>,
}

impl Environment for FakeMachine {
    fn variable(&self, name: &str) -> Option<OsString> {
        self.variables.get(name).cloned()
    }

    fn home(&self) -> Option<PathBuf> {
        Some(self.variable("HOME").unwrap_or("/home/u".into()).into())
    }

    fn working_folder(&self) -> Option<PathBuf> {
        Some("/cwd".into())
    }

    fn is_this_program(&self, path: &Path) -> bool {
        path == "/bin/embedder"
    }

    fn is_missing(&self, path: &Path) -> bool {
        path.ends_with("missing")
    }

    fn read_text(&self, path: &Path, max_bytes: u64) -> Result<String, ReadError> {
        let text = self.files.get(path).filter(|text| text.len() as u64 <= max_bytes);
        text.cloned().map_or_else(|| Bare.read_text(path, max_bytes), Ok)
    }

    fn look_up(&self, entry: &HostEntry) -> EntryLookup {
        self.entry.clone().unwrap_or_else(|| Bare.look_up(entry))
    }

    fn check_remote(&self, remote: &Remote) -> Result<(), String> {
        match remote.url.scheme() {
            "https" => Ok(()),
            "http" if remote.headers.is_empty() || remote.allows_cleartext => Ok(()),
            scheme => Err(format!("not over {scheme}")),
        }
    }
}

/// A machine with nothing at all.
pub(crate) struct Bare;

impl Environment for Bare {
    fn variable(&self, _: &str) -> Option<OsString> {
        None
    }
}

pub(crate) fn machine() -> FakeMachine {
    FakeMachine::default()
}

pub(crate) fn bare(settings: &str) -> ConfigFile {
    let text = format!("{ORIGINATE}\n{settings}");
    ConfigFile::parse(PATH.into(), text, Arc::new(Bare)).unwrap()
}

impl FakeMachine {
    pub(crate) fn set(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.to_owned(), value.into());
        self
    }

    /// Puts a file beside the config.
    pub(crate) fn file(mut self, name: &str, text: impl Into<String>) -> Self {
        self.files.insert(beside(name), text.into());
        self
    }

    pub(crate) fn entry(self, entry: EntryLookup) -> Self {
        Self { entry: Some(entry), ..self }
    }

    pub(crate) fn parse(&self, text: &str) -> Result<ConfigFile, ConfigError> {
        ConfigFile::parse(PATH.into(), text.to_owned(), Arc::new(self.clone()))
    }

    #[track_caller]
    pub(crate) fn config(&self, settings: &str) -> ConfigFile {
        self.parse(&format!("{ORIGINATE}\n{settings}")).unwrap()
    }

    /// The server `s` of a whole config.
    pub(crate) fn resolve(&self, text: &str) -> Result<ServerSettings, String> {
        let config = self.parse(text).map_err(|fault| fault.to_string())?;
        config.resolve("s", &Overrides::default()).map_err(|fault| fault.to_string())
    }

    /// The server `s`, whose table starts on line 3 with `settings`.
    pub(crate) fn table(&self, settings: &str) -> Result<ServerSettings, String> {
        self.resolve(&format!("{ORIGINATE}\n[servers.s]\n{settings}"))
    }

    /// The server `s` with a command, and `settings` from line 4.
    pub(crate) fn server(&self, settings: &str) -> Result<ServerSettings, String> {
        self.table(&format!("command = ['x']\n{settings}"))
    }
}

pub(crate) fn beside(name: &str) -> PathBuf {
    Path::new("/etc/tb").join(name)
}

pub(crate) fn launch(line: &str) -> Launch {
    Launch::new(line.split_whitespace().map(Into::into).collect())
}

#[track_caller]
pub(crate) fn launch_of(server: ServerSettings) -> Launch {
    let Endpoint::Command(launch) = server.endpoint else { panic!("{server:?}") };
    launch
}

pub(crate) fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_random(Algorithm::EdDsa, &[seed; 32]).unwrap()
}

pub(crate) fn listing(json: &Value) -> Listing {
    Listing::parse(json.to_string().as_bytes()).unwrap()
}

pub(crate) fn approved(json: &Value) -> ServerLock {
    let (mut lock, trust) = (ServerLock::default(), TrustSettings::default());
    let offer = Offer::unsigned(listing(json));
    let first = review(&offer, &Facts::new(&trust, &lock, SystemTime::UNIX_EPOCH));
    lock.record(first.pending().flat_map(|entry| entry.consent(Unsigned::Allow)));
    lock
}

#[track_caller]
pub(crate) fn fails<T: std::fmt::Debug, E: ToString>(outcome: Result<T, E>, expected: &str) {
    let said = outcome.err().map(|fault| fault.to_string());
    assert!(said.as_ref().is_some_and(|said| said.contains(expected)), "{expected:?}: {said:?}");
}
