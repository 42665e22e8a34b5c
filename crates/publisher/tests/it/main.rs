//! Labels, signing and serving, through the public API.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "tests")]

mod fixtures;
mod interop;
mod labels;
mod relay;
mod rig;
mod serve_bundle;
mod serve_key;
mod signing;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;
use toolbound_declarations::{Coverage, Listing, ServerUri, SignedManifest, VerifiedManifest};
use toolbound_jose::{Algorithm, KeySet, PrivateKey};
use toolbound_publisher::{LabelsFile, ManifestSigner, Notice};

const PUBLISHER: &str = "https://example.com/publisher.json";
const HOUR: Duration = Duration::from_secs(3600);

fn start() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_random(Algorithm::EdDsa, &[seed; 32]).unwrap()
}

fn keys(seed: u8) -> KeySet {
    KeySet::from_iter([key(seed).public().clone()])
}

fn server() -> ServerUri {
    "urn:example:notes".parse().unwrap()
}

fn signer() -> ManifestSigner {
    let labels = LabelsFile::parse("[tools.read]\neffect = 'read-only'").unwrap();
    ManifestSigner::new(key(1), server(), PUBLISHER, [5; 32])
        .with_labels(labels)
        .with_lifetime(HOUR)
}

fn listing(json: &Value) -> Listing {
    Listing::parse(json.to_string().as_bytes()).unwrap()
}

fn codes(notices: &[Notice]) -> Vec<&'static str> {
    notices.iter().map(Notice::code).collect()
}

/// Verifies a `declarations/manifest` result as a client would, and each list result against it.
#[track_caller]
fn verify(manifest: &Value, lists: &[&Value], now: SystemTime) -> VerifiedManifest {
    let signed = SignedManifest::parse(manifest.to_string().as_bytes()).unwrap();
    assert_eq!(*signed.offered_keys(), keys(1));
    let manifest = signed.verify(&keys(1), &server(), now).unwrap();
    for list in lists {
        for (declaration, coverage) in manifest.check_listing(&listing(list)) {
            assert_eq!(coverage, Coverage::Signed, "{declaration:?}");
        }
    }
    manifest
}
