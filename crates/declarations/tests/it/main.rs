//! Signing and verifying, through the public API. The conformance vectors hold the table of verdicts.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "tests")]

mod attestations;
mod fixtures;
mod key_life;
mod listings;
mod manifests;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolbound_declarations::{Bundle, Issue, Listing, ManifestDraft, ServerUri, VerifiedManifest};
use toolbound_jose::{Algorithm, KeySet, PrivateKey};

const PUBLISHER: &str = "https://example.com/publisher.json";
const HOUR: Duration = Duration::from_secs(3600);

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_random(Algorithm::EdDsa, &[seed; 32]).unwrap()
}

fn keys(key: &PrivateKey) -> KeySet {
    KeySet::from_iter([key.public().clone()])
}

fn server() -> ServerUri {
    "urn:example:notes".parse().unwrap()
}

fn issue() -> Issue {
    Issue { at: now(), lifetime: HOUR, nonce: [3; 16] }
}

fn draft() -> ManifestDraft {
    ManifestDraft::new(server(), PUBLISHER, "2025-11-25", issue())
}

fn listing(json: &str) -> Listing {
    Listing::parse(json.as_bytes()).unwrap()
}

fn stamped(listing: &Listing) -> Listing {
    let mut stamped = Listing::new();
    for kind in listing.kinds() {
        stamped.replace(kind, listing.of(kind).iter().map(|d| d.stamped("1").unwrap()));
    }
    stamped
}

fn sample(key: &PrivateKey) -> Bundle {
    let json = r#"{"tools":[{"name":"a","description":"One."},{"name":"b"}],"instructions":"Hello.",
        "resourceTemplates":[{"name":"t","uriTemplate":"n://{x}"}]}"#;
    draft().sign(stamped(&listing(json)), key).unwrap()
}

fn verified(key: &PrivateKey) -> VerifiedManifest {
    sample(key).verify(&keys(key), &server(), now()).unwrap()
}
