//! The files that a program needs in order to run at all: its code, but not the data beside it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::program::{Program, head};

const JAVASCRIPT: &[&str] = &["js", "mjs", "cjs", "ts", "mts", "node", "wasm"];
const JAVASCRIPT_FOLDERS: &[&str] = &["bin", "build", "dist", "lib", "src"];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "perl", "ruby"];
/// How many entries of one folder are considered.
const MAX_ENTRIES: usize = 4096;

pub(super) enum Need {
    Read(PathBuf),
    List(PathBuf),
    /// Not granted, and not held against the server.
    Probe(PathBuf),
}

pub(super) fn files(program: &Program) -> Vec<Need> {
    let executable = program.executable();
    let real = executable.canonicalize().unwrap_or_else(|_| executable.into());
    let mut finder = Finder { program, needs: Vec::new() };
    finder.read(executable);
    program.scripts.iter().for_each(|script| finder.read(script));
    let name = real.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let prefix = real.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    if matches!(name, "node" | "nodejs") {
        finder.installation(prefix);
        finder.node();
    } else if name.starts_with("python") || name.starts_with("pypy") {
        finder.installation(prefix);
        finder.python(name);
    } else if SHELLS.contains(&name)
        && let MainCode::Script(script) = finder.entry(&["-c", "-e"], &["-o", "-I"])
    {
        finder.read(script);
    }
    finder.needs
}

/// What an interpreter's arguments tell it to run.
enum MainCode {
    Script(PathBuf),
    Module,
    Inline,
}

struct Finder<'a> {
    program: &'a Program,
    needs: Vec<Need>,
}

