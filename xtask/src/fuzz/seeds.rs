//! The inputs of the conformance vectors, in the layouts that the fuzz targets read.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toolbound_declarations::{Listing, PublisherDocument};
use toolbound_jcs::Digest;
use toolbound_jose::{Algorithm, PrivateKey};
use toolbound_regate::{Facts, Lock, Offer, TrustSettings, Unsigned, review};
use toolbound_seals::{Approval, ApprovalSubject, Delegation, Grant};

use super::samples;

type Seeds = Result<Vec<String>>;
type Target = (&'static str, fn() -> Seeds);

pub(super) const TARGETS: [Target; 13] = [
    ("bounds", bounds),
    ("config", config),
    ("guard", guard),
    ("hosts", || Ok(from_samples(samples::HOSTS))),
    ("http", || Ok(from_samples(samples::HTTP))),
    ("json", json),
    ("listener", || Ok(from_samples(samples::LISTENER))),
    ("logs", || Ok(from_samples(samples::LOGS))),
    ("packages", || Ok(from_samples(samples::PACKAGES))),
    ("router", || Ok(from_samples(samples::ROUTER))),
    ("rules", rules),
    ("sandbox", || Ok(from_samples(samples::SANDBOX))),
    ("signed", signed),
];

/// Parts the fields of a seed.
const SEPARATOR: &str = "\u{1e}";

fn inputs(name: &str) -> Result<Vec<Value>> {
    let suite = crate::vectors::SUITES.iter().find(|suite| suite.name == name);
    Ok((suite.context("no such suite")?.cases)()?.iter().map(|case| case.input().clone()).collect())
}

/// What is at each JSON pointer: a string's text, any other value's JSON, or nothing.
/// A field that is no pointer stands for itself.
fn seed(input: &Value, fields: &[&str]) -> String {
    let field = |field: &&str| match input.pointer(field) {
        Some(Value::String(text)) => text.clone(),
        Some(value) => value.to_string(),
        None if field.starts_with('/') => String::new(),
        None => (*field).to_owned(),
    };
    fields.iter().map(field).collect::<Vec<_>>().join(SEPARATOR)
}

fn from_suite(name: &str, fields: &[&str]) -> Seeds {
    Ok(inputs(name)?.iter().map(|input| seed(input, fields)).collect())
}

fn from_samples(samples: &[&[&str]]) -> Vec<String> {
    samples.iter().map(|fields| fields.join(SEPARATOR)).collect()
}

fn bounds() -> Seeds {
    let any_call = r#"[{"tool":"t","args":{"x":{"optional":{"glob":"**"}},"y":{"absent":true}}}]"#;
    let seeds = [
        from_suite("provenance", &["/provenance", any_call, "/tool", "/arguments"])?,
        from_suite("meet", &["/a", "/b", "/calls/0/tool", "/calls/0/arguments"])?,
        from_suite("meet", &["/a", "/b", "/calls/1/tool", "/calls/1/arguments"])?,
        from_suite("subset", &["/a", "/b", "t", r#"{"x":"/a/b"}"#])?,
        from_samples(samples::BOUNDS),
    ];
    Ok(seeds.concat())
}

fn config() -> Seeds {
    let seeds = [
        from_suite("capabilities", &["/blocks/0", "/blocks/0", "/access/connect"])?,
        from_suite("capabilities", &["/blocks/0", "/ceiling", "/access/read"])?,
        from_suite("capabilities", &["/block", "/other", "a.example"])?,
        from_suite("capabilities", &["{}", "{}", "/address"])?,
        from_suite("policy", &["/trust", "/operator"])?,
        from_samples(samples::CONFIG),
    ];
    Ok(seeds.concat())
}

fn guard() -> Seeds {
    // The target has a server and tools of its own, so only the host's side of a transcript is used.
    let step = |step: &Value| {
        let message = seed(step.get("host").map(|_| step)?, &["/host"]);
        Some(format!("h{}{SEPARATOR}a", message.replace("create_issue", "write")))
    };
    let script = |input: &Value| {
        let steps = input.get("steps").and_then(Value::as_array).into_iter().flatten();
        steps.filter_map(step).collect::<Vec<_>>().join(SEPARATOR)
    };
    Ok([inputs("guard")?.iter().map(script).collect(), from_samples(samples::GUARD)].concat())
}

fn json() -> Seeds {
    let messages = samples::GUARD.iter().flat_map(|steps| steps.iter());
    let messages = messages.filter_map(|step| Some([step.get(1..)?, "name"].join(SEPARATOR)));
    Ok([from_suite("jcs", &["/json", "a"])?, messages.collect(), from_samples(samples::JSON)]
        .concat())
}

fn rules() -> Seeds {
    let samples = from_samples(samples::RULES);
    let under = |reading| samples.iter().map(move |sample| format!("{reading}{SEPARATOR}{sample}"));
    let seeds = [
        from_suite("meet", &["a", "/a", "/b", "/calls/0/tool", "/calls/0/arguments"])?,
        from_suite("subset", &["a", "/a", "/b", "t", r#"{"x":"/a/b"}"#])?,
        ('a'..='t').flat_map(under).collect(),
    ];
    Ok(seeds.concat())
}

fn signed() -> Seeds {
    let bundle = ["b", "/server", "/at", "/jwks", "/verifierJwks", "/attestation", "/bundle"];
    let seeds = [
        from_suite("jose", &["j", "/jwks", "/jws", "/payload"])?,
        from_suite("declarations", &bundle)?,
        from_suite("attestation", &bundle)?,
        from_suite("regate", &["o", "/at", "/steps/0/offer", "/steps/1/offer"])?,
        from_suite("seals", &["s", "/roots/0", "/tool", "/arguments", "/provenance", "/seals"])?,
        files()?.iter().map(|file| ["f", file].join(SEPARATOR)).collect(),
        from_samples(samples::TERMS),
        vec![["a", approval()?.as_json()].join(SEPARATOR)],
    ];
    Ok(seeds.concat())
}

fn approval() -> Result<Approval> {
    let key = PrivateKey::from_random(Algorithm::Es256, &[2; 32])?;
    let subject = ApprovalSubject::new("urn:example:fs", "t", None, Digest::of(""))?;
    Ok(Approval::sign(&key, &subject, UNIX_EPOCH, Approval::DEFAULT_LIFETIME, [0; 16])?)
}

/// One of each stored format that no vector holds.
fn files() -> Seeds {
    let now = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    let old = PrivateKey::from_random(Algorithm::EdDsa, &[1; 32])?;
    let new = PrivateKey::from_random(Algorithm::Es256, &[2; 32])?;
    let mut publisher = PublisherDocument::new("https://example.org/p.json", old.public().clone());
    publisher.rotate(&old, &new, now)?;
    publisher.revoke(&new, old.public().thumbprint(), Some("lost"), now)?;
    let grant = Grant::new("host", r#"[{"tool":"t"}]"#).with_servers(["urn:example:fs"]);
    let delegation = Delegation::issue(
        &old,
        &grant.with_expiry(now + Duration::from_secs(60)),
        new.public(),
        now,
    )?;

    let listing = json!({"instructions": "Hi.", "tools": [{"name": "t", "description": "d"}]});
    let offer = Offer::unsigned(Listing::parse(listing.to_string().as_bytes())?);
    let (settings, mut lock) = (TrustSettings::default(), Lock::default());
    let first = review(&offer, &Facts::new(&settings, lock.server("s"), now));
    lock.server_mut("s").record(first.pending().flat_map(|entry| entry.consent(Unsigned::Allow)));
    Ok(vec![
        old.to_jwk().to_string(),
        new.to_jwk().to_string(),
        new.public().to_jwk(),
        publisher.to_json(),
        delegation.to_json(),
        offer.to_json(),
        lock.to_json()?,
        json!({"changed": [{"name": "t", "to": null, "material": true}]}).to_string(),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_has_seeds() {
        let folder = std::fs::read_dir(crate::workspace().join("xtask/fuzz/targets")).unwrap();
        let mut files: Vec<_> =
            folder.map(|entry| entry.unwrap().path().file_stem().unwrap().to_owned()).collect();
        files.sort();
        assert_eq!(files, TARGETS.map(|(name, _)| std::ffi::OsString::from(name)));
        assert!(TARGETS.iter().all(|(_, seeds)| !seeds().unwrap().is_empty()));
    }
}
