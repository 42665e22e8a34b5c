use std::time::Duration;

use toolbound_jose::KeySet;

/// Bounds on what a server can make a verifier do. Start from `Limits::default()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Entries in a manifest, or declarations in a listing: 20,000.
    pub declarations: usize,
    /// Usable keys in a `jwks` member or a publisher document: 128.
    pub keys: usize,
    /// Endorsements, and separately revocations, in one document: 32.
    pub key_statements: usize,
    /// Endorsements between a trusted key and the signer: 8.
    pub endorsement_chain: usize,
    /// Attestations beside one manifest: 16.
    pub attestations: usize,
    /// How far the issuer's clock and ours may differ: 60 s.
    pub clock_skew: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            declarations: 20_000,
            keys: KeySet::DEFAULT_MAX_KEYS,
            key_statements: 32,
            endorsement_chain: 8,
            attestations: 16,
            clock_skew: Duration::from_secs(60),
        }
    }
}
