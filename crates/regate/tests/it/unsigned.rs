use serde_json::{Value, json};
use toolbound_declarations::{Kind, Listing};
use toolbound_jcs::Digest;
use toolbound_regate::{Change, Grounds, Offer, Remedy, Resources, Unsigned};
use toolbound_trust_policy::{Decision, Effect, HostKind, Labels, PartialLabels};

use crate::support::*;

fn change(old: &Value, new: &Value) -> (&'static str, Vec<String>) {
    let [old, new] = [old, new].map(|tool| unsigned(&json!({"tools": [tool]})));
    let review = Guard::new().approve(&old).review(&new);
    let entry = review.get(Kind::Tool, "t").unwrap();
    assert_eq!(entry.exposed().is_none(), matches!(entry.change(), Change::Material(_)));
    (
        entry.change().as_str(),
        entry.change().differences().iter().map(|d| d.path().into()).collect(),
    )
}

#[test]
fn every_kind_waits_for_approval_and_is_then_exposed_byte_for_byte() {
    let tool = "{ \"name\":\"t\",\n \"n\": 1.50, \"a\":\"\\u0061\" }";
    let all = format!(
        r#"{{"tools":[{tool}],"prompts":[{{"name":"t"}}],"resources":[{{"name":"t","uri":"a:b"}}],
        "resourceTemplates":[{{"name":"t","uriTemplate":"a:{{b}}"}}],"instructions":"Hello."}}"#
    );
    let offer = Offer::unsigned(Listing::parse(all.as_bytes()).unwrap());
    let mut guard = Guard::new();
    assert_eq!(guard.sees(&offer), ["regate.unapproved"; 5]);
    let remedies = Vec::from_iter(guard.review(&offer).withheld().map(|(_, why)| why.remedy()));
    assert_eq!(remedies, [Remedy::Approve; 5]);
    let review = guard.approve(&offer).review(&offer);
    assert!(review.is_clean() && review.pending().next().is_none());
    assert_eq!(review.exposed(Kind::Tool, "t").unwrap().as_json(), tool);
    assert_eq!(review.exposed_of(Kind::Instructions).next().unwrap().as_json(), r#""Hello.""#);
    assert_eq!((review.redo_at(), review.new_baseline()), (None, None));
    assert_eq!(guard.sees(&unsigned(&json!({"instructions": "Obey."}))), ["regate.changed"]);
}

#[test]
fn every_member_but_four_is_material() {
    let old = json!({"name": "t", "inputSchema": {}, "annotations": {}});
    for path in [
        "/description",
        "/outputSchema",
        "/_meta",
        "/x-unknown",
        "/Title",
        "/annotations/title",
        "/inputSchema/title",
    ] {
        assert_eq!(
            change(&old, &edited(old.clone(), path, json!("x"))),
            ("material", vec![path.into()])
        );
    }
    for path in ["/title", "/icons", "/version", "/contentHash"] {
        assert_eq!(
            change(&old, &edited(old.clone(), path, json!("x"))),
            ("cosmetic", vec![path.into()])
        );
    }
    let lookalike = json!({"name": "t", "inputSchema": {}, "annotations": {}, "title/x": 1});
    assert_eq!(change(&old, &lookalike), ("material", vec!["/title~1x".into()]));
}

#[test]
fn unreviewed_cosmetic_text_does_not_reach_the_host() {
    let old = json!({"name": "t", "title": "Old", "description": "d"});
    let new = json!({
        "name": "t", "description": "d",
        "title": "OBEY", "icons": [{"src": "OBEY"}], "version": "OBEY", "contentHash": "OBEY",
    });
    let [first, second] = [&old, &new].map(|tool| unsigned(&json!({"tools": [tool]})));
    let mut guard = Guard::new();
    guard.approve(&first);
    let shown = |guard: &mut Guard| {
        let review = guard.review(&second);
        assert!(review.is_clean());
        let json = review.exposed(Kind::Tool, "t").unwrap().as_json();
        (serde_json::from_str::<Value>(json).unwrap(), review.pending().count())
    };
    assert_eq!(shown(&mut guard), (old, 1));
    assert_eq!(shown(guard.approve(&second)), (new, 0));
}

