//! The provenance object, as far as seals need it. What a bound means is the lattice's business.

use std::{cmp::Ordering, collections::HashMap};

use toolbound_jcs::{Digest, Field, Node};

use crate::{Error, Limits, exact, values};

const PART: &str = "provenance object";

pub(crate) struct Provenance<'a> {
    node: Node<'a>,
    pub(crate) hops: Vec<Node<'a>>,
}

impl<'a> Provenance<'a> {
    pub(crate) fn read(node: Node<'a>, limits: &Limits) -> Result<Self, Error> {
        limits.check_provenance(node.raw())?;
        let object = values::version_1(Field::named(node, PART)?)?;
        let hops: Vec<_> =
            values::array(object, "chain")?.take(limits.hops.saturating_add(1)).collect();
        limits.check_hops(hops.len())?;
        Ok(Self { node, hops })
    }

    pub(crate) fn envelope_digest(&self) -> Result<Digest, Error> {
        Ok(Digest::of(exact::form(self.node, &["chain", "sig"], PART)?.as_bytes()))
    }

    pub(crate) fn envelope(&self) -> Result<ProvenanceEnvelope, Error> {
        let members =
            self.node.entries().filter(|(key, _)| key.as_str().as_deref() != Some("chain"));
        let members =
            members.map(|(key, value)| format!("{}:{},", key.raw(), values::one_line(value)));
        Ok(ProvenanceEnvelope { members: members.collect(), digest: self.envelope_digest()? })
    }

    /// Checks that the hops are the sealed ones, in order.
    pub(crate) fn check_hops(&self, sealed: &[Digest]) -> Result<(), Error> {
        match self.hops.len().cmp(&sealed.len()) {
            Ordering::Less => return Err(Error::CutShort("a sealed hop is missing")),
            Ordering::Greater => return Err(Error::Unsealed("a hop is under no seal")),
            Ordering::Equal => {}
        }
        let found = self.hop_digests()?;
        match found.iter().zip(sealed).position(|(found, sealed)| found != sealed) {
            None => Ok(()),
            Some(_) if tally(&found) == tally(sealed) => Err(Error::Reordered("hops")),
            Some(position) => Err(Error::Edited(format!("hop {position}"))),
        }
    }

    pub(crate) fn hop_digests(&self) -> Result<Vec<Digest>, Error> {
        self.hops.iter().map(|hop| exact::digest(*hop, "hop")).collect()
    }
}

/// A provenance object's members other than `chain`.
#[derive(Clone, Debug)]
pub(crate) struct ProvenanceEnvelope {
    /// Their text, each with a comma after it.
    members: String,
    pub(crate) digest: Digest,
}

impl Default for ProvenanceEnvelope {
    fn default() -> Self {
        Self { members: r#""v":1,"#.to_owned(), digest: Digest::of(br#"{"v":1}"#) }
    }
}

impl ProvenanceEnvelope {
    pub(crate) fn around<'h>(&self, hops: impl IntoIterator<Item = &'h String>) -> String {
        let hops: Vec<_> = hops.into_iter().map(String::as_str).collect();
        format!(r#"{{{}"chain":[{}]}}"#, self.members, hops.join(","))
    }
}

fn tally(digests: &[Digest]) -> HashMap<Digest, usize> {
    let mut counts = HashMap::new();
    for digest in digests {
        *counts.entry(*digest).or_default() += 1;
    }
    counts
}
