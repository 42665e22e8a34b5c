use std::fs;
use std::path::{Path, PathBuf};

use super::runner::{EntryPoint, Job, PackageRequest, Runner, anchored, leading_options, target};
use crate::{Command, Error};

const FLAGS: &[&str] = &[
    "-q",
    "--quiet",
    "-n",
    "--no-cache",
    "--isolated",
    "--native-tls",
    "--no-config",
    "--no-index",
    "--no-progress",
    "--offline",
    "--refresh",
];
const WITH_VALUE: &[&str] = &[
    "--from",
    "-w",
    "--with",
    "-p",
    "--python",
    "-i",
    "--index-url",
    "--index",
    "--default-index",
    "--extra-index-url",
    "--index-strategy",
    "-f",
    "--find-links",
    "--prerelease",
    "--exclude-newer",
];

pub(super) struct Uvx {
    /// The number of arguments that select `uv tool run`.
    pub(super) skip: usize,
}

impl Runner for Uvx {
    fn manager(&self) -> &'static str {
        "uv"
    }

    fn parse(&self, command: &Command) -> Result<PackageRequest, Error> {
        let (given, position) = leading_options("uvx", command, self.skip, FLAGS, WITH_VALUE)?;
        let target = target(command, position);
        let (mut main, mut extra, mut options) = (target.clone(), Vec::new(), Vec::new());
        for (name, value) in given {
            let value = anchored(command, value);
            match name.as_str() {
                "--from" => main = value,
                "-w" | "--with" => extra.push(value),
                "-q" | "--quiet" | "--isolated" => {}
                _ if value.is_empty() => options.push(name),
                _ => options.extend([name, value]),
            }
        }
        let packages: Vec<String> = std::iter::once(main).chain(extra).collect();
        let pinned = packages.iter().all(|spec| is_exact(spec));
        let executable = Some(name_of(&target).to_owned());
        Ok(PackageRequest { packages, options, executable, rest: position + 1, pinned })
    }

    fn instruct(&self, uv: &mut std::process::Command, job: &Job<'_>) {
        let Job { request, folder, .. } = job;
        uv.env("UV_TOOL_DIR", folder.join("tools")).env("UV_TOOL_BIN_DIR", folder.join("bin"));
        // The sandbox cannot write bytecode, so without this every start would compile again.
        uv.args(["tool", "install", "--upgrade", "--compile-bytecode"]).args(&request.options);
        if !job.runs_scripts {
            uv.arg("--no-build");
        }
        if job.can_fall_back {
            uv.env("UV_HTTP_RETRIES", "0").env("UV_HTTP_TIMEOUT", "10");
        }
        uv.args(request.packages.iter().skip(1).map(|spec| format!("--with={spec}")));
        uv.arg("--").args(request.packages.first());
    }

    fn entry_point(&self, Job { request, folder, .. }: &Job<'_>) -> Result<EntryPoint, Error> {
        let name = request.executable.as_deref().unwrap_or_default();
        let found = entries(&folder.join("tools")).find_map(|venv| {
            let file = venv.join("bin").join(name);
            file.is_file().then(|| (file, version(&venv)))
        });
        found.ok_or_else(|| Error::UnsupportedCommand {
            runner: "uvx",
            problem: format!("the package has no executable {name:?}"),
        })
    }
}

fn name_of(spec: &str) -> &str {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    spec.split(|c| !is_name(c)).next().unwrap_or_default()
}

fn is_exact(spec: &str) -> bool {
    let version = spec.split_once("==").or_else(|| spec.split_once('@'));
    // After a URL, `@` introduces a branch or a tag, and those move.
    !spec.contains(['/', '*', ','])
        && version.is_some_and(|(_, version)| version.starts_with(|c: char| c.is_ascii_digit()))
}

/// uv names the environment after the package.
fn version(venv: &Path) -> Option<String> {
    let prefix = format!("{}-", venv.file_name()?.to_str()?.replace('-', "_"));
    let mut installed = entries(&venv.join("lib")).flat_map(|p| entries(&p.join("site-packages")));
    installed.find_map(|entry| {
        let name = entry.file_name()?.to_str()?.to_ascii_lowercase();
        Some(name.strip_prefix(&prefix)?.strip_suffix(".dist-info")?.to_owned())
    })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
