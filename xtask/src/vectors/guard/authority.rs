//! SEP-3246 §4 and Appendix A, on a server all of whose tools are approved.

use serde_json::{Value, json};
use toolbound_provenance_lattice::META_KEY;

use super::play::ERROR;
use super::story::{Era, Story, chain};
use crate::conformance::{Basis, Case};
use crate::vectors::jose::key::patched;

const OUTSIDE: &str = "bounds.argument-outside";
const NO_RULE: &str = "bounds.tool-not-conferred";
const ISSUE: &str = "create_issue";

fn section(number: &str) -> Basis {
    Basis::spec(format!("SEP-3246 {number}"))
}

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

fn repo(name: &str) -> Value {
    json!({"repo": name})
}

fn hop(component: &str, repo: Value) -> Value {
    json!({"component": component, "bound": [{"tool": ISSUE, "args": {"repo": repo}}]})
}

fn host_hop() -> Value {
    json!({"component": "host", "bound": [
        {"tool": ISSUE, "args": {"repo": {"in": ["acme/app", "acme/docs"]}}},
        {"tool": "read_file", "args": {"path": {"prefix": "/srv/acme/"}}},
    ]})
}

fn planner_hop() -> Value {
    hop("planner", json!({"eq": "acme/app"}))
}

/// A guard whose name and bound are those of `hop`, after the greeting.
fn guard(era: Era, hop: &Value, policy: Value) -> Story {
    let offers = json!({"tools": [tool(ISSUE), tool("read_file")], "prompts": [{"name": "greet"}]});
    Story::new(era, patched(hop.clone(), policy), &offers).meeting(&offers)
}

pub(super) fn cases(era: Era) -> Vec<Case> {
    [appendix(era), extending(era), failing_closed(era), relaying(era)].concat()
}

fn appendix(era: Era) -> Vec<Case> {
    let (host, planner) = (host_hop(), planner_hop());
    let worker = hop("worker", json!({"eq": "acme/app"}));
    let wider = hop("worker", json!({"in": ["acme/app", "evil/pwn"]}));
    let (one, two) = (chain(&[&host]), chain(&[&host, &planner]));
    let file = || json!({"path": "/srv/acme/a"});
    let everything =
        json!({"component": "last", "bound": [{"tool": ISSUE}, {"tool": "read_file"}]});
    let at = |hop| guard(era, hop, json!({}));
    let stories = [
        (
            "appendix/host-originates",
            at(&host)
                .call(ISSUE, repo("acme/docs"), &Value::Null)
                .forwarded(&one)
                .call("read_file", file(), &Value::Null)
                .forwarded(&one)
                .call(ISSUE, repo("evil/pwn"), &Value::Null)
                .refused(OUTSIDE),
        ),
        (
            "appendix/planner-narrows",
            at(&planner)
                .call(ISSUE, repo("acme/app"), &one)
                .forwarded(&two)
                .call(ISSUE, repo("acme/docs"), &one)
                .refused(OUTSIDE)
                .call("read_file", file(), &one)
                .refused(NO_RULE),
        ),
        (
            "appendix/worker-calls",
            at(&worker)
                .call(ISSUE, json!({"repo": "acme/app", "title": "t"}), &two)
                .forwarded(&chain(&[&host, &planner, &worker])),
        ),
        (
            "appendix/confused-deputy",
            at(&everything).call(ISSUE, repo("acme/docs"), &two).refused(OUTSIDE),
        ),
        (
            "appendix/re-amplification",
            at(&everything)
                .call(ISSUE, repo("evil/pwn"), &chain(&[&host, &planner, &wider]))
                .refused(OUTSIDE),
        ),
    ];
    stories.into_iter().map(|(id, story)| story.case(id, section("Appendix A.1"))).collect()
}

