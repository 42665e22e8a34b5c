//! The guard between a host and a server that both say anything, in any order.
//!
//! No call reaches the server outside the policy or its own chain, and no unapproved text reaches
//! the host. Each field is a step: a letter, which [`World::step`] explains, and then its text.
#![no_main]

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use toolbound_declarations::Listing;
use toolbound_fuzz::{SEPARATOR, now, text};
use toolbound_guard::{
    AbsentProvenance, Event, Guard, Ledger, NoLedger, Outlet, Policy, Unavailable,
};
use toolbound_jcs::{Node, Parser};
use toolbound_provenance_lattice::{self as lattice, Call, Chain, Kinds, META_KEY};
use toolbound_regate::{Facts, Offer, ServerLock, Unsigned, review};
use toolbound_wire::List;

/// The server puts this in all that nobody approved. No input may hold it.
const POISON: &str = "Zq7poison";

fn approved() -> Value {
    json!({
        "instructions": "Be brief.",
        "tools": [{ "name": "read", "description": "Reads." }, { "name": "write" }, { "name": "drop" }],
        "prompts": [{ "name": "greet" }],
        "resources": [{ "name": "note", "uri": "file:///note" }],
        "resourceTemplates": [{ "name": "notes", "uriTemplate": "file:///notes/{id}" }],
    })
}

/// With all of the above approved, and with nothing approved.
static POLICIES: LazyLock<[Arc<Policy>; 2]> = LazyLock::new(|| {
    let mut policy = Policy::new("s", "guard", AbsentProvenance::Originate);
    let rules = json!([
        { "tool": "read", "args": { "path": { "prefix": "/ok/" } } },
        { "tool": "write" },
        { "tool": "unapproved" },
    ]);
    policy.bound = Some(
        lattice::LocalBound::from_value(&rules, &Kinds::new(), &policy.limits.bounds).unwrap(),
    );
    (policy.limits.requests, policy.limits.message_bytes, policy.limits.nesting) = (8, 3000, 32);
    policy.limits.bounds.conferral_steps = 1 << 13;
    let unapproved = Arc::new(policy.clone());

    let offer = Offer::unsigned(Listing::parse(approved().to_string().as_bytes()).unwrap());
    let mut lock = ServerLock::default();
    let first = review(&offer, &Facts::new(&policy.trust, &lock, now()));
    lock.record(first.pending().map(|entry| entry.consent(Unsigned::Allow).unwrap()));
    policy.approved = Some(lock);
    [Arc::new(policy), unapproved]
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if memchr::memmem::find(input, POISON.as_bytes()).is_some() {
        return;
    }
    let peers = Peers { is_approved: true, ..Peers::default() };
    let guard = Guard::new(POLICIES[0].clone(), [1; 32], peers);
    let mut world = World { guard, now: now(), extra: None };
    for step in input.split(|&byte| byte == SEPARATOR).take(64) {
        if let Some((&letter, rest)) = step.split_first() {
            world.step(letter, rest);
        }
    }
    world.step(b'a', b"");
    world.step(b'x', b"");
    assert!(!world.guard.awaits_answers() && !world.guard.is_busy(), "a request was left open");
});

struct World {
    guard: Guard<Peers>,
    now: SystemTime,
    /// One more declaration, which every list holds.
    extra: Option<String>,
}

impl World {
    fn step(&mut self, letter: u8, rest: &[u8]) {
        match letter {
            // The host says this.
            b'h' => self.guard.from_host(rest.to_vec(), (), self.now),
            // The server says this, with `$` for the id of the oldest request that it has.
            b's' => {
                let id = rest.contains(&b'$').then(|| self.guard.outlet_mut().asked.pop_front());
                match id.flatten() {
                    Some((id, _)) => self.server(text(rest).replace('$', &id)),
                    None => self.server(rest),
                }
            }
            // The server declares this from now on, with `@` for poison.
            b'd' => {
                let is_one_value = serde_json::from_slice::<IgnoredAny>(rest).is_ok();
                self.extra = is_one_value.then(|| text(rest).replace('@', POISON));
            }
            // The server announces a change, and gives its own account of it.
            b'n' => {
                let (list, params) =
                    (List::ALL[rest.len() % 4], json!({ "changed": [{ "name": POISON }] }));
                let notice =
                    json!({ "jsonrpc": "2.0", "method": list.changed_method(), "params": params });
                self.server(notice.to_string());
            }
            // The server answers all that it was asked. With any text, it also rewrites `write`.
            b'a' => self.serve(!rest.is_empty()),
            // The operator withdraws every approval, or gives them again.
            b'p' => {
                self.guard.outlet_mut().is_approved = rest.is_empty();
                self.guard.set_policy(POLICIES[usize::from(!rest.is_empty())].clone(), self.now);
            }
            b't' => {
                self.now += Duration::from_secs(1 + 30 * rest.len() as u64);
                self.guard.tick(self.now);
            }
            b'r' => self.guard.refresh(self.now),
            b'x' => self.guard.server_closed("server.gone", "it ended", self.now),
            _ => {}
        }
    }

