use std::time::SystemTime;

use toolbound_jcs::Node;
use toolbound_jose::KeySet;

use crate::{
    Declaration, Error, Kind, Limits, Listing, ServerUri, SignedManifest, VerifiedManifest, values,
};

/// A signed manifest together with the declarations that it covers: the file that a publisher ships.
#[derive(Clone, Debug)]
pub struct Bundle {
    signed: SignedManifest,
    listing: Listing,
}

impl Bundle {
    /// Pairs the two. Nothing is checked before [`verify`](Self::verify).
    pub fn new(signed: SignedManifest, listing: Listing) -> Self {
        Self { signed, listing }
    }

    /// Reads `{"manifest", "signature", "tools", "prompts", "resources", …}`.
    pub fn from_node(bundle: Node<'_>, limits: &Limits) -> Result<Self, Error> {
        Ok(Self::new(
            SignedManifest::from_node(bundle, limits)?,
            Listing::from_node(bundle, limits)?,
        ))
    }

    /// As [`from_node`](Self::from_node), from JSON text and with the default limits.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        values::parse(json, Self::from_node)
    }

    /// Verifies the manifest, and that the declarations match it exactly.
    pub fn verify(
        &self,
        keys: &KeySet,
        server: &ServerUri,
        now: SystemTime,
    ) -> Result<VerifiedManifest, Error> {
        let verified = self.signed.verify(keys, server, now)?;
        verified.check_exact(&self.listing)?;
        Ok(verified)
    }

    /// The manifest and its signature.
    pub fn signed(&self) -> &SignedManifest {
        &self.signed
    }

    /// The declarations.
    pub fn listing(&self) -> &Listing {
        &self.listing
    }

    /// The file's text, with a declaration a line so that a diff shows what changed.
    pub fn to_json(&self) -> String {
        let mut out = self.signed.members();
        for kind in Kind::ALL {
            let items: Vec<_> = self.listing.of(kind).iter().map(Declaration::compact).collect();
            match (kind, items.first()) {
                (Kind::ResourceTemplate | Kind::Instructions, _)
                    if !self.listing.is_listed(kind) =>
                {
                    continue;
                }
                (Kind::Instructions, text) => {
                    out.raw(kind.member(), text.map_or("null", String::as_str))
                }
                (_, None) => out.raw(kind.member(), "[]"),
                (_, Some(_)) => {
                    out.raw(kind.member(), &format!("[\n    {}\n  ]", items.join(",\n    ")))
                }
            };
        }
        out.lines()
    }
}
