use std::time::SystemTime;

use toolbound_jcs::{Document, Field, Node};
use toolbound_jose::{KeySet, PrivateKey, PublicKey, Thumbprint};

use crate::{
    Bundle, Endorsement, Error, KeyHistory, KeyStanding, Limits, Revocation, ServerUri,
    VerifiedManifest,
    error::excerpt,
    values,
    writer::{ObjectWriter, array},
};

/// The document at a publisher's identity URL: who it is, its keys and their history.
///
/// Its keys stand under `keys`, so the same file serves as the JWKS, and a plain JWKS reads as a document.
/// It is unsigned, and worth as much as the origin or the file that it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PublisherDocument {
    /// The identity that manifests name: this document's own URL.
    pub publisher: Option<String>,
    /// A name to display.
    pub name: Option<String>,
    /// The publisher's site.
    pub homepage: Option<String>,
    /// Where to report a problem.
    pub contact: Option<String>,
    /// The keys in use.
    pub keys: KeySet,
    /// How the keys succeeded each other, and which are revoked.
    pub history: KeyHistory,
}

impl PublisherDocument {
    /// The document of a publisher with one key.
    pub fn new(publisher: &str, key: PublicKey) -> Self {
        Self {
            publisher: Some(publisher.into()),
            keys: KeySet::from_iter([key]),
            ..Self::default()
        }
    }

    /// Reads one. Every member is optional.
    pub fn from_node(node: Node<'_>, limits: &Limits) -> Result<Self, Error> {
        if node.kind() != toolbound_jcs::JsonKind::Object {
            return Err(Error::malformed("publisher document", "is not an object"));
        }
        let members = values::version_1(Field::new(node))?;
        let text = |field| {
            Ok::<_, Error>(values::optional(members, field, Field::text)?.map(String::from))
        };
        let keys = node.get("keys").map(|_| values::key_set(node, "keys", limits.keys));
        Ok(Self {
            publisher: text("publisher")?,
            name: text("name")?,
            homepage: text("homepage")?,
            contact: text("contact")?,
            keys: keys.transpose()?.unwrap_or_default(),
            history: KeyHistory::from_node(node, limits)?,
        })
    }

