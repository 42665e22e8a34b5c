//! SEP-3246 §3.3: the intersection of two bounds, judged by what it admits.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toolbound_provenance_lattice::{Bound, Call, Limits};

use super::provenance::{basis, kinds_of, on_x, with_setting};
use super::{Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "meet",
    about: "Input: the bounds `a` and `b`; `calls`, each a `tool` and its `arguments`; optionally \
            `kinds` and `fold`, as in the provenance suite. Compute the meet as one bound, \
            without knowing the kinds, then decide each call against it alone under them. \
            Answer: `admits`, one boolean a call.",
    cases,
    answer,
};

fn answer(input: &Value) -> Result<Value> {
    let limits = Limits::default();
    let bound = |name| anyhow::Ok(Bound::from_value(input.get(name).context(name)?, &limits)?);
    let json = bound("a")?.meet(&bound("b")?, &limits)?.to_json();
    let meet = Bound::parse(json.as_bytes(), &limits)?;
    let mut admits = Vec::new();
    for call in input.get("calls").and_then(Value::as_array).context("calls")? {
        let tool = call.get("tool").and_then(Value::as_str).context("tool")?;
        let kinds = kinds_of(input, tool)?;
        admits.push(meet.admit(&Call::from_value(tool, call.get("arguments"), &kinds)).is_ok());
    }
    Ok(json!({"admits": admits, "rules": meet.len()}))
}

const EXACT: &str = "SEP-3246 §3.3";
const ANY_KIND: &str = "A meet admits no more than its inputs, under any kind or case folding.";

/// `inside` and `outside` are calls; `rules` is how many are left once covered ones are removed.
fn case(
    id: &str,
    why: &str,
    setting: &str,
    [a, b]: [Value; 2],
    [inside, outside]: [Vec<Value>; 2],
    rules: usize,
) -> Case {
    let admits = [vec![true; inside.len()], vec![false; outside.len()]].concat();
    let input = json!({"a": a, "b": b, "calls": ([inside, outside].concat())});
    Case::new(id, basis(why), with_setting(input, setting), json!({"admits": admits}))
        .ours("rules", rules)
}

fn cases() -> Result<Vec<Case>> {
    Ok([constraints(), rules()].concat())
}

