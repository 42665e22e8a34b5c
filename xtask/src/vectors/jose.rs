//! RFC 7515 signatures, and the keys that verify them.

pub(super) mod key;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use toolbound_jose::{KeySet, Typ};

use super::{Basis, Case, Suite};
use key::{Key, b64, patched};

pub(super) const SUITE: Suite = Suite {
    name: "jose",
    about: "Input: `jwks`, `jws`, and for a detached JWS its `payload` as text. `typ`, if present, \
            is the type that the header must have. Answer: `valid`, and if true the RFC 7638 \
            thumbprint of the key that verified, as `signer`.",
    cases,
    answer,
};

const PAYLOAD: &str = r#"{"note":"café"}"#;
const TYP: &str = "example+jws";
const EC: Key = Key::Es256(1);
const ED: Key = Key::EdDsa(2);

fn answer(input: &Value) -> Result<Value> {
    let text = |member| input.get(member).and_then(Value::as_str);
    let typ = match text("typ") {
        None => Typ::NONE,
        Some(TYP) => Typ::new(TYP),
        Some(other) => bail!("unexpected `typ` {other:?}"),
    };
    let jws = text("jws").context("no `jws`")?;
    let keys = KeySet::parse(input.get("jwks").context("no `jwks`")?.to_string().as_bytes());
    let verified = keys.and_then(|keys| match text("payload") {
        Some(payload) => keys.verify_detached(typ, jws, payload.as_bytes()),
        None => keys.verify_compact(typ, jws),
    });
    Ok(match verified {
        Ok(proof) => json!({"valid": true, "signer": proof.signer().thumbprint()}),
        Err(error) => json!({"valid": false, "code": error.code()}),
    })
}

/// The signer that must be found, or our code for the refusal.
type Verdict = Result<Key, &'static str>;

