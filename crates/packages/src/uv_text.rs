//! The requirements that uv reads and writes, and what its log says. Nothing here does I/O.

use std::collections::BTreeSet;

use toolbound_regate::{Ecosystem, Package};

use crate::request::{python_name, split};

/// `uvx` also takes `name@1.0` and `name@latest`.
pub(crate) fn requirement(spec: &str) -> String {
    spec.strip_suffix("@latest").unwrap_or(spec).replace('@', "==")
}

pub(crate) fn requirement_line(package: &Package) -> String {
    let Package { name, version, hashes, when, .. } = package;
    let marker = when.as_ref().map(|marker| format!(" ; {marker}")).unwrap_or_default();
    let hashes = String::from_iter(hashes.iter().map(|hash| format!(" --hash={hash}")));
    format!("{name}=={version}{marker}{hashes}\n")
}

/// A requirement that is not `name==version` gives a package that no pin accepts.
pub(crate) fn packages_from(requirements: &str) -> BTreeSet<Package> {
    let everywhere =
        "sys_platform == 'darwin' or sys_platform == 'linux' or sys_platform == 'win32'";
    let package = |line: &str| {
        let mut parts = line.split("--hash=").map(str::trim);
        let head = parts.next().unwrap_or_default();
        let (release, marker) = head.split_once(';').unwrap_or((head, everywhere));
        let (name, version) = split(Ecosystem::Python, release.trim());
        Package {
            name: python_name(name),
            version: version.strip_prefix("==").unwrap_or_default().to_owned(),
            hashes: parts.map(str::to_owned).collect(),
            when: Some(marker.trim().to_owned()).filter(|marker| marker != everywhere),
            ..Package::default()
        }
    };
    let joined = requirements.replace("\\\n", " ");
    joined.lines().filter(|line| line.starts_with(char::is_alphanumeric)).map(package).collect()
}

pub(crate) fn needs_a_build(output: &str) -> bool {
    output.contains("--no-build")
}

/// With builds off, uv passes over a release that has no wheel in silence. Its log then shows two
/// searches in a row for one package.
pub(crate) fn passes_over_a_release(log: &str) -> bool {
    let steps = log.lines().filter(|it| it.contains("Searching for") || it.contains("Selecting:"));
    let sought = steps.map(|line| line.split_once("a compatible version of ")?.1.split(' ').next());
    Vec::from_iter(sought).array_windows().any(|[one, next]| one.is_some() && one == next)
}

/// The release in uv's "depends on Python>=3.12".
pub(crate) fn least_python(failure: &str) -> Option<String> {
    let rest = failure.split_once("Python>=")?.1;
    let end = rest.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    Some(end.trim_end_matches('.').to_owned())
}