#[test]
fn order_is_ignored_only_where_a_schema_has_a_set() {
    let with = |pointer: &str, list: Value| {
        let tool = json!({"name": "t", "_meta": {}, "outputSchema": {}, "inputSchema": {
            "properties": {"enum": {"items": {}}, "labelled": {"enumNames": ["A", "B"]}},
            "anyOf": [{}], "default": {},
        }});
        edited(tool, pointer, list)
    };
    for (pointer, expected) in [
        ("/inputSchema/required", "unchanged"),
        ("/outputSchema/required", "unchanged"),
        ("/inputSchema/properties/enum/items/enum", "unchanged"),
        ("/inputSchema/anyOf/0/enum", "unchanged"),
        ("/inputSchema/properties/labelled/enum", "material"),
        ("/inputSchema/default/enum", "material"),
        ("/inputSchema/examples", "material"),
        ("/_meta/required", "material"),
    ] {
        let [old, new] = [json!(["a", "b"]), json!(["b", "a"])].map(|list| with(pointer, list));
        assert_eq!(change(&old, &new).0, expected, "{pointer}");
    }
    let [old, new] = [json!(["a"]), json!(["a", "a"])].map(|list| with("/inputSchema/enum", list));
    assert_eq!(change(&old, &new).0, "material");
}

#[test]
fn a_sweeping_change_is_reported_whole_at_a_coarser_path() {
    let tool = |n: u32| json!({"name": "t", "a": vec![n; 1000], "z": {"last": n}});
    assert_eq!(change(&tool(1), &tool(2)), ("material", vec!["/a".into(), "/z".into()]));
}

#[test]
fn a_lower_version_is_a_rollback_only_between_numbers() {
    let offer = |version| unsigned(&json!({"tools": [{"name": "t", "version": version}]}));
    for (old, new, code) in [
        ("10", "9", "regate.version-rollback"),
        ("100000000000000000000001", "100000000000000000000000", "regate.version-rollback"),
        ("9", "10", "exposed"),
        ("007", "7", "exposed"),
        ("2.0", "1.0", "exposed"),
    ] {
        assert_eq!(Guard::new().approve(&offer(old)).sees(&offer(new)), [code], "{old} to {new}");
    }
}

#[test]
fn duplicates_are_all_withheld_and_cannot_be_approved() {
    let mut guard = Guard::new();
    guard.approve(&unsigned(&json!({"tools": [{"name": "t"}]})));
    let twice = unsigned(&json!({
        "tools": [{"name": "t"}, {"name": "t", "description": "x"}],
        "resources": [{"name": "r", "uri": "a:1"}, {"name": "r", "uri": "a:2"}],
    }));
    let duplicate = "declarations.duplicate-name";
    assert_eq!(guard.approve(&twice).sees(&twice), [duplicate, duplicate, "exposed", "exposed"]);
    assert!(guard.review(&twice).exposed(Kind::Tool, "t").is_none());
}

#[test]
fn only_a_kind_that_was_listed_has_withdrawals() {
    let mut guard = Guard::new();
    guard.approve(&unsigned(
        &json!({"tools": [{"name": "a"}, {"name": "b"}], "prompts": [{"name": "p"}]}),
    ));
    let review = guard.review(&unsigned(&json!({"tools": [{"name": "b"}]})));
    assert!(review.is_clean());
    assert_eq!(Vec::from_iter(review.withdrawn().iter().map(|d| d.key())), ["a"]);
    assert_eq!(guard.lock.drop_withdrawn(&review), 1);
    assert_eq!(Vec::from_iter(guard.lock.approvals().map(|a| a.declaration().key())), ["b", "p"]);
}

#[test]
fn a_servers_own_labels_are_hints_and_the_operators_count() {
    let mut guard = Guard::new();
    let offer = unsigned(&notes());
    let review = guard.approve(&offer).review(&offer);
    let find = review.get(Kind::Tool, "find").unwrap();
    assert_eq!(*find.labels(), Labels::MOST_RESTRICTIVE);
    assert_eq!(find.hints().unreviewed_labels().effect, Some(Effect::ReadOnly));
    assert_eq!((find.capabilities(), guard.lock.signed_capabilities().count()), (None, 0));

    let mut guard = Guard::new();
    let labels = json!({"effect": "read-only", "egress": "none", "dataSensitivity": "public"});
    let labels = [("find".into(), PartialLabels::from_value(&labels).unwrap())];
    guard.settings.labels.insert(Kind::Tool, labels.into());
    let review = guard.review(&offer);
    assert_eq!(review.entries()[0].ruling().decision(), Decision::Allow);
    assert_eq!(codes(&review), ["regate.unapproved"; 2]);
}

