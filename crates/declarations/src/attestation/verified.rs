use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use toolbound_jcs::{Digest, Document, Field, Node};
use toolbound_jose::{KeySet, Thumbprint, Typ, VerifiedJws};

use crate::{
    Error, Kind, ServerUri, SignedAttestation, VerifiedManifest, error::excerpt,
    validity::Validity, values,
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

impl SignedAttestation {
    /// Checks that one of `verifier_keys`, which you trust, found this very manifest conformant.
    ///
    /// A key that is also the publisher's is refused, and so is a genuine `nonconformant` verdict.
    ///
    /// # Errors
    /// If the signature fails, it is of another server or manifest, `now` is outside its time, or a
    /// tool did not conform.
    pub fn verify(
        &self,
        manifest: &VerifiedManifest,
        verifier_keys: &KeySet,
        now: SystemTime,
    ) -> Result<VerifiedAttestation, Error> {
        let proof = verifier_keys
            .verify_detached(Typ::NONE, &self.signature, self.body.as_bytes())
            .map_err(Error::AttestationSignature)?;
        VerifiedAttestation::judge(&proof, manifest, now)
            .map_err(|error| error.within("attestation"))
    }
}

impl VerifiedAttestation {
    fn judge(
        proof: &VerifiedJws<'_>,
        manifest: &VerifiedManifest,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let signer = proof.signer().thumbprint();
        if manifest.publisher_keys().contains(&signer) {
            return Err(Error::SelfAttested(signer));
        }
        let document = Document::parse(proof.payload())?;
        let body = Field::new(document.root());
        if body.text("type")? != super::TYPE {
            return Err(Error::malformed("type", "is not `mcp-capability-conformance`"));
        }
        let server: ServerUri =
            body.parsed("server", "is not an absolute URI without a fragment")?;
        if server != *manifest.server() {
            let expected = manifest.server().to_string();
            return Err(Error::AttestationWrongServer {
                expected,
                found: excerpt(server.as_str()),
            });
        }
        if values::digest(body, "manifestHash")? != manifest.digest() {
            return Err(Error::AttestationWrongManifest);
        }
        let limits = manifest.signed().limits;
        let mut verified = Self {
            signer,
            verifier: values::filled(body, "verifier")?,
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
        self.validity.check(
            now,
            self.skew,
            Error::AttestationNotYetValid,
            Error::AttestationExpired,
        )
    }
}

/// The tools with a clean verdict. Where the members disagree, the worst of them holds.
fn conformant_tools(body: Field<'_>, limit: usize) -> Result<BTreeSet<String>, Error> {
    let verdicts = values::each(body.node(), "tools", limit, |tool| {
        let verdict = Field::new(tool);
        let conformant = verdict.member("conformant")?.read("is not a boolean", Node::as_bool)?;
        let violations = values::each(tool, "violations", usize::MAX, |_| Ok(()))?;
        Ok((verdict.text("name")?.into_owned(), conformant && violations.is_empty()))
    })?;
    let failed = verdicts.iter().filter(|(_, clean)| !clean).map(|(name, _)| excerpt(name));
    let tools: Vec<_> = failed.take(TOOLS_SHOWN).collect();
    if body.text("result")? != "conformant" || !tools.is_empty() {
        return Err(Error::Nonconformant { tools });
    }
    let mut clean: BTreeSet<_> = verdicts.into_iter().map(|(name, _)| name).collect();
    values::each(body.node(), "unexercised", limit, |name| {
        Ok(clean.remove(&*Field::new(name).as_text()?))
    })?;
    Ok(clean)
}
