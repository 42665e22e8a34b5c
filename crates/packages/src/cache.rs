//! Where installations and their data lie.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};
use toolbound_regate::Pin;

use crate::Error;
use crate::data::Data;
use crate::error::At as _;
use crate::files::{self, hex};
use crate::installation::Installation;

/// Names the cache's layout, so that another version never reads it as its own.
const LAYOUT: &str = "v2";
/// No server could write in this one, so it holds no data.
const OLD_LAYOUT: &str = "v1";

/// The installations of one config's servers.
#[derive(Clone, Debug)]
pub struct Cache {
    /// Holds the code, and can be deleted. No server may write here but in its own folder.
    pub folder: PathBuf,
    /// Holds the second copy of servers' data.
    pub data: PathBuf,
    /// Keeps apart the servers that have one name in different configs.
    pub scope: String,
}

/// What [`Cache::prune`] did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// How many installations it removed.
    pub removed: usize,
    /// Their size.
    pub bytes: u64,
    /// How many it left because a server runs from them.
    pub in_use: usize,
}

impl Cache {
    fn key(&self, text: &str) -> String {
        hex(&Sha256::digest(format!("{}\0{text}", self.scope)), 10)
    }

    fn root(&self) -> PathBuf {
        self.folder.join(LAYOUT).join(self.key(""))
    }

    /// The folder for one server's installations of one package, and its data.
    pub(crate) fn places(&self, server: &str, package: &str) -> (PathBuf, Data) {
        let readable = server.chars().filter(char::is_ascii_alphanumeric).take(24);
        let name = format!(
            "{}-{}",
            String::from_iter(readable),
            self.key(&format!("{server}\0{package}"))
        );
        (self.root().join(&name), Data::at(self.data.join(name)))
    }

    /// The folder that holds the second copy of a server's data, if it has any.
    pub fn data_of(&self, server: &str, pin: &Pin) -> Option<PathBuf> {
        let (_, data) = self.places(server, &pin.main().name);
        (!data.list().is_empty()).then(|| data.files().to_owned())
    }

    /// Why the server was not pinned when it was last resolved.
    pub fn why_unpinned(&self, server: &str) -> Option<String> {
        String::from_utf8(files::read(&self.root().join(self.key(server))).ok()?).ok()
    }

    pub(crate) fn note_why_unpinned(&self, server: &str, why: Option<&str>) -> Result<(), Error> {
        let file = self.root().join(self.key(server));
        match why {
            Some(why) => files::create_private_folder(&self.root()).and(files::write(&file, why)),
            None if file.exists() => fs::remove_file(&file).at(&file),
            None => Ok(()),
        }
    }

    /// Removes each installation that is not in use and not of one of these servers' pins.
    /// Their data is kept.
    pub fn prune(&self, kept: &[(&str, &Pin)]) -> Result<Pruned, Error> {
        let mut pruned = Pruned::default();
        for folder in files::children(&self.root()).filter(|it| it.is_dir()) {
            let is_its =
                |(server, pin): &&(&str, &Pin)| self.places(server, &pin.main().name).0 == folder;
            let data = Data::at(self.data.join(files::name(&folder)));
            prune_folder(&folder, &data, kept.iter().find(is_its).map(|it| it.1), &mut pruned)?;
        }
        for folder in files::children(&self.folder.join(OLD_LAYOUT)) {
            pruned.bytes +=
                files::walk(&folder, "".as_ref()).values().map(|it| it.len()).sum::<u64>();
            pruned.removed += fs::remove_dir_all(&folder).at(&folder).map(|()| 1)?;
        }
        Ok(pruned)
    }
}

pub(crate) fn prune_folder(
    folder: &Path,
    data: &Data,
    kept: Option<&Pin>,
    pruned: &mut Pruned,
) -> Result<(), Error> {
    let _turn = take_turn(folder)?;
    for old in
        Installation::all_in(folder).iter().filter(|it| kept.is_none_or(|pin| !it.is_of(pin)))
    {
        match old.remove(data)? {
            Some(bytes) => {
                (pruned.removed, pruned.bytes) = (pruned.removed + 1, pruned.bytes + bytes)
            }
            None => pruned.in_use += 1,
        }
    }
    Ok(())
}

/// Processes that share a server's folder take turns. This one's ends when the file is closed.
pub(crate) fn take_turn(folder: &Path) -> Result<File, Error> {
    files::create_private_folder(folder)?;
    let file = files::gate(folder).at(folder)?;
    file.lock().at(folder).map(|()| file)
}
