//! The guard's share of a round trip: a call under two hops goes in, and its result comes back.
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    missing_docs,
    reason = "a benchmark fails by panicking"
)]

use std::hint::black_box;
use std::sync::Arc;
use std::time::SystemTime;

use criterion::{Criterion, criterion_group, criterion_main};
use serde_json::{Value, json};
use toolbound_declarations::Listing;
use toolbound_guard::{
    AbsentProvenance, Event, Guard, Ledger, NoLedger, Outlet, Policy, Unavailable,
};
use toolbound_regate::{Facts, Offer, ServerLock, Unsigned, review};

#[derive(Default)]
struct Last {
    to_server: Vec<u8>,
    ledger: NoLedger,
}

impl Outlet for Last {
    type Context = ();

    fn send_host(&mut self, message: Vec<u8>, (): ()) {
        black_box(message);
    }

    fn send_server(&mut self, message: Vec<u8>, (): ()) {
        self.to_server = message;
    }

    fn record(&mut self, event: Event<'_>, _: SystemTime) -> Result<(), Unavailable> {
        black_box(event);
        Ok(())
    }

    fn ledger(&mut self) -> &mut dyn Ledger {
        &mut self.ledger
    }
}

/// A guard that has listed the tool and admitted `call` once.
fn ready_guard(call: &[u8], memo_bytes: usize, now: SystemTime) -> Guard<Last> {
    let tools =
        json!({ "tools": [{ "name": "create_issue", "inputSchema": { "type": "object" } }] });
    let mut policy = Policy::new("issues", "worker", AbsentProvenance::Reject);
    let offer = Offer::unsigned(Listing::parse(tools.to_string().as_bytes()).unwrap());
    let mut lock = ServerLock::default();
    let reviewed = review(&offer, &Facts::new(&policy.trust, &lock, now));
    lock.record(reviewed.entries().iter().map(|entry| entry.consent(Unsigned::Allow).unwrap()));
    (policy.approved, policy.limits.memo_bytes) = (Some(lock), memo_bytes);

    let mut guard = Guard::new(Arc::new(policy), [0; 32], Last::default());
    let sent =
        |guard: &Guard<Last>| serde_json::from_slice::<Value>(&guard.outlet().to_server).unwrap();
    guard.from_host(call.to_vec(), (), now);
    let listed = json!({ "jsonrpc": "2.0", "id": sent(&guard)["id"], "result": tools });
    guard.from_server(listed.to_string().into(), (), now);
    assert_eq!(sent(&guard)["method"], "tools/call");
    guard
}

fn round_trip(criterion: &mut Criterion) {
    let chain = json!([
        { "component": "host", "bound": [
            { "tool": "create_issue", "args": { "repo": { "in": ["acme/app", "acme/docs"] } } },
            { "tool": "read_file", "args": { "path": { "prefix": "/srv/acme/" } } },
        ] },
        { "component": "planner", "bound": [{ "tool": "create_issue", "args": { "repo": { "eq": "acme/app" } } }] },
    ]);
    let params = json!({
        "name": "create_issue",
        "arguments": { "repo": "acme/app", "title": "Fix login" },
        "_meta": { "io.noescalation/provenance": { "v": 1, "chain": chain } },
    });
    let call = json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params })
        .to_string()
        .into_bytes();
    let now = SystemTime::now();
    for (name, memo_bytes, lines) in
        [("known chain", 1 << 18, 1), ("new chain", 0, 1), ("1 MB result", 1 << 18, 20_000)]
    {
        let text = "A line of a file, about as long as most such lines\n".repeat(lines);
        let result = json!({ "jsonrpc": "2.0", "id": 7, "result": { "content": [{ "type": "text", "text": text }] } });
        let result = result.to_string().into_bytes();
        let mut guard = ready_guard(&call, memo_bytes, now);
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| {
                guard.from_server(result.clone(), (), now);
                guard.from_host(call.clone(), (), now);
            });
        });
    }
}

criterion_group!(benches, round_trip);
criterion_main!(benches);
