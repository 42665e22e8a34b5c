//! Guards that sign calls, and guards that demand seals.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use toolbound_guard::{Holder, Mode, Seals};
use toolbound_provenance_lattice::DirEntry;
use toolbound_seals::{Delegation, Grant, Limits, META_KEY};

use crate::rig::{PROVENANCE, Rig, bound, key};

const AUDIENCE: &str = "urn:example:s";

fn keyless() -> Seals {
    Seals::new(AUDIENCE, Limits::default())
}

fn verifying() -> Seals {
    keyless().verifying([key(1).public().thumbprint()])
}

fn with(mut rig: Rig, seals: Seals) -> Rig {
    rig.configure(|policy| policy.seals = seals);
    rig
}

/// The parameters of a call to `read` that the root's own guard has sealed.
fn sealed_call() -> Value {
    let mut root = with(Rig::usual(), keyless().signing(Holder::Key(key(1)), None).unwrap());
    assert_eq!(root.call("read", json!({})), "forwarded");
    root.last_arrived()["params"].clone()
}

/// A guard that holds the root's delegation of `read` under `/srv/`.
fn delegate() -> Rig {
    let rig = Rig::usual();
    let bound = json!([{ "tool": "read", "args": { "path": { "prefix": "/srv/" } } }]);
    let grant = Grant::new("root", bound.to_string()).with_servers([AUDIENCE]);
    let grant = grant.with_expiry(rig.now + Duration::from_secs(60));
    let held = Delegation::issue(&key(1), &grant, key(2).public(), rig.now).unwrap();
    with(rig, keyless().signing(Holder::Delegation(&held.with_key(key(2)).unwrap()), None).unwrap())
}

#[test]
fn keys_say_whether_a_guard_signs_or_verifies() {
    let signing = keyless().signing(Holder::Key(key(1)), None).unwrap();
    assert_eq!(
        [keyless(), signing, verifying()].map(|seals| (seals.signs(), seals.verifies())),
        [(false, false), (true, false), (false, true)]
    );
}

#[test]
fn a_sealed_call_passes_once_and_its_seals_stop_at_the_verifier() {
    let mut rig = with(Rig::usual(), verifying());
    assert_eq!(rig.call("read", json!({})), "seals.unsealed");
    assert_eq!(rig.verdict("tools/call", sealed_call()), "forwarded");
    assert_eq!(rig.last_arrived()["params"]["_meta"].get(META_KEY), None);
    rig.memory().facts.replayed = true;
    assert_eq!(rig.verdict("tools/call", sealed_call()), "seals.replayed");
}

#[test]
fn a_seal_outlasts_the_time_that_its_confirmation_takes() {
    let mut rig = with(Rig::usual(), verifying());
    rig.configure(|policy| policy.confirm.tools = vec!["read".into()]);
    assert_eq!(rig.request("tools/call", sealed_call()), None);
    let question = rig.host_got().pop().unwrap();
    rig.wait(Limits::default().call_age.as_secs() + 1);
    rig.host(json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "accept" } }));
    rig.serve();
    assert_eq!(rig.memory().log, ["asked", "confirmed"]);
    assert_eq!(rig.verdict("tools/call", sealed_call()), "seals.stale-call");
}

#[test]
fn a_verifier_serves_what_carries_no_chain_only_where_the_operator_allows() {
    let catalogue =
        json!({ "prompts": [{ "name": "p" }], "resources": [{ "name": "r", "uri": "a:r" }] });
    let (yes, no) = ("forwarded", "seals.unsealed-access");
    for (seals, expected) in [
        (keyless(), [yes, yes, yes]),
        (verifying(), [no, no, no]),
        (verifying().allowing_unsealed_prompts(), [yes, no, no]),
        (verifying().allowing_unsealed_resources(), [no, yes, no]),
    ] {
        let mut rig = with(Rig::legacy(catalogue.clone()), seals);
        let verdicts = ["prompts/get", "resources/read", "tasks/list"]
            .map(|method| rig.verdict(method, json!({ "name": "p", "uri": "a:r" })));
        assert_eq!(verdicts, expected);
    }
}

