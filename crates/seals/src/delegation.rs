use std::{sync::Arc, time::SystemTime};

use toolbound_jcs::{Digest, Field};
use toolbound_jose::{PrivateKey, PublicKey, SecretText, Thumbprint};

use crate::{
    Error, Grant, Limits, LinkRules, RevocationId, exact,
    limits::at_most,
    link::{self, LinkTerms},
    provenance::{Provenance, ProvenanceEnvelope},
    sealed_chain::SealedChain,
    time, values,
};

const FORMAT: &str = "toolbound-delegation";
const PART: &str = "delegation file";
/// Room in a file for the key, the member names and a pretty-printer's spacing.
const FRAMING_BYTES: usize = 64 << 10;

/// Authority conferred on a key: a sealed chain, with or without that key's private half.
///
/// Its signatures are always checked, but only a [`Verifier`](crate::Verifier) knows whether
/// its root is trusted. The private key leaves only through [`to_secret_json`](Self::to_secret_json).
#[derive(Clone, Debug)]
pub struct Delegation {
    pub(crate) held: SealedChain,
    id: Digest,
    terms: LinkTerms,
    provenance: String,
    key: Option<PrivateKey>,
    limits: Limits,
}

impl Delegation {
    /// Starts a chain: `root` confers `grant` on `holder`. The grant must name servers and an expiry.
    ///
    /// To confer it on a fresh key, make one and add it with [`with_key`](Self::with_key).
    ///
    /// # Errors
    /// If the grant lacks servers or an expiry, has expired, or its bound is malformed.
    pub fn issue(
        root: &PrivateKey,
        grant: &Grant,
        holder: &PublicKey,
        now: SystemTime,
    ) -> Result<Self, Error> {
        Self::confer(SealedChain::root(root.public())?, root, grant, holder, now, Limits::default())
    }

    /// Confers part of this delegation on `holder`. It needs this delegation's private key.
    ///
    /// # Errors
    /// If the private key is absent, this delegation has expired, or the grant would widen it.
    pub fn delegate(
        &self,
        grant: &Grant,
        holder: &PublicKey,
        now: SystemTime,
    ) -> Result<Self, Error> {
        Self::confer(self.held.clone(), self.key()?, grant, holder, now, self.limits)
    }

    fn confer(
        mut held: SealedChain,
        key: &PrivateKey,
        grant: &Grant,
        holder: &PublicKey,
        now: SystemTime,
        limits: Limits,
    ) -> Result<Self, Error> {
        let now = time::seconds(now);
        held.tip.check_unexpired(now)?;
        let terms = grant.terms(held.tip.terms.as_ref())?;
        let (hop, rules) = grant.hop(&held, &limits.for_bounds())?;
        let digest = exact::digest(values::parse(hop.as_bytes(), "hop")?.root(), "hop")?;
        let draft = held.tip.draft_link(&[digest], &values::write_key(holder)?, &terms, rules);
        let link = link::sign(key, link::TYP, &draft)?;

        // The verifier's own check, so that nothing is issued which it would refuse.
        let tip = held.tip.follow(values::parse(link.as_bytes(), "link")?.root(), &limits)?;
        tip.check_unexpired(now)?;
        held.tip = Arc::new(tip);
        held.links.push(link);
        held.hops.push(hop);
        Self::of(held, limits)
    }

    pub(crate) fn of(held: SealedChain, limits: Limits) -> Result<Self, Error> {
        let (Some(&id), Some(terms)) = (held.tip.link_ids.last(), held.tip.terms.clone()) else {
            return Err(Error::malformed(PART, "it has no links"));
        };
        let provenance = ProvenanceEnvelope::default().around(&held.hops);
        // The holder must still be able to add its own hop.
        limits.check_hops(held.hops.len() + 1)?;
        limits.check_provenance(&provenance)?;
        limits.check_seals(&held.members())?;
        Ok(Self { held, id, terms, provenance, key: None, limits })
    }

