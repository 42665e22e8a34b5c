use std::collections::BTreeMap;

use serde_json::{Value, json};
use toolbound_jose::{PrivateKey, Typ};

use crate::{
    Error, Issue, Kind, SignedAttestation, VerifiedManifest, error::excerpt, writer::ObjectWriter,
};

/// What a verifier saw of one tool that it called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolVerdict {
    /// The tool's name.
    pub name: String,
    /// Each access beyond the tool's `capabilities`, in the verifier's own format. None means conformant.
    pub violations: Vec<Value>,
}

/// What a verifier states in an attestation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttestationDraft {
    /// The verifier's identity.
    pub verifier: String,
    /// The tools that were called. Verdicts on one tool are joined, and the manifest's other tools
    /// are listed as unexercised.
    pub tools: Vec<ToolVerdict>,
    /// When, and for how long.
    pub issue: Issue,
}

impl AttestationDraft {
    /// Signs the verdicts, good or bad, for this very manifest. A key of the publisher's is refused.
    ///
    /// # Errors
    /// If `key` is the publisher's, or a tool is not in the manifest.
    pub fn sign(
        &self,
        manifest: &VerifiedManifest,
        key: &PrivateKey,
    ) -> Result<SignedAttestation, Error> {
        let signer = key.public().thumbprint();
        if manifest.publisher_keys().contains(&signer) {
            return Err(Error::SelfAttested(signer));
        }
        let mut seen = BTreeMap::<&str, Vec<&Value>>::new();
        for tool in &self.tools {
            if manifest.manifest().named(Kind::Tool, &tool.name).is_none_or(<[_]>::is_empty) {
                return Err(Error::NotInManifest(Kind::Tool, excerpt(&tool.name)));
            }
            seen.entry(&tool.name).or_default().extend(&tool.violations);
        }
        let verdict = |(name, found): (_, &Vec<_>)| json!({"name": name, "conformant": found.is_empty(), "violations": found});
        let unexercised = manifest.names(Kind::Tool).filter(|name| !seen.contains_key(name));

        let mut out = ObjectWriter::default();
        out.text("type", super::TYPE)
            .text("server", manifest.server().as_str())
            .text("manifestHash", &manifest.digest().to_string())
            .text("verifier", &self.verifier)
            .text("method", "runtime-observation")
            .text(
                "result",
                if seen.values().all(Vec::is_empty) { "conformant" } else { "nonconformant" },
            )
            .raw("tools", &Value::from_iter(seen.iter().map(verdict)).to_string())
            .raw("unexercised", &Value::from_iter(unexercised).to_string());
        self.issue.write(&mut out)?;
        let json = out.signed("attestation", &[("signature", key, Typ::NONE)])?;
        SignedAttestation::parse(json.as_bytes())
    }
}
