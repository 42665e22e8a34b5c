//! Each tampering, by a relay with no key and by a holder who signs again.

use serde_json::json;
use toolbound_jcs::Document;
use toolbound_seals::{Call, Sealer, Verifier};

use crate::common::*;

#[test]
fn an_honest_call_verifies_and_names_its_holders() {
    let call = first_use(Request::honest().verify(&verifier(), 0).unwrap());
    let holders = [host(), planner(), worker()].map(|key| key.public().thumbprint());
    assert_eq!(call.holders(), holders);
    assert_eq!(call.signer(), holders[2]);
    assert_eq!(call.delegations(), [planners().id(), workers().id()]);
}

#[test]
fn signing_again_alone_is_no_fault() {
    let request = Request::honest().edit(|_, seals| {
        resign(&mut seals["links"][1], &planner(), LINK);
        reseal_call(seals, &worker());
    });
    assert_eq!(request.verdict(), "ok");
}

#[test]
fn unsealed() {
    let request = Request::honest();
    let provenance = Document::parse(request.provenance.as_bytes()).unwrap();
    let seals = Document::parse(request.seals.as_bytes()).unwrap();
    for (provenance, seals) in
        [(None, None), (Some(provenance.root()), None), (None, Some(seals.root()))]
    {
        let result = verifier().verify(provenance, seals, TOOL, None, at(0));
        assert_eq!(verdict(result), "seals.unsealed");
    }
    let extra = json!({"component": "extra", "bound": []});
    let extended = request.edit(|provenance, _| list(&mut provenance["chain"]).push(extra));
    assert_eq!(extended.verdict(), "seals.unsealed");
}

#[test]
fn edited() {
    let honest = Request::honest();
    for position in 0..3 {
        for (member, value) in [("bound", json!([{"tool": TOOL}])), ("unknown", json!(1))] {
            let request =
                honest.edit(|provenance, _| provenance["chain"][position][member] = value);
            let error = request.verify(&verifier(), 0).unwrap_err();
            assert_eq!(error.to_string(), format!("hop {position} changed after sealing"));
        }
    }
    for request in [
        Request { tool: "write".into(), ..honest.clone() },
        Request { arguments: ARGUMENTS.replace("main", "lib"), ..honest.clone() },
        honest.edit(|provenance, _| provenance["unknown"] = json!(1)),
        honest.edit(|_, seals| seals["links"][1]["exp"] = json!(START + 1801)),
        honest.edit(|_, seals| seals["call"]["iat"] = json!(START + 1)),
    ] {
        assert_eq!(request.verdict(), "seals.edited", "{request:?}");
    }
}

#[test]
fn a_holder_cannot_widen_the_hop_above_it() {
    let request = Request::honest().edit(|provenance, seals| {
        provenance["chain"][1]["bound"] = json!([{"tool": TOOL}]);
        seals["links"][1]["hops"] = json!([digest(&provenance["chain"][1])]);
        resign(&mut seals["links"][1], &worker(), LINK);
        reseal_call(seals, &worker());
    });
    assert_eq!(request.verdict(), "seals.edited");
}

#[test]
fn reordered() {
    let honest = Request::honest();
    let hops = honest.edit(|provenance, _| list(&mut provenance["chain"]).swap(0, 1));
    let links = honest.edit(|_, seals| list(&mut seals["links"]).swap(0, 1));
    let both = hops.edit(|_, seals| {
        list(&mut seals["links"]).swap(0, 1);
        reseal_call(seals, &worker());
    });
    for request in [hops, links, both] {
        assert_eq!(request.verdict(), "seals.reordered");
    }
}

#[test]
fn cut_short() {
    let honest = Request::honest();
    for position in 0..3 {
        let request =
            honest.edit(|provenance, _| drop(list(&mut provenance["chain"]).remove(position)));
        assert_eq!(request.verdict(), "seals.cut-short");
    }
    for kept in [&[0][..], &[1], &[]] {
        let cut = honest.edit(|provenance, seals| {
            let hops = kept.iter().chain(&[2]).map(|&n| provenance["chain"][n].clone()).collect();
            provenance["chain"] = hops;
            seals["links"] = kept.iter().map(|&n| seals["links"][n].clone()).collect();
        });
        assert_eq!(cut.verdict(), "seals.cut-short", "{kept:?}");
        let resealed = cut.edit(|_, seals| reseal_call(seals, &worker()));
        assert_ne!(resealed.verdict(), "ok", "{kept:?}");
    }
}

#[test]
fn a_worker_cannot_sign_in_the_planners_place() {
    let cut = Request::honest().edit(|provenance, seals| {
        list(&mut provenance["chain"]).remove(1);
        list(&mut seals["links"]).remove(1);
        reseal_call(seals, &worker());
    });
    assert_eq!(cut.verdict(), "seals.cut-short");
    let posing = cut.edit(|_, seals| {
        seals["call"]["by"] = planner().public().thumbprint().to_string().into();
        resign(&mut seals["call"], &worker(), CALL);
    });
    assert_eq!(posing.verdict(), "seals.edited");
}