    /// Reads a delegation file, and checks every signature and hop in it. It may have expired.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        Self::parse_with_limits(file, Limits::default())
    }

    /// As [`parse`](Self::parse), under other limits, which then also bind what is delegated from it.
    pub fn parse_with_limits(file: &[u8], limits: Limits) -> Result<Self, Error> {
        let content = limits.provenance_bytes.saturating_add(limits.seals_bytes);
        at_most(file.len(), content.saturating_add(FRAMING_BYTES), "bytes in a delegation file")?;
        let document = values::parse(file, PART)?;
        let file = Field::named(document.root(), PART)?;
        if file.text("format")? != FORMAT {
            return Err(file.member("format")?.fault("is not \"toolbound-delegation\"").into());
        }
        values::version_1(file)?.only(&["format", "v", "provenance", "root", "links", "key"])?;
        let provenance = Provenance::read(file.member("provenance")?.node(), &limits)?;
        // No link covers other members.
        Field::named(file.member("provenance")?.node(), PART)?.only(&["v", "chain"])?;

        let root = values::read_key(file.member("root")?.node())?;
        let mut held = SealedChain::root(&root)?;
        link::check_order(values::array(file, "links")?)?;
        for link in values::array(file, "links")? {
            held.tip = Arc::new(held.tip.follow(link, &limits)?);
            held.links.push(values::one_line(link));
        }
        provenance.check_hops(&held.tip.hops)?;
        held.hops = provenance.hops.into_iter().map(values::one_line).collect();

        let delegation = Self::of(held, limits)?;
        match file.node().get("key").map(|key| PrivateKey::from_jwk(key.raw().as_bytes())) {
            None => Ok(delegation),
            Some(key) => delegation.with_key(key.map_err(|error| Error::malformed(PART, error))?),
        }
    }

    /// Adds the holder's private key, so that the delegation can seal calls and be delegated again.
    pub fn with_key(self, key: PrivateKey) -> Result<Self, Error> {
        let holder = &self.held.tip.holder;
        if key.public() != holder {
            let (holder, given) = (holder.thumbprint(), key.public().thumbprint());
            return Err(Error::WrongKey { holder, given });
        }
        Ok(Self { key: Some(key), ..self })
    }

    /// Whether the private key is here.
    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub(crate) fn key(&self) -> Result<&PrivateKey, Error> {
        self.key.as_ref().ok_or(Error::NoKey(self.held.tip.holder.thumbprint()))
    }

    /// The file without the private key. It is of use only to whoever has that key.
    pub fn to_json(&self) -> String {
        let (provenance, chain) = (&self.provenance, self.held.members());
        format!(r#"{{"format":"{FORMAT}","v":1,"provenance":{provenance},{chain}}}"#)
    }

    /// The file with the private key. Whoever reads it holds the delegation.
    pub fn to_secret_json(&self) -> Result<SecretText, Error> {
        let (key, mut public) = (self.key()?.to_jwk(), self.to_json());
        public.pop();
        // `concat` allocates once, so it leaves no stray copy of the key.
        Ok(SecretText::from([&public, r#","key":"#, &key, "}"].concat()))
    }

    /// The id by which to revoke this delegation and all that comes from it.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// Every key and delegation that this one depends on, itself included.
    pub fn revocation_ids(&self) -> impl Iterator<Item = RevocationId> {
        self.held.tip.revocation_ids()
    }

    /// The keys that the chain went through, from the root to the holder.
    pub fn holders(&self) -> &[Thumbprint] {
        &self.held.tip.holders
    }

    /// The server URIs that it is good for, sorted.
    pub fn servers(&self) -> impl Iterator<Item = &str> {
        self.terms.servers.iter().map(String::as_str)
    }

    /// When it becomes void.
    pub fn expires_at(&self) -> SystemTime {
        time::instant(self.terms.exp)
    }

    /// As [`PendingCall::starts_with_roots_hop`](crate::PendingCall::starts_with_roots_hop).
    pub fn starts_with_roots_hop(&self) -> bool {
        self.held.tip.root_hops == Some(1)
    }

    /// What its links ask of a call beyond their hops.
    pub fn link_rules(&self) -> &[LinkRules] {
        &self.held.tip.rules
    }

    /// The provenance object so far, as one line of JSON: the holder's inbound chain.
    pub fn provenance(&self) -> &str {
        &self.provenance
    }
}
