//! `uvx` and `uv tool run`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;
use toolbound_config::Launch;
use toolbound_regate::{Ecosystem, Package, Pin};

use crate::error::At as _;
use crate::files::{self, LIB, PROGRAMS, PYTHON};
use crate::manager::{
    Confine, Manager, Resolution, RunnersCopy, ask, confined, printed, run_unconfined,
};
use crate::request::{python_name, split};
use crate::uv_text::{
    least_python, needs_a_build, packages_from, passes_over_a_release, requirement,
    requirement_line,
};
use crate::{Error, Request};

/// They change what `uvx` resolves or starts, and would not reach the commands used here.
const UNREAD_VARIABLES: [&str; 4] =
    ["UV_CONSTRAINT", "UV_OVERRIDE", "UV_ENV_FILE", "UV_WORKING_DIR"];
/// They say where packages come from, so a confined uv must not go without them.
const INDEX_VARIABLES: [&str; 4] = ["UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_", "UV_FIND_LINKS"];
/// Servers that are not pinned can write in uv's cache, whose files uv runs and does not hash again.
const NO_CACHE: &str = "--no-cache";
const PLATFORMS: [&str; 3] =
    ["sys_platform == 'linux'", "sys_platform == 'darwin'", "sys_platform == 'win32'"];
const PRINT_RELEASE: &str = "import sys; print(*sys.version_info[:2], sep='.')";
const PRINT_PYTHON: &str = "import sys; print(sys.executable)";

pub(crate) struct Uv<'a> {
    pub(crate) request: &'a Request,
    pub(crate) confine: Confine<'a>,
}

