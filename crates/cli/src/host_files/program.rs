//! The program that hosts start: this one where it is installed to stay, or else a copy of it.

use std::env::consts::EXE_SUFFIX;
use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use semver::Version;
use toolbound_deployment::{Config, kept_guard, own_program};
use toolbound_hosts::{EntryState, ServerEntry};
use toolbound_store::file::{self, Edit};

use super::selection::short;
use super::{discover, is_same_file};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Folders in which an upgrade replaces a program under the same name.
const LASTING: &[&str] = &[
    "~/.cargo/bin",
    "~/.local/bin",
    "~/bin",
    "~/.nix-profile/bin",
    "/usr/bin",
    "/usr/local/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/run/current-system/sw/bin",
];
/// Where the installers that own a link in such a folder keep its target. A link to any other
/// place, such as a build folder, lasts no longer than that place.
const MANAGED: &[&str] =
    &["/uv/tools/toolbound/", "/pipx/venvs/toolbound/", "/Cellar/toolbound/", "/nix/store/"];

/// The path to write into an entry.
pub(crate) fn for_hosts() -> anyhow::Result<PathBuf> {
    let lasting = lasting_path(&own()?).or_else(kept_guard);
    lasting.context("cannot keep a copy of this program, since HOME is not set; pass --guard FILE")
}

fn own() -> anyhow::Result<PathBuf> {
    let real = own_program().and_then(|path| path.canonicalize().ok());
    real.context("cannot find this program's own path")
}

fn lasting_path(own: &Path) -> Option<PathBuf> {
    // No installer can replace a running program there, so guards would block every upgrade.
    if cfg!(windows) {
        return None;
    }
    let folders =
        LASTING.iter().filter_map(|it| toolbound_deployment::config::absolute(it.as_ref()).ok());
    let names = folders.map(|folder| folder.join("toolbound"));
    let names: Vec<_> = names.filter(|name| is_same_file(name, own)).collect();
    let is_managed = MANAGED.iter().any(|place| own.to_string_lossy().contains(place));
    names.into_iter().find(|name| is_managed || !name.is_symlink())
}

/// The copy that `wrap` keeps.
pub(crate) struct KeptCopy {
    pub(crate) path: PathBuf,
}

/// How the copy compares with the running program.
#[derive(PartialEq, Eq)]
pub(crate) enum Standing {
    Missing,
    Current,
    Older(Version),
    /// Another build, whose version is ours or is not known.
    Other,
    Newer(Version),
}

impl KeptCopy {
    /// `None` unless `program` is the copy's path.
    pub(crate) fn at(program: &Path) -> Option<Self> {
        let path = kept_guard()?;
        (path == program || is_same_file(&path, program)).then_some(Self { path })
    }

    /// The copy, if this entry runs it.
    pub(crate) fn run_by(entry: &ServerEntry) -> Option<Self> {
        let EntryState::Wrapped(wrapped) = &entry.state else { return None };
        Self::at(wrapped.guard.as_ref())
    }

    /// Says so if hosts run a copy that is not this program, since they share its files.
    pub(crate) fn notice(config: Option<&Config>) -> Option<String> {
        kept_guard().filter(|path| path.exists())?;
        let files = discover(config).ok()?;
        let copy = files.iter().flatten().flat_map(|it| &it.entries).find_map(Self::run_by)?;
        let standing = copy.standing();
        let remedy = standing.remedy(config)?;
        Some(format!("hosts run {standing}; {remedy}"))
    }

