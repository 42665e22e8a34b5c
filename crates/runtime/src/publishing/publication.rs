//! What `serve` hands out, kept in step with the files that it came from.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;
use toolbound_config::ServeOptions;
use toolbound_declarations::{PublisherDocument, ServerUri, SignedAttestation};
use toolbound_jcs::Digest;
use toolbound_publisher::{Notice, Source};
use toolbound_store::file::{self, DEFAULT_MAX_BYTES, Edit, Watch};

use super::mirrored::Mirrored;
use super::{Signing, read_attestation, read_bundle, read_document};
use crate::{Console, Error, Options};

/// The files are looked at no more often than this, however many messages pass.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// How long to wait for another process that is storing its manifest.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

/// Where signatures come from.
#[derive(Clone, Debug)]
enum Origin {
    /// A bundle that was signed offline.
    Bundle(PathBuf),
    /// A key.
    Key {
        /// What to sign with.
        signing: Signing,
        /// Holds the last bundle, so that no restart and no second process goes back in time.
        state: PathBuf,
    },
}

/// The files that a [`Publication`] is read from.
#[derive(Clone, Debug)]
pub struct Sources {
    /// The bundle or the key.
    origin: Origin,
    /// The publisher document, whose key statements go out with the manifest.
    document: Option<PathBuf>,
    /// Attestations to go out with the manifest.
    attestations: Vec<PathBuf>,
}

impl Sources {
    /// What `serve`'s options name. A key's state is kept in one file for each publisher and server.
    pub fn new(options: ServeOptions) -> Result<Self, String> {
        let ServeOptions { bundle, signing, state_file, state_dir, attestations } = options;
        let document = signing.document.clone();
        let origin = match (bundle, state_file) {
            (Some(bundle), _) => Origin::Bundle(bundle),
            (None, Some(state)) => Origin::Key { signing: Signing::new(signing)?, state },
            (None, None) => {
                let signing = Signing::new(signing)?;
                let mut options = Options::default();
                options.state_dir = state_dir;
                let folder = options.state_folder();
                let folder = folder.map_err(|error| error.to_string())?.path().join("serve");
                let name = Digest::of(format!("{}\n{}", signing.publisher, signing.server));
                Origin::Key { signing, state: folder.join(format!("{name}.json")) }
            }
        };
        Ok(Self { origin, document, attestations })
    }

    fn state(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Bundle(_) => None,
            Origin::Key { state, .. } => Some(state),
        }
    }

    fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let (first, labels) = match &self.origin {
            Origin::Bundle(bundle) => (bundle, None),
            Origin::Key { signing, .. } => (&signing.key, signing.labels.as_ref()),
        };
        [first].into_iter().chain(labels).chain(&self.document).chain(&self.attestations)
    }

    fn load(&self, console: &dyn Console) -> Result<(Source, Exhibit), Error> {
        let (source, server, publisher, key) = match &self.origin {
            Origin::Bundle(path) => {
                let bundle = read_bundle(path)?;
                let (signed, now) = (bundle.signed(), SystemTime::now());
                let mut keys = signed.offered_keys().clone();
                if let Some(document) = &self.document {
                    keys.extend(read_document(document)?.keys.keys().iter().cloned());
                }
                let source = Source::from_bundle(&bundle, &keys, now)
                    .map_err(|problem| Error::file(path, problem))?;
                let verified = signed.verify(&keys, signed.claimed_server(), now);
                let key =
                    verified.map_err(|problem| Error::file(path, problem))?.signer_key().clone();
                (
                    source,
                    signed.claimed_server().clone(),
                    signed.claimed_publisher().to_owned(),
                    key,
                )
            }
            Origin::Key { signing, state } => {
                let signer = signing.signer()?;
                let key = signer.public_key().clone();
                let source = Source::from_signer(signer);
                catch_up(&source, state)?;
                (source, signing.server.clone(), signing.publisher.clone(), key)
            }
        };
        let (mut shown, key) = (PublisherDocument::new(&publisher, key.clone()), key.thumbprint());
        if let Some(path) = &self.document {
            let document = read_document(path)?;
            if let Some(other) = document.publisher.as_ref().filter(|other| **other != publisher) {
                let problem = format!("it is the document of {other:?}, not of {publisher:?}");
                return Err(Error::file(path, problem));
            }
            source.carry(&document.history).map_err(|problem| Error::file(path, problem))?;
            if document.revokes(key) {
                say(
                    console,
                    format_args!(
                        "the key {key} is revoked, so clients deny everything; sign with another"
                    ),
                );
            }
            shown = document;
        }
        let mut attestations = Vec::new();
        for path in &self.attestations {
            let attestation = read_attestation(path)?;
            // A stale one must not stop the server, nor a reload that brings a revocation.
            match source.attach(attestation.clone()) {
                Ok(()) => attestations.push(attestation),
                Err(why) => say(console, format_args!("leaving out {}: {why}", path.display())),
            }
        }
        Ok((source, Exhibit { server, publisher, document: shown, attestations }))
    }
}

