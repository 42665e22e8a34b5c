//! SEP-3246 §2 and §3: is a call inside a chain?

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toolbound_jcs::{Document, Node};
use toolbound_provenance_lattice::{ArgumentKind, Call, Chain, Kinds, Limits};

use super::{Basis, Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "provenance",
    about: "Input: `provenance` and `arguments`, each a JSON text so that no number is rounded; \
            `tool`; optionally `kinds`, from argument name to text, path, uri or windows-path; and optionally \
            `fold`, true where case is folded. Answer: `admit`, false for a malformed chain too. \
            The cases named `sep/…` restate the vectors that Alina Shah wrote for SEP-3246.",
    cases,
    answer,
};

/// The `kinds` and `fold` members of an input, as settings for one tool.
pub(super) fn kinds_of(input: &Value, tool: &str) -> Result<Kinds> {
    let mut kinds = Kinds::new();
    for (argument, kind) in input.get("kinds").and_then(Value::as_object).into_iter().flatten() {
        kinds.declare(tool, argument, kind.as_str().context("bad kind")?.parse::<ArgumentKind>()?);
    }
    kinds.set_case_folding(input.get("fold") == Some(&Value::Bool(true)));
    Ok(kinds)
}

/// Adds a setting for the argument `x`: a kind, `fold`, both with a space between, or neither.
pub(super) fn with_setting(mut input: Value, setting: &str) -> Value {
    if let Some(members) = input.as_object_mut() {
        members.extend(setting.split_whitespace().map(|word| match word {
            "fold" => ("fold".to_owned(), json!(true)),
            kind => ("kinds".to_owned(), json!({"x": kind})),
        }));
    }
    input
}

/// A bound with one rule for the tool `t` for each constraint on `x`.
pub(super) fn on_x(constraints: &[Value]) -> Value {
    constraints.iter().map(|constraint| json!({"tool": "t", "args": {"x": constraint}})).collect()
}

fn answer(input: &Value) -> Result<Value> {
    let text = |member| input.get(member).and_then(Value::as_str).context(member);
    let (tool, arguments) = (text("tool")?, Document::parse(text("arguments")?.as_bytes())?);
    let kinds = kinds_of(input, tool)?;
    let call = Call::from_node(tool, Some(arguments.root()), &kinds);
    let refused = match Chain::parse(text("provenance")?.as_bytes(), &Limits::default()) {
        Ok(chain) => chain.admit(&call).err().map(|refusal| refusal.code()),
        Err(error) => Some(error.code()),
    };
    Ok(json!({"admit": refused.is_none(), "code": refused}))
}

const LABELLED: &str =
    include_str!("../../../crates/provenance-lattice/tests/data/provenance.jsonl");

const BOUNDARY: &str = "A prefix that ends in `/` keeps its boundary, and admits its own directory unless the argument is text.";
const READINGS: &str = "A constraint must hold under every reading of the argument's kind, with the operand read the same way.";
const EQUALITY: &str =
    "Equality is by JSON type and exact value; an undeclared string is compared as text.";
const GLOBS: &str = "A glob matches whole Unicode scalar values; a negated class never matches `/`, and `a/**/b` needs both slashes.";
const URLS: &str =
    "A URL must also pass as its WHATWG serialisation, and fails where parsers disagree.";
const MALFORMED: &str = "A wrong type, a constraint without exactly one operator, an empty `and`, a bad glob or an unknown member of a rule is malformed; an unknown member of a hop is ignored.";
const KEYS: &str = "A rule does not match if a key differs from one of its arguments only by case.";
const WINDOWS: &str = "A Windows path ignores case as NTFS does and takes either separator; a spelling with no single meaning there is refused.";
const FOLDING: &str = "Folding is Unicode simple case folding, of values and operands alike.";

