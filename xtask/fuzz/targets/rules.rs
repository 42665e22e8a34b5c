//! Written rules: narrowing, the hop that covers them, `not`, `range`, `from` and Windows paths.
//!
//! Fields: a letter for the reading, two arrays of rules, a tool, its arguments, its schema and a result.
#![no_main]

use std::collections::BTreeSet;
use std::iter::empty;
use std::sync::LazyLock;

use serde_json::{Value, json};
use toolbound_fuzz::{fields, reached, text, verdict};
use toolbound_jcs::{Document, JsonKind, Node, quote};
use toolbound_provenance_lattice::{
    ArgumentKind, Bound, Call, Conferral, Kinds, Limits, LocalBound, Source, Subset,
};

static LIMITS: LazyLock<Limits> = LazyLock::new(|| {
    let mut limits = Limits::default();
    (limits.meet_steps, limits.subset_steps, limits.conferral_steps) = (1 << 14, 1 << 15, 1 << 13);
    limits
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [reading, first, second, tool, arguments, schema, result] = fields(input);
    let Ok(arguments) = Document::parse(arguments) else { return };
    let (tool, arguments) = (text(tool), arguments.root());
    let mut kinds = kinds(reading, tool, arguments);
    if let Ok(schema) = serde_json::from_slice(schema) {
        kinds.fill_from_schema(tool, &schema);
    }
    let call = Call::from_node(tool, Some(arguments), &kinds);
    arguments.get("x").and_then(Node::as_str).inspect(|path| windows(path));

    let Ok(a) = LocalBound::parse(first, &kinds, &LIMITS) else { return };
    on_the_wire(&a, &call);
    settled(&a, &kinds, &call);
    constraints(first, tool, arguments, &kinds);
    if let Ok(b) = LocalBound::parse(second, &kinds, &LIMITS) {
        narrowing(&a, &b, &kinds, &call);
    }
    if let Ok(result) = Document::parse(result) {
        a.sources().take(2).for_each(|source| origins(source, arguments, result.root()));
        if let Some(content) = result.root().get("structuredContent") {
            paths(content, "$", result.root(), &mut 8);
        }
    }
});

/// From `a` on: each kind for every argument, then with case folded, then all that on Windows.
fn kinds(reading: &[u8], tool: &str, arguments: Node<'_>) -> Kinds {
    use ArgumentKind::{Path, Text, Uri, WindowsPath};
    let index = usize::from(reading.first().map_or(0, |letter| letter.wrapping_sub(b'a')));
    let mut kinds = Kinds::new();
    if let Some(kind) = [None, Some(Text), Some(Path), Some(Uri), Some(WindowsPath)][index % 5] {
        for (name, _) in arguments.members() {
            kinds.declare(tool, &name, kind);
        }
    }
    kinds.set_case_folding(index / 5 % 2 == 1).set_windows(index / 10 % 2 == 1);
    kinds
}

/// Whether the call would be admitted once its terms were met.
fn admits(rules: &LocalBound, call: &Call<'_>) -> Option<bool> {
    verdict(rules.assess(None, empty(), call))
}

/// A bound as the next guard gets it.
fn sent(json: &str) -> Bound {
    Bound::parse(json.as_bytes(), &LIMITS).expect(json)
}

fn on_the_wire(rules: &LocalBound, call: &Call<'_>) {
    let cover = rules.cover().to_json();
    let by_cover = verdict(sent(&cover).admit(call));
    if let Ok(admitted) = rules.assess(None, empty(), call) {
        reached!("a call that the rules admit");
        assert_ne!(by_cover, Some(false), "{cover} does not cover its rules");
        let conferral = Conferral::new(rules, None, &LIMITS);
        let hop = conferral.bound_for_provisional(&admitted);
        assert_ne!(verdict(sent(&hop).admit(call)), Some(false), "the hop {hop} refuses its call");
        if !admitted.demands().is_empty() {
            reached!("a call with terms");
            assert!(rules.admit(None, call).is_err(), "terms are never passed over");
        }
    }
    let by_part = verdict(sent(&rules.wire_part().to_json()).admit(call));
    if by_part == Some(true) || rules.is_wire() && by_cover == Some(true) {
        reached!("a call that the wire's part admits");
        assert_ne!(verdict(rules.admit(None, call)), Some(false), "the wire says more");
    }
}

