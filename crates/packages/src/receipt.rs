//! The files that an installation came with, and what has become of them.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use crate::Error;
use crate::error::At as _;
use crate::files::{self, Entries, Record, hex};

const CODE: &[&str] = &[
    "js", "mjs", "cjs", "ts", "mts", "cts", "node", "wasm", "py", "pyw", "pyc", "pth", "so",
    "dylib", "sh", "start",
];
const MANIFESTS: &[&str] = &["package.json", "package-lock.json", ".package-lock.json", ".npmrc"];

/// A sparse file costs its maker nothing, and could take days to hash.
const MAX_FILE_BYTES: u64 = 8 << 30;

/// The usual disks of macOS and Windows do, so `INDEX.JS` is loaded as `index.js`.
const IGNORES_CASE: bool = cfg!(any(windows, target_os = "macos"));

/// For each file, its hash, then the size, inode and change time at which it had that hash.
/// Then their [`folded`] paths, once those are needed.
pub(crate) struct Receipt(pub(crate) Record, OnceCell<HashSet<PathBuf>>);

/// An installation's files, against its receipt.
#[derive(Default)]
pub(crate) struct Findings {
    /// Files that differ or are gone, and added ones that would be loaded in place of others.
    pub(crate) changed: Vec<PathBuf>,
    pub(crate) added_code: Vec<PathBuf>,
    pub(crate) data: Entries,
    /// Whether the receipt has new times for files that are still the same.
    pub(crate) is_restamped: bool,
}

impl Receipt {
    pub(crate) fn new(record: Record) -> Self {
        Self(record, OnceCell::new())
    }

    pub(crate) fn of(code: &Path) -> Result<Self, Error> {
        let line = |(path, file): (PathBuf, Metadata)| {
            let hash = hash(code, &path, &file).at(&code.join(&path))?;
            let identity = identity(code, &path, &file);
            Ok((path, format!("{hash} {identity}")))
        };
        files::walk(code, "".as_ref())
            .into_iter()
            .map(line)
            .collect::<Result<_, _>>()
            .map(Self::new)
    }

    /// Reads only the files whose change time has moved, which no process can set back.
    pub(crate) fn compare(&mut self, code: &Path) -> Findings {
        let ((mut present, is_whole), mut found) =
            (files::try_walk(code, "".as_ref()), Findings::default());
        // A folder that cannot be listed could hide anything.
        found.changed.extend((!is_whole).then(|| ".".into()));
        for (path, line) in &mut self.0 {
            let (known, then) = line.split_once(' ').unwrap_or_default();
            match present.remove(path) {
                Some(file) if identity(code, path, &file) == then => {}
                Some(file)
                    if then.starts_with(&format!("{} ", file.len()))
                        && hash(code, path, &file).is_ok_and(|now| now == known) =>
                {
                    (*line, found.is_restamped) =
                        (format!("{known} {}", identity(code, path, &file)), true);
                }
                _ => found.changed.push(path.clone()),
            }
        }
        for (path, file) in present {
            if folded(&path).extension().is_some_and(|it| it == "pyc") {
                // Python writes these by itself, and would load one in place of its source.
                found.changed.extend(files::remove_under(code, &path).is_err().then_some(path));
            } else if self.is_data(&path, &file) {
                found.data.insert(path, file);
            } else {
                found.added_code.push(path);
            }
        }
        if !found.added_code.is_empty() {
            let modules = self.modules();
            found
                .changed
                .extend(found.added_code.extract_if(.., |path| shadows(&modules, &folded(path))));
        }
        found.changed.sort();
        found
    }

    /// Whether a file at `path` is neither one of these nor something that could be run.
    pub(crate) fn is_data(&self, path: &Path, file: &Metadata) -> bool {
        let path = &*folded(path);
        let is_in = |list: &[&str], name: Option<&OsStr>| {
            name.is_some_and(|name| list.iter().any(|it| name == *it))
        };
        let is_in_added_package =
            package_of(path).is_some_and(|package| !self.has(&package.join("package.json")));
        // Node tries `name` as a script, then `name.js`, `name.json`, `name.node` and a folder.
        let has = |end: &&str| self.has(&path.with_added_extension(end));
        let is_module = |entry: &&str| self.has(&path.with_extension("").join(entry));
        let comes_first = || {
            ["js", "json", "node"].iter().any(has)
                || path.extension().is_some_and(|it| it == "json")
                    && ["index.js", "package.json"].iter().any(is_module)
        };
        // Some servers keep a file two folders above their script, in the outermost `node_modules`.
        let is_package = is_where_packages_lie(path)
            && (path.extension().is_none() || path.iter().skip(1).any(|it| it == "node_modules"));
        // Python finds plug-ins through these.
        let is_metadata = |it: &Path| is_in(&["dist-info", "egg-info"], it.extension());
        file.is_file()
            && !files::is_runnable(path, file)
            && !self.has(path)
            && !is_in(CODE, path.extension())
            && !is_in(MANIFESTS, path.file_name())
            && !is_in_added_package
            && !is_package
            && !path.ancestors().any(is_metadata)
            && !comes_first()
    }

