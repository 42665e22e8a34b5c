//! The baseline for one server: the list, with this machine's hosts and the guard's own files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use toolbound_config::Environment as _;
use toolbound_hosts::Places;
use toolbound_sandbox_capabilities::{Baseline, Exceptions, Mark, Place, Surroundings};
use toolbound_store::file::{Edit, read_bytes};

use crate::config::{Endpoint, Launch, Server, ThisMachine, confined_command};
use crate::{Deployment, hosts, paths};

const INDEX_BYTES: u64 = 256 << 20;
const SNAP_COMMANDS: &[&str] = &["/snap/bin", "/var/lib/snapd/snap/bin"];

impl Server {
    /// Why the baseline does not hold it, if it runs here and has no block.
    pub fn baseline_exemption(&self) -> Option<String> {
        if self.sandboxing.is_unconfined {
            return Some("`danger_unconfined` is set".to_owned());
        }
        let command = &self.own_launch()?.command;
        let program = Path::new(command.first()?);
        let is_guard = (toolbound_os::process::name(program) == "toolbound"
            || ThisMachine.is_this_program(program))
            && command.iter().take_while(|word| *word != "--").any(|word| word == "run");
        if is_guard {
            return Some("it is another guard, which confines its own server".to_owned());
        }
        let found = confined_command(self.own_launch()?).executable();
        let is_snap = found.is_some_and(|file| {
            SNAP_COMMANDS.iter().any(|it| file.parent() == Some(Path::new(it)))
        });
        let obstacle = Baseline::obstacle_in(command).or(is_snap.then_some("snap"));
        obstacle.map(|program| format!("`{program}` cannot work inside the baseline"))
    }

    /// What runs in its sandbox, if that is known here.
    pub(crate) fn own_launch(&self) -> Option<&Launch> {
        let Endpoint::Command(launch) = self.endpoint() else { return None };
        Some(self.front.as_ref().map_or(launch, |front| &front.launch))
    }
}

/// The baseline for this launch, with the server's exceptions.
pub fn baseline_for(
    deployment: &Deployment,
    server: &Server,
    launch: &Launch,
    exceptions: &Exceptions,
) -> Baseline {
    let mut baseline = Baseline::default();
    if !toolbound_sandbox::EXISTS {
        return baseline;
    }
    for_each_surroundings(launch, |surroundings| {
        baseline.extend(Baseline::standard(surroundings).places().cloned());
        let config = hosts::config_folder(surroundings.home);
        let working = std::env::current_dir().unwrap_or_else(|_| "/".into());
        let places = Places::new(surroundings.home, config, working);
        for (folder, tail) in places.with_variables(surroundings.variable).user_files() {
            // With the temporary files and backups that hosts write beside them. A name takes one `*`.
            let is_open = tail.rsplit('/').next().is_some_and(|name| name.contains('*'));
            let pattern = if is_open { tail.to_owned() } else { format!("{tail}*") };
            baseline.extend([Place::new(Mark::Hide, folder, &pattern)]);
        }
    });
    let mut mark_with_draft = |mark, file: &Path| {
        baseline.mark(mark, file);
        baseline.mark(mark, Edit::draft_of(&file.canonicalize().unwrap_or_else(|_| file.into())));
    };
    for file in project_files(deployment, launch) {
        let mark = match file.exists() {
            // Git would take a tracked file that it cannot read for a changed one.
            true if is_tracked(&file) => Mark::Seal,
            true => Mark::Hide,
            false => Mark::HideLoosely,
        };
        mark_with_draft(mark, &file);
    }
    let config = deployment.config();
    let own = [config.path().to_owned(), config.lock_path()].into_iter();
    own.chain(server.files.iter().cloned()).for_each(|file| mark_with_draft(Mark::OwnSeal, &file));
    crate::installed::own_program().into_iter().for_each(|it| baseline.mark(Mark::OwnSeal, it));
    let keys = server.front.iter().flat_map(|front| &front.files).chain(&server.sandboxing.secrets);
    for secret in keys.map(PathBuf::as_path).chain([deployment.state_folder().path()]) {
        baseline.mark(Mark::OwnHide, secret);
    }
    baseline.allow(exceptions);
    baseline
}

/// Lets `docker` reach its engine, and a runner whose package is not pinned its settings and cache.
pub fn allow_runner(baseline: &mut Baseline, launch: &Launch) {
    if !toolbound_sandbox::EXISTS {
        return;
    }
    let mut added = Baseline::default();
    for_each_surroundings(launch, |surroundings| added.allow_for(&launch.command, surroundings));
    baseline.extend(added.places().cloned());
    // Without namespaces, no program runs from a folder that is new in the home folder.
    let is_cache = |place: &&Place| {
        let is_plain =
            place.path.file_name().is_some_and(|it| !it.to_string_lossy().starts_with('.'));
        place.mark == Mark::Write && place.pattern.is_empty() && is_plain
    };
    let home = launch.env.get("HOME").map(PathBuf::from).or_else(paths::home);
    let caches = added.places().filter(is_cache).map(|place| &place.path);
    for cache in caches.filter(|it| home.as_ref().is_some_and(|home| it.starts_with(home))) {
        let _the_runner_says_why = fs::create_dir_all(cache);
    }
}

/// A host's entry can give the server, and so its guard, another home folder and other variables.
fn for_each_surroundings(launch: &Launch, mut visit: impl FnMut(&Surroundings<'_>)) {
    let given = |name: &str| launch.env.get(name).map(OsString::from);
    let homes =
        [given("HOME").map(PathBuf::from), paths::home(), toolbound_sandbox::account_home()];
    let user = toolbound_os::user_id().unwrap_or_default();
    for home in &homes.into_iter().flatten().filter(|it| it.is_absolute()).collect::<BTreeSet<_>>()
    {
        visit(&Surroundings { home, user, variable: &|name| std::env::var_os(name) });
        if !launch.env.is_empty() {
            visit(&Surroundings { home, user, variable: &given });
        }
    }
}

/// The files that servers were wrapped from, and those of the project that this one runs in.
fn project_files(deployment: &Deployment, launch: &Launch) -> BTreeSet<PathBuf> {
    let config = deployment.config();
    let wrapped = config.server_names().filter_map(|name| config.host_entry(name).ok()?);
    let folders = launch.cwd.iter().cloned().chain(std::env::current_dir());
    let inside = |folder: PathBuf| Places::project_files().map(move |tail| folder.join(tail));
    let paths = wrapped.map(|entry| entry.file).chain(folders.flat_map(inside));
    paths.filter_map(|path| paths::absolute(&path).ok()).collect()
}

/// Running Git to ask would run whatever the repository's settings name, outside the sandbox.
fn is_tracked(file: &Path) -> bool {
    let listed = |tree: &Path| {
        let pointer = fs::read_to_string(Some(tree.join(".git")).filter(|it| it.is_file())?).ok();
        Some(tree.join(pointer?.strip_prefix("gitdir: ")?.trim_end()))
    };
    file.ancestors().skip(1).any(|tree| {
        let index = listed(tree).unwrap_or_else(|| tree.join(".git")).join("index");
        let name = file.strip_prefix(tree).unwrap_or(file).as_os_str().as_encoded_bytes();
        // An entry is its path's length, the path, and a zero.
        let entry = [&[name.len() as u8], name, &[0]].concat();
        let index = index.is_file().then(|| read_bytes(&index, INDEX_BYTES).ok()).flatten();
        index.is_some_and(|index| memchr::memmem::find(&index, &entry).is_some())
    })
}
