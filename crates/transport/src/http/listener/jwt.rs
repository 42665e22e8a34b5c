//! The signature on a JWT access token. Issuers mostly sign with RSA, which declarations never use.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{self as sig, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;
use serde::de::IgnoredAny;
use toolbound_jcs::{Document, Node};

use crate::http::from_json;

/// How many of a set's keys a token without a `kid` is tried against.
const MAX_CANDIDATES: usize = 8;

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    typ: Option<String>,
    crit: Option<IgnoredAny>,
}

/// A token whose signature has not been checked. Keys that its header offers are never read.
pub(super) struct Unverified<'a> {
    header: Header,
    signed: &'a str,
    claims: Vec<u8>,
    signature: Vec<u8>,
}

impl<'a> Unverified<'a> {
    pub(super) fn parse(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let header: Header = from_json(&decode(header)?).ok()?;
        let typ = header.typ.as_deref().unwrap_or("jwt").to_ascii_lowercase();
        let is_access_token = matches!(typ.trim_start_matches("application/"), "jwt" | "at+jwt");
        (is_access_token && header.crit.is_none()).then_some(())?;
        Some(Self { header, signed, claims: decode(claims)?, signature: decode(signature)? })
    }

    /// The claims, if a key in `jwks` signed them.
    pub(super) fn verify(&self, jwks: &[u8]) -> Option<&[u8]> {
        let jwks = Document::parse(jwks).ok()?;
        let keys = jwks.root().get("keys")?.items();
        let mut keys = keys.filter(|key| self.may_use(*key)).take(MAX_CANDIDATES);
        keys.any(|key| self.signed_by(key).is_some()).then_some(&self.claims)
    }

    fn may_use(&self, key: Node<'_>) -> bool {
        let is = |member: Node<'_>, text: &str| member.as_str().is_some_and(|it| it == text);
        let allows = |name, text| key.get(name).is_none_or(|member| is(member, text));
        let named = |kid: &str| key.get("kid").is_some_and(|member| is(member, kid));
        self.header.kid.as_deref().is_none_or(named)
            && allows("alg", &self.header.alg)
            && allows("use", "sig")
    }

    fn signed_by(&self, key: Node<'_>) -> Option<()> {
        let text = |name| key.get(name).and_then(Node::as_str);
        let part = |name| decode(&text(name)?);
        let (message, signature) = (self.signed.as_bytes(), self.signature.as_slice());
        // These all refuse a modulus under 2,048 bits.
        let rsa = |scheme| {
            let [n, e] = [part("n")?, part("e")?];
            let n = n.strip_prefix(&[0]).unwrap_or(&n);
            RsaPublicKeyComponents { n, e: &e }.verify(scheme, message, signature).ok()
        };
        let curve = |scheme: &'static dyn sig::VerificationAlgorithm, public: Vec<u8>| {
            UnparsedPublicKey::new(scheme, public).verify(message, signature).ok()
        };
        let point = || Some([vec![4], part("x")?, part("y")?].concat());
        match (self.header.alg.as_str(), &*text("kty")?, text("crv").as_deref()) {
            ("RS256", "RSA", _) => rsa(&sig::RSA_PKCS1_2048_8192_SHA256),
            ("RS384", "RSA", _) => rsa(&sig::RSA_PKCS1_2048_8192_SHA384),
            ("RS512", "RSA", _) => rsa(&sig::RSA_PKCS1_2048_8192_SHA512),
            ("PS256", "RSA", _) => rsa(&sig::RSA_PSS_2048_8192_SHA256),
            ("ES256", "EC", Some("P-256")) => curve(&sig::ECDSA_P256_SHA256_FIXED, point()?),
            ("ES384", "EC", Some("P-384")) => curve(&sig::ECDSA_P384_SHA384_FIXED, point()?),
            ("EdDSA" | "Ed25519", "OKP", Some("Ed25519")) => curve(&sig::ED25519, part("x")?),
            _ => None,
        }
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}
