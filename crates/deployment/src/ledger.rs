//! The guard's questions, put to the shared state.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use toolbound_config::shell_word;
use toolbound_guard::{Ledger, LedgerAnswer, LedgerQuery, Paused, Redemption, Unavailable};
use toolbound_jcs::Digest;
use toolbound_seals::{RevocationId, TermStore};
use toolbound_store::shared::{self, FlowLabel, Pause, RevocationKind, SharedState, Spend, Tally};
use toolbound_trust_policy::Sensitivity;

use crate::blocking::waiting;
use crate::term_store::SharedTerms;

/// The id under which a tool is revoked.
pub fn tool_id(server: &str, tool: &str) -> String {
    format!("{}/{tool}", server.replace('%', "%25").replace('/', "%2F"))
}

/// The command that ends a pause. `config_flag` is the config's own.
pub fn resume_command(pause: &Pause, config_flag: &str) -> String {
    let tool = pause.tool().map(|tool| format!(" {}", shell_word(tool))).unwrap_or_default();
    let (toolbound, server) = (crate::installed::Toolbound, shell_word(pause.server()));
    match pause.tool().is_some_and(|tool| tool.starts_with('-')) {
        true => format!("{toolbound} resume {server}{config_flag} --{tool}"),
        false => format!("{toolbound} resume {server}{tool}{config_flag}"),
    }
}

/// The sensitivity that a stored flow label stands for. An unknown level is the highest.
pub fn flow_level(label: &FlowLabel) -> Sensitivity {
    Sensitivity::ALL.get(usize::from(label.level())).copied().unwrap_or(Sensitivity::Secret)
}

/// How long a finding that no tool is withdrawn may stand in for the store. `revoke` and `pause` wait this long.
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
    pub(crate) tally: Tally,
}

impl Lease {
    pub(crate) fn renew(&self, all_clear: Option<AllClear>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = all_clear;
    }

    fn covers(&self, server: &str, now: Instant, is_confined: bool) -> bool {
        let held = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let current = held.as_ref().filter(|it| it.server == server && now < it.asked + LEASE);
        current.is_some_and(|it| !is_confined || it.tally.is_unchanged())
    }
}

/// One session's [`Ledger`].
#[derive(Debug)]
pub struct SharedLedger {
    pub(crate) shared: Arc<SharedState>,
    pub(crate) terms: SharedTerms<Arc<SharedState>>,
    pub(crate) lease: Arc<Lease>,
    pub(crate) server: String,
    /// What a remedy adds to name the config.
    pub config_flag: String,
    /// Whether the server can get itself quarantined, which must bind at once.
    pub is_confined: bool,
}

impl SharedLedger {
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
        if is_plain && self.lease.covers(&self.server, Instant::now(), self.is_confined) {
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
        let covers =
            |held: &&shared::Quarantine| held.tool().is_none() || held.tool() == asked.tool;
        facts.quarantined = answer.quarantine().filter(covers).is_some();
        facts.paused = answer.pause().filter(covers).map(|pause| Paused {
            is_whole_server: pause.tool().is_none(),
            resume_command: resume_command(pause, &self.config_flag),
        });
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

    fn terms(&mut self) -> Result<&mut dyn TermStore, Unavailable> {
        Ok(&mut self.terms)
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
        let folder = tempfile::tempdir().unwrap();
        let shared = SharedState::sqlite(folder.path().join("db"), LEASE);
        let (lease, asked) = (Lease::default(), Instant::now());
        let covers = |server, now| lease.covers(server, now, false);
        assert!(!covers("fs", asked));
        let tally = shared.quarantine_tally().unwrap();
        lease.renew(Some(AllClear { server: "fs".to_owned(), asked, tally }));
        assert!(covers("fs", asked + LEASE / 2));
        assert!(!covers("fs", asked + LEASE) && !covers("git", asked));

        // A confined server's ends with any quarantine.
        assert!(lease.covers("fs", asked, true));
        shared.quarantine(&shared::Quarantine::new("fs", None, "", SystemTime::now())).unwrap();
        assert!(!lease.covers("fs", asked, true));
        lease.renew(None);
        assert!(!covers("fs", asked));
    }
}
