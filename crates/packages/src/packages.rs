//! One server's packages, from its command to what really starts.

use std::fmt;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;

use toolbound_config::Launch;
use toolbound_os::{process, real_path};
use toolbound_regate::{Ecosystem, Pin};

use crate::cache::{Cache, Pruned, prune_folder, take_turn};
use crate::data::{Data, Site};
use crate::error::At as _;
use crate::installation::Installation;
use crate::manager::{Job, Manager, Resolution};
use crate::npm::Npm;
use crate::uv::Uv;
use crate::{Error, Request, files, image};

/// Resolves, installs and starts one server's request. Its methods block.
pub struct Packages<'a> {
    cache: &'a Cache,
    server: &'a str,
    request: &'a Request,
    manager: Box<dyn Manager + 'a>,
    folder: PathBuf,
    data: Data,
}

/// Pinned code, ready to run. Keep it while the server runs: dropping it saves the server's data,
/// and lets the installation be pruned.
#[derive(Debug)]
#[non_exhaustive]
pub struct Started {
    /// The direct launch.
    pub launch: Launch,
    /// Whether it had to be installed just now.
    pub is_new: bool,
    /// Files that had been changed, which is why.
    pub undone: Vec<PathBuf>,
    held: Option<(Installation, Data, File)>,
    folder: Option<PathBuf>,
}

impl<'a> Packages<'a> {
    /// `confine` runs each command that may run a package's code.
    pub fn new(
        cache: &'a Cache,
        server: &'a str,
        request: &'a Request,
        confine: &'a dyn Fn(&Job<'_>) -> io::Result<Output>,
    ) -> Self {
        let manager: Box<dyn Manager> = match request.ecosystem {
            Ecosystem::Python => Box::new(Uv { request, confine }),
            _ => Box::new(Npm::new(request, confine)),
        };
        let (folder, data) = cache.places(server, &request.name());
        Self { cache, server, request, manager, folder, data }
    }

    /// Finds what the bare command would run now. With `pulls`, an image's tag is fetched anew.
    pub fn resolve(&self, pulls: bool) -> Result<Resolution, Error> {
        let resolution = if self.request.is_image() {
            image::resolve(self.request, pulls)?
        } else {
            let _turn = take_turn(&self.folder)?;
            let scratch = tempfile::tempdir_in(&self.folder).at(&self.folder)?;
            self.manager.resolve(&real_path(&scratch).at(&self.folder)?)?
        };
        self.cache.note_why_unpinned(self.server, resolution.why_unpinned())?;
        Ok(resolution)
    }

    /// The pin that was installed last for this request.
    pub fn last_installed(&self) -> Option<Pin> {
        let abouts = Installation::all_in(&self.folder).into_iter().filter_map(|it| it.about());
        let mut pins = abouts.filter_map(|about| Pin::parse(about.pin.as_bytes()).ok());
        pins.find(|pin| pin.requested() == self.request.packages)
    }

    /// Installs `pin` unless it is there unchanged. Without `gets_data`, it is only on trial: it
    /// sees none of the server's data, and adds none.
    pub fn start(&self, pin: &Pin, gets_data: bool) -> Result<Started, Error> {
        if self.request.is_image() {
            let launch = image::launch(self.request, pin);
            let undone = Vec::new();
            return Ok(Started { launch, is_new: false, undone, held: None, folder: None });
        }
        let _turn = take_turn(&self.folder)?;
        let (mut ready, mut undone) = (None, Vec::new());
        let mut all = Installation::all_in(&real_path(&self.folder).at(&self.folder)?);
        // Its own comes last, so that it has the last word on the data.
        all.sort_by_key(|it| it.is_of(pin));
        for installation in all {
            let (receipt, found) = installation.examine(&self.data)?;
            let is_finished = installation.about().is_some();
            if !is_finished || installation.is_of(pin) && !found.changed.is_empty() {
                undone.extend(found.changed.into_iter().filter(|_| is_finished));
                let _left_for_pruning = installation.remove(&self.data);
            } else if installation.is_of(pin) && installation.suits(self.request) {
                ready = Some((installation, (receipt, found)));
            }
        }
        let is_new = ready.is_none();
        let (installation, (receipt, found)) = match ready {
            Some(ready) => ready,
            None => {
                let parent = real_path(&self.folder).at(&self.folder)?;
                let new = Installation::create(&parent, pin, &*self.manager)?;
                let examined = new.examine(&self.data)?;
                (new, examined)
            }
        };
        installation.refuse_links_out()?;
        if gets_data {
            let copies =
                installation.about().map(|it| self.manager.runners_copies(&it.runners_cache));
            self.data.adopt(copies.unwrap_or_default(), &Site::at(&installation.code), &receipt)?;
            installation.fill(&self.data, &receipt, &found)?;
        }
        let (launch, hold) = (self.launch(&installation.code)?, installation.hold()?);
        undone.retain(|_| is_new);
        let is_python = self.request.ecosystem == Ecosystem::Python;
        let folder =
            Some(installation.code.join(if is_python { files::LIB } else { "node_modules" }));
        let held = Some((installation, self.data.clone(), hold));
        Ok(Started { launch, is_new, undone, held, folder })
    }

    fn launch(&self, code: &Path) -> Result<Launch, Error> {
        let (folder, name) = self.manager.program(code);
        let installed = name.as_ref().and_then(|name| match folder.join(name) {
            file if cfg!(windows) => process::executable(&file),
            file => file.is_file().then_some(file),
        });
        let program = match (installed, name) {
            (Some(file), _) => file,
            (None, Some(name)) if self.request.named_packages().next().is_some() => name.into(),
            _ => return Err(Error::NoProgram(self.request.name())),
        };
        Ok(self.request.direct(program, &folder))
    }

    /// The files that the server has added beside its code, none of them code, and where they are kept.
    pub fn data(&self) -> Result<(Vec<PathBuf>, &Path), Error> {
        if self.folder.exists() {
            let _turn = take_turn(&self.folder)?;
            for installation in Installation::all_in(&self.folder) {
                installation.examine(&self.data)?;
            }
        }
        let mut paths = Vec::from_iter(self.data.list().into_keys());
        paths.sort();
        Ok((paths, self.data.files()))
    }

    /// Puts the [data](Self::data) where the bare command will look for it, and gives that place.
    pub fn hand_back(&self) -> Result<PathBuf, Error> {
        let root = self.manager.install_for_runner()?;
        let _turn = take_turn(&self.folder)?;
        self.data.hand_over(&Site::at(&root)).map(|()| root.clone())
    }

    /// Removes this server's installations of every other pin, unless they are in use.
    pub fn keep_only(&self, pin: &Pin) -> Result<(), Error> {
        if !self.folder.exists() {
            return Ok(());
        }
        prune_folder(&self.folder, &self.data, Some(pin), &mut Pruned::default())
    }
}

impl fmt::Debug for Packages<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packages").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl Started {
    /// The folder that the server, and no other, must be able to write. An image has none.
    pub fn folder(&self) -> Option<PathBuf> {
        self.folder.clone()
    }

    /// Whether its files are still the pinned ones. Ask before each process but the first.
    pub fn is_intact(&self) -> bool {
        self.held.as_ref().is_none_or(|(installation, ..)| installation.is_intact())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let Some((installation, data, _)) = &self.held else { return };
        // A process whose turn it is looks at every installation anyway, and so does the next start.
        if let Some(turn) = installation.folder.parent().and_then(|it| files::gate(it).ok())
            && turn.try_lock().is_ok()
        {
            let _retried_at_the_next_start = installation.examine(data);
        }
    }
}
