use std::borrow::Cow;

use crate::{Error, PublicKey, Typ, encoding, error::excerpt, header::Header};

/// Proof that a key signed a payload. Only a verification makes one.
#[derive(Clone, Debug)]
pub struct VerifiedJws<'p> {
    signer: PublicKey,
    payload: Cow<'p, [u8]>,
}

impl VerifiedJws<'_> {
    /// The key that verified it. Whether to trust that key is the caller's question.
    pub fn signer(&self) -> &PublicKey {
        &self.signer
    }

    /// The bytes that were signed.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }
}

impl PublicKey {
    /// Checks that this key signed `payload` for the purpose `typ`, whatever the header's `kid`.
    ///
    /// # Errors
    /// If the JWS is malformed, has another `typ`, algorithm or an extension, or does not verify.
    pub fn verify_detached<'p>(
        &self,
        typ: Typ,
        jws: &str,
        payload: &'p [u8],
    ) -> Result<VerifiedJws<'p>, Error> {
        Jws::detached(typ, jws, payload)?.verify([self])
    }

    /// As [`verify_detached`](Self::verify_detached), for a JWS that carries its payload.
    pub fn verify_compact(&self, typ: Typ, jws: &str) -> Result<VerifiedJws<'static>, Error> {
        Jws::compact(typ, jws)?.verify([self])
    }
}

/// A well-formed JWS whose signature is yet to be checked.
pub(crate) struct Jws<'p> {
    header: Header,
    input: String,
    signature: [u8; 64],
    payload: Cow<'p, [u8]>,
}

impl<'p> Jws<'p> {
    pub(crate) fn detached(typ: Typ, jws: &str, payload: &'p [u8]) -> Result<Self, Error> {
        let [header, attached, signature] = split(jws)?;
        if !attached.is_empty() {
            return Err(Error::MalformedJws("a detached JWS has an empty middle part"));
        }
        Self::new(typ, header, Cow::Borrowed(payload), signature)
    }

    pub(crate) fn compact(typ: Typ, jws: &str) -> Result<Self, Error> {
        let [header, payload, signature] = split(jws)?;
        let payload =
            encoding::decode(payload).ok_or(Error::MalformedJws("the payload is not base64url"))?;
        Self::new(typ, header, Cow::Owned(payload), signature)
    }

    fn new(
        typ: Typ,
        protected: &str,
        payload: Cow<'p, [u8]>,
        encoded: &str,
    ) -> Result<Self, Error> {
        let header = Header::decode(protected, typ)?;
        let mut signature = [0; 64];
        encoding::decode_exact(encoded, &mut signature)
            .ok_or(Error::MalformedJws("the signature is not 64 bytes of unpadded base64url"))?;
        let mut input = String::with_capacity(protected.len() + payload.len() / 3 * 4 + 5);
        input.extend([protected, "."]);
        encoding::encode_into(&payload, &mut input);
        Ok(Self { header, input, signature, payload })
    }

    pub(crate) fn kid(&self) -> Option<&str> {
        self.header.kid.as_deref()
    }

    /// Tries each candidate, and reports the failure that came closest.
    pub(crate) fn verify<'k>(
        self,
        candidates: impl IntoIterator<Item = &'k PublicKey>,
    ) -> Result<VerifiedJws<'p>, Error> {
        let mut failure = None;
        for key in candidates {
            if key.algorithm() != self.header.algorithm {
                let header = self.header.algorithm;
                failure.get_or_insert(Error::AlgMismatch { header, key: key.algorithm() });
            } else if key.signed(self.input.as_bytes(), &self.signature) {
                return Ok(VerifiedJws { signer: key.clone(), payload: self.payload });
            } else {
                failure = Some(Error::BadSignature);
            }
        }
        Err(failure.unwrap_or_else(|| Error::UnknownKey(self.kid().map(excerpt))))
    }
}

fn split(jws: &str) -> Result<[&str; 3], Error> {
    let mut parts = jws.split('.');
    match [parts.next(), parts.next(), parts.next(), parts.next()] {
        [Some(header), Some(payload), Some(signature), None] => Ok([header, payload, signature]),
        _ => Err(Error::MalformedJws("it does not have three parts separated by dots")),
    }
}
