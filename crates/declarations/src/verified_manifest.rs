use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::SystemTime,
};

use toolbound_jcs::Digest;
use toolbound_jose::{KeySet, PublicKey, Thumbprint, Typ};

use crate::{
    Declaration, Error, KeyStanding, Kind, Listing, ServerUri, SignedManifest,
    error::excerpt,
    manifest::{Manifest, bad_stamp, duplicate, has_unique_names},
};

/// What a verified manifest says of one declaration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Coverage {
    /// It is exactly what the publisher signed.
    Signed,
    /// The manifest is silent on this whole kind, which can only be templates or instructions.
    Unsigned,
    /// The manifest covers its kind, and it is not what was signed. No approval should override this.
    Denied(Error),
}

/// A manifest whose signature, audience and time were checked. Cheap to clone.
///
/// Only [`SignedManifest::verify`] and [`Bundle::verify`](crate::Bundle::verify) make one.
#[derive(Clone, Debug)]
pub struct VerifiedManifest(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    signed: SignedManifest,
    signer: PublicKey,
    given_keys: Vec<Thumbprint>,
}

impl SignedManifest {
    /// Checks the signature against `keys`, then revocation, the audience and the time.
    ///
    /// Success names the signer and does not mean that it is trusted, least of all when `keys` are
    /// the [offered](Self::offered_keys) ones: ask [`VerifiedManifest::standing`] next.
    /// Pass the publisher's keys alone, because none of `keys` may attest this manifest.
    ///
    /// # Errors
    /// If none of `keys` signed it, the signer is revoked, it names another server, or `now` is
    /// outside its time.
    pub fn verify(
        &self,
        keys: &KeySet,
        server: &ServerUri,
        now: SystemTime,
    ) -> Result<VerifiedManifest, Error> {
        let manifest = &*self.manifest;
        let proof = keys
            .verify_detached(Typ::NONE, &self.signature, manifest.canonical.as_bytes())
            .map_err(Error::Signature)?;
        let signer = proof.signer().thumbprint();
        let given: Vec<Thumbprint> = keys.keys().iter().map(|key| key.thumbprint()).collect();
        if self.history().standing(&manifest.publisher, signer, &given, &[]) == KeyStanding::Revoked
        {
            return Err(Error::KeyRevoked { key: signer });
        }
        if manifest.server != *server {
            let found = excerpt(manifest.server.as_str());
            return Err(Error::WrongServer { expected: server.to_string(), found });
        }
        let inner =
            Inner { signed: self.clone(), signer: proof.signer().clone(), given_keys: given };
        let verified = VerifiedManifest(Arc::new(inner));
        verified.check_time(now)?;
        Ok(verified)
    }
}

impl VerifiedManifest {
    pub(crate) fn manifest(&self) -> &Manifest {
        &self.0.signed.manifest
    }

    /// The identity of the key that signed it.
    pub fn signer(&self) -> Thumbprint {
        self.0.signer.thumbprint()
    }

    /// The key that signed it.
    pub fn signer_key(&self) -> &PublicKey {
        &self.0.signer
    }

    /// The publisher that the signer says it is.
    pub fn publisher(&self) -> &str {
        &self.manifest().publisher
    }

    /// The server that it is bound to.
    pub fn server(&self) -> &ServerUri {
        &self.manifest().server
    }

    /// The MCP revision that it names.
    pub fn spec_version(&self) -> Option<&str> {
        self.manifest().spec_version.as_deref()
    }

    /// When it was signed. One older than the last seen is a rollback.
    pub fn issued_at(&self) -> SystemTime {
        self.manifest().validity.issued_at
    }

    /// When it expires, before any allowance for clock skew.
    pub fn expires_at(&self) -> SystemTime {
        self.manifest().validity.expires_at
    }

    /// The digest of the canonical manifest, which is what an attestation binds.
    pub fn digest(&self) -> Digest {
        self.manifest().digest
    }

    /// The result that it came from, with the keys, statements and attestations beside it.
    pub fn signed(&self) -> &SignedManifest {
        &self.0.signed
    }

    /// Whether it speaks for this kind at all.
    pub fn covers(&self, kind: Kind) -> bool {
        self.manifest().entries.contains_key(&kind)
    }

