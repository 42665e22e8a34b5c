use std::collections::{BTreeMap, BTreeSet};

use toolbound_jcs::Node;
use toolbound_jose::{KeySet, PublicKey, Thumbprint};

use crate::{Endorsement, Error, Limits, Revocation, values, writer::ObjectWriter};

/// How a key stands with the keys that you trust.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum KeyStanding {
    /// It is one of them.
    Trusted,
    /// One of them vouches for it.
    Endorsed {
        /// The shortest path: the trusted key first, and this key last.
        chain: Vec<Thumbprint>,
    },
    /// Nothing that you trust leads to it.
    Unknown,
    /// It is revoked, whatever else is true of it.
    Revoked,
}

/// A publisher's endorsements and revocations. Each is genuine; which ones count depends on whom you trust.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyHistory {
    endorsements: Vec<Endorsement>,
    revocations: Vec<Revocation>,
    max_chain: usize,
}

impl Default for KeyHistory {
    fn default() -> Self {
        Self {
            endorsements: Vec::new(),
            revocations: Vec::new(),
            max_chain: Limits::default().endorsement_chain,
        }
    }
}

impl KeyHistory {
    /// Reads an object's `endorsements` and `revocations`, if it has them. One bad statement fails it all.
    pub fn from_node(object: Node<'_>, limits: &Limits) -> Result<Self, Error> {
        Ok(Self {
            endorsements: values::each(
                object,
                "endorsements",
                limits.key_statements,
                Endorsement::from_node,
            )?,
            revocations: values::each(
                object,
                "revocations",
                limits.key_statements,
                Revocation::from_node,
            )?,
            max_chain: limits.endorsement_chain,
        })
    }

    /// The endorsements, in the order given.
    pub fn endorsements(&self) -> &[Endorsement] {
        &self.endorsements
    }

    /// The revocations, in the order given. [`revoked_keys`](Self::revoked_keys) says which count.
    pub fn revocations(&self) -> &[Revocation] {
        &self.revocations
    }

    /// Adds an endorsement, unless it is already there.
    pub fn endorse(&mut self, endorsement: Endorsement) {
        if !self.endorsements.contains(&endorsement) {
            self.endorsements.push(endorsement);
        }
    }

    /// Adds a revocation, unless it is already there.
    pub fn revoke(&mut self, revocation: Revocation) {
        if !self.revocations.contains(&revocation) {
            self.revocations.push(revocation);
        }
    }

    /// Adds every statement of `other`.
    pub fn merge(&mut self, other: &Self) {
        other.endorsements.iter().cloned().for_each(|statement| self.endorse(statement));
        other.revocations.iter().cloned().for_each(|statement| self.revoke(statement));
    }

    /// How `key` stands, given the keys that you trust for `publisher` and those that you know to be revoked.
    pub fn standing(
        &self,
        publisher: &str,
        key: Thumbprint,
        trusted: &[Thumbprint],
        revoked: &[Thumbprint],
    ) -> KeyStanding {
        let barred = self.barred(publisher, trusted, revoked);
        let revoked_itself = |r: &Revocation| r.revoked() == key && r.key().thumbprint() == key;
        if barred.contains(&key) || self.revocations.iter().any(revoked_itself) {
            return KeyStanding::Revoked;
        }
        let vouchers = self.reach(publisher, trusted, &barred);
        match vouchers.get(&key) {
            None => KeyStanding::Unknown,
            Some(None) => KeyStanding::Trusted,
            Some(Some(_)) => {
                let back =
                    std::iter::successors(Some(key), |key| vouchers.get(key).copied().flatten());
                let mut chain: Vec<_> = back.collect();
                chain.reverse();
                KeyStanding::Endorsed { chain }
            }
        }
    }

    /// The keys that these statements revoke, among the trusted keys and their successors.
    ///
    /// Store them and pass them as `revoked` from then on, since a thief's server would leave the statements out.
    pub fn revoked_keys(
        &self,
        publisher: &str,
        trusted: &[Thumbprint],
        revoked: &[Thumbprint],
    ) -> BTreeSet<Thumbprint> {
        // All at once, so that a thief cannot silence a revocation by revoking its signer.
        let family = self.reach(publisher, trusted, &revoked.iter().copied().collect());
        let counts = |r: &&Revocation| {
            family.contains_key(&r.key().thumbprint()) && family.contains_key(&r.revoked())
        };
        self.revocations.iter().filter(counts).map(Revocation::revoked).collect()
    }

    /// `trusted` and the successors that it vouches for. Revoked keys vouch for none, but stay in
    /// the set so that a manifest of theirs fails as revoked rather than as unknown.
    pub fn with_successors(
        &self,
        publisher: &str,
        trusted: &KeySet,
        revoked: &[Thumbprint],
    ) -> KeySet {
        let anchors: Vec<_> = trusted.keys().iter().map(PublicKey::thumbprint).collect();
        let reached = self.reach(publisher, &anchors, &self.barred(publisher, &anchors, revoked));
        let successors = self.endorsements.iter().map(Endorsement::successor);
        let successors = successors.filter(|key| reached.contains_key(&key.thumbprint()));
        trusted.keys().iter().chain(successors).cloned().collect()
    }

    fn barred(
        &self,
        publisher: &str,
        trusted: &[Thumbprint],
        revoked: &[Thumbprint],
    ) -> BTreeSet<Thumbprint> {
        let mut barred = self.revoked_keys(publisher, trusted, revoked);
        barred.extend(revoked);
        barred
    }

    /// Breadth first from the trusted keys: each key reached, and the key that vouched for it.
    fn reach(
        &self,
        publisher: &str,
        trusted: &[Thumbprint],
        barred: &BTreeSet<Thumbprint>,
    ) -> BTreeMap<Thumbprint, Option<Thumbprint>> {
        let mut reached: BTreeMap<_, _> =
            trusted.iter().filter(|key| !barred.contains(key)).map(|key| (*key, None)).collect();
        for _ in 0..self.max_chain {
            let next: Vec<_> = self
                .endorsements
                .iter()
                .filter(|link| link.publisher() == publisher)
                .map(|link| (link.successor().thumbprint(), link.key().thumbprint()))
                .filter(|(new, old)| {
                    reached.contains_key(old) && !reached.contains_key(new) && !barred.contains(new)
                })
                .map(|(new, old)| (new, Some(old)))
                .collect();
            if next.is_empty() {
                break;
            }
            reached.extend(next);
        }
        reached
    }

    pub(crate) fn write(&self, out: &mut ObjectWriter) {
        out.any(
            "endorsements",
            &Vec::from_iter(self.endorsements.iter().map(Endorsement::as_json)),
        )
        .any("revocations", &Vec::from_iter(self.revocations.iter().map(Revocation::as_json)));
    }
}
