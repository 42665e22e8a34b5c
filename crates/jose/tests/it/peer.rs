//! jsonwebtoken as an independent implementation, in both directions.

use jsonwebtoken::{
    DecodingKey, EncodingKey, Header, Validation,
    jwk::{Jwk, ThumbprintHash},
};
use serde_json::{Value, json};
use toolbound_jose::{Algorithm, KeySet, PrivateKey, Typ};

use crate::{ALGORITHMS, b64, key, unb64};

fn algorithm(key: &PrivateKey) -> jsonwebtoken::Algorithm {
    key.public().algorithm().as_str().parse().unwrap()
}

/// The peer takes PKCS #8: a fixed prefix, then the secret.
fn encoding_key(key: &PrivateKey) -> EncodingKey {
    let jwk: Value = serde_json::from_str(&key.to_jwk()).unwrap();
    let der = |prefix| [unb64(prefix), unb64(jwk["d"].as_str().unwrap())].concat();
    if key.public().algorithm() == Algorithm::Es256 {
        EncodingKey::from_ec_der(&der("MEECAQAwEwYHKoZIzj0CAQYIKoZIzj0DAQcEJzAlAgEBBCA"))
    } else {
        EncodingKey::from_ed_der(&der("MC4CAQAwBQYDK2VwBCIEIA"))
    }
}

pub(crate) fn sign(key: &PrivateKey, input: &str) -> String {
    jsonwebtoken::crypto::sign(input.as_bytes(), &encoding_key(key), algorithm(key)).unwrap()
}

#[test]
fn the_peer_verifies_what_we_sign() {
    for key in ALGORITHMS.map(|algorithm| key(algorithm, 3)) {
        let jwk: Jwk = serde_json::from_str(&key.public().to_jwk()).unwrap();
        let thumbprint = jwk.thumbprint(ThumbprintHash::SHA256).unwrap();
        assert_eq!(thumbprint, key.public().thumbprint().to_string());

        let claims = json!({"sub": "€", "exp": 99_999_999_999_u64});
        let detached = key.sign_detached(Typ::new("t+jws"), claims.to_string().as_bytes());
        let decode = |payload: &Value| {
            let token = detached.replace("..", &format!(".{}.", b64(payload.to_string())));
            let decoding = DecodingKey::from_jwk(&jwk).unwrap();
            jsonwebtoken::decode::<Value>(&token, &decoding, &Validation::new(algorithm(&key)))
        };
        let token = decode(&claims).unwrap();
        assert_eq!((token.claims, token.header.typ.as_deref()), (claims, Some("t+jws")));
        assert!(decode(&json!({"sub": "$", "exp": 99_999_999_999_u64})).is_err());
    }
}

#[test]
fn we_verify_what_the_peer_signs() {
    for key in ALGORITHMS.map(|algorithm| key(algorithm, 4)) {
        let encoding = encoding_key(&key);
        let jwk = Jwk::from_encoding_key(&encoding, algorithm(&key)).unwrap();
        let keys = KeySet::parse(json!({"keys": [jwk]}).to_string().as_bytes()).unwrap();
        let token =
            jsonwebtoken::encode(&Header::new(algorithm(&key)), &json!({"a": 1}), &encoding)
                .unwrap();

        let verified = keys.verify_compact(Typ::NONE, &token).unwrap();
        assert_eq!((verified.payload(), verified.signer()), (&br#"{"a":1}"#[..], key.public()));
        let detached = token.replace(&b64(r#"{"a":1}"#), "");
        assert!(keys.verify_detached(Typ::NONE, &detached, br#"{"a":1}"#).is_ok());
        assert!(keys.verify_detached(Typ::NONE, &detached, br#"{"a":2}"#).is_err());
    }
}