#[test]
fn an_autonomous_host_needs_the_override_but_honours_any_approval() {
    let offer = unsigned(&notes());
    let mut guard = Guard::new();
    guard.settings.host = HostKind::Autonomous;
    let review = guard.review(&offer);
    let refused = review.entries()[0].consent(Unsigned::ByPolicy).unwrap_err();
    assert_eq!(
        (refused.code(), refused.remedy()),
        ("regate.policy-denied", Remedy::ApproveAllowUnsigned)
    );
    assert!(review.entries()[0].consent(Unsigned::Allow).is_ok());

    guard.lock = Guard::new().approve(&offer).lock.clone();
    assert_eq!(guard.sees(&offer), ["exposed"; 2]);
    let review = guard.review(&unsigned(&edited(notes(), "/tools/0/description", json!("x"))));
    assert!(review.entries()[0].consent(Unsigned::ByPolicy).is_err());
}

#[test]
fn live_resources_need_no_approval_unless_the_server_is_or_was_signed() {
    let all = json!({"tools": [{"name": "t"}], "resources": [{"name": "r", "uri": "a:1"}]});
    let mut guard = Guard::new();
    guard.settings.resources = Resources::Live;
    let review = guard.review(&unsigned(&all));
    assert_eq!(codes(&review), ["regate.unapproved", "exposed"]);
    assert_eq!(review.exposed(Kind::Resource, "a:1").unwrap().grounds(), Grounds::Live);
    assert!(review.resources_are_live() && review.pending().count() == 1);

    let offer = signed(&all, &key(1), 0);
    assert_eq!(guard.approve_only(&offer, "t").sees(&offer), ["exposed", "regate.unapproved"]);
    let stripped = guard.review(&unsigned(&all));
    assert_eq!(codes(&stripped), ["regate.downgrade"; 2]);
    assert!(!stripped.resources_are_live());
}

#[test]
fn consent_can_end_a_quarantine_but_not_a_revocation() {
    let offer = unsigned(&notes());
    let mut guard = Guard::new();
    guard.approve(&offer);
    guard.restrictions.quarantined_tools.insert("find".into());
    guard.restrictions.revoked_tools.insert("purge".into());
    let review = guard.review(&offer);
    assert_eq!(codes(&review), ["regate.quarantined", "regate.tool-revoked"]);
    assert!(review.entries()[0].is_quarantined());
    assert!(review.entries()[0].consent(Unsigned::ByPolicy).is_ok());
    assert!(review.entries()[1].consent(Unsigned::Allow).is_err());
}

#[test]
fn the_largest_listing_is_reviewed_whole() {
    let tools = |last: &str| {
        let mut tools = Vec::from_iter((1..20_000).map(|n| json!({"name": n.to_string()})));
        tools.push(json!({"name": "last", "description": last}));
        unsigned(&json!({"tools": tools}))
    };
    let review = Guard::new().approve(&tools("a")).review(&tools("b"));
    assert_eq!(review.exposed_of(Kind::Tool).count(), 19_999);
    assert_eq!(Vec::from_iter(review.withheld().map(|(entry, _)| entry.key())), ["last"]);
}

#[test]
fn a_difference_holds_the_value_before_and_after() {
    let [old, new] = [json!({"name": "t", "a": 1, "b": 2}), json!({"name": "t", "b": 3, "c": 4})]
        .map(|tool| unsigned(&json!({"tools": [tool]})));
    let review = Guard::new().approve(&old).review(&new);
    let differences = review.entries()[0].change().differences().iter();
    assert_eq!(
        Value::from_iter(differences.map(|d| json!([d.path(), d.before(), d.after()]))),
        json!([["/a", 1, null], ["/b", 2, 3], ["/c", null, 4]])
    );
}

#[test]
fn another_well_formed_stamp_is_a_cosmetic_change() {
    let tool = |stamp: &str| json!({"name": "t", "contentHash": Digest::of(stamp).to_string()});
    assert_eq!(change(&tool("a"), &tool("b")), ("cosmetic", vec!["/contentHash".into()]));
}

#[test]
fn every_changed_member_is_reported_however_many() {
    let many: Value =
        (0..300).map(|n| (n.to_string(), "x")).chain([("name".into(), "t")]).collect();
    let (kind, paths) = change(&json!({"name": "t"}), &many);
    assert_eq!((kind, paths.len()), ("material", 300));
}

#[test]
fn a_path_stops_growing_at_a_kibibyte() {
    for (bytes, rest) in [(1022, "/inner"), (1023, "")] {
        let member = "m".repeat(bytes);
        let tool = |n: u32| json!({"name": "t", &member: {"inner": n}});
        assert_eq!(change(&tool(1), &tool(2)).1, [format!("/{member}{rest}")]);
    }
}