impl Uv<'_> {
    /// A uv command with the runner's options, in the runner's working directory.
    fn uv(&self, command: &[&str], args: &[&dyn AsRef<OsStr>]) -> Launch {
        let mut uv = self.request.manager("uv", args);
        let options = self.request.options.iter().map(String::as_str);
        let words = command.iter().copied().chain(options).chain(["--color=never"]);
        uv.command.splice(1..1, words.map(Into::into));
        uv
    }

    /// As `uv`, where `project` stands in for the user's, whose settings `uvx` does not read.
    fn in_project(&self, project: &Path, command: &[&str], args: &[&dyn AsRef<OsStr>]) -> Launch {
        let mut uv = self.uv(command, args);
        uv.command.extend(["--project".into(), project.into()]);
        let is_offline = self.request.options.iter().any(|option| option == "--offline")
            || self.request.variable("UV_OFFLINE").is_some();
        uv.command.extend((!is_offline).then(|| NO_CACHE.into()));
        uv.env.extend(["UV_FROZEN", "UV_LOCKED"].map(|name| (name.into(), "0".into())));
        working_in(project, uv)
    }

    /// Runs `uv` where it may build, with `folder` writable.
    fn building(&self, mut uv: Launch, folder: &Path) -> Result<String, Error> {
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        for (name, value) in inherited {
            if INDEX_VARIABLES.iter().any(|start| name.starts_with(start)) {
                uv.env.entry(name).or_insert(value);
            }
        }
        let temporary = tempfile::tempdir_in(folder).at(folder)?;
        confined(self.confine, &working_in(temporary.path(), uv), Some(folder))
    }

    /// Runs `uv` with builds off, and again confined if it cannot do without one.
    fn building_if_needed(&self, uv: Launch, folder: &Path) -> Result<String, Error> {
        let mut careful = uv.clone();
        careful.command.extend(self.no_build().map(Into::into));
        match ask(&careful) {
            Err(Error::Manager { output, .. }) if needs_a_build(&output) => {
                self.building(uv, folder)
            }
            other => other,
        }
    }

    /// `uvx` as written, but starting its environment's Python, which imports nothing from there.
    fn tool_python(&self, more: &[&str]) -> Launch {
        let mut uv = self.uv(&[&["tool", "run"], more].concat(), &[]);
        let (from, with) = (["--from"].into_iter(), std::iter::repeat("--with"));
        let packages = from.chain(with).zip(&self.request.packages);
        uv.command.extend(packages.map(|(option, spec)| format!("{option}={spec}").into()));
        uv.command.extend(self.python_option().map(Into::into));
        uv.command.extend(self.request.has(&["--isolated"]).then(|| "--isolated".into()));
        uv.command.extend(["python", "-I", "-S", "-c", PRINT_PYTHON].map(Into::into));
        uv
    }

    fn python_option(&self) -> Option<String> {
        self.request.values(&["-p", "--python"]).last().map(|python| format!("--python={python}"))
    }

    /// Asks uv whether it would run what `uv tool install` installed.
    fn users_own(&self, scratch: &Path) -> Result<Option<PathBuf>, Error> {
        let tools = ask(&self.request.manager("uv", &[&"tool", &"dir", &"--color=never"]))?;
        let tool = Path::new(&tools).join(self.request.name());
        let offline = Some("--offline").filter(|it| !self.request.options.contains(&(*it).into()));
        let options = Vec::from_iter(offline.into_iter().chain([NO_CACHE]));
        let is_taken = tool.exists()
            && ask(&working_in(scratch, self.tool_python(&options)))
                .is_ok_and(|python| Path::new(&python).starts_with(&tool));
        Ok(is_taken.then_some(tool))
    }

    /// The Python release that `uvx` picks for this request, or by itself.
    fn release(&self, scratch: &Path, python: Option<String>) -> Result<String, Error> {
        let mut uv =
            self.uv(&["tool", "run", NO_CACHE], &[&"python", &"-I", &"-c", &PRINT_RELEASE]);
        uv.command.splice(3..3, python.map(Into::into));
        ask(&working_in(scratch, uv))
    }

    /// Writes `uv.lock` in `project`.
    fn lock(&self, project: &Path, release: &str, platforms: &[&str]) -> Result<(), Error> {
        let requirements = Vec::from_iter(self.request.packages.iter().map(|it| requirement(it)));
        let python = self.python_option().unwrap_or(format!("--python={release}"));
        let command = |project: &Path| {
            write_project(project, release, &requirements, platforms)?;
            Ok(self.in_project(project, &["lock"], &[&python, &"--upgrade"]))
        };
        let mut careful = command(project)?;
        careful.command.extend(["--verbose"].into_iter().chain(self.no_build()).map(Into::into));
        let ran = run_unconfined(&careful);
        let may_differ = ran.as_ref().is_ok_and(|ran| {
            let log = String::from_utf8_lossy(&ran.stderr);
            passes_over_a_release(&log) || !ran.status.success() && needs_a_build(&log)
        });
        // In a folder of its own, since an unconfined uv will read the settings in `project`.
        let with_builds = || {
            let other = tempfile::tempdir_in(project).at(project)?;
            self.building(command(other.path())?, other.path())?;
            let lock = files::read(&other.path().join("uv.lock")).at(project)?;
            files::write(&project.join("uv.lock"), lock)
        };
        let outcome = printed(&careful, ran).map(drop);
        match may_differ.then(with_builds) {
            Some(built) if built.is_ok() || outcome.is_err() => built,
            _ => outcome,
        }
    }

    /// uv refuses an option that is given twice.
    fn no_build(&self) -> Option<&'static str> {
        Some("--no-build").filter(|option| !self.request.options.iter().any(|it| it == option))
    }

    fn lock_portably(&self, project: &Path, release: &str) -> Result<(), Error> {
        let [linux, macos, windows] = PLATFORMS;
        let fewer: &[&[&str]] = match std::env::consts::OS {
            "windows" => &[&[windows]],
            "macos" => &[&[linux, macos], &[macos]],
            _ => &[&[linux, macos], &[linux]],
        };
        let everywhere = self.lock(project, release, &PLATFORMS);
        fewer.iter().fold(everywhere, |done, it| done.or_else(|_| self.lock(project, release, it)))
    }

    /// The locked packages, each with the hashes of all its archives.
    fn export(&self, project: &Path, release: &str) -> Result<BTreeSet<Package>, Error> {
        let mut export = self.request.manager("uv", &[&"export", &"--project", &project]);
        let options = "--frozen --no-header --no-annotate --no-emit-project --color=never";
        export.command.extend(options.split(' ').map(Into::into));
        export.command.push(NO_CACHE.into());
        let packages = packages_from(&ask(&working_in(project, export))?);
        let is_from_elsewhere = packages.iter().any(|package| package.version.is_empty());
        if is_from_elsewhere || packages.iter().all(|package| !package.hashes.is_empty()) {
            return Ok(packages);
        }
        // An index need not list hashes, and then uv has to fetch the archives for them.
        let file = project.join("requirements.txt");
        files::write(&file, String::from_iter(packages.iter().map(requirement_line)))?;
        let mut uv = self.in_project(project, &["pip", "compile"], &[&file, &"--python", &release]);
        // Without `--system`, uv runs the Python of any `.venv` in or above the working directory.
        let options = "--system --universal --generate-hashes --no-header --no-annotate";
        uv.command.extend(options.split(' ').map(Into::into));
        Ok(self.building_if_needed(uv, project).map_or(packages, |text| packages_from(&text)))
    }
}

