//! A publisher's files, and the signer that they make.

use std::path::{Path, PathBuf};
use std::time::Duration;

use toolbound_config::SigningOptions;
use toolbound_declarations::{Bundle, PublisherDocument, ServerUri, SignedAttestation};
use toolbound_deployment::keys;
use toolbound_publisher::{LabelsFile, ManifestSigner};
use toolbound_store::file::DEFAULT_MAX_BYTES;

use crate::Error;

const SMALL_FILE_BYTES: u64 = 16 << 20;

/// What to sign with, and for whom.
#[derive(Clone, Debug)]
pub struct Signing {
    /// The private key's file.
    pub key: PathBuf,
    /// The URI that manifests are bound to.
    pub server: ServerUri,
    /// The publisher's identity.
    pub publisher: String,
    /// The labels file.
    pub labels: Option<PathBuf>,
    /// How long each manifest is valid.
    pub lifetime: Duration,
}

impl Signing {
    /// Reads the publisher document, which may be what says who signs.
    pub fn new(options: SigningOptions) -> Result<Self, String> {
        let SigningOptions { key, server, publisher, document, labels, lifetime } = options;
        let document = document.as_deref().map(read_document).transpose();
        let named = document.map_err(|error| error.to_string())?.and_then(|it| it.publisher);
        if let (Some(given), Some(named)) = (&publisher, &named)
            && given != named
        {
            return Err(format!("--publisher is {given:?}, but --document is that of {named:?}"));
        }
        let publisher = publisher.or(named).filter(|identity| !identity.is_empty());
        Ok(Self {
            key: key.ok_or("--key is missing")?,
            server: server.ok_or("--server is missing")?,
            publisher: publisher.ok_or("say who signs, with --publisher URL or --document FILE")?,
            labels,
            lifetime,
        })
    }

    /// Reads the key and the labels.
    pub fn signer(&self) -> Result<ManifestSigner, Error> {
        let key = keys::read_private_key(&self.key)?;
        let read = |path: &PathBuf| {
            keys::read_file(path, SMALL_FILE_BYTES, |text| {
                LabelsFile::parse(&String::from_utf8_lossy(text))
            })
        };
        let labels = self.labels.as_ref().map(read).transpose()?.unwrap_or_default();
        let signer =
            ManifestSigner::new(key, self.server.clone(), &self.publisher, keys::random()?);
        Ok(signer.with_labels(labels).with_lifetime(self.lifetime))
    }
}

/// Reads a bundle, without verifying it.
pub fn read_bundle(path: &Path) -> Result<Bundle, Error> {
    keys::read_file(path, DEFAULT_MAX_BYTES, Bundle::parse)
}

/// Reads a publisher document, and verifies its key statements.
pub fn read_document(path: &Path) -> Result<PublisherDocument, Error> {
    keys::read_file(path, SMALL_FILE_BYTES, PublisherDocument::parse)
}

/// Reads an attestation, without verifying it.
pub fn read_attestation(path: &Path) -> Result<SignedAttestation, Error> {
    keys::read_file(path, SMALL_FILE_BYTES, SignedAttestation::parse)
}
