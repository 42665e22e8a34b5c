//! `npx` and `npm exec`.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest as _, Sha512};
use toolbound_config::Launch;
use toolbound_os::real_path;
use toolbound_regate::{Package, Pin};

use crate::error::At as _;
use crate::files::{self, hex};
use crate::manager::{Confine, Manager, Resolution, RunnersCopy, ask, confined};
use crate::npm_lock::{folder_of, is_optional, lock_entries, member, pin_from};
use crate::{Error, Request};

/// Stands in for the shell, and prints the program that npm would have it start. A package chooses
/// that name, so it is never evaluated. Some releases of npm quote it.
#[cfg(unix)]
const WHICH: &str = "#!/bin/sh\nname=${2#[\\\"\\']}\ncommand -v -- \"${name%[\\\"\\']}\"\n";
/// On Windows only a program can stand in for the shell. To Node, `-c NAME` is a file to check,
/// and this runs first.
#[cfg(windows)]
const WHICH: &str = "const { delimiter, basename, join } = require('path'), fs = require('fs');
const name = basename(process.argv[1]).replace(/^[\"']|[\"']$/g, '');
const files = process.env.PATH.split(delimiter).filter(Boolean)
  .flatMap(folder => ['.exe', '.cmd'].map(end => join(folder, name + end)));
const found = files.find(file => fs.existsSync(file));
fs.writeSync(1, found || '');
process.exit(found ? 0 : 1);";
/// Given as Git and as the shell. A project's settings may name any program for those, and npm
/// prepares a Git dependency even when it is to ignore scripts.
const NO_PROGRAM: &str =
    if cfg!(windows) { "C:/no?folder/no-program" } else { "/dev/null/no-program" };
/// Whatever a project's settings say, npm is to write a lock and follow one, as npx would install.
const PLAIN_PROJECT: &str = "--global=false --package-lock --save --lockfile-version=3 \
    --install-strategy=hoisted --workspaces=false --dry-run=false --bin-links \
    --omit-lockfile-registry-resolved";
/// What install scripts get of the user's settings, whose files they cannot read.
const FOR_SCRIPTS: &str = "ignore-scripts allow-scripts strict-allow-scripts \
    dangerously-allow-all-scripts script-shell node-options node-gyp nodedir disturl python \
    cafile strict-ssl proxy https-proxy noproxy registry";
const HIDDEN_LOCK: &str = "node_modules/.package-lock.json";

pub(crate) struct Npm<'a> {
    request: &'a Request,
    confine: Confine<'a>,
    settings: OnceCell<Value>,
    project: OnceCell<Option<PathBuf>>,
}

impl<'a> Npm<'a> {
    pub(crate) fn new(request: &'a Request, confine: Confine<'a>) -> Self {
        Self { request, confine, settings: OnceCell::new(), project: OnceCell::new() }
    }

    fn npm(&self, args: &[&dyn AsRef<OsStr>]) -> Launch {
        let mut npm = self.request.manager("npm", args);
        npm.command.splice(2..2, self.request.options.iter().map(Into::into));
        // As variables, which also bind an npm that npm starts.
        for name in ["audit", "fund", "update_notifier"] {
            npm.env.insert(format!("npm_config_{name}"), "false".into());
        }
        npm
    }

    /// As `npm`, running no script, and giving up on a registry in seconds.
    fn fetching(&self, args: &[&dyn AsRef<OsStr>]) -> Launch {
        let mut npm = self.npm(args);
        npm.env.insert("npm_config_ignore_scripts".into(), "true".into());
        let options =
            ["--ignore-scripts", "--fetch-retry-mintimeout=250", "--fetch-retry-factor=4"];
        npm.command.splice(2..2, options.into_iter().chain(["--git", NO_PROGRAM]).map(Into::into));
        npm
    }

    fn setting(&self, name: &str) -> Result<&Value, Error> {
        let settings = once(&self.settings, || {
            let listed = ask(&self.npm(&[&"config", &"list", &"--json"]))?;
            Ok(serde_json::from_str(&listed).unwrap_or_default())
        });
        Ok(member(settings?, name))
    }

    fn path_setting(&self, name: &str) -> Result<PathBuf, Error> {
        Ok(self.setting(name)?.as_str().unwrap_or_default().into())
    }

    /// The option that has npm ask the registry. Any server can write in npm's cache, and npm would
    /// believe the hashes in a listing that it found there.
    fn afresh(&self, scratch: &Path) -> Result<String, Error> {
        Ok(match self.setting("offline")? == true || self.setting("prefer-offline")? == true {
            true => "--prefer-online".to_owned(),
            false => format!("--cache={}", scratch.join("cache").display()),
        })
    }

    /// Only npm can say which folder is the project's, and starting it is slow.
    fn project_settings(&self) -> Result<Option<PathBuf>, Error> {
        let cwd = self.request.launch.cwd.as_deref().unwrap_or(".".as_ref());
        let (start, users) = (real_path(cwd).at(cwd)?, self.path_setting("userconfig")?);
        if !start.ancestors().map(|it| it.join(".npmrc")).any(|it| it != users && it.exists()) {
            return Ok(None);
        }
        Ok(Some(Path::new(&ask(&self.npm(&[&"prefix"]))?).join(".npmrc")))
    }

    /// Runs npm on `folder`, under the settings of the project that the bare command is in.
    fn on_folder(&self, folder: &Path, args: &[&dyn AsRef<OsStr>]) -> Result<(), Error> {
        let project = once(&self.project, || self.project_settings())?;
        let mut npm = self.fetching(args);
        // `--prefix` would move the global settings too.
        let global = self.path_setting("globalconfig")?;
        let options = PLAIN_PROJECT.split(' ').chain(["--script-shell", NO_PROGRAM]);
        let places = ["--prefix".into(), folder.into(), "--globalconfig".into(), global.into()];
        npm.command.splice(2..2, options.map(Into::into).chain(places));
        let settings = folder.join(".npmrc");
        project.iter().try_for_each(|file| files::mirror(file, &settings)).at(&settings)?;
        let ran = ask(&npm);
        project.iter().try_for_each(|_| fs::remove_file(&settings)).at(&settings).and(ran.map(drop))
    }

    /// `npm exec`, with a shell that only prints what it is asked to start.
    #[cfg(unix)]
    fn exec_which(&self, scratch: &Path) -> Result<Launch, Error> {
        use std::os::unix::fs::PermissionsExt as _;
        let shell = scratch.join("which");
        files::write(&shell, WHICH)?;
        fs::set_permissions(&shell, fs::Permissions::from_mode(0o700)).at(&shell)?;
        Ok(self.fetching(&[&"exec", &"--yes=false", &"--script-shell", &shell]))
    }

    #[cfg(windows)]
    fn exec_which(&self, scratch: &Path) -> Result<Launch, Error> {
        let script = scratch.join("which.cjs");
        files::write(&script, WHICH)?;
        let node = self.request.manager("node", &[]).command.remove(0);
        let mut npm = self.fetching(&[&"exec", &"--yes=false", &"--script-shell", &node]);
        let preload = format!("--require={}", json!(script.to_string_lossy()));
        npm.env.insert("npm_config_node_options".into(), preload);
        Ok(npm)
    }

    /// Asks npm what it would run without installing anything. Its own cache does not count.
    fn users_own(&self, scratch: &Path) -> Result<Option<PathBuf>, Error> {
        let mut npm = self.exec_which(scratch)?;
        npm.command
            .extend(self.request.named_packages().map(|it| format!("--package={it}").into()));
        npm.command.extend(["--".into(), (&self.request.target).into()]);
        let Ok(found) = ask(&npm).map(PathBuf::from) else { return Ok(None) };
        let is_npxs = |path: PathBuf| path.iter().any(|name| name == "_npx");
        // With `--package`, the program may be any on `PATH`, wherever the packages are.
        let is_fetched = self.request.named_packages().next().is_some()
            && self.npx_folder(&self.runners_cache()?).join(HIDDEN_LOCK).exists()
            && !found.iter().any(|name| name == "node_modules");
        Ok((!is_fetched && !real_path(&found).map_or(true, is_npxs)).then_some(found))
    }

    fn npx_folder(&self, cache: &Path) -> PathBuf {
        let mut specs = self.request.packages.clone();
        specs.sort();
        cache.join(hex(&Sha512::digest(specs.join("\n")), 8))
    }

    /// Links programs and runs install scripts. Says whether any package has one.
    fn build(&self, pin: &Pin, code: &Path) -> Result<bool, Error> {
        let mut settings = String::new();
        for name in FOR_SCRIPTS.split(' ') {
            let lines = match self.setting(name)? {
                Value::Array(items) => items.iter().map(|it| format!("{name}[]={it}\n")).collect(),
                Value::Null => String::new(),
                value => format!("{name}={value}\n"),
            };
            // An address with a user in it may hold a password.
            if !lines.contains("://") || !lines.contains('@') {
                settings.push_str(&lines);
            }
        }
        let rebuild = |what: &[String]| {
            let mut npm = self.request.manager("npm", &[&"rebuild", &"--no-update-notifier"]);
            npm.command.extend(what.iter().map(Into::into));
            npm.cwd = Some(code.to_owned());
            npm
        };
        self.on_folder(code, &[&"rebuild"])?;
        let scripted = pin.packages().filter(|it| has_scripts(&code.join(folder_of(it))));
        let (optional, needed): (Vec<_>, Vec<_>) = scripted.partition(|it| is_optional(it));
        if optional.len() + needed.len() == 0 || self.setting("ignore-scripts")? == true {
            return Ok(false);
        }
        files::write(&code.join(".npmrc"), settings)?;
        let run = |packages: &[&Package]| {
            let folders = Vec::from_iter(packages.iter().map(|it| format!("./{}", folder_of(it))));
            confined(self.confine, &rebuild(&folders), Some(code))
        };
        // As npm has it, an optional package that fails to build is left out.
        for package in optional.into_iter().filter(|package| run(&[package]).is_err()) {
            files::remove_folder_under(code, folder_of(package).as_ref()).at(code)?;
        }
        if !needed.is_empty() {
            run(&needed)?;
        }
        Ok(true)
    }
}

impl Manager for Npm<'_> {
    fn resolve(&self, scratch: &Path) -> Result<Resolution, Error> {
        if let Some(program) = self.users_own(scratch)? {
            let folder = program.parent().unwrap_or(scratch).to_owned();
            return Ok(Resolution::Own(self.request.direct(program, &folder)));
        }
        if self.setting("yes")? == false && !self.request.has(&["-y", "--yes"]) {
            return Ok(Resolution::Unpinnable(
                "npm's `yes` is false, so npx fetches nothing".into(),
            ));
        }
        files::write(&scratch.join("package.json"), "{}")?;
        let afresh = self.afresh(scratch)?;
        let mut args: Vec<&dyn AsRef<OsStr>> =
            vec![&"install", &"--package-lock-only", &afresh, &"--"];
        args.extend(self.request.packages.iter().map(|spec| spec as &dyn AsRef<OsStr>));
        match self.on_folder(scratch, &args) {
            // Node names no program when it cannot spawn one for this reason.
            Err(Error::Manager { output, .. })
                if output.contains(if cfg!(windows) { NO_PROGRAM } else { "spawn ENOTDIR" }) =>
            {
                return Ok(Resolution::Unpinnable("it depends on a Git repository".into()));
            }
            other => other?,
        }
        let pin = pin_from(self.request, &read_json(&scratch.join("package-lock.json")));
        Ok(pin.map_or_else(Resolution::Unpinnable, |pin| Resolution::Pinned(pin.into())))
    }

    fn install(&self, pin: &Pin, code: &Path, scratch: &Path) -> Result<Option<String>, Error> {
        let (entries, lock) = (lock_entries(pin), code.join("package-lock.json"));
        fs::create_dir(code).at(code)?;
        files::write(&code.join("package.json"), json!(entries.get("")).to_string())?;
        files::write(&lock, json!({ "lockfileVersion": 3, "packages": entries }).to_string())?;
        // npm's cache saves a request a package, but may not know of the pinned archive yet.
        match self.on_folder(code, &[&"ci", &"--prefer-offline"]) {
            Err(Error::Manager { .. } | Error::Hash(_)) => {
                self.on_folder(code, &[&"ci", &self.afresh(scratch)?])?
            }
            other => other?,
        }
        // These lack the packages' programs and scripts, which npm must read from the packages.
        [lock, code.join(HIDDEN_LOCK)].iter().for_each(|file| drop(fs::remove_file(file)));
        Ok(self.build(pin, code)?.then(|| self.request.node()).flatten())
    }

    fn program(&self, code: &Path) -> (PathBuf, Option<String>) {
        let modules = code.join("node_modules");
        let name = match self.request.named_packages().next() {
            Some(_) => Some(self.request.target.clone()),
            None => default_program(&modules, &self.request.name()),
        };
        (modules.join(".bin"), name)
    }

    fn runners_cache(&self) -> Result<PathBuf, Error> {
        Ok(self.path_setting("cache")?.join("_npx"))
    }

    fn runners_copies(&self, cache: &Path) -> Vec<RunnersCopy> {
        let package = Path::new("node_modules").join(self.request.name());
        let copy = |root: PathBuf| {
            let installed = root.join(HIDDEN_LOCK).metadata().and_then(|it| it.modified()).ok()?;
            let mut added = files::walk(&root, &package);
            added.retain(|_, file| file.modified().is_ok_and(|time| time > installed));
            Some(RunnersCopy { is_exact: root == self.npx_folder(cache), root, added })
        };
        files::children(cache).filter_map(copy).collect()
    }

    fn install_for_runner(&self) -> Result<PathBuf, Error> {
        let mut npm = self.npm(&[&"exec", &"--yes", &"--call=exit 0"]);
        npm.command.extend(self.request.packages.iter().map(|it| format!("--package={it}").into()));
        confined(self.confine, &npm, None)?;
        Ok(self.npx_folder(&self.runners_cache()?))
    }
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T, Error>) -> Result<&T, Error> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

