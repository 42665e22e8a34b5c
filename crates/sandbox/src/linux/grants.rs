//! A block's paths, the program's and the protected ones, resolved and checked against each other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::program_files::Need;
use super::resolution::Resolution;
use super::system_files::{self, TMP};
use crate::{Error, Level, Sandbox, Support};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Right {
    /// Seeing names, but no contents.
    List,
    Read,
    Write,
}

/// Paths that each stand for everything under them.
#[derive(Clone, Default)]
struct Subtrees(BTreeSet<PathBuf>);

impl Subtrees {
    /// The outermost entry at or above `path`.
    fn covering<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().filter(|folder| self.0.contains(*folder)).last()
    }

    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.0.contains(folder))
    }

    fn outermost(&self) -> impl Iterator<Item = &Path> {
        let paths = self.0.iter().map(PathBuf::as_path);
        paths.filter(|path| !path.parent().is_some_and(|folder| self.covers(folder)))
    }
}

/// Every path in here is absolute and free of symbolic links.
#[derive(Clone, Default)]
pub(super) struct Grants {
    listable: Subtrees,
    readable: Subtrees,
    writable: Subtrees,
    protected: Subtrees,
    denied: Subtrees,
    /// The symbolic links on the way to those, which must stay as they are.
    links_to_denied: Vec<PathBuf>,
    /// The symbolic links on the way to all of these.
    links: BTreeSet<PathBuf>,
    /// Whether an empty file system lies over `/tmp`.
    pub(super) has_own_tmp: bool,
    /// Files and folders that this runtime looks at and can do without.
    probes: BTreeSet<PathBuf>,
    missing: Vec<PathBuf>,
    observe_only: bool,
}

impl Grants {
    pub(super) fn new(sandbox: &Sandbox, needs: Vec<Need>) -> Result<Self, Error> {
        let resolved = |paths: &mut dyn Iterator<Item = &Path>| paths.map(Resolution::to).collect();
        let writes: Vec<Resolution> = resolved(&mut sandbox.block.write_paths());
        let reads: Vec<Resolution> = resolved(&mut sandbox.block.read_paths());
        let protected: Vec<Resolution> =
            resolved(&mut sandbox.protected.iter().map(PathBuf::as_path));
        let denied: Vec<Resolution> = resolved(&mut sandbox.denied.iter().map(PathBuf::as_path));
        let ends = |routes: &[Resolution]| Subtrees(routes.iter().map(|r| r.end.clone()).collect());
        let mut grants = Self {
            readable: ends(&reads),
            writable: ends(&writes),
            protected: ends(&protected),
            denied: ends(&denied),
            links_to_denied: denied.iter().flat_map(|route| route.links.clone()).collect(),
            links: reads.iter().chain(&writes).flat_map(|route| route.links.clone()).collect(),
            observe_only: sandbox.observe_only,
            ..Self::default()
        };

        for route in reads.iter().chain(&writes) {
            grants.require_unprotected(&route.end)?;
            // A link that stays inside its write grant adds nothing, and is checked each launch.
            if let Some(error) = grants.writable_link(route, true) {
                return Err(error);
            }
            if !route.exists {
                grants.missing.push(route.start.clone());
            }
        }
        for route in &protected {
            if let Some(error) = grants.writable_link(route, false) {
                return Err(error);
            }
        }
        let system = system_files::READABLE.iter();
        let programs = system_files::PROGRAMS
            .iter()
            .filter(|_| sandbox.block.subprocess() || sandbox.observe_only);
        let existing =
            system.chain(programs).filter_map(|path| Path::new(path).canonicalize().ok());
        grants.readable.0.extend(existing);
        for need in needs {
            grants.add(need)?;
        }
        for route in protected.iter().filter(|route| !route.exists && !sandbox.observe_only) {
            if let Some(grant) = grants.writable.covering(&route.end).filter(|g| g.exists()) {
                let (grant, protected) = (grant.to_owned(), route.start.clone());
                return Err(Error::ProtectedMissing { grant, protected });
            }
        }
        Ok(grants)
    }

    fn add(&mut self, need: Need) -> Result<(), Error> {
        let (Need::Read(path) | Need::List(path) | Need::Probe(path)) = &need;
        let route = Resolution::to(path);
        // The server could have planted such a link to widen its next launch.
        let is_planted = self.writable_link(&route, true).is_some();
        self.links.extend(route.links);
        match need {
            _ if !route.exists || is_planted => {}
            Need::Read(_) => {
                self.require_unprotected(&route.end)?;
                self.readable.0.insert(route.end);
            }
            Need::List(_) => drop(self.listable.0.insert(route.end)),
            Need::Probe(_) => drop(self.probes.insert(route.end)),
        }
        Ok(())
    }

    pub(super) fn add_writable(&mut self, real: &Path) {
        self.writable.0.insert(real.into());
    }

    /// Whether anything that the server is given lies in `folder`, or takes it in.
    pub(super) fn touches(&self, folder: &Path) -> bool {
        let mut paths =
            self.rules().map(|(path, _)| path).chain(self.links.iter().map(AsRef::as_ref));
        paths.any(|path| path.starts_with(folder) || folder.starts_with(path))
    }

