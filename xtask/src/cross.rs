//! Cargo for another platform: Zig compiles the C and links, and Rust's standard library is built
//! from its source where rustup has not installed it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::interop::install;
use crate::process::{self, stdout_of};

/// A platform that toolbound is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Platform {
    LinuxX64,
    LinuxArm64,
    MacX64,
    MacArm64,
    WindowsX64,
}

/// The oldest glibc that the Linux builds run on: CentOS 7's, which is Rust's own floor.
pub(crate) const GLIBC: &str = "2.17";

impl Platform {
    pub(crate) const ALL: [Self; 5] =
        [Self::LinuxX64, Self::LinuxArm64, Self::MacX64, Self::MacArm64, Self::WindowsX64];

    /// As npm spells an operating system and a processor.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::LinuxX64 => "linux-x64",
            Self::LinuxArm64 => "linux-arm64",
            Self::MacX64 => "darwin-x64",
            Self::MacArm64 => "darwin-arm64",
            Self::WindowsX64 => "win32-x64",
        }
    }

    pub(crate) fn named(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|platform| platform.name() == name).with_context(|| {
            format!("no platform is named {name}; try {}", Self::ALL.map(Self::name).join(", "))
        })
    }

    pub(crate) fn triple(self) -> &'static str {
        match self {
            Self::LinuxX64 => "x86_64-unknown-linux-gnu",
            Self::LinuxArm64 => "aarch64-unknown-linux-gnu",
            Self::MacX64 => "x86_64-apple-darwin",
            Self::MacArm64 => "aarch64-apple-darwin",
            Self::WindowsX64 => "x86_64-pc-windows-gnullvm",
        }
    }

    /// `cargo SUBCOMMAND` for this platform: `zigbuild`, `clippy`, `test` or `run`.
    pub(crate) fn cargo(self, subcommand: &str) -> Result<Command> {
        let zig = install::zig(&tools())?;
        let mut command = process::in_workspace(zig.join("cargo-zigbuild"));
        command.env("CARGO_ZIGBUILD_PYTHON_PATH", zig.join("python"));
        command.args([subcommand, "--locked", "--target"]).arg(match self {
            Self::LinuxX64 | Self::LinuxArm64 => format!("{}.{GLIBC}", self.triple()),
            _ => self.triple().to_owned(),
        });
        let mut flags = Vec::new();
        if matches!(self, Self::MacX64 | Self::MacArm64) {
            let folder = crate::frameworks::write(tools().join("frameworks"))?;
            flags.push(format!("-Lframework={}", folder.display()));
        }
        flags.extend(self.sysroot()?.map(|sysroot| format!("--sysroot={}", sysroot.display())));
        if !flags.is_empty() {
            // With `--target`, build scripts and macros do not get these flags.
            command.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        }
        Ok(command)
    }

    /// A folder with this platform's standard library, unless the toolchain has one.
    fn sysroot(self) -> Result<Option<PathBuf>> {
        let installed = rustc(&["--print", "target-libdir", "--target", self.triple()])?;
        if Path::new(&installed).exists() {
            return Ok(None);
        }
        let version = rustc(&["--version"])?;
        let source = install::rust_source(&tools(), &version)?;
        let sysroot = tools().join(self.triple());
        install::part(&sysroot, &version, |folder| self.build_std(&source, folder))?;
        Ok(Some(sysroot))
    }

    /// Only this step uses unstable options, so toolbound itself is built as on any stable Rust.
    fn build_std(self, source: &Path, sysroot: &Path) -> Result<()> {
        let project = sysroot.join("project");
        fs::create_dir_all(project.join("src"))?;
        fs::write(project.join("src/lib.rs"), "")?;
        let manifest = "[package]\nname = 'empty'\nedition = '2024'\n[workspace]\n";
        fs::write(project.join("Cargo.toml"), manifest)?;
        // As in rustup's copy: bitcode for link-time optimisation, and no path of this machine.
        let mut flags = "-Cembed-bitcode=yes".to_owned();
        let library = (source.display().to_string(), "/rust/library");
        for (from, to) in local_places()?.into_iter().chain([library]) {
            flags += &format!("\x1f--remap-path-prefix={from}={to}");
        }
        process::run(
            process::cargo()
                .args(["build", "--release", "-Zbuild-std=std,test", "--target", self.triple()])
                .args(["--target-dir", "target"])
                .env("RUSTC_BOOTSTRAP", "1")
                .env("__CARGO_TESTS_ONLY_SRC_ROOT", source)
                .env("CARGO_ENCODED_RUSTFLAGS", flags)
                .current_dir(&project),
        )?;
        let libraries = sysroot.join("lib/rustlib").join(self.triple());
        fs::create_dir_all(&libraries)?;
        let built = project.join("target").join(self.triple()).join("release/deps");
        fs::rename(built, libraries.join("lib"))?;
        Ok(fs::remove_dir_all(project)?)
    }
}

/// `cargo xtask cross PLATFORM SUBCOMMAND [ARGUMENT...]`.
pub(crate) fn run(mut args: lexopt::Parser) -> Result<bool> {
    let mut words = args.raw_args()?;
    let mut word = |what: &str| {
        words.next().and_then(|word| word.into_string().ok()).context(format!("name {what}"))
    };
    let (platform, subcommand) = (word("a platform")?, word("a cargo command")?);
    Ok(Platform::named(&platform)?.cargo(&subcommand)?.args(words).status()?.success())
}

/// Where Zig and the standard libraries are kept. Several checkouts can share one folder.
pub(crate) fn tools() -> PathBuf {
    let given = std::env::var_os("TOOLBOUND_CROSS").map(PathBuf::from);
    given.unwrap_or_else(|| crate::workspace().join("target/cross"))
}

/// The folders of this machine that a compiler would name in its output, and what to call them.
pub(crate) fn local_places() -> Result<Vec<(String, &'static str)>> {
    let cargo = std::env::var("CARGO_HOME").context("run this as `cargo xtask`")?;
    let workspace = crate::workspace().display().to_string();
    Ok(vec![
        (workspace, "/toolbound"),
        (cargo, "/cargo"),
        (rustc(&["--print", "sysroot"])?, "/rust"),
    ])
}

fn rustc(args: &[&str]) -> Result<String> {
    Ok(stdout_of(Command::new("rustc").args(args))?.trim_end().to_owned())
}
