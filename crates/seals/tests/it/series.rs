//! Guards in series, each with only its own key.

use toolbound_jose::PrivateKey;
use toolbound_seals::{Error, RevocationId, Sealer, Verifier};

use crate::common::*;

struct Middle {
    verifier: Verifier,
    sealer: Sealer,
    hop: String,
}

impl Middle {
    fn new(key: PrivateKey, next: Option<PrivateKey>, hop: String) -> Self {
        let verifier = verifier().with_own_key(key.public().thumbprint());
        let mut sealer = Sealer::new(key).unwrap();
        if let Some(next) = next {
            sealer = sealer.handing_over_to(next.public()).unwrap();
        }
        Self { verifier, sealer, hop }
    }

    fn relay(&self, request: &Request, time: u64) -> Result<Request, Error> {
        let call = first_use(request.verify(&self.verifier, time)?);
        let sealed = self.sealer.pass_on(&call, &self.hop, at(time), [time as u8; 16])?;
        Ok(Request::of(&sealed, &request.arguments))
    }
}

fn middles() -> [Middle; 2] {
    [
        Middle::new(planner(), Some(worker()), hop("planner", "/srv/acme/")),
        Middle::new(worker(), None, hop("worker", "/srv/acme/app/")),
    ]
}

fn from_host(time: u64) -> Request {
    let sealer = Sealer::new(host()).unwrap().handing_over_to(planner().public()).unwrap();
    Request::seal(&sealer, &hop("host", "/srv/"), ARGUMENTS, time, time as u8)
}

/// The call as the host, the planner and the worker each send it.
fn journey(time: u64) -> [Request; 3] {
    let [planner, worker] = middles();
    let first = from_host(time);
    let second = planner.relay(&first, time).unwrap();
    let third = worker.relay(&second, time).unwrap();
    [first, second, third]
}

#[test]
fn three_keys_in_series_reach_the_last_verifier() {
    let [.., last] = journey(0);
    let call = first_use(last.verify(&verifier(), 0).unwrap());
    assert_eq!(call.holders(), [host(), planner(), worker()].map(|key| key.public().thumbprint()));
    assert!(!call.is_handed_over());
    let hops =
        [hop("host", "/srv/"), hop("planner", "/srv/acme/"), hop("worker", "/srv/acme/app/")];
    assert_eq!(last.provenance, format!(r#"{{"v":1,"chain":[{}]}}"#, hops.join(",")));
}

#[test]
fn guards_that_share_a_store_do_not_see_each_others_calls_as_replays() {
    let ([first, second, third], [planner, worker]) = (journey(0), middles());
    let a = first.verify(&planner.verifier, 0).unwrap().replay_id();
    let b = second.verify(&worker.verifier, 0).unwrap().replay_id();
    let c = third.verify(&verifier(), 0).unwrap().replay_id();
    assert!(a != b && b != c && a != c);
}

#[test]
fn a_middle_guard_cannot_be_bypassed() {
    let ([first, second, _], [_, worker]) = (journey(0), middles());
    assert_eq!(verdict(worker.relay(&first, 0)), "seals.cut-short");
    for request in [first, second] {
        assert_eq!(request.verdict(), "seals.cut-short");
        let stripped =
            request.edit(|_, seals| drop(seals.as_object_mut().unwrap().remove("handover")));
        assert_eq!(stripped.verdict(), "seals.cut-short");
        let unaddressed =
            stripped.edit(|_, seals| drop(seals["call"].as_object_mut().unwrap().remove("to")));
        assert_eq!(unaddressed.verdict(), "seals.edited");
    }
}

#[test]
fn only_a_call_handed_over_to_this_key_can_be_passed_on() {
    let [planner, worker] = middles();
    assert_eq!(verdict(planner.relay(&Request::honest(), 0)), "seals.not-handed-over");
    let call = first_use(from_host(0).verify(&planner.verifier, 0).unwrap());
    let stolen = worker.sealer.pass_on(&call, &worker.hop, at(0), [0; 16]);
    assert_eq!(verdict(stolen), "seals.not-handed-over");
}

#[test]
fn a_handover_from_another_call_does_not_fit() {
    let sealer = Sealer::new(host()).unwrap().handing_over_to(planner().public()).unwrap();
    let (_, mut wide) = Request::seal(&sealer, &hop("host", "/"), ARGUMENTS, 0, 0).parts();
    let request = from_host(0).edit(|_, seals| seals["handover"] = wide["handover"].take());
    assert_eq!(verdict(middles()[0].relay(&request, 0)), "seals.spliced");
}

#[test]
fn one_handover_serves_a_period_and_a_retry_survives_its_renewal() {
    let [early, late, renewed] = [0, 599, 600].map(|time| journey(time)[2].clone());
    let links = |request: &Request| request.parts().1["links"].take();
    assert_eq!(links(&early), links(&late));
    assert_eq!(links(&early)[0]["exp"], START + 1200);
    assert_ne!(links(&late), links(&renewed));
    let [before, after] = [late, renewed].map(|request| request.verify(&verifier(), 600).unwrap());
    assert_eq!(before.call_digest(), after.call_digest());
}

#[test]
fn a_handover_is_for_one_server_and_ends_with_its_delegation() {
    let sealer =
        Sealer::from_delegation(&planners()).unwrap().handing_over_to(worker().public()).unwrap();
    let request = Request::seal(&sealer, &hop("planner", "/srv/"), ARGUMENTS, 3500, 0);
    let handover = request.parts().1["handover"].take();
    assert_eq!(handover["exp"], START + 3600);
    assert_eq!(handover["servers"], serde_json::json!([SERVER]));

    let [_, middle] = middles();
    let ids: Vec<_> = request.verify(&middle.verifier, 3500).unwrap().revocation_ids().collect();
    assert!(ids.contains(&RevocationId::Key(worker().public().thumbprint())));
    assert_eq!(verdict(middle.relay(&request, 3500).unwrap().verify(&verifier(), 3500)), "ok");
}

#[test]
fn a_handover_to_another_key_does_not_fit() {
    let sealer = Sealer::new(host()).unwrap().handing_over_to(worker().public()).unwrap();
    let (_, mut other) = Request::seal(&sealer, &hop("host", "/srv/"), ARGUMENTS, 0, 0).parts();
    let request = from_host(0).edit(|_, seals| seals["handover"] = other["handover"].take());
    assert_eq!(verdict(request.verify(&middles()[0].verifier, 0)), "seals.spliced");
}

#[test]
fn an_expired_handover_is_refused_under_a_fresh_call() {
    let (_, mut old) = from_host(0).parts();
    let request = from_host(1200).edit(|_, seals| seals["handover"] = old["handover"].take());
    assert_eq!(verdict(request.verify(&middles()[0].verifier, 1200)), "seals.expired");
}

#[test]
fn a_call_sealed_to_this_guard_is_handed_over() {
    let [planner, _] = middles();
    assert!(first_use(from_host(0).verify(&planner.verifier, 0).unwrap()).is_handed_over());
}