/// A case whose input is a good one with `changes` made to it.
fn case(id: &str, basis: Basis, changes: Value, verdict: Verdict) -> Result<Case> {
    let keys = [patched(EC.jwk()?, json!({"kid": "ec"})), patched(ED.jwk()?, json!({"kid": "ed"}))];
    let good = json!({"jwks": {"keys": keys}, "jws": signed(ED, r#"{"alg":"EdDSA"}"#)?, "payload": PAYLOAD});
    let input = patched(good, changes);
    Ok(match verdict {
        Ok(key) => Case::new(id, basis, input, json!({"valid": true, "signer": key.thumbprint()?})),
        Err(code) => Case::new(id, basis, input, json!({"valid": false})).code(code),
    })
}

fn signed(key: Key, header: &str) -> Result<String> {
    key.detached(header, PAYLOAD.as_bytes())
}

fn cases() -> Result<Vec<Case>> {
    Ok([signatures()?, headers()?, keys()?].concat())
}

fn signatures() -> Result<Vec<Case>> {
    let (malformed, bad) = (Err("jose.malformed-jws"), Err("jose.bad-signature"));
    let mut cases = Vec::new();
    for (name, key, stranger) in [("es256", EC, Key::Es256(3)), ("eddsa", ED, Key::EdDsa(3))] {
        let header = format!(r#"{{"alg":"{}"}}"#, key.alg());
        let jws = signed(key, &header)?;
        let compact = jws.replace("..", &format!(".{}.", b64(PAYLOAD)));
        let zeros = format!("{}..{}", b64(&header), b64([0; 64]));
        for (id, section, changes, verdict) in [
            ("detached", "RFC 7515 appendix F", json!({"jws": jws}), Ok(key)),
            ("compact", "RFC 7515 §7.1", json!({"jws": compact, "payload": null}), Ok(key)),
            ("edited-payload", "RFC 7515 §5.2", json!({"jws": jws, "payload": "{}"}), bad),
            ("other-key", "RFC 7515 §5.2", json!({"jws": signed(stranger, &header)?}), bad),
            ("all-zeros", "RFC 7515 §5.2", json!({"jws": zeros}), bad),
            (
                "no-signature",
                "RFC 7515 §5.2",
                json!({"jws": format!("{}..", b64(&header))}),
                malformed,
            ),
            ("padded", "RFC 7515 §2", json!({"jws": format!("{jws}==")}), malformed),
            ("four-parts", "RFC 7515 §7.1", json!({"jws": format!("{jws}.")}), malformed),
        ] {
            cases.push(case(&format!("{name}/{id}"), Basis::spec(section), changes, verdict)?);
        }
        let rule = Basis::ruling(
            "Where a detached JWS is expected, one that carries a payload is refused.",
        );
        cases.push(case(
            &format!("{name}/not-detached"),
            rule,
            json!({"jws": compact}),
            malformed,
        )?);
    }

    let header = r#"{"alg":"ES256"}"#;
    let signature = p256::ecdsa::Signature::from_slice(&EC.signature(header, PAYLOAD.as_bytes())?)?;
    let (r, s) = signature.split_scalars();
    let mirrored = p256::ecdsa::Signature::from_scalars(r, -s)?.to_bytes();
    let with = |signature: &[u8]| json!({"jws": format!("{}..{}", b64(header), b64(signature))});
    let basis = Basis::spec("RFC 7518 §3.4");
    cases.push(case("es256/other-s", basis.clone(), with(&mirrored), Ok(EC))?);
    cases.push(case("es256/der", basis, with(signature.to_der().as_bytes()), malformed)?);
    Ok(cases)
}

fn headers() -> Result<Vec<Case>> {
    let by_key = || Basis::ruling("Only ES256 and EdDSA are allowed, and the key decides which.");
    let purpose = || Basis::ruling("A signature counts only for the purpose that its `typ` names.");
    let strict = Basis::ruling("A header with a duplicate key is refused.");
    let (refused, extension) = (Err("jose.alg-not-allowed"), Err("jose.unsupported-extension"));
    let mut cases = Vec::new();
    for (id, basis, header, verdict) in [
        ("kid", Basis::spec("RFC 7515 §4.1.4"), r#"{"kid":"ed", "alg":"EdDSA"}"#, Ok(ED)),
        ("unknown-member", Basis::spec("RFC 7515 §4"), r#"{"alg":"EdDSA","x":1}"#, Ok(ED)),
        (
            "unknown-kid",
            Basis::spec("SEP-3140, Client verification, step 1"),
            r#"{"alg":"EdDSA","kid":"x"}"#,
            Err("jose.unknown-key"),
        ),
        ("no-alg", Basis::spec("RFC 7515 §4.1.1"), r#"{"kid":"ed"}"#, Err("jose.malformed-jws")),
        ("alg-case", Basis::spec("RFC 7515 §4.1.1"), r#"{"alg":"EDDSA"}"#, refused),
        ("alg-none", by_key(), r#"{"alg":"none"}"#, refused),
        ("alg-hs256", by_key(), r#"{"alg":"HS256"}"#, refused),
        ("alg-of-another-key", by_key(), r#"{"alg":"ES256","kid":"ed"}"#, Err("jose.alg-mismatch")),
        (
            "unknown-crit",
            Basis::spec("RFC 7515 §4.1.11"),
            r#"{"alg":"EdDSA","crit":["x"],"x":1}"#,
            extension,
        ),
        ("duplicate-alg", strict, r#"{"alg":"none","alg":"EdDSA"}"#, Err("jose.malformed-jws")),
        ("typ-unasked", purpose(), r#"{"alg":"EdDSA","typ":"example+jws"}"#, Err("jose.wrong-typ")),
        ("typ-generic", purpose(), r#"{"alg":"EdDSA","typ":"JOSE"}"#, Ok(ED)),
    ] {
        cases.push(case(
            &format!("header/{id}"),
            basis,
            json!({"jws": signed(ED, header)?}),
            verdict,
        )?);
    }
    for (id, header, verdict) in [
        ("right", r#"{"alg":"EdDSA","typ":"example+jws"}"#, Ok(ED)),
        ("full-media-type", r#"{"alg":"EdDSA","typ":"application/Example+JWS"}"#, Ok(ED)),
        ("other", r#"{"alg":"EdDSA","typ":"other+jws"}"#, Err("jose.wrong-typ")),
        ("absent", r#"{"alg":"EdDSA"}"#, Err("jose.wrong-typ")),
    ] {
        cases.push(case(
            &format!("typ/{id}"),
            purpose(),
            json!({"jws": signed(ED, header)?, "typ": TYP}),
            verdict,
        )?);
    }
    let stranger = Key::EdDsa(3);
    let header = String::from_utf8(toolbound_jcs::to_vec(
        &json!({"alg": "EdDSA", "jwk": stranger.jwk()?}),
    )?)?;
    let ignored = Basis::ruling("A key that the header carries is ignored.");
    cases.push(case(
        "header/own-key",
        ignored,
        json!({"jws": signed(stranger, &header)?}),
        Err("jose.bad-signature"),
    )?);
    Ok(cases)
}

fn keys() -> Result<Vec<Case>> {
    let ed = |changes| Ok::<_, anyhow::Error>(patched(ED.jwk()?, changes));
    let (unknown, malformed) = (Err("jose.unknown-key"), Err("jose.malformed-key"));
    let rsa = json!({"kty": "RSA", "n": "AQAB", "e": "AQAB"});
    let sound = || {
        Basis::ruling(
            "A private, malformed or small-order key of a supported type fails its whole set.",
        )
    };
    let neutral: Vec<u8> = [1].into_iter().chain([0; 31]).collect();
    let mut cases = Vec::new();
    for (id, basis, keys, verdict) in [
        ("beside-rsa", Basis::spec("RFC 7517 §5"), json!([rsa, ED.jwk()?]), Ok(ED)),
        (
            "optional-members",
            Basis::spec("RFC 7638 §3.2"),
            json!([ed(json!({"use": "sig", "alg": "EdDSA"}))?]),
            Ok(ED),
        ),
        (
            "second-of-two",
            Basis::spec("RFC 7515 appendix D"),
            json!([Key::EdDsa(3).jwk()?, ED.jwk()?]),
            Ok(ED),
        ),
        ("none", Basis::spec("RFC 7515 §5.2"), json!([]), unknown),
        (
            "for-encryption",
            Basis::spec("RFC 7517 §4.2"),
            json!([ed(json!({"use": "enc"}))?]),
            unknown,
        ),
        (
            "not-for-verifying",
            Basis::spec("RFC 7517 §4.3"),
            json!([ed(json!({"key_ops": ["encrypt"]}))?]),
            unknown,
        ),
        ("private", sound(), json!([ed(json!({"d": b64([2; 32])}))?]), malformed),
        ("small-order", sound(), json!([ED.jwk()?, ed(json!({"x": b64(neutral)}))?]), malformed),
        (
            "off-the-curve",
            sound(),
            json!([ED.jwk()?, patched(EC.jwk()?, json!({"y": b64([1; 32])}))]),
            malformed,
        ),
    ] {
        cases.push(case(&format!("keys/{id}"), basis, json!({"jwks": {"keys": keys}}), verdict)?);
    }
    Ok(cases)
}
