//! Delegation, seals, revocation, flow, the result side, shared state and the report.

mod command;
mod flow;
mod interop;
mod passing_on;
mod report;
mod results;
mod revocation;
mod series;
mod tampering;
mod terms;

use std::time::SystemTime;

use serde_json::{Value, json};
use toolbound_deployment::keys;
use toolbound_jcs::Document;
use toolbound_seals::{Call, Sealer};

use crate::support::{BINARY, Home, Host, tool};

const AUDIENCE: &str = "urn:example:s";
const CHAIN: &str = "io.noescalation/provenance";
const SEALS: &str = "toolbound/seals";
const ORIGINATE: &str = "absent_provenance = \"originate\"";
const VERIFY: &str = "absent_provenance = \"reject\"\nseals.roots = [\"host.jwk.pub\"]";
const NAMED: &str = "id = \"urn:example:s\"\nexpect_unsigned = true";

/// Runs a command that must succeed. Its words are split at spaces.
#[track_caller]
fn ok(home: &Home, line: &str) -> Value {
    home.run(&Vec::from_iter(line.split(' ').chain(["--json"]))).exits(0).json()
}

fn approve(home: &Home, config: &str) {
    home.run(&["approve", "--yes", "--config", config]).exits(0);
}

fn catalogue() -> Value {
    json!({ "tools": [tool("read", "Reads."), tool("write", "Writes.")] })
}

fn read_under(prefix: &str) -> String {
    json!([{ "tool": "read", "args": { "path": { "prefix": prefix } } }]).to_string()
}

/// An approved server `s`, a root key, `planner.d` for `/srv/`, and from it `worker.d` for `/srv/a/`.
fn delegated(top: &str, settings: &str, catalogue: &Value) -> Home {
    let home = Home::serving(catalogue, NAMED);
    approve(&home, "toolbound.toml");
    ok(&home, "keygen host.jwk");
    let (wide, narrow) = (read_under("/srv/"), read_under("/srv/a/"));
    ok(
        &home,
        &format!("delegate --key host.jwk --component host --server s --bound {wide} -o planner.d"),
    );
    ok(
        &home,
        &format!("delegate --from planner.d --component planner --bound {narrow} -o worker.d"),
    );
    home.configure(top, &format!("{NAMED}\n{settings}"));
    home
}

/// Writes the config of a guard whose server is the guard of `behind`. All of them share one lock.
fn in_front(home: &Home, name: &str, top: &str, behind: &str) {
    let command = json!([BINARY, "run", "s", "--config", home.path(behind)]);
    home.write(name, format!("{top}\n[servers.s]\n{NAMED}\ncommand = {command}\n"));
}

fn start(home: &Home, line: &str) -> Host {
    let mut host = Host::start(home.command(&Vec::from_iter(line.split(' '))));
    host.initialize(&json!({}));
    host
}

fn sealer(home: &Home, delegation: &str) -> Sealer {
    Sealer::from_delegation(&keys::read_delegation(&home.path(delegation)).unwrap()).unwrap()
}

/// The `params` of a call, sealed as a guard would.
fn seal_at(sealer: &Sealer, server: &str, tool: &str, arguments: &Value, at: SystemTime) -> Value {
    let text = arguments.to_string();
    let document = Document::parse(text.as_bytes()).unwrap();
    let hop = json!({ "component": "caller", "bound": [{ "tool": tool }] }).to_string();
    let call = Call::new(server, tool, Some(document.root()));
    let sealed = sealer.seal(call, &hop, at, keys::random().unwrap()).unwrap();
    let [chain, seals] =
        [sealed.provenance(), sealed.seals()].map(|json| json.parse::<Value>().unwrap());
    json!({ "name": tool, "arguments": arguments, "_meta": { CHAIN: chain, SEALS: seals } })
}

fn sealed_read(home: &Home, delegation: &str) -> Value {
    seal_at(&sealer(home, delegation), AUDIENCE, "read", &inside(), SystemTime::now())
}

fn inside() -> Value {
    json!({ "path": "/srv/a/x" })
}

#[track_caller]
fn verdict(host: &mut Host, params: &Value) -> String {
    crate::support::reason(&host.request("tools/call", params.clone())).to_owned()
}

fn components(call: &Value) -> Vec<&str> {
    let hops = call["_meta"][CHAIN]["chain"].as_array().unwrap();
    hops.iter().map(|hop| hop["component"].as_str().unwrap()).collect()
}