fn extending(era: Era) -> Vec<Case> {
    let (host, planner) = (host_hop(), planner_hop());
    let (one, two) = (chain(&[&host]), chain(&[&host, &planner]));
    let at = |hop, policy| guard(era, hop, policy);
    let usual = || at(&planner, json!({}));
    let app = || repo("acme/app");
    let with = |provenance: &Value, more: Value| patched(provenance.clone(), more);
    let noted = with(&host, json!({"note": {"kept": true}}));
    let meta = json!({META_KEY: one, "traceparent": "00-1-2-01", "progressToken": 4});
    let docs = chain(&[&hop("host", json!({"eq": "acme/docs"}))]);
    let wide = hop("planner", json!({"glob": "**"}));
    let probes =
        ["acme/app", "evil/pwn"].map(|name| json!({"tool": ISSUE, "arguments": repo(name)}));
    let sig = || json!({"sig": "not a signature"});
    vec![
        usual()
            .ask("tools/call", json!({"name": ISSUE, "arguments": app(), "_meta": meta}))
            .forwarded(&two)
            .case("extend/beside-other-meta", section("§2.1")),
        usual()
            .call(ISSUE, app(), &chain(&[&planner, &host, &planner]))
            .forwarded(&chain(&[&planner, &host, &planner, &planner]))
            .case("extend/appends-one-hop-in-order", section("§4.1")),
        usual()
            .call(ISSUE, app(), &with(&chain(&[&noted]), json!({"trace": 1})))
            .forwarded(&with(&chain(&[&noted, &planner]), json!({"trace": 1})))
            .case(
                "extend/unknown-members-kept",
                Basis::ruling("Unknown members of the object or a hop are kept and ignored."),
            ),
        at(&wide, json!({}))
            .call(ISSUE, app(), &one)
            .probing(json!(probes))
            .demand("conferred", json!([true, false]))
            .demand("toServer", Value::Null)
            .case("extend/confers-no-more-than-it-holds", section("§4.1")),
        usual()
            .call(ISSUE, app(), &docs)
            .refused(OUTSIDE)
            .call(ISSUE, app(), &one)
            .forwarded(&two)
            .call(ISSUE, app(), &docs)
            .refused(OUTSIDE)
            .call(ISSUE, app(), &Value::Null)
            .forwarded(&chain(&[&planner]))
            .case("extend/no-state-between-requests", section("§2.1")),
        usual()
            .call(ISSUE, app(), &with(&one, sig()))
            .forwarded(&with(&two, sig()))
            .call(ISSUE, app(), &with(&docs, sig()))
            .refused(OUTSIDE)
            .case("extend/sig-ignored", section("§4.5")),
        usual()
            .call(ISSUE, app(), &Value::Null)
            .forwarded(&chain(&[&planner]))
            .call(ISSUE, repo("acme/docs"), &Value::Null)
            .refused(OUTSIDE)
            .case("absent/originate", section("§4.5.1")),
        at(&planner, json!({"absentProvenance": "reject"}))
            .call(ISSUE, app(), &Value::Null)
            .refused("provenance.absent")
            .call(ISSUE, app(), &one)
            .forwarded(&two)
            .case("absent/reject", section("§4.5.1")),
        at(&planner, json!({"mode": "audit"}))
            .call(ISSUE, repo("acme/docs"), &one)
            .forwarded(&two)
            .call(ISSUE, app(), &one)
            .forwarded(&two)
            .call("read_file", json!({}), &one)
            .forwarded(&two)
            .demand("recorded", json!(2))
            .case("mode/audit-forwards-and-records", section("§4.4")),
        at(&planner, json!({"mode": "enforce"}))
            .call(ISSUE, repo("acme/docs"), &one)
            .refused(OUTSIDE)
            .case("mode/enforce", section("§4.4")),
        usual()
            .call(ISSUE, repo("acme/docs"), &one)
            .refused(OUTSIDE)
            .case("mode/enforce-unless-told", section("§4.4")),
    ]
}

