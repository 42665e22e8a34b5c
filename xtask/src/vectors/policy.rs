//! SEP-3140's trust labels and host policy.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toolbound_trust_policy::{
    Assessment, AuthDecision, AuthPosture, Credentials, HostKind, PartialLabels, Provenance,
    Subject, Unauthenticated, decide, decide_auth,
};

use super::{Basis, Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "policy",
    about: "Every input has `host` (interactive or autonomous) and `op`. \
            `decide`: the `labels` that count and the `provenance` (pinned, allowlisted, tofu, \
            unknown, unsigned) in; `decision` (allow, approve, elevate, deny) out. \
            `assess`: a `kind` of declaration, its `trust` block, the `operator`'s labels and the \
            `provenance` in; the `effect`, `egress` and `dataSensitivity` that count, and the \
            `decision`, out. \
            `auth`: the server's `metadata`, its `endpoint` (stdio, loopback, third-party) and the \
            operator's `optIn` in; `decision` (accept, warn, deny) out.",
    cases,
    answer,
};

fn answer(input: &Value) -> Result<Value> {
    let text = |member| input.get(member).and_then(Value::as_str).context(member);
    let host: HostKind = text("host")?.parse()?;
    if text("op")? == "auth" {
        let posture =
            AuthPosture::new(input.pointer("/metadata/mcp_auth_required"), Credentials::NotSent);
        let operator = match input.get("optIn") {
            Some(Value::Bool(true)) => Unauthenticated::OptedIn,
            _ => Unauthenticated::ByHost,
        };
        let decision = match decide_auth(posture, text("endpoint")?.parse()?, host, operator) {
            AuthDecision::Local | AuthDecision::Authenticated | AuthDecision::OptedIn => "accept",
            AuthDecision::Warn => "warn",
            AuthDecision::Deny => "deny",
        };
        return Ok(json!({"decision": decision}));
    }
    let provenance: Provenance = text("provenance")?.parse()?;
    let stated = input.get("labels").or(input.get("operator")).context("no labels")?;
    let stated = PartialLabels::from_value(stated)?;
    let subject =
        if matches!(text("kind"), Ok("tool") | Err(_)) { Subject::Tool } else { Subject::Content };
    let trust = input.get("trust").filter(|_| provenance.is_trusted());
    let labels = *Assessment::signed(subject, trust, &stated).labels();
    Ok(json!({
        "decision": decide(&labels, provenance, host).decision(),
        "effect": labels.effect,
        "egress": labels.egress,
        "dataSensitivity": labels.data_sensitivity,
    }))
}

/// Effect, egress, then the decision for: a trusted signer; anyone else on an interactive host;
/// anyone else on an autonomous one. Secret data turns `allow` into `approve`.
const TABLE: &[(&str, &str, [&str; 3])] = &[
    ("read-only", "none", ["allow", "allow", "allow"]),
    ("read-only", "internal", ["allow", "allow", "allow"]),
    ("read-only", "external", ["approve", "elevate", "deny"]),
    ("writes-data", "none", ["approve", "elevate", "deny"]),
    ("writes-data", "internal", ["approve", "elevate", "deny"]),
    ("writes-data", "external", ["approve", "elevate", "deny"]),
    ("destructive", "none", ["elevate", "elevate", "deny"]),
    ("destructive", "internal", ["elevate", "elevate", "deny"]),
    ("destructive", "external", ["elevate", "elevate", "deny"]),
];

fn cases() -> Result<Vec<Case>> {
    Ok([table(), assessments(), postures()].concat())
}

fn table() -> Vec<Case> {
    let mut cases = Vec::new();
    for (effect, egress, [trusted, interactive, autonomous]) in TABLE {
        for data in ["public", "internal", "confidential", "secret"] {
            for provenance in ["pinned", "allowlisted", "tofu", "unknown", "unsigned"] {
                for (host, untrusted) in [("interactive", interactive), ("autonomous", autonomous)]
                {
                    let is_trusted = !matches!(provenance, "unknown" | "unsigned");
                    let decision = match if is_trusted { *trusted } else { *untrusted } {
                        "allow" if data == "secret" => "approve",
                        decision => decision,
                    };
                    let basis = if !is_trusted && matches!(decision, "elevate" | "deny") {
                        Basis::spec("SEP-3140, Client verification and trust policy, step 5")
                    } else {
                        Basis::ruling("Consent grows with effect, external egress and secret data.")
                    };
                    let labels =
                        json!({"effect": effect, "egress": egress, "dataSensitivity": data});
                    cases.push(Case::new(
                        format!("decide/{effect}/{egress}/{data}/{provenance}/{host}"),
                        basis,
                        json!({"op": "decide", "labels": labels, "provenance": provenance, "host": host}),
                        json!({"decision": decision}),
                    ));
                }
            }
        }
    }
    cases
}

