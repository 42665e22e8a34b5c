//! Fixed keys that sign anything, built on the curve crates so that no input comes from the code under test.

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64URL;
use p256::ecdsa::signature::Signer as _;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

/// An algorithm, and the byte that its secret repeats.
#[derive(Clone, Copy)]
pub(crate) enum Key {
    Es256(u8),
    EdDsa(u8),
}

pub(crate) fn b64(bytes: impl AsRef<[u8]>) -> String {
    BASE64URL.encode(bytes)
}

/// The `sha256-…` digest of a value's canonical form.
pub(crate) fn digest(value: &Value) -> Result<String> {
    Ok(format!("sha256-{}", b64(Sha256::digest(toolbound_jcs::to_vec(value)?))))
}

/// The object with each of `changes` set, or removed where it is `null`.
pub(crate) fn patched(mut object: Value, changes: Value) -> Value {
    if let (Some(members), Value::Object(changes)) = (object.as_object_mut(), changes) {
        for (name, value) in changes {
            if value.is_null() {
                members.remove(&name)
            } else {
                members.insert(name, value)
            };
        }
    }
    object
}

impl Key {
    pub(crate) fn alg(self) -> &'static str {
        match self {
            Self::Es256(_) => "ES256",
            Self::EdDsa(_) => "EdDSA",
        }
    }

    /// The public JWK, with only the members that RFC 7638 hashes.
    pub(crate) fn jwk(self) -> Result<Value> {
        Ok(match self {
            Self::Es256(seed) => {
                let key = p256::ecdsa::SigningKey::from_slice(&[seed; 32])?;
                let point = key.verifying_key().to_sec1_point(false);
                json!({"kty": "EC", "crv": "P-256", "x": point.x().map(b64), "y": point.y().map(b64)})
            }
            Self::EdDsa(seed) => {
                let key = ed25519_dalek::SigningKey::from_bytes(&[seed; 32]).verifying_key();
                json!({"kty": "OKP", "crv": "Ed25519", "x": b64(key.as_bytes())})
            }
        })
    }

    pub(crate) fn thumbprint(self) -> Result<String> {
        Ok(b64(Sha256::digest(toolbound_jcs::to_vec(&self.jwk()?)?)))
    }

    pub(crate) fn jwks(keys: &[Self]) -> Result<Value> {
        Ok(json!({"keys": keys.iter().map(|key| key.jwk()).collect::<Result<Vec<_>>>()?}))
    }

    /// The raw signature of `payload` under exactly this header text.
    pub(crate) fn signature(self, header: &str, payload: &[u8]) -> Result<Vec<u8>> {
        let input = format!("{}.{}", b64(header), b64(payload));
        Ok(match self {
            Self::Es256(seed) => {
                let key = p256::ecdsa::SigningKey::from_slice(&[seed; 32])?;
                let signature: p256::ecdsa::Signature = key.sign(input.as_bytes());
                signature.to_bytes().to_vec()
            }
            Self::EdDsa(seed) => ed25519_dalek::SigningKey::from_bytes(&[seed; 32])
                .sign(input.as_bytes())
                .to_bytes()
                .to_vec(),
        })
    }

    /// A detached JWS under exactly this header text.
    pub(crate) fn detached(self, header: &str, payload: &[u8]) -> Result<String> {
        Ok(format!("{}..{}", b64(header), b64(self.signature(header, payload)?)))
    }

    /// A detached JWS over a value's canonical form.
    pub(crate) fn sign(self, typ: Option<&str>, statement: &Value) -> Result<String> {
        let header =
            toolbound_jcs::to_vec(&patched(json!({"alg": self.alg()}), json!({"typ": typ})))?;
        self.detached(&String::from_utf8(header)?, &toolbound_jcs::to_vec(statement)?)
    }
}
