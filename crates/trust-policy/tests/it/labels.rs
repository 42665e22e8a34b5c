use serde_json::{Value, json};
use toolbound_trust_policy::{
    Adjustment, Assessment, Effect, Egress, Hints, Labels, PartialLabels, Sensitivity, Subject,
};

fn assess(trust: &Value, operator: &Value) -> Assessment {
    Assessment::signed(Subject::Tool, Some(trust), &PartialLabels::from_value(operator).unwrap())
}

#[test]
fn an_operators_fault_is_named() {
    for (labels, message) in [
        (
            json!({"effect": "readonly"}),
            r#"effect cannot be "readonly"; expected read-only or writes-data or destructive"#,
        ),
        (json!({"egress": 1}), "egress cannot be 1; expected a string"),
        (json!({"reversible": "yes"}), r#"reversible cannot be "yes"; expected true or false"#),
        (json!([]), "labels cannot be an array; expected an object"),
    ] {
        assert_eq!(PartialLabels::from_value(&labels).unwrap_err().to_string(), message);
    }
    let typo = json!({"efect": "read-only"});
    assert_eq!(PartialLabels::from_value(&typo).unwrap_err().code(), "policy.unknown-label");
    assert!(serde_json::from_value::<PartialLabels>(typo).is_err());
}

#[test]
fn what_is_missing_or_unknown_is_the_most_restrictive() {
    let unknown =
        json!({"effect": "Read-Only", "egress": null, "dataSensitivity": 0, "reversible": 1});
    for trust in [json!({}), json!(null), json!("read-only"), unknown] {
        assert_eq!(*assess(&trust, &json!({})).labels(), Labels::MOST_RESTRICTIVE, "{trust}");
    }
}

#[test]
fn an_operator_fills_gaps_and_raises_but_never_lowers() {
    let trust = json!({"effect": "writes-data", "egress": "none", "reversible": false});
    let operator = json!({
        "effect": "read-only", "egress": "internal", "dataSensitivity": "public",
        "reversible": true, "idempotent": true,
    });
    let assessed = assess(&trust, &operator);
    let mut expected = Labels::new(Effect::WritesData, Egress::Internal, Sensitivity::Public);
    expected.idempotent = true;
    assert_eq!(*assessed.labels(), expected);
    let by_operator = [Adjustment::Operator("egress"), Adjustment::Operator("dataSensitivity")];
    assert_eq!(assessed.adjustments(), by_operator);
    assert_eq!(assess(&json!({"effect": "wipes"}), &operator).labels().effect, Effect::Destructive);
}

#[test]
fn capabilities_raise_the_labels_that_they_contradict() {
    for (said, network, raised) in [
        ("none", json!([]), Egress::None),
        ("none", json!(["localhost:80", "10.0.0.1"]), Egress::Internal),
        ("none", json!(["localhost", "a.org"]), Egress::External),
        ("none", json!(["https://a.org"]), Egress::External),
        ("none", json!("*"), Egress::External),
        ("internal", json!(["wiki.corp"]), Egress::Internal),
        ("internal", json!(["*"]), Egress::External),
        ("internal", json!(["8.8.8.8:53"]), Egress::External),
        ("external", json!([]), Egress::External),
    ] {
        let trust = json!({"egress": said, "capabilities": {"network": network}});
        let assessed = assess(&trust, &json!({}));
        assert_eq!(assessed.labels().egress, raised, "{trust}");
        let noted = assessed.adjustments().contains(&Adjustment::NetworkGrant);
        assert_eq!(noted, said != raised.as_str(), "{trust}");
    }
    for (write, effect) in [
        (json!([]), Effect::ReadOnly),
        (json!(["/srv"]), Effect::WritesData),
        (json!(["relative"]), Effect::WritesData),
    ] {
        let trust =
            json!({"effect": "read-only", "capabilities": {"filesystem": {"write": write}}});
        assert_eq!(assess(&trust, &json!({"effect": "read-only"})).labels().effect, effect);
    }
}

#[test]
fn a_prompt_or_resource_is_read_only_and_has_no_capabilities() {
    let trust = json!({
        "effect": "destructive", "egress": "none", "capabilities": {"subprocess": true},
    });
    let assessed = Assessment::signed(Subject::Content, Some(&trust), &PartialLabels::default());
    assert_eq!(assessed.labels().to_string(), "read-only, egress none, secret data");
    assert_eq!(assessed.capabilities(), None);
}

#[test]
fn annotations_read_as_mcp_defines_them() {
    let effect = |annotations, trust: Option<Value>| {
        Hints::new(Some(&annotations), trust.as_ref()).unreviewed_labels().effect
    };
    assert_eq!(effect(json!({"readOnlyHint": true}), None), Some(Effect::ReadOnly));
    assert_eq!(effect(json!({"readOnlyHint": false}), None), Some(Effect::Destructive));
    assert_eq!(effect(json!({"destructiveHint": false}), None), Some(Effect::WritesData));
    assert_eq!(effect(json!({"readOnlyHint": "true"}), None), None);
    let trust = json!({"effect": "writes-data"});
    assert_eq!(effect(json!({"readOnlyHint": true}), Some(trust)), Some(Effect::WritesData));
    assert!(Hints::new(None, None).is_empty());
    assert!(!Hints::new(Some(&json!({"readOnlyHint": true})), None).is_empty());
}

#[test]
fn a_faulty_block_grants_its_sound_entries_and_says_what_it_changed() {
    let trust = json!({
        "effect": "read-only", "egress": "sideways",
        "capabilities": {"filesystem": {"write": ["/srv", "relative"]}},
    });
    let assessed = assess(&trust, &json!({}));
    assert_eq!(Vec::from_iter(assessed.capabilities().unwrap().write_paths()), ["/srv"]);
    assert_eq!(assessed.capability_faults().len(), 1);
    assert_eq!(
        Vec::from_iter(assessed.adjustments().iter().map(Adjustment::code)),
        ["labels.unknown-value", "labels.missing", "labels.raised-by-write-grant"]
    );
}
