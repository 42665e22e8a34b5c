//! What a server keeps beside its code. A second copy lies outside the cache, and each
//! installation is filled from that.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use toolbound_os::Identity;

use crate::Error;
use crate::error::At as _;
use crate::files::{self, Entries, Record, stamp};
use crate::manager::RunnersCopy;
use crate::receipt::Receipt;

/// Stands for `lib/python3.X`, so that data outlives a Python release.
const ANY_PYTHON: &str = "lib/python";

/// One server's data, for one package.
#[derive(Clone, Debug)]
pub(crate) struct Data {
    folder: PathBuf,
    files: PathBuf,
}

/// An installation's folder, ours or a runner's.
pub(crate) struct Site<'a> {
    root: &'a Path,
    library: PathBuf,
}

impl<'a> Site<'a> {
    pub(crate) fn at(root: &'a Path) -> Self {
        Self { root, library: files::library(root).unwrap_or_else(|| ANY_PYTHON.into()) }
    }

    fn key(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.library).map_or(path.into(), |it| Path::new(ANY_PYTHON).join(it))
    }

    fn path(&self, key: &Path) -> PathBuf {
        key.strip_prefix(ANY_PYTHON).map_or(key.into(), |rest| self.library.join(rest))
    }
}

impl Data {
    pub(crate) fn at(folder: PathBuf) -> Self {
        Self { files: folder.join("files"), folder }
    }

    pub(crate) fn files(&self) -> &Path {
        &self.files
    }

    pub(crate) fn list(&self) -> Entries {
        files::walk(&self.files, "".as_ref())
    }

    fn kept(&self, key: &Path) -> Option<Metadata> {
        self.files.join(key).symlink_metadata().ok()
    }

    fn identity(&self, key: &Path, kept: &Metadata) -> Identity {
        toolbound_os::identity(&self.files.join(key), kept).unwrap_or_default()
    }

    /// What an installation remembers of a file: its stamp, and the second copy's inode if that is the same.
    fn sighting(&self, key: &Path, file: &Metadata) -> String {
        let copy = self.kept(key).filter(|kept| stamp(kept) == stamp(file));
        format!("{} {}", stamp(file), copy.map_or(0, |copy| self.identity(key, &copy).inode.1))
    }

    /// Whether the second copy of an installation's file is the same as it.
    pub(crate) fn has(&self, site: &Site<'_>, path: &Path, file: &Metadata) -> bool {
        self.kept(&site.key(path)).is_some_and(|kept| stamp(&kept) == stamp(file))
    }

    /// Takes in what has changed in an installation since `seen`, and gives what is seen now.
    pub(crate) fn collect(
        &self,
        site: &Site<'_>,
        present: &Entries,
        seen: &Record,
        is_intact: bool,
    ) -> Result<Record, Error> {
        let mut now = Record::new();
        // If the whole store was lost, all that is left is new to it.
        let is_lost = !self.files.exists();
        // In a damaged installation, it may not have been the server that removed a file.
        for (key, path) in seen.keys().map(|key| (key, site.path(key))) {
            if !present.contains_key(&path)
                && (is_intact || files::is_blocked(&site.root.join(&path)))
            {
                let _may_be_gone = files::remove_with_folders(&self.files, key);
            }
        }
        for (path, file) in present {
            let key = site.key(path);
            let (then, copy) =
                seen.get(&key).and_then(|it| it.rsplit_once(' ')).unwrap_or_default();
            let is_changed = is_lost || then != stamp(file);
            // Only another installation's copy wins by being newer: a backup that is put back is older.
            let is_kept = |kept: Metadata| {
                let Identity { inode, links, .. } = self.identity(&key, &kept);
                stamp(&kept) == stamp(file)
                    || is_newer(&kept, file) && (inode.1.to_string() != copy || links > 1)
            };
            if is_changed && !self.kept(&key).is_some_and(is_kept) {
                files::create_private_folder(&self.files)?;
                match files::share((site.root, path), (&self.files, &key)) {
                    // The server has removed it meanwhile.
                    Err(_) if !site.root.join(path).exists() => continue,
                    outcome => outcome?,
                }
            }
            now.insert(key.clone(), self.sighting(&key, file));
        }
        Ok(now)
    }

