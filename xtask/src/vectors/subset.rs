//! Whether one bound is within another, which SEP-3246 §4.1 asks of whatever a guard confers.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toolbound_jcs::Document;
use toolbound_provenance_lattice::{Bound, Call, Limits, Subset};

use super::provenance::{basis, kinds_of, on_x, with_setting};
use super::{Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "subset",
    about: "Input: the bounds `a` and `b`; optionally `kinds` for the tool `t`, and `fold`, as in \
            the provenance suite. Answer: `subset`, true if `b` admits every call that `a` does, \
            false only once a call has been found that `a` admits and `b` refuses, else null.",
    cases,
    answer,
};

fn answer(input: &Value) -> Result<Value> {
    let (limits, kinds) = (Limits::default(), kinds_of(input, "t")?);
    let bound = |name| anyhow::Ok(Bound::from_value(input.get(name).context(name)?, &limits)?);
    let (a, b) = (bound("a")?, bound("b")?);
    let subset = match a.subset(&b, &kinds, &limits) {
        Subset::Yes => Some(true),
        Subset::No(witness) => {
            let arguments = Document::parse(witness.arguments().as_bytes())?;
            let call = Call::from_node(witness.tool(), Some(arguments.root()), &kinds);
            (a.admit(&call).is_ok() && b.admit(&call).is_err()).then_some(false)
        }
        Subset::Undecided => None,
    };
    Ok(json!({"subset": subset}))
}

const RULES: &str = "SEP-3246 §3.1";
const OPERATORS: &str = "SEP-3246 §3.2";
const GLOBS: &str = "SEP-3246 §3.2.4";
const READINGS: &str = "Inclusion is judged under the stated kinds, with every reading of each.";

fn cases() -> Result<Vec<Case>> {
    let (prefix, glob) = (|text| json!({"prefix": text}), |text| json!({"glob": text}));
    let (eq, one_of) = (|text: &str| json!({"eq": text}), |set: Value| json!({"in": set}));
    let one = |constraint| on_x(&[constraint]);
    let xy = |x: Value, y: Value| json!({"tool": "t", "args": {"x": {"in": x}, "y": {"in": y}}});
    let square = json!([xy(json!([1, 2]), json!([1, 2]))]);
    let halves = on_x(&[prefix("/a/"), prefix("/b/")]);
    let any = json!([{"tool": "t"}]);
    #[rustfmt::skip]
    let rows = [
        ("rule/empty-in-empty", RULES, "", json!([]), json!([]), true),
        ("rule/tool-in-empty", RULES, "", any.clone(), json!([]), false),
        ("rule/other-tool", RULES, "", json!([{"tool": "u"}]), any.clone(), false),
        ("rule/constrained-in-free", RULES, "", one(eq("a")), any.clone(), true),
        ("rule/argument-may-be-left-out", RULES, "", any, one(glob("**")), false),
        ("rule/matches-nothing", OPERATORS, "", one(one_of(json!([]))), json!([]), true),
        ("set/smaller", OPERATORS, "", one(one_of(json!(["a", 5]))), one(one_of(json!([5.0, "b", "a"]))), true),
        ("set/larger", OPERATORS, "", one(one_of(json!(["a", "b"]))), one(eq("a")), false),
        ("set/number-is-no-string", OPERATORS, "", one(one_of(json!(["1", 1]))), one(prefix("1")), false),
        ("prefix/deeper", OPERATORS, "", one(prefix("/a/b/")), one(prefix("/a/")), true),
        ("prefix/shallower", OPERATORS, "", one(prefix("/a/")), one(prefix("/a/b/")), false),
        ("prefix/open-ended", READINGS, "", one(prefix("/a")), one(prefix("/a/")), false),
        ("prefix/own-directory", READINGS, "", one(prefix("/a/")), one(glob("/a/**")), false),
        ("prefix/own-directory-as-text", READINGS, "text", one(prefix("/a/")), one(glob("/a/**")), true),
        ("glob/in-prefix", GLOBS, "", one(glob("/a/*.rs")), one(prefix("/a/")), true),
        ("glob/shallow-in-deep", GLOBS, "", one(glob("a/*")), one(glob("a/**")), true),
        ("glob/deep-in-shallow", GLOBS, "", one(glob("a/**")), one(glob("a/*")), false),
        ("glob/class-in-question", GLOBS, "", one(glob("f[a-c]o")), one(glob("f?o")), true),
        ("glob/question-in-class", GLOBS, "", one(glob("f?o")), one(glob("f[!x]o")), false),
        ("glob/finite-in-set", GLOBS, "", one(glob("v[1-3]")), one(one_of(json!(["v1", "v2", "v3"]))), true),
        ("and/both-needed", GLOBS, "", one(json!({"and": [glob("a*"), glob("*b")]})), one(glob("a*b")), true),
        ("and/contradiction", GLOBS, "", one(json!({"and": [glob("*.rs"), glob("*.py")]})), json!([]), true),
        ("union/splits-a-set", RULES, "", one(one_of(json!(["/a/1", "/b/1"]))), halves.clone(), true),
        ("union/splits-a-class", GLOBS, "", one(glob("v[12]")), on_x(&[glob("*1"), glob("*2")]), true),
        ("union/covers-a-square", RULES, "", square.clone(), json!([xy(json!([1]), json!([1, 2])), xy(json!([1, 2]), json!([1])), xy(json!([2]), json!([2]))]), true),
        ("union/misses-a-corner", RULES, "", square, json!([xy(json!([1]), json!([1, 2])), xy(json!([1, 2]), json!([1]))]), false),
        ("union/as-text", READINGS, "text", one(glob("/[ab]/**")), halves.clone(), true),
        // `/a/../b/x` is in the first rule as text and in the second as a path, so in neither.
        ("union/readings-split", READINGS, "", one(glob("/[ab]/**")), halves, false),
        ("kind/dots-undeclared", READINGS, "", one(eq("/a/../b")), one(prefix("/a/")), false),
        ("kind/dots-as-text", READINGS, "text", one(eq("/a/../b")), one(prefix("/a/")), true),
        ("kind/spelling-undeclared", READINGS, "", one(eq("/a//b/")), one(eq("/a/b")), false),
        ("kind/spelling-as-path", READINGS, "path", one(eq("/a//b/")), one(eq("/a/b")), true),
        ("kind/default-port", READINGS, "uri", one(prefix("HTTPS://a.example:443/x/")), one(prefix("https://a.example/")), true),
        ("kind/other-host", READINGS, "uri", one(glob("https://*.example/**")), one(prefix("https://a.example/")), false),
        ("fold/off", "SEP-3246 §3.2.2", "", one(prefix("/A/")), one(prefix("/a/")), false),
        ("fold/on", "SEP-3246 §3.2.2", "fold", one(prefix("/A/")), one(prefix("/a/")), true),
    ];
    let cases = rows.map(|(id, why, setting, a, b, subset)| {
        let input = with_setting(json!({"a": a, "b": b}), setting);
        Case::new(id, basis(why), input, json!({"subset": subset}))
    });
    Ok(cases.into())
}
