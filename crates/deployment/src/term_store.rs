//! Budgets, origins and approvals, kept in the shared state.

use std::time::SystemTime;

use toolbound_jcs::Digest;
use toolbound_jose::Thumbprint;
use toolbound_seals::{Error, Mark, TermStore};
use toolbound_store::shared::{self, Marked, Query, RevocationKind, SharedState};

use crate::blocking::waiting;

const FORGOTTEN: &str =
    "it has lost data or a clock went back, so it cannot vouch for a count; see `toolbound store`";

/// The shared state as a [`TermStore`].
#[derive(Debug)]
pub struct SharedTerms<S>(pub S);

impl<S: std::ops::Deref<Target = SharedState>> SharedTerms<S> {
    fn ask<T>(
        &self,
        question: impl FnOnce(&SharedState) -> Result<T, toolbound_store::Error>,
    ) -> Result<T, Error> {
        waiting(|| question(&self.0)).map_err(|cause| Error::StoreUnavailable(cause.to_string()))
    }
}

fn stored(mark: &Mark) -> shared::Mark {
    let members = mark.members.iter().map(|member| *member.as_bytes()).collect();
    let stored = shared::Mark::new(*mark.set.as_bytes(), members, mark.expires, mark.capacity)
        .replacing(mark.replaces.map(|member| *member.as_bytes()))
        .holding(&mark.value);
    let stored = mark.counted_since.into_iter().fold(stored, shared::Mark::counted_since);
    let stored = if mark.is_single_use { stored.single_use() } else { stored };
    if mark.is_fixed { stored.fixed() } else { stored }
}

impl<S: std::ops::Deref<Target = SharedState>> TermStore for SharedTerms<S> {
    fn mark(&mut self, marks: &[Mark], now: SystemTime) -> Result<Option<usize>, Error> {
        let marks = Vec::from_iter(marks.iter().map(stored));
        match self.ask(|shared| shared.mark(&marks, now))? {
            Marked::All => Ok(None),
            Marked::Full(position) => Ok(Some(position)),
            Marked::Forgotten => Err(Error::StoreUnavailable(FORGOTTEN.to_owned())),
        }
    }

    fn are_marked(
        &mut self,
        asked: &[(Digest, Digest)],
        now: SystemTime,
    ) -> Result<Vec<bool>, Error> {
        let asked = asked.iter().map(|(set, member)| (*set.as_bytes(), *member.as_bytes()));
        self.ask(|shared| shared.are_marked(&Vec::from_iter(asked), now))
    }

    fn values(&mut self, set: Digest, now: SystemTime) -> Result<Vec<String>, Error> {
        self.ask(|shared| shared.marked_values(set.as_bytes(), now))
    }

    fn unmark(&mut self, member: Digest) -> Result<(), Error> {
        self.ask(|shared| shared.unmark(member.as_bytes())).map(drop)
    }

    fn is_revoked(&mut self, key: Thumbprint) -> Result<bool, Error> {
        let query = Query::new().revoked(RevocationKind::Key, key.to_string());
        Ok(!self.ask(|shared| shared.check(&query, SystemTime::now()))?.revoked().is_empty())
    }
}
