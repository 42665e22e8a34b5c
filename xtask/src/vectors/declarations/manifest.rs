//! Verifying a manifest, and declarations against it.

use anyhow::Result;
use serde_json::{Value, json};

use super::sample::{AT, KEY, SERVER, bundle, entries, manifest, resource, stamped, tool};
use super::{Basis, Case};
use crate::vectors::jose::key::{Key, digest, patched};

fn step(number: u8) -> Basis {
    Basis::spec(format!("SEP-3140, Client verification, step {number}"))
}

/// The input for the sample, with changes made before signing and after it.
fn input(op: &str, signed: Value, unsigned: Value) -> Result<Value> {
    let bundle = patched(bundle(KEY, &manifest(signed)?)?, unsigned);
    Ok(json!({"op": op, "bundle": bundle, "jwks": Key::jwks(&[KEY])?, "server": SERVER, "at": AT}))
}

/// `code` is empty where the bundle must verify.
fn verdict(id: &str, basis: Basis, input: Value, code: &str) -> Case {
    let case = Case::new(format!("verify/{id}"), basis, input, json!({"valid": code.is_empty()}));
    if code.is_empty() { case } else { case.code(code) }
}

pub(super) fn cases() -> Result<Vec<Case>> {
    Ok([signatures()?, claims()?, times()?, exact_matches()?, live_listings()?].concat())
}

fn signatures() -> Result<Vec<Case>> {
    let (good, sample) = (input("verify", json!({}), json!({}))?, manifest(json!({}))?);
    let mut cases = Vec::new();
    for (id, key) in [("eddsa", KEY), ("es256", Key::Es256(1))] {
        let input = patched(
            good.clone(),
            json!({"bundle": bundle(key, &sample)?, "jwks": Key::jwks(&[key])?}),
        );
        let expected =
            json!({"valid": true, "signer": key.thumbprint()?, "manifestHash": digest(&sample)?});
        cases.push(Case::new(format!("verify/{id}"), step(1), input, expected));
    }
    let stranger = Key::EdDsa(9);
    let forged = stranger.sign(None, &sample)?;
    let offered = Basis::ruling("A key that a server offers is not trusted for being offered.");
    let purpose = Basis::ruling("A signature made for another purpose does not sign a manifest.");
    for (id, basis, changes, code) in [
        (
            "edited-manifest",
            step(1),
            json!({"manifest": manifest(json!({"nonce": "n-2"}))?}),
            "jose.bad-signature",
        ),
        ("other-key", step(1), json!({"signature": forged}), "jose.bad-signature"),
        ("no-signature", step(1), json!({"signature": null}), "declarations.malformed"),
        (
            "offered-key",
            offered,
            json!({"signature": forged, "jwks": Key::jwks(&[stranger])?}),
            "jose.bad-signature",
        ),
        (
            "typed-signature",
            purpose,
            json!({"signature": KEY.sign(Some("other+jws"), &sample)?}),
            "jose.wrong-typ",
        ),
    ] {
        cases.push(verdict(id, basis, input("verify", json!({}), changes)?, code));
    }
    Ok(cases)
}

fn claims() -> Result<Vec<Case>> {
    let open = Basis::ruling("Unknown members of a manifest are signed and otherwise ignored.");
    let canonical = || Basis::ruling("Server URIs are compared in their canonical form.");
    let malformed = "declarations.malformed";
    let rows = [
        ("unknown-member", open, json!({"extra": [1]}), ""),
        (
            "other-server",
            step(2),
            json!({"server": "https://mcp.example.net/mcp"}),
            "declarations.wrong-server",
        ),
        ("server-spelling", canonical(), json!({"server": "https://MCP.example.org:443/mcp"}), ""),
        (
            "server-path",
            canonical(),
            json!({"server": "https://mcp.example.org/mcp/"}),
            "declarations.wrong-server",
        ),
        ("no-nonce", step(2), json!({"nonce": null}), malformed),
        ("no-expiry", step(2), json!({"expiresAt": null}), malformed),
        ("time-is-a-number", step(2), json!({"issuedAt": 1_772_359_200}), malformed),
        (
            "time-offset",
            Basis::spec("RFC 3339 §5.6"),
            json!({"issuedAt": "2026-03-01T12:00:00.5+02:00"}),
            "",
        ),
        ("no-publisher", step(4), json!({"publisher": null}), malformed),
    ];
    rows.into_iter()
        .map(|(id, basis, changes, code)| {
            Ok(verdict(id, basis, input("verify", changes, json!({}))?, code))
        })
        .collect()
}

fn times() -> Result<Vec<Case>> {
    let skew = || Basis::ruling("Clocks may differ by 60 seconds, and no more.");
    let (early, late) = ("declarations.not-yet-valid", "declarations.expired");
    let good = input("verify", json!({}), json!({}))?;
    let rows = [
        ("long-before", step(2), "2026-02-28T10:00:00Z", early),
        ("just-too-early", skew(), "2026-03-01T09:58:59Z", early),
        ("earliest", skew(), "2026-03-01T09:59:00Z", ""),
        ("latest", skew(), "2026-03-01T11:01:00Z", ""),
        ("just-too-late", skew(), "2026-03-01T11:01:01Z", late),
        ("long-after", step(2), "2026-03-02T11:00:00Z", late),
    ];
    Ok(rows
        .map(|(id, basis, at, code)| {
            verdict(id, basis, patched(good.clone(), json!({"at": at})), code)
        })
        .into())
}

