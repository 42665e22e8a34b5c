//! Debian's packages, fetched with a private apt state and unpacked. The host installs none.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::kernel::{Kernel, Machine};
use crate::interop::install::part;
use crate::process::{run, stdout_of};

/// What `init.sh` and the tests run.
const PROGRAMS: &str = "busybox coreutils dash grep libc-bin libgcc-s1 sed util-linux";

/// Gives the file to boot.
pub(super) fn kernel(root: &Path, kernel: &Kernel) -> Result<PathBuf> {
    let folder = root.join(kernel.name);
    part(&folder, kernel.package, |folder| {
        let apt = Apt::updated(folder, kernel.machine)?;
        let needs = stdout_of(apt.command("apt-cache").args(["depends", kernel.package]))?;
        let image = needs.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        let image = image.with_context(|| format!("apt has no {}", kernel.package))?;
        run(apt.command("apt-get").args(["download", image]))?;
        apt.unpack(folder, &["./boot"])?;
        let release = image.trim_start_matches("linux-image-");
        Ok(fs::rename(folder.join(format!("boot/vmlinuz-{release}")), folder.join("vmlinuz"))?)
    })?;
    Ok(folder.join("vmlinuz"))
}

/// Gives a folder with the guest's programs and their libraries.
pub(super) fn programs(root: &Path, machine: &Machine) -> Result<PathBuf> {
    let folder = root.join("programs");
    part(&folder, PROGRAMS, |folder| {
        let apt = Apt::updated(folder, machine)?;
        let install = ["install", "--download-only", "--no-install-recommends", "--yes"];
        run(apt.command("apt-get").args(install).args(PROGRAMS.split(' ')))?;
        // As on an installed system, where `/bin` is a link to `/usr/bin`.
        for name in ["bin", "sbin", "lib", "lib64"] {
            fs::create_dir_all(folder.join("usr").join(name))?;
            run(Command::new("ln").args(["-s", &format!("usr/{name}")]).current_dir(folder))?;
        }
        apt.unpack(folder, &["--exclude=./usr/share"])
    })?;
    Ok(folder)
}

/// The host's sources, for one architecture and with nothing installed.
struct Apt {
    state: PathBuf,
    architecture: &'static str,
}

impl Apt {
    fn updated(folder: &Path, machine: &Machine) -> Result<Self> {
        let apt = Self { state: folder.join("apt"), architecture: machine.debian };
        for name in ["lists/partial", "archives/partial"] {
            fs::create_dir_all(apt.state.join(name))?;
        }
        fs::write(apt.state.join("status"), "")?;
        // The host's hooks would run on the host's own files.
        let no_hooks =
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n";
        fs::write(apt.state.join("apt.conf"), no_hooks)?;
        run(apt.command("apt-get").arg("update")).context("this needs Debian 12's apt sources")?;
        Ok(apt)
    }

    fn command(&self, program: &str) -> Command {
        let (state, architecture) = (self.state.display(), self.architecture);
        let mut command = Command::new(program);
        command.current_dir(self.state.join("archives")).env("LC_ALL", "C");
        command.arg("-c").arg(self.state.join("apt.conf"));
        for option in [
            format!("Dir::State={state}"),
            format!("Dir::State::status={state}/status"),
            format!("Dir::Cache={state}"),
            format!("APT::Architecture={architecture}"),
            format!("APT::Architectures={architecture}"),
            "quiet=2".to_owned(),
        ] {
            command.args(["-o", &option]);
        }
        command
    }

    /// Unpacks what was downloaded, running none of its scripts, and removes the state.
    fn unpack(self, into: &Path, selection: &[&str]) -> Result<()> {
        for entry in fs::read_dir(self.state.join("archives"))? {
            let package = entry?.path();
            if package.extension().is_none_or(|it| it != "deb") {
                continue;
            }
            let mut dpkg = Command::new("dpkg-deb");
            dpkg.arg("--fsys-tarfile").arg(&package).stdout(Stdio::piped());
            let mut dpkg = dpkg.spawn().context("cannot start dpkg-deb")?;
            let unpacked = Command::new("tar")
                .args(["--extract", "--keep-directory-symlink", "--no-same-permissions"])
                .args(selection)
                .current_dir(into)
                .stdin(dpkg.stdout.take().context("dpkg-deb has no output")?)
                .status();
            let is_whole = dpkg.wait()?.success() && unpacked?.success();
            ensure!(is_whole, "cannot unpack {}", package.display());
        }
        Ok(fs::remove_dir_all(&self.state)?)
    }
}
