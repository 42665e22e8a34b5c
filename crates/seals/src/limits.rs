use std::time::Duration;

use toolbound_provenance_lattice as lattice;

use crate::Error;

/// Bounds on size, time and memory. Start from [`Limits::default`] and set what you need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in a provenance object: 1 MiB.
    pub provenance_bytes: usize,
    /// Bytes in a seals object: 128 KiB.
    pub seals_bytes: usize,
    /// Hops in a chain, and so signatures in a call: 64.
    pub hops: usize,
    /// How long a call seal is good for: 120 s.
    pub call_age: Duration,
    /// The same in an `input_required` retry, and the least life of a handover: 600 s.
    pub retry_age: Duration,
    /// How far ahead a call may be dated, and how far replicas' clocks may differ: 60 s.
    pub clock_skew: Duration,
    /// Links whose signatures are remembered: 1,024. With 0, none are.
    pub memo_links: usize,
    /// Unexpired replay ids that a [`Deputy`](crate::Deputy) holds before it refuses calls: 262,144.
    pub replay_ids: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            provenance_bytes: 1 << 20,
            seals_bytes: 128 << 10,
            hops: 64,
            call_age: Duration::from_secs(120),
            retry_age: Duration::from_secs(600),
            clock_skew: Duration::from_secs(60),
            memo_links: 1024,
            replay_ids: 1 << 18,
        }
    }
}

impl Limits {
    pub(crate) fn for_bounds(&self) -> lattice::Limits {
        let mut limits = lattice::Limits::default();
        (limits.chain_bytes, limits.hops) = (self.provenance_bytes, self.hops);
        limits
    }

    pub(crate) fn check_provenance(&self, text: &str) -> Result<(), Error> {
        at_most(text.len(), self.provenance_bytes, "bytes of provenance")
    }

    pub(crate) fn check_seals(&self, text: &str) -> Result<(), Error> {
        at_most(text.len(), self.seals_bytes, "bytes of seals")
    }

    pub(crate) fn check_hops(&self, hops: usize) -> Result<(), Error> {
        at_most(hops, self.hops, "hops")
    }
}

pub(crate) fn at_most(count: usize, limit: usize, what: &'static str) -> Result<(), Error> {
    if count > limit { Err(Error::TooLarge { what, limit }) } else { Ok(()) }
}
