use std::time::SystemTime;

use toolbound_jcs::{Document, Node};
use toolbound_jose::{KeySet, PrivateKey, PublicKey, Thumbprint};

use crate::{
    Endorsement, Error, KeyHistory, Limits, Revocation, fields,
    writer::{Object, array},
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
        if node.kind() != toolbound_jcs::Kind::Object {
            return Err(Error::malformed("publisher document", "is not an object"));
        }
        fields::format_version(node)?;
        let text =
            |field| Ok::<_, Error>(fields::optional(node, field, fields::text)?.map(String::from));
        let keys = node.get("keys").map(|_| fields::key_set(node, "keys", limits.keys));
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
        Self::from_node(Document::parse(json)?.root(), &Limits::default())
    }

    /// Adds `new`, with `old`'s endorsement. `old` stays listed, for manifests that it already signed.
    pub fn rotate(
        &mut self,
        old: &PrivateKey,
        new: &PrivateKey,
        now: SystemTime,
    ) -> Result<(), Error> {
        let publisher =
            self.publisher.as_deref().ok_or_else(|| Error::malformed("publisher", "is missing"))?;
        let key = old.public().thumbprint();
        if self.history.revocations().iter().any(|statement| statement.revoked() == key) {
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
        let mut out = Object::default();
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
        out.raw("keys", &array(&Vec::from_iter(self.keys.keys().iter().map(PublicKey::to_jwk))));
        self.history.write(&mut out);
        out.lines()
    }
}

/// One statement past the default limit would make clients refuse the whole document.
fn check_room(field: &str, held: usize) -> Result<(), Error> {
    let limit = Limits::default().key_statements;
    if held < limit { Ok(()) } else { Err(Error::TooMany { field: field.into(), limit }) }
}
