//! Deciding a call, beside Cedar, and verifying a sealed one, beside Biscuit.

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use toolbound_jcs::{Document, Node};
use toolbound_jose::{Algorithm, PrivateKey, Typ};
use toolbound_provenance_lattice::{Call, Chain, Kinds, Limits};
use toolbound_seals::{Delegation, Grant, Replay, RevocationCheck, Sealer, Verifier};

use super::ROUNDS;
use crate::appendix::{self, HOST_BOUND, INSIDE, OUTSIDE, TOOL};
use crate::report::Figure::Time;
use crate::report::{Report, Target};
use crate::timing::{Side, compare, side};
use crate::{Setup, peers};

pub(super) const SERVER: &str = "urn:example:forge";

pub(super) fn beside_cedar(_: &Setup, report: &mut Report) -> Result<()> {
    let [host, planner] = appendix::two_hops("planner");
    let worker = appendix::hop("worker", &appendix::narrow_bound());
    let wire = appendix::provenance(&[host, planner, worker]);

    let [ours, cedar] = compare(ROUNDS, [compiled(&wire)?, peers::side("cedar-prebuilt")?])?;
    report.row(
        "Deciding that call under three hops, chain compiled",
        Time(ours),
        ("cedar-policy, three prebuilt policy sets", Time(cedar)),
        Target::Faster(40.0),
    );
    let [ours, cedar] = compare(ROUNDS, [from_wire(&wire), peers::side("cedar-parsing")?])?;
    report.row(
        "The same from wire bytes, chain never seen",
        Time(ours),
        ("cedar-policy, parsing each time", Time(cedar)),
        Target::Faster(15.0),
    );
    Ok(())
}

pub(super) fn beside_biscuit(_: &Setup, report: &mut Report) -> Result<()> {
    let [cold, known, biscuit] = compare(
        ROUNDS,
        [sealed(3, Memo::Cold)?, sealed(3, Memo::Known)?, peers::side("biscuit")?],
    )?;
    let beside = ("biscuit-auth: parse, verify, authorize", Time(biscuit));
    report.row("A sealed three-hop call, cold", Time(cold), beside, Target::Faster(1.0));
    report.row("The same on a known chain", Time(known), beside, Target::Faster(3.0));
    Ok(())
}

pub(super) fn beside_one_signature(report: &mut Report) -> Result<()> {
    let [cold, one] = compare(ROUNDS, [sealed(8, Memo::Cold)?, one_signature()?])?;
    let beside = ("one signature check", Time(one));
    report.row("A sealed call of 8 hops, cold", Time(cold), beside, Target::AtMost(6.0));
    Ok(())
}

fn one_signature() -> Result<Side<'static>> {
    let (key, typ) = (key(1)?, Typ::new("bench"));
    let jws = key.sign_compact(typ, INSIDE.as_bytes());
    Ok(side(move || Ok(key.public().verify_compact(typ, black_box(&jws)).map(drop)?)))
}

fn admits(chain: &Chain, arguments: Node<'_>, kinds: &Kinds) -> bool {
    black_box(chain)
        .admit(&Call::from_node(black_box(TOOL), Some(black_box(arguments)), kinds))
        .is_ok()
}

/// Each decision makes its own `Call`, so none inherits another's reading of an argument.
pub(super) fn compiled(wire: &str) -> Result<Side<'static>> {
    let (chain, kinds) = (Chain::parse(wire.as_bytes(), &Limits::default())?, Kinds::new());
    let outside = Document::parse(OUTSIDE.as_bytes())?;
    ensure!(!admits(&chain, outside.root(), &kinds), "the confused deputy's call was admitted");
    let inside = Document::parse(INSIDE.as_bytes())?;
    Ok(side(move || {
        ensure!(admits(&chain, inside.root(), &kinds), "the call was refused");
        Ok(())
    }))
}

pub(super) fn from_wire(wire: &str) -> Side<'static> {
    let (wire, kinds, limits) = (wire.to_owned(), Kinds::new(), Limits::default());
    side(move || {
        let chain = Chain::parse(black_box(wire.as_bytes()), &limits)?;
        let arguments = Document::parse(black_box(INSIDE.as_bytes()))?;
        ensure!(admits(&chain, arguments.root(), &kinds), "the call was refused");
        Ok(())
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Memo {
    Cold,
    /// The verifier has seen the chain's links. The call's own seal is checked every time.
    Known,
}

/// Chains start at the first.
pub(super) fn key(seed: usize) -> Result<PrivateKey> {
    Ok(PrivateKey::from_random(Algorithm::EdDsa, &[seed as u8; 32])?)
}

/// The holder whose own hop makes a chain of this many.
pub(super) fn sealer(hops: usize, now: SystemTime) -> Result<Sealer> {
    let narrow = appendix::narrow_bound();
    let grant = |component, bound| {
        Grant::new(component, bound)
            .with_servers([SERVER])
            .with_expiry(now + Duration::from_secs(3600))
    };
    if hops == 1 {
        return Ok(Sealer::new(key(1)?)?);
    }
    let mut held = Delegation::issue(&key(1)?, &grant("host", HOST_BOUND), key(2)?.public(), now)?;
    for holder in 2..hops {
        let (signer, next) = (held.with_key(key(holder)?)?, key(holder + 1)?);
        held = signer.delegate(&grant("planner", &narrow), next.public(), now)?;
    }
    Ok(Sealer::from_delegation(&held.with_key(key(hops)?)?)?)
}

/// Parses a sealed call, verifies it, compiles its chain and decides it.
pub(super) fn sealed(hops: usize, memo: Memo) -> Result<Side<'static>> {
    let (now, narrow) = (SystemTime::now(), appendix::narrow_bound());
    let sealer = sealer(hops, now)?;
    let seal = |arguments: &str| -> Result<_> {
        let arguments = Document::parse(arguments.as_bytes())?;
        let call = toolbound_seals::Call::new(SERVER, TOOL, Some(arguments.root()));
        Ok(sealer.seal(call, &appendix::hop("worker", &narrow), now, [7; 16])?)
    };

    let mut seal_limits = toolbound_seals::Limits::default();
    if memo == Memo::Cold {
        seal_limits.memo_links = 0;
    }
    let verifier = Verifier::new([key(1)?.public().thumbprint()], SERVER).with_limits(seal_limits);
    let (kinds, limits) = (Kinds::new(), Limits::default());
    let allows = move |sealed: &toolbound_seals::Sealed, arguments: &str| -> Result<bool> {
        let [provenance, seals, arguments] = [sealed.provenance(), sealed.seals(), arguments]
            .map(|text| Document::parse(black_box(text.as_bytes())));
        let (provenance, seals, arguments) = (provenance?, seals?, arguments?);
        let (provenance, seals, arguments) = (provenance.root(), seals.root(), arguments.root());
        let pending = verifier.verify(Some(provenance), Some(seals), TOOL, Some(arguments), now)?;
        black_box(pending.replay_id());
        black_box(pending.confirm(RevocationCheck::NoneRevoked, Replay::FirstUse)?);
        Ok(admits(&Chain::from_node(provenance, &limits)?, arguments, &kinds))
    };
    let inside = seal(INSIDE)?;
    ensure!(!allows(&seal(OUTSIDE)?, OUTSIDE)?, "the confused deputy's call was admitted");
    ensure!(allows(&inside, &INSIDE.replace("Fix", "Cut")).is_err(), "an edited call verified");
    Ok(side(move || {
        ensure!(allows(&inside, INSIDE)?, "the call was refused");
        Ok(())
    }))
}
