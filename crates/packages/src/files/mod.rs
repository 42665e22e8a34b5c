//! Files in folders that a running server may be changing, so no symbolic link is followed.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use toolbound_os::real_path;

use self::system::Folder;
pub(crate) use self::system::{gate, is_blocked, is_runnable, mirror, stamp};
use crate::Error;
use crate::error::At as _;

const MAX_READ_BYTES: u64 = 256 << 20;
const DRAFT: &str = ".toolbound-draft";
/// Where a virtual environment has its programs, its Python and its packages.
pub(crate) const PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };
pub(crate) const PYTHON: &str = if cfg!(windows) { r"Scripts\python.exe" } else { "bin/python" };
pub(crate) const LIB: &str = if cfg!(windows) { "Lib" } else { "lib" };

/// All but the folders, by their paths from a root.
pub(crate) type Entries = HashMap<PathBuf, Metadata>;
/// A few words about each of some files.
pub(crate) type Record = HashMap<PathBuf, String>;

pub(crate) fn hex(bytes: &[u8], count: usize) -> String {
    bytes.iter().take(count).map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A virtual environment's `lib/python3.X`, or on Windows its `Lib`.
pub(crate) fn library(root: &Path) -> Option<PathBuf> {
    if cfg!(windows) {
        return root.join(LIB).is_dir().then(|| LIB.into());
    }
    let found = children(&root.join("lib")).find(|it| it.join("site-packages").is_dir())?;
    Some(Path::new("lib").join(found.file_name()?))
}

/// Where `path` really is, if that is in `root`.
pub(crate) fn resolve_within(root: &Path, path: &Path) -> Option<PathBuf> {
    let root = real_path(root).ok()?;
    real_path(path).ok().filter(|real| real.starts_with(root))
}

pub(crate) fn refuse_link(path: &Path) -> Result<(), Error> {
    match path.is_symlink() {
        true => Err(io::Error::other("it is a link out of the installation")).at(path),
        false => Ok(()),
    }
}

/// What is under `start`, a folder in `root` that no link leads to.
pub(crate) fn walk(root: &Path, start: &Path) -> Entries {
    let is_inside = start.is_relative() && parent(root, &start.join(DRAFT), false).is_ok();
    if is_inside { try_walk(root, start).0 } else { Entries::new() }
}

/// Also says whether every folder could be listed.
pub(crate) fn try_walk(root: &Path, start: &Path) -> (Entries, bool) {
    let (mut found, mut pending, mut is_whole) = (Entries::new(), vec![start.to_owned()], true);
    while let Some(folder) = pending.pop() {
        let listed = fs::read_dir(root.join(&folder));
        is_whole &= listed.as_ref().err().is_none_or(|it| it.kind() == io::ErrorKind::NotFound);
        for entry in listed.into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(path);
            } else if let Ok(metadata) = system::metadata(&entry) {
                found.insert(path, metadata);
            }
        }
    }
    (found, is_whole)
}

pub(crate) fn create_private_folder(path: &Path) -> Result<(), Error> {
    toolbound_os::create_private_folder(path).at(path)
}

/// Replaces a file in one step.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).at(path)?;
    io::Write::write_all(&mut draft, content.as_ref()).at(path)?;
    draft.persist(path).map(drop).at(path)
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = regular(system::open(path)?)?;
    file.take(MAX_READ_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

pub(crate) fn load(path: &Path) -> Option<Record> {
    let bytes = read(path).ok()?;
    let mut fields = bytes.split(|byte| *byte == 0);
    let mut pair = || {
        let path = system::path_from(fields.next()?);
        Some((path, String::from_utf8_lossy(fields.next()?).into_owned()))
    };
    Some(std::iter::from_fn(&mut pair).collect())
}

pub(crate) fn save(path: &Path, record: &Record) -> Result<(), Error> {
    let sorted = BTreeMap::from_iter(record.iter().map(|(path, words)| (path.as_os_str(), words)));
    let fields =
        sorted.iter().flat_map(|(path, it)| [path.as_encoded_bytes(), b"\0", it.as_bytes(), b"\0"]);
    write(path, Vec::from_iter(fields).concat())
}

fn regular(file: File) -> io::Result<File> {
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

/// The folder that holds `path` under `root`, and its name there.
fn parent<'p>(root: &Path, path: &'p Path, creates: bool) -> io::Result<(Folder, &'p OsStr)> {
    let mut folder = Folder::at(root)?;
    for name in path.parent().into_iter().flatten() {
        if creates {
            let _may_exist = folder.create_folder(name);
        }
        folder = folder.enter(name)?;
    }
    Ok((folder, path.file_name().ok_or(io::ErrorKind::InvalidInput)?))
}

pub(crate) fn open_under(root: &Path, path: &Path) -> io::Result<File> {
    let (folder, name) = parent(root, path, false)?;
    regular(folder.open(name)?)
}

pub(crate) fn remove_under(root: &Path, path: &Path) -> io::Result<()> {
    let (folder, name) = parent(root, path, false)?;
    folder.remove(name)
}

/// Also removes the folders that this leaves empty, since a file may take the name of one.
pub(crate) fn remove_with_folders(root: &Path, path: &Path) -> io::Result<()> {
    remove_under(root, path)?;
    path.ancestors().skip(1).try_for_each(|empty| {
        let (folder, name) = parent(root, empty, false)?;
        folder.remove_folder(name)
    })
}

/// For a folder that no process is using.
pub(crate) fn remove_folder_under(root: &Path, path: &Path) -> io::Result<()> {
    match parent(root, path, false).and_then(|_| fs::remove_dir_all(root.join(path))) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// A path under a root.
pub(crate) type Place<'a> = (&'a Path, &'a Path);

/// Makes `to` a hard link to `from`, so that later writes reach both, or failing that a copy.
pub(crate) fn share(from: Place<'_>, to: Place<'_>) -> Result<(), Error> {
    let link = || {
        let (source, name) = parent(from.0, from.1, false)?;
        replace(to, |folder| source.link(name, folder, DRAFT))
    };
    link().or_else(|_| copy(from, to))
}

/// Keeps the file's mode and time.
pub(crate) fn copy(from: Place<'_>, to: Place<'_>) -> Result<(), Error> {
    let mut source = open_under(from.0, from.1).at(&from.0.join(from.1))?;
    let fill = |folder: &Folder| {
        let mut draft = folder.create(DRAFT)?;
        let metadata = source.metadata()?;
        io::copy(&mut source, &mut draft)?;
        draft.set_permissions(metadata.permissions())?;
        draft.set_modified(metadata.modified()?)?;
        draft.sync_all()
    };
    replace(to, fill).at(&to.0.join(to.1))
}

fn replace(to: Place<'_>, draft: impl FnOnce(&Folder) -> io::Result<()>) -> io::Result<()> {
    let (folder, name) = parent(to.0, to.1, true)?;
    let clear = || folder.remove(DRAFT.as_ref()).unwrap_or(());
    clear();
    let outcome = draft(&folder).and_then(|()| folder.rename(DRAFT, name));
    // Renaming one link of a file over another leaves both.
    clear();
    outcome
}
