//! Writing and signing a manifest.

use toolbound_jcs::Document;
use toolbound_jose::{PrivateKey, Typ};

use crate::{
    Bundle, Declaration, Error, Issue, Kind, Limits, Listing, ServerUri, SignedManifest,
    manifest::{always_covered, bad_stamp, duplicate, has_unique_names},
    writer::{ObjectWriter, array},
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
        let mut out = ObjectWriter::default();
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
        let result = out.signed("manifest", &[("signature", key, Typ::NONE)])?;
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
    Ok(ObjectWriter::default()
        .text("name", declaration.name())
        .text("version", version)
        .text("contentHash", &declaration.content_hash().to_string())
        .one_line())
}
