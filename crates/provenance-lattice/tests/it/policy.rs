//! The forms that only a config has, and what the loader says about a policy.

use serde_json::json;
use toolbound_provenance_lattice::{ArgumentKind, Bound, Kinds, Limits, LocalBound, Subset};

use crate::support::{decide, kinds, on_x, policy};

#[test]
fn local_forms_bind_here_and_never_reach_the_wire() {
    let under = json!({"prefix": "/a/"});
    let calls = [
        json!({}),
        json!({"x": "/a/1"}),
        json!({"x": null}),
        json!({"x": []}),
        json!({"x": ["/a/1", "/a/2"]}),
        json!({"x": ["/a/1", "/a/../b"]}),
    ];
    for (constraint, expected) in [
        (json!({"each": under}), ["missing", "type", "type", "", "", "outside"]),
        (json!({"optional": under}), ["", "", "type", "type", "type", "type"]),
        (json!({"optional": {"each": under}}), ["", "type", "type", "", "", "outside"]),
        (
            json!({"absent": true}),
            ["", "forbidden", "forbidden", "forbidden", "forbidden", "forbidden"],
        ),
    ] {
        let rules = on_x([constraint]);
        let code = |call| {
            decide(&policy(&rules), call, &Kinds::new()).map_or_else(|why| why.code(), |()| "")
        };
        assert_eq!(
            calls.each_ref().map(|call| code(call).trim_start_matches("bounds.argument-")),
            expected
        );
        assert_eq!(policy(&rules).to_bound().unwrap_err().code(), "bounds.local-form");
        assert_eq!(
            Bound::from_value(&rules, &Limits::default()).unwrap_err().code(),
            "bounds.unknown-operator"
        );
    }
}

#[test]
fn a_misplaced_local_form_is_an_error() {
    for constraint in [
        json!({"absent": false}),
        json!({"each": {"optional": {"eq": 1}}}),
        json!({"and": [{"absent": true}]}),
    ] {
        let error = LocalBound::from_value(&on_x([constraint]), &Kinds::new(), &Limits::default())
            .unwrap_err();
        assert_eq!(
            (error.code(), error.rule(), error.argument()),
            ("bounds.malformed", Some(0), Some("x"))
        );
    }
}

#[test]
fn a_dot_segment_is_an_error_and_an_open_prefix_a_warning_except_as_text() {
    let load = |constraint, kind| {
        LocalBound::from_value(
            &on_x([json!({"eq": ".."}), constraint]),
            &kinds(kind, false),
            &Limits::default(),
        )
    };
    for constraint in [
        json!({"prefix": "./"}),
        json!({"glob": "a/%2e%2e/*"}),
        json!({"each": {"prefix": "C:\\a\\..\\"}}),
    ] {
        let error = load(constraint.clone(), None).unwrap_err();
        assert_eq!(
            (error.code(), error.rule(), error.argument()),
            ("bounds.dot-segment", Some(1), Some("x"))
        );
        assert!(load(constraint, Some(ArgumentKind::Text)).is_ok());
    }
    let open = load(json!({"prefix": "/srv/a"}), None).unwrap();
    assert_eq!(
        open.warnings().iter().map(|w| (w.code(), w.rule(), w.argument())).collect::<Vec<_>>(),
        [("bounds.open-prefix", 1, "x")]
    );
    assert_eq!(load(json!({"prefix": "/srv/a"}), Some(ArgumentKind::Text)).unwrap().warnings(), []);
    assert_eq!(load(json!({"glob": ".*/..*"}), None).unwrap().warnings(), []);
}

#[test]
fn a_policy_says_what_it_leaves_open() {
    let policy = policy(&json!([
        {"tool": "t", "args": {"x": {"eq": 1}, "y": {"absent": true}}},
        {"tool": "t", "args": {"x": {"eq": 2}}},
        {"tool": "never", "args": {"x": {"in": []}}},
    ]));
    assert_eq!(["t", "never", "other"].map(|tool| policy.may_admit(tool)), [true, false, false]);
    assert_eq!(policy.unconstrained_arguments("t", ["x", "y", "z"]), ["y", "z"]);
    assert_eq!(policy.constrained_arguments("t").collect::<Vec<_>>(), ["x", "y"]);
    assert_eq!(policy.tools().collect::<Vec<_>>(), ["never", "t"]);
}

#[test]
fn dead_rules_are_found_and_one_of_two_equals_lives() {
    let policy = policy(&on_x([
        json!({"in": ["/a/1", "/b/1"]}),
        json!({"prefix": "/a/"}),
        json!({"prefix": "/b/"}),
        json!({"prefix": "/a/"}),
        json!({"and": [{"glob": "*.rs"}, {"glob": "*.py"}]}),
    ]));
    let dead = policy.dead_rules(&Kinds::new(), &Limits::default());
    assert_eq!(
        dead.iter().map(|dead| (dead.rule(), dead.admits_nothing())).collect::<Vec<_>>(),
        [(0, false), (3, false), (4, true)]
    );
}

#[test]
fn a_widening_edit_is_shown_by_a_call() {
    let under = |prefix: &str| json!({"prefix": prefix});
    for (old, new, witness) in [
        (under("/a/"), json!({"optional": under("/a/")}), "{}"),
        (json!({"absent": true}), json!({"optional": {"eq": true}}), r#"{"x":true}"#),
        (json!({"each": under("/a/b/")}), json!({"each": under("/a/")}), r#"{"x":["/a"]}"#),
    ] {
        let (old, new) = (policy(&on_x([old])), policy(&on_x([new])));
        assert_eq!(old.subset(&new, &Kinds::new(), &Limits::default()), Subset::Yes);
        let Subset::No(found) = new.subset(&old, &Kinds::new(), &Limits::default()) else {
            panic!("{witness}")
        };
        assert_eq!(found.arguments(), witness);
    }
}
