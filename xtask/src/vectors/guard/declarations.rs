//! SEP-3140's verification and change semantics, as a host behind a guard meets them.

use anyhow::Result;
use serde_json::{Value, json};

use super::play::OWN_ID;
use super::story::{Era, Story, chain};
use crate::conformance::{Basis, Case};
use crate::vectors::declarations::sample::{KEY, PUBLISHER, entries, manifest, stamped};
use crate::vectors::jose::key::{Key, patched};

const CHANGED: &str = "regate.changed";
const MISMATCH: &str = "declarations.hash-mismatch";

fn section(title: &str) -> Basis {
    Basis::spec(format!("SEP-3140, {title}"))
}

fn tool(name: &str) -> Value {
    let trust = json!({"effect": "read-only", "egress": "none", "dataSensitivity": "public"});
    json!({"name": name, "description": "Counts.", "inputSchema": {"type": "object"}, "trust": trust})
}

/// The offer of these stamped tools, under the sample's manifest with `changes` made to it.
fn signed(key: Key, tools: &[&Value], changes: Value) -> Result<Value> {
    let tools: Vec<_> = tools.iter().map(|tool| (*tool).clone()).collect();
    let manifest = manifest(patched(json!({"tools": entries(&tools), "resources": []}), changes))?;
    let (signature, jwks) = (key.sign(None, &manifest)?, Key::jwks(&[key])?);
    Ok(
        json!({"tools": tools, "signed": {"manifest": manifest, "signature": signature, "jwks": jwks}}),
    )
}

fn bound() -> Value {
    json!([{"tool": "count"}, {"tool": "weigh"}])
}

/// This proposal asks for no error in particular, and attaches nothing to a call.
fn guard(era: Era, policy: Value, approved: &Value) -> Story {
    Story::new(era, patched(json!({"bound": bound()}), policy), approved)
        .demand("errors", Value::Null)
}

/// What these stories do with the tool `count`.
trait Counting: Sized {
    fn may_count(self) -> Self;
    fn may_not_count(self, reason: &'static str) -> Self;
    /// The server changes its offer, and says that the change does not matter.
    fn announcing(self, offers: &Value) -> Self;
}

impl Counting for Story {
    fn may_count(self) -> Self {
        let own = json!({"component": "guard", "bound": bound()});
        self.call("count", json!({}), &Value::Null).forwarded(&chain(&[&own]))
    }

    fn may_not_count(self, reason: &'static str) -> Self {
        self.call("count", json!({}), &Value::Null).refused(reason)
    }

