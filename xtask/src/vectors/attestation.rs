//! SEP-3140: a verifier's attestation of one manifest.

use anyhow::Result;
use serde_json::{Value, json};
use toolbound_declarations::SignedAttestation;

use super::declarations::{self, sample};
use super::jose::key::{Key, digest, patched};
use super::{Basis, Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "attestation",
    about: "Input: `bundle`, which verifies under the publisher's `jwks` for `server` at the time \
            `at`, and an `attestation` with the trusted `verifierJwks`. Answer: `valid`, and if \
            true the sorted names of the tools that are `attested`.",
    cases,
    answer,
};

const VERIFIER: Key = Key::Es256(7);
/// A key of the publisher's that did not sign this manifest.
const SPARE: Key = Key::EdDsa(8);

fn answer(input: &Value) -> Result<Value> {
    let manifest = declarations::verify(input)??;
    let (keys, at) = (declarations::keys(input, "verifierJwks")?, declarations::time(input)?);
    let attestation = SignedAttestation::parse(&declarations::json(input, "attestation")?);
    Ok(match attestation.and_then(|attestation| attestation.verify(&manifest, &keys, at)) {
        Ok(verified) => json!({"valid": true, "attested": Value::from_iter(verified.attested())}),
        Err(error) => json!({"valid": false, "code": error.code()}),
    })
}

fn verdict(name: &str, conformant: bool, violations: &[&str]) -> Value {
    json!({"name": name, "conformant": conformant, "violations": violations})
}

fn body(changes: Value) -> Result<Value> {
    let good = json!({
        "type": "mcp-capability-conformance", "server": sample::SERVER,
        "manifestHash": digest(&sample::manifest(json!({}))?)?,
        "verifier": "https://example.com/verifier.json", "method": "runtime-observation",
        "result": "conformant", "tools": [verdict("count", true, &[]), verdict("weigh", true, &[])],
        "issuedAt": sample::ISSUED, "expiresAt": "2026-03-02T10:00:00Z", "nonce": "a-1",
    });
    Ok(patched(good, changes))
}

/// The tools that must be attested, or our code for the refusal.
type Expected = Result<&'static [&'static str], &'static str>;

fn case(
    id: &str,
    basis: Basis,
    attestation: Value,
    trusted: Key,
    expected: Expected,
) -> Result<Case> {
    let input = json!({
        "bundle": sample::bundle(sample::KEY, &sample::manifest(json!({}))?)?,
        "jwks": Key::jwks(&[sample::KEY, SPARE])?, "server": sample::SERVER, "at": sample::AT,
        "attestation": attestation, "verifierJwks": Key::jwks(&[trusted])?,
    });
    Ok(match expected {
        Ok(tools) => Case::new(id, basis, input, json!({"valid": true, "attested": tools})),
        Err(code) => Case::new(id, basis, input, json!({"valid": false})).code(code),
    })
}

fn cases() -> Result<Vec<Case>> {
    let spec = || Basis::spec("SEP-3140, Capability conformance, mechanism 2");
    let coverage = || Basis::ruling("A tool that the verifier never exercised is unattested.");
    let failure = || Basis::ruling("Any sign of nonconformance fails the whole attestation.");
    let format = || {
        Basis::ruling(
            "An attestation names its type and server, and has a validity window and a nonce.",
        )
    };
    let clean = verdict("count", true, &[]);
    let (nonconformant, malformed) =
        (Err("attestation.nonconformant"), Err("declarations.malformed"));
    let resigned = digest(&sample::manifest(json!({"nonce": "n-2"}))?)?;
    let rows: [(&str, Basis, Value, Expected); _] = [
        ("conformant", spec(), json!({}), Ok(&["count", "weigh"])),
        ("tool-left-out", coverage(), json!({"tools": [clean]}), Ok(&["count"])),
        ("tool-unexercised", coverage(), json!({"unexercised": ["count"]}), Ok(&["weigh"])),
        (
            "tool-not-in-manifest",
            coverage(),
            json!({"tools": [verdict("spill", true, &[])]}),
            Ok(&[]),
        ),
        ("nonconformant", failure(), json!({"result": "nonconformant"}), nonconformant),
        ("unknown-result", failure(), json!({"result": "partial"}), nonconformant),
        (
            "one-tool-failed",
            failure(),
            json!({"tools": [clean, verdict("weigh", false, &[])]}),
            nonconformant,
        ),
        (
            "conformant-with-violations",
            failure(),
            json!({"tools": [verdict("count", true, &["spawn"])]}),
            nonconformant,
        ),
        (
            "manifest-signed-again",
            spec(),
            json!({"manifestHash": resigned}),
            Err("attestation.wrong-manifest"),
        ),
        (
            "other-server",
            format(),
            json!({"server": "https://mcp.example.net/mcp"}),
            Err("attestation.wrong-server"),
        ),
        (
            "expired",
            format(),
            json!({"expiresAt": "2026-03-01T10:28:59Z"}),
            Err("attestation.expired"),
        ),
        (
            "not-yet-valid",
            format(),
            json!({"issuedAt": "2026-03-01T10:31:01Z"}),
            Err("attestation.not-yet-valid"),
        ),
        ("other-type", format(), json!({"type": "mcp-code-review"}), malformed),
        ("no-nonce", format(), json!({"nonce": null}), malformed),
    ];
    let signed = |key: Key, body: Value| {
        Ok::<_, anyhow::Error>(json!({"signature": key.sign(None, &body)?, "attestation": body}))
    };
    let mut cases = Vec::new();
    for (id, basis, changes, expected) in rows {
        cases.push(case(id, basis, signed(VERIFIER, body(changes)?)?, VERIFIER, expected)?);
    }

    let good = body(json!({}))?;
    let edited = patched(
        signed(VERIFIER, body(json!({"result": "nonconformant"}))?)?,
        json!({"attestation": good}),
    );
    let separate = Basis::ruling("No key of the publisher's may attest, whoever trusts it.");
    let (forged, own) = (Err("attestation.bad-signature"), Err("attestation.by-publisher"));
    cases.extend([
        case("edited", spec(), edited, VERIFIER, forged)?,
        case("untrusted-verifier", spec(), signed(Key::Es256(9), good.clone())?, VERIFIER, forged)?,
        case("by-the-signer", spec(), signed(sample::KEY, good.clone())?, sample::KEY, own)?,
        case("by-another-publisher-key", separate, signed(SPARE, good)?, SPARE, own)?,
    ]);
    Ok(cases)
}
