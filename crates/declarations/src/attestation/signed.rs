use std::sync::Arc;

use toolbound_jcs::{Digest, Document, Field, Node};

use crate::{Error, values, writer::ObjectWriter};

/// `{"attestation", "signature"}`, not yet verified. Cheap to clone.
///
/// Its body is judged only by [`verify`](Self::verify), so one in a format unknown here does no
/// harm to the manifest that carries it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedAttestation {
    pub(super) body: Arc<str>,
    pub(super) signature: Arc<str>,
    verifier: Option<Arc<str>>,
    manifest: Option<Digest>,
}

impl SignedAttestation {
    /// Reads the envelope.
    pub fn from_node(node: Node<'_>) -> Result<Self, Error> {
        let node = values::version_1(Field::new(node))?;
        let body = node.member("attestation")?.as_object()?;
        Ok(Self {
            body: values::canonical(body.node())?.into(),
            signature: values::filled(node, "signature")?.into(),
            verifier: body.text("verifier").ok().map(Into::into),
            manifest: values::digest(body, "manifestHash").ok(),
        })
    }

    /// As [`from_node`](Self::from_node), from JSON text.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        Self::from_node(Document::parse(json)?.root())
    }

    /// The verifier that it names: whose keys to try, and no more than a claim.
    pub fn claimed_verifier(&self) -> Option<&str> {
        self.verifier.as_deref()
    }

    /// The digest of the manifest that it names.
    pub fn claimed_manifest(&self) -> Option<Digest> {
        self.manifest
    }

    /// The envelope, on one line.
    pub fn to_json(&self) -> String {
        ObjectWriter::default()
            .raw("attestation", &self.body)
            .text("signature", &self.signature)
            .one_line()
    }
}