    /// Whether a denied path lies in this grant, or takes it in. Landlock cannot give it whole.
    pub(super) fn is_cut(&self, grant: &Path) -> bool {
        self.denied.0.iter().chain(&self.links_to_denied).any(|it| it.starts_with(grant))
            || self.is_denied(grant)
    }

    pub(super) fn is_in_a_cut_grant(&self, path: &Path) -> bool {
        let mut grants =
            [&self.readable, &self.writable].into_iter().filter_map(|it| it.covering(path));
        self.has_denials() && grants.any(|grant| self.is_cut(grant))
    }

    pub(super) fn has_denials(&self) -> bool {
        !self.denied.0.is_empty() && !self.observe_only
    }

    pub(super) fn is_denied(&self, path: &Path) -> bool {
        self.denied.covers(path)
    }

    fn require_unprotected(&self, grant: &Path) -> Result<(), Error> {
        self.protected.covering(grant).map_or(Ok(()), |protected| {
            Err(Error::ProtectedGranted { grant: grant.into(), protected: protected.into() })
        })
    }

    fn writable_link(&self, route: &Resolution, may_stay_inside: bool) -> Option<Error> {
        route.links.iter().find_map(|link| {
            let grant = self.writable.covering(link)?;
            let is_harmless = may_stay_inside && route.end.starts_with(grant);
            let (path, link, grant) = (route.start.clone(), link.clone(), grant.to_owned());
            (!is_harmless).then_some(Error::WritableLink { path, link, grant })
        })
    }

    /// Landlock without namespaces cannot mask a protected path that a grant covers.
    pub(super) fn require_maskable(&self, support: &Support) -> Result<(), Error> {
        let cannot_mask = support.level == Level::Fallback && support.landlock_abi > 0;
        self.exposed().next().filter(|_| cannot_mask).map_or(Ok(()), |(protected, grant)| {
            Err(Error::ProtectedExposed { grant: grant.into(), protected: protected.into() })
        })
    }

    /// Each protected path that a grant covers, with that grant.
    fn exposed(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.protected.outermost().filter_map(|path| {
            Some((path, self.writable.covering(path).or_else(|| self.readable.covering(path))?))
        })
    }

    pub(super) fn masked(&self) -> impl Iterator<Item = &Path> {
        let everything = self.protected.outermost().filter(|_| self.observe_only);
        everything.chain(self.exposed().map(|(path, _)| path).filter(|_| !self.observe_only))
    }

    /// The folders between a write grant and a mask, outermost first.
    pub(super) fn pinned(&self) -> BTreeSet<&Path> {
        let above = self.exposed().flat_map(|(path, _)| path.ancestors().skip(1));
        above
            .filter(|f| f.parent().is_some_and(|p| self.writable.covers(p)) && f.exists())
            .collect()
    }

    pub(super) fn write_grants(&self) -> impl Iterator<Item = &Path> {
        self.writable.outermost().filter(|path| path.exists())
    }

    /// Nested entries are kept, since a mount over one path must not cost another its rule.
    pub(super) fn rules(&self) -> impl Iterator<Item = (&Path, Right)> {
        let sets = [(&self.listable, Right::List), (&self.readable, Right::Read)];
        let sets = sets.into_iter().chain([(&self.writable, Right::Write)]);
        let granted = sets.flat_map(|(set, right)| set.0.iter().map(move |p| (p.as_path(), right)));
        let always = system_files::WRITABLE.iter().chain(self.has_own_tmp.then_some(&TMP));
        granted.chain(always.map(|path| (Path::new(path), Right::Write)))
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.missing.iter().map(|path| format!("{path:?} does not exist, so it is not granted"))
    }

    pub(super) fn may_list(&self, path: &Path) -> bool {
        self.listable.covers(path)
    }

    pub(super) fn may_read(&self, path: &Path) -> bool {
        self.readable.covers(path) || self.may_write(path)
    }

    /// Whether `folder` lies in a grant that holds nothing protected or denied.
    pub(super) fn may_read_all(&self, folder: &Path) -> bool {
        let grants = [&self.readable, &self.writable].map(|set| set.covering(folder));
        let is_whole = |grant: &&Path| {
            let holds_protected = self.protected.0.iter().any(|it| it.starts_with(grant));
            !holds_protected && !self.is_protected(grant) && !self.is_cut(grant)
        };
        grants.iter().any(Option::is_some) && grants.iter().flatten().all(is_whole)
    }

    pub(super) fn may_write(&self, path: &Path) -> bool {
        self.may_change(path)
            || system_files::WRITABLE.iter().any(|device| path == Path::new(device))
    }

    /// Whether the block itself grants writing, which takes in the file's mode and times.
    pub(super) fn may_change(&self, path: &Path) -> bool {
        self.writable.covers(path) && !self.is_denied(path)
    }

    pub(super) fn is_protected(&self, path: &Path) -> bool {
        self.protected.covers(path)
    }

    pub(super) fn is_masked_folder(&self, path: &Path) -> bool {
        self.exposed().any(|(masked, _)| masked == path) && path.is_dir()
    }

    pub(super) fn is_expected_probe(&self, path: &Path) -> bool {
        self.probes.contains(path)
    }
}
