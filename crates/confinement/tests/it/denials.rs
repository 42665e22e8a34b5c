//! Whose doing a denial is.

use serde_json::{Value, json};
use toolbound_confinement::{Excuse, Program, Suspects, Terms, Verdict};
use toolbound_guard::Closure;
use toolbound_sandbox_capabilities::{Access, Attempt};

use crate::rig::*;

const NAMED: Verdict<'_> = Verdict::Excused(Excuse::Named);

/// The verdict on reading `path`, which arguments name if their text holds it.
pub(crate) fn on_reading<'a>(suspects: &'a Suspects, path: &str) -> Verdict<'a> {
    let is_named_by = |arguments: &Value| arguments.to_string().contains(path);
    suspects.judge(&Attempt::Access(Access::read(path)), true, is_named_by)
}

fn call_with(rig: &mut Rig, id: u64, path: &str) {
    rig.request(id, "tools/call", json!({ "name": "a", "arguments": { "path": path } }));
}

#[test]
fn every_tool_in_flight_is_blamed_and_with_none_the_server() {
    let mut rig = Rig::under(Some(&["/in"]));
    rig.request(1, "ping", json!({}));
    assert_eq!(on_reading(&rig.suspects(0), "/secret"), Verdict::Server);
    for (id, tool) in [(4, "a"), (2, "b"), (3, "a")] {
        rig.call(id, tool);
    }
    let suspects = rig.suspects(0);
    assert_eq!(on_reading(&suspects, "/secret"), Verdict::Tools(["a", "b"].into()));
    let requests = suspects.requests().map(|(id, work)| (id.as_json(), work.method(), work.tool()));
    assert_eq!(
        requests.take(2).collect::<Vec<_>>(),
        [("1", "ping", None), ("2", "tools/call", Some("b"))]
    );
    assert_eq!(
        suspects.judge(&Attempt::Listen, true, |_| false),
        Verdict::Tools(["a", "b"].into())
    );
    assert_eq!(
        suspects.judge(&Attempt::Listen, false, |_| true),
        Verdict::Excused(Excuse::Harmless)
    );
}

#[test]
fn a_process_answers_only_for_its_own_calls() {
    let mut rig = Rig::per_tool();
    call_with(&mut rig, 1, "/secret");
    rig.call(2, "b");
    assert_eq!(on_reading(&rig.suspects(1), "/secret"), NAMED);
    assert_eq!(on_reading(&rig.suspects(2), "/secret"), Verdict::Tools(["b"].into()));
    assert_eq!(
        [0, 1, 2].map(|it| rig.suspects(it).latest().map(str::to_owned)),
        [None, Some("a".into()), Some("b".into())]
    );
}

#[test]
fn each_method_names_things_in_its_own_member() {
    let members = [
        ("resources/read", "uri"),
        ("completion/complete", "argument"),
        ("prompts/get", "arguments"),
    ];
    for (method, own) in members {
        for (_, member) in members {
            let mut rig = Rig::under(Some(&[]));
            rig.request(1, method, json!({ member: "/secret" }));
            assert_eq!(
                on_reading(&rig.suspects(0), "/secret") == NAMED,
                member == own,
                "{method} {member}"
            );
        }
    }
}

#[test]
fn what_may_go_on_after_its_request_still_excuses_what_it_named() {
    let mut rig = Rig::under(Some(&[]));
    let closures = [
        ("/answered", Closure::Answered("{}")),
        ("/failed", Closure::Failed),
        ("/cancelled", Closure::Cancelled),
    ];
    for (path, how) in closures {
        call_with(&mut rig, 1, path);
        rig.close(1, how);
    }
    for (path, result) in [("/task", json!({ "task": { "taskId": "job" } })), ("/done", json!({}))]
    {
        rig.request(1, "tools/call", json!({ "name": "a", "task": {}, "arguments": [path] }));
        rig.answer(0, 1, result);
    }
    rig.notify("tools/call", json!({ "name": "a", "arguments": ["/no-id"] }));
    rig.request(2, "resources/read", json!({ "uri": "/moved" }));
    rig.set_block(Some(&["/wider"]));
    let suspects = rig.suspects(0);
    let paths = ["/answered", "/failed", "/done", "/cancelled", "/task", "/no-id", "/moved"];
    assert_eq!(
        paths.map(|path| on_reading(&suspects, path) == NAMED),
        [false, false, false, true, true, true, true]
    );
}

