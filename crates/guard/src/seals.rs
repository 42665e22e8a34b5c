//! A guard's part in sealing: it verifies, it signs, both or neither.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use toolbound_declarations::Kind;
use toolbound_jcs::Digest;
use toolbound_jose::{PrivateKey, PublicKey, Thumbprint};
use toolbound_provenance_lattice::Chain;
use toolbound_seals::{
    Delegation, Error, Limits, LinkRules, PendingCall, RevocationId, Sealer, Verifier,
};

use crate::Refusal;

/// The keys of a guard, and what it does with them. By default it has none.
#[derive(Clone, Debug, Default)]
pub struct Seals {
    pub(crate) audience: String,
    pub(crate) limits: Limits,
    pub(crate) verifier: Option<Arc<Verifier>>,
    pub(crate) sealer: Option<Arc<Sealer>>,
    /// The chain of the delegation that this guard holds.
    pub(crate) held_provenance: Option<String>,
    held_chain: Option<Chain>,
    held_starts_with_roots_hop: bool,
    pub(crate) held_rules: Vec<LinkRules>,
    pub(crate) held_ids: Vec<RevocationId>,
    /// The other servers that its handovers are good for.
    further: Vec<String>,
    /// The URI of the deputy that is this guard's host.
    pub(crate) deputy: Option<String>,
    unsealed_prompts: bool,
    unsealed_resources: bool,
}

/// Where a guard that signs gets its authority.
#[derive(Debug)]
pub enum Holder<'a> {
    /// A root key, or the key of a middle guard that also verifies.
    Key(PrivateKey),
    /// A delegation with its private key.
    Delegation(&'a Delegation),
}

impl Seals {
    /// For calls to the server whose URI is `audience`.
    pub fn new(audience: impl Into<String>, limits: Limits) -> Self {
        Self { audience: audience.into(), limits, ..Self::default() }
    }

    /// Makes handovers good for these servers too. It comes before [`signing`](Self::signing).
    #[must_use]
    pub fn passing_on_to(self, servers: Vec<String>) -> Self {
        Self { further: servers, ..self }
    }

    /// For a middle guard whose host is the deputy with this URI: each call comes with the chain
    /// and seals of the call that the deputy is serving.
    #[must_use]
    pub fn for_deputy(self, uri: impl Into<String>) -> Self {
        Self { deputy: Some(uri.into()), ..self }
    }

    /// Signs each call. `next` is the key of a further guard that must pass it on.
    ///
    /// # Errors
    /// If the holder is a delegation without its private key.
    pub fn signing(mut self, holder: Holder<'_>, next: Option<&PublicKey>) -> Result<Self, Error> {
        let sealer = match holder {
            Holder::Key(key) => {
                self.held_ids = vec![RevocationId::Key(key.public().thumbprint())];
                Sealer::new(key)?
            }
            Holder::Delegation(delegation) => {
                self.held_ids = delegation.revocation_ids().collect();
                self.held_provenance = Some(delegation.provenance().to_owned());
                self.held_starts_with_roots_hop = delegation.starts_with_roots_hop();
                self.held_rules = delegation.link_rules().to_vec();
                self.held_chain =
                    Chain::parse(delegation.provenance().as_bytes(), &Default::default()).ok();
                Sealer::from_delegation(delegation)?
            }
        };
        let sealer = sealer.with_limits(self.limits).passing_on_to(&self.further);
        let sealer = next.into_iter().try_fold(sealer, Sealer::handing_over_to)?;
        Ok(Self { sealer: Some(Arc::new(sealer)), ..self })
    }

    /// Admits only calls whose chain is sealed from one of `roots`.
    ///
    /// A middle guard calls [`signing`](Self::signing) first, so that calls can be handed over to its key.
    #[must_use]
    pub fn verifying(self, roots: impl IntoIterator<Item = Thumbprint>) -> Self {
        let verifier = Verifier::new(roots, &self.audience).with_limits(self.limits);
        let verifier = verifier.leaving_link_rules_to_caller();
        let own = self.sealer.iter().map(|sealer| sealer.public_key().thumbprint());
        Self { verifier: Some(Arc::new(own.fold(verifier, Verifier::with_own_key))), ..self }
    }

    /// Whether a root wrote the first hop that a call is held to, so that no caller chose it.
    pub(crate) fn is_first_hop_a_roots(&self, sealed: Option<&PendingCall>) -> bool {
        match self.held_provenance {
            Some(_) => self.held_starts_with_roots_hop,
            None => sealed.is_some_and(PendingCall::starts_with_roots_hop),
        }
    }

    /// Lets anyone who reaches a verifying guard get prompts, which carry no chain.
    #[must_use]
    pub fn allowing_unsealed_prompts(self) -> Self {
        Self { unsealed_prompts: true, ..self }
    }

    /// Lets anyone who reaches a verifying guard read resources, which carry no chain.
    #[must_use]
    pub fn allowing_unsealed_resources(self) -> Self {
        Self { unsealed_resources: true, ..self }
    }

    /// Whether it admits only sealed calls.
    pub fn verifies(&self) -> bool {
        self.verifier.is_some()
    }

    /// Whether its host is a [deputy](Self::for_deputy).
    pub fn is_for_deputy(&self) -> bool {
        self.deputy.is_some()
    }

    /// Whether it seals the calls that it forwards.
    pub fn signs(&self) -> bool {
        self.sealer.is_some()
    }

    /// Whether the delegation, if there is one, has a rule for the tool. It serves to hide, not to admit.
    pub(crate) fn may_admit(&self, tool: &str) -> bool {
        self.held_chain.as_ref().is_none_or(|chain| chain.may_admit(tool))
    }

    /// A guard without seals knows its server by name alone.
    pub(crate) fn audience_or<'a>(&'a self, name: &'a str) -> &'a str {
        if self.audience.is_empty() { name } else { &self.audience }
    }

    pub(crate) fn nonce_of(&self, call: &PendingCall) -> (Digest, Range<SystemTime>) {
        let until = call.remember_until();
        // The seal's own time lies one age and one skew earlier, and a fast clock may have made it.
        let span = self.limits.call_age.saturating_add(self.limits.clock_skew.saturating_mul(2));
        let from = until.checked_sub(span.saturating_add(std::time::Duration::from_secs(1)));
        (call.replay_id(), from.unwrap_or(SystemTime::UNIX_EPOCH)..until)
    }

    pub(crate) fn check_unsealed_access(&self, kind: Kind) -> Result<(), Refusal> {
        let (allowed, what) = match kind {
            Kind::Prompt => (self.unsealed_prompts, "prompts"),
            _ => (self.unsealed_resources, "resources"),
        };
        if self.verifier.is_none() || allowed {
            return Ok(());
        }
        let detail = format!("this guard demands seals, and a request for {what} carries none");
        Err(Refusal::new("seals.unsealed-access", detail).with_remedy(format_args!(
            "set `seals.allow_{what} = true` to let every caller have them"
        )))
    }
}
