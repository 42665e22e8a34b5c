//! What a decision costs, on SEP-3246's Appendix A and as chains grow.
#![allow(missing_docs, clippy::unwrap_used, reason = "a benchmark")]

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use serde_json::{Value, json};
use toolbound_jcs::Document;
use toolbound_provenance_lattice::{Call, Chain, Conferral, Kinds, Limits, LocalBound};

const ARGUMENTS: &[u8] = br#"{"repo":"acme/app","title":"Fix login"}"#;

fn narrow() -> Value {
    json!({"tool": "create_issue", "args": {"repo": {"eq": "acme/app"}}})
}

fn provenance(bounds: impl IntoIterator<Item = Value>) -> String {
    let hops: Value =
        bounds.into_iter().map(|bound| json!({"component": "agent", "bound": bound})).collect();
    json!({"v": 1, "chain": hops}).to_string()
}

/// Includes making the `Call`, so no reading is carried from one iteration to the next.
fn decide(bencher: &mut criterion::Bencher<'_>, provenance: &str, tool: &str, arguments: &[u8]) {
    let chain = Chain::parse(provenance.as_bytes(), &Limits::default()).unwrap();
    let (document, kinds) = (Document::parse(arguments).unwrap(), Kinds::new());
    bencher.iter(|| {
        let call = Call::from_node(black_box(tool), Some(black_box(document.root())), &kinds);
        assert!(black_box(&chain).admit(&call).is_ok());
    });
}

fn appendix_a(criterion: &mut Criterion) {
    let host = json!([
        {"tool": "create_issue", "args": {"repo": {"in": ["acme/app", "acme/docs"]}}},
        {"tool": "read_file", "args": {"path": {"prefix": "/srv/acme/"}}},
    ]);
    let wire = provenance([host.clone(), json!([narrow()]), json!([narrow()])]);
    let (kinds, limits) = (Kinds::new(), Limits::default());
    let mut group = criterion.benchmark_group("appendix-a");
    group.bench_function("compiled", |bencher| decide(bencher, &wire, "create_issue", ARGUMENTS));
    group.bench_function("from-wire", |bencher| {
        bencher.iter(|| {
            let chain = Chain::parse(black_box(wire.as_bytes()), &limits).unwrap();
            let document = Document::parse(black_box(ARGUMENTS)).unwrap();
            assert!(
                chain
                    .admit(&Call::from_node("create_issue", Some(document.root()), &kinds))
                    .is_ok()
            );
        });
    });
    let chain = Chain::parse(wire.as_bytes(), &limits).unwrap();
    let policy = LocalBound::from_value(&host, &kinds, &limits).unwrap();
    group.bench_function("conferral", |bencher| {
        bencher.iter(|| Conferral::new(&policy, Some(black_box(&chain)), &limits));
    });
}

fn readings(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("readings");
    for (name, constraint, value) in [
        ("plain-path", json!({"prefix": "/srv/acme/"}), "/srv/acme/src/main.rs"),
        ("encoded-path", json!({"prefix": "/srv/acme/"}), "/srv/acme/a%20b/../main.rs"),
        ("glob", json!({"glob": "/srv/*/src/**.rs"}), "/srv/acme/src/main.rs"),
        ("url", json!({"prefix": "https://a.example/"}), "https://a.example/x?q=1"),
    ] {
        let wire = provenance([json!([{"tool": "t", "args": {"x": constraint}}])]);
        let arguments = json!({"x": value}).to_string();
        group.bench_function(name, |bencher| decide(bencher, &wire, "t", arguments.as_bytes()));
    }
}

fn growth(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("growth");
    let mut run = |name: &str, size: usize, wire: String| {
        group.bench_function(BenchmarkId::new(name, size), |bencher| {
            decide(bencher, &wire, "create_issue", ARGUMENTS);
        });
    };
    for hops in [1, 8, 64] {
        run("hops", hops, provenance(vec![json!([narrow()]); hops]));
    }
    for rules in [1, 64, 4096] {
        let other_tool = |n| json!({"tool": format!("tool{n}")});
        let other_repo =
            |n| json!({"tool": "create_issue", "args": {"repo": {"eq": format!("acme/{n}")}}});
        run(
            "other-tools",
            rules,
            provenance([(1..rules).map(other_tool).chain([narrow()]).collect()]),
        );
        run(
            "same-tool",
            rules,
            provenance([(1..rules).map(other_repo).chain([narrow()]).collect()]),
        );
    }
}

criterion_group!(benches, appendix_a, readings, growth);
criterion_main!(benches);