    /// The names of its entries of one kind, sorted.
    pub fn names(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.manifest().entries.get(&kind).into_iter().flatten().map(|entry| entry.name.as_str())
    }

    /// Checks the time again. Whoever keeps a manifest must, before each use.
    ///
    /// # Errors
    /// If `now` is outside its time by more than [`Limits::clock_skew`](crate::Limits::clock_skew).
    pub fn check_time(&self, now: SystemTime) -> Result<(), Error> {
        let skew = self.0.signed.limits.clock_skew;
        self.manifest().validity.check(now, skew, Error::NotYetValid, Error::Expired)
    }

    /// How the signer stands with the keys that you trust and those that you know to be revoked.
    pub fn standing(&self, trusted: &[Thumbprint], revoked: &[Thumbprint]) -> KeyStanding {
        self.0.signed.history().standing(self.publisher(), self.signer(), trusted, revoked)
    }

    /// Checks one declaration. [`check_listing`](Self::check_listing) also catches a repeated name.
    pub fn check(&self, declaration: &Declaration) -> Coverage {
        let (kind, hash) = (declaration.kind(), declaration.content_hash());
        let Some(entries) = self.manifest().named(kind, declaration.name()) else {
            return Coverage::Unsigned;
        };
        let key = || excerpt(declaration.key());
        let found = entries.binary_search_by(|entry| entry.hash.cmp(&hash));
        Coverage::Denied(match found.ok().and_then(|at| entries.get(at)) {
            _ if entries.is_empty() => Error::NotInManifest(kind, key()),
            _ if entries.len() > 1 && has_unique_names(kind) => duplicate(declaration),
            None => Error::HashMismatch(kind, key()),
            Some(_) if kind == Kind::Instructions => return Coverage::Signed,
            Some(_) if declaration.claimed_hash() != Some(hash) => {
                bad_stamp(declaration, "contentHash")
            }
            Some(entry) if entry.version.as_deref() != declaration.version() => {
                bad_stamp(declaration, "version")
            }
            Some(_) => return Coverage::Signed,
        })
    }

    /// Checks each declaration of a live listing, which may hold fewer than were signed.
    pub fn check_listing<'a>(
        &self,
        listing: &'a Listing,
    ) -> impl Iterator<Item = (&'a Declaration, Coverage)> {
        listing.iter().map(move |declaration| {
            if has_unique_names(declaration.kind()) && listing.is_duplicate(declaration) {
                (declaration, Coverage::Denied(duplicate(declaration)))
            } else {
                (declaration, self.check(declaration))
            }
        })
    }

    /// Checks that a listing holds everything that was signed, and nothing else.
    ///
    /// # Errors
    /// At the first declaration that is not what was signed, is repeated or is missing.
    pub fn check_exact(&self, listing: &Listing) -> Result<(), Error> {
        let mut unmatched = BTreeMap::<_, usize>::new();
        for (kind, entries) in &self.manifest().entries {
            for entry in entries {
                *unmatched.entry((*kind, entry.name.as_str(), entry.hash)).or_default() += 1;
            }
        }
        for (declaration, coverage) in self.check_listing(listing) {
            if let Coverage::Denied(error) = coverage {
                return Err(error);
            }
            let kind = declaration.kind();
            match unmatched.get_mut(&(kind, declaration.name(), declaration.content_hash())) {
                Some(0) => return Err(duplicate(declaration)),
                Some(left) => *left -= 1,
                None => return Err(Error::NotInManifest(kind, excerpt(declaration.key()))),
            }
        }
        match unmatched.into_iter().find(|(_, left)| *left > 0) {
            Some(((kind, name, _), _)) => Err(Error::MissingDeclaration(kind, excerpt(name))),
            None => Ok(()),
        }
    }

    /// Every key known to be the publisher's: given, offered, or party to an endorsement.
    pub(crate) fn publisher_keys(&self) -> BTreeSet<Thumbprint> {
        let signed = &self.0.signed;
        let endorsed =
            signed.history().endorsements().iter().flat_map(|e| [e.key(), e.successor()]);
        let carried =
            signed.offered_keys().keys().iter().chain(endorsed).map(PublicKey::thumbprint);
        carried.chain(self.0.given_keys.iter().copied()).collect()
    }
}
