//! Messages that wait, and what the guard keeps in memory.

use serde_json::{Value, json};

use crate::rig::{PROVENANCE, Rig, reason, tool};

fn call(rig: &mut Rig, tool: &str) -> u64 {
    rig.begin("tools/call", json!({ "name": tool }))
}

fn cancel(rig: &mut Rig, id: u64) {
    let params = json!({ "requestId": id });
    rig.host(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }));
}

fn ping(id: u64) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "ping" })
}

#[test]
fn waiting_messages_may_fill_twice_the_size_limit_however_earlier_ones_left() {
    let histories: [fn(&mut Rig); 6] = [
        |_| (),
        |rig| {
            call(rig, "read");
            rig.begin("prompts/get", json!({ "name": "p" }));
        },
        |rig| {
            call(rig, "read");
            rig.host(ping(50));
            (0..2).for_each(|_| rig.wait(1));
        },
        |rig| {
            let id = call(rig, "read");
            cancel(rig, id);
        },
        |rig| {
            let id = call(rig, "ask");
            rig.serve();
            cancel(rig, id);
        },
        |rig| {
            call(rig, "ask");
            rig.serve();
            let question = rig.host_got().pop().unwrap();
            rig.host(json!({ "jsonrpc": "2.0", "id": question["id"], "result": {} }));
        },
    ];
    for (at, history) in histories.into_iter().enumerate() {
        let tools = [tool("read", ""), tool("ask", "")];
        let mut rig = Rig::legacy(json!({ "tools": tools, "prompts": [{ "name": "p" }] }));
        rig.configure(|policy| policy.limits.message_bytes = 500);
        rig.configure(|policy| policy.confirm.tools = vec!["ask".into()]);
        history(&mut rig);
        rig.serve();
        rig.announce_change();
        let refused = [(100, 500), (101, 400), (102, 101), (103, 100)].map(|(id, size)| {
            let params = json!({ "name": "read" });
            let call =
                json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
            rig.host(format!("{:size$}", call.to_string()));
            rig.response(id).is_some()
        });
        assert_eq!(refused, [false, false, true, false], "history {at}");
    }
}

#[test]
fn cancelling_a_waiting_call_removes_that_call_alone_and_frees_what_is_behind_it() {
    let mut rig = Rig::usual();
    let [first, second] = [(); 2].map(|()| call(&mut rig, "read"));
    cancel(&mut rig, second);
    rig.serve();
    assert_eq!((rig.arrived.len(), &rig.last_arrived()["id"]), (1, &json!(first)));

    rig.announce_change();
    let waiting = call(&mut rig, "read");
    rig.host(ping(50));
    cancel(&mut rig, waiting);
    assert_eq!(rig.server_got().last(), Some(&ping(50)));
}

#[test]
fn an_unreadable_message_cannot_answer_a_request_that_waits() {
    let mut rig = Rig::usual();
    let waiting = call(&mut rig, "read");
    for (id, answered) in [(waiting, Value::Null), (50, json!(50))] {
        rig.host(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"x","a":1,"a":2}}"#));
        assert_eq!(rig.host_got()[0]["id"], answered);
    }
}

#[test]
fn a_batch_does_not_wait_for_an_earlier_request_whose_id_it_repeats() {
    let mut rig = Rig::usual();
    rig.host(ping(50));
    rig.host(json!([ping(50), ping(51)]));
    assert_eq!(reason(&rig.response(50).unwrap()), "message.duplicate-id");
    let answer = json!({ "jsonrpc": "2.0", "id": 51, "result": {} });
    rig.server(&answer);
    assert_eq!(rig.host_got(), [json!([answer])]);
}

#[test]
fn compiled_chains_are_kept_only_up_to_their_limit() {
    let mut rig = Rig::usual();
    rig.configure(|policy| policy.limits.memo_bytes = 10_000);
    rig.tools();
    let used = allocation_counter::measure(|| {
        for n in 0..100 {
            let hop = json!({ "component": n.to_string(), "bound": [] });
            let meta = json!({ PROVENANCE: { "v": 1, "chain": [hop] } });
            let verdict = rig.verdict("tools/call", json!({ "name": "read", "_meta": meta }));
            assert_eq!(verdict, "bounds.tool-not-conferred");
            rig.memory().log.clear();
        }
    });
    assert!(used.bytes_current < 10_000, "{used:?}");
}