impl Finder<'_> {
    fn read(&mut self, path: impl Into<PathBuf>) {
        self.needs.push(Need::Read(path.into()));
    }

    fn var(&self, name: &str) -> Option<&OsStr> {
        self.program.env.get(OsStr::new(name)).map(AsRef::as_ref)
    }

    /// An interpreter's own libraries, as pyenv, nvm, conda and uv lay them out.
    fn installation(&mut self, prefix: Option<&Path>) {
        if let Some(prefix) = prefix.filter(|it| !["/", "/usr"].map(Path::new).contains(it)) {
            for part in ["lib", "lib64", "ssl/cacert.pem", "ssl/openssl.cnf", "share/zoneinfo"] {
                self.read(prefix.join(part));
            }
        }
    }

    /// Arguments after the entry point are the server's, and grant nothing.
    fn entry(&self, inline: &[&str], with_value: &[&str]) -> MainCode {
        // Options in a `#!` line are the script's to write, and must not pick a file to grant.
        if let Some(script) = self.program.scripts.last() {
            return MainCode::Script(script.clone());
        }
        let mut args = self.program.argv.iter().skip(1);
        while let Some(arg) = args.next() {
            let text = arg.to_string_lossy();
            let option = text.split('=').next().unwrap_or_default();
            // Short options may be bundled, as in `-uc`.
            let last = option.chars().last().filter(|_| !option.starts_with("--"));
            let is =
                |wanted: &str| option == wanted || last.is_some_and(|c| wanted == format!("-{c}"));
            if !text.starts_with('-') {
                return MainCode::Script(self.program.cwd.join(arg));
            } else if text == "-" || inline.iter().any(|wanted| is(wanted)) {
                break;
            } else if is("-m") || text.starts_with("-m") {
                return MainCode::Module;
            } else if with_value.contains(&&*text) {
                args.next();
            }
        }
        MainCode::Inline
    }

    /// Grants the script, and gives the folder that it is really in. A folder may itself be run.
    fn script_folder(&mut self, script: PathBuf) -> Option<PathBuf> {
        let real = script.canonicalize().ok()?;
        if real.is_file() {
            self.read(script);
        }
        Some(if real.is_dir() { &real } else { real.parent().unwrap_or(&real) }.to_owned())
    }

    fn node(&mut self) {
        let with_value = ["-r", "--require", "--import", "--loader", "--env-file", "-C"];
        let cwd = self.program.cwd.clone();
        let script = match self.entry(&["-e", "--eval", "-p", "--print"], &with_value) {
            MainCode::Script(script) => script,
            MainCode::Module | MainCode::Inline => return self.node_modules_above(&cwd),
        };
        let script = if script.exists() { script } else { script.with_added_extension("js") };
        let Some(folder) = &self.script_folder(script) else { return };
        self.node_modules_above(folder);
        if folder.iter().any(|part| part == "node_modules") {
            return;
        }
        self.sources(folder, JAVASCRIPT);
        if let Some(package) = folder.ancestors().find(|f| f.join("package.json").is_file()) {
            self.read(package.join("package.json"));
            // A stray package.json in the home folder does not make `~/src` the server's code.
            if self.var("HOME").is_none_or(|home| !Path::new(home).starts_with(package)) {
                JAVASCRIPT_FOLDERS.iter().for_each(|code| self.read(package.join(code)));
            }
        }
    }

    fn node_modules_above(&mut self, folder: &Path) {
        for folder in folder.ancestors() {
            self.read(folder.join("node_modules"));
            self.needs.push(Need::Probe(folder.join("package.json")));
        }
    }

    fn python(&mut self, name: &str) {
        // Debian links `sitecustomize.py` to here.
        self.read(Path::new("/etc").join(name));
        let above = self.program.executable().ancestors().skip(1).take(2);
        let venv = above.into_iter().find(|folder| folder.join("pyvenv.cfg").is_file());
        let user = self.var("HOME").map(|home| Path::new(home).join(".local"));
        if let Some(venv) = venv {
            ["pyvenv.cfg", "bin", "lib", "lib64"]
                .iter()
                .for_each(|part| self.read(venv.join(part)));
            // A copied interpreter finds its standard library through this setting.
            let config = head(&venv.join("pyvenv.cfg")).unwrap_or_default();
            let home = config.lines().find_map(|line| line.strip_prefix("home = "));
            if let Some(prefix) = home.and_then(|home| Path::new(home).parent()) {
                self.python_libraries(prefix);
            }
        }
        for prefix in venv.into_iter().chain(user.as_deref()) {
            self.python_libraries(prefix);
        }
        let search_path: Option<Vec<_>> =
            self.var("PYTHONPATH").map(|path| std::env::split_paths(path).collect());
        for folder in search_path.unwrap_or_default() {
            self.python_sources(&self.program.cwd.join(folder));
        }
        let cwd = self.program.cwd.clone();
        match self.entry(&["-c"], &["-W", "-X"]) {
            MainCode::Script(script) => {
                if let Some(folder) = self.script_folder(script) {
                    self.python_sources(&folder);
                }
            }
            MainCode::Module => self.python_sources(&cwd),
            MainCode::Inline => self.needs.push(Need::Probe(cwd)),
        }
    }

    fn python_libraries(&mut self, prefix: &Path) {
        let is_python = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("python") || name.starts_with("libpython")
        };
        for library in entries(&prefix.join("lib")).filter(is_python) {
            // An editable install points at its sources from a `.pth` file.
            let site = entries(&library.join("site-packages"));
            for text in site.filter(|file| has_extension(file, &["pth"])).filter_map(|f| head(&f)) {
                let folders = text.lines().filter(|line| line.starts_with('/'));
                folders.for_each(|folder| self.python_sources(Path::new(folder)));
            }
            self.read(library);
        }
    }

    /// The modules and packages in a folder on Python's search path.
    fn python_sources(&mut self, folder: &Path) {
        let before = self.needs.len();
        self.sources(folder, &["py", "so"]);
        let packages = entries(folder).filter(|entry| entry.join("__init__.py").is_file());
        packages.filter(|package| !package.is_symlink()).for_each(|package| self.read(package));
        let script = self.program.argv.iter().map(|arg| self.program.cwd.join(arg).canonicalize());
        let scripts: Vec<PathBuf> = script.flatten().collect();
        let is_import = |need: &Need| matches!(need, Need::Read(path) if !scripts.contains(path));
        // Python imports only from a folder that it can list, and that shows the names under it.
        let has_imports = self.needs.iter().skip(before).any(is_import);
        self.needs.push(if has_imports { Need::List } else { Need::Probe }(folder.into()));
    }

    fn sources(&mut self, folder: &Path, extensions: &[&str]) {
        let is_source = |file: &PathBuf| {
            has_extension(file, extensions) && file.symlink_metadata().is_ok_and(|m| m.is_file())
        };
        entries(folder).filter(is_source).for_each(|file| self.read(file));
    }
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().and_then(OsStr::to_str).is_some_and(|own| extensions.contains(&own))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES).map(|entry| entry.path())
}
