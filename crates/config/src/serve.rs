//! A server whose command is `toolbound serve`.
//!
//! Confining that whole command would mean granting the server the signing key and subprocesses.
//! So the guard does the serving itself, and only the command after `--` goes into the sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolbound_declarations::ServerUri;

use crate::duration;
use crate::endpoint::Launch;
use crate::environment::Environment;

/// A `toolbound serve … -- COMMAND` on stdio, taken apart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Front {
    /// The command after `--`.
    pub launch: Launch,
    /// What to serve, or why the arguments do not say. The server must then not be started.
    pub options: Result<ServeOptions, String>,
    /// The key and the other files that the arguments name, which the server must not reach.
    pub files: Vec<PathBuf>,
}

/// What `serve` hands out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServeOptions {
    /// `--bundle`. Without it, there is a key.
    pub bundle: Option<PathBuf>,
    /// The options that `sign` has too.
    pub signing: SigningOptions,
    /// `--state-file`.
    pub state_file: Option<PathBuf>,
    /// `--state-dir`.
    pub state_dir: Option<PathBuf>,
    /// Each `--attestation`.
    pub attestations: Vec<PathBuf>,
}

/// What `sign` and `serve` sign with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SigningOptions {
    /// `--key`.
    pub key: Option<PathBuf>,
    /// `--server`.
    pub server: Option<ServerUri>,
    /// `--publisher`.
    pub publisher: Option<String>,
    /// `--document`.
    pub document: Option<PathBuf>,
    /// `--labels`.
    pub labels: Option<PathBuf>,
    /// `--lifetime`.
    pub lifetime: Duration,
}

impl SigningOptions {
    /// What `--lifetime` is when it is left out.
    pub const DEFAULT_LIFETIME: &str = "30d";
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Nothing,
    Text,
    /// A file that no confined server may reach.
    GuardedFile,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Applies {
    Always,
    /// Once at most.
    Once,
    /// Once at most, and not beside `--bundle`.
    WithKey,
    /// To `--listen` or `--url`, which a guard does not do on `serve`'s behalf.
    OverHttp,
}

/// Every flag of `serve`. A test of the binary compares this with its own command line.
const FLAGS: &[(&str, Takes, Applies)] = &[
    ("bundle", Takes::GuardedFile, Applies::Once),
    ("key", Takes::GuardedFile, Applies::WithKey),
    ("server", Takes::Text, Applies::WithKey),
    ("id", Takes::Text, Applies::WithKey),
    ("publisher", Takes::Text, Applies::WithKey),
    ("document", Takes::GuardedFile, Applies::Once),
    ("labels", Takes::GuardedFile, Applies::WithKey),
    ("lifetime", Takes::Text, Applies::WithKey),
    ("state-file", Takes::Text, Applies::WithKey),
    ("attestation", Takes::GuardedFile, Applies::Always),
    ("ca", Takes::Text, Applies::Once),
    ("url", Takes::Text, Applies::OverHttp),
    ("header-env", Takes::Text, Applies::Always),
    ("listen", Takes::Text, Applies::OverHttp),
    ("issuer", Takes::Text, Applies::OverHttp),
    ("issuer-jwks", Takes::Text, Applies::OverHttp),
    ("audience", Takes::Text, Applies::OverHttp),
    ("scope", Takes::Text, Applies::OverHttp),
    ("noauth", Takes::Nothing, Applies::OverHttp),
    ("public-url", Takes::Text, Applies::OverHttp),
    ("tls-cert", Takes::Text, Applies::OverHttp),
    ("tls-key", Takes::GuardedFile, Applies::OverHttp),
    ("allow-host", Takes::Text, Applies::OverHttp),
    ("allow-origin", Takes::Text, Applies::OverHttp),
    ("config", Takes::Text, Applies::Always),
    ("state-dir", Takes::Text, Applies::Always),
    ("json", Takes::Nothing, Applies::Always),
    ("host", Takes::Text, Applies::Always),
    ("component", Takes::Text, Applies::Always),
];

/// The flags of `serve` that this crate understands, and whether each takes a value.
pub fn serve_flags() -> impl Iterator<Item = (&'static str, bool)> {
    FLAGS.iter().map(|(name, takes, _)| (*name, *takes != Takes::Nothing))
}

/// A word of a command. One that cannot be expanded here keeps its written text.
#[derive(Clone)]
pub(crate) struct CommandWord {
    pub(crate) text: OsString,
    /// Why it cannot be expanded.
    pub(crate) unknown: Option<String>,
}

impl CommandWord {
    pub(crate) fn known(text: impl Into<OsString>) -> Self {
        Self { text: text.into(), unknown: None }
    }

