//! Worked cases of meet and subset.

use serde_json::{Value, json};
use toolbound_provenance_lattice::{ArgumentKind, Limits, Subset};

use crate::support::{bound, kinds, on_x};

fn meet(a: &Value, b: &Value) -> Value {
    serde_json::from_str(&bound(a).meet(&bound(b), &Limits::default()).unwrap().to_json()).unwrap()
}

#[test]
fn a_meet_is_as_simple_as_every_reading_allows() {
    let both = |a: Value, b: Value| (a.clone(), b.clone(), Some(json!({"and": [a, b]})));
    for (a, b, expected) in [
        (json!({"in": ["a", "b"]}), json!({"in": ["b", "c"]}), Some(json!({"eq": "b"}))),
        (
            json!({"in": ["a", "b", 1]}),
            json!({"in": [1.0, "a", "c"]}),
            Some(json!({"in": ["a", 1]})),
        ),
        (json!({"in": ["a"]}), json!({"in": ["b"]}), None),
        (json!({"prefix": "/a/"}), json!({"prefix": "/a/B/"}), Some(json!({"prefix": "/a/B/"}))),
        (json!({"prefix": "/a/"}), json!({"prefix": "/b/"}), None),
        (json!({"prefix": "https://a/"}), json!({"prefix": "https://b/"}), None),
        (
            json!({"prefix": "https://a/"}),
            json!({"prefix": "https://a/b/"}),
            Some(json!({"prefix": "https://a/b/"})),
        ),
        (json!({"glob": "a/*"}), json!({"eq": "a/b"}), Some(json!({"eq": "a/b"}))),
        (json!({"glob": "a/**"}), json!({"glob": "a/*"}), Some(json!({"glob": "a/*"}))),
        (json!({"prefix": "1"}), json!({"eq": 12}), None),
        both(json!({"glob": "*x"}), json!({"glob": "y*"})),
        both(json!({"prefix": "/srv/"}), json!({"eq": "/srv/../etc/passwd"})),
        both(json!({"prefix": "/srv/"}), json!({"eq": "/srv"})),
    ] {
        assert_eq!(meet(&on_x([a]), &on_x([b])), on_x(expected));
    }
}

#[test]
fn a_meet_drops_covered_rules() {
    let a = on_x([json!({"eq": "/a/x"}), json!({"prefix": "/a/"}), json!({"prefix": "/a/b/"})]);
    assert_eq!(meet(&a, &json!([{"tool": "t"}, {"tool": "u"}])), on_x([json!({"prefix": "/a/"})]));
}

#[test]
fn a_union_covers_only_where_the_readings_cannot_split() {
    let inner = bound(&on_x([json!({"glob": "/srv/[ab]/**"})]));
    let outer = bound(&on_x([json!({"prefix": "/srv/a/"}), json!({"prefix": "/srv/b/"})]));
    let under = |kind| inner.subset(&outer, &kinds(kind, false), &Limits::default());
    assert_eq!(under(Some(ArgumentKind::Text)), Subset::Yes);
    // Such as `/srv/a/../b/x`, which is under `a` as text and under `b` as a path.
    for kind in [None, Some(ArgumentKind::Path)] {
        assert!(matches!(under(kind), Subset::No(witness) if witness.arguments().contains("..")));
    }
    assert!(!inner.is_always_within(&outer, &Limits::default()));
}

#[test]
fn a_witness_keeps_every_digit() {
    let inner = bound(&on_x([json!({"in": [9007199254740992u64, 9007199254740993u64]})]));
    let outer = bound(&on_x([json!({"eq": 9007199254740992u64})]));
    let Subset::No(witness) = inner.subset(&outer, &kinds(None, false), &Limits::default()) else {
        panic!()
    };
    assert_eq!(witness.to_json(), r#"{"tool":"t","arguments":{"x":9007199254740993}}"#);
}
