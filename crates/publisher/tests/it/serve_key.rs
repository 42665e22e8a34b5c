use std::time::Duration;

use serde_json::{Value, json};
use toolbound_declarations::{AttestationDraft, Issue, Kind};
use toolbound_publisher::Source;

use crate::{
    HOUR, codes, key, keys, listing,
    rig::{Rig, catalogue, notification, request, stateless},
    server, signer, start, verify,
};

const MANIFEST: &str = "declarations/manifest";

fn connect(source: &Source) -> Rig {
    let mut rig = Rig::new(source.session());
    rig.initialize();
    rig
}

#[test]
fn a_legacy_host_gets_the_offer_stamped_lists_and_a_manifest() {
    let mut rig = Rig::new(Source::from_signer(signer()).session());
    let hello = rig.initialize();
    assert_eq!(hello["capabilities"]["declarations"], json!({"signed": true, "labels": true}));
    assert_eq!(hello["capabilities"]["resources"], json!({"subscribe": true, "listChanged": true}));

    let manifest = rig.get(MANIFEST);
    let lists =
        ["tools/list", "resources/list", "resources/templates/list"].map(|method| rig.get(method));
    verify(&manifest, &[&hello, &lists[0], &lists[1], &lists[2]], rig.now);
    assert_eq!(listing(&lists[0]).len(), 2);
    assert_eq!((&lists[0]["manifest"], &lists[0]["ttlMs"]), (&json!(MANIFEST), &json!(5)));
    assert_eq!(lists[0]["tools"][0]["trust"], json!({"effect": "read-only"}));
    assert_eq!(lists[0].get("nextCursor"), None);
    assert_eq!((rig.get(MANIFEST), rig.count("prompts/list")), (manifest, 0));
    assert_eq!(
        rig.ask("prompts/list", json!({}))["error"],
        json!({"code": -32601, "message": "No."})
    );
    assert!(!rig.session.is_waiting() && rig.host_saw.is_empty());
}

#[test]
fn a_change_is_announced_with_its_hashes_and_signed() {
    let mut rig = connect(&Source::from_signer(signer()));
    let (before, old) = (rig.get("tools/list"), rig.get(MANIFEST));
    rig.declares["tools"] = json!([{"name": "read", "description": "Reads more."}]);
    rig.announce();
    let after = rig.get("tools/list");
    let hash = |list: &Value, at: usize| list["tools"][at]["contentHash"].clone();
    let changed = json!([
        {"name": "read", "fromHash": hash(&before, 0), "toHash": hash(&after, 0), "material": true},
        {"name": "write", "fromHash": hash(&before, 1), "material": true},
    ]);
    assert_eq!(
        rig.host_saw,
        [notification(
            "notifications/tools/list_changed",
            json!({"changed": changed, "manifest": MANIFEST})
        )]
    );

    let new = verify(&rig.get(MANIFEST), &[&after], rig.now);
    assert_eq!(
        (&after["tools"][0]["version"], Vec::from_iter(new.names(Kind::Tool))),
        (&json!("2"), vec!["read"])
    );
    assert!(new.issued_at() > verify(&old, &[&before], rig.now).issued_at());
}

#[test]
fn a_change_during_a_listing_starts_it_again() {
    let mut rig = connect(&Source::from_signer(signer()));
    rig.paused = true;
    rig.host(&request(1, "tools/list", json!({})));
    rig.step();
    rig.declares["tools"][0]["description"] = json!("New.");
    rig.announce();
    rig.resume();
    assert_eq!(rig.host_saw.last().unwrap()["result"]["tools"][0]["description"], "New.");
}

#[test]
fn a_flood_of_announcements_costs_a_bounded_number_of_listings() {
    let mut rig = connect(&Source::from_signer(signer()));
    rig.get("tools/list");
    rig.paused = true;
    (0..500).for_each(|_| rig.announce());
    rig.resume();
    assert_eq!((rig.host_saw.len(), rig.count("tools/list")), (1, 6));
}

#[test]
fn a_stateless_host_may_ask_for_the_manifest_first_and_hears_on_each_subscription() {
    let mut rig = Rig::new(Source::from_signer(signer()).session());
    let manifest = rig.ask(MANIFEST, stateless())["result"].take();
    assert_eq!(manifest["resultType"], "complete");
    assert!(
        rig.server_saw.iter().all(|request| request["params"]["_meta"] == stateless()["_meta"])
    );
    let [hello, tools] = ["server/discover", "tools/list"]
        .map(|method| rig.ask(method, stateless())["result"].take());
    assert_eq!(hello["instructions"], "Read first.");
    verify(&manifest, &[&hello, &tools], rig.now);

    let tag = |id| json!({"_meta": {"io.modelcontextprotocol/subscriptionId": id}});
    rig.declares["tools"][1]["title"] = json!("Write");
    rig.paused = true;
    [1, 2]
        .into_iter()
        .for_each(|id| rig.server(&notification("notifications/tools/list_changed", tag(id))));
    rig.resume();
    assert_eq!(rig.host_saw.len(), 2);
    for (id, heard) in [1, 2].into_iter().zip(&rig.host_saw) {
        assert_eq!(heard["params"]["_meta"], tag(id)["_meta"]);
        assert_eq!(heard["params"]["changed"][0]["material"], false);
    }
}

