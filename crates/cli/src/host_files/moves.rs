//! Entries whose guard, config or state is no longer where they say, as after a move of the home.

use std::path::{Path, PathBuf};

use toolbound_config::Environment as _;
use toolbound_deployment::Error;
use toolbound_deployment::config::ThisMachine;
use toolbound_hosts::{EntryState, Wrapped};
use toolbound_store::StateFolder;

use super::{Opened, RecordFile, is_same_file};
use crate::runner::is_cached;

/// Where this run has the guard's program, config and state.
pub(crate) struct GuardPaths {
    pub(crate) program: PathBuf,
    pub(crate) config: PathBuf,
    pub(crate) state: StateFolder,
}

struct HomeMove {
    from: PathBuf,
    to: PathBuf,
}

impl GuardPaths {
    /// The entry with each of its guard's paths where that now is, and no program that is in a cache.
    pub(crate) fn mended(&self, wrapped: &Wrapped) -> Wrapped {
        let moved = self.home_move(wrapped);
        let follow = |old: &str| {
            let HomeMove { from, to } = moved.as_ref()?;
            let new = to.join(Path::new(old).strip_prefix(from).ok()?);
            // A guard may have made its state folder again in the old place.
            (has_left(old.as_ref(), &new) || new == self.state.path()).then_some(new)
        };
        let or_old = |new: Option<PathBuf>, old: &str| {
            new.as_deref().and_then(Path::to_str).unwrap_or(old).to_owned()
        };
        let followed = follow(&wrapped.guard).filter(|new| new.is_file());
        let now = followed.as_deref().unwrap_or(wrapped.guard.as_ref());
        let guard =
            if is_gone(now) || is_cached(now) { Some(self.program.clone()) } else { followed };
        Wrapped {
            guard: or_old(guard, &wrapped.guard),
            config: wrapped.config.as_deref().map(|old| or_old(follow(old), old)),
            state_dir: wrapped.state_dir.as_deref().map(|old| or_old(follow(old), old)),
            ..wrapped.clone()
        }
    }

    /// The state folder files some things under the path of a host's file or of the config.
    /// If this file's entries show that the home has moved, they are filed under the new paths.
    pub(crate) fn refile_state(&self, opened: &Opened) -> Result<(), Error> {
        let moved = opened.entries.iter().find_map(|entry| match &entry.state {
            EntryState::Wrapped(wrapped) => self.home_move(wrapped),
            _ => None,
        });
        let Some(moved) = moved else { return Ok(()) };
        if let Some((old, _)) = moved.real_paths(opened.file.path()) {
            RecordFile::of(&opened.file, &self.state).take_over(&old, &self.state)?;
        }
        if let Some((old, new)) = moved.real_paths(&self.config) {
            self.state.rename_scope(&old.to_string_lossy(), &new.to_string_lossy())?;
        }
        Ok(())
    }

    fn home_move(&self, wrapped: &Wrapped) -> Option<HomeMove> {
        let pairs = [(&wrapped.config, &*self.config), (&wrapped.state_dir, self.state.path())];
        let mut pairs = pairs.into_iter();
        let from =
            pairs.find_map(|(theirs, ours)| earlier_home(theirs.as_ref()?.as_ref(), ours))?;
        Some(HomeMove { from: from.to_owned(), to: ThisMachine.home()? })
    }
}

/// The home that has moved here, if `theirs` had the place in it that `ours` has in this one.
pub(crate) fn earlier_home<'t>(theirs: &'t Path, ours: &Path) -> Option<&'t Path> {
    let tail = ours.strip_prefix(ThisMachine.home()?).ok()?;
    let has_moved = theirs != ours && theirs.ends_with(tail) && has_left(theirs, ours);
    theirs.ancestors().nth(tail.components().count()).filter(|_| has_moved)
}

impl HomeMove {
    /// The path of a file with its links resolved, before the move and now.
    fn real_paths(&self, file: &Path) -> Option<(PathBuf, PathBuf)> {
        // The old home itself is gone, or has become a link.
        let from = self.from.ancestors().skip(1).find_map(|above| {
            Some(toolbound_os::real_path(above).ok()?.join(self.from.strip_prefix(above).ok()?))
        })?;
        let new = toolbound_os::real_path(file).ok()?;
        let old = from.join(new.strip_prefix(toolbound_os::real_path(&self.to).ok()?).ok()?);
        (old != new && has_left(&old, &new)).then_some((old, new))
    }
}

/// A relative path, or one with a placeholder, is for the host to find.
fn is_gone(path: &Path) -> bool {
    path.is_absolute()
        && !path.to_string_lossy().contains(['$', '{'])
        && ThisMachine.is_missing(path)
}

/// Whether `old` is gone, or only leads to `new`.
fn has_left(old: &Path, new: &Path) -> bool {
    is_gone(old) || old.is_absolute() && is_same_file(old, new)
}

/// Each path that differs between two forms of an entry.
pub(crate) fn changed_paths(old: &Wrapped, new: &Wrapped) -> Vec<(String, String)> {
    let paths = |it: &Wrapped| [Some(it.guard.clone()), it.config.clone(), it.state_dir.clone()];
    let pairs = paths(old).into_iter().zip(paths(new)).filter_map(|(old, new)| old.zip(new));
    pairs.filter(|(old, new)| old != new).collect()
}
