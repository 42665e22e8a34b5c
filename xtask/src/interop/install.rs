//! Installs the programs that xtask/interop pins.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{run, stdout_of};

/// The inspector's floor. The conformance suite does not start on Node 20.
const OLDEST_NODE: (u32, u32) = (22, 19);
const CONDA_NODE: &str = "nodejs=22.22.3";

/// Brings every part of `root` up to date with its pins.
pub(super) fn everything(root: &Path) -> Result<()> {
    let _lock = begin(root)?;
    let node_packages = |folder: &Path| node_packages(root, folder);
    for name in ["npm", "npm-old", "hosts"] {
        pinned_part(root, name, &["package.json", "package-lock.json"], node_packages)?;
    }
    pinned_part(
        root,
        "adapter",
        &["package.json", "package-lock.json", "adapter.ts"],
        node_packages,
    )?;
    pinned_part(root, "py1", &["requirements.txt"], virtual_environment)?;
    pinned_part(root, "py2", &["requirements.txt"], |folder| {
        virtual_environment(folder)?;
        reference_server(folder)
    })?;
    pinned_part(root, "tracing", &["requirements.txt"], virtual_environment)?;
    pinned_part(root, "py-servers", &["requirements.txt"], virtual_environment)?;
    for program in ["uv", "uvx", "mcp-server-fetch", "mcp-server-git", "mcp-server-time"] {
        expose(root, &root.join("py-servers/bin").join(program))?;
    }
    Ok(())
}

/// Installs the bridges that the benchmarks compare with.
pub(crate) fn bridges(root: &Path) -> Result<()> {
    let _lock = begin(root)?;
    pinned_part(root, "supergateway", &["package.json", "package-lock.json"], |folder| {
        node_packages(root, folder)
    })?;
    pinned_part(root, "mcp-proxy", &["requirements.txt"], virtual_environment)
}

/// Builds the Python package for release, and gives an interpreter that has it and tenuo.
pub(crate) fn python_beside_tenuo(root: &Path) -> Result<PathBuf> {
    fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
    pinned_part(root, "tenuo", &["requirements.txt"], virtual_environment)?;
    let (environment, wheels) = (root.join("tenuo"), root.join("dist"));
    unless_missing(fs::remove_dir_all(&wheels))?;
    let mut build = Command::new(environment.join("bin/maturin"));
    build.args(["build", "--release", "--locked", "--compatibility", "linux", "--target-dir"]);
    run(build
        .arg(root)
        .arg("--out")
        .arg(&wheels)
        .current_dir(crate::workspace().join("crates/python")))?;
    let mut install = python(&environment);
    install.args(["-m", "pip", "install", "--quiet", "--force-reinstall", "--no-deps"]);
    for wheel in fs::read_dir(&wheels)? {
        install.arg(wheel?.path());
    }
    run(&mut install)?;
    Ok(environment.join("bin/python"))
}

/// Installs Zig and cargo-zigbuild, and gives the folder of their programs.
pub(crate) fn zig(root: &Path) -> Result<PathBuf> {
    pinned_part(root, "cross", &["requirements.txt"], virtual_environment)?;
    Ok(root.join("cross/bin"))
}

/// Installs the source of the standard library of the rustc that prints `version`.
pub(crate) fn rust_source(root: &Path, version: &str) -> Result<PathBuf> {
    let number = version.split(' ').nth(1).context("rustc printed no version")?;
    let folder = root.join("rust-src");
    conda_part(&folder, &format!("rust-src={number}"))
        .context("this needs `rustup target add` for the platform, or micromamba")?;
    Ok(folder.join("lib/rustlib/src/rust/library"))
}

/// Locks `root`, and puts Node in its `bin`.
fn begin(root: &Path) -> Result<File> {
    fs::create_dir_all(root.join("bin"))
        .with_context(|| format!("cannot create {}", root.display()))?;
    let lock = File::create(root.join(".lock"))?;
    lock.lock().with_context(|| format!("cannot lock {}", root.display()))?;

    let node = node_programs(root)?;
    for program in ["node", "npm", "npx"] {
        expose(root, &node.join(program))?;
    }
    Ok(lock)
}

fn node_packages(root: &Path, folder: &Path) -> Result<()> {
    run(Command::new(root.join("bin/npm"))
        .args([
            "ci",
            "--include=dev",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--loglevel=error",
        ])
        .env("PATH", super::search_path(root)?)
        .current_dir(folder))
}