/// The first row that starts a labelled case's id gives its basis: a section, or a rule of ours.
#[rustfmt::skip]
const BASES: &[(&str, &str)] = &[
    ("sep/", "SEP-3246 Appendix A.2"),
    ("prefix/array", "SEP-3246 §3.2.1"),
    ("prefix/nfd-value", "SEP-3246 §3.2.2"),
    ("prefix/sibling", BOUNDARY), ("prefix/the-directory", BOUNDARY), ("prefix/no-trailing", BOUNDARY),
    ("prefix/", READINGS),
    ("eq/big", EQUALITY), ("eq/free-text", EQUALITY), ("eq/trailing-separator-undeclared", EQUALITY),
    ("eq/windows", READINGS),
    ("eq/", "SEP-3246 §3.2.3"), ("in/", "SEP-3246 §3.2"), ("and/", "SEP-3246 §3.2"),
    ("glob/encoded", READINGS), ("glob/star-and-dots", READINGS),
    ("glob/question-is", GLOBS), ("glob/negated-class-not", GLOBS), ("glob/star-spans", GLOBS),
    ("glob/double-star", GLOBS),
    ("glob/", "SEP-3246 §3.2.4"),
    ("meet/eq-with-dots", READINGS), ("meet/prefix-with-dots", READINGS),
    ("meet/", "SEP-3246 §3.3"),
    ("malformed/unknown-operator", "SEP-3246 §3.2"),
    ("malformed/open-class", "SEP-3246 §3.2.4"), ("malformed/trailing", "SEP-3246 §3.2.4"),
    ("malformed/", MALFORMED),
    ("url/", URLS),
    ("chain/unknown", MALFORMED),
    ("chain/empty-object", "SEP-3246 §2.2"),
    ("chain/empty", "SEP-3246 §3.1"), ("chain/tool", "SEP-3246 §3.1"),
    ("chain/bad-rule", "SEP-3246 §3.2.4"),
    ("chain/", "SEP-3246 §2.2"),
];

const OUTSIDE: &str = "bounds.argument-outside";
const UNREADABLE: &str = "bounds.argument-unreadable";