#[test]
fn only_so_many_cancelled_calls_are_remembered() {
    let remembers_the_first = |later: &[usize]| {
        let mut rig = Rig::under(Some(&[]));
        for path in
            ["/first".to_owned()].into_iter().chain(later.iter().map(|bytes| "x".repeat(*bytes)))
        {
            call_with(&mut rig, 1, &path);
            rig.close(1, Closure::Cancelled);
        }
        on_reading(&rig.suspects(0), "/first") == NAMED
    };
    assert!(remembers_the_first(&[1; 63]) && !remembers_the_first(&[1; 64]));
    let room = (16 << 20) - r#"{"path":"/first"}{"path":""}"#.len();
    assert!(remembers_the_first(&[room, 1]) && !remembers_the_first(&[room + 1, 1]));

    // A read is kept whole as well as by what it names.
    let mut rig = Rig::under(Some(&[]));
    for uri in ["/first".to_owned(), "x".repeat(9 << 20), "/last".to_owned()] {
        rig.request(1, "resources/read", json!({ "uri": uri }));
        rig.close(1, Closure::Cancelled);
    }
    assert_eq!(on_reading(&rig.suspects(0), "/first"), Verdict::Server);
}

#[test]
fn starting_up_may_try_all_that_is_declared_though_the_operator_caps_it() {
    let capped = approved_signed(policy(Some(&["/a"])), A_AND_B);
    for terms in [Terms::new(&capped), isolating(&capped)] {
        let suspects = Rig::new(&terms).suspects(0);
        assert_eq!(on_reading(&suspects, "/b/file"), Verdict::Excused(Excuse::Declared));
        assert_eq!(on_reading(&suspects, "/c"), Verdict::Server);
    }
}

#[test]
fn a_granted_hosts_name_may_be_looked_up() {
    let mut policy = policy(None);
    let block = json!({ "network": ["api.example"] });
    policy.trust.ceiling =
        Some(toolbound_sandbox_capabilities::Capabilities::from_value(&block).unwrap());
    let mut rig = Rig::new(&Terms::new(&policy));
    rig.call(1, "a");
    let suspects = rig.suspects(0);
    let look_up =
        |host: &str| suspects.judge(&Attempt::Lookup(host.parse().unwrap()), true, |_| false);
    assert_eq!(look_up("api.example"), Verdict::Excused(Excuse::Declared));
    assert_eq!(look_up("evil.example"), Verdict::Tools(["a"].into()));
}

#[test]
fn only_starting_up_is_excused_before_the_first_approval() {
    let mut rig = Rig::new(&Terms::new(&with_id(policy(None))));
    assert_eq!(on_reading(&rig.suspects(0), "/secret"), Verdict::Excused(Excuse::Unapproved));
    rig.call(1, "a");
    assert_eq!(on_reading(&rig.suspects(0), "/secret"), Verdict::Tools(["a"].into()));
    rig.close(1, Closure::Failed);

    // The plan changes, and leaves the process as it is.
    let approved = approved_signed(policy(None), &[("a", &[])]);
    rig.done();
    assert_eq!(rig.replan(&Terms::new(&approved), Program::Same), NOTHING);
    assert_eq!(on_reading(&rig.suspects(0), "/secret"), Verdict::Server);
}

#[test]
fn each_excuse_has_a_stable_code() {
    let all = [Excuse::Harmless, Excuse::Named, Excuse::Declared, Excuse::Unapproved];
    let codes = [
        "sandbox.harmless",
        "sandbox.named-by-caller",
        "sandbox.not-granted",
        "sandbox.first-listing",
    ];
    assert_eq!(all.map(Excuse::code), codes);
}