    pub(crate) fn standing(&self) -> Standing {
        let read = |path: &Path| file::read_bytes(path, u64::MAX).ok();
        let size = |path: &Path| Some(path.metadata().ok()?.len());
        if !self.path.is_file() {
            return Standing::Missing;
        }
        let is_equal =
            |own: PathBuf| size(&own) == size(&self.path) && read(&own) == read(&self.path);
        if own().is_ok_and(is_equal) {
            return Standing::Current;
        }
        let noted = file::read_text(self.version_file(), 256).ok();
        let theirs = noted.and_then(|text| Version::parse(text.as_str().trim()).ok());
        match theirs.zip(Version::parse(VERSION).ok()) {
            Some((theirs, ours)) if theirs > ours => Standing::Newer(theirs),
            Some((theirs, ours)) if theirs < ours => Standing::Older(theirs),
            _ => Standing::Other,
        }
    }

    /// Makes the copy this program, if that is due or it still stands as the user `agreed` to replace it.
    /// Running guards go on as they are.
    pub(crate) fn refresh(&self, agreed: &Standing) -> anyhow::Result<()> {
        // The version's lock keeps a second `wrap` out.
        let version = Edit::begin(self.version_file())?;
        let (standing, own, path) = (self.standing(), own()?, short(&self.path));
        if standing == Standing::Current {
            return Ok(());
        }
        anyhow::ensure!(
            standing.is_due() || standing == *agreed,
            "{path} has meanwhile become {standing}; run `wrap` again"
        );
        version.commit_after(format!("{VERSION}\n"), || {
            self.replace_with(&own).with_context(|| format!("cannot copy this program to {path}"))
        })
    }

    fn version_file(&self) -> PathBuf {
        self.path.with_file_name("version")
    }

    fn replace_with(&self, program: &Path) -> io::Result<()> {
        let folder = self.path.parent().ok_or(io::ErrorKind::NotFound)?;
        // What a killed `wrap` left, and on Windows the programs of guards that have since ended.
        let leftovers = fs::read_dir(folder)?.flatten();
        for leftover in
            leftovers.filter(|it| it.file_name().to_string_lossy().starts_with("spare-"))
        {
            let _still_running = fs::remove_file(leftover.path());
        }
        let spare =
            || tempfile::Builder::new().prefix("spare-").suffix(EXE_SUFFIX).tempfile_in(folder);
        // Bytes only: a link would share a cache's fate, and macOS would copy a quarantine mark.
        let mut draft = spare()?;
        io::copy(&mut File::open(program)?, draft.as_file_mut())?;
        #[cfg(unix)]
        draft.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        draft.as_file().sync_all()?;
        // Closed, since a file that is open for writing cannot be started.
        let draft = draft.into_temp_path();
        if cfg!(windows) && self.path.exists() {
            // A running program can be renamed there, but not replaced.
            let aside = spare()?.into_temp_path();
            fs::rename(&self.path, &aside)?;
            return draft.persist(&self.path).or_else(|failure| {
                fs::rename(&aside, &self.path)?;
                Err(failure.error)
            });
        }
        Ok(draft.persist(&self.path)?)
    }
}

impl Standing {
    /// Whether `wrap` writes the copy with no leave but that for the wrap.
    pub(crate) fn is_due(&self) -> bool {
        matches!(self, Self::Missing | Self::Older(_))
    }

    pub(crate) fn remedy(&self, config: Option<&Config>) -> Option<String> {
        let flag = config.map(|config| config.config_flag()).unwrap_or_default();
        match self {
            Self::Current => None,
            Self::Missing | Self::Older(_) => {
                Some(format!("`toolbound wrap{flag}` gives them this one"))
            }
            Self::Other => {
                Some(format!("`toolbound wrap --replace-copy{flag}` gives them this one"))
            }
            Self::Newer(_) => Some(format!(
                "upgrade this one, or go back with `toolbound wrap --replace-copy{flag}`"
            )),
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("a copy of toolbound that is not there"),
            Self::Current => f.write_str("a copy of this program"),
            Self::Other => f.write_str("another build of toolbound than this one"),
            Self::Older(old) => write!(f, "toolbound {old}, older than this {VERSION}"),
            Self::Newer(new) => write!(f, "toolbound {new}, newer than this {VERSION}"),
        }
    }
}