/// What a delegation carries means what was written.
fn settled(rules: &LocalBound, kinds: &Kinds, call: &Call<'_>) {
    let Ok(json) = rules.settled(kinds) else { return };
    let carried = match LocalBound::parse_settled(json.as_bytes(), &LIMITS) {
        Ok(carried) => carried,
        // A group means nothing to another guard.
        Err(error) => return assert!(json.contains("\"callers."), "{json}: {error}"),
    };
    if let (Some(before), Some(after)) = (admits(rules, call), admits(&carried, call)) {
        reached!("settled rules");
        assert_eq!(before, after, "{json}");
    }
    let terms = |rules: &LocalBound| {
        let terms = rules.rules().map(|it| (it.max_calls(), it.per(), it.approvers().to_vec()));
        (Vec::from_iter(terms), Vec::from_iter(rules.sources().cloned()))
    };
    assert_eq!(terms(&carried), terms(rules), "{json}");
}

fn narrowing(a: &LocalBound, b: &LocalBound, kinds: &Kinds, call: &Call<'_>) {
    let (in_a, in_b) = (admits(a, call), admits(b, call));
    match a.subset(b, kinds, &LIMITS) {
        Subset::Yes if in_a == Some(true) => {
            reached!("a call inside a proved narrowing");
            assert_ne!(in_b, Some(false), "a call refutes the proof");
            assert!(
                a.admit(None, call).is_err() || verdict(b.admit(None, call)) != Some(false),
                "the narrower rules dropped a term"
            );
        }
        Subset::No(witness) => {
            reached!("a witness");
            let arguments = Document::parse(witness.arguments().as_bytes()).expect("a witness");
            let call = Call::from_node(witness.tool(), Some(arguments.root()), kinds);
            let separates = admits(a, &call) == Some(true) && admits(b, &call) != Some(true);
            assert!(separates, "{}", witness.to_json());
        }
        _ => {}
    }
    if let (Ok(admitted), Some(true)) = (a.assess(None, empty(), call), in_b) {
        assert!(a.check_overlaps(b, &LIMITS).is_ok(), "both admit this call");
        let conferral = Conferral::within(a, Some(b), None, &LIMITS);
        sent(&conferral.bound_for_provisional(&admitted));
    }
    if let Some(rule) = a.admit(None, call).ok().and_then(|admitted| admitted.rule()) {
        let dead = a.dead_rules(kinds, &LIMITS);
        assert!(!dead.iter().any(|it| it.rule() == rule && it.admits_nothing()));
    }
}

