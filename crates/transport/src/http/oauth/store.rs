//! Tokens on disk: one private file a server, replaced whole, under a lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use toolbound_os::{
    create_private, create_private_folder, open_private, patiently, refuse_link, wary,
};
use url::Url;

use super::token::{Client, Tokens};
use crate::http::{Error, from_json};

const VERSION: u32 = 1;
const MAX_FILE: u64 = 4 << 20;
/// Longer than another process can hold the lock for one refresh.
const LOCK_WAIT: Duration = Duration::from_secs(30);

/// A folder of tokens that only its owner can read, and that several processes may share.
#[derive(Clone, Debug)]
pub struct TokenStore {
    folder: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SignIn {
    pub(super) client: Client,
    pub(super) scope: String,
    pub(super) tokens: Tokens,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    grant: T,
}

/// All that a later format is sure to have.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// The right to change one server's file.
pub(super) struct Locked {
    path: PathBuf,
    _lock: File,
}

fn failed(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new("oauth.store", format!("cannot use the token file {path:?}: {cause}"))
}

#[cfg(unix)]
fn is_exposed(file: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt as _;
    file.mode() & 0o077 != 0 || Some(file.uid()) != toolbound_os::user_id()
}

/// It is created private, and its access list is not read back.
#[cfg(windows)]
fn is_exposed(_: &fs::Metadata) -> bool {
    false
}

impl TokenStore {
    /// A store in `folder`, which is made when first written.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// Whether there are tokens for `server`. They may have expired.
    pub fn contains(&self, server: &Url) -> Result<bool, Error> {
        Ok(self.load(server)?.is_some())
    }

    /// Forgets the tokens for `server`, and returns whether there were any.
    pub async fn remove(&self, server: &Url) -> Result<bool, Error> {
        let locked = self.lock(server).await?;
        match fs::remove_file(&locked.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            outcome => outcome.map(|()| true).map_err(|error| failed(&locked.path, error)),
        }
    }

    /// Named by the whole URL, so that tokens never go to a server they were not made for.
    fn path(&self, server: &Url) -> PathBuf {
        let digest = toolbound_jcs::Digest::of(server.as_str());
        let name: String = digest.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        self.folder.join(name + ".json")
    }

    pub(super) fn load(&self, server: &Url) -> Result<Option<SignIn>, Error> {
        let path = self.path(server);
        let file = match patiently(|| wary().read(true).open(&path)).and_then(refuse_link) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(|error| failed(&path, error))?,
        };
        let metadata = file.metadata().map_err(|error| failed(&path, error))?;
        if is_exposed(&metadata) {
            return Err(failed(&path, "other users have access to it; sign in again"));
        }
        let mut json = Vec::new();
        file.take(MAX_FILE).read_to_end(&mut json).map_err(|error| failed(&path, error))?;
        let damaged = |cause| failed(&path, format!("it is damaged ({cause}); sign in again"));
        let Versioned { version } = from_json(&json).map_err(damaged)?;
        if version != VERSION {
            let message =
                format!("the token file {path:?} has version {version}; upgrade toolbound");
            return Err(Error::new("oauth.newer-format", message));
        }
        from_json(&json).map(|stored: Stored<SignIn>| Some(stored.grant)).map_err(damaged)
    }

    pub(super) async fn lock(&self, server: &Url) -> Result<Locked, Error> {
        let path = self.path(server);
        let open = || {
            create_private_folder(&self.folder)?;
            open_private(wary().write(true).create(true), &path.with_extension("lock"))
        };
        let file = open().and_then(refuse_link).map_err(|error| failed(&path, error))?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Locked { path, _lock: file }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                Err(error) => return Err(failed(&path, error)),
            }
        }
    }
}

impl Locked {
    pub(super) fn save(&self, grant: &SignIn) -> Result<(), Error> {
        let draft = self.path.with_extension("tmp");
        let write = || {
            // One that a crash left behind.
            let _ = fs::remove_file(&draft);
            let mut file = create_private(&draft)?;
            file.write_all(&serde_json::to_vec(&Stored { version: VERSION, grant })?)?;
            file.sync_all()?;
            patiently(|| fs::rename(&draft, &self.path))
        };
        write().map_err(|error: io::Error| failed(&self.path, error))
    }
}
