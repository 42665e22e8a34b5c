use std::path::{Path, PathBuf};

use serde_json::Value;

use super::runner::{EntryPoint, Job, PackageRequest, Runner, anchored, leading_options, target};
use crate::{Command, Error};

const FLAGS: &[&str] = &[
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "-s",
    "--silent",
    "--offline",
    "--prefer-offline",
    "--prefer-online",
];
const WITH_VALUE: &[&str] = &["-p", "--package", "--registry", "--loglevel"];

pub(super) struct Npx;

impl Runner for Npx {
    fn manager(&self) -> &'static str {
        "npm"
    }

    fn parse(&self, command: &Command) -> Result<PackageRequest, Error> {
        let (given, position) = leading_options("npx", command, 0, FLAGS, WITH_VALUE)?;
        let (mut packages, mut options) = (Vec::new(), Vec::new());
        for (name, value) in given {
            match name.as_str() {
                "-p" | "--package" => packages.push(anchored(command, value)),
                "--registry" => options.push(format!("--registry={value}")),
                "--offline" => options.push(name),
                _ => {}
            }
        }
        let target = target(command, position);
        let executable = if packages.is_empty() {
            packages.push(anchored(command, target));
            None
        } else {
            Some(target)
        };
        let pinned = packages.iter().all(|spec| split(spec).1.is_some_and(is_exact));
        Ok(PackageRequest { packages, options, executable, rest: position + 1, pinned })
    }

    /// npx prefers the project's own copy, and a registry package of that name may be a stranger's.
    fn in_project(&self, command: &Command, request: &PackageRequest) -> Option<PathBuf> {
        let name = request.packages.first().filter(|spec| is_bare_name(spec))?;
        if request.executable.is_some() {
            return None;
        }
        command.working_directory().ancestors().find_map(|folder| {
            let modules = folder.join("node_modules");
            let executable = manifest(&modules.join(name)).and_then(|m| default_executable(&m));
            let file = modules.join(".bin").join(executable.as_ref().unwrap_or(name));
            file.is_file().then_some(file)
        })
    }

    fn instruct(&self, npm: &mut std::process::Command, job: &Job<'_>) {
        let Job { request, folder, .. } = job;
        npm.args(["install", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-online"]);
        npm.args(["--save", "--install-links", "--prefix"]).arg(folder).args(&request.options);
        if !job.runs_scripts {
            npm.arg("--ignore-scripts");
        }
        if job.can_fall_back {
            npm.args(["--fetch-retries=0", "--fetch-timeout=10000"]);
        }
        // Given a bare name, npm would stay within the range that it saved last time.
        let latest = |spec: &String| {
            if is_bare_name(spec) { format!("{spec}@latest") } else { spec.clone() }
        };
        npm.arg("--").args(request.packages.iter().map(latest));
    }

    fn entry_point(&self, Job { request, folder, .. }: &Job<'_>) -> Result<EntryPoint, Error> {
        let modules = folder.join("node_modules");
        let spec = request.packages.first().map_or("", String::as_str);
        // A path or a URL does not say what the package is called, but npm has written that down.
        let saved = || manifest(folder)?.get("dependencies")?.as_object()?.keys().next().cloned();
        let name =
            if is_bare_name(split(spec).0) { Some(split(spec).0.to_owned()) } else { saved() };
        let package = name.and_then(|name| manifest(&modules.join(name))).unwrap_or_default();
        let executable = request.executable.clone().or_else(|| default_executable(&package));
        let file =
            executable.map(|name| modules.join(".bin").join(name)).filter(|file| file.is_file());
        let file = file.ok_or_else(|| Error::UnsupportedCommand {
            runner: "npx",
            problem: format!("cannot tell which executable of {spec:?} to run"),
        })?;
        Ok((file, package.get("version").and_then(Value::as_str).map(str::to_owned)))
    }
}

/// `@scope/name@1.2.3` as its name and its version.
fn split(spec: &str) -> (&str, Option<&str>) {
    match spec.rsplit_once('@') {
        Some((name, version)) if !name.is_empty() => (name, Some(version)),
        _ => (spec, None),
    }
}

fn is_exact(version: &str) -> bool {
    let release = version.split(['-', '+']).next().unwrap_or_default();
    release.split('.').count() == 3 && release.split('.').all(|n| n.parse::<u64>().is_ok())
}

fn is_bare_name(spec: &str) -> bool {
    split(spec).1.is_none() && !spec.contains(':') && spec.starts_with('@') == spec.contains('/')
}

fn manifest(package: &Path) -> Option<Value> {
    serde_json::from_slice(&std::fs::read(package.join("package.json")).ok()?).ok()
}

/// The package's only executable, or else the one that shares its name.
fn default_executable(manifest: &Value) -> Option<String> {
    let own_name = manifest.get("name")?.as_str()?.rsplit('/').next()?;
    let name = match manifest.get("bin")? {
        Value::Object(bins) if !bins.contains_key(own_name) => {
            let (name, file) = bins.iter().next()?;
            bins.values().all(|other| other == file).then_some(name.as_str())?
        }
        _ => own_name,
    };
    // The manifest is the package's to write, and must not point outside `.bin`.
    Some(Path::new(name).file_name()?.to_str()?.to_owned())
}
