//! What a dishonest holder can try on a verifying guard.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolbound_jose::{Algorithm, PrivateKey};
use toolbound_seals::{Delegation, Grant};

use super::*;
use crate::support::reason;

/// Calls that the holder of `worker.d` must not get through, each with its refusal.
/// `allowed` is within its delegation and `forbidden` is not.
pub(super) fn forgeries(
    home: &Home,
    tool: &str,
    allowed: &Value,
    forbidden: &Value,
) -> Vec<(&'static str, Value)> {
    let (now, own) = (SystemTime::now(), sealer(home, "worker.d"));
    let altered = |arguments, change: &dyn Fn(&mut Value)| {
        let mut call = seal_at(&own, AUDIENCE, tool, arguments, now);
        change(&mut call);
        call
    };
    let list = |call: &mut Value, key: &str, member: &str, change: fn(&mut Vec<Value>)| {
        change(call["_meta"][key][member].as_array_mut().unwrap());
    };

    let anything = json!([{ "tool": tool }]);
    let key = || PrivateKey::from_random(Algorithm::EdDsa, &keys::random().unwrap()).unwrap();
    let issued = |root: &PrivateKey, server: &str, at: SystemTime| {
        let grant = Grant::new("host", anything.to_string()).with_servers([server]);
        let (grant, holder) = (grant.with_expiry(at + Duration::from_secs(30)), key());
        let delegation = Delegation::issue(root, &grant, holder.public(), at).unwrap();
        let sealer = Sealer::from_delegation(&delegation.with_key(holder).unwrap()).unwrap();
        seal_at(&sealer, server, tool, forbidden, at)
    };
    let root = keys::read_private_key(&home.path("host.jwk")).unwrap();
    let other = issued(&root, AUDIENCE, now);

    vec![
        ("seals.unsealed", json!({ "name": tool, "arguments": allowed })),
        (
            "seals.unsealed",
            altered(allowed, &|call| drop(call["_meta"].as_object_mut().unwrap().remove(SEALS))),
        ),
        ("seals.edited", altered(allowed, &|call| call["arguments"] = forbidden.clone())),
        (
            "seals.edited",
            altered(forbidden, &|call| {
                call["_meta"][CHAIN]["chain"][1]["bound"] = anything.clone()
            }),
        ),
        (
            "seals.edited",
            altered(allowed, &|call| {
                call["_meta"][SEALS]["links"][1]["exp"] = json!(4_000_000_000u64)
            }),
        ),
        (
            "seals.reordered",
            altered(allowed, &|call| list(call, CHAIN, "chain", |hops| hops.swap(0, 1))),
        ),
        (
            "seals.reordered",
            altered(allowed, &|call| list(call, SEALS, "links", |links| links.swap(0, 1))),
        ),
        (
            "seals.cut-short",
            altered(forbidden, &|call| list(call, CHAIN, "chain", |hops| drop(hops.remove(1)))),
        ),
        (
            "seals.cut-short",
            altered(forbidden, &|call| {
                list(call, CHAIN, "chain", |hops| drop(hops.remove(1)));
                list(call, SEALS, "links", |links| drop(links.pop()));
            }),
        ),
        (
            "seals.spliced",
            altered(allowed, &|call| {
                call["_meta"][CHAIN]["chain"][0] = other["_meta"][CHAIN]["chain"][0].clone();
                call["_meta"][SEALS]["links"][0] = other["_meta"][SEALS]["links"][0].clone();
            }),
        ),
        ("seals.expired", issued(&root, AUDIENCE, now - Duration::from_secs(31))),
        ("seals.other-server", issued(&root, "urn:example:other", now)),
        ("seals.untrusted-root", issued(&key(), AUDIENCE, now)),
        (
            "seals.stale-call",
            seal_at(&own, AUDIENCE, tool, allowed, now - Duration::from_secs(300)),
        ),
        ("bounds.argument-outside", altered(forbidden, &|_| ())),
        ("seals.malformed", altered(allowed, &|call| call["_meta"][SEALS] = json!([1]))),
        (
            "seals.unsupported-version",
            altered(allowed, &|call| call["_meta"][SEALS]["v"] = json!(2)),
        ),
        (
            "seals.too-large",
            altered(allowed, &|call| {
                list(call, SEALS, "links", |links| links.resize(2000, links[0].clone()))
            }),
        ),
    ]
}

#[test]
fn no_forgery_arrives_and_the_guard_goes_on() {
    let home = delegated(VERIFY, "", &catalogue());
    let mut host = home.host();
    for (code, call) in forgeries(&home, "read", &inside(), &json!({ "path": "/srv/b/x" })) {
        assert_eq!(verdict(&mut host, &call), code, "{call}");
    }
    assert!(home.calls_received().is_empty());

    let honest = sealed_read(&home, "worker.d");
    assert_eq!(verdict(&mut host, &honest), "admitted");
    assert_eq!(verdict(&mut host, &honest), "seals.replayed");
    assert_eq!(verdict(&mut home.host(), &honest), "seals.replayed");
    let [arrived] = &home.calls_received()[..] else { panic!("one call should arrive") };
    assert_eq!(arrived["_meta"].get(SEALS), None);
}

#[test]
fn root_keys_need_reject_and_close_prompts_and_resources() {
    let mut declared = catalogue();
    declared["prompts"] = json!([{ "name": "p" }]);
    declared["resources"] = json!([{ "name": "r", "uri": "file:///r" }]);
    let home = delegated(VERIFY, "", &declared);
    let access = || {
        let mut host = home.host();
        [("prompts/get", json!({ "name": "p" })), ("resources/read", json!({ "uri": "file:///r" }))]
            .map(|(method, params)| reason(&host.request(method, params)).to_owned())
    };
    assert_eq!(access(), ["seals.unsealed-access"; 2]);
    home.configure(&format!("{VERIFY}\nseals.allow_prompts = true"), NAMED);
    assert_eq!(access(), ["admitted", "seals.unsealed-access"]);
    home.configure(&format!("{VERIFY}\nseals.allow_resources = true"), NAMED);
    assert_eq!(access(), ["seals.unsealed-access", "admitted"]);

    home.configure(&VERIFY.replace("reject", "originate"), NAMED);
    assert!(home.run(&["run", "s"]).exits(2).stderr.contains("must have `absent_provenance"));
}

#[test]
fn audit_mode_records_a_bad_seal_but_obeys_a_revocation() {
    let home = delegated(&format!("mode = \"audit\"\n{VERIFY}"), "", &catalogue());
    let mut host = home.host();
    assert_eq!(reason(&host.call("read", inside())), "admitted");
    assert_eq!(home.audit("decision")[0]["reason"], "seals.unsealed");
    ok(&home, "revoke --delegation worker.d");
    assert_eq!(verdict(&mut host, &sealed_read(&home, "worker.d")), "authority.revoked");
}
