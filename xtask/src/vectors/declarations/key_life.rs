//! Endorsements and revocations. The proposal asks for rotation and revocation, and gives them no format.

use anyhow::Result;
use serde_json::{Value, json};

use super::sample::{AT, ISSUED, PUBLISHER, SERVER, bundle, manifest};
use super::{Basis, Case};
use crate::vectors::jose::key::{Key, patched};

const PINNED: u8 = 1;
const STRANGER: u8 = 99;

/// Keys by number, in alternating algorithms.
fn key(number: u8) -> Key {
    if number.is_multiple_of(2) { Key::Es256(number) } else { Key::EdDsa(number) }
}

fn endorsement(old: u8, new: u8, changes: Value) -> Result<Value> {
    let body = json!({"v": 1, "publisher": PUBLISHER, "key": key(old).jwk()?, "successor": key(new).jwk()?, "issuedAt": ISSUED});
    let body = patched(body, changes);
    Ok(json!({
        "endorsement": body,
        "signature": key(old).sign(Some("toolbound-key-endorsement+jws"), &body)?,
        "countersignature": key(new).sign(Some("toolbound-key-acceptance+jws"), &body)?,
    }))
}

fn revocation(signer: u8, revoked: u8) -> Result<Value> {
    let body = json!({"v": 1, "key": key(signer).jwk()?, "revoked": key(revoked).thumbprint()?, "issuedAt": ISSUED});
    Ok(
        json!({"revocation": body, "signature": key(signer).sign(Some("toolbound-key-revocation+jws"), &body)?}),
    )
}

/// A bundle that `signer` signed, beside these statements, for a client that pinned key 1.
fn input(signer: u8, endorsements: Vec<Value>, revocations: Vec<Value>) -> Result<Value> {
    let statements = json!({"endorsements": endorsements, "revocations": revocations});
    Ok(json!({
        "op": "standing", "bundle": patched(bundle(key(signer), &manifest(json!({}))?)?, statements),
        "jwks": Key::jwks(&[key(signer)])?, "server": SERVER, "at": AT,
        "trusted": [key(PINNED).thumbprint()?], "revoked": [],
    }))
}

/// Pairs of the key that signs a statement and the key that it is about.
type Pairs<'a> = &'a [(u8, u8)];

pub(super) fn cases() -> Result<Vec<Case>> {
    let flow = "Trust flows from a trusted key to those that it endorses, over at most 8 links.";
    let cut = "A revoked key is never trusted, and vouches for no other.";
    let who =
        "A revocation counts if a trusted or endorsed key signed it, or the key that it names.";
    let chain = |last: u8| Vec::from_iter((1..last).map(|n| (n, n + 1)));
    let rows: &[(&str, &str, u8, Pairs, Pairs, &str)] = &[
        ("pinned", flow, 1, &[], &[], "trusted"),
        ("new-key", flow, 2, &[], &[], "unknown"),
        ("endorsed", flow, 2, &[(1, 2)], &[], "endorsed"),
        ("backwards", flow, 2, &[(2, 1)], &[], "unknown"),
        ("by-a-stranger", flow, 2, &[(STRANGER, 2)], &[], "unknown"),
        ("out-of-order", flow, 3, &[(2, 3), (1, 2)], &[], "endorsed"),
        ("cycle", flow, 3, &[(2, 3), (3, 2)], &[], "unknown"),
        ("eight-links", flow, 9, &chain(9), &[], "endorsed"),
        ("nine-links", flow, 10, &chain(10), &[], "unknown"),
        ("revoked-by-itself", who, 1, &[], &[(1, 1)], "revoked"),
        ("revoked-by-predecessor", who, 2, &[(1, 2)], &[(1, 2)], "revoked"),
        ("revoked-by-successor", who, 1, &[(1, 2)], &[(2, 1)], "revoked"),
        ("revoked-by-a-stranger", who, 1, &[], &[(STRANGER, 1)], "trusted"),
        ("revoker-revoked-in-turn", who, 2, &[(1, 2)], &[(2, 1), (1, 2)], "revoked"),
        ("through-a-revoked-key", cut, 3, &[(1, 2), (2, 3)], &[(1, 2)], "unknown"),
        ("from-a-revoked-pin", cut, 2, &[(1, 2)], &[(1, 1)], "unknown"),
        ("round-a-revoked-key", cut, 3, &[(1, 2), (2, 3), (1, 3)], &[(1, 2)], "endorsed"),
    ];
    let case = |id: &str, rule, input, expected| {
        Case::new(format!("key-life/{id}"), Basis::ruling(rule), input, expected)
    };
    let mut cases = Vec::new();
    for &(id, rule, signer, endorsed, revoked, standing) in rows {
        let endorsements = endorsed
            .iter()
            .map(|(old, new)| endorsement(*old, *new, json!({})))
            .collect::<Result<_>>()?;
        let revocations =
            revoked.iter().map(|(by, key)| revocation(*by, *key)).collect::<Result<_>>()?;
        cases.push(case(
            id,
            rule,
            input(signer, endorsements, revocations)?,
            json!({"standing": standing}),
        ));
    }

    let good = endorsement(1, 2, json!({}))?;
    for (id, revoked, standing) in
        [("operator-revokes-signer", 2, "revoked"), ("operator-revokes-voucher", 1, "unknown")]
    {
        let input = patched(
            input(2, vec![good.clone()], vec![])?,
            json!({"revoked": [key(revoked).thumbprint()?]}),
        );
        cases.push(case(id, cut, input, json!({"standing": standing})));
    }
    let elsewhere = endorsement(1, 2, json!({"publisher": "https://example.net/publisher.json"}))?;
    let rule = "An endorsement holds for the publisher that it names.";
    cases.push(case(
        "other-publisher",
        rule,
        input(2, vec![elsewhere], vec![])?,
        json!({"standing": "unknown"}),
    ));

    let rule = "A key statement that does not verify fails the manifest that carries it.";
    let bad = "declarations.bad-key-statement";
    for (id, statement, code) in [
        ("forged", endorsement(3, 2, json!({"key": key(1).jwk()?}))?, bad),
        ("not-accepted", endorsement(1, 4, json!({"successor": key(2).jwk()?}))?, bad),
        (
            "no-countersignature",
            patched(good, json!({"countersignature": null})),
            "declarations.malformed",
        ),
        ("newer-format", endorsement(1, 2, json!({"v": 2}))?, "declarations.newer-format"),
    ] {
        cases.push(
            case(id, rule, input(2, vec![statement], vec![])?, json!({"valid": false})).code(code),
        );
    }
    Ok(cases)
}