/// An id, a basis, the constraint on `x`, the arguments, the setting, and our code or `""` to admit.
#[rustfmt::skip]
const FURTHER: &[[&str; 6]] = &[
    ["rule/missing-argument", "SEP-3246 §3.1", r#"{"eq":null}"#, "{}", "", "bounds.argument-missing"],
    ["rule/key-by-case", KEYS, r#"{"eq":1}"#, r#"{"x":1,"X":2}"#, "", "bounds.argument-ambiguous"],
    ["rule/other-keys-by-case", KEYS, r#"{"eq":1}"#, r#"{"x":1,"y":1,"Y":2}"#, "", ""],
    ["eq/exponent", "SEP-3246 §3.2.3", r#"{"eq":1200}"#, r#"{"x":1.2e3}"#, "", ""],
    ["eq/array-order", "SEP-3246 §3.2.3", r#"{"eq":[1,2]}"#, r#"{"x":[2,1]}"#, "", OUTSIDE],
    ["eq/past-64-bits", EQUALITY, r#"{"eq":18446744073709551616}"#, r#"{"x":18446744073709551617}"#, "", OUTSIDE],
    ["eq/dot-is-the-empty-path", READINGS, r#"{"eq":"."}"#, r#"{"x":"a/.."}"#, "path", ""],
    ["eq/equal-only-once-decoded", READINGS, r#"{"eq":"/a/b"}"#, r#"{"x":"/a/%62"}"#, "path", OUTSIDE],
    ["prefix/four-rounds", READINGS, r#"{"prefix":"/a/"}"#, r#"{"x":"/a/%25252541"}"#, "path", ""],
    ["prefix/five-rounds", READINGS, r#"{"prefix":"/a/"}"#, r#"{"x":"/a/%2525252541"}"#, "path", UNREADABLE],
    ["prefix/overlong-utf-8", "SEP-3246 §3.2.2", r#"{"prefix":"/a/"}"#, r#"{"x":"/a/%c0%ae%c0%ae/b"}"#, "path", UNREADABLE],
    ["prefix/encoded-nul", READINGS, r#"{"prefix":"/a/"}"#, r#"{"x":"/a/b%00"}"#, "", UNREADABLE],
    ["prefix/encoded-backslash", READINGS, r#"{"prefix":"/a/"}"#, r#"{"x":"/a/..%5Cb"}"#, "", OUTSIDE],
    ["prefix/root-is-not-empty", BOUNDARY, r#"{"prefix":"/"}"#, r#"{"x":""}"#, "", OUTSIDE],
    ["prefix/escape-hidden-by-nfc", "A string in which NFC would swallow a percent-escape has no reading but as text.", r#"{"prefix":"/a/"}"#, r#"{"x":"/a/..%2f\u0307/../b"}"#, "path", UNREADABLE],
    ["glob/encoded-star-is-literal", READINGS, r#"{"glob":"a%2A*"}"#, r#"{"x":"a%2Ab"}"#, "path", ""],
    ["glob/caret-negates", "SEP-3246 §3.2.4", r#"{"glob":"[^a]"}"#, r#"{"x":"a"}"#, "", OUTSIDE],
    ["glob/empty-class", MALFORMED, r#"{"glob":"[]a]"}"#, r#"{"x":"a"}"#, "", "bounds.bad-glob"],
    ["glob/reversed-range", MALFORMED, r#"{"glob":"[!z-a]"}"#, r#"{"x":"b"}"#, "", "bounds.bad-glob"],
    ["url/encoded-dots", URLS, r#"{"prefix":"https://a.example/x/"}"#, r#"{"x":"https://a.example/x/..%2Fy"}"#, "uri", OUTSIDE],
    ["url/dots-in-a-query", URLS, r#"{"prefix":"https://a.example/x/"}"#, r#"{"x":"https://a.example/x/y?to=/../../z"}"#, "uri", ""],
    ["url/outer-space", URLS, r#"{"prefix":"https://a.example/"}"#, r#"{"x":" https://a.example/"}"#, "uri", UNREADABLE],
    ["url/bad-port-hides-host", "A value that starts like a URL but does not parse fails the URL reading.", r#"{"glob":"https://*.a.example/**"}"#, r#"{"x":"https://evil.example:99999#.a.example/x"}"#, "", UNREADABLE],
    ["fold/eq", "SEP-3246 §3.2.2", r#"{"eq":"Acme/App"}"#, r#"{"x":"acme/APP"}"#, "fold", ""],
    ["fold/final-sigma", FOLDING, r#"{"eq":"\u03a3"}"#, r#"{"x":"\u03c2"}"#, "fold", ""],
    ["fold/negated-class", FOLDING, r#"{"glob":"[!A]"}"#, r#"{"x":"a"}"#, "fold", OUTSIDE],
    ["windows/other-case-and-separator", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"c:/WORK/a"}"#, "windows-path", ""],
    ["windows/verbatim", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"\\\\?\\C:\\work\\a"}"#, "windows-path", ""],
    ["windows/other-drive", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"D:\\work\\a"}"#, "windows-path", OUTSIDE],
    ["windows/sibling", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"C:\\work2\\a"}"#, "windows-path", OUTSIDE],
    ["windows/rooted", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"\\work\\a"}"#, "windows-path", OUTSIDE],
    ["windows/above-the-drive", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"C:\\..\\C:\\work\\a"}"#, "windows-path", UNREADABLE],
    ["windows/trailing-dot", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"C:\\work\\a."}"#, "windows-path", UNREADABLE],
    ["windows/stream", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"C:\\work\\a::$DATA"}"#, "windows-path", UNREADABLE],
    ["windows/device", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"C:\\work\\COM1.txt"}"#, "windows-path", UNREADABLE],
    ["windows/kelvin-sign", WINDOWS, r#"{"prefix":"C:\\work\\"}"#, r#"{"x":"C:\\wor\u212a\\a"}"#, "windows-path", OUTSIDE],
    ["malformed/local-form", "SEP-3246 §3.2", r#"{"optional":{"eq":1}}"#, r#"{"x":1}"#, "", "bounds.unknown-operator"],
    ["malformed/in-takes-an-array", "SEP-3246 §3.2", r#"{"in":"a"}"#, r#"{"x":"a"}"#, "", "bounds.malformed"],
    ["malformed/duplicate-operator", "A chain with a duplicate key is malformed.", r#"{"eq":1,"eq":1}"#, r#"{"x":1}"#, "", "bounds.invalid-json"],
];

pub(super) fn basis(text: &str) -> Basis {
    if text.starts_with("SEP-") { Basis::spec(text) } else { Basis::ruling(text) }
}

fn cases() -> Result<Vec<Case>> {
    let mut cases = LABELLED.lines().map(labelled).collect::<Result<Vec<_>>>()?;
    for [id, why, constraint, arguments, setting, code] in FURTHER {
        let bound = format!(r#"[{{"tool":"t","args":{{"x":{constraint}}}}}]"#);
        let provenance = format!(r#"{{"v":1,"chain":[{{"component":"hop0","bound":{bound}}}]}}"#);
        let input = json!({"provenance": provenance, "tool": "t", "arguments": arguments});
        let expected = json!({"admit": code.is_empty()});
        let case = Case::new(*id, basis(why), with_setting(input, setting), expected);
        cases.push(if code.is_empty() { case } else { case.code(code) });
    }
    Ok(cases)
}

fn labelled(line: &str) -> Result<Case> {
    let document = Document::parse(line.as_bytes())?;
    let member = |name| document.root().get(name).context(name);
    let id = member("id")?.as_str().context("id")?;
    let (_, why) = BASES.iter().find(|(start, _)| id.starts_with(start)).context("no basis")?;
    let mut input = json!({
        "provenance": member("provenance")?.raw(),
        "tool": member("tool")?.as_str(),
        "arguments": member("arguments")?.raw(),
    });
    if let (Some(members), Ok(kinds)) = (input.as_object_mut(), member("kinds")) {
        members.insert("kinds".to_owned(), kinds.to_value()?);
    }
    let admit = member("admit").ok().and_then(Node::as_bool).context("admit")?;
    Ok(Case::new(id, basis(why), input, json!({"admit": admit})))
}