fn read_json(file: &Path) -> Value {
    let bytes = files::read(file).unwrap_or_default();
    serde_json::from_slice(bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes))
        .unwrap_or_default()
}

fn has_scripts(package: &Path) -> bool {
    let manifest = read_json(&package.join("package.json"));
    let has = |event: &&str| member(member(&manifest, "scripts"), event).is_string();
    ["preinstall", "install", "postinstall"].iter().any(has) || package.join("binding.gyp").exists()
}

/// The package's only program, or else the one that shares its name.
fn default_program(modules: &Path, package: &str) -> Option<String> {
    let manifest = read_json(&modules.join(package).join("package.json"));
    let name = match member(&manifest, "bin").as_object() {
        Some(all) if all.values().all(|file| Some(file) == all.values().next()) => {
            all.keys().next()?
        }
        _ => package,
    };
    // The manifest is the package's to write, and must not point outside `.bin`.
    Some(Path::new(name).file_name()?.to_str()?.to_owned())
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    #[test]
    fn a_programs_name_is_looked_up_and_never_evaluated() {
        let which = |name| {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", super::WHICH, "which", "-c", name]).output().unwrap().stdout
        };
        assert_eq!(["/bin/sh", "'/bin/sh'", "\"/bin/sh\""].map(which), [b"/bin/sh\n"; 3]);
        assert_eq!(["$(echo sh)", "\"`echo sh`\"", "sh; echo ran"].map(which), [b""; 3]);
    }
}
