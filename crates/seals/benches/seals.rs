//! Sealing and verifying from wire bytes, beside the one Ed25519 check that is their floor.
#![expect(clippy::unwrap_used, missing_docs, reason = "a benchmark, with criterion's macros")]

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use toolbound_jcs::Document;
use toolbound_jose::{Algorithm, PrivateKey, Typ};
use toolbound_seals::{
    Call, Delegation, Grant, Limits, Replay, RevocationCheck, Sealed, Sealer, VerifiedCall,
    Verifier,
};

const SERVER: &str = "urn:example:forge";
const TOOL: &str = "create_issue";
const ARGUMENTS: &str = r#"{"repo":"acme/app","title":"Fix the build"}"#;
const BOUND: &str = r#"[{"tool":"create_issue","args":{"repo":{"in":["acme/app","acme/docs"]}}},{"tool":"read_file","args":{"path":{"prefix":"/srv/acme/"}}}]"#;

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_random(Algorithm::EdDsa, &[seed; 32]).unwrap()
}

/// The last holder of a chain that has `hops` hops with its own.
fn sealer(hops: u8) -> Sealer {
    if hops == 1 {
        return Sealer::new(key(1)).unwrap();
    }
    let grant = Grant::new("agent", BOUND)
        .with_servers([SERVER])
        .with_expiry(now() + Duration::from_secs(60));
    let mut held = Delegation::issue(&key(1), &grant, key(2).public(), now()).unwrap();
    for holder in 2..hops {
        let signer = held.with_key(key(holder)).unwrap();
        held = signer.delegate(&grant, key(holder + 1).public(), now()).unwrap();
    }
    Sealer::from_delegation(&held.with_key(key(hops)).unwrap()).unwrap()
}

fn seal(sealer: &Sealer, hop: &str) -> Sealed {
    let arguments = Document::parse(ARGUMENTS.as_bytes()).unwrap();
    sealer.seal(Call::new(SERVER, TOOL, Some(arguments.root())), hop, now(), [7; 16]).unwrap()
}

fn verify(verifier: &Verifier, sealed: &Sealed) -> VerifiedCall {
    let documents = [sealed.provenance(), sealed.seals(), ARGUMENTS]
        .map(|text| Document::parse(text.as_bytes()).unwrap());
    let [provenance, seals, arguments] = documents.each_ref().map(|document| Some(document.root()));
    let pending = verifier.verify(provenance, seals, TOOL, arguments, now()).unwrap();
    std::hint::black_box(pending.replay_id());
    pending.confirm(RevocationCheck::NoneRevoked, Replay::FirstUse).unwrap()
}

fn seals(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("seals");
    let (signer, typ) = (key(1), Typ::new("floor"));
    let jws = signer.sign_detached(typ, b"floor");
    group.bench_function("one-signature-check", |bencher| {
        bencher.iter(|| signer.public().verify_detached(typ, &jws, b"floor").unwrap());
    });

    let hop = format!(r#"{{"component":"worker","bound":{BOUND}}}"#);
    let mut no_memo = Limits::default();
    no_memo.memo_links = 0;
    for hops in [1, 3, 8, 64] {
        let sealer = sealer(hops);
        group.bench_function(BenchmarkId::new("seal", hops), |bencher| {
            bencher.iter(|| seal(&sealer, &hop));
        });
        let sealed = seal(&sealer, &hop);
        for (name, limits) in [("verify-cold", no_memo), ("verify-known", Limits::default())] {
            let verifier =
                Verifier::new([signer.public().thumbprint()], SERVER).with_limits(limits);
            group.bench_function(BenchmarkId::new(name, hops), |bencher| {
                bencher.iter(|| verify(&verifier, &sealed));
            });
        }
    }
}

criterion_group!(benches, seals);
criterion_main!(benches);