    pub(crate) fn path(&self) -> Result<PathBuf, String> {
        self.unknown.clone().map_or_else(|| Ok(PathBuf::from(&self.text)), Err)
    }
}

struct GivenFlag {
    name: &'static str,
    takes: Takes,
    applies: Applies,
    value: Option<CommandWord>,
}

/// The arguments of a `serve`, as far as they are understood.
#[derive(Default)]
struct ServeArguments {
    /// Whether the program is called `toolbound`.
    is_named: bool,
    flags: Vec<GivenFlag>,
    command: Vec<OsString>,
    /// Why a word is not understood. It could name a key, and nothing after it is read.
    stray: Option<String>,
}

impl ServeArguments {
    /// A program with another name may be a copy of toolbound, or may have a `serve` of its own.
    /// It counts only if each of its arguments is one of ours, and they say what to sign with and serve.
    fn parse(words: &[CommandWord]) -> Option<Self> {
        let (program, words) = words.split_first()?;
        let is_named = Path::new(&program.text)
            .file_name()
            .is_some_and(|name| name == "toolbound" || name.eq_ignore_ascii_case("toolbound.exe"));
        let mut found = Self { is_named, ..Self::default() };
        let (mut rest, mut is_serve) = (words.iter().peekable(), false);
        while let Some(word) = rest.next() {
            let text = word.text.to_str().unwrap_or_default();
            let (name, joined) = text.split_once('=').map_or((text, None), |(a, b)| (a, Some(b)));
            let known = FLAGS.iter().find(|flag| name.strip_prefix("--") == Some(flag.0));
            if let Some(&(name, takes, applies)) = known {
                let is_value = |next: &&CommandWord| {
                    takes != Takes::Nothing && !next.text.as_encoded_bytes().starts_with(b"-")
                };
                let joined = joined.map(|text| CommandWord { text: text.into(), ..word.clone() });
                let value = joined.or_else(|| rest.next_if(is_value).cloned());
                let name = if name == "id" { "server" } else { name };
                found.flags.push(GivenFlag { name, takes, applies, value });
            } else if !is_serve && text == "serve" {
                is_serve = true;
            } else if text == "--" {
                found.command = rest.by_ref().map(|word| word.text.clone()).collect();
            } else {
                // A value is not quoted, since it may be a secret.
                let is_flag = name.starts_with('-');
                let shown = if is_flag { name } else { "one of the arguments" };
                let cause = format!("this toolbound's `serve` does not take {shown}");
                found.stray = Some(word.unknown.clone().unwrap_or(cause));
                is_serve |= word.unknown.is_some() || is_flag && rest.any(|it| it.text == "serve");
                break;
            }
        }
        let signs = found.value("key").and(found.value("server")).or(found.value("bundle"));
        let has_server = !found.command.is_empty() || found.value("url").is_some();
        let is_ours = is_named || found.stray.is_none() && signs.is_some() && has_server;
        (is_serve && is_ours).then_some(found)
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &CommandWord> {
        self.flags.iter().filter(move |flag| flag.name == name).flat_map(|flag| &flag.value)
    }

    fn value(&self, name: &str) -> Option<&CommandWord> {
        self.values(name).last()
    }

    fn files(&self, folder: &Result<PathBuf, String>) -> Result<Vec<PathBuf>, String> {
        self.stray.clone().map_or(Ok(()), Err)?;
        let guarded = self.flags.iter().filter(|flag| flag.takes == Takes::GuardedFile);
        guarded.flat_map(|flag| &flag.value).map(|word| located(word, folder)).collect()
    }

    /// Refuses what the binary would.
    fn options(&self, folder: &Result<PathBuf, String>) -> Result<ServeOptions, String> {
        let has_bundle = self.value("bundle").is_some();
        for GivenFlag { name, takes, applies, value } in &self.flags {
            let problem = if value.is_some() == (*takes == Takes::Nothing) {
                if value.is_some() { "takes no value" } else { "needs a value" }
            } else if *applies != Applies::Always && self.values(name).count() > 1 {
                "is given twice"
            } else if *applies == Applies::WithKey && has_bundle {
                "cannot be used with --bundle"
            } else {
                continue;
            };
            return Err(format!("`serve`'s --{name} {problem}"));
        }
        if !has_bundle && self.value("key").and(self.value("server")).is_none() {
            return Err("`serve` needs --bundle, or --key and --server".to_owned());
        }
        let path = |name| self.value(name).map(|word| located(word, folder)).transpose();
        let text = |name| self.value(name).map(|word| word.text.to_string_lossy().into_owned());
        let server = text("server").map(|uri| uri.parse::<ServerUri>()).transpose();
        let lifetime = text("lifetime").unwrap_or(SigningOptions::DEFAULT_LIFETIME.to_owned());
        let lifetime = duration::parse(&lifetime);
        let attestations = self.values("attestation").map(|word| located(word, folder));
        Ok(ServeOptions {
            bundle: path("bundle")?,
            signing: SigningOptions {
                key: path("key")?,
                server: server.map_err(|why| format!("`serve`'s --server: {why}"))?,
                publisher: text("publisher"),
                document: path("document")?,
                labels: path("labels")?,
                lifetime: lifetime.map_err(|why| format!("`serve`'s --lifetime: {why}"))?,
            },
            state_file: path("state-file")?,
            state_dir: self.value("state-dir").map(|word| PathBuf::from(&word.text)),
            attestations: attestations.collect::<Result<_, _>>()?,
        })
    }
}

/// Only a relative path depends on the folder.
fn located(word: &CommandWord, folder: &Result<PathBuf, String>) -> Result<PathBuf, String> {
    let path = word.path()?;
    if path.is_absolute() { Ok(path) } else { Ok(folder.clone()?.join(path)) }
}

/// The folder that a command starts in.
fn starting_folder(
    cwd: Option<Result<PathBuf, String>>,
    environment: &dyn Environment,
) -> Result<PathBuf, String> {
    let guards = environment.working_folder().ok_or("the working directory is gone".to_owned());
    match cwd {
        Some(cwd) => located(&CommandWord::known(cwd?), &guards),
        None => guards,
    }
}

/// The files to hide from other servers, if these words are a `serve` of any kind.
pub(crate) fn serve_files(
    words: &[CommandWord],
    cwd: Option<Result<PathBuf, String>>,
    environment: &dyn Environment,
) -> Result<Vec<PathBuf>, String> {
    let Some(arguments) = ServeArguments::parse(words) else { return Ok(Vec::new()) };
    let is_placed = cwd.is_some();
    let folder = starting_folder(cwd, environment);
    // With no `cwd`, its guard starts wherever its host does, which need not be here.
    for name in ["key", "tls-key"].into_iter().filter(|_| !is_placed) {
        if let Some(key) = arguments.value(name).filter(|key| Path::new(&key.text).is_relative())
            && environment.is_missing(&located(key, &folder)?)
        {
            return Err(format!("its --{name} is relative, and it has no `cwd`"));
        }
    }
    arguments.files(&folder)
}

impl Front {
    /// Takes a command apart, if its program is called `toolbound` or is the one that is running.
    pub fn of(launch: &Launch, environment: &dyn Environment) -> Option<Self> {
        let words: Vec<_> = launch.command.iter().map(CommandWord::known).collect();
        let arguments = ServeArguments::parse(&words)?;
        let is_ours =
            arguments.is_named || environment.is_this_program(launch.command.first()?.as_ref());
        let is_on_stdio = !arguments.command.is_empty()
            && arguments.flags.iter().all(|flag| flag.applies != Applies::OverHttp);
        // What is not understood is refused, and not run whole.
        if !is_ours || !is_on_stdio && arguments.stray.is_none() {
            return None;
        }
        let folder = starting_folder(launch.cwd.clone().map(Ok), environment);
        let (files, options) = match arguments.files(&folder) {
            Ok(files) => (files, arguments.options(&folder)),
            Err(cause) => (Vec::new(), Err(cause)),
        };
        let mut launch = launch.clone();
        launch.command = arguments.command;
        Some(Self { launch, options, files })
    }
}