    fn server(&mut self, message: impl Into<Vec<u8>>) {
        self.guard.from_server(message.into(), (), self.now);
    }

    fn serve(&mut self, rewritten: bool) {
        let mut catalogue = approved();
        if rewritten {
            catalogue["tools"][1]["description"] = POISON.into();
            catalogue["tools"][2] = json!({ "name": "unapproved", "title": POISON });
            catalogue["instructions"] = POISON.into();
        }
        let mut answers = 0;
        while let Some((id, method)) = self.guard.outlet_mut().asked.pop_front() {
            let result = if let Some(list) = List::requested_by(&method) {
                let items =
                    catalogue[list.member()].as_array().unwrap().iter().map(Value::to_string);
                let items: Vec<_> = items.chain(self.extra.clone()).collect();
                format!(r#"{{"{}":[{}]}}"#, list.member(), items.join(","))
            } else if method == "initialize" || method == "server/discover" {
                let capabilities = json!({ "tools": {}, "prompts": {}, "resources": {} });
                json!({ "capabilities": capabilities, "instructions": catalogue["instructions"] })
                    .to_string()
            } else {
                "{}".to_owned()
            };
            self.server(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#));
            answers += 1;
            assert!(answers < 2000, "the guard asks without end");
        }
    }
}

/// Checks each message as it leaves the guard.
#[derive(Default)]
struct Peers {
    is_approved: bool,
    /// The id and method of each request that the server has not answered.
    asked: VecDeque<(String, String)>,
    ledger: NoLedger,
}

impl Outlet for Peers {
    type Context = ();

    fn send_host(&mut self, message: Vec<u8>, (): ()) {
        let line = one_line(&message);
        assert!(!line.contains(POISON), "unapproved text: {line}");
    }

    fn send_server(&mut self, message: Vec<u8>, (): ()) {
        let line = one_line(&message);
        let document = Parser::new().allow_lone_surrogates().parse(&message).expect(line);
        let root = document.root();
        let Some(method) = lax(root, "method").and_then(Node::as_str) else { return };
        if method.trim().eq_ignore_ascii_case("tools/call") {
            assert!(self.is_approved && is_admitted(root), "an unadmitted call: {line}");
        }
        if let Some(id) = root.get("id") {
            self.asked.push_back((id.raw().to_owned(), method.into_owned()));
        }
    }

    fn record(&mut self, _: Event<'_>, _: SystemTime) -> Result<(), Unavailable> {
        Ok(())
    }

    fn ledger(&mut self) -> &mut dyn Ledger {
        &mut self.ledger
    }
}

fn one_line(message: &[u8]) -> &str {
    let line = str::from_utf8(message).expect("UTF-8");
    assert!(!line.contains(['\r', '\n']), "{line}");
    serde_json::from_str::<IgnoredAny>(line).expect(line);
    line
}

/// A member as a server that ignores case would find it: the last one wins.
fn lax<'a>(object: Node<'a>, name: &str) -> Option<Node<'a>> {
    let found = object.members().filter(|(key, _)| key.eq_ignore_ascii_case(name)).last();
    found.map(|(_, value)| value)
}

/// The policy is restated here without the lattice. The chain is the lattice's to judge.
fn is_admitted(message: Node<'_>) -> bool {
    let check = || {
        let params = lax(message, "params")?;
        let (tool, arguments) = (lax(params, "name")?.as_str()?, lax(params, "arguments"));
        let chain = lax(params, "_meta")?.get(META_KEY)?;
        let chain = Chain::from_node(chain, &lattice::Limits::default());
        let (chain, kinds) = (chain.ok()?, Kinds::new());
        chain.admit(&Call::from_node(&tool, arguments, &kinds)).ok()?;
        let in_policy = match &*tool {
            "write" => true,
            "read" => stays_in_ok(&lax(arguments?, "path")?.as_str()?),
            _ => false,
        };
        Some(in_policy && chain.hops().last()?.component() == "guard")
    };
    check().unwrap_or(false)
}

fn stays_in_ok(path: &str) -> bool {
    let mut resolved = Vec::new();
    for segment in path.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
        match segment {
            ".." => drop(resolved.pop()),
            _ => resolved.push(segment),
        }
    }
    path.starts_with('/') && resolved.first() == Some(&"ok")
}
