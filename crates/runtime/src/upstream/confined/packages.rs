//! The visible step that turns `npx` or `uvx` into a direct launch.

use std::path::PathBuf;

use serde_json::json;
use toolbound_sandbox::{Command, Freshness, PackageCache, Resolved};

use crate::Error;
use crate::config::Server;
use crate::sandbox::plan::Plan;
use crate::sandbox::profile::{explain, write_grants_over};
use crate::session::Surroundings;

fn package_folder() -> Result<PathBuf, Error> {
    let set = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = set.filter(|folder| folder.is_absolute());
    let cache = cache.map_or_else(|| crate::config::absolute("~/.cache".as_ref()), Ok)?;
    Ok(cache.join("toolbound").join("packages"))
}

/// Installs an `npx` or `uvx` command's package outside the sandbox, and gives its entry point.
pub(super) async fn resolve(
    around: &Surroundings,
    server: &Server,
    plan: &Plan,
    command: Command,
) -> Result<Command, Error> {
    let (name, folder) = (server.name(), package_folder()?);
    // The package manager reads its settings there, and runs unconfined.
    if let Some(grant) = write_grants_over(&plan.union(), &folder).next() {
        let problem = format_args!(
            "the write grant {grant:?} covers the package cache {folder:?}; \
             narrow the grant, or set XDG_CACHE_HOME to a folder outside it"
        );
        return Err(Error::server(name, problem));
    }
    let mut cache = PackageCache::new(folder);
    if server.sandboxing.install_scripts {
        cache = cache.danger_run_install_scripts();
    }
    let runner = command.program().to_string_lossy().into_owned();
    around.console.notice(name, &format_args!("resolving {runner}'s package, outside the sandbox"));
    let original = command.clone();
    let resolved = tokio::task::spawn_blocking(move || cache.resolve(&command)).await;
    let resolved = resolved.map_err(|cause| Error::system("resolve a package", cause))?;
    let Some(Resolved { command, package, version, freshness, .. }) =
        resolved.map_err(|refusal| Error::server(name, explain(&refusal)))?
    else {
        return Ok(original);
    };
    let (state, words) = match &freshness {
        Freshness::Resolved => ("resolved", "resolved just now".to_owned()),
        Freshness::Cached => ("cached", "already installed".to_owned()),
        Freshness::Stale(output) => {
            ("stale", format!("as last time, since resolving failed:\n{output}"))
        }
    };
    let shown = version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
    around.console.notice(name, &format_args!("using {package}{shown}, {words}"));
    around.log("package", &json!({ "package": package, "version": version, "state": state }));
    Ok(command)
}