fn assessments() -> Vec<Case> {
    let closed = Basis::spec("SEP-3140, Standardized trust labels");
    let missing = Basis::ruling("A missing label takes its most restrictive value.");
    let raised = Basis::ruling("A label that its own capabilities contradict is raised.");
    let content = Basis::ruling("Prompts and resources count as read-only.");
    let hints = Basis::ruling("A trust block counts only under a trusted signature.");
    let operator = Basis::ruling("An operator's label fills a gap or raises; it never lowers.");
    let harmless = json!({"effect": "read-only", "egress": "none", "dataSensitivity": "public"});
    let but = |member: &str, value: Value| {
        let mut trust = harmless.as_object().cloned().unwrap_or_default();
        trust.insert(member.to_owned(), value);
        Value::Object(trust)
    };
    let none = json!({});
    let writes = but("capabilities", json!({"filesystem": {"write": ["/srv"]}}));
    let connects = but("capabilities", json!({"network": ["api.example.com:443"]}));
    let reduced = json!({"egress": "none", "dataSensitivity": "internal"});
    #[rustfmt::skip]
    let rows = [
        ("as-signed", &closed, "tool", "pinned", &harmless, &none, ["read-only", "none", "public", "allow"]),
        ("unknown-effect", &closed, "tool", "pinned", &but("effect", json!("Read-Only")), &none, ["destructive", "none", "public", "elevate"]),
        ("unknown-egress", &closed, "tool", "pinned", &but("egress", json!(false)), &none, ["read-only", "external", "public", "approve"]),
        ("unknown-sensitivity", &closed, "tool", "pinned", &but("dataSensitivity", json!("low")), &none, ["read-only", "none", "secret", "approve"]),
        ("all-missing", &missing, "tool", "pinned", &none, &none, ["destructive", "external", "secret", "elevate"]),
        ("write-grant", &raised, "tool", "pinned", &writes, &none, ["writes-data", "none", "public", "approve"]),
        ("network-grant", &raised, "tool", "pinned", &connects, &none, ["read-only", "external", "public", "approve"]),
        ("prompt", &content, "prompt", "pinned", &reduced, &none, ["read-only", "none", "internal", "allow"]),
        ("unlabelled-resource", &content, "resource", "pinned", &none, &none, ["read-only", "external", "secret", "approve"]),
        ("unsigned", &hints, "tool", "unsigned", &harmless, &none, ["destructive", "external", "secret", "deny"]),
        ("unknown-publisher", &hints, "tool", "unknown", &harmless, &none, ["destructive", "external", "secret", "deny"]),
        ("operator-fills", &operator, "tool", "unsigned", &none, &harmless, ["read-only", "none", "public", "allow"]),
        ("operator-raises", &operator, "tool", "pinned", &harmless, &but("effect", json!("writes-data")), ["writes-data", "none", "public", "approve"]),
        ("operator-cannot-lower", &operator, "tool", "pinned", &but("effect", json!("destructive")), &harmless, ["destructive", "none", "public", "elevate"]),
    ];
    let cases = rows.map(|(id, basis, kind, provenance, trust, operator, expected)| {
        let [effect, egress, data, decision] = expected;
        Case::new(
            format!("assess/{id}"),
            basis.clone(),
            json!({
                "op": "assess", "kind": kind, "trust": trust, "operator": operator,
                "provenance": provenance, "host": "autonomous",
            }),
            json!({"effect": effect, "egress": egress, "dataSensitivity": data, "decision": decision}),
        )
    });
    cases.into()
}

fn postures() -> Vec<Case> {
    let p1 = Basis::spec("SEP-3140, Secure-by-default authentication, P-1");
    let silent = Basis::ruling("A server that declares no posture counts as unauthenticated.");
    let local = Basis::ruling("A server on this machine is not a third party.");
    let [required, open] = [true, false].map(|required| json!({"mcp_auth_required": required}));
    let rows = [
        ("required", &p1, &required, "third-party", "autonomous", false, "accept"),
        ("open-interactive", &p1, &open, "third-party", "interactive", false, "warn"),
        ("open-autonomous", &p1, &open, "third-party", "autonomous", false, "deny"),
        ("open-opted-in", &p1, &open, "third-party", "autonomous", true, "accept"),
        ("undeclared", &silent, &json!({}), "third-party", "autonomous", false, "deny"),
        ("loopback", &local, &open, "loopback", "autonomous", false, "accept"),
        ("stdio", &local, &json!({}), "stdio", "autonomous", false, "accept"),
    ];
    let cases = rows.map(|(id, basis, metadata, endpoint, host, opt_in, decision)| {
        let input = json!({
            "op": "auth", "metadata": metadata, "endpoint": endpoint, "host": host, "optIn": opt_in,
        });
        Case::new(format!("auth/{id}"), basis.clone(), input, json!({"decision": decision}))
    });
    cases.into()
}