#[test]
fn a_held_delegation_binds_every_call_whatever_chain_the_host_sends() {
    let mut rig = delegate();
    assert_eq!(rig.tools(), ["read"]);
    let wide = json!([{ "component": "host", "bound": [{ "tool": "read" }] }]);
    for (chain, path, expected) in [
        (None, "/srv/a", "forwarded"),
        (None, "/etc/a", "bounds.argument-outside"),
        (Some(wide.clone()), "/srv/a", "forwarded"),
        (Some(wide), "/etc/a", "bounds.argument-outside"),
        (Some(json!([])), "/srv/a", "bounds.empty-chain"),
    ] {
        let mut call = json!({ "name": "read", "arguments": { "path": path } });
        if let Some(chain) = chain {
            call["_meta"][PROVENANCE] = json!({ "v": 1, "chain": chain });
        }
        assert_eq!(rig.verdict("tools/call", call.clone()), expected, "{call}");
    }
}

#[test]
fn revoking_its_root_stops_a_guard_that_holds_a_delegation() {
    let mut rig = delegate();
    rig.configure(|policy| policy.restrictions.revoked_keys.extend([key(1).public().thumbprint()]));
    assert_eq!(rig.call("read", json!({ "path": "/srv/a" })), "authority.revoked");
}

#[test]
fn a_windows_share_is_looked_at_only_if_the_root_itself_named_it() {
    static LOOKS: AtomicUsize = AtomicUsize::new(0);
    fn disk(path: &[u8]) -> DirEntry {
        LOOKS.fetch_add(usize::from(path.starts_with(b"//")), Ordering::SeqCst);
        DirEntry::Plain
    }
    let is_looked_at = |mut rig: Rig, mode, call: Value| {
        rig.configure(|policy| {
            policy.kinds.set_windows(true);
            policy.resolver = Some(disk);
            policy.mode = mode;
        });
        let verdict = rig.verdict("tools/call", call);
        (LOOKS.swap(0, Ordering::SeqCst) > 0, verdict == "forwarded")
    };
    let gate = || with(Rig::usual(), verifying());
    let sealed_by = |mut rig: Rig, call: &Value| {
        assert_eq!(rig.verdict("tools/call", call.clone()), "forwarded");
        rig.last_arrived()["params"].clone()
    };
    let share = json!([{ "tool": "read", "args": { "path": { "prefix": r"\\srv\share\" } } }]);
    let plain = json!({ "name": "read", "arguments": { "path": r"\\srv\share\a" } });
    let mut chosen = plain.clone();
    chosen["_meta"][PROVENANCE] =
        json!({ "v": 1, "chain": [{ "component": "h", "bound": share }] });
    let root = || with(Rig::usual(), keyless().signing(Holder::Key(key(1)), None).unwrap());
    let holder = || {
        let rig = Rig::usual();
        let grant = Grant::new("root", share.to_string()).with_servers([AUDIENCE]);
        let grant = grant.with_expiry(rig.now + Duration::from_secs(60));
        let held = Delegation::issue(&key(1), &grant, key(2).public(), rig.now).unwrap();
        let held = held.with_key(key(2)).unwrap();
        with(rig, keyless().signing(Holder::Delegation(&held), None).unwrap())
    };
    let mut narrow_root = root();
    narrow_root.configure(|policy| policy.bound = bound(share.clone()));

    assert_eq!(is_looked_at(holder(), Mode::Enforce, plain.clone()), (true, true));
    assert_eq!(is_looked_at(gate(), Mode::Enforce, sealed_by(holder(), &plain)), (true, true));
    assert_eq!(is_looked_at(gate(), Mode::Enforce, sealed_by(narrow_root, &plain)), (true, true));
    // The root's guard seals its host's hop too, which comes first.
    assert_eq!(is_looked_at(gate(), Mode::Enforce, sealed_by(root(), &chosen)), (false, false));
    assert_eq!(is_looked_at(gate(), Mode::Audit, chosen), (false, true));
}
