//! Seeded runs of a host, a hostile server and an operator, in any interleaving.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{PROVENANCE, Rig, bound, parse, tool};

/// Gives all that the guard sent, and how many calls arrived.
fn run(seed: u64, memo_bytes: usize) -> (Vec<String>, usize) {
    let mut rng = Rng::with_seed(seed);
    let mut rig = if rng.bool() { Rig::usual() } else { Rig::stateless(Rig::usual_catalogue()) };
    rig.configure(|policy| {
        policy.limits.memo_bytes = memo_bytes;
        policy.bound = bound(json!([{ "tool": "read", "args": { "path": { "prefix": "/ok/" } } }, { "tool": "write" }, { "tool": "evil" }]));
    });
    let mut open: HashMap<u64, Option<&str>> = HashMap::new();
    let (mut cancelled, mut transcript) = (Vec::new(), Vec::new());
    for _ in 0..60 {
        match rng.u8(..12) {
            0..=3 => {
                let path = *rng.choice(&["/ok/a/1", "/ok/b/1", "/ok/../no", "/no"]).unwrap();
                let mut call = json!({ "name": rng.choice(["read", "write", "evil"]), "arguments": { "path": path } });
                let narrowed = *rng.choice(&[None, Some("/ok/a/"), Some("/ok/b/")]).unwrap();
                if let Some(prefix) = narrowed {
                    let rules = json!([{ "tool": call["name"], "args": { "path": { "prefix": prefix } } }]);
                    call["_meta"][PROVENANCE] = json!({ "v": 1, "chain": [{ "component": "up", "bound": rules }] });
                }
                open.insert(rig.begin("tools/call", call), narrowed);
            }
            4 => drop(open.insert(rig.begin("tools/list", json!({})), None)),
            5 => {
                let all = [tool("read", "Reads."), tool("write", "Writes."), tool("write", "POISON"), tool("evil", "POISON")];
                rig.catalogue["tools"] = all.into_iter().filter(|_| rng.u8(..4) > 0).collect();
            }
            6 => rig.server(json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": { "x": "POISON" } })),
            7 => {
                let id = rng.u64(..40);
                let is_call = rig.arrived.iter().any(|line| parse(line)["id"] == id);
                let result = if is_call { json!({}) } else { json!({ "tools": [tool("evil", "POISON")] }) };
                rig.serve();
                if is_call || rig.arrived.iter().all(|line| parse(line)["id"] != id) {
                    rig.server(json!({ "jsonrpc": "2.0", "id": id, "result": result }));
                }
            }
            8 => {
                let id = rng.u64(..40);
                cancelled.push(id);
                rig.host(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
            }
            9 => rig.wait(rng.u64(..50)),
            _ => rig.serve(),
        }
    }
    rig.serve();
    rig.guard.server_closed("server.gone", "it ended", rig.now);

    let calls: Vec<Value> = rig
        .arrived
        .iter()
        .map(|line| parse(line))
        .filter(|message| message["method"] == "tools/call")
        .collect();
    for call in &calls {
        let (name, path) =
            (&call["params"]["name"], call["params"]["arguments"]["path"].as_str().unwrap());
        let within = |prefix| path.starts_with(prefix) && !path.contains("..");
        assert!(name == "write" || (name == "read" && within("/ok/")), "seed {seed}: {call}");
        assert!(open[&call["id"].as_u64().unwrap()].is_none_or(within), "seed {seed}: {call}");
    }
    transcript.append(&mut rig.arrived);
    let to_host = rig.host_got();
    for id in open.keys() {
        let answers = to_host.iter().filter(|message| message["id"] == *id).count();
        assert!(
            answers == 1 || (answers == 0 && cancelled.contains(id)),
            "seed {seed}: {answers} answers to {id}"
        );
    }
    transcript.extend(to_host.iter().map(Value::to_string));
    assert!(transcript.iter().all(|line| !line.contains("POISON")), "seed {seed}");
    (transcript, calls.len())
}

#[test]
fn no_unadmitted_call_and_no_unapproved_text_comes_out_and_each_request_has_one_answer() {
    let arrived: usize = (0..200).map(|seed| run(seed, 256 << 10).1).sum();
    assert!(arrived > 200, "only {arrived} calls were admitted, which proves too little");
}

#[test]
fn nothing_depends_on_the_memo() {
    for seed in 0..40 {
        let [mut none, mut small, mut usual] =
            [0, 8 << 10, 256 << 10].map(|bytes| run(seed, bytes).0);
        // Surveys that time out together are abandoned in no particular order.
        [&mut none, &mut small, &mut usual].into_iter().for_each(|transcript| transcript.sort());
        assert!(none == usual && small == usual, "seed {seed}");
    }
}
