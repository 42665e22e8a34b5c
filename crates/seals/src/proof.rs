use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use toolbound_jcs::Digest;
use toolbound_jose::Thumbprint;

use crate::{
    Delegation, Error, Limits, LinkRules, RevocationId, call_seal::CallSeal, link::Tip,
    provenance::ProvenanceEnvelope, sealed_chain::SealedChain,
};

/// What the store knows of [`PendingCall::revocation_ids`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RevocationCheck {
    /// It was asked about every id, and none is revoked.
    NoneRevoked,
    /// This id is revoked.
    Revoked(RevocationId),
}

/// What happened when the store recorded [`PendingCall::replay_id`], in one atomic step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    /// The id was new.
    FirstUse,
    /// The id was already there.
    SeenBefore,
    /// The id is now recorded, new or not, and the call has spent a single-use
    /// `input_required` state that was issued for its [`PendingCall::call_digest`].
    RetryStateSpent,
}

/// A call whose seals hold, but which may yet be a replay or revoked.
///
/// Ask your store, then [`confirm`](Self::confirm).
#[derive(Debug)]
#[must_use = "the call is not verified until the store has answered `confirm`"]
pub struct PendingCall {
    pub(crate) call: VerifiedCall,
    pub(crate) remember_until: SystemTime,
    /// The seal's age, where it is so old that the store may have forgotten its replay id.
    pub(crate) overdue: Option<u64>,
}

impl PendingCall {
    /// The id to record. It comes from the signer and the nonce, never from a signature.
    pub fn replay_id(&self) -> Digest {
        self.call.replay_id()
    }

    /// When the store may forget the replay id.
    pub fn remember_until(&self) -> SystemTime {
        self.remember_until
    }

    /// Every key and delegation that the call depends on. If one is revoked, so is the call.
    pub fn revocation_ids(&self) -> impl Iterator<Item = RevocationId> {
        self.call.last_tip().revocation_ids()
    }

    /// What the call's links ask of it beyond their hops.
    pub fn link_rules(&self) -> &[LinkRules] {
        self.call.link_rules()
    }

    /// Whether the chain's first hop is the root's own, and not an unsealed one that it took in.
    pub fn starts_with_roots_hop(&self) -> bool {
        self.call.tip.root_hops.unwrap_or(self.call.seal.hops.len()) == 1
    }

    /// Identifies this call under this chain, whatever its nonce and time.
    pub fn call_digest(&self) -> Digest {
        self.call.call_digest()
    }

    /// Completes the check with the store's answers. If the store cannot be reached, drop the call.
    ///
    /// # Errors
    /// If the call is revoked or a replay, or is too old to be anything but a retry.
    pub fn confirm(
        self,
        revocation: RevocationCheck,
        replay: Replay,
    ) -> Result<VerifiedCall, Error> {
        match (revocation, replay, self.overdue) {
            (RevocationCheck::Revoked(id), ..) => Err(Error::Revoked(id.to_string())),
            (_, Replay::SeenBefore, _) => Err(Error::Replayed),
            (_, Replay::FirstUse, Some(seconds)) => {
                Err(Error::StaleCall { seconds, direction: "ago" })
            }
            (RevocationCheck::NoneRevoked, Replay::FirstUse | Replay::RetryStateSpent, _) => {
                Ok(self.call)
            }
        }
    }
}

/// Proof that a trusted root conferred a call's chain, and that its last holder made the call.
///
/// It does not say that the chain's bounds admit the call: check that with the lattice.
#[derive(Debug)]
pub struct VerifiedCall {
    pub(crate) tip: Arc<Tip>,
    pub(crate) seal: CallSeal,
    pub(crate) handover: Option<Box<Handover>>,
    /// Whether its caller has said more than its arguments.
    pub(crate) is_answered: AtomicBool,
}

/// The chain that a call's sender conferred on this guard.
#[derive(Debug)]
pub(crate) struct Handover {
    pub(crate) held: SealedChain,
    pub(crate) envelope: ProvenanceEnvelope,
    pub(crate) limits: Limits,
}

impl VerifiedCall {
    /// The id under which its seal was spent.
    pub fn replay_id(&self) -> Digest {
        self.seal.replay_id(&self.tip)
    }

    /// What the call's links ask of it beyond their hops.
    pub fn link_rules(&self) -> &[LinkRules] {
        &self.last_tip().rules
    }

    /// Notes that the caller has said more than the arguments: the request has `inputResponses` or
    /// `requestState`, or the server has asked the client something. The result could echo that, so
    /// [`Deputy::remember`](crate::Deputy::remember) then counts nothing in it.
    pub fn note_answer(&self) {
        self.is_answered.store(true, Ordering::SeqCst);
    }

    fn last_tip(&self) -> &Tip {
        self.handover.as_ref().map_or(&self.tip, |handover| &handover.held.tip)
    }

    /// The key that signed the call.
    pub fn signer(&self) -> Thumbprint {
        self.tip.holder.thumbprint()
    }

    /// The keys that the chain went through, from the root to the signer.
    pub fn holders(&self) -> &[Thumbprint] {
        &self.tip.holders
    }

    /// The ids of the delegations between those keys.
    pub fn delegations(&self) -> &[Digest] {
        &self.tip.link_ids
    }

    /// Identifies this call under this chain. Bind an `input_required` state to it.
    pub fn call_digest(&self) -> Digest {
        self.seal.call_digest(&self.tip)
    }

    /// Whether [`Sealer::pass_on`](crate::Sealer::pass_on) can take the call further.
    pub fn is_handed_over(&self) -> bool {
        self.handover.is_some()
    }

    /// What was handed over with the call, for a deputy that calls other servers to serve it.
    ///
    /// With the deputy's [key](Delegation::with_key), it seals calls and is narrowed like any other.
    ///
    /// # Errors
    /// If the call was not handed over, or its chain has no room for another hop.
    pub fn handed_over(&self) -> Result<Delegation, Error> {
        let handover = self.handover.as_ref().ok_or(Error::CutShort("the call has no handover"))?;
        Delegation::of(handover.held.clone(), handover.limits)
    }
}
