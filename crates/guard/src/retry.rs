//! Single-use states for `input_required`, which let one call come round again.
//!
//! The guard wraps the server's `requestState`, if any, in `toolbound.TAG.POSITION.PURPOSE.TIME.TOKEN[.STATE]`.
//! The ledger holds a digest of all that and the call, so a state fits nothing else.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use toolbound_jcs::Digest;

use crate::Policy;

/// Why a call was sent back to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The guard asked the user to confirm it.
    Confirmation,
    /// The server wants input for a call that the user has confirmed.
    ConfirmedInput,
    /// The server wants input.
    Input,
}

impl Purpose {
    const ALL: [Self; 3] = [Self::Confirmation, Self::ConfirmedInput, Self::Input];

    fn word(self) -> &'static str {
        match self {
            Self::Confirmation => "confirm",
            Self::ConfirmedInput => "confirmed",
            Self::Input => "input",
        }
    }
}

/// The call that a state is to be issued for, and why.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Retry {
    pub(crate) purpose: Purpose,
    pub(crate) position: usize,
    pub(crate) call: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RetryState {
    /// How many hops the call came with, which tells apart guards in a series that share a tag.
    pub(crate) position: usize,
    pub(crate) purpose: Purpose,
    /// When it was issued, in Unix seconds.
    pub(crate) issued: u64,
    pub(crate) token: Digest,
    /// The state that the server gets back.
    pub(crate) inner: Option<String>,
}

/// Starts the states of one guard and its replicas, and not those of another guard in the series.
///
/// Guards in a series often have the same names, so their parts in sealing count too.
pub(crate) fn prefix(Policy { component, server, seals, .. }: &Policy) -> String {
    let key = seals.sealer.as_ref().map(|sealer| sealer.public_key().thumbprint().to_string());
    let guard = format!("{component}\0{server}\0{}\0{}", seals.verifies(), key.unwrap_or_default());
    let [a, b, c, d, ..] = *Digest::of(guard).as_bytes();
    format!("toolbound.{:08x}.", u32::from_be_bytes([a, b, c, d]))
}

impl RetryState {
    /// Reads what follows the [`prefix`] and the position.
    pub(crate) fn read(position: usize, text: &str) -> Option<Self> {
        let mut parts = text.splitn(4, '.');
        let word = parts.next()?;
        Some(Self {
            position,
            purpose: Purpose::ALL.into_iter().find(|purpose| purpose.word() == word)?,
            issued: parts.next()?.parse().ok()?,
            token: parts.next()?.parse().ok()?,
            inner: parts.next().map(str::to_owned),
        })
    }

    pub(crate) fn write(&self, prefix: &str) -> String {
        let inner = self.inner.as_ref().map(|inner| format!(".{inner}")).unwrap_or_default();
        let Self { position, purpose, issued, token, .. } = self;
        format!("{prefix}{position}.{}.{issued}.{token}{inner}", purpose.word())
    }

    /// When it is good. `None` if that is over, or is further ahead than a replica's clock could be.
    pub(crate) fn span(&self, lifetime: Duration, now: SystemTime) -> Option<Range<SystemTime>> {
        const CLOCK_SKEW: Duration = Duration::from_secs(60);
        let issued = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(self.issued))?;
        Some(issued.checked_sub(CLOCK_SKEW)?..issued.checked_add(lifetime)?)
            .filter(|span| span.contains(&now))
    }

    /// What the ledger knows this state by, when it was issued for this call.
    pub(crate) fn id(&self, prefix: &str, call: Digest) -> Digest {
        Digest::of(format!("{call}{}", self.write(prefix)))
    }
}