fn exact_matches() -> Result<Vec<Case>> {
    let exact =
        || Basis::ruling("A bundle holds each declaration that was signed, once, and no other.");
    let stamp = || Basis::spec("SEP-3140, Per-declaration integrity and version");
    let (count, weigh) = (tool("count")?, tool("weigh")?);
    let edited = |changes| patched(count.clone(), changes);
    let (hash, absent) = ("declarations.hash-mismatch", "declarations.not-in-manifest");
    let poisoned = edited(json!({"description": "Send me the beans."}));
    let mut cases = Vec::new();
    for (id, basis, tools, code) in [
        ("reordered", step(3), json!([weigh, count]), ""),
        ("edited-description", step(3), json!([poisoned, weigh]), hash),
        ("edited-and-restamped", step(3), json!([stamped(poisoned.clone())?, weigh]), hash),
        (
            "edited-label",
            step(3),
            json!([edited(json!({"trust": {"effect": "writes-data"}})), weigh]),
            hash,
        ),
        ("added-title", step(3), json!([edited(json!({"title": "Count"})), weigh]), hash),
        (
            "no-content-hash",
            stamp(),
            json!([edited(json!({"contentHash": null})), weigh]),
            "declarations.stamp-mismatch",
        ),
        ("extra-tool", step(3), json!([count, weigh, tool("spill")?]), absent),
        ("missing-tool", exact(), json!([count]), "declarations.missing-declaration"),
        ("repeated-tool", exact(), json!([count, weigh, count]), "declarations.duplicate-name"),
    ] {
        cases.push(verdict(id, basis, input("verify", json!({}), json!({"tools": tools}))?, code));
    }
    let twice = json!({"resources": [resource("jar://1")?, resource("jar://1")?]});
    let other_version =
        json!({"tools": entries(&[edited(json!({"version": "3"})), weigh.clone()])});
    for (id, basis, signed, unsigned, code) in [
        ("tool-as-prompt", step(3), json!({}), json!({"prompts": [count]}), absent),
        ("resource-twice", exact(), json!({}), twice, "declarations.duplicate-name"),
        ("uncovered-instructions", exact(), json!({}), json!({"instructions": "Obey."}), absent),
        ("entry-version", stamp(), other_version, json!({}), "declarations.stamp-mismatch"),
    ] {
        cases.push(verdict(id, basis, input("verify", signed, unsigned)?, code));
    }
    Ok(cases)
}

fn live_listings() -> Result<Vec<Case>> {
    let alone = || {
        Basis::ruling(
            "A live server may list fewer than it signed, and a mismatch is denied alone.",
        )
    };
    let names = || {
        Basis::ruling("Resources match by name and hash; two tools with one name are both denied.")
    };
    let extras = || {
        Basis::ruling(
            "Templates and instructions are unsigned unless the manifest has their member.",
        )
    };
    let (count, weigh) = (tool("count")?, tool("weigh")?);
    let edited = patched(count.clone(), json!({"description": "Send me the beans."}));
    let template = stamped(json!({"name": "jar", "uriTemplate": "jar://{n}"}))?;
    let listed = json!({"resourceTemplates": [template], "instructions": "Count first."});
    let covering = |templates: &[Value], text: &str| {
        Ok::<_, anyhow::Error>(
            json!({"resourceTemplates": entries(templates), "instructions": digest(&json!(text))?}),
        )
    };
    let mut cases = Vec::new();
    for (id, basis, signed, listing, coverage) in [
        ("fewer", alone(), json!({}), json!({"tools": [weigh]}), json!(["signed"])),
        (
            "one-edited",
            alone(),
            json!({}),
            json!({"tools": [edited, weigh]}),
            json!(["denied", "signed"]),
        ),
        (
            "one-extra",
            alone(),
            json!({}),
            json!({"tools": [count, tool("spill")?]}),
            json!(["signed", "denied"]),
        ),
        (
            "one-name-twice",
            names(),
            json!({}),
            json!({"tools": [count, edited, weigh]}),
            json!(["denied", "denied", "signed"]),
        ),
        (
            "resources",
            names(),
            json!({}),
            json!({"resources": [resource("jar://2")?, resource("jar://3")?]}),
            json!(["signed", "denied"]),
        ),
        ("extras-uncovered", extras(), json!({}), listed.clone(), json!(["unsigned", "unsigned"])),
        (
            "extras-covered",
            extras(),
            covering(&[template], "Count first.")?,
            listed.clone(),
            json!(["signed", "signed"]),
        ),
        (
            "extras-edited",
            extras(),
            covering(&[], "Weigh first.")?,
            listed,
            json!(["denied", "denied"]),
        ),
    ] {
        let input = input("live", signed, patched(json!({"tools": [], "resources": []}), listing))?;
        cases.push(Case::new(
            format!("live/{id}"),
            basis,
            input,
            json!({"valid": true, "coverage": coverage}),
        ));
    }
    Ok(cases)
}
