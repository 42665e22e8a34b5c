//! The manifest's own members.

use std::collections::BTreeMap;

use toolbound_jcs::{Digest, Field, Node};

use crate::{
    Declaration, Error, Kind, Limits, ServerUri, error::excerpt, validity::Validity, values,
};

pub(crate) fn duplicate(declaration: &Declaration) -> Error {
    Error::DuplicateName(declaration.kind(), excerpt(declaration.name()))
}

pub(crate) fn bad_stamp(declaration: &Declaration, member: &'static str) -> Error {
    Error::StampMismatch { kind: declaration.kind(), key: excerpt(declaration.key()), member }
}

pub(crate) fn has_unique_names(kind: Kind) -> bool {
    kind.key_member().is_none()
}

/// The proposal's three lists are complete by definition: leaving one out means that it is empty.
pub(crate) fn always_covered(kind: Kind) -> bool {
    matches!(kind, Kind::Tool | Kind::Prompt | Kind::Resource)
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SignedEntry {
    pub(crate) name: String,
    pub(crate) hash: Digest,
    pub(crate) version: Option<String>,
}

/// A well-formed manifest that nobody has vouched for yet.
#[derive(Debug)]
pub(crate) struct Manifest {
    pub(crate) canonical: String,
    pub(crate) digest: Digest,
    pub(crate) server: ServerUri,
    pub(crate) publisher: String,
    pub(crate) spec_version: Option<String>,
    pub(crate) validity: Validity,
    /// Sorted. A kind that is absent is not covered.
    pub(crate) entries: BTreeMap<Kind, Vec<SignedEntry>>,
}

impl Manifest {
    pub(crate) fn read(node: Node<'_>, limits: &Limits) -> Result<Self, Error> {
        // Neither statement has a `typ`, so this member keeps them apart.
        if node.get("type").and_then(Node::as_str).is_some_and(|t| t == crate::attestation::TYPE) {
            return Err(Error::malformed("type", "is that of an attestation"));
        }
        let canonical = values::canonical(node)?;
        let members = Field::new(node);
        Ok(Self {
            digest: Digest::of(&canonical),
            canonical,
            server: members.parsed("server", "is not an absolute URI without a fragment")?,
            publisher: values::filled(members, "publisher")?,
            spec_version: values::optional(members, "specVersion", values::filled)?,
            validity: Validity::read(members)?,
            entries: read_entries(node, limits.declarations)?,
        })
    }

    /// The entries of this kind and name. `None` if the kind is not covered.
    pub(crate) fn named(&self, kind: Kind, name: &str) -> Option<&[SignedEntry]> {
        let entries = self.entries.get(&kind)?;
        let start = entries.partition_point(|entry| entry.name.as_str() < name);
        let end = entries.partition_point(|entry| entry.name.as_str() <= name);
        Some(entries.get(start..end).unwrap_or_default())
    }
}

fn read_entries(node: Node<'_>, limit: usize) -> Result<BTreeMap<Kind, Vec<SignedEntry>>, Error> {
    let read = |entry: Node<'_>| {
        let entry = Field::new(entry);
        Ok(SignedEntry {
            name: entry.text("name")?.into_owned(),
            hash: values::digest(entry, "contentHash")?,
            version: Some(entry.text("version")?.into_owned()),
        })
    };
    let mut entries = BTreeMap::new();
    let mut total = 0;
    for kind in Kind::LISTS {
        if always_covered(kind) || node.get(kind.member()).is_some() {
            let mut list = values::each(node, kind.member(), limit, read)?;
            total += list.len();
            if total > limit {
                return Err(Error::TooMany { field: kind.member().into(), limit });
            }
            list.sort_unstable();
            entries.insert(kind, list);
        }
    }
    if node.get("instructions").is_some() {
        let hash = values::optional(Field::new(node), "instructions", values::digest)?;
        let entry =
            hash.map(|hash| SignedEntry { name: "instructions".into(), hash, version: None });
        entries.insert(Kind::Instructions, Vec::from_iter(entry));
    }
    Ok(entries)
}
