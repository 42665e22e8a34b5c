use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use toolbound_jcs::{Digest, Document, Node};
use toolbound_jose::{Thumbprint, VerifiedJws};

use crate::{
    Error, Kind, ServerUri, VerifiedManifest, error::excerpt, fields, rfc3339, validity::Validity,
};

/// How many failing tools an error names.
const TOOLS_SHOWN: usize = 20;

/// A trusted verifier's finding that a server conforms, as far as it was exercised.
///
/// Only [`SignedAttestation::verify`](crate::SignedAttestation::verify) makes one.
#[derive(Clone, Debug)]
pub struct VerifiedAttestation {
    signer: Thumbprint,
    verifier: String,
    manifest: Digest,
    validity: Validity,
    skew: Duration,
    attested: BTreeSet<String>,
    unexercised: Vec<String>,
}

impl VerifiedAttestation {
    pub(super) fn judge(
        proof: &VerifiedJws<'_>,
        manifest: &VerifiedManifest,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let signer = proof.signer().thumbprint();
        if manifest.publisher_keys().contains(&signer) {
            return Err(Error::SelfAttested { key: signer });
        }
        let document = Document::parse(proof.payload())?;
        let body = document.root();
        if fields::text(body, "type")? != super::TYPE {
            return Err(Error::malformed("type", "is not `mcp-capability-conformance`"));
        }
        let server: ServerUri =
            fields::parsed(body, "server", "is not an absolute URI without a fragment")?;
        if server != *manifest.server() {
            let expected = manifest.server().to_string();
            return Err(Error::AttestationWrongServer {
                expected,
                found: excerpt(server.as_str()),
            });
        }
        if fields::digest(body, "manifestHash")? != manifest.digest() {
            return Err(Error::AttestationWrongManifest);
        }
        let limits = manifest.signed().limits;
        let mut verified = Self {
            signer,
            verifier: fields::filled(body, "verifier")?,
            manifest: manifest.digest(),
            validity: Validity::read(body)?,
            skew: limits.clock_skew,
            attested: BTreeSet::new(),
            unexercised: Vec::new(),
        };
        verified.check_time(now)?;

        let conformant = conformant_tools(body, limits.declarations)?;
        for name in manifest.names(Kind::Tool) {
            if conformant.contains(name) {
                verified.attested.insert(name.into());
            } else {
                verified.unexercised.push(name.into());
            }
        }
        Ok(verified)
    }

    /// The identity of the verifier's key.
    pub fn signer(&self) -> Thumbprint {
        self.signer
    }

    /// The verifier that the signer says it is.
    pub fn verifier(&self) -> &str {
        &self.verifier
    }

    /// The digest of the only manifest that it speaks for.
    pub fn manifest_digest(&self) -> Digest {
        self.manifest
    }

    /// When it was signed.
    pub fn issued_at(&self) -> SystemTime {
        self.validity.issued_at
    }

    /// When it expires, before any allowance for clock skew.
    pub fn expires_at(&self) -> SystemTime {
        self.validity.expires_at
    }

    /// Whether the verifier called this tool and found it conformant.
    #[must_use]
    pub fn attests(&self, tool: &str) -> bool {
        self.attested.contains(tool)
    }

    /// The tools that it attests, sorted.
    pub fn attested(&self) -> impl Iterator<Item = &str> {
        self.attested.iter().map(String::as_str)
    }

    /// The manifest's other tools, sorted. They are unattested.
    pub fn unexercised(&self) -> impl Iterator<Item = &str> {
        self.unexercised.iter().map(String::as_str)
    }

    /// Checks the time again. Whoever keeps an attestation must, before each use.
    pub fn check_time(&self, now: SystemTime) -> Result<(), Error> {
        if self.validity.is_early(now, self.skew) {
            Err(Error::AttestationNotYetValid { issued_at: rfc3339::format(self.issued_at()) })
        } else if self.validity.is_over(now, self.skew) {
            Err(Error::AttestationExpired { expires_at: rfc3339::format(self.expires_at()) })
        } else {
            Ok(())
        }
    }
}

/// The tools with a clean verdict. Where the members disagree, the worst of them holds.
fn conformant_tools(body: Node<'_>, limit: usize) -> Result<BTreeSet<String>, Error> {
    let verdicts = fields::each(body, "tools", limit, |tool| {
        let conformant = fields::required(tool, "conformant")?.as_bool();
        let conformant =
            conformant.ok_or_else(|| Error::malformed("conformant", "is not a boolean"))?;
        let violations = fields::each(tool, "violations", usize::MAX, |_| Ok(()))?;
        Ok((fields::text(tool, "name")?.into_owned(), conformant && violations.is_empty()))
    })?;
    let failed = verdicts.iter().filter(|(_, clean)| !clean).map(|(name, _)| excerpt(name));
    let tools: Vec<_> = failed.take(TOOLS_SHOWN).collect();
    if fields::text(body, "result")? != "conformant" || !tools.is_empty() {
        return Err(Error::Nonconformant { tools });
    }
    let mut clean: BTreeSet<_> = verdicts.into_iter().map(|(name, _)| name).collect();
    fields::each(body, "unexercised", limit, |name| {
        Ok(clean.remove(&*name.as_str().ok_or_else(|| Error::malformed("", "is not a string"))?))
    })?;
    Ok(clean)
}
