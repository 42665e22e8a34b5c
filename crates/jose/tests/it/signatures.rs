use toolbound_jose::{Algorithm, KeySet, Typ};

use crate::{ALGORITHMS, b64, key, peer, unb64};

const SEAL: Typ = Typ::new("seal+jws");

/// The verdict on a genuine signature under a header of the test's choosing.
fn under_header(header: &str, typ: Typ) -> &'static str {
    let key = key(Algorithm::EdDsa, 1).with_kid("k");
    let header = b64(header);
    let signature = peer::sign(&key, &format!("{header}.{}", b64("x")));
    let keys = KeySet::from_iter([key.public().clone()]);
    keys.verify_detached(typ, &format!("{header}..{signature}"), b"x")
        .map_or_else(|e| e.code(), |_| "ok")
}

#[test]
fn headers_are_read_strictly() {
    for (header, verdict) in [
        (r#"{"alg":"EdDSA"}"#, "ok"),
        (r#"{"alg":"Ed25519", "kid":"k", "other":1}"#, "ok"),
        (r#"{"alg":"EdDSA","typ":"JWT"}"#, "ok"),
        (r#"{"alg":"EdDSA","typ":"seal+jws"}"#, "jose.wrong-typ"),
        (r#"{"alg":"EdDSA","kid":"other"}"#, "jose.unknown-key"),
        (r#"{"alg":"ES256"}"#, "jose.alg-mismatch"),
        (r#"{"alg":"none"}"#, "jose.alg-not-allowed"),
        (r#"{"alg":"HS256"}"#, "jose.alg-not-allowed"),
        (r#"{"alg":"eddsa"}"#, "jose.alg-not-allowed"),
        (r#"{"alg":"EdDSA","crit":[]}"#, "jose.unsupported-extension"),
        (r#"{"alg":"EdDSA","b64":false}"#, "jose.unsupported-extension"),
        (r#"{"alg":"none","alg":"EdDSA"}"#, "jose.malformed-jws"),
        (r#"{"alg":"EdDSA","kid":1}"#, "jose.malformed-jws"),
        (r#"["alg","EdDSA"]"#, "jose.malformed-jws"),
        ("{}", "jose.malformed-jws"),
    ] {
        assert_eq!(under_header(header, Typ::NONE), verdict, "{header}");
    }
}

#[test]
fn a_signature_serves_one_purpose() {
    assert_eq!(under_header(r#"{"alg":"EdDSA","typ":"application/Seal+JWS"}"#, SEAL), "ok");
    assert_eq!(under_header(r#"{"alg":"EdDSA","typ":"text/seal+jws"}"#, SEAL), "jose.wrong-typ");
    assert_eq!(under_header(r#"{"alg":"EdDSA","typ":"JWT"}"#, SEAL), "jose.wrong-typ");
    assert_eq!(under_header(r#"{"alg":"EdDSA"}"#, SEAL), "jose.wrong-typ");
}

#[test]
fn the_signer_is_the_key_that_verified_whatever_the_kid() {
    let (honest, impostor) = (key(Algorithm::EdDsa, 1), key(Algorithm::EdDsa, 2));
    let (honest, impostor) = (honest.with_kid("k"), impostor.with_kid("k"));
    let jws = impostor.sign_detached(SEAL, b"x");
    let mut keys = KeySet::from_iter([honest.public().clone()]);
    assert_eq!(keys.verify_detached(SEAL, &jws, b"x").unwrap_err().code(), "jose.bad-signature");
    keys.insert(impostor.public().clone());
    assert_eq!(keys.verify_detached(SEAL, &jws, b"x").unwrap().signer(), impostor.public());
}

#[test]
fn no_edit_of_a_jws_verifies() {
    let mut random = fastrand::Rng::with_seed(7515);
    for algorithm in ALGORITHMS {
        let key = key(algorithm, 1);
        let jws = key.sign_compact(SEAL, b"payload");
        assert_eq!(key.public().verify_compact(SEAL, &jws).unwrap().payload(), b"payload");
        for _ in 0..100 {
            let mut edited = jws.clone();
            let at = random.usize(..edited.len());
            let c = random
                .choice(["A", "Q", "g", "w", "_", "-", ".", "=", " ", "\n", "+", "/", "é"])
                .unwrap();
            match random.u8(..3) {
                0 => edited.insert_str(at, c),
                1 => edited.replace_range(at..=at, c),
                _ => edited.truncate(at),
            }
            assert_eq!(
                key.public().verify_compact(SEAL, &edited).is_ok(),
                edited == jws,
                "{edited}"
            );
        }
        for edited in [format!("{jws}=="), format!("{jws}."), format!("{jws}\n")] {
            assert!(key.public().verify_compact(SEAL, &edited).is_err());
        }
        let attached = key.public().verify_detached(SEAL, &jws, b"payload");
        assert_eq!(attached.unwrap_err().code(), "jose.malformed-jws");
    }
}

#[test]
fn either_s_verifies_in_es256_and_zero_does_not() {
    let key = key(Algorithm::Es256, 1);
    let jws = key.sign_detached(SEAL, b"x");
    let (header, signature) = jws.split_once("..").unwrap();
    let (r, s) = p256::ecdsa::Signature::from_slice(&unb64(signature)).unwrap().split_scalars();
    let mirrored = p256::ecdsa::Signature::from_scalars(r, -s).unwrap().to_bytes();
    let verify = |bytes: &[u8]| {
        key.public().verify_detached(SEAL, &format!("{header}..{}", b64(bytes)), b"x").is_ok()
    };
    assert!(verify(&mirrored));
    assert!(!verify(&[0; 64]));
}
