//! Chains, globs and readings, with admission as the judge of `meet`, `subset` and conferral.
//!
//! Fields: two bounds (the first may be a chain), a tool and its arguments.
#![no_main]

use toolbound_fuzz::{fields, text, verdict};
use toolbound_jcs::{Document, Node};
use toolbound_provenance_lattice::{
    ArgumentKind, Bound, Call, Chain, Conferral, Kinds, Limits, LocalBound, Subset,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [a, b, tool, arguments] = fields(input);
    let Ok(arguments) = Document::parse(arguments) else { return };
    let (tool, arguments) = (text(tool), arguments.root());
    let mut limits = Limits::default();
    (limits.meet_steps, limits.subset_steps, limits.conferral_steps) = (1 << 14, 1 << 15, 1 << 13);
    let readings = readings(tool, arguments);
    let calls = readings.each_ref().map(|kinds| Call::from_node(tool, Some(arguments), kinds));

    if let Ok(chain) = Chain::parse(a, &limits) {
        check_chain(&chain, b, &calls, &limits);
    } else if let (Ok(a), Ok(b)) = (Bound::parse(a, &limits), Bound::parse(b, &limits)) {
        check_meet(&a, &b, &calls, &limits);
        let chosen = input.len() % readings.len();
        check_subset(&a, &b, &readings[chosen], &calls[chosen], &limits);
    }
});

/// Undeclared first, then every argument of each kind; and all that again with case folded.
fn readings(tool: &str, arguments: Node<'_>) -> [Kinds; 8] {
    std::array::from_fn(|index| {
        let mut kinds = Kinds::new();
        if let Some(kind) =
            [None, Some(ArgumentKind::Text), Some(ArgumentKind::Path), Some(ArgumentKind::Uri)]
                [index % 4]
        {
            for (name, _) in arguments.members() {
                kinds.declare(tool, &name, kind);
            }
        }
        kinds.set_case_folding(index >= 4);
        kinds
    })
}

fn check_meet(a: &Bound, b: &Bound, calls: &[Call<'_>], limits: &Limits) {
    let Ok(meet) = a.meet(b, limits) else { return };
    // Another guard gets the text.
    let meet = Bound::parse(meet.to_json().as_bytes(), limits).expect("a meet is a bound");
    let always_within = a.is_always_within(b, limits);
    for call in calls {
        let [Some(a), Some(b), Some(met)] = [a, b, &meet].map(|bound| verdict(bound.admit(call)))
        else {
            continue;
        };
        assert_eq!(met, a && b, "the meet is exact: {}", meet.to_json());
        assert!(!always_within || !a || b, "a proof holds under every reading");
    }
}

fn check_subset(a: &Bound, b: &Bound, kinds: &Kinds, call: &Call<'_>, limits: &Limits) {
    let separates = |call: &Call<'_>| {
        verdict(a.admit(call)) == Some(true) && verdict(b.admit(call)) == Some(false)
    };
    match a.subset(b, kinds, limits) {
        Subset::Yes => assert!(!separates(call), "a call refutes the proof"),
        Subset::No(witness) => {
            let arguments = Document::parse(witness.arguments().as_bytes()).expect("a witness");
            let call = Call::from_node(witness.tool(), Some(arguments.root()), kinds);
            assert!(a.admit(&call).is_ok() && b.admit(&call).is_err(), "{}", witness.to_json());
        }
        Subset::Undecided => {}
    }
}

fn check_chain(chain: &Chain, policy: &[u8], calls: &[Call<'_>], limits: &Limits) {
    let effective = chain.effective_bound(limits).ok();
    for call in calls {
        let Some(admitted) = verdict(chain.admit(call)) else { continue };
        let hops = chain.hops();
        let by_each = !hops.is_empty() && hops.iter().all(|hop| hop.bound().admit(call).is_ok());
        assert_eq!(admitted, by_each);
        let by_meet = effective.as_ref().and_then(|bound| verdict(bound.admit(call)));
        assert!(by_meet.is_none_or(|by_meet| by_meet == admitted));
    }

    let rules = Document::parse(policy).and_then(|rules| rules.root().to_value());
    let Ok(Ok(policy)) = rules.map(|rules| LocalBound::from_value(&rules, &Kinds::new(), limits))
    else {
        return;
    };
    let conferral = Conferral::new(&policy, Some(chain), limits);
    let mut conferred = vec![(conferral.bound_for_refused().to_owned(), None)];
    if let Some(call) = calls.iter().find(|call| policy.admit(Some(chain), call).is_ok()) {
        let admitted = policy.admit(Some(chain), call).unwrap();
        conferred.push((conferral.bound_for(&admitted).into_owned(), Some(call)));
    }
    for (json, made_for) in conferred {
        let bound = Bound::parse(json.as_bytes(), limits).expect("a conferral is a bound");
        assert!(made_for.is_none_or(|call| verdict(bound.admit(call)) != Some(false)), "{json}");
        for call in calls.iter().filter(|call| bound.admit(call).is_ok()) {
            assert_ne!(verdict(chain.admit(call)), Some(false), "{json} exceeds the chain");
        }
    }
}
