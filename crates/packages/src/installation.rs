//! One pin, installed for one server. The server may write only among the packages in `code`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use toolbound_regate::Pin;

use crate::data::{Data, Site};
use crate::error::At as _;
use crate::files::{self, LIB, PROGRAMS, PYTHON, hex};
use crate::manager::Manager;
use crate::receipt::{Findings, Receipt};
use crate::{Error, Request};

#[derive(Clone, Debug)]
pub(crate) struct Installation {
    pub(crate) folder: PathBuf,
    pub(crate) code: PathBuf,
}

/// Written last, so an installation without it was cut short.
#[derive(Deserialize, Serialize)]
pub(crate) struct About {
    pub(crate) pin: String,
    /// Scripts name their interpreter by its full path, so a folder that has moved does not work.
    folder: PathBuf,
    built_for: Option<String>,
    pub(crate) runners_cache: PathBuf,
}

/// How the name of each installation of `pin` starts.
pub(crate) fn prefix(pin: &Pin) -> String {
    hex(&Sha256::digest(pin.to_json()), 12) + "-"
}

fn is_interpreter(path: &Path) -> bool {
    ["python", "pypy", "graalpy"].iter().any(|start| files::name(path).starts_with(start))
}

impl Installation {
    fn at(folder: PathBuf) -> Self {
        Self { code: folder.join("code"), folder }
    }

    /// Those in a server's folder, the last to be made first.
    pub(crate) fn all_in(folder: &Path) -> Vec<Self> {
        let mut all =
            Vec::from_iter(files::children(folder).filter(|it| it.is_dir()).map(Self::at));
        let made = |it: &Self| it.folder.join("about").metadata().and_then(|it| it.modified()).ok();
        all.sort_by_cached_key(|it| std::cmp::Reverse(made(it)));
        all
    }

    pub(crate) fn create(parent: &Path, pin: &Pin, manager: &dyn Manager) -> Result<Self, Error> {
        let folder = tempfile::Builder::new().prefix(&prefix(pin)).tempdir_in(parent).at(parent)?;
        let (new, scratch) = (Self::at(folder.path().into()), tempfile::tempdir_in(&folder));
        let built_for = manager.install(pin, &new.code, scratch.at(parent)?.path())?;
        new.refuse_links_out()?;
        files::save(&new.folder.join("receipt"), &Receipt::of(&new.code)?.0)?;
        let (pin, runners_cache) = (pin.to_json(), manager.runners_cache()?);
        let about = About { pin, folder: new.folder.clone(), built_for, runners_cache };
        files::write(&new.folder.join("about"), serde_json::to_vec(&about).at(parent)?)?;
        Ok(Self::at(folder.keep()))
    }

    pub(crate) fn about(&self) -> Option<About> {
        serde_json::from_slice(&files::read(&self.folder.join("about")).ok()?).ok()
    }

    pub(crate) fn is_of(&self, pin: &Pin) -> bool {
        files::name(&self.folder).starts_with(&prefix(pin))
    }

    /// Whether it was finished, and its runtime is still the one that `request` would use.
    pub(crate) fn suits(&self, request: &Request) -> bool {
        let is_right = |about: About| {
            about.folder == self.folder
                && about.built_for.is_none_or(|it| Some(it) == request.node())
        };
        self.about().is_some_and(is_right) && !self.has_lost_python()
    }

    fn has_lost_python(&self) -> bool {
        let python = self.code.join(PYTHON);
        if cfg!(unix) {
            return python.is_symlink() && !python.exists();
        }
        // On Windows it is a launcher, which reads from here where the real one is.
        let settings = fs::read_to_string(self.code.join("pyvenv.cfg")).unwrap_or_default();
        let home = settings.lines().find_map(|line| line.strip_prefix("home = "));
        home.is_some_and(|home| !Path::new(home).exists())
    }

