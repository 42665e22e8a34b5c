//! Statements that keys make about keys. Each carries its signer's key, so it is verified as it is read.

use std::time::SystemTime;

use toolbound_jcs::{Document, Field, Node};
use toolbound_jose::{PrivateKey, PublicKey, Thumbprint, Typ};

use crate::{Error, rfc3339, values, writer::ObjectWriter};

const ENDORSEMENT: Typ = Typ::new("toolbound-key-endorsement+jws");
const ACCEPTANCE: Typ = Typ::new("toolbound-key-acceptance+jws");
const REVOCATION: Typ = Typ::new("toolbound-key-revocation+jws");

/// An old key's word that a new key speaks for the same publisher, countersigned by the new key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endorsement {
    json: String,
    publisher: String,
    key: PublicKey,
    successor: PublicKey,
}

impl Endorsement {
    /// Has `old` vouch for `new`.
    pub fn sign(
        publisher: &str,
        old: &PrivateKey,
        new: &PrivateKey,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let mut body = statement(old, now);
        body.text("publisher", publisher).raw("successor", &new.public().to_jwk());
        let signers = [("signature", old, ENDORSEMENT), ("countersignature", new, ACCEPTANCE)];
        Self::from_node(Document::parse(body.signed("endorsement", &signers)?.as_bytes())?.root())
    }

    /// Reads one, and verifies both signatures.
    pub fn from_node(node: Node<'_>) -> Result<Self, Error> {
        let node = Field::new(node);
        let body = values::version_1(node.member("endorsement")?.as_object()?)?;
        let publisher = values::filled(body, "publisher")?;
        let (key, successor) = (values::key(body, "key")?, values::key(body, "successor")?);
        // A thief can backdate, so no decision rests on the time.
        values::time(body, "issuedAt")?;
        let signers =
            [("signature", &key, ENDORSEMENT), ("countersignature", &successor, ACCEPTANCE)];
        Ok(Self { json: open(node, "endorsement", &signers)?, publisher, key, successor })
    }

    /// The publisher for which it holds.
    pub fn publisher(&self) -> &str {
        &self.publisher
    }

    /// The key that vouches.
    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    /// The key that is vouched for.
    pub fn successor(&self) -> &PublicKey {
        &self.successor
    }

    /// The signed statement, on one line.
    pub fn as_json(&self) -> &str {
        &self.json
    }
}

/// A key's word that a key, perhaps itself, must never be trusted again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revocation {
    json: String,
    key: PublicKey,
    revoked: Thumbprint,
    reason: Option<String>,
}

impl Revocation {
    /// Has `key` revoke `revoked`.
    pub fn sign(
        key: &PrivateKey,
        revoked: Thumbprint,
        reason: Option<&str>,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let mut body = statement(key, now);
        body.text("revoked", &revoked.to_string());
        if let Some(reason) = reason {
            body.text("reason", reason);
        }
        let json = body.signed("revocation", &[("signature", key, REVOCATION)])?;
        Self::from_node(Document::parse(json.as_bytes())?.root())
    }

    /// Reads one, and verifies its signature.
    pub fn from_node(node: Node<'_>) -> Result<Self, Error> {
        let node = Field::new(node);
        let body = values::version_1(node.member("revocation")?.as_object()?)?;
        let key = values::key(body, "key")?;
        let revoked = body.parsed("revoked", "is not a key thumbprint")?;
        // It applies to earlier signatures too, so no decision rests on the time.
        values::time(body, "issuedAt")?;
        let reason = values::optional(body, "reason", Field::text)?.map(String::from);
        let json = open(node, "revocation", &[("signature", &key, REVOCATION)])?;
        Ok(Self { json, key, revoked, reason })
    }

    /// The key that signed it.
    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    /// The key that it revokes.
    pub fn revoked(&self) -> Thumbprint {
        self.revoked
    }

    /// The signer's free text. Escape it before showing it.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// The signed statement, on one line.
    pub fn as_json(&self) -> &str {
        &self.json
    }
}

fn statement(key: &PrivateKey, now: SystemTime) -> ObjectWriter {
    let mut body = ObjectWriter::default();
    body.raw("v", "1").raw("key", &key.public().to_jwk()).text("issuedAt", &rfc3339::format(now));
    body
}

/// Verifies what [`ObjectWriter::signed`] wrote, and returns it without any unsigned extras.
fn open(node: Field<'_>, name: &str, signers: &[(&str, &PublicKey, Typ)]) -> Result<String, Error> {
    let payload = values::canonical(node.member(name)?.node())?;
    let mut out = ObjectWriter::default();
    out.raw(name, &payload);
    for (member, key, typ) in signers {
        let jws = node.text(member)?;
        key.verify_detached(*typ, &jws, payload.as_bytes())
            .map_err(|source| Error::KeyStatement { field: (*member).into(), source })?;
        out.text(member, &jws);
    }
    Ok(out.one_line())
}