fn catch_up(source: &Source, state: &Path) -> Result<(), Error> {
    if !state.exists() {
        return Ok(());
    }
    let text = file::read_text(state, DEFAULT_MAX_BYTES)?;
    source.catch_up(text.as_str().as_bytes()).map_err(|problem| Error::file(state, problem))
}

fn say(console: &dyn Console, text: impl Display) {
    console.notice("serve", &text);
}

/// What anyone may fetch.
#[derive(Debug)]
pub(super) struct Exhibit {
    pub(super) server: ServerUri,
    pub(super) publisher: String,
    pub(super) document: PublisherDocument,
    pub(super) attestations: Vec<SignedAttestation>,
}

/// One [`Source`] for any number of sessions. Clones share it, across threads too.
#[derive(Clone, Debug)]
pub struct Publication(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    sources: Sources,
    source: Source,
    console: Arc<dyn Console>,
    watches: Mutex<Watches>,
    exhibit: watch::Sender<Arc<Exhibit>>,
    /// Worked out when a call over HTTP first needs it, and again after each change.
    mirrored: Mutex<Option<Arc<Mirrored>>>,
}

#[derive(Debug)]
struct Watches {
    inputs: Vec<Watch>,
    state: Option<Watch>,
    looked: Instant,
}

impl Publication {
    /// Reads the files. From then on an edit takes effect, and a broken edit keeps what was there.
    pub fn open(sources: Sources, console: Arc<dyn Console>) -> Result<Self, Error> {
        let watches = Mutex::new(Watches {
            inputs: sources.inputs().map(Watch::new).collect(),
            state: sources.state().map(Watch::new),
            looked: Instant::now(),
        });
        let (source, exhibit) = sources.load(&*console)?;
        let (exhibit, mirrored) = (watch::Sender::new(Arc::new(exhibit)), Mutex::default());
        Ok(Self(Arc::new(Shared { sources, source, console, watches, exhibit, mirrored })))
    }

    pub(super) fn exhibits(&self) -> watch::Receiver<Arc<Exhibit>> {
        self.0.exhibit.subscribe()
    }

    pub(super) fn mirrored(&self) -> Arc<Mirrored> {
        let mut known = self.0.mirrored.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(known.get_or_insert_with(|| Arc::new(Mirrored::of(&self.0.source))))
    }

    fn forget_mirrored(&self) {
        *self.0.mirrored.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub(super) fn source(&self) -> &Source {
        &self.0.source
    }

    pub(super) fn console(&self) -> &Arc<dyn Console> {
        &self.0.console
    }

    pub(super) fn say(&self, text: impl Display) {
        say(&*self.0.console, text);
    }

    /// Takes in edited files, and what another process has signed.
    pub(super) fn look_for_changes(&self) {
        let Shared { sources, source, console, watches, exhibit, .. } = &*self.0;
        let mut watches = watches.lock().unwrap_or_else(PoisonError::into_inner);
        if watches.looked.elapsed() < LOOK_EVERY {
            return;
        }
        watches.looked = Instant::now();
        if let Some(state) = sources.state()
            && watches.state.as_mut().is_some_and(Watch::changed)
            && let Err(error) = catch_up(source, state).map(|()| self.forget_mirrored())
        {
            self.say(error);
        }
        if watches.inputs.iter_mut().fold(false, |any, watch| watch.changed() | any) {
            let replace = |(next, shown)| {
                source.replace(next).map_err(|why| Error::system("reload", why))?;
                exhibit.send_replace(Arc::new(shown));
                self.forget_mirrored();
                Ok(())
            };
            match sources.load(&**console).and_then(replace) {
                Ok(()) => self.say("reloaded the files"),
                Err(error) => self.say(format_args!("still serving as before: {error}")),
            }
        }
    }

    pub(super) fn hear(&self, notice: &Notice) {
        if matches!(notice, Notice::Signed { .. }) {
            self.forget_mirrored();
        }
        if let (Notice::Signed { .. }, Some(state)) = (notice, self.0.sources.state())
            && let Err(error) = self.store(state)
        {
            self.say(format_args!(
                "{error}; clients may take another process's manifest for a rollback, so name a writable file with --state-file"
            ));
        }
        // The first version of each declaration is no news, and there may be thousands.
        if !matches!(notice, Notice::Versioned { version: 1, .. }) {
            self.say(notice);
        }
    }

    fn store(&self, state: &Path) -> Result<(), Error> {
        let edit = Edit::begin_within(state, STORE_PATIENCE)?;
        let Some(json) = self.0.source.bundle_json() else { return Ok(()) };
        let issued_at = |json: &str| {
            let time = toolbound_wire::edit::get_text(json, &["manifest", "issuedAt"])?;
            toolbound_declarations::rfc3339::parse(&time)
        };
        let stored = edit.read_text(DEFAULT_MAX_BYTES)?;
        if stored.and_then(|stored| issued_at(stored.as_str())) <= issued_at(&json) {
            edit.commit(json)?;
        }
        Ok(())
    }
}