fn failing_closed(era: Era) -> Vec<Case> {
    let (host, planner) = (host_hop(), planner_hop());
    let usual = || guard(era, &planner, json!({}));
    let with_repo = |constraint| chain(&[&hop("host", constraint)]);
    let refused = [
        ("unknown-version", "§2.2", json!({"v": 2, "chain": [host]}), "bounds.unsupported-version"),
        ("no-version", "§4.3", json!({"chain": [host]}), "bounds.malformed"),
        ("not-an-object", "§4.3", json!("chain"), "bounds.malformed"),
        ("hop-without-bound", "§4.3", chain(&[&json!({"component": "host"})]), "bounds.malformed"),
        ("unknown-operator", "§3.2", with_repo(json!({"regex": ".*"})), "bounds.unknown-operator"),
        ("bad-glob", "§3.2.4", with_repo(json!({"glob": "acme/[a"})), "bounds.bad-glob"),
        ("empty-chain", "§3.1", chain(&[]), "bounds.empty-chain"),
        ("empty-bound", "§3.1", chain(&[&json!({"component": "host", "bound": []})]), NO_RULE),
    ];
    let mut cases = Vec::new();
    for (id, number, provenance, reason) in refused {
        let story = usual().call(ISSUE, repo("acme/app"), &provenance).refused(reason);
        cases.push(story.case(&format!("closed/{id}"), section(number)));
    }

    let unread = "A host's message that can be read in two ways, or not at all, gets an error and is not relayed.";
    let call = |params: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{{{params}}}}}"#)
    };
    let unreadable = [
        ("not-json", call(r#""name":'read_file'"#), "json.syntax"),
        (
            "duplicate-key",
            call(r#""name":"create_issue","name":"read_file""#),
            "json.duplicate-key",
        ),
        (
            "look-alike-key",
            call(r#""name":"create_issue","Name":"read_file""#),
            "message.ambiguous-key",
        ),
    ];
    for (id, text, reason) in unreadable {
        let error = json!({"jsonrpc": "2.0", "id": 9, "error": ERROR});
        let story = usual().step(json!({"host": text})).host_gets(error).because(reason);
        cases.push(
            story
                .demand("errors", Value::Null)
                .case(&format!("closed/{id}"), Basis::ruling(unread)),
        );
    }

    let anywhere =
        || Basis::ruling("A call in a batch, or without an id, is checked like any other.");
    let mut story = usual();
    let outside =
        story.compose("tools/call", json!({"name": ISSUE, "arguments": repo("evil/pwn")}));
    let batch = story.clone().step(json!({"host": [outside]})).because(OUTSIDE);
    let batch =
        batch.host_gets(json!([{"jsonrpc": "2.0", "id": outside.get("id"), "error": ERROR}]));
    cases.push(batch.demand("errors", Value::Null).case("closed/in-a-batch", anywhere()));
    let without_id = story.send(patched(outside, json!({"id": null}))).refused(OUTSIDE);
    cases.push(without_id.case("closed/without-an-id", anywhere()));
    cases
}

fn relaying(era: Era) -> Vec<Case> {
    let progress = json!({"progressToken": 4, "progress": 0.5, "unknown": [null]});
    let notification =
        |method, params| json!({"jsonrpc": "2.0", "method": method, "params": params});
    let relayed = guard(era, &host_hop(), json!({"absentProvenance": "reject"}))
        .lists("tools", &[&tool(ISSUE), &tool("read_file")])
        .ask("prompts/get", json!({"name": "greet"}))
        .relayed()
        .ask("example/unknown", json!({"_meta": {META_KEY: "not a chain"}}))
        .relayed()
        .host_relays(notification("notifications/example", json!({"a": 1})))
        .server_relays(notification("notifications/progress", progress));
    let mut cases =
        vec![guard(era, &planner_hop(), json!({})).lists("tools", &[&tool(ISSUE)]).case(
            "relay/unusable-tool-hidden",
            Basis::ruling("A tool that the guard's own bound can never admit is not listed."),
        )];
    let relayed = match era {
        Era::Stateless => relayed,
        Era::Legacy => relayed
            .server_relays(json!({"jsonrpc": "2.0", "id": "s1", "method": "roots/list"}))
            .host_relays(json!({"jsonrpc": "2.0", "id": "s1", "result": {"roots": []}})),
    };
    cases.push(relayed.case("relay/all-but-calls", section("§4.2")));
    cases
}