    /// As [`from_node`](Self::from_node), from JSON text and with the default limits.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        values::parse(json, Self::from_node)
    }

    /// Whether it holds a revocation of this key, whoever signed that.
    pub fn revokes(&self, key: Thumbprint) -> bool {
        self.history.revocations().iter().any(|statement| statement.revoked() == key)
    }

    /// Verifies a bundle for someone who trusts this document: under its keys and their endorsed
    /// successors, less every key that it or the bundle revokes.
    ///
    /// # Errors
    /// As [`Bundle::verify`], and if the manifest names another publisher.
    pub fn verify(
        &self,
        bundle: &Bundle,
        server: &ServerUri,
        now: SystemTime,
    ) -> Result<VerifiedManifest, Error> {
        let signed = bundle.signed().clone().with_history(&self.history);
        let revoked = Vec::from_iter(self.history.revocations().iter().map(Revocation::revoked));
        let mut keys =
            signed.history().with_successors(signed.claimed_publisher(), &self.keys, &revoked);
        // Tried so that their manifests fail as revoked, rather than as unknown.
        let offered = signed.offered_keys().keys().iter();
        let endorsed = signed.history().endorsements().iter().map(Endorsement::successor);
        let known =
            offered.chain(endorsed).chain(self.history.revocations().iter().map(Revocation::key));
        let trusted = Vec::from_iter(self.keys.keys().iter().map(PublicKey::thumbprint));
        let is_revoked = |key: Thumbprint| {
            signed.history().standing(signed.claimed_publisher(), key, &trusted, &revoked)
                == KeyStanding::Revoked
        };
        keys.extend(known.filter(|key| is_revoked(key.thumbprint())).cloned());
        let manifest = signed.verify(&keys, server, now)?;
        if is_revoked(manifest.signer()) {
            return Err(Error::KeyRevoked { key: manifest.signer() });
        }
        if let Some(expected) = self.publisher.clone().filter(|own| own != manifest.publisher()) {
            return Err(Error::WrongPublisher { expected, found: excerpt(manifest.publisher()) });
        }
        manifest.check_exact(bundle.listing())?;
        Ok(manifest)
    }

    /// Adds `new`, with `old`'s endorsement. `old` stays listed, for manifests that it already signed.
    ///
    /// # Errors
    /// If either key is revoked, the document names no publisher, or it has no room for a
    /// statement.
    pub fn rotate(
        &mut self,
        old: &PrivateKey,
        new: &PrivateKey,
        now: SystemTime,
    ) -> Result<(), Error> {
        let publisher =
            self.publisher.as_deref().ok_or_else(|| Error::malformed("publisher", "is missing"))?;
        let key = old.public().thumbprint();
        if let Some(key) = [key, new.public().thumbprint()].into_iter().find(|k| self.revokes(*k)) {
            return Err(Error::KeyRevoked { key });
        }
        check_room("endorsements", self.history.endorsements().len())?;
        self.history.endorse(Endorsement::sign(publisher, old, new, now)?);
        self.keys.insert(new.public().clone());
        Ok(())
    }

    /// Records `signer`'s revocation of a key, and takes that key off the list.
    ///
    /// Sign with the revoked key itself if you still have it: that counts for every client.
    ///
    /// # Errors
    /// If the document has no room for another revocation.
    pub fn revoke(
        &mut self,
        signer: &PrivateKey,
        revoked: Thumbprint,
        reason: Option<&str>,
        now: SystemTime,
    ) -> Result<(), Error> {
        check_room("revocations", self.history.revocations().len())?;
        self.history.revoke(Revocation::sign(signer, revoked, reason, now)?);
        self.keys =
            self.keys.keys().iter().filter(|key| key.thumbprint() != revoked).cloned().collect();
        Ok(())
    }

    /// The file's text.
    pub fn to_json(&self) -> String {
        self.members(Vec::new()).lines()
    }

    /// The text that replaces `previous`, with the members and the keys that are unknown here kept.
    pub fn to_json_over(&self, previous: &str) -> Result<String, Error> {
        const KNOWN: [&str; 8] = [
            "v",
            "publisher",
            "name",
            "homepage",
            "contact",
            "keys",
            "endorsements",
            "revocations",
        ];
        let previous = Document::parse(previous.as_bytes())?;
        let keys = previous.root().get("keys").into_iter().flat_map(Node::items);
        let foreign = keys.filter(|key| PublicKey::from_node(*key).is_err());
        let mut out = self.members(foreign.map(|key| key.raw().to_owned()).collect());
        for (name, value) in previous.root().members() {
            if !KNOWN.contains(&&*name) {
                out.raw(&name, value.raw());
            }
        }
        Ok(out.lines())
    }

    fn members(&self, mut keys: Vec<String>) -> ObjectWriter {
        let mut out = ObjectWriter::default();
        out.raw("v", "1");
        let texts = [
            ("publisher", &self.publisher),
            ("name", &self.name),
            ("homepage", &self.homepage),
            ("contact", &self.contact),
        ];
        for (name, text) in texts {
            if let Some(text) = text {
                out.text(name, text);
            }
        }
        keys.extend(self.keys.keys().iter().map(PublicKey::to_jwk));
        out.raw("keys", &array(&keys));
        self.history.write(&mut out);
        out
    }
}

/// One statement past the default limit would make clients refuse the whole document.
fn check_room(field: &str, held: usize) -> Result<(), Error> {
    let limit = Limits::default().key_statements;
    if held < limit { Ok(()) } else { Err(Error::TooMany { field: field.into(), limit }) }
}
