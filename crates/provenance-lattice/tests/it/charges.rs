//! What a decision is charged for, and what is free.

use serde_json::{Value, json};
use toolbound_provenance_lattice::ArgumentKind::{Path, Text};
use toolbound_provenance_lattice::{Call, Kinds, Limits, LocalBound};

use crate::support::{kinds, on_x, policy};

fn verdict(own: &LocalBound, x: &Value, kinds: &Kinds, limits: &Limits) -> &'static str {
    let arguments = json!({"x": x});
    let call = Call::from_value("t", Some(&arguments), kinds).with_limits(limits);
    own.admit(None, &call).map_or_else(|refusal| refusal.code(), |_| "admitted")
}

fn reading_nothing() -> Limits {
    let mut limits = Limits::default();
    limits.reading_bytes = 0;
    limits
}

/// The fewest steps with which the value is admitted.
fn steps((constraint, x): (Value, Value), kinds: &Kinds) -> u64 {
    let (own, mut limits) = (policy(&on_x([constraint])), Limits::default());
    assert_eq!(verdict(&own, &x, kinds, &limits), "admitted");
    let (mut short, mut enough) = (0, 1 << 20);
    while enough - short > 1 {
        limits.admit_steps = u64::midpoint(short, enough);
        match verdict(&own, &x, kinds, &limits) {
            "admitted" => enough = limits.admit_steps,
            _ => short = limits.admit_steps,
        }
    }
    enough
}

#[test]
fn steps_grow_with_the_bytes_that_are_worked_on() {
    type Case = fn(String) -> (Value, Value);
    let ascii_glob: Case = |s| (json!({"glob": format!("?{s}")}), json!(format!("x{s}")));
    let other_glob: Case = |s| (json!({"glob": format!("?é{s}")}), json!(format!("xé{s}")));
    let cases: [(Case, _, bool, u64); 10] = [
        (|s| (json!({"eq": s}), json!(s)), Text, false, 8),
        (|s| (json!({"prefix": s}), json!(s)), Text, false, 2),
        (|s| (json!({"glob": "*"}), json!(s)), Text, false, 1),
        (|s| (json!({"glob": "**"}), json!(s)), Text, false, 0),
        (|s| (json!({"each": {"glob": "**"}}), json!([s])), Text, false, 64),
        (|s| (json!({"each": {"glob": "**"}}), json!([s + "%41"])), Path, false, 64 * 17),
        (ascii_glob, Text, false, 64 * 128 + 2),
        (ascii_glob, Text, true, 64 * 128 + 2),
        (other_glob, Text, false, 64 * 128 + 2),
        (other_glob, Text, true, 64 * 4096 + 2),
    ];
    for (case, kind, fold, for_64_bytes) in cases {
        let [short, long] = [1, 65].map(|n| steps(case("a".repeat(n)), &kinds(Some(kind), fold)));
        assert_eq!(long - short, for_64_bytes, "{:?}, folding {fold}", case("a".into()));
    }
}

#[test]
fn a_path_in_normal_form_is_not_charged_as_read() {
    let own = policy(&on_x([json!({"prefix": "/"})]));
    let verdict = |x, fold| verdict(&own, &json!(x), &kinds(None, fold), &reading_nothing());
    for x in ["/", "/a/b.txt", "/a/.hidden", "/a/b:c", "/a/my file.txt", "/a/..x?y"] {
        assert_eq!([verdict(x, false), verdict(x, true)], ["admitted"; 2], "{x}");
    }
    for x in ["/a/", "/a//b", "/a/./b", "/a/%41", "/a\\b"] {
        assert_eq!(verdict(x, false), "bounds.over-budget", "{x}");
    }
}

#[test]
fn text_is_charged_as_read_only_if_unicode_may_change_it() {
    // Whether `x` and an acute accent compose is in doubt until they are normalised.
    let (long, long_in_doubt) = ("é".repeat(2100), "é".repeat(2100) + "x\u{301}");
    for constraint in [json!({"prefix": "-"}), json!({"eq": "-"})] {
        let own = policy(&on_x([constraint]));
        for (x, fold, expected) in [
            ("Abc", true, "bounds.argument-outside"),
            ("é", false, "bounds.argument-outside"),
            ("x\u{301}", false, "bounds.argument-outside"),
            (&long, false, "bounds.argument-outside"),
            ("é", true, "bounds.over-budget"),
            ("e\u{301}", false, "bounds.over-budget"),
            (&long_in_doubt, false, "bounds.over-budget"),
        ] {
            let found = verdict(&own, &json!(x), &kinds(Some(Text), fold), &reading_nothing());
            assert_eq!(found, expected, "{} bytes, folding {fold}", x.len());
        }
    }
}

#[test]
fn a_spent_budget_ends_the_decision_though_a_later_rule_would_match() {
    let own = policy(&json!([{"tool": "t", "args": {"x": {"prefix": "/a/"}}}, {"tool": "t"}]));
    let found = verdict(&own, &json!("/a/%41"), &Kinds::new(), &reading_nothing());
    assert_eq!(found, "bounds.over-budget");
}

#[test]
fn a_refusal_prefers_a_rule_that_it_could_afford_to_explain() {
    let own = policy(&on_x([json!({"eq": "z"}), json!({"glob": "?b?"})]));
    let mut limits = Limits::default();
    limits.admit_steps = 3000;
    assert_eq!(verdict(&own, &json!("axc"), &Kinds::new(), &limits), "bounds.argument-outside");
}

#[test]
fn a_warm_decision_copies_no_text_and_builds_no_automaton() {
    let name = "Q%41".repeat(20);
    let simple = (0..80).map(|n| json!({"glob": format!("{n}/*")}));
    let rules = on_x(simple.chain([json!({"glob": format!("?{name}")})]));
    let own = LocalBound::from(crate::support::bound(&rules));
    let (arguments, kinds) = (json!({"x": format!("x{name}")}), kinds(Some(Text), false));
    let admit =
        || assert!(own.admit(None, &Call::from_value("t", Some(&arguments), &kinds)).is_ok());
    admit();
    assert_eq!(allocation_counter::measure(admit).count_total, 0);
}