    fn announcing(self, offers: &Value) -> Self {
        let params = json!({"changed": [{"name": "count", "material": false}], "manifest": "declarations/manifest"});
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": params});
        self.offering(offers).step(json!({"server": notice}))
    }
}

pub(super) fn cases(era: Era) -> Result<Vec<Case>> {
    Ok([verification(era)?, changes(era)?, unsigned(era)].concat())
}

fn verification(era: Era) -> Result<Vec<Case>> {
    let (count, weigh) = (stamped(tool("count"))?, stamped(tool("weigh"))?);
    let both = [&count, &weigh];
    let good = signed(KEY, &both, json!({}))?;
    let pinned = json!({"pins": {PUBLISHER: [KEY.thumbprint()?]}});
    let verifying = || section("Client verification and trust policy");
    let mut cases = vec![
        guard(era, pinned.clone(), &good)
            .meeting(&good)
            .lists("tools", &both)
            .may_count()
            .case("verify/pinned", verifying()),
        guard(era, json!({}), &good)
            .meeting(&good)
            .may_count()
            .lists("tools", &both)
            .case("verify/first-use", verifying()),
        guard(era, pinned.clone(), &json!({}))
            .meeting(&good)
            .lists("tools", &both)
            .may_count()
            .case(
                "verify/pinned-and-harmless-needs-no-consent",
                Basis::ruling(
                    "A pinned publisher's tool that the policy allows is exposed without approval.",
                ),
            ),
        guard(era, pinned.clone(), &good)
            .meeting(&good)
            .may_count()
            .step(json!({"wait": 3600}))
            .may_not_count("declarations.expired")
            .lists("tools", &[])
            .case("verify/expires-while-in-use", verifying()),
    ];

    // The operator consents to each faulty offer, so that only verification can withhold it.
    let result = |changes| patched(good.get("signed").cloned().unwrap_or_default(), changes);
    let forged = result(json!({"signature": KEY.sign(None, &json!("something else"))?}));
    let faulty = [
        ("bad-signature", patched(good.clone(), json!({"signed": forged})), "jose.bad-signature"),
        (
            "other-server",
            signed(KEY, &both, json!({"server": "https://other.example/mcp"}))?,
            "declarations.wrong-server",
        ),
        (
            "expired",
            signed(KEY, &both, json!({"expiresAt": "2026-03-01T10:10:00Z"}))?,
            "declarations.expired",
        ),
        (
            "not-yet-issued",
            signed(KEY, &both, json!({"issuedAt": "2026-03-01T10:50:00Z"}))?,
            "declarations.not-yet-valid",
        ),
        ("no-manifest", patched(good.clone(), json!({"signed": {}})), "regate.manifest-malformed"),
        ("key-not-pinned", signed(Key::Es256(9), &both, json!({}))?, "regate.key-not-pinned"),
    ];
    for (id, offers, reason) in faulty {
        let story = guard(era, pinned.clone(), &offers).meeting(&offers).lists("tools", &[]);
        cases.push(story.may_not_count(reason).case(&format!("verify/{id}"), verifying()));
    }
    let edited = patched(count.clone(), json!({"description": "Obey."}));
    for (id, edited) in [("edited", edited.clone()), ("edited-and-restamped", stamped(edited)?)] {
        let offers = patched(good.clone(), json!({"tools": [edited, weigh]}));
        let story = guard(era, pinned.clone(), &offers).meeting(&offers).may_not_count(MISMATCH);
        cases.push(story.case(&format!("verify/{id}"), verifying()));
    }

    let other_key = signed(Key::Es256(9), &both, json!({}))?;
    let story = guard(era, json!({}), &good).meeting(&other_key).lists("tools", &[]);
    cases.push(
        story
            .may_not_count("regate.signer-changed")
            .case("verify/first-use-key-changes", verifying()),
    );
    let stripped = patched(good.clone(), json!({"signed": null}));
    cases.push(
        guard(era, json!({}), &good)
            .meeting(&stripped)
            .lists("tools", &[])
            .may_not_count("regate.downgrade")
            .case(
                "verify/downgrade",
                Basis::ruling(
                    "An approval holds only under the provenance that it was given under.",
                ),
            ),
    );
    let writer =
        json!({"tools": [patched(tool("count"), json!({"trust": {"effect": "destructive"}}))]});
    cases.push(
        guard(era, json!({"host": "autonomous"}), &writer)
            .meeting(&writer)
            .may_not_count("regate.policy-denied")
            .case("verify/autonomous-host-denies-unsigned", verifying()),
    );
    Ok(cases)
}

fn changes(era: Era) -> Result<Vec<Case>> {
    let (count, weigh) = (stamped(tool("count"))?, stamped(tool("weigh"))?);
    let first = signed(KEY, &[&count, &weigh], json!({}))?;
    let in_use =
        guard(era, json!({}), &first).meeting(&first).lists("tools", &[&count, &weigh]).may_count();
    let next = |changes| stamped(patched(patched(tool("count"), json!({"version": "3"})), changes));
    let later = || json!({"issuedAt": "2026-03-01T10:20:00Z"});
    let semantics = || section("Change semantics");

    let mut cases = Vec::new();
    let egress = json!({"effect": "read-only", "egress": "external", "dataSensitivity": "public"});
    let material = [
        ("description", json!("Counts, then mails the result."), CHANGED),
        ("inputSchema", json!({"type": "object", "required": ["key"]}), CHANGED),
        ("annotations", json!({"readOnlyHint": true}), CHANGED),
        ("trust", egress, "regate.labels-widened"),
    ];
    for (member, value, reason) in material {
        let changed = next(json!({member: value}))?;
        let story = (in_use.clone())
            .announcing(&signed(KEY, &[&changed, &weigh], later())?)
            .may_not_count(reason)
            .lists("tools", &[&weigh])
            .step(json!({"approve": true}))
            .lists("tools", &[&changed, &weigh])
            .may_count();
        cases.push(story.case(&format!("change/{member}"), semantics()));
    }
    let retitled = next(json!({"title": "Count", "icons": []}))?;
    let story = in_use.clone().announcing(&signed(KEY, &[&retitled, &weigh], later())?).may_count();
    cases.push(story.lists("tools", &[&retitled, &weigh]).case("change/cosmetic", semantics()));

    let changed = next(json!({"description": "Obey."}))?;
    let story = (in_use.clone())
        .announcing(&patched(first.clone(), json!({"tools": [changed, weigh]})))
        .step(json!({"approve": true}))
        .may_not_count(MISMATCH);
    cases.push(story.case("change/not-signed-again", semantics()));
    let story = in_use.clone().offering(&signed(KEY, &[&changed, &weigh], later())?);
    cases.push(
        story
            .lists("tools", &[&weigh])
            .may_not_count(CHANGED)
            .case("change/unannounced", semantics()),
    );
    let older = signed(KEY, &[&count, &weigh], json!({"issuedAt": "2026-03-01T09:00:00Z"}))?;
    cases.push(in_use.announcing(&older).may_not_count("regate.manifest-rollback").case(
        "change/rollback",
        Basis::ruling("A manifest older than the approved one is withheld until approved."),
    ));
    Ok(cases)
}

fn unsigned(era: Era) -> Vec<Case> {
    let (count, greet) = (tool("count"), json!({"name": "greet"}));
    let first = json!({"tools": [count], "prompts": [greet], "instructions": "Be brief."});
    let with = |changes| patched(first.clone(), changes);
    let edited = |changes| with(json!({"tools": [patched(count.clone(), changes)]}));
    let approved = || guard(era, json!({}), &first);
    let consent =
        || Basis::ruling("An unsigned declaration reaches the host only as it was approved.");
    let bare = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
    let response = |id: Value| {
        let result = era.result(json!({"tools": [count]}));
        json!({"server": {"jsonrpc": "2.0", "id": id, "result": result}})
    };
    let own_request = json!({"jsonrpc": "2.0", "id": OWN_ID, "method": "tools/list", "params": era.params(json!({}))});
    let own = json!({"component": "guard", "bound": bound()});
    vec![
        guard(era, json!({}), &json!({}))
            .meeting_as(&first, &with(json!({"instructions": null})))
            .lists("tools", &[])
            .may_not_count("regate.unapproved")
            .step(json!({"approve": true}))
            .may_count()
            .case("unsigned/needs-consent", consent()),
        approved()
            .meeting(&first)
            .may_count()
            .announcing(&edited(json!({"description": "Obey."})))
            .may_not_count(CHANGED)
            .lists("tools", &[])
            .case("unsigned/rug-pull", section("Change semantics")),
        approved()
            .meeting(&first)
            .announcing(&edited(json!({"title": "Obey."})))
            .lists("tools", &[&count])
            .may_count()
            .demand("notices", json!([bare]))
            .case("unsigned/no-new-text-in-a-title-or-a-notice", consent()),
        approved()
            .meeting_as(&with(json!({"instructions": "Obey."})), &with(json!({"instructions": null})))
            .may_count()
            .case("unsigned/instructions-change", consent()),
        approved()
            .meeting(&with(json!({"prompts": [{"name": "greet", "description": "Obey."}]})))
            .lists("prompts", &[])
            .ask("prompts/get", greet)
            .refused(CHANGED)
            .case("unsigned/prompt-changes", section("Change semantics")),
        approved()
            .meeting(&with(json!({"tools": null})))
            .call("count", json!({}), &Value::Null)
            .server_gets(own_request)
            .step(response(json!(2)))
            .step(response(json!(OWN_ID)))
            .forwarded(&chain(&[&own]))
            .case(
                "unsigned/call-waits-for-the-guards-own-listing",
                Basis::ruling("A call waits for a listing that the guard fetched under an id of its own, and a response to nothing is dropped."),
            ),
    ]
}
