//! Parsing and verifying a signed listing, beside its floor: one JSON scan, SHA-256 and one signature.
#![allow(clippy::unwrap_used, missing_docs, reason = "a benchmark fails by panicking")]

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use criterion::{Criterion, criterion_group, criterion_main};
use serde::de::IgnoredAny;
use toolbound_declarations::{Bundle, Issue, Listing, ManifestDraft};
use toolbound_jcs::Digest;
use toolbound_jose::{Algorithm, KeySet, PrivateKey, Typ};

fn verify(criterion: &mut Criterion) {
    let path =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures/catalogues/notion.json");
    let listing = Listing::parse(&std::fs::read(path).unwrap()).unwrap();
    let listing: Listing = listing.iter().map(|tool| tool.stamped("1").unwrap()).collect();
    let now = SystemTime::now();
    let draft = ManifestDraft::new(
        "urn:example:bench".parse().unwrap(),
        "https://example.com/publisher.json",
        "2025-11-25",
        Issue { at: now, lifetime: Duration::from_secs(3600), nonce: [0; 16] },
    );
    for algorithm in [Algorithm::Es256, Algorithm::EdDsa] {
        let key = PrivateKey::from_random(algorithm, &[1; 32]).unwrap();
        let keys = KeySet::from_iter([key.public().clone()]);
        let file = draft.sign(listing.clone(), &key).unwrap().to_json().into_bytes();
        let jws = key.sign_detached(Typ::NONE, Digest::of(&file).as_bytes());

        let mut group = criterion.benchmark_group(format!("signed-listing/{algorithm}"));
        group.bench_function("floor", |b| {
            b.iter(|| {
                serde_json::from_slice::<IgnoredAny>(black_box(&file)).unwrap();
                keys.verify_detached(Typ::NONE, &jws, Digest::of(black_box(&file)).as_bytes())
                    .unwrap();
            });
        });
        group.bench_function("toolbound", |b| {
            b.iter(|| {
                Bundle::parse(black_box(&file)).unwrap().verify(&keys, &draft.server, now).unwrap()
            });
        });
        group.finish();
    }
}

criterion_group!(benches, verify);
criterion_main!(benches);