fn constraints() -> Vec<Case> {
    let (prefix, glob) = (|text| json!({"prefix": text}), |text| json!({"glob": text}));
    let (eq, one_of) = (|text: &str| json!({"eq": text}), |set: Value| json!({"in": set}));
    // Then the values of `x` that both admit, and some that at most one does.
    #[rustfmt::skip]
    let rows = [
        ("in-eq", EXACT, "", one_of(json!(["a", "b"])), eq("b"), json!([["b"], ["a"]]), 1),
        ("in-in", EXACT, "", one_of(json!(["a", "b", 1])), one_of(json!([1.0, "b", "c"])), json!([["b", 1], ["a", "c", "1"]]), 1),
        ("disjoint-sets", EXACT, "", one_of(json!(["a"])), one_of(json!(["b"])), json!([[], ["a", "b"]]), 0),
        ("true-and-one", EXACT, "", json!({"eq": true}), json!({"eq": 1}), json!([[], [true, 1]]), 0),
        ("nested-prefixes", EXACT, "", prefix("/a/"), prefix("/a/b/"), json!([["/a/b/c"], ["/a/c"]]), 1),
        ("disjoint-prefixes", EXACT, "", prefix("/a/"), prefix("/b/"), json!([[], ["/a/x", "/b/x"]]), 0),
        ("prefix-filters-set", EXACT, "", prefix("a/"), one_of(json!(["a/x", "b/x", 7])), json!([["a/x"], ["b/x", "a/y", 7]]), 1),
        ("glob-and-prefix", EXACT, "", glob("a/*"), prefix("a/b"), json!([["a/bc"], ["a/b/c", "a/c"]]), 1),
        ("two-globs", EXACT, "", glob("*x"), glob("y*"), json!([["yx", "yzx"], ["zx", "yz"]]), 1),
        ("deep-and-shallow", EXACT, "", glob("a/**"), glob("a/*"), json!([["a/b"], ["a/b/c"]]), 1),
        ("star-and-literal", EXACT, "", glob("*"), glob("a/b"), json!([[], ["a/b", "a"]]), 1),
        ("and-with-glob", EXACT, "", json!({"and": [prefix("s/"), glob("**.rs")]}), glob("*/*"), json!([["s/a.rs"], ["s/a/b.rs", "s/a.py", "t/a.rs"]]), 1),
        ("eq-with-dots", ANY_KIND, "", prefix("/srv/"), eq("/srv/../etc/passwd"), json!([[], ["/srv/../etc/passwd", "/etc/passwd"]]), 1),
        ("eq-with-dots-as-path", ANY_KIND, "path", prefix("/srv/"), eq("/srv/../etc/passwd"), json!([[], ["/srv/../etc/passwd", "/etc/passwd"]]), 1),
        ("own-directory-as-text", ANY_KIND, "text", prefix("/srv/"), eq("/srv"), json!([[], ["/srv", "/srv/x"]]), 1),
        ("encoded-dots-as-path", ANY_KIND, "path", prefix("/srv/"), eq("/srv/%2e%2e/x"), json!([[], ["/srv/%2e%2e/x"]]), 1),
        ("negated-class-folded", ANY_KIND, "fold", glob("[!a]"), eq("A"), json!([[], ["A", "a", "b"]]), 1),
        ("other-host-as-uri", ANY_KIND, "uri", glob("https://*.a.example/**"), eq("https://evil.example#.a.example/x"), json!([[], ["https://evil.example#.a.example/x"]]), 1),
    ];
    let cases = rows.map(|(id, why, setting, a, b, values, rules)| {
        let calls = [0, 1].map(|side| {
            let values = values.get(side).and_then(Value::as_array).into_iter().flatten();
            values.map(|x| json!({"tool": "t", "arguments": {"x": x}})).collect()
        });
        case(&format!("constraint/{id}"), why, setting, [on_x(&[a]), on_x(&[b])], calls, rules)
    });
    cases.into()
}

fn rules() -> Vec<Case> {
    let call = |tool: &str, arguments: Value| json!({"tool": tool, "arguments": arguments});
    let x = |value: &str| call("t", json!({"x": value}));
    let prefixes = |texts: &[&str]| {
        on_x(&texts.iter().map(|text| json!({"prefix": text})).collect::<Vec<_>>())
    };
    let bare = |tool| call(tool, json!({}));
    #[rustfmt::skip]
    let rows = [
        ("empty-bound", [json!([]), json!([{"tool": "t"}])], [vec![], vec![bare("t")]], 0),
        ("shared-tools", [json!([{"tool": "t"}, {"tool": "u"}]), json!([{"tool": "u"}, {"tool": "v"}])], [vec![bare("u")], vec![bare("t"), bare("v")]], 1),
        ("different-arguments",
            [on_x(&[json!({"eq": 1})]), json!([{"tool": "t", "args": {"y": {"eq": 2}}}])],
            [vec![call("t", json!({"x": 1, "y": 2}))], vec![call("t", json!({"x": 1})), call("t", json!({"y": 2}))]], 1),
        ("unions-distribute", [prefixes(&["/a/", "/b/x/"]), prefixes(&["/a/y/", "/b/"])], [vec![x("/a/y/1"), x("/b/x/1")], vec![x("/a/x/1"), x("/b/y/1")]], 2),
        ("covered-rule", [prefixes(&["/a/b/", "/a/"]), json!([{"tool": "t"}])], [vec![x("/a/b/1"), x("/a/1")], vec![x("/b/1")]], 1),
    ];
    rows.map(|(id, bounds, calls, rules)| {
        case(&format!("rule/{id}"), EXACT, "", bounds, calls, rules)
    })
    .into()
}
