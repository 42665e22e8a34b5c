//! The baseline's stores, as grants.

use std::path::{Path, PathBuf};

use toolbound_confinement::Request;
use toolbound_sandbox_capabilities::{Mark, Place};

/// The stores of which this machine has files. A refused connection is always seen, and a read is not.
pub(super) fn present() -> Vec<&'static str> {
    let has_files = |found: &[Request]| found.iter().any(|it| matches!(it, Request::Read(_)));
    stores().into_iter().filter(|(_, found)| has_files(found)).map(|(name, _)| name).collect()
}

/// The baseline's stores, each with the grants to read its files and reach its sockets. Only what
/// exists is granted, and never a write: those are recorded, so the server can ask.
pub(super) fn stores() -> Vec<(&'static str, Vec<Request>)> {
    let requests = |place: &Place| {
        let request = if place.mark == Mark::Hide { Request::Read } else { Request::Socket };
        let paths = existing(&place.path, &place.pattern).into_iter();
        paths.filter_map(move |path| path.into_os_string().into_string().ok().map(request))
    };
    let stores = toolbound_deployment::sandbox::stores().into_iter().filter_map(|mut store| {
        // The machine's own keys are no store of the user's.
        store
            .places
            .retain(|it| matches!(it.mark, Mark::Hide | Mark::Bar) && !it.path.starts_with("/etc"));
        let found = store.places.iter().flat_map(requests).collect();
        (!store.places.is_empty()).then_some((store.name, found))
    });
    stores.collect()
}

/// The stores that a grant of `folder` would take in, though it names none of them.
pub(crate) fn stores_under(folder: &Path) -> Vec<&'static str> {
    let Some(folder) = folder.canonicalize().ok().filter(|it| it.is_dir()) else {
        return Vec::new();
    };
    let is_under = |request: &Request| {
        let Request::Read(path) = request else { return false };
        Path::new(path).canonicalize().is_ok_and(|it| it != folder && it.starts_with(&folder))
    };
    let stores = stores().into_iter().filter(|(_, found)| found.iter().any(is_under));
    stores.map(|(name, _)| name).collect()
}

fn existing(path: &Path, pattern: &[String]) -> Vec<PathBuf> {
    let Some((first, rest)) = pattern.split_first() else {
        return Vec::from_iter(path.exists().then(|| path.to_owned()));
    };
    let entries = path.read_dir().into_iter().flatten().flatten();
    let matching = entries.filter(|entry| Place::matches(first, &entry.file_name()));
    matching.flat_map(|entry| existing(&entry.path(), rest)).collect()
}
