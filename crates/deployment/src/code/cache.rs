//! Where the package cache is, and keeping write grants off it.

use std::path::{Path, PathBuf};

use toolbound_packages::{Cache, Request};
use toolbound_sandbox_capabilities::Capabilities;

use crate::config::{Launch, Server};
use crate::paths::{absolute, create_private_folder, home};
use crate::sandbox::write_grants_over;
use crate::{Deployment, Error};

fn folder() -> Result<PathBuf, Error> {
    let set = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = set.filter(|folder| folder.is_absolute());
    let lost = |_| Error::system("find the package cache", "set HOME or XDG_CACHE_HOME");
    if cfg!(windows) && cache.is_none() {
        return absolute(r"~\AppData\Local\toolbound\cache".as_ref()).map_err(lost);
    }
    let cache = cache.map_or_else(|| absolute("~/.cache".as_ref()).map_err(lost), Ok)?;
    Ok(cache.join("toolbound").join("packages"))
}

impl Deployment {
    /// Whether a block would have it started from the cache.
    pub(crate) fn has_package_folder(&self, server: &Server) -> bool {
        let is_unpinnable = |cache: Cache| cache.why_unpinned(server.name()).is_some();
        server.launch().is_some_and(runs_from_cache)
            && (server.pin().is_some() || !self.package_cache().is_ok_and(is_unpinnable))
    }

    pub(super) fn package_cache(&self) -> Result<Cache, Error> {
        // From the home folder, so that servers keep their data when that moves.
        let (scope, home) =
            (self.scope(), home().and_then(|home| toolbound_os::real_path(home).ok()));
        let inside = home.and_then(|home| Path::new(&scope).strip_prefix(home).ok());
        let scope = inside.map_or(scope.clone(), |path| path.to_string_lossy().into_owned());
        Ok(Cache { folder: folder()?, data: self.state_folder().path().join("packages"), scope })
    }
}

fn runs_from_cache(launch: &Launch) -> bool {
    matches!(Request::of(launch), Some(Ok(request)) if !request.is_image())
}

/// Why `launch` cannot start under `block`. A server that runs from the cache cannot have it
/// masked, so it could change every other server's code.
pub fn cache_refusal(launch: &Launch, block: &Capabilities) -> Option<String> {
    let folder = folder().ok().filter(|_| runs_from_cache(launch))?;
    let grant = write_grants_over(block, &folder).pop()?;
    Some(format!(
        "the write grant {grant:?} covers the package cache {folder:?}; \
         narrow the grant, or set XDG_CACHE_HOME to a folder outside it"
    ))
}

/// The cache, if `block` could write in it. It is created, since only what exists can be masked.
pub fn cache_to_protect(block: &Capabilities) -> Result<Option<PathBuf>, Error> {
    let is_writable = |folder: &PathBuf| !write_grants_over(block, folder).is_empty();
    let folder = block.write_paths().next().map(|_| folder()).transpose()?;
    let Some(folder) = folder.filter(is_writable) else { return Ok(None) };
    create_private_folder(&folder)?;
    Ok(Some(folder))
}