#[test]
fn spliced() {
    // The same keys throughout, so that only `prev` tells the two chains apart.
    let wide = narrowed(&issue(&root_grant(&bound("/")), planner()), worker());
    let (other_provenance, other_seals) = Request::under(&wide, 0, 0).parts();
    let honest = Request::honest();

    let wide_start = honest.edit(|provenance, seals| {
        provenance["chain"][0] = other_provenance["chain"][0].clone();
        seals["links"][0] = other_seals["links"][0].clone();
        reseal_call(seals, &worker());
    });
    let foreign_call = honest.edit(|_, seals| seals["call"] = other_seals["call"].clone());
    let repeated_link = honest.edit(|_, seals| seals["links"][1] = seals["links"][0].clone());
    let own_link = honest.edit(|_, seals| {
        seals["links"][1]["by"] = worker().public().thumbprint().to_string().into();
        resign(&mut seals["links"][1], &worker(), LINK);
        reseal_call(seals, &worker());
    });
    for request in [wide_start, foreign_call, repeated_link, own_link] {
        assert_eq!(request.verdict(), "seals.spliced", "{request:?}");
    }
}

#[test]
fn widened() {
    for (member, value) in
        [("exp", json!(START + 3601)), ("servers", json!([SERVER, "urn:example:bank"]))]
    {
        let request = Request::honest().edit(|_, seals| {
            seals["links"][1][member] = value;
            resign(&mut seals["links"][1], &planner(), LINK);
            reseal_call(seals, &worker());
        });
        assert_eq!(request.verdict(), "seals.widened");
    }
}

#[test]
fn expired_from_the_named_second_even_on_a_known_chain() {
    let (request, verifier) = (Request::under(&workers(), 1799, 0), verifier());
    assert_eq!(verdict(request.verify(&verifier, 1799)), "ok");
    assert_eq!(verdict(request.verify(&verifier, 1800)), "seals.expired");
    assert_eq!(verdict(request.retry(&verifier, 1800)), "seals.expired");
}

#[test]
fn other_server() {
    let mail = Verifier::new([host().public().thumbprint()], OTHER_SERVER);
    // The planner's delegation is good for both servers, but each call is for one.
    assert_eq!(verdict(Request::under(&planners(), 0, 0).verify(&mail, 0)), "seals.other-server");
    let redirected = Request::honest().edit(|_, seals| {
        seals["call"]["aud"] = OTHER_SERVER.into();
        reseal_call(seals, &worker());
    });
    assert_eq!(verdict(redirected.verify(&mail, 0)), "seals.other-server");
}

#[test]
fn untrusted_root() {
    let own_root = Sealer::new(worker()).unwrap();
    let request = Request::seal(&own_root, &hop("host", "/"), ARGUMENTS, 0, 0);
    assert_eq!(request.verdict(), "seals.untrusted-root");
    assert_eq!(
        verdict(Request::honest().verify(&Verifier::new([], SERVER), 0)),
        "seals.untrusted-root"
    );
}

#[test]
fn a_signature_of_one_kind_serves_no_other() {
    let honest = Request::honest();
    for request in [
        honest.edit(|_, seals| resign(&mut seals["call"], &worker(), LINK)),
        honest.edit(|_, seals| resign(&mut seals["links"][1], &planner(), CALL)),
    ] {
        let error = request.verify(&verifier(), 0).unwrap_err();
        assert_eq!(error.code(), "seals.malformed");
        assert!(error.to_string().contains("`typ`"), "{error}");
    }
}

#[test]
fn newer_versions_and_unknown_members_are_refused() {
    let honest = Request::honest();
    for request in [
        honest.edit(|provenance, _| provenance["v"] = json!(2)),
        honest.edit(|_, seals| *seals = json!({"v": 2, "anything": []})),
    ] {
        assert_eq!(request.verdict(), "seals.unsupported-version");
    }
    let request = honest.edit(|_, seals| {
        seals["call"]["\u{1b}[2Jcaveat"] = json!(true);
        reseal_call(seals, &worker());
    });
    let error = request.verify(&verifier(), 0).unwrap_err();
    assert_eq!(error.to_string(), r#"malformed call seal: unknown member "\u{1b}[2Jcaveat""#);
}

#[test]
fn sig_is_ignored_and_never_written() {
    let honest = Request::honest();
    assert_eq!(honest.parts().0.get("sig"), None);
    assert_eq!(honest.edit(|provenance, _| provenance["sig"] = json!("x")).verdict(), "ok");
}

#[test]
fn a_sealer_refuses_what_no_verifier_would_take() {
    let sealer = Sealer::from_delegation(&workers()).unwrap();
    let seal = |server, hop: &str, time| {
        verdict(sealer.seal(Call::new(server, TOOL, None), hop, at(time), [0; 16]))
    };
    assert_eq!(seal(SERVER, &hop("w", "/"), 1800), "seals.expired");
    assert_eq!(seal(OTHER_SERVER, &hop("w", "/"), 0), "seals.other-server");
    for bad in ["", "[]", r#"{"component":"w"}"#, r#"{"component":"w","bound":[]},{}"#] {
        assert_eq!(seal(SERVER, bad, 0), "seals.malformed", "{bad}");
    }
}
