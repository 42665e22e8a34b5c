//! What `npx` and `uvx` have in common.

use std::path::{Path, PathBuf};

use crate::{Command, Error};

/// What a runner's command line asks for.
pub(super) struct PackageRequest {
    /// The main package first.
    pub(super) packages: Vec<String>,
    /// Passed on to the package manager.
    pub(super) options: Vec<String>,
    pub(super) executable: Option<String>,
    /// Where the server's own arguments start.
    pub(super) rest: usize,
    pub(super) pinned: bool,
}

/// One package, and where and how it is to be installed.
pub(super) struct Job<'a> {
    pub(super) request: &'a PackageRequest,
    pub(super) folder: &'a Path,
    pub(super) runs_scripts: bool,
    /// An earlier installation can stand in, so a registry that is down deserves little patience.
    pub(super) can_fall_back: bool,
}

/// An executable, and its package's version.
pub(super) type EntryPoint = (PathBuf, Option<String>);

/// What differs between `npx` and `uvx`.
pub(super) trait Runner {
    /// The package manager's program.
    fn manager(&self) -> &'static str;
    fn parse(&self, command: &Command) -> Result<PackageRequest, Error>;
    /// A copy that the runner would take in place of any download.
    fn in_project(&self, _command: &Command, _request: &PackageRequest) -> Option<PathBuf> {
        None
    }
    /// Gives the package manager its arguments.
    fn instruct(&self, manager: &mut std::process::Command, job: &Job<'_>);
    fn entry_point(&self, job: &Job<'_>) -> Result<EntryPoint, Error>;
}

/// A runner's leading options, as `(name, value)`, and the position of the argument after them.
pub(super) fn leading_options(
    runner: &'static str,
    command: &Command,
    mut position: usize,
    flags: &[&str],
    with_value: &[&str],
) -> Result<(Vec<(String, String)>, usize), Error> {
    let unsupported = |problem| Error::UnsupportedCommand { runner, problem };
    let text =
        |position| command.args.get(position).and_then(|arg: &std::ffi::OsString| arg.to_str());
    let mut options = Vec::new();
    while let Some(option) = text(position).filter(|arg| arg.starts_with('-')) {
        position += 1;
        if option == "--" {
            break;
        }
        let (name, value) = option.split_once('=').map_or((option, None), |(n, v)| (n, Some(v)));
        if with_value.contains(&name) {
            let next = text(position);
            position += usize::from(value.is_none());
            let value =
                value.or(next).ok_or_else(|| unsupported(format!("{name:?} needs a value")));
            options.push((name.to_owned(), value?.to_owned()));
        } else if flags.contains(&name) {
            options.push((name.to_owned(), String::new()));
        } else {
            return Err(unsupported(format!("the option {name:?} is not supported")));
        }
    }
    match text(position) {
        Some(target) if !target.starts_with('-') => Ok((options, position)),
        _ => Err(unsupported("it names no package".to_owned())),
    }
}

pub(super) fn target(command: &Command, position: usize) -> String {
    command.args.get(position).map(|arg| arg.to_string_lossy().into_owned()).unwrap_or_default()
}

/// The package manager runs elsewhere, so a relative path has to be made absolute.
pub(super) fn anchored(command: &Command, spec: String) -> String {
    if !spec.starts_with('.') {
        return spec;
    }
    command.working_directory().join(spec).to_string_lossy().into_owned()
}