    /// A sandbox grants its top folders and its programs, and an install script could have made
    /// those links to anything.
    pub(crate) fn refuse_links_out(&self) -> Result<(), Error> {
        // Even a link to nowhere would move a write grant.
        files::refuse_link(&self.code)?;
        [LIB, "node_modules"].iter().try_for_each(|it| files::refuse_link(&self.code.join(it)))?;
        let folders = ["", LIB, PROGRAMS, "node_modules/.bin"].map(|it| self.code.join(it));
        let is_python =
            |it: &Path| it.parent() == Some(&self.code.join(PROGRAMS)) && is_interpreter(it);
        let mut paths = folders.iter().flat_map(|it| files::children(it));
        let leads_out = |path: &PathBuf| {
            path.is_symlink()
                && !is_python(path)
                && toolbound_os::real_path(path).is_ok_and(|real| !real.starts_with(&self.code))
        };
        paths.find(leads_out).map_or(Ok(()), |link| files::refuse_link(&link))
    }

    /// Keeps it from being removed, until the file is closed.
    pub(crate) fn hold(&self) -> Result<File, Error> {
        let file = files::gate(&self.folder).at(&self.folder)?;
        file.lock_shared().at(&self.folder).map(|()| file)
    }

    /// Checks its files, and has `data` take in what the server changed, if it ever had the data.
    pub(crate) fn examine(&self, data: &Data) -> Result<(Receipt, Findings), Error> {
        let (file, seen_file) = (self.folder.join("receipt"), self.folder.join("seen"));
        let Some(mut receipt) = files::load(&file).map(Receipt::new) else {
            let found = Findings { changed: vec![".".into()], ..Findings::default() };
            return Ok((Receipt::new(files::Record::new()), found));
        };
        let found = receipt.compare(&self.code);
        if found.is_restamped {
            files::save(&file, &receipt.0)?;
        }
        if let Some(seen) = files::load(&seen_file) {
            let now =
                data.collect(&Site::at(&self.code), &found.data, &seen, found.changed.is_empty())?;
            if now != seen {
                files::save(&seen_file, &now)?;
            }
        }
        Ok((receipt, found))
    }

    pub(crate) fn is_intact(&self) -> bool {
        let receipt = files::load(&self.folder.join("receipt")).map(Receipt::new);
        receipt.is_some_and(|mut it| it.compare(&self.code).changed.is_empty())
            && self.refuse_links_out().is_ok()
    }

    /// Gives it the server's data.
    pub(crate) fn fill(
        &self,
        data: &Data,
        receipt: &Receipt,
        found: &Findings,
    ) -> Result<(), Error> {
        let file = self.folder.join("seen");
        let before = files::load(&file);
        if before.is_none() {
            // It has run only on trial, and what it wrote then is not the server's data.
            for path in found.data.keys() {
                files::remove_under(&self.code, path).at(&self.code)?;
            }
        }
        let mut seen = before.clone().unwrap_or_default();
        data.fill(&Site::at(&self.code), receipt, &mut seen)?;
        if before.as_ref() == Some(&seen) { Ok(()) } else { files::save(&file, &seen) }
    }

    /// Removes it once its data is safe, and gives its size. `None` if a server runs from it.
    pub(crate) fn remove(&self, data: &Data) -> Result<Option<u64>, Error> {
        let gate = files::gate(&self.folder).at(&self.folder)?;
        if gate.try_lock().is_err() {
            return Ok(None);
        }
        let (_, Findings { changed, added_code, data: mut own, .. }) = self.examine(data)?;
        // Another installation, running beside this one, may have removed or replaced the second copy.
        let site = Site::at(&self.code);
        own.retain(|path, file| !data.has(&site, path, file));
        let is_helper = |path: &Path| path.iter().skip(1).any(|name| name == "node_modules");
        let written = changed.iter().chain(added_code.iter().filter(|path| !is_helper(path)));
        data.set_aside(&files::name(&self.folder), &self.code, written.chain(own.keys()))?;
        let size = files::walk(&self.folder, "".as_ref()).values().map(fs::Metadata::len).sum();
        // Without this, a removal that fails halfway could pass for the server's own deletions.
        let _may_be_absent = fs::remove_file(self.folder.join("seen"));
        fs::remove_dir_all(&self.folder).at(&self.folder).map(|()| Some(size))
    }
}
