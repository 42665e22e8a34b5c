//! Canonicalising a tool catalogue, beside serde_jcs.
#![allow(clippy::unwrap_used, missing_docs, reason = "a benchmark fails by panicking")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use serde_json::{Value, json};
use toolbound_jcs::{Parser, canonicalize};

fn catalogue() -> Value {
    let tool = |n| {
        json!({
            "name": format!("tool_{n}"),
            "description": "Reads one record.\nThe \"id\" names it, and the reply holds its fields.",
            "inputSchema": {
                "type": "object",
                "properties": {
                    "id": { "type": "string", "format": "uuid" },
                    "limit": { "type": "integer", "maximum": 100, "default": 12.5 },
                },
                "required": ["id"],
            },
        })
    };
    (0..250).map(tool).collect()
}

fn canonical(criterion: &mut Criterion) {
    let value = catalogue();
    let json = serde_json::to_vec(&value).unwrap();
    let mut group = criterion.benchmark_group("catalogue");
    group.throughput(Throughput::Bytes(json.len() as u64));
    group
        .bench_function("outline", |b| b.iter(|| Parser::new().outline(black_box(&json)).unwrap()));
    group.bench_function("canonicalize", |b| b.iter(|| canonicalize(black_box(&json)).unwrap()));
    group.bench_function("serde_jcs", |b| b.iter(|| serde_jcs::to_vec(black_box(&value)).unwrap()));
    group.finish();
}

criterion_group!(benches, canonical);
criterion_main!(benches);
