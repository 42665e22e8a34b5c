use toolbound_declarations::{
    Error as Refusal, KeyHistory, SignedAttestation, VerifiedAttestation, VerifiedManifest,
};
use toolbound_jose::{KeySet, PublicKey};

use crate::{Anchor, Facts, Offer};

/// What came of an attestation in a trusted verifier's name. Those of others are ignored.
#[derive(Clone, Debug)]
pub struct AttestationCheck {
    /// The verifier's identity, as the operator configured it.
    pub verifier: String,
    /// The attestation, or why it does not count. The error may quote the server.
    pub result: Result<VerifiedAttestation, Refusal>,
}

pub(crate) fn check_all(
    manifest: &VerifiedManifest,
    offer: &Offer,
    facts: &Facts<'_>,
) -> Vec<AttestationCheck> {
    let check = |attestation: &SignedAttestation| {
        let verifiers = &facts.settings.verifiers;
        let (verifier, anchor) = verifiers.get_key_value(attestation.claimed_verifier()?)?;
        let keys = trusted_keys(verifier, anchor, offer, facts);
        let result = attestation.verify(manifest, &keys, facts.now);
        Some(AttestationCheck { verifier: verifier.clone(), result })
    };
    let carried = manifest.signed().attestations();
    let fetched = offer.attestations.iter().filter(|attestation| !carried.contains(attestation));
    carried.iter().chain(fetched).filter_map(check).collect()
}

fn trusted_keys(verifier: &str, anchor: &Anchor, offer: &Offer, facts: &Facts<'_>) -> KeySet {
    let is_pinned = !anchor.pins.is_empty();
    let mut keys: Vec<&PublicKey> = anchor.keys.keys().iter().collect();
    let mut history = KeyHistory::default();
    for found in offer.discovered.iter().filter(|found| found.identity == verifier) {
        history.merge(&found.document.history);
        if is_pinned || found.is_from_own_origin() {
            keys.extend(found.document.keys.keys());
        }
    }
    keys.retain(|key| !is_pinned || anchor.pins.contains(&key.thumbprint()));

    let trusted: Vec<_> = keys.iter().map(|key| key.thumbprint()).collect();
    let mut revoked = history.revoked_keys(verifier, &trusted, &[]);
    revoked.extend(&facts.restrictions.revoked_keys);
    keys.into_iter().filter(|key| !revoked.contains(&key.thumbprint())).cloned().collect()
}
