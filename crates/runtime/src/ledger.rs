//! The guard's questions, put to the shared state.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use toolbound_guard::{Facts, Ledger, Query, Unavailable};
use toolbound_jcs::Digest;
use toolbound_seals::RevocationId;
use toolbound_store::shared::{self, FlowLabel, RevocationKind, SharedState, Spend};
use toolbound_trust_policy::Sensitivity;

/// The id under which a tool is revoked.
pub fn tool_id(server: &str, tool: &str) -> String {
    format!("{}/{tool}", server.replace('%', "%25").replace('/', "%2F"))
}

/// The sensitivity that a stored flow label stands for. An unknown level is the highest.
pub fn flow_level(label: &FlowLabel) -> Sensitivity {
    Sensitivity::ALL.get(usize::from(label.level())).copied().unwrap_or(Sensitivity::Secret)
}

#[derive(Debug)]
pub(crate) struct SharedLedger {
    pub(crate) shared: Arc<SharedState>,
    pub(crate) server: String,
}

impl SharedLedger {
    fn check(&self, query: &shared::Query) -> Result<shared::Answer, Unavailable> {
        let answer = self.shared.check(query, SystemTime::now()).map_err(Unavailable::new)?;
        if answer.spends().contains(&Spend::Forgotten) {
            return Err(Unavailable::new(
                "it restarted empty or a clock went back, so it cannot yet rule out a replay",
            ));
        }
        Ok(answer)
    }
}

impl Ledger for SharedLedger {
    fn consult(&mut self, asked: &Query<'_>) -> Result<Facts, Unavailable> {
        let mut facts = Facts::default();
        if asked.nonce.is_none() && !self.shared.exists() {
            return Ok(facts);
        }
        let mut query = asked.rests_on.iter().fold(shared::Query::new(), |query, id| match id {
            RevocationId::Delegation(_) => {
                query.revoked(RevocationKind::Delegation, id.to_string())
            }
            RevocationId::Key(_) => query.revoked(RevocationKind::Key, id.to_string()),
        });
        if let Some(tool) = asked.tool {
            query = query
                .revoked(RevocationKind::Tool, tool_id(&self.server, tool))
                .quarantined(&self.server, tool);
        }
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
        facts.quarantined = answer.quarantine().is_some();
        facts.replayed = asked.nonce.is_some() && answer.spends() != [Spend::Fresh];
        facts.flow = answer.flow().map(flow_level);
        Ok(facts)
    }

    fn raise_flow(&mut self, flow: &str, level: Sensitivity) -> Result<(), Unavailable> {
        let rank = Sensitivity::ALL.iter().filter(|lower| **lower < level).count() as u8;
        let label = FlowLabel::new(flow, rank, &self.server, SystemTime::now());
        self.shared.raise_flow(&label).map(drop).map_err(Unavailable::new)
    }

    fn issue(&mut self, state: Digest, valid: Range<SystemTime>) -> Result<(), Unavailable> {
        self.check(&shared::Query::new().spend(format!("issued {state}"), valid)).map(drop)
    }

    /// A forged state fails on its first try for not having been issued, and on later ones as redeemed.
    fn redeem(&mut self, state: Digest, valid: Range<SystemTime>) -> Result<bool, Unavailable> {
        let query = shared::Query::new()
            .spend(format!("issued {state}"), valid.clone())
            .spend(format!("redeemed {state}"), valid);
        Ok(self.check(&query)?.spends() == [Spend::Replayed, Spend::Fresh])
    }
}