#[test]
fn sessions_that_list_different_tools_share_one_steady_manifest() {
    let source = Source::from_signer(signer());
    let (mut full, mut few) = (connect(&source), connect(&source));
    few.declares["tools"].as_array_mut().unwrap().pop();
    let manifest = full.get(MANIFEST);
    for _ in 0..2 {
        for rig in [&mut few, &mut full] {
            verify(&manifest, &[&rig.get("tools/list")], rig.now);
            assert_eq!(rig.get(MANIFEST), manifest);
        }
    }
}

#[test]
fn sessions_that_disagree_never_go_backwards_and_are_told() {
    let source = Source::from_signer(signer());
    let mut rigs = [connect(&source), connect(&source), connect(&source)];
    let (mut random, mut issued, mut version) = (fastrand::Rng::with_seed(3140), start() - HOUR, 0);
    for _ in 0..100 {
        let rig = &mut rigs[random.usize(..3)];
        rig.now = start() + Duration::from_secs(random.u64(..30));
        rig.declares["tools"][0]["description"] = json!(random.u8(..2).to_string());
        let tools = rig.get("tools/list");
        let manifest = verify(&rig.get(MANIFEST), &[&tools], rig.now);
        let latest: u64 = tools["tools"][0]["version"].as_str().unwrap().parse().unwrap();
        assert!(latest >= version && manifest.issued_at() >= issued);
        assert_eq!(latest > version, manifest.issued_at() > issued);
        (version, issued) = (latest, manifest.issued_at());
    }

    let [first, second, _] = &mut rigs;
    second.declares["tools"][0]["description"] = json!("Other.");
    first.get("tools/list");
    second.get("tools/list");
    let manifest = first.get(MANIFEST);
    assert_eq!(first.host_saw.pop().unwrap()["params"]["changed"][0]["name"], "read");
    verify(&manifest, &[&first.get("tools/list")], first.now);
}

#[test]
fn a_restart_keeps_the_attested_manifest_until_it_is_due() {
    let release = signer().sign(&listing(&catalogue()), start()).unwrap();
    let attested = release.bundle.verify(&keys(1), &server(), start()).unwrap();
    let issue = Issue { at: start(), lifetime: HOUR, nonce: [1; 16] };
    let draft = AttestationDraft { verifier: "v".into(), tools: vec![], issue };
    let attestation = draft.sign(&attested, &key(7)).unwrap();
    assert_eq!(
        Source::from_signer(signer()).attach(attestation.clone()).unwrap_err().code(),
        "attestation.wrong-manifest"
    );
    let source = Source::from_signer(signer().resume(release.json.as_bytes()).unwrap());
    source.attach(attestation).unwrap();

    let mut rig = connect(&source);
    rig.now += Duration::from_secs(47 * 60);
    let kept = verify(&rig.get(MANIFEST), &[], rig.now);
    assert!(kept.signed().attestations()[0].verify(&kept, &keys(7), rig.now).is_ok());

    rig.now += Duration::from_secs(60);
    let renewed = verify(&rig.get(MANIFEST), &[&rig.get("tools/list")], rig.now);
    assert_eq!((renewed.expires_at(), renewed.signed().attestations().len()), (rig.now + HOUR, 0));
    assert_eq!(
        codes(&rig.notices),
        ["publisher.unlabelled", "publisher.signed", "publisher.attestations-voided"]
    );
    assert!(source.bundle_json().unwrap().contains("2027-01-15T08:48:00.000Z"));
}

#[test]
fn one_broken_list_or_declaration_leaves_the_rest_signed() {
    let mut rig = connect(&Source::from_signer(signer()));
    rig.declares["resources"] = json!({"result": {"resources": [], "nextCursor": "again"}});
    rig.declares["tools"][1] = json!({"nameless": true});
    let manifest = verify(&rig.get(MANIFEST), &[&rig.get("tools/list")], rig.now);
    assert_eq!(Vec::from_iter(manifest.names(Kind::Tool)), ["read"]);
    assert_eq!(
        rig.ask("resources/list", json!({}))["error"]["data"]["reason"],
        "listing.cursor-loop"
    );
    assert!(
        ["publisher.malformed", "publisher.list-failed"]
            .iter()
            .all(|code| codes(&rig.notices).contains(code))
    );
}
