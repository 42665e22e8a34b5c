//! A guard's stored state, and servers to show it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use toolbound_declarations::{
    Issue, Kind, Limits, Listing, ManifestDraft, PublisherDocument, SignedManifest,
};
use toolbound_jose::{Algorithm, KeySet, PrivateKey};
use toolbound_regate::{
    Anchor, Discovered, Facts, Offer, Restrictions, Review, ServerLock, Signing, TrustSettings,
    Unsigned, review,
};

pub(crate) const SERVER: &str = "urn:example:notes";
pub(crate) const PUBLISHER: &str = "https://publisher.example/publisher.json";

pub(crate) fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds)
}

pub(crate) fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_random(Algorithm::EdDsa, &[seed; 32]).unwrap().with_kid(format!("key-{seed}"))
}

pub(crate) fn listing(value: &Value) -> Listing {
    Listing::parse(value.to_string().as_bytes()).unwrap()
}

pub(crate) fn unsigned(value: &Value) -> Offer {
    Offer::unsigned(listing(value))
}

/// `find`, which policy allows, and `purge`, which it does not.
pub(crate) fn notes() -> Value {
    json!({"tools": [
        {"name": "find", "description": "Finds.", "trust": {
            "effect": "read-only", "egress": "none", "dataSensitivity": "internal",
            "capabilities": {"filesystem": {"read": ["/notes"]}},
        }},
        {"name": "purge", "description": "Purges.", "trust": {
            "effect": "destructive", "egress": "none", "dataSensitivity": "internal",
            "capabilities": {"filesystem": {"write": ["/notes"]}},
        }},
    ]})
}

pub(crate) fn edited(mut value: Value, pointer: &str, to: Value) -> Value {
    let (parent, member) = pointer.rsplit_once('/').unwrap();
    value.pointer_mut(parent).unwrap().as_object_mut().unwrap().insert(member.into(), to);
    value
}

pub(crate) fn stamped(listing: &Listing) -> Listing {
    let mut stamped = Listing::new();
    for kind in listing.kinds() {
        let all = listing.of(kind).iter().map(|d| d.stamped(d.version().unwrap_or("5")).unwrap());
        stamped.replace(kind, all);
    }
    stamped
}

pub(crate) fn draft(issued: u64) -> ManifestDraft {
    ManifestDraft::new(
        SERVER.parse().unwrap(),
        PUBLISHER,
        "2025-11-25",
        Issue { at: at(issued), lifetime: Duration::from_secs(3600), nonce: [1; 16] },
    )
}

/// A signed offer that carries its own key, as on stdio.
pub(crate) fn sign(draft: &ManifestDraft, listing: &Listing, key: &PrivateKey) -> Offer {
    let bundle = draft.sign(stamped(listing), key).unwrap();
    let manifest = bundle.signed().clone().with_keys(&KeySet::from_iter([key.public().clone()]));
    Offer::new(bundle.listing().clone(), Signing::Manifest(manifest))
}

pub(crate) fn signed(value: &Value, key: &PrivateKey, issued: u64) -> Offer {
    sign(&draft(issued), &listing(value), key)
}

pub(crate) fn manifest(offer: &Offer) -> Option<&SignedManifest> {
    match &offer.signing {
        Signing::Manifest(manifest) => Some(manifest),
        _ => None,
    }
}

pub(crate) fn fetched(mut offer: Offer, source: &str, document: &PublisherDocument) -> Offer {
    let (identity, document) = (document.publisher.clone().unwrap(), document.clone());
    offer.discovered.push(Discovered { identity, source: source.into(), document });
    offer
}

pub(crate) fn pins(keys: &[&PrivateKey]) -> Anchor {
    Anchor::from_pins(keys.iter().map(|key| key.public().thumbprint()))
}

/// Each entry's code, or `exposed`.
pub(crate) fn codes(review: &Review) -> Vec<&'static str> {
    review.entries().iter().map(|entry| entry.withheld().map_or("exposed", |w| w.code())).collect()
}

/// The lock, the baseline and each offer go through their stored form at every step.
#[derive(Clone)]
pub(crate) struct Guard {
    pub(crate) settings: TrustSettings,
    pub(crate) lock: ServerLock,
    pub(crate) baseline: ServerLock,
    pub(crate) restrictions: Restrictions,
    pub(crate) now: SystemTime,
}

impl Guard {
    pub(crate) fn new() -> Self {
        let mut settings = TrustSettings::default();
        settings.server = SERVER.parse().ok();
        let (lock, baseline, restrictions) = Default::default();
        Self { settings, lock, baseline, restrictions, now: at(100) }
    }

    pub(crate) fn trusting(anchor: Anchor) -> Self {
        let mut guard = Self::new();
        guard.settings.publishers.insert(PUBLISHER.into(), anchor);
        guard
    }

    pub(crate) fn review(&mut self, offer: &Offer) -> Review {
        let offer = Offer::parse(offer.to_json().as_bytes(), &Limits::default()).unwrap();
        let Self { settings, lock, baseline, restrictions, now } = &*self;
        let mut facts = Facts::new(settings, lock, *now);
        (facts.baseline, facts.restrictions) = (baseline, restrictions);
        let review = review(&offer, &facts);
        if let Some(baseline) = review.new_baseline() {
            self.baseline = stored(baseline);
        }
        review
    }

    pub(crate) fn sees(&mut self, offer: &Offer) -> Vec<&'static str> {
        codes(&self.review(offer))
    }

    /// Consents to all that can be consented to.
    pub(crate) fn approve(&mut self, offer: &Offer) -> &mut Self {
        let review = self.review(offer);
        self.lock.record(review.entries().iter().flat_map(|e| e.consent(Unsigned::Allow)));
        self.lock.drop_withdrawn(&review);
        self.lock = stored(&self.lock);
        self
    }

    pub(crate) fn approve_only(&mut self, offer: &Offer, tool: &str) -> &mut Self {
        let review = self.review(offer);
        self.lock.record([review.get(Kind::Tool, tool).unwrap().consent(Unsigned::Allow).unwrap()]);
        self.lock = stored(&self.lock);
        self
    }
}

fn stored(record: &ServerLock) -> ServerLock {
    let read = ServerLock::parse(record.to_json().unwrap().as_bytes()).unwrap();
    assert_eq!(read, *record);
    read
}
