//! Each limit at its edge, and chains built to be costly.

use serde_json::{Value, json};
use toolbound_provenance_lattice::{
    ArgumentKind, Bound, Call, Chain, Conferral, Kinds, Limits, LocalBound, Subset,
};

use crate::support::{bound, chain, kinds, on_x, provenance};

#[test]
fn sizes_hold_at_the_limit_and_fail_one_past_it() {
    let rules = on_x([json!({"prefix": "/abc/"}), json!({"glob": "*"})]);
    let json = provenance(&[rules.clone(), rules.clone(), rules]).to_string();
    type Field = fn(&mut Limits) -> &mut usize;
    let fields: [(Field, usize); 4] = [
        (|limits| &mut limits.chain_bytes, json.len()),
        (|limits| &mut limits.hops, 3),
        (|limits| &mut limits.rules, 2),
        (|limits| &mut limits.pattern_bytes, 5),
    ];
    for (field, size) in fields {
        let mut limits = Limits::default();
        *field(&mut limits) = size;
        assert!(Chain::parse(json.as_bytes(), &limits).is_ok());
        *field(&mut limits) -= 1;
        assert_eq!(Chain::parse(json.as_bytes(), &limits).unwrap_err().code(), "bounds.too-large");
    }
}

#[test]
fn deep_nesting_is_an_error_not_a_crash() {
    let nested = |depth: usize| {
        let constraint =
            format!("{}{{\"eq\":1}}{}", "{\"and\":[".repeat(depth), "]}".repeat(depth));
        Bound::parse(
            format!(r#"[{{"tool":"t","args":{{"x":{constraint}}}}}]"#).as_bytes(),
            &Limits::default(),
        )
    };
    assert_eq!(nested(60).unwrap().to_json(), r#"[{"tool":"t","args":{"x":{"eq":1}}}]"#);
    assert_eq!(nested(50_000).unwrap_err().code(), "bounds.invalid-json");
}

fn code(chain: &Chain, arguments: &Value, limits: &Limits) -> &'static str {
    let kinds = Kinds::new();
    let call = Call::from_value("t", Some(arguments), &kinds).with_limits(limits);
    chain.admit(&call).map_or_else(|refusal| refusal.code(), |_| "admitted")
}

#[test]
fn thousands_of_globs_on_a_huge_value_stop_at_the_budget() {
    let globs = (0..4000).map(|n| json!({"glob": format!("{}{n}*", "*a".repeat(60))}));
    let chain = chain(&[on_x(globs)]);
    assert_eq!(
        code(&chain, &json!({"x": "a".repeat(1 << 20)}), &Limits::default()),
        "bounds.over-budget"
    );
}

#[test]
fn a_huge_value_is_read_once_for_thousands_of_rules() {
    let rules = (0..4095)
        .map(|n| if n % 2 == 0 { json!({"eq": [n]}) } else { json!({"prefix": format!("/{n}/")}) });
    let chain = chain(&[on_x(rules.chain([json!({"prefix": "/a/"})]))]);
    let arguments = json!({"x": format!("/a/%41{}", "/b".repeat(1 << 16))});
    let used = allocation_counter::measure(|| {
        assert_eq!(code(&chain, &arguments, &Limits::default()), "admitted")
    });
    assert!(used.bytes_total < 8 << 20, "{used:?}");
}

#[test]
fn only_values_that_need_decoding_count_as_read() {
    let (chain, mut limits) = (chain(&[on_x([json!({"prefix": "/a/"})])]), Limits::default());
    limits.reading_bytes = 6;
    let codes =
        ["/a/a-plain-path", "/a/%41", "/a/%41b"].map(|x| code(&chain, &json!({"x": x}), &limits));
    assert_eq!(codes, ["admitted", "admitted", "bounds.over-budget"]);
}

#[test]
fn a_chain_keeps_few_automata_and_decides_the_same_warm() {
    let rules = on_x((0..400).map(|n| json!({"glob": format!("?{n}?")})));
    let (warm, arguments) = (chain(std::slice::from_ref(&rules)), json!({"x": "a399a"}));
    let used = allocation_counter::measure(|| {
        assert_eq!(code(&warm, &arguments, &Limits::default()), "admitted")
    });
    assert!(used.bytes_current < 1 << 20, "{used:?}");
    let mut limits = Limits::default();
    limits.admit_steps = 100_000;
    for chain in [warm, chain(&[rules])] {
        assert_eq!(code(&chain, &json!({"x": "a50a"}), &limits), "bounds.over-budget");
        assert_eq!(code(&chain, &json!({"x": "a5a"}), &limits), "admitted");
    }
}

#[test]
fn too_many_arguments_are_refused() {
    let chain = chain(&[json!([{"tool": "t"}])]);
    let mut arguments: Value = (0..1 << 16).map(|n| (n.to_string(), 0)).collect();
    assert_eq!(code(&chain, &arguments, &Limits::default()), "admitted");
    arguments["more"] = json!(0);
    assert_eq!(code(&chain, &arguments, &Limits::default()), "bounds.bad-arguments");
}

#[test]
fn huge_sets_meet_without_comparing_every_pair() {
    let set = |range: std::ops::Range<u32>| {
        on_x([json!({"in": range.map(|n| format!("r{n}")).collect::<Value>()})])
    };
    let meet =
        bound(&set(0..10_000)).meet(&bound(&set(9_998..20_000)), &Limits::default()).unwrap();
    assert_eq!(meet.to_json(), bound(&set(9_998..10_000)).to_json());
}

#[test]
fn past_its_budget_a_meet_fails_and_a_subset_is_undecided() {
    let hop =
        |n| (0..6).map(|v| json!({"tool": "t", "args": {format!("a{n}"): {"eq": v}}})).collect();
    let mut limits = Limits::default();
    (limits.meet_steps, limits.subset_steps) = (1 << 20, 1 << 20);
    let error =
        chain(&(0..7).map(hop).collect::<Vec<Value>>()).effective_bound(&limits).unwrap_err();
    assert_eq!(error.code(), "bounds.meet-over-budget");

    // Determinising these takes 2^30 states.
    let glob = |head: &str| on_x([json!({"glob": format!("**{head}{}", "?".repeat(30))})]);
    let (inner, outer) = (glob("a"), glob("[ab]"));
    assert_eq!(bound(&inner).subset(&bound(&outer), &Kinds::new(), &limits), Subset::Undecided);
    let conferral =
        Conferral::new(&LocalBound::from(bound(&inner)), Some(&chain(&[outer])), &limits);
    assert_eq!(conferral.fixed(), None);
}

#[test]
fn a_value_larger_than_any_operand_is_not_copied_to_compare_it() {
    let mut limits = Limits::default();
    limits.chain_bytes = 1 << 10;
    let ones = vec![1; 400];
    let chain = Chain::from_value(&provenance(&[on_x([json!({"eq": ones})])]), &limits).unwrap();
    assert_eq!(code(&chain, &json!({"x": ones}), &limits), "admitted");
    let object: Value = (0..50_000).map(|n| (n.to_string(), 0)).collect();
    for huge in [json!(vec![1; 100_000]), json!(["é".repeat(200_000)]), object] {
        let arguments = json!({"x": huge});
        let used = allocation_counter::measure(|| {
            assert_eq!(code(&chain, &arguments, &limits), "bounds.argument-outside")
        });
        assert!(used.bytes_max < 128 << 10, "{used:?}");
    }
}

#[test]
fn unicode_normalisation_counts_as_reading_and_is_charged_once() {
    let (chain, mut limits) = (chain(&[on_x([json!({"prefix": "/a/"})])]), Limits::default());
    let marks = json!({"x": format!("/a/{}", "\u{301}".repeat(50_000))});
    limits.reading_bytes = 100_003;
    assert_eq!(code(&chain, &marks, &limits), "admitted");
    limits.reading_bytes -= 1;
    let used = allocation_counter::measure(|| {
        assert_eq!(code(&chain, &marks, &limits), "bounds.over-budget")
    });
    assert!(used.bytes_max < 8 << 10, "{used:?}");

    let prose = json!({"x": format!("/a/{}", "é, 100% ".repeat(50_000))});
    for (fold, admitted) in [(false, true), (true, false)] {
        let kinds = kinds(Some(ArgumentKind::Text), fold);
        let call = Call::from_value("t", Some(&prose), &kinds).with_limits(&limits);
        assert_eq!(chain.admit(&call).is_ok(), admitted);
    }
}

#[test]
fn keys_are_limited_in_bytes_too() {
    let chain = chain(&[json!([{"tool": "t"}])]);
    let mut arguments = json!({"k".repeat(4 << 20): 0});
    assert_eq!(code(&chain, &arguments, &Limits::default()), "admitted");
    arguments["z"] = json!(0);
    assert_eq!(code(&chain, &arguments, &Limits::default()), "bounds.bad-arguments");
}

#[test]
fn explaining_a_refusal_draws_on_the_same_steps() {
    let (chain, mut limits) = (chain(&[on_x([json!({"glob": "?b?"})])]), Limits::default());
    limits.admit_steps = 3000;
    assert_eq!(code(&chain, &json!({"x": "abc"}), &limits), "admitted");
    assert_eq!(code(&chain, &json!({"x": "axc"}), &limits), "bounds.over-budget");
    limits.admit_steps *= 2;
    assert_eq!(code(&chain, &json!({"x": "axc"}), &limits), "bounds.argument-outside");
}
