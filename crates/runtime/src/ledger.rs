//! The guard's questions, put to the shared state.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use toolbound_guard::{Ledger, LedgerAnswer, LedgerQuery, Redemption, Unavailable};
use toolbound_jcs::Digest;
use toolbound_seals::RevocationId;
use toolbound_store::shared::{self, FlowLabel, RevocationKind, SharedState, Spend};
use toolbound_trust_policy::Sensitivity;

use crate::workers::waiting;

/// The id under which a tool is revoked.
pub fn tool_id(server: &str, tool: &str) -> String {
    format!("{}/{tool}", server.replace('%', "%25").replace('/', "%2F"))
}

/// The sensitivity that a stored flow label stands for. An unknown level is the highest.
pub fn flow_level(label: &FlowLabel) -> Sensitivity {
    Sensitivity::ALL.get(usize::from(label.level())).copied().unwrap_or(Sensitivity::Secret)
}

/// How long a finding that no tool is withdrawn may stand in for the store. `revoke` waits this long.
pub const LEASE: Duration = Duration::from_secs(1);

/// Spares the calls of a guard without seals, signatures or a flow any look at the store.
/// The reload thread renews it. If that thread stalls, it lapses, and calls ask for themselves.
#[derive(Debug, Default)]
pub(crate) struct Lease(Mutex<Option<AllClear>>);

/// A read that found no tool of a server withdrawn.
#[derive(Debug)]
pub(crate) struct AllClear {
    pub(crate) server: String,
    /// When the read began.
    pub(crate) asked: Instant,
    /// The store's tally of quarantines before it.
    pub(crate) tally: u64,
}

impl Lease {
    pub(crate) fn renew(&self, all_clear: Option<AllClear>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = all_clear;
    }

    /// The tally at which no tool was withdrawn, if that finding still stands.
    fn clear_at(&self, server: &str, now: Instant) -> Option<u64> {
        let held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        held.as_ref().filter(|it| it.server == server && now < it.asked + LEASE).map(|it| it.tally)
    }
}

#[derive(Debug)]
pub(crate) struct SharedLedger {
    pub(crate) shared: Arc<SharedState>,
    pub(crate) lease: Arc<Lease>,
    pub(crate) server: String,
    /// Whether the server can get itself quarantined, which must bind at once.
    pub(crate) is_confined: bool,
}

impl SharedLedger {
    fn is_leased(&self) -> bool {
        let then = self.lease.clear_at(&self.server, Instant::now());
        then.is_some() && (!self.is_confined || then == self.shared.quarantine_tally())
    }

    fn check(&self, query: &shared::Query) -> Result<shared::Answer, Unavailable> {
        let answer =
            waiting(|| self.shared.check(query, SystemTime::now())).map_err(Unavailable::new)?;
        if answer.spends().contains(&Spend::Forgotten) {
            return Err(Unavailable::new(
                "it has restarted or a clock went back, so it cannot yet rule out a replay; after a restart this takes a minute",
            ));
        }
        Ok(answer)
    }
}

impl Ledger for SharedLedger {
    fn consult(&mut self, asked: &LedgerQuery<'_>) -> Result<LedgerAnswer, Unavailable> {
        let mut facts = LedgerAnswer::default();
        let is_plain = asked.nonce.is_none() && asked.flow.is_none() && asked.rests_on.is_empty();
        if is_plain && self.is_leased() {
            return Ok(facts);
        }
        let mut query = asked.rests_on.iter().fold(shared::Query::new(), |query, id| match id {
            RevocationId::Delegation(_) => {
                query.revoked(RevocationKind::Delegation, id.to_string())
            }
            RevocationId::Key(_) => query.revoked(RevocationKind::Key, id.to_string()),
        });
        if let Some(tool) = asked.tool {
            query = query.revoked(RevocationKind::Tool, tool_id(&self.server, tool));
        }
        query = query.quarantined(&self.server, asked.tool.unwrap_or_default());
        if let Some((id, valid)) = asked.nonce {
            query = query.spend(id.to_string(), valid.clone());
        }
        if let Some(flow) = asked.flow {
            query = query.flow(flow);
        }
        let answer = self.check(&query)?;
        facts.revoked = answer
            .revoked()
            .first()
            .map(|revoked| format!("{} {}", revoked.kind().as_str(), revoked.id()));
        facts.quarantined =
            answer.quarantine().is_some_and(|it| it.tool().is_none() || it.tool() == asked.tool);
        facts.replayed = asked.nonce.is_some() && answer.spends() != [Spend::Fresh];
        facts.flow = answer.flow().map(flow_level);
        Ok(facts)
    }

    fn raise_flow(&mut self, flow: &str, level: Sensitivity) -> Result<(), Unavailable> {
        let rank = Sensitivity::ALL.iter().filter(|lower| **lower < level).count() as u8;
        let label = FlowLabel::new(flow, rank, &self.server, SystemTime::now());
        waiting(|| self.shared.raise_flow(&label)).map(drop).map_err(Unavailable::new)
    }

    fn issue(&mut self, state: Digest, valid: Range<SystemTime>) -> Result<(), Unavailable> {
        self.check(&shared::Query::new().spend(format!("issued {state}"), valid)).map(drop)
    }

    /// A forged state fails on its first try for not having been issued, and on later ones as redeemed.
    fn redeem(
        &mut self,
        state: Digest,
        valid: Range<SystemTime>,
    ) -> Result<Redemption, Unavailable> {
        let query = shared::Query::new()
            .spend(format!("issued {state}"), valid.clone())
            .spend(format!("redeemed {state}"), valid);
        Ok(match self.check(&query)?.spends() {
            [Spend::Replayed, Spend::Fresh] => Redemption::Granted,
            _ => Redemption::Refused,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_covers_one_server_from_the_start_of_its_read() {
        let (lease, asked) = (Lease::default(), Instant::now());
        assert_eq!(lease.clear_at("fs", asked), None);
        lease.renew(Some(AllClear { server: "fs".to_owned(), asked, tally: 1 }));
        let covers = |server, now| lease.clear_at(server, now).is_some();
        assert!(covers("fs", asked + LEASE / 2));
        assert!(!covers("fs", asked + LEASE) && !covers("git", asked));
        lease.renew(None);
        assert!(!covers("fs", asked));
    }

    #[test]
    fn a_confined_servers_lease_ends_with_any_quarantine() {
        let folder = tempfile::tempdir().unwrap();
        let shared = Arc::new(SharedState::sqlite(folder.path().join("db"), LEASE));
        let (lease, server) = (Arc::<Lease>::default(), "fs".to_owned());
        let asked = Instant::now() + Duration::from_secs(3600);
        lease.renew(Some(AllClear { server: server.clone(), asked, tally: 0 }));
        let ledger = SharedLedger { shared, lease, server, is_confined: true };
        assert!(ledger.is_leased());
        let quarantine = shared::Quarantine::new("fs", None, "", SystemTime::now());
        ledger.shared.quarantine(&quarantine).unwrap();
        assert!(!ledger.is_leased());
    }
}
