//! Finds hosts' files. Only this module lists folders and follows links.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use crate::dialect::Dialect;
use crate::syntax::{Format, SyntaxTree};
use crate::{Error, HostApp, HostFile, Limits};

/// One of a dialect's lists of paths.
type PathList = fn(&Dialect) -> &'static [&'static str];

const IN_CONFIG: PathList = |dialect| dialect.in_config;
const IN_HOME: PathList = |dialect| dialect.in_home;
const IN_PROJECT: PathList = |dialect| dialect.in_project;

/// The folders that hosts' files are found from.
#[derive(Clone, Debug)]
pub struct Places {
    pub(crate) home: PathBuf,
    config: PathBuf,
    working: PathBuf,
    /// The files that variables have moved: whose, to which folder, and the path in it.
    moved: Vec<(HostApp, PathBuf, &'static str)>,
    limits: Limits,
}

impl Places {
    /// `config` is `$XDG_CONFIG_HOME` or `~/.config` on Linux, `%APPDATA%` on Windows, and
    /// `~/Library/Application Support` on macOS. All three should be absolute.
    pub fn new(
        home: impl Into<PathBuf>,
        config: impl Into<PathBuf>,
        working: impl Into<PathBuf>,
    ) -> Self {
        let limits = Limits::default();
        Self {
            home: home.into(),
            config: config.into(),
            working: working.into(),
            moved: Vec::new(),
            limits,
        }
    }

    /// Adds the folders that variables such as `CODEX_HOME` name. The usual ones still count,
    /// since a host may also be started without the variable.
    #[must_use]
    pub fn with_variables(mut self, variable: impl Fn(&str) -> Option<OsString>) -> Self {
        for &host in HostApp::ALL {
            let Some((name, tails)) = host.dialect().moved_by else { continue };
            let Some(folder) = variable(name).filter(|value| !value.is_empty()) else { continue };
            let folder = self.working.join(folder);
            self.moved.extend(tails.iter().map(|tail| (host, folder.clone(), *tail)));
        }
        self
    }

    /// Sets the limits for every file found from here.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The host files that exist, the user's before the project's. Paths that lead to one file
    /// are listed once. No file is opened, so some may turn out to list no servers.
    pub fn discover(&self) -> Vec<HostFile> {
        let places = self.user_places().chain(under(self.working.clone(), IN_PROJECT));
        let paths = places.flat_map(|(host, root, tail)| {
            expand(&root, tail).into_iter().map(move |path| (host, path))
        });
        let mut seen = HashSet::new();
        let present = paths.filter(|(_, path)| path.is_file());
        let files = present.map(|(host, path)| self.file(host, format_by_name(host, &path), path));
        files.filter(|file| seen.insert(file.target.clone())).collect()
    }

    /// Where the user's host files would be: a folder, and a path in it where `*` is any text.
    pub fn user_files(&self) -> impl Iterator<Item = (PathBuf, &'static str)> + use<> {
        self.user_places().map(|(_, root, tail)| (root, tail))
    }

    /// Where a project's host files, or folders of them, would be in it.
    pub fn project_files() -> impl Iterator<Item = &'static str> {
        known_paths(&[IN_PROJECT]).into_iter().map(|(_, tail)| tail.trim_end_matches("/*"))
    }

    fn user_places(&self) -> impl Iterator<Item = (HostApp, PathBuf, &'static str)> + use<> {
        let (home, config) = (self.home.clone(), self.config.clone());
        let roots = [(config, IN_CONFIG), (home.join(".config"), IN_CONFIG), (home, IN_HOME)];
        roots.into_iter().flat_map(|(root, list)| under(root, list)).chain(self.moved.clone())
    }

    fn host_moved_to(&self, path: &Path) -> Option<HostApp> {
        let found = self.moved.iter().find(|(_, root, tail)| root_of(path, tail) == Some(root));
        found.map(|(host, ..)| *host)
    }