    /// Gives an installation each file that it lacks, or has an older copy of.
    pub(crate) fn fill(
        &self,
        site: &Site<'_>,
        receipt: &Receipt,
        seen: &mut Record,
    ) -> Result<(), Error> {
        for (key, kept) in self.list() {
            let path = site.path(&key);
            let own = site.root.join(&path).symlink_metadata();
            if receipt.is_data(&path, &kept)
                && own.ok().is_none_or(|own| is_newer(&kept, &own))
                && !files::is_blocked(&site.root.join(&path))
            {
                files::share((&self.files, &key), (site.root, &path))?;
                seen.insert(key.clone(), self.sighting(&key, &kept));
            }
        }
        Ok(())
    }

    /// Copies what the server wrote while the bare runner started it. Our own changes come first.
    pub(crate) fn adopt(
        &self,
        mut copies: Vec<RunnersCopy>,
        ours: &Site<'_>,
        receipt: &Receipt,
    ) -> Result<(), Error> {
        for RunnersCopy { root, added, .. } in &mut copies {
            let theirs = Site::at(root);
            added.retain(|path, file| receipt.is_data(&ours.path(&theirs.key(path)), file));
        }
        let newest = |copy: &RunnersCopy| copy.added.values().flat_map(Metadata::modified).max();
        copies.retain(|copy| !copy.added.is_empty());
        let best = copies.into_iter().max_by_key(|copy| (copy.is_exact, newest(copy)));
        let Some(RunnersCopy { root, added, .. }) = best else { return Ok(()) };
        let (theirs, before) = (Site::at(&root), self.shared_with_runner());
        let mut shared = before.clone();
        for (path, file) in &added {
            let key = theirs.key(path);
            let is_due = match (self.kept(&key), shared.get(&key)) {
                (Some(kept), Some(then)) => stamp(&kept) == *then && is_newer(file, &kept),
                (kept, then) => kept.is_none() && then.is_none(),
            };
            if is_due {
                files::create_private_folder(&self.files)?;
                files::copy((&root, path), (&self.files, &key))?;
                shared.insert(key, stamp(file));
            }
        }
        if shared == before { Ok(()) } else { files::save(&self.folder.join("runner"), &shared) }
    }

    /// Puts every file in the bare runner's installation. One that has changed there stays beside it.
    pub(crate) fn hand_over(&self, theirs: &Site<'_>) -> Result<(), Error> {
        let mut shared = self.shared_with_runner();
        theirs.root.metadata().at(theirs.root)?;
        for (key, kept) in self.list() {
            let path = theirs.path(&key);
            let there = theirs.root.join(&path).symlink_metadata().ok().map(|it| stamp(&it));
            if there.is_some_and(|it| it != stamp(&kept) && Some(&it) != shared.get(&key)) {
                let aside = path.with_added_extension("before-unwrap");
                files::share((theirs.root, &path), (theirs.root, &aside))?;
            }
            files::share((&self.files, &key), (theirs.root, &path))?;
            shared.insert(key, stamp(&kept));
        }
        files::save(&self.folder.join("runner"), &shared)
    }

    /// Each file as it was when the runner's copy and ours were last the same.
    fn shared_with_runner(&self) -> Record {
        files::load(&self.folder.join("runner")).unwrap_or_default()
    }

    /// Keeps files that are never put back, since one may hold a user's work. Gives the place.
    pub(crate) fn set_aside<'p>(
        &self,
        name: &str,
        root: &Path,
        paths: impl Iterator<Item = &'p PathBuf>,
    ) -> Result<PathBuf, Error> {
        let folder = self.folder.join("set-aside").join(name);
        for path in paths.filter(|path| files::open_under(root, path).is_ok()) {
            files::create_private_folder(&folder)?;
            files::share((root, path), (&folder, path))?;
        }
        Ok(folder)
    }
}

fn is_newer(one: &Metadata, other: &Metadata) -> bool {
    one.modified().ok() > other.modified().ok()
}