    /// Whether a [`folded`] path opens one of these files.
    fn has(&self, path: &Path) -> bool {
        if !IGNORES_CASE {
            return self.0.contains_key(path);
        }
        self.1
            .get_or_init(|| self.0.keys().map(|it| folded(it).into_owned()).collect())
            .contains(path)
    }

    /// Each name that an import could give for one of these files or their folders.
    fn modules(&self) -> HashSet<PathBuf> {
        self.0.keys().flat_map(|path| path.ancestors().map(|it| module(&folded(it)))).collect()
    }
}

/// One spelling for all those that open the same file.
fn folded(path: &Path) -> Cow<'_, Path> {
    if !IGNORES_CASE {
        return path.into();
    }
    PathBuf::from(path.to_string_lossy().to_uppercase().to_lowercase()).into()
}

/// Whether a runtime would load this added code unasked, or in place of what was installed.
fn shadows(modules: &HashSet<PathBuf>, path: &Path) -> bool {
    let library = match path.ancestors().find(|it| it.ends_with("site-packages")) {
        Some(site) => site,
        None if path.starts_with("node_modules/.cache") => return false,
        None if path.starts_with("node_modules/.bin") => return true,
        None => Path::new("node_modules"),
    };
    let Ok(inside) = path.strip_prefix(library) else { return true };
    let is_known = |path: &Path| modules.contains(&module(path));
    let is_entry = ["index", "__init__", "package"].contains(&&*files::name(&module(path)));
    let is_top_level = inside.iter().next().is_some_and(|top| !is_known(&library.join(top)));
    let is_nested_package =
        library == "node_modules" && package_of(path).is_some_and(|package| !is_known(package));
    is_top_level
        || is_where_packages_lie(path)
        || is_nested_package
        || is_known(path)
        || is_entry && path.parent().is_some_and(is_known)
}

/// Whether Node looks at `path` for a package, or for a folder of them.
fn is_where_packages_lie(path: &Path) -> bool {
    path.ends_with("node_modules")
        || files::name(path).starts_with('@')
            && path.parent().is_some_and(|it| it.ends_with("node_modules"))
        || package_of(&path.join("package.json")) == Some(path)
}

/// `path` without its extensions.
fn module(path: &Path) -> PathBuf {
    path.file_prefix().map_or_else(|| path.to_owned(), |prefix| path.with_file_name(prefix))
}

/// The folder of the innermost npm package that holds `path`.
fn package_of(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| {
        let mut names = folder.iter().rev().map(OsStr::as_encoded_bytes);
        match (names.next(), names.next(), names.next()) {
            (Some([first, ..]), Some(b"node_modules"), _) => !b"@.".contains(first),
            (_, Some([b'@', ..]), Some(b"node_modules")) => true,
            _ => false,
        }
    })
}

fn identity(root: &Path, path: &Path, file: &Metadata) -> String {
    let found = toolbound_os::identity(&root.join(path), file).unwrap_or_default();
    format!("{} {} {}.{}", file.len(), found.inode.1, found.changed.0, found.changed.1)
}

fn hash(root: &Path, path: &Path, file: &Metadata) -> io::Result<String> {
    let mut hash = Sha256::new();
    hash.update([u8::from(file.is_file())]);
    if file.len() > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    } else if file.is_symlink() {
        hash.update(fs::read_link(root.join(path))?.as_os_str().as_encoded_bytes());
    } else if file.is_file() {
        let (mut opened, mut buffer) =
            (files::open_under(root, path)?.take(MAX_FILE_BYTES), Vec::new());
        while opened.by_ref().take(1 << 20).read_to_end(&mut buffer)? > 0 {
            hash.update(&buffer);
            buffer.clear();
        }
    }
    Ok(hex(&hash.finalize(), 32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_another_case_shadows_where_disks_ignore_case() {
        let root = tempfile::tempdir().unwrap();
        let put = |path: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "").map(|()| path).unwrap()
        };
        put("node_modules/srv/package.json");
        put("node_modules/srv/lib/util/index.js");
        put("lib/site-packages/dep.py");
        let mut receipt = Receipt::of(root.path()).unwrap();
        for (path, is_change) in [
            ("node_modules/srv/lib/UTIL.js", IGNORES_CASE),
            ("node_modules/srv/lib/Util.JSON", IGNORES_CASE),
            ("node_modules/srv/lib/other.js", false),
            ("lib/site-packages/sitecustomize.pyw", true),
        ] {
            let file = put(path);
            let changed = receipt.compare(root.path()).changed;
            assert_eq!(changed, Vec::from_iter(is_change.then(|| PathBuf::from(path))), "{path}");
            fs::remove_file(file).unwrap();
        }
    }
}
