use std::env;
use std::path::{self, Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::if_exists;
use crate::file::{self, Edit};
use crate::{Error, ErrorKind};

const VARIABLE: &str = "TOOLBOUND_STATE";
const READABLE_CHARACTERS: usize = 40;

/// The folder for what a guard learns as it runs. Nothing is created until something is written,
/// and then for its owner alone.
#[derive(Clone, Debug)]
pub struct StateFolder {
    path: PathBuf,
}

/// A kind of document. Each holds one for each scope and server; the bytes are the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    /// The listing that a guard last saw.
    Listings,
    /// A trusted publisher's declarations as they were first seen.
    Baselines,
    /// What a server was refused, and the operator could grant.
    Requests,
}

impl Shelf {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Listings, Self::Baselines, Self::Requests];
}

impl StateFolder {
    /// Where the [usual](Self::usual) one is, from the home folder.
    pub const IN_HOME: &str =
        if cfg!(windows) { r"AppData\Local\toolbound" } else { ".local/state/toolbound" };

    /// `$TOOLBOUND_STATE`, else the [usual](Self::usual) one.
    pub fn locate() -> Result<Self, Error> {
        match env::var_os(VARIABLE).filter(|given| !given.is_empty()) {
            Some(given) => {
                path::absolute(given).map(Self::at).map_err(|e| ErrorKind::Read(e).about(VARIABLE))
            }
            None => Self::usual(),
        }
    }

    /// `~/.local/state/toolbound`, or `~/AppData/Local/toolbound` on Windows.
    ///
    /// `$XDG_STATE_HOME` is ignored. Many hosts hide it from the guards that they start, which
    /// would then miss a revocation made from a shell.
    pub fn usual() -> Result<Self, Error> {
        // A relative path would let the working directory choose the state.
        env::home_dir()
            .filter(|home| home.is_absolute())
            .map(|home| Self::at(home.join(Self::IN_HOME)))
            .ok_or_else(|| ErrorKind::NoHome.about("the state folder"))
    }

    /// A state folder at this path.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the audit log goes.
    pub fn audit_log(&self) -> PathBuf {
        self.path.join("audit.jsonl")
    }

    /// Where the SQLite database of shared state goes.
    pub fn database(&self) -> PathBuf {
        self.path.join("state.sqlite")
    }

    /// Where a document goes. `scope` keeps apart servers of one name, as a config's path does.
    /// Any text will do for either name: none leaves the folder, and no two share a file.
    pub fn document(&self, shelf: Shelf, scope: &str, server: &str) -> PathBuf {
        let shelf = match shelf {
            Shelf::Listings => "listings",
            Shelf::Baselines => "baselines",
            Shelf::Requests => "requests",
        };
        self.path.join(shelf).join(file_name(scope)).join(file_name(server) + ".json")
    }

    /// Reads a document, if there is one.
    pub fn load(&self, shelf: Shelf, scope: &str, server: &str) -> Result<Option<Vec<u8>>, Error> {
        if_exists(file::read_bytes(self.document(shelf, scope, server), file::DEFAULT_MAX_BYTES))
    }

    /// Creates or replaces a document. Saving the same bytes again writes nothing.
    pub fn save(&self, shelf: Shelf, scope: &str, server: &str, bytes: &[u8]) -> Result<(), Error> {
        if bytes.len() as u64 > file::DEFAULT_MAX_BYTES {
            let path = self.document(shelf, scope, server);
            return Err(ErrorKind::TooLarge(file::DEFAULT_MAX_BYTES).at(&path));
        }
        match self.load(shelf, scope, server) {
            Ok(Some(saved)) if saved == bytes => Ok(()),
            _ => self.edit(shelf, scope, server)?.commit(bytes),
        }
    }

    /// Locks a document to change or remove it. This is how to keep a first sight: of several
    /// guards that race, one finds nothing there, and the others read what it committed.
    pub fn edit(&self, shelf: Shelf, scope: &str, server: &str) -> Result<Edit, Error> {
        Edit::begin_private(self.document(shelf, scope, server))
    }

    /// Moves a scope's documents, on every shelf, to another scope. One that is there already stays.
    pub fn rename_scope(&self, old: &str, new: &str) -> Result<(), Error> {
        let children = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
        for shelf in children(&self.path).map(|shelf| shelf.path()) {
            for document in children(&shelf.join(file_name(old))) {
                let to = shelf.join(file_name(new)).join(document.file_name());
                if to.extension().is_some_and(|it| it == "json") {
                    file::move_private(&document.path(), &to)?;
                }
            }
        }
        Ok(())
    }
}

/// A hint for people, then a hash that tells names apart even where the file system folds case.
fn file_name(name: &str) -> String {
    let readable = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    let hash: String = Sha256::digest(name).iter().take(16).map(|b| format!("{b:02x}")).collect();
    format!("{}_{hash}", String::from_iter(readable.take(READABLE_CHARACTERS)))
}
