//! SEP-3140: content hashes, the signed manifest, and the life of a key.

mod key_life;
mod manifest;
pub(super) mod sample;

use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use toolbound_declarations::{
    Bundle, Coverage, Declaration, Error, KeyStanding, Kind, ServerUri, VerifiedManifest, rfc3339,
};
use toolbound_jose::{KeySet, Thumbprint};

use super::jose::key::digest;
use super::{Basis, Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "declarations",
    about: "The input's `op` picks the question. `hash`: the `contentHash` of `tool`, a JSON text. \
            `uri`: whether `uri` is `valid`, and its `canonical` form. The rest verify `bundle` \
            under `jwks` for `server` at the time `at`, and answer `valid`. `verify` wants an exact \
            match. `live` takes the bundle's declarations as a live listing, and gives `coverage`: \
            for tools, prompts, resources, templates and instructions in turn, one of `signed`, \
            `unsigned` and `denied` for each. `standing` says how the signer stands with the \
            `trusted` and `revoked` thumbprints: `trusted`, `endorsed`, `unknown` or `revoked`.",
    cases,
    answer,
};

fn answer(input: &Value) -> Result<Value> {
    let answered = match text(input, "op")? {
        "hash" => Declaration::parse(Kind::Tool, text(input, "tool")?.as_bytes())
            .map(|tool| json!({"valid": true, "contentHash": tool.content_hash()})),
        "uri" => text(input, "uri")?
            .parse()
            .map(|uri: ServerUri| json!({"valid": true, "canonical": uri})),
        "verify" => verify(input)?
            .map(|m| json!({"valid": true, "signer": m.signer(), "manifestHash": m.digest()})),
        "live" => {
            let (keys, server, at) =
                (keys(input, "jwks")?, text(input, "server")?.parse()?, time(input)?);
            bundle(input)?.and_then(|bundle| {
                let manifest = bundle.signed().verify(&keys, &server, at)?;
                let coverage =
                    manifest.check_listing(bundle.listing()).map(|(_, coverage)| match coverage {
                        Coverage::Signed => "signed",
                        Coverage::Unsigned => "unsigned",
                        Coverage::Denied(_) => "denied",
                    });
                Ok(json!({"valid": true, "coverage": Value::from_iter(coverage)}))
            })
        }
        "standing" => {
            let list = |member| -> Result<Vec<Thumbprint>> {
                Ok(serde_json::from_value(input.get(member).cloned().unwrap_or_else(|| json!([])))?)
            };
            let (trusted, revoked) = (list("trusted")?, list("revoked")?);
            let standing = match verify(input)? {
                Err(Error::KeyRevoked { .. }) => Ok(KeyStanding::Revoked),
                other => other.map(|manifest| manifest.standing(&trusted, &revoked)),
            };
            standing.map(|standing| match standing {
                KeyStanding::Trusted => json!({"standing": "trusted"}),
                KeyStanding::Endorsed { .. } => json!({"standing": "endorsed"}),
                KeyStanding::Unknown => json!({"standing": "unknown"}),
                KeyStanding::Revoked => json!({"standing": "revoked"}),
            })
        }
        other => bail!("unknown `op` {other:?}"),
    };
    Ok(answered.unwrap_or_else(|error| json!({"valid": false, "code": error.code()})))
}

fn text<'a>(input: &'a Value, member: &str) -> Result<&'a str> {
    input.get(member).and_then(Value::as_str).with_context(|| format!("no `{member}`"))
}

pub(super) fn json(input: &Value, member: &str) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(input.get(member).with_context(|| format!("no `{member}`"))?)?)
}

pub(super) fn keys(input: &Value, member: &str) -> Result<KeySet> {
    Ok(KeySet::parse(&json(input, member)?)?)
}

pub(super) fn time(input: &Value) -> Result<SystemTime> {
    rfc3339::parse(text(input, "at")?).context("`at` is not a time")
}

fn bundle(input: &Value) -> Result<Result<Bundle, Error>> {
    Ok(Bundle::parse(&json(input, "bundle")?))
}