/// Each constraint alone, against its own negation and against plain arithmetic.
fn constraints(rules: &[u8], tool: &str, arguments: Node<'_>, kinds: &Kinds) {
    let Ok(rules) = Document::parse(rules) else { return };
    let call = Call::from_node(tool, Some(arguments), kinds);
    let all = rules.root().items().filter_map(|rule| rule.get("args")).flat_map(Node::members);
    for (name, constraint) in all.take(4) {
        let holds = |constraint: &str| {
            let (tool, name) = (quote(tool), quote(&name));
            let rule =
                format!(r#"[{{"tool":{tool},"args":{{{name}:{constraint}}},"others":"any"}}]"#);
            let rule = LocalBound::parse(rule.as_bytes(), kinds, &LIMITS).ok()?;
            verdict(rule.admit(None, &call))
        };
        if holds(constraint.raw()) != Some(true) {
            continue;
        }
        if let Some(negated) = holds(&format!(r#"{{"not":{}}}"#, constraint.raw())) {
            reached!("a constraint and its negation");
            assert!(!negated, "{} holds, and so does its negation", constraint.raw());
        }
        if let Some(range) = constraint.get("range") {
            reached!("a number in a range");
            let number = |node: Node<'_>| node.raw().parse::<f64>().expect("a number");
            let value = number(arguments.get(&name).expect("an argument"));
            assert!(range.get("min").is_none_or(|min| number(min) <= value));
            assert!(range.get("max").is_none_or(|max| value <= number(max)));
        }
    }
}

/// Two fixed rules, restated by the way that Win32 tidies a path.
fn windows(path: &str) {
    static RULES: LazyLock<(Kinds, LocalBound)> = LazyLock::new(|| {
        let mut kinds = Kinds::new();
        kinds.declare("t", "x", ArgumentKind::WindowsPath);
        let x = json!({ "and": [{ "prefix": r"C:\work" }, { "not": { "glob": "**/.env" } }] });
        let rules = json!([{ "tool": "t", "args": { "x": x } }]);
        let rules = LocalBound::from_value(&rules, &kinds, &LIMITS).unwrap();
        (kinds, rules)
    });
    let arguments = json!({ "x": path });
    if RULES.1.admit(None, &Call::from_value("t", Some(&arguments), &RULES.0)).is_err() {
        return;
    }
    reached!("a Windows path inside its folder");
    let lower = path.strip_prefix(r"\\?\").unwrap_or(path).to_ascii_lowercase();
    let (drive, rest) = lower.split_once(['/', '\\']).expect(path);
    let mut names = Vec::new();
    for name in rest.split(['/', '\\']).filter(|name| !matches!(*name, "" | ".")) {
        match name {
            ".." => drop(names.pop()),
            _ => names.push(name.split(':').next().unwrap().trim_end_matches(['.', ' '])),
        }
    }
    assert!(drive == "c:" && names.first() == Some(&"work"), "{path} leaves its folder");
    assert_ne!(names.last(), Some(&".env"), "{path}");
}

fn origins(source: &Source, arguments: Node<'_>, result: Node<'_>) {
    let all = source.digests(None, result);
    if !all.is_empty() {
        reached!("a value at a source's path");
        assert!(result.get("isError").and_then(Node::as_bool) != Some(true));
    }
    assert!(source.digests(Some(arguments), result).is_subset(&all), "an echo adds nothing");
}

/// The path that spells out a value's place selects that value and no other.
fn paths(node: Node<'_>, path: &str, result: Node<'_>, left: &mut usize) {
    if *left == 0 || result.get("isError").is_some() {
        return;
    }
    for (key, child) in node.members() {
        paths(child, &format!("{path}[{}]", Value::from(&*key)), result, left);
    }
    for (index, child) in node.items().enumerate() {
        paths(child, &format!("{path}[{index}]"), result, left);
    }
    if !matches!(node.kind(), JsonKind::String | JsonKind::Number) {
        return;
    }
    *left -= 1;
    let rules =
        json!([{ "tool": "t", "args": { "x": { "from": { "tool": "s", "path": path } } } }]);
    let rules = match LocalBound::parse_settled(rules.to_string().as_bytes(), &LIMITS) {
        Ok(rules) => rules,
        Err(error) => return assert!(path.len() > 3 * 32, "{path}: {error}"),
    };
    let (arguments, kinds) = (format!(r#"{{"x":{}}}"#, node.raw()), Kinds::new());
    let arguments = Document::parse(arguments.as_bytes()).unwrap();
    let call = Call::from_node("t", Some(arguments.root()), &kinds);
    let Ok(admitted) = rules.assess(None, empty(), &call) else { return };
    reached!("a path to one value");
    let origin = &admitted.demands()[0].options()[0].origins()[0];
    assert_eq!(origin.source().digests(None, result), BTreeSet::from([origin.value()]), "{path}");
    assert!(origin.source().digests(Some(arguments.root()), result).is_empty(), "an echo counts");
}
