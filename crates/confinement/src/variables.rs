//! Which of the guard's variables the baseline holds back.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use crate::credentials::{holds_private_key, is_credential, is_credentials_word, words};
use crate::requests::{Record, Request, Scope, State};

/// Where `wrap` puts a remote server's URL and headers.
const GUARDS_OWN: &[&str] = &["TOOLBOUND_HEADER_", "TOOLBOUND_URL"];
/// A config may build a secret's text from these, which are none.
const ORDINARY: &[&str] =
    &["HOME", "HOSTNAME", "LANG", "LOGNAME", "PATH", "PWD", "SSH_AUTH_SOCK", "TMPDIR", "USER"];
/// Git stops altogether if one of its numbered settings is missing.
const ORDINARY_STARTS: &[&str] = &["GIT_CONFIG_", "LC_", "XDG_"];
const RUNNERS: &[&str] = &["bunx", "npm", "npx", "pipx", "pnpm", "pnpx", "uv", "uvx", "yarn"];
/// What a runner reads to reach a private registry.
const REGISTRY_STARTS: &[&str] = &["NODE_AUTH_TOKEN", "NPM_", "PIP_", "UV_", "YARN_"];
/// Words that do not say whose a variable is.
const COMMON_WORDS: &[&str] = &[
    "ACCESS", "API", "APP", "BIN", "CLI", "CLIENT", "CONFIG", "HOME", "ID", "LOCAL", "MCP", "NODE",
    "NPM", "PRIVATE", "RUN", "SERVER", "SESSION", "TOOL", "URL", "USER", "UV",
];

/// All that the choice of a server's variables rests on. Its `Debug` shows nothing.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Variables {
    /// What the config or its host's entry names for it.
    pub named: BTreeSet<String>,
    /// What the config takes for the store and for remote servers.
    pub for_others: BTreeSet<String>,
    /// Its command as the user wrote it, in which a variable may be named.
    pub command: Vec<String>,
    /// Whether a package has taken the place of the command's runner.
    pub is_installed: bool,
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables").finish_non_exhaustive()
    }
}

impl Variables {
    /// Whether an inherited variable is kept from the server.
    pub fn holds_back(&self, name: &str, value: &str) -> bool {
        let starts = |starts: &[&str], name: &str| starts.iter().any(|it| name.starts_with(it));
        let upper = name.to_ascii_uppercase();
        let is_secret = starts(GUARDS_OWN, &upper)
            || self.for_others.contains(name)
            || is_credential(name, value)
            || holds_private_key(value);
        let is_needed = || {
            ORDINARY.contains(&name)
                || starts(ORDINARY_STARTS, name)
                || upper.ends_with("_PROXY")
                || starts(REGISTRY_STARTS, &upper) && self.starts_a_runner()
        };
        let is_named =
            || self.named.contains(name) || self.command.iter().any(|word| mentions(word, name));
        is_secret && !is_needed() && !is_named()
    }

    /// The record of a variable that was held back. Reading one cannot be observed, so it is a
    /// question only if its name suggests this server, as `GITHUB_TOKEN` does `github`.
    pub fn request(&self, server: &str, name: &str) -> Option<Record> {
        let texts = self.command.iter().map(String::as_str).chain([server]);
        let own: BTreeSet<_> = texts.flat_map(words).collect();
        let is_telling = |word: &String| {
            word.len() > 1 && !is_credentials_word(word) && !COMMON_WORDS.contains(&word.as_str())
        };
        let is_wanted = words(name).filter(is_telling).any(|word| own.contains(&word));
        let record =
            Record::new(Request::Env(name.to_owned()).checked().ok()?, Scope::Baseline, []);
        Some(Record { state: if is_wanted { State::Open } else { State::Listed }, ..record })
    }

    fn starts_a_runner(&self) -> bool {
        let mut words = self.command.iter().flat_map(|word| word.split_whitespace());
        let is_runner = |word: &str| {
            let stem = [".cmd", ".exe"].iter().find_map(|it| word.strip_suffix(it));
            let word = stem.filter(|_| cfg!(windows)).unwrap_or(word);
            RUNNERS.iter().any(|it| Path::new(word).ends_with(it))
        };
        !self.is_installed && words.any(is_runner)
    }
}

/// Whether a text holds a variable's name, and not as part of a longer one.
pub fn mentions(text: &str, name: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == name)
}