/// The outer error is a broken case, and the inner one a refusal.
pub(super) fn verify(input: &Value) -> Result<Result<VerifiedManifest, Error>> {
    let (keys, server, at) = (keys(input, "jwks")?, text(input, "server")?.parse()?, time(input)?);
    Ok(bundle(input)?.and_then(|bundle| bundle.verify(&keys, &server, at)))
}

fn cases() -> Result<Vec<Case>> {
    Ok([hashes()?, uris(), manifest::cases()?, key_life::cases()?].concat())
}

fn hashes() -> Result<Vec<Case>> {
    let basis = Basis::spec("SEP-3140, Per-declaration integrity and version");
    let mut cases = Vec::new();
    for (id, tool, hashed) in [
        (
            "layout",
            "{ \"version\": \"1\",\n\"name\": \"\\u0061\" }",
            json!({"name": "a", "version": "1"}),
        ),
        ("own-hash-left-out", r#"{"name":"a","contentHash":"x"}"#, json!({"name": "a"})),
        (
            "nested-hash-kept",
            r#"{"name":"a","x":{"contentHash":1}}"#,
            json!({"name": "a", "x": {"contentHash": 1}}),
        ),
        ("title-counts", r#"{"name":"a","title":"A"}"#, json!({"name": "a", "title": "A"})),
        ("numbers", r#"{"name":"a","x":[1.50,1e2]}"#, json!({"name": "a", "x": [1.5, 100]})),
    ] {
        let expected = json!({"valid": true, "contentHash": digest(&hashed)?});
        cases.push(Case::new(
            format!("hash/{id}"),
            basis.clone(),
            json!({"op": "hash", "tool": tool}),
            expected,
        ));
    }
    for (id, section, tool, code) in [
        ("duplicate-key", "RFC 8785 §3.1", r#"{"name":"a","name":"b"}"#, "json.duplicate-key"),
        (
            "lone-surrogate",
            "RFC 8785 §3.2.2.2",
            r#"{"name":"a","x":"\ud800"}"#,
            "json.lone-surrogate",
        ),
    ] {
        let input = json!({"op": "hash", "tool": tool});
        cases.push(
            Case::new(format!("hash/{id}"), Basis::spec(section), input, json!({"valid": false}))
                .code(code),
        );
    }
    Ok(cases)
}

fn uris() -> Vec<Case> {
    let ours = || {
        Basis::ruling(
            "A server URI loses only case in its scheme and host, a default port and a lone `/` path.",
        )
    };
    let case = |(id, basis, uri, canonical): (&str, Basis, &str, Option<&str>)| {
        let (id, input) = (format!("uri/{id}"), json!({"op": "uri", "uri": uri}));
        match canonical {
            Some(canonical) => {
                Case::new(id, basis, input, json!({"valid": true, "canonical": canonical}))
            }
            None => Case::new(id, basis, input, json!({"valid": false}))
                .code("declarations.bad-server-uri"),
        }
    };
    let rows = [
        (
            "case",
            Basis::spec("RFC 3986 §6.2.2.1"),
            "HTTPS://Mcp.Example.org/Mcp%2f",
            Some("https://mcp.example.org/Mcp%2F"),
        ),
        (
            "default-port",
            Basis::spec("RFC 3986 §6.2.3"),
            "https://example.org:443/mcp",
            Some("https://example.org/mcp"),
        ),
        (
            "other-port",
            Basis::spec("RFC 3986 §6.2.3"),
            "https://example.org:80/mcp",
            Some("https://example.org:80/mcp"),
        ),
        ("lone-slash", ours(), "https://example.org/", Some("https://example.org")),
        ("trailing-slash", ours(), "https://example.org/mcp/", Some("https://example.org/mcp/")),
        ("urn", ours(), "URN:example:Notes", Some("urn:example:Notes")),
        ("fragment", Basis::spec("RFC 8707 §2"), "https://example.org/mcp#a", None),
        ("relative", Basis::spec("RFC 8707 §2"), "example.org/mcp", None),
        (
            "user",
            Basis::ruling("A server URI holds no user name."),
            "https://example.org@example.com/",
            None,
        ),
    ];
    rows.map(case).into()
}
