use serde_json::{Value, json};
use toolbound_jcs::Document;
use toolbound_jose::{Algorithm, KeySet, PrivateKey, PublicKey, Thumbprint, Typ};

use crate::{ALGORITHMS, b64, key};

fn public_jwk(algorithm: Algorithm) -> Value {
    serde_json::to_value(key(algorithm, 1).public()).unwrap()
}

fn set(keys: &[Value]) -> Result<KeySet, toolbound_jose::Error> {
    KeySet::parse(json!({ "keys": keys }).to_string().as_bytes())
}

#[test]
fn keys_survive_storage() {
    for algorithm in ALGORITHMS {
        let key = key(algorithm, 1).with_kid("a \"kid\"\n\\ é");
        let loaded = PrivateKey::from_jwk(key.to_jwk().as_bytes()).unwrap();
        assert_eq!(loaded.sign_detached(Typ::NONE, b"x"), key.sign_detached(Typ::NONE, b"x"));

        let public = key.public();
        let by_serde: PublicKey = serde_json::from_str(&public.to_jwk()).unwrap();
        assert_eq!((&by_serde, by_serde.kid()), (public, public.kid()));
        let keys = KeySet::from_iter([public.clone(), public.clone()]);
        assert_eq!(keys.keys().len(), 1);
        assert_eq!(KeySet::parse(keys.to_json().as_bytes()).unwrap(), keys);
        assert_eq!(KeySet::parse(&serde_json::to_vec(&keys).unwrap()).unwrap(), keys);
        assert_eq!(public.thumbprint().to_string().parse(), Ok(public.thumbprint()));
    }
}

#[test]
fn the_secret_is_never_shown() {
    for algorithm in ALGORITHMS {
        let key = key(algorithm, 0x41);
        let secret = b64([0x41; 32]);
        let jwk = key.to_jwk();
        assert!(jwk.contains(&secret));
        let shown = [
            format!("{key:?}"),
            key.public().to_jwk(),
            PublicKey::from_jwk(jwk.as_bytes()).unwrap_err().to_string(),
            PrivateKey::from_jwk(jwk.trim_end_matches('}').as_bytes()).unwrap_err().to_string(),
        ];
        for text in shown {
            assert!(!text.contains("QUFBQUFB") && !text.contains("65, 65"), "{text}");
        }
    }
}

#[test]
fn a_secret_must_match_its_public_half() {
    for algorithm in ALGORITHMS {
        let mut jwk = public_jwk(algorithm);
        let error = PrivateKey::from_jwk(jwk.to_string().as_bytes()).unwrap_err();
        assert_eq!(error.to_string(), "malformed key: `d` is missing");
        jwk["d"] = b64([2; 32]).into();
        let error = PrivateKey::from_jwk(jwk.to_string().as_bytes()).unwrap_err();
        assert!(error.to_string().contains("`d` is not the secret"), "{error}");
    }
}

#[test]
fn bytes_outside_the_p256_range_make_no_key() {
    for byte in [0, 0xff] {
        let error = PrivateKey::from_random(Algorithm::Es256, &[byte; 32]).unwrap_err();
        assert_eq!(error.code(), "jose.unusable-randomness");
    }
}

#[test]
fn foreign_keys_are_skipped() {
    let with = |name: &str, value: Value| {
        let mut jwk = public_jwk(Algorithm::Es256);
        jwk[name] = value;
        jwk
    };
    let keys = set(&[
        json!({"kty": "RSA", "n": "AQAB", "e": "AQAB"}),
        json!({"kty": "oct", "k": "AQAB"}),
        json!({"kty": "OKP", "crv": "X25519", "x": b64([9; 32])}),
        with("crv", json!("P-384")),
        with("use", json!("enc")),
        with("alg", json!("ECDH-ES")),
        with("key_ops", json!(["deriveKey"])),
        public_jwk(Algorithm::EdDsa),
    ]);
    assert_eq!(keys.unwrap().keys(), [key(Algorithm::EdDsa, 1).public().clone()]);
}

#[test]
fn a_malformed_key_names_its_field() {
    let mut identity = [0; 32];
    identity[0] = 1;
    // y = p + 3 is a second spelling of the point whose y is 3.
    let mut unreduced = [0xff; 32];
    (unreduced[0], unreduced[31]) = (0xf0, 0x7f);
    for (algorithm, field, value) in [
        (Algorithm::Es256, "x", json!(b64([1; 31]))),
        (Algorithm::Es256, "x", json!(b64([1; 33]))),
        (Algorithm::Es256, "y", json!(b64([1; 32]))),
        (Algorithm::Es256, "kid", json!(1)),
        (Algorithm::Es256, "key_ops", json!("verify")),
        (Algorithm::EdDsa, "x", json!(b64(identity))),
        (Algorithm::EdDsa, "x", json!(b64(unreduced))),
        (Algorithm::EdDsa, "d", json!(b64([1; 32]))),
    ] {
        let mut jwk = public_jwk(algorithm);
        jwk[field] = value;
        let error = set(&[public_jwk(algorithm), jwk]).unwrap_err();
        assert_eq!(error.code(), "jose.malformed-key");
        assert!(error.to_string().contains(&format!("`keys[1].{field}`")), "{error}");
    }
    for text in ["", "[]", "{}", r#"{"keys":{}}"#, r#"{"keys":[1]}"#, r#"{"keys":[],"keys":[]}"#] {
        assert_eq!(KeySet::parse(text.as_bytes()).unwrap_err().code(), "jose.malformed-key");
    }
    assert!("short".parse::<Thumbprint>().is_err());
}

#[test]
fn the_key_limit_is_exact() {
    let json = json!({"keys": ALGORITHMS.map(public_jwk)}).to_string();
    let document = Document::parse(json.as_bytes()).unwrap();
    assert_eq!(KeySet::from_node(document.root(), 2).unwrap().keys().len(), 2);
    assert_eq!(KeySet::from_node(document.root(), 1).unwrap_err().code(), "jose.too-many-keys");
}

#[test]
fn a_set_finds_a_key_by_its_thumbprint() {
    let [first, second, absent] = [1, 2, 3].map(|n| key(Algorithm::EdDsa, n).public().clone());
    let keys = KeySet::from_iter([first, second.clone()]);
    assert_eq!(keys.get(second.thumbprint()), Some(&second));
    assert_eq!(keys.get(absent.thumbprint()), None);
    assert!(!keys.is_empty() && set(&[json!({"kty": "RSA"})]).unwrap().is_empty());
}