/// A part that is installed from `files`, which are copied into its folder first.
fn pinned_part(
    root: &Path,
    name: &str,
    files: &[&str],
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let source = crate::workspace().join("xtask/interop").join(name);
    let mut pins = String::new();
    for file in files {
        let path = source.join(file);
        pins += &fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}", path.display()))?;
    }
    part(&root.join(name), &pins, |folder| {
        fs::create_dir_all(folder)?;
        for file in files {
            fs::copy(source.join(file), folder.join(file))?;
        }
        install(folder)
    })
}

/// Installs `folder` afresh, unless an install from the same pins ran to its end there.
pub(crate) fn part(
    folder: &Path,
    pins: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    // Installed scripts hold absolute paths, so a folder that has moved is out of date too.
    let stamp = format!("{}\n{pins}", folder.display());
    let stamp_file = folder.join(".installed");
    if fs::read_to_string(&stamp_file).is_ok_and(|found| found == stamp) {
        return Ok(());
    }
    eprintln!("installing {}", folder.display());
    unless_missing(fs::remove_dir_all(folder))
        .and_then(|()| install(folder))
        .and_then(|()| Ok(fs::write(stamp_file, stamp)?))
        .with_context(|| format!("cannot install {}", folder.display()))
}

/// The folder that holds a recent enough `node`, with its `npm` and `npx`.
pub(crate) fn node_programs(root: &Path) -> Result<PathBuf> {
    if let Some(folder) = system_node() {
        return Ok(folder);
    }
    let folder = root.join("node");
    conda_part(&folder, CONDA_NODE).with_context(|| {
        let (major, minor) = OLDEST_NODE;
        format!("interop needs Node {major}.{minor} or later, or micromamba to install it")
    })?;
    Ok(folder.join("bin"))
}

fn conda_part(folder: &Path, package: &str) -> Result<()> {
    part(folder, package, |folder| {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]);
        run(create.arg("--prefix").arg(folder).arg(package))
    })
}

fn system_node() -> Option<PathBuf> {
    let script = "process.versions.node + '\\n' + process.execPath";
    let printed = stdout_of(Command::new("node").args(["--print", script])).ok()?;
    let (version, program) = printed.trim_end().split_once('\n')?;
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    let folder = Path::new(program).parent()?;
    let recent = (numbers.next()??, numbers.next()??) >= OLDEST_NODE;
    (recent && folder.join("npm").exists()).then(|| folder.to_owned())
}

fn python(environment: &Path) -> Command {
    let mut command = Command::new(environment.join("bin/python"));
    command.current_dir(environment);
    command
}

fn virtual_environment(folder: &Path) -> Result<()> {
    run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    run(python(folder).args(["-m", "pip", "install", "--quiet", "-r", "requirements.txt"]))
}

/// Adds `mcp_everything_server`, which only the SDK's source distribution holds.
fn reference_server(folder: &Path) -> Result<()> {
    let print = |script: &str| -> Result<String> {
        Ok(stdout_of(python(folder).args(["-c", script]))?.trim_end().to_owned())
    };
    let version = print("from importlib.metadata import version; print(version('mcp'))")?;
    let site_packages = print("import sysconfig; print(sysconfig.get_path('purelib'))")?;
    run(python(folder)
        .args(["-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", "mcp"])
        .arg(format!("mcp=={version}")))?;
    run(Command::new("tar")
        .args(["-xzf", &format!("mcp-{version}.tar.gz"), "--strip-components=4"])
        .args(["-C", &site_packages])
        .arg(format!("mcp-{version}/examples/servers/everything-server/mcp_everything_server"))
        .current_dir(folder))
}

/// Links a program into `bin`.
fn expose(root: &Path, program: &Path) -> Result<()> {
    let link = root.join("bin").join(program.file_name().context("a program needs a name")?);
    if fs::read_link(&link).is_ok_and(|target| target == program) {
        return Ok(());
    }
    unless_missing(fs::remove_file(&link))?;
    #[cfg(unix)]
    std::os::unix::fs::symlink(program, &link)?;
    #[cfg(windows)]
    std::os::windows::fs::symlink_file(program, &link)?;
    Ok(())
}

fn unless_missing(removal: std::io::Result<()>) -> Result<()> {
    match removal {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
