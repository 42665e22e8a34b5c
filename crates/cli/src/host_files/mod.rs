//! Hosts' config files on disk: finding them, locking them, and their undo records.

pub(crate) mod moves;
pub(crate) mod program;
pub(crate) mod selection;
pub(crate) mod unguarded;

use std::path::{Path, PathBuf};

use toolbound_config::{HostEntry, WrappedTable};
use toolbound_deployment::config::{Config, absolute};
use toolbound_deployment::hosts::{places, read};
use toolbound_deployment::{Error, Options};
use toolbound_hosts::{HostFile, Limits, Record, ServerEntry, Wrapped};
use toolbound_jcs::Digest;
use toolbound_os::{real_path, variable_in};
use toolbound_store::StateFolder;
use toolbound_store::file::{self, Edit};

/// A host's file that parses.
pub(crate) struct Opened {
    pub(crate) file: HostFile,
    pub(crate) bytes: Vec<u8>,
    pub(crate) entries: Vec<ServerEntry>,
}

impl Opened {
    /// Reads the file at `path`, whichever host it belongs to.
    pub(crate) fn at(path: &Path) -> Result<Self, Error> {
        let path = absolute(path)?;
        let bytes = read(&path)?;
        let fault = |problem| Error::file(&path, problem);
        let file = places()?.recognise(&path, &bytes).map_err(fault)?;
        let entries = file.inspect(&bytes).map_err(fault)?;
        Ok(Self { file, bytes, entries })
    }

    /// Whether its host would mix this entry with one in another of the `known` files.
    pub(crate) fn is_merged(&self, entry: &ServerEntry, known: &[Result<Self, Error>]) -> bool {
        let layers = known.iter().flatten().filter(|other| self.file.is_read_with(&other.file));
        layers.flat_map(|layer| &layer.entries).any(|other| entry.mixes_with(other))
    }

    pub(crate) fn fault(&self, problem: impl std::fmt::Display) -> Error {
        Error::file(self.file.path(), problem)
    }

    /// Locks the file, and reads it again: a running host may have written it since.
    pub(crate) fn lock(&self) -> Result<(Edit, Vec<u8>), Error> {
        let edit = Edit::begin(self.file.path())?;
        let bytes = edit.read_bytes(max_bytes())?.ok_or_else(|| self.changed())?;
        Ok((edit, bytes))
    }

    pub(crate) fn changed(&self) -> Error {
        self.fault("its servers changed meanwhile, so it is left alone; run the command again")
    }
}

/// The files of known hosts, under the home and the working directory, and those that `config`
/// points to. Settings files with no list of servers are passed over.
pub(crate) fn discover(config: Option<&Config>) -> Result<Vec<Result<Opened, Error>>, Error> {
    let known = places()?.discover();
    let mut targets: Vec<_> = known.iter().map(|file| file.target().to_owned()).collect();
    let open = |file: HostFile| {
        let bytes = read(file.path())?;
        match file.inspect(&bytes) {
            Ok(entries) => Ok(Some(Opened { file, bytes, entries })),
            Err(toolbound_hosts::Error::NoServerList { .. } | toolbound_hosts::Error::Empty) => {
                Ok(None)
            }
            Err(problem) => Err(Error::file(file.path(), problem)),
        }
    };
    let mut found: Vec<_> = known.into_iter().filter_map(|file| open(file).transpose()).collect();
    let pointers = config.into_iter().flat_map(|config| {
        config.server_names().filter_map(|name| config.host_entry(name).ok().flatten())
    });
    for HostEntry { file, .. } in pointers {
        if let Some(target) = real_path(&file).ok().filter(|target| !targets.contains(target)) {
            targets.push(target);
            found.push(Opened::at(&file));
        }
    }
    Ok(found)
}

pub(crate) fn wrapped_table(server: &toolbound_hosts::Server) -> WrappedTable {
    let toolbound_hosts::Server { name, wrapped, url, headers, .. } = server.clone();
    let pointer = HostEntry { file: wrapped.file, entry: wrapped.entry };
    WrappedTable { name, pointer, url, headers }
}

pub(crate) fn existing_config(options: &Options) -> Result<Option<Config>, Error> {
    match Config::load(&options.config_path()?) {
        Err(Error::NoConfig(_)) => Ok(None),
        loaded => loaded.map(Some),
    }
}

/// The config that an entry's guard reads, if its host hides the variables that could name another.
pub(crate) fn config_of(file: &HostFile, wrapped: &Wrapped) -> Result<PathBuf, Error> {
    let usual = match cfg!(windows) {
        true => r"~\AppData\Roaming\toolbound\toolbound.toml",
        false => "~/.config/toolbound/toolbound.toml",
    };
    path_in_entry(file, wrapped.config.as_deref().unwrap_or(usual))
}

/// A relative path is taken from the file's project, where hosts start that project's servers.
pub(crate) fn path_in_entry(file: &HostFile, path: &str) -> Result<PathBuf, Error> {
    match file.project().filter(|_| !Path::new(path).starts_with("~")) {
        Some(project) => Ok(project.join(path)),
        None => absolute(Path::new(path)),
    }
}

/// A variable that a wrapped entry sets for its guard.
pub(crate) fn variable<'w>(wrapped: &'w Wrapped, name: &str) -> Option<&'w str> {
    variable_in(wrapped.inner.env.iter().map(|(key, value)| (key, value.expose())), name)
}

pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    one == other || real_path(one).is_ok_and(|one| real_path(other).is_ok_and(|o| one == o))
}

fn max_bytes() -> u64 {
    Limits::default().bytes as u64
}

/// One host file's undo record, in the state folder.
pub(crate) struct RecordFile(PathBuf);

impl RecordFile {
    pub(crate) fn of(file: &HostFile, state: &StateFolder) -> Self {
        Self::at(file.target(), state)
    }

    fn at(target: &Path, state: &StateFolder) -> Self {
        let key = Digest::of(target.as_os_str().as_encoded_bytes());
        Self(state.path().join("wrapped").join(format!("{key}.json")))
    }

    /// Takes the record that the file had at an earlier path, unless it has one.
    pub(crate) fn take_over(&self, earlier: &Path, state: &StateFolder) -> Result<(), Error> {
        Ok(file::move_private(&Self::at(earlier, state).0, &self.0)?)
    }

    pub(crate) fn load(&self) -> Result<Record, Error> {
        match file::read_bytes(&self.0, max_bytes()) {
            Err(error) if error.is_not_found() => Ok(Record::default()),
            bytes => Record::parse(&bytes?).map_err(|problem| Error::file(&self.0, problem)),
        }
    }

    pub(crate) fn store(&self, record: &Record) -> Result<(), Error> {
        if !record.is_empty() {
            Edit::begin_private(&self.0)?.commit(record.to_json())?;
        } else if self.0.exists() {
            Edit::begin_private(&self.0)?.remove()?;
        }
        Ok(())
    }
}
