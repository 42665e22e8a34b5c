//! Keys, JWS, manifests, attestations, locks, offers, seals, delegations and their terms.
//!
//! The first field's first byte picks the format. Each function names the other fields.
#![no_main]

mod terms;

use std::sync::LazyLock;

use toolbound_declarations::{
    Bundle, Limits, ListChanged, Listing, PublisherDocument, ServerUri, SignedAttestation, rfc3339,
};
use toolbound_fuzz::{fields, now, text};
use toolbound_jcs::{Digest, Document};
use toolbound_jose::{Algorithm, KeySet, PrivateKey, PublicKey, Thumbprint, Typ};
use toolbound_regate::{Facts, Lock, Offer, ServerLock, Signing, TrustSettings, Unsigned, review};
use toolbound_seals::{Delegation, RevocationId, Verifier};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [format, rest] = fields(input);
    match format.first() {
        Some(b'j') => jws(fields(rest)),
        Some(b'b') => bundle(fields(rest)),
        Some(b'o') => offers(fields(rest)),
        Some(b's') => seals(fields(rest)),
        Some(b't') => terms::delegated(fields(rest)),
        Some(b'a') => terms::stored(rest),
        _ => file(rest),
    }
});

fn jws([keys, jws, payload]: [&[u8]; 3]) {
    static STRANGER: LazyLock<PrivateKey> =
        LazyLock::new(|| PrivateKey::from_random(Algorithm::EdDsa, &[0xf5; 32]).unwrap());
    let jws = text(jws);
    assert!(STRANGER.public().verify_detached(Typ::NONE, jws, payload).is_err(), "a forgery");
    let Ok(keys) = KeySet::parse(keys) else { return };
    for typ in [Typ::NONE, Typ::new("example+jws")] {
        let _ = keys.verify_compact(typ, jws);
        if let Ok(verified) = keys.verify_detached(typ, jws, payload) {
            assert!(keys.keys().contains(verified.signer()));
            assert!(keys.verify_detached(typ, jws, &[payload, b" "].concat()).is_err());
        }
    }
}

fn bundle([server, time, keys, verifiers, attestation, bundle]: [&[u8]; 6]) {
    let (Ok(server), Some(time)) = (text(server).parse::<ServerUri>(), rfc3339::parse(text(time)))
    else {
        return;
    };
    assert_eq!(server.as_str().parse::<ServerUri>().unwrap(), server, "canonical once is enough");
    assert!(rfc3339::parse(&rfc3339::format(time)).is_some());
    let (Ok(keys), Ok(bundle)) = (KeySet::parse(keys), Bundle::parse(bundle)) else { return };
    let saved = Bundle::parse(bundle.to_json().as_bytes()).expect("a saved bundle");
    assert_eq!(saved.signed().digest(), bundle.signed().digest());
    assert_eq!(hashes(saved.listing()), hashes(bundle.listing()));

    let Ok(manifest) = bundle.signed().verify(&keys, &server, time) else { return };
    assert!(keys.get(manifest.signer()).is_some() && *manifest.server() == server);
    let _ = (manifest.check_exact(bundle.listing()), manifest.standing(&[], &[]));
    if let (Ok(keys), Ok(attestation)) =
        (KeySet::parse(verifiers), SignedAttestation::parse(attestation))
        && let Ok(attestation) = attestation.verify(&manifest, &keys, time)
    {
        assert_eq!(attestation.manifest_digest(), manifest.digest());
        assert_ne!(attestation.signer(), manifest.signer());
    }
}

