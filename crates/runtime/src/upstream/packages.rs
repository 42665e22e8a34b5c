//! The visible step that turns `npx` or `uvx` into a direct launch.

use std::path::PathBuf;

use serde_json::json;
use toolbound_sandbox::{Command, Freshness, PackageCache, Resolved};
use toolbound_sandbox_capabilities::Capabilities;

use crate::Error;
use crate::config::Server;
use crate::paths::{absolute, create_private_folder};
use crate::purpose::Purpose;
use crate::sandbox::profile::explain;
use crate::sandbox::write_grants_over;

fn package_folder() -> Result<PathBuf, Error> {
    let set = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = set.filter(|folder| folder.is_absolute());
    let lost = |_| Error::system("find the package cache", "set HOME or XDG_CACHE_HOME");
    let cache = cache.map_or_else(|| absolute("~/.cache".as_ref()).map_err(lost), Ok)?;
    Ok(cache.join("toolbound").join("packages"))
}

/// The package manager reads its settings in the cache, and runs unconfined. A server that runs
/// from the cache cannot have it masked, so it may not write there.
pub(super) fn check_grants(server: &Server, block: &Capabilities) -> Result<(), Error> {
    let folder = package_folder()?;
    let Some(grant) = write_grants_over(block, &folder).pop() else { return Ok(()) };
    let problem = format_args!(
        "the write grant {grant:?} covers the package cache {folder:?}; \
         narrow the grant, or set XDG_CACHE_HOME to a folder outside it"
    );
    Err(Error::server(server.name(), problem))
}

/// The cache, if `block` could write in it. It is created, since only what exists can be masked.
pub(super) fn cache_to_protect(block: &Capabilities) -> Result<Option<PathBuf>, Error> {
    let is_writable = |folder: &PathBuf| !write_grants_over(block, folder).is_empty();
    let folder = block.write_paths().next().map(|_| package_folder()).transpose()?;
    let Some(folder) = folder.filter(is_writable) else { return Ok(None) };
    create_private_folder(&folder)?;
    Ok(Some(folder))
}

/// Installs an `npx` or `uvx` command's package outside the sandbox, and gives its entry point.
pub(super) async fn resolve(
    purpose: &Purpose,
    server: &Server,
    block: &Capabilities,
    command: Command,
) -> Result<Command, Error> {
    let (name, folder) = (server.name(), package_folder()?);
    check_grants(server, block)?;
    let mut cache = PackageCache::new(folder);
    if server.sandboxing.install_scripts {
        cache = cache.danger_run_install_scripts();
    }
    let runner = command.program().to_string_lossy().into_owned();
    purpose
        .console
        .notice(name, &format_args!("resolving {runner}'s package, outside the sandbox"));
    let original = command.clone();
    let resolved = tokio::task::spawn_blocking(move || cache.resolve(&command)).await;
    let resolved = resolved.map_err(|cause| Error::system("resolve a package", cause))?;
    let Some(Resolved { command, package, version, freshness, .. }) =
        resolved.map_err(|refusal| Error::server(name, explain(&refusal)))?
    else {
        return Ok(original);
    };
    let (state, words) = match &freshness {
        Freshness::Cached => ("cached", "already installed".to_owned()),
        Freshness::Stale(output) => {
            ("stale", format!("as last time, since resolving failed:\n{output}"))
        }
        _ => ("resolved", "resolved just now".to_owned()),
    };
    let shown = version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
    purpose.console.notice(name, &format_args!("using {package}{shown}, {words}"));
    purpose.log("package", &json!({ "package": package, "version": version, "state": state }));
    Ok(command)
}
