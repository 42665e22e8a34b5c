//! The manifest's own members: writing them, and reading them back.

use std::collections::BTreeMap;

use toolbound_jcs::{Digest, Document, Field, Node, quote};
use toolbound_jose::{PrivateKey, Typ};

use crate::{
    Bundle, Declaration, Error, Issue, Kind, Limits, Listing, ServerUri, SignedManifest,
    error::excerpt,
    validity::Validity,
    values,
    writer::{Object, array},
};

/// What a publisher states in a manifest, apart from the declarations.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManifestDraft {
    /// The only server that may present it.
    pub server: ServerUri,
    /// The publisher's identity: the URL of its [document](crate::PublisherDocument).
    pub publisher: String,
    /// The MCP revision that the declarations were listed under.
    pub spec_version: String,
    /// When, and for how long.
    pub issue: Issue,
}

impl ManifestDraft {
    /// A draft of `publisher`'s manifest for `server`, as listed under the MCP revision `spec_version`.
    pub fn new(
        server: ServerUri,
        publisher: impl Into<String>,
        spec_version: impl Into<String>,
        issue: Issue,
    ) -> Self {
        Self { server, publisher: publisher.into(), spec_version: spec_version.into(), issue }
    }

    /// Signs a listing of [stamped](Declaration::stamped) declarations.
    ///
    /// Templates and instructions are covered only if the listing lists their kind, even as empty.
    ///
    /// # Errors
    /// If a declaration has no stamp or a wrong one, or two tools or prompts share a name.
    pub fn sign(&self, listing: Listing, key: &PrivateKey) -> Result<Bundle, Error> {
        let mut out = Object::default();
        out.text("server", self.server.as_str())
            .text("publisher", &self.publisher)
            .text("specVersion", &self.spec_version);
        self.issue.write(&mut out)?;
        for kind in Kind::LISTS {
            if always_covered(kind) || listing.is_listed(kind) {
                let entries = listing.of(kind).iter().map(|d| entry(&listing, d));
                out.raw(kind.member(), &array(&entries.collect::<Result<Vec<_>, _>>()?));
            }
        }
        match listing.of(Kind::Instructions) {
            [] if listing.is_listed(Kind::Instructions) => out.raw("instructions", "null"),
            [] => &mut out,
            [text] => out.text("instructions", &text.content_hash().to_string()),
            [text, ..] => return Err(duplicate(text)),
        };
        let manifest = values::canonical(Document::parse(out.one_line().as_bytes())?.root())?;
        let signature = quote(&key.sign_detached(Typ::NONE, manifest.as_bytes()));
        let result =
            Object::default().raw("manifest", &manifest).raw("signature", &signature).one_line();
        let limits = Limits {
            declarations: listing.len().max(Limits::default().declarations),
            ..Limits::default()
        };
        let signed =
            SignedManifest::from_node(Document::parse(result.as_bytes())?.root(), &limits)?;
        Ok(Bundle::new(signed, listing))
    }
}

fn entry(listing: &Listing, declaration: &Declaration) -> Result<String, Error> {
    if has_unique_names(declaration.kind()) && listing.is_duplicate(declaration) {
        return Err(duplicate(declaration));
    }
    let version = declaration.version().ok_or_else(|| bad_stamp(declaration, "version"))?;
    if declaration.claimed_hash() != Some(declaration.content_hash()) {
        return Err(bad_stamp(declaration, "contentHash"));
    }
    Ok(Object::default()
        .text("name", declaration.name())
        .text("version", version)
        .text("contentHash", &declaration.content_hash().to_string())
        .one_line())
}

pub(crate) fn duplicate(declaration: &Declaration) -> Error {
    Error::DuplicateName { kind: declaration.kind(), name: excerpt(declaration.name()) }
}

pub(crate) fn bad_stamp(declaration: &Declaration, member: &'static str) -> Error {
    Error::StampMismatch { kind: declaration.kind(), key: excerpt(declaration.key()), member }
}

pub(crate) fn has_unique_names(kind: Kind) -> bool {
    kind.key_member().is_none()
}

/// The proposal's three lists are complete by definition: leaving one out means that it is empty.
fn always_covered(kind: Kind) -> bool {
    matches!(kind, Kind::Tool | Kind::Prompt | Kind::Resource)
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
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
    pub(crate) entries: BTreeMap<Kind, Vec<Entry>>,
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
    pub(crate) fn named(&self, kind: Kind, name: &str) -> Option<&[Entry]> {
        let entries = self.entries.get(&kind)?;
        let start = entries.partition_point(|entry| entry.name.as_str() < name);
        let end = entries.partition_point(|entry| entry.name.as_str() <= name);
        Some(entries.get(start..end).unwrap_or_default())
    }
}

fn read_entries(node: Node<'_>, limit: usize) -> Result<BTreeMap<Kind, Vec<Entry>>, Error> {
    let read = |entry: Node<'_>| {
        let entry = Field::new(entry);
        Ok(Entry {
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
        let entry = hash.map(|hash| Entry { name: "instructions".into(), hash, version: None });
        entries.insert(Kind::Instructions, Vec::from_iter(entry));
    }
    Ok(entries)
}
