use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use toolbound_jcs::Field;

use crate::{Error, rfc3339, values, writer::ObjectWriter};

/// When a manifest or an attestation is issued, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Issue {
    /// The time of signing, which is kept to the millisecond.
    pub at: SystemTime,
    /// How long it stays valid.
    pub lifetime: Duration,
    /// Fresh random bytes.
    pub nonce: [u8; 16],
}

impl Issue {
    pub(crate) fn write(&self, out: &mut ObjectWriter) -> Result<(), Error> {
        let expiry = self.at.checked_add(self.lifetime);
        let expiry = expiry.ok_or_else(|| Error::malformed("expiresAt", "is too far away"))?;
        out.text("issuedAt", &rfc3339::format(self.at))
            .text("expiresAt", &rfc3339::format(expiry))
            .text("nonce", &URL_SAFE_NO_PAD.encode(self.nonce));
        Ok(())
    }
}

/// The window that a signed statement claims.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Validity {
    pub(crate) issued_at: SystemTime,
    pub(crate) expires_at: SystemTime,
}

impl Validity {
    pub(crate) fn read(statement: Field<'_>) -> Result<Self, Error> {
        let issued_at = values::time(statement, "issuedAt")?;
        let expires_at = values::time(statement, "expiresAt")?;
        values::filled(statement, "nonce")?;
        if expires_at < issued_at {
            return Err(Error::malformed("expiresAt", "is before `issuedAt`"));
        }
        Ok(Self { issued_at, expires_at })
    }

    /// `early` makes the error from `issuedAt`, and `over` from `expiresAt`.
    pub(crate) fn check(
        self,
        now: SystemTime,
        skew: Duration,
        early: fn(String) -> Error,
        over: fn(String) -> Error,
    ) -> Result<(), Error> {
        if self.issued_at.duration_since(now).is_ok_and(|ahead| ahead > skew) {
            Err(early(rfc3339::format(self.issued_at)))
        } else if now.duration_since(self.expires_at).is_ok_and(|past| past > skew) {
            Err(over(rfc3339::format(self.expires_at)))
        } else {
            Ok(())
        }
    }
}