    /// Tells whose file this is from its name, or failing that from its content.
    /// A relative `path` is taken from the working directory.
    pub fn recognise(&self, path: &Path, bytes: &[u8]) -> Result<HostFile, Error> {
        let path: PathBuf = self.working.join(path).components().collect();
        if let Some(host) = self.host_moved_to(&path).or_else(|| host_by_name(&path)) {
            return Ok(self.file(host, format_by_name(host, &path), path));
        }
        self.limits.check_size(bytes)?;
        let formats: &[Format] = match extension(&path) {
            "json" | "jsonc" => &[Format::JSONC],
            "toml" => &[Format::Toml],
            "yaml" | "yml" => &[Format::Yaml],
            // YAML would accept some broken JSON, so it gets no second try at it.
            _ if String::from_utf8_lossy(bytes)
                .trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
                .starts_with(['{', '/']) =>
            {
                &[Format::JSONC]
            }
            _ => &[Format::Toml, Format::Yaml],
        };
        let mut failure = None;
        for &format in formats {
            match SyntaxTree::parse(bytes, format).and_then(|document| host_by_shape(&document)) {
                Ok(host) => return Ok(self.file(host, format, path)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or(Error::Unrecognised))
    }

    fn file(&self, host: HostApp, format: Format, path: PathBuf) -> HostFile {
        let target = toolbound_os::real_path(&path).unwrap_or_else(|_| path.clone());
        let root_under =
            |list| known_paths(&[list]).iter().find_map(|(_, tail)| root_of(&path, tail));
        let is_in_config = root_under(IN_CONFIG)
            .is_some_and(|root| root == self.config || root == self.home.join(".config"));
        let project = root_under(IN_PROJECT).filter(|root| *root != self.home && !is_in_config);
        let project = project.filter(|_| self.host_moved_to(&path).is_none()).map(Path::to_owned);
        let (home, limits) = (self.home.clone(), self.limits);
        HostFile { host, format, path, target, project, home, limits }
    }
}

fn under(root: PathBuf, list: PathList) -> impl Iterator<Item = (HostApp, PathBuf, &'static str)> {
    known_paths(&[list]).into_iter().map(move |(host, tail)| (host, root.clone(), tail))
}

/// Every host's paths in these lists, those with a `*` last.
fn known_paths(lists: &[PathList]) -> Vec<(HostApp, &'static str)> {
    let of = |&host: &HostApp| {
        lists.iter().flat_map(move |list| list(host.dialect())).map(move |tail| (host, *tail))
    };
    let mut paths: Vec<_> = HostApp::ALL.iter().flat_map(of).collect();
    paths.sort_by_key(|(_, tail)| tail.contains('*'));
    paths
}

/// The paths under `root` that `tail` can mean. A last `*` takes only JSON and YAML files.
fn expand(root: &Path, tail: &str) -> Vec<PathBuf> {
    let Some((folder, rest)) = tail.split_once('*') else { return vec![within(root, tail)] };
    let found = children(&within(root, folder)).into_iter();
    match rest.strip_prefix('/') {
        Some(rest) => found.flat_map(|child| expand(&child, rest)).collect(),
        None if !rest.is_empty() => {
            found.filter(|file| is_named(file, &format!("*{rest}"))).collect()
        }
        None => found.filter(|file| matches!(extension(file), "yaml" | "yml" | "json")).collect(),
    }
}

/// With the system's own separator throughout.
fn within(root: &Path, tail: &str) -> PathBuf {
    root.join(tail.replace('/', std::path::MAIN_SEPARATOR_STR))
}

/// What is left of `path` without `tail`, if it ends so.
fn root_of<'a>(path: &'a Path, tail: &str) -> Option<&'a Path> {
    tail.rsplit('/').try_fold(path, |path, name| path.parent().filter(|_| is_named(path, name)))
}

fn is_named(path: &Path, name: &str) -> bool {
    match name.strip_prefix('*') {
        Some(end) => path.as_os_str().as_encoded_bytes().ends_with(end.as_bytes()),
        None => path.ends_with(name),
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(OsStr::to_str).unwrap_or_default()
}

fn format_by_name(host: HostApp, path: &Path) -> Format {
    match extension(path) {
        "toml" => Format::Toml,
        "yaml" | "yml" => Format::Yaml,
        _ => host.dialect().json,
    }
}

fn host_by_name(path: &Path) -> Option<HostApp> {
    let known = known_paths(&[IN_HOME, IN_CONFIG, IN_PROJECT, |dialect| dialect.also_named]);
    known.into_iter().find_map(|(host, tail)| root_of(path, tail).map(|_| host))
}

fn host_by_shape(document: &SyntaxTree<'_>) -> Result<HostApp, Error> {
    if document.text.trim().is_empty() {
        return Err(Error::Empty);
    }
    let matching = HostApp::ALL.iter().filter_map(|&host| {
        let dialect = host.dialect();
        let shape = dialect.shape.as_ref()?;
        // YAML can hold any host's JSON, but TOML is read only by a host that has such a file.
        let own = [dialect.in_config, dialect.in_home, dialect.in_project].concat();
        let is_read = document.format != Format::Toml || own.iter().any(|f| f.ends_with(".toml"));
        (is_read && (shape.matches)(document)).then_some((shape.rank, host))
    });
    matching.min_by_key(|(rank, _)| *rank).map(|(_, host)| host).ok_or(Error::Unrecognised)
}