/// The first offer is approved and the lock is saved. The second is reviewed against that.
fn offers([time, approved, later]: [&[u8]; 3]) {
    let offer = |json: &[u8]| {
        let (document, limits) = (Document::parse(json).ok()?, Limits::default());
        let signing = match document.root().get("manifest") {
            Some(_) => Signing::from_result(document.root(), &limits),
            None => Signing::NotOffered,
        };
        let offer = Offer::new(Listing::from_node(document.root(), &limits).ok()?, signing);
        Some(Offer::parse(offer.to_json().as_bytes(), &limits).expect("a saved offer"))
    };
    let (Some(time), Some(approved)) = (rfc3339::parse(text(time)), offer(approved)) else {
        return;
    };
    let mut settings = TrustSettings::default();
    settings.server = "https://mcp.example.com/mcp".parse().ok();

    let mut lock = ServerLock::default();
    let first = review(&approved, &Facts::new(&settings, &lock, time));
    assert!(first.entries().iter().all(|entry| entry.exposed().is_none()), "before any consent");
    lock.record(first.pending().flat_map(|entry| entry.consent(Unsigned::Allow)));
    let Ok(saved) = lock.to_json() else { return };
    assert_eq!(ServerLock::parse(saved.as_bytes()).expect("a saved lock"), lock);

    let Some(later) = offer(later) else { return };
    for entry in review(&later, &Facts::new(&settings, &lock, time)).entries() {
        let Some(shown) = entry.exposed() else { continue };
        let approval = lock.get(entry.kind(), entry.key()).expect("only the approved is shown");
        let description = |json: &str| {
            let document = Document::parse(json.as_bytes()).unwrap();
            document.root().get("description").map(|text| text.canonical().unwrap())
        };
        assert_eq!(description(shown.as_json()), description(approval.declaration().raw()));
    }
}

fn seals([root, tool, arguments, provenance, seals]: [&[u8]; 5]) {
    let Ok(root) = text(root).parse::<Thumbprint>() else { return };
    let documents = [provenance, seals, arguments].map(|json| Document::parse(json).ok());
    let [provenance, seals, arguments] =
        documents.each_ref().map(|document| document.as_ref().map(Document::root));
    let verifier = Verifier::new([root], "urn:example:fs");
    let verify = |tool: &str| {
        let pending = verifier.verify(provenance, seals, tool, arguments, now());
        pending.map(|call| call.call_digest()).map_err(|error| error.to_string())
    };
    let first = verify(text(tool));
    assert_eq!(verify(text(tool)), first, "nothing depends on the memo");
    assert!(first.is_err() || verify(&format!("{}x", text(tool))).is_err());
}

/// Whatever a file is read as, it reads the same once saved.
fn file(json: &[u8]) {
    let _ = text(json).parse::<RevocationId>();
    let Ok(document) = Document::parse(json) else { return };
    let limits = Limits::default();
    if let Ok(key) = PublicKey::from_jwk(json) {
        assert_eq!(PublicKey::from_jwk(key.to_jwk().as_bytes()).unwrap(), key);
    }
    if let Ok(key) = PrivateKey::from_jwk(json) {
        assert_eq!(PrivateKey::from_jwk(key.to_jwk().as_bytes()).unwrap().public(), key.public());
    }
    if let Ok(publisher) = PublisherDocument::parse(json) {
        let saved = publisher.to_json();
        assert_eq!(PublisherDocument::parse(saved.as_bytes()).unwrap().to_json(), saved);
    }
    if let Ok(Ok((saved, lock))) = Lock::parse(json).map(|lock| lock.to_json().map(|s| (s, lock))) {
        assert!(Lock::parse(saved.as_bytes()).expect("a saved lock").servers().eq(lock.servers()));
    }
    if let Ok(offer) = Offer::parse(json, &limits) {
        let saved = Offer::parse(offer.to_json().as_bytes(), &limits).expect("a saved offer");
        assert_eq!(hashes(&saved.listing), hashes(&offer.listing));
    }
    if let Ok(delegation) = Delegation::parse(json) {
        assert_eq!(
            Delegation::parse(delegation.to_json().as_bytes()).unwrap().id(),
            delegation.id()
        );
    }
    let _ = ListChanged::from_node(document.root(), &limits);
}

/// Saving a declaration may change its layout, and nothing else.
fn hashes(listing: &Listing) -> Vec<Digest> {
    listing.iter().map(|declaration| declaration.content_hash()).collect()
}