impl Manager for Uv<'_> {
    fn resolve(&self, scratch: &Path) -> Result<Resolution, Error> {
        let is_set = |name: &&str| self.request.variable(name).is_some_and(|it| !it.is_empty());
        if let Some(name) = UNREAD_VARIABLES.into_iter().find(is_set) {
            return Ok(Resolution::Unpinnable(format!("{name} is set")));
        }
        if self.request.name() == "python" {
            return Ok(Resolution::Unpinnable("it names Python itself, and no package".into()));
        }
        if let Some(tool) = self.users_own(scratch)? {
            let (folder, name) = self.program(&tool);
            let program = folder.join(name.unwrap_or_default());
            return Ok(Resolution::Own(self.request.direct(program, &folder)));
        }
        let mut release = self.release(scratch, self.python_option())?;
        if let Err(fault) = self.lock_portably(scratch, &release) {
            // As `uvx` does, look for a newer Python if the package needs one.
            let least = least_python(&fault.to_string()).filter(|_| self.python_option().is_none());
            release = self.release(scratch, Some(format!("--python=>={}", least.ok_or(fault)?)))?;
            self.lock_portably(scratch, &release)?;
        }
        let mut all = self.export(scratch, &release)?;
        let main =
            all.iter().find(|it| it.name == self.request.name()).cloned().unwrap_or_default();
        all.remove(&main);
        let requested = self.request.packages.clone();
        let pin = Pin::new(Ecosystem::Python, requested, Some(release), main, all);
        Ok(pin.map_or_else(Resolution::Unpinnable, |pin| Resolution::Pinned(pin.into())))
    }

    fn install(&self, pin: &Pin, code: &Path, scratch: &Path) -> Result<Option<String>, Error> {
        let release = pin.python().unwrap_or("3");
        write_project(scratch, release, &[], &PLATFORMS)?;
        let wanted = self.python_option().unwrap_or(format!("--python={release}"));
        let mut venv = self.request.manager("uv", &[&"venv", &"--no-project", &wanted, &code]);
        let is_about_python = |it: &&String| it.contains("-python") || it.contains("-config");
        venv.command.extend(self.request.options.iter().filter(is_about_python).map(Into::into));
        venv.command.extend([NO_CACHE.into(), "--project".into(), scratch.into()]);
        ask(&working_in(scratch, venv))?;

        let (list, python) = (scratch.join("requirements.txt"), code.join(PYTHON));
        files::write(&list, String::from_iter(pin.packages().map(requirement_line)))?;
        let mut uv = self.in_project(scratch, &["pip", "install"], &[&"-r", &list, &"-p", &python]);
        let options = "--require-hashes --no-deps --link-mode=copy --no-compile-bytecode";
        uv.command.extend(options.split(' ').map(Into::into));
        self.building_if_needed(uv, code)?;
        // A build could have moved the grant below.
        files::refuse_link(&code.join(LIB))?;
        // Starting this Python runs the packages' `.pth` files. A file that does not compile is
        // one that is never imported.
        let mut compile = self.request.command([python]);
        compile.command.extend(["-I", "-m", "compileall", "-qq", "-j0"].map(Into::into));
        compile.command.push(code.join(LIB).into());
        let _only_saves_time = confined(self.confine, &compile, Some(&code.join(LIB)));
        Ok(None)
    }

    fn program(&self, code: &Path) -> (PathBuf, Option<String>) {
        let name = split(Ecosystem::Python, &self.request.target).0.split('[').next();
        (code.join(PROGRAMS), name.map(str::to_owned))
    }

    fn runners_cache(&self) -> Result<PathBuf, Error> {
        let mut uv = self.request.manager("uv", &[&"cache", &"dir", &"--color=never"]);
        // `uvx` reads no project's settings.
        uv.command.push("--project=/".into());
        let moved = self.request.options.iter().filter(|it| it.starts_with("--cache-dir"));
        uv.command.extend(moved.map(Into::into));
        Ok(ask(&uv)?.into())
    }

    fn runners_copies(&self, cache: &Path) -> Vec<RunnersCopy> {
        let is_bucket = |path: &PathBuf| files::name(path).starts_with("environments-");
        let groups = files::children(cache).filter(is_bucket).flat_map(|it| files::children(&it));
        let links = groups.flat_map(|group| files::children(&group));
        let copy = |root: PathBuf| {
            let site = files::library(&root)?.join("site-packages");
            let is_ours = |path: &PathBuf| {
                let name = files::name(path);
                let release = name.strip_suffix(".dist-info").and_then(|it| it.rsplit_once('-'));
                release.is_some_and(|(name, _)| python_name(name) == self.request.name())
            };
            let info = files::children(&root.join(&site)).find(is_ours)?;
            let record = String::from_utf8(files::read(&info.join("RECORD")).ok()?).ok()?;
            let shipped = record.lines().filter_map(|line| line.rsplitn(3, ',').last());
            let shipped: BTreeSet<_> = shipped.map(|it| Path::new(it.trim_matches('"'))).collect();
            let tops = shipped.iter().filter_map(|it| it.iter().next()).filter(|it| *it != "..");
            let mut added = files::Entries::new();
            for top in BTreeSet::from_iter(tops) {
                added.extend(files::walk(&root, &site.join(top)));
            }
            added.retain(|path, _| path.strip_prefix(&site).is_ok_and(|it| !shipped.contains(it)));
            Some(RunnersCopy { root, added, is_exact: false })
        };
        links.filter_map(|link| copy(files::resolve_within(cache, &link)?)).collect()
    }

    fn install_for_runner(&self) -> Result<PathBuf, Error> {
        let python = PathBuf::from(confined(self.confine, &self.tool_python(&[]), None)?);
        // A build could have printed any path.
        let root = python.ancestors().nth(2).unwrap_or(&python);
        let root = files::resolve_within(&self.runners_cache()?, root);
        root.ok_or_else(|| io::Error::other("it is not in uv's cache")).at(&python)
    }
}

/// With no cache, uv runs and installs files from its temporary folder. Any server can write in the usual one.
fn working_in(temporary: &Path, mut uv: Launch) -> Launch {
    let name = if cfg!(windows) { "TMP" } else { "TMPDIR" };
    uv.env.insert(name.into(), temporary.to_string_lossy().into_owned());
    uv
}

/// Its empty `[tool.uv.workspace]` keeps uv from looking for a project further up.
fn write_project(
    folder: &Path,
    release: &str,
    requirements: &[String],
    platforms: &[&str],
) -> Result<(), Error> {
    let (release, requirements) = (json!(format!("=={release}.*")), json!(requirements));
    let text = format!(
        "[project]\nname = 'toolbound-pin'\nversion = '0'\nrequires-python = {release}\n\
         dependencies = {requirements}\n[tool.uv]\nenvironments = {}\n[tool.uv.workspace]\n",
        json!(platforms)
    );
    files::write(&folder.join("pyproject.toml"), text)
}
