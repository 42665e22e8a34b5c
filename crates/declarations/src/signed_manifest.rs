use std::{sync::Arc, time::SystemTime};

use toolbound_jcs::{Digest, Field, Node};
use toolbound_jose::KeySet;

use crate::{
    Error, KeyHistory, Limits, ServerUri, SignedAttestation, manifest::Manifest, values,
    writer::ObjectWriter,
};

/// The result of `declarations/manifest`: well formed, and not yet verified.
///
/// Keys, key statements and attestations travel beside the signature and are not covered by it.
#[derive(Clone, Debug)]
pub struct SignedManifest {
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) limits: Limits,
    pub(crate) signature: String,
    offered_keys: KeySet,
    history: KeyHistory,
    attestations: Vec<SignedAttestation>,
}

impl SignedManifest {
    /// Reads a `declarations/manifest` result. Key statements are verified here, as they carry their keys.
    ///
    /// # Errors
    /// If a member is missing or malformed, a key statement does not verify, or a limit is passed.
    pub fn from_node(result: Node<'_>, limits: &Limits) -> Result<Self, Error> {
        let members = values::version_1(Field::new(result))?;
        let manifest = Manifest::read(members.member("manifest")?.as_object()?.node(), limits);
        let jwks = result.get("jwks").map(|jwks| values::key_set(jwks, "jwks", limits.keys));
        Ok(Self {
            manifest: Arc::new(manifest.map_err(|error| error.within("manifest"))?),
            limits: *limits,
            signature: values::filled(members, "signature")?,
            offered_keys: jwks.transpose()?.unwrap_or_default(),
            history: KeyHistory::from_node(result, limits)?,
            attestations: values::each(
                result,
                "attestations",
                limits.attestations,
                SignedAttestation::from_node,
            )?,
        })
    }

    /// As [`from_node`](Self::from_node), from JSON text and with the default limits.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        values::parse(json, Self::from_node)
    }

    /// The publisher that it names: where to look for keys, and no more than a claim.
    pub fn claimed_publisher(&self) -> &str {
        &self.manifest.publisher
    }

    /// The server that it names.
    pub fn claimed_server(&self) -> &ServerUri {
        &self.manifest.server
    }

    /// Its `issuedAt`.
    pub fn claimed_issued_at(&self) -> SystemTime {
        self.manifest.validity.issued_at
    }

    /// Its `expiresAt`.
    pub fn claimed_expires_at(&self) -> SystemTime {
        self.manifest.validity.expires_at
    }

    /// The digest of the canonical manifest, which is what an attestation binds.
    pub fn digest(&self) -> Digest {
        self.manifest.digest
    }

    /// The keys of the `jwks` member. The server chose them, so they count only if otherwise trusted.
    pub fn offered_keys(&self) -> &KeySet {
        &self.offered_keys
    }

    /// The endorsements and revocations that came with it.
    pub fn history(&self) -> &KeyHistory {
        &self.history
    }

    /// The attestations that came with it, unverified.
    pub fn attestations(&self) -> &[SignedAttestation] {
        &self.attestations
    }

    /// Adds keys to the `jwks` member.
    #[must_use]
    pub fn with_keys(mut self, keys: &KeySet) -> Self {
        self.offered_keys.extend(keys.keys().iter().cloned());
        self
    }

    /// Adds key statements, such as those of a publisher document.
    #[must_use]
    pub fn with_history(mut self, history: &KeyHistory) -> Self {
        self.history.merge(history);
        self
    }

    /// Adds an attestation, unless it is already there.
    #[must_use]
    pub fn with_attestation(mut self, attestation: SignedAttestation) -> Self {
        if !self.attestations.contains(&attestation) {
            self.attestations.push(attestation);
        }
        self
    }

    /// The `declarations/manifest` result, on one line.
    pub fn to_json(&self) -> String {
        self.members().one_line()
    }

    pub(crate) fn members(&self) -> ObjectWriter {
        let mut out = ObjectWriter::default();
        out.raw("manifest", &self.manifest.canonical).text("signature", &self.signature);
        if !self.offered_keys.is_empty() {
            out.raw("jwks", &self.offered_keys.to_json());
        }
        self.history.write(&mut out);
        out.any(
            "attestations",
            &Vec::from_iter(self.attestations.iter().map(SignedAttestation::to_json)),
        );
        out
    }
}
