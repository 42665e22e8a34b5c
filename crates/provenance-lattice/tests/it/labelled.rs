//! The labelled cases in `tests/data`.

use toolbound_jcs::{Document, Node};
use toolbound_provenance_lattice::{ArgumentKind, Call, Chain, Kinds, Limits};

#[test]
fn every_case_holds_hop_by_hop_and_under_the_meet() {
    let limits = Limits::default();
    let lines: Vec<&str> = include_str!("../data/provenance.jsonl").lines().collect();
    assert_eq!(lines.len(), 129);
    for line in lines {
        let document = Document::parse(line.as_bytes()).unwrap();
        let case = document.root();
        let tool = case.get("tool").and_then(Node::as_str).unwrap();
        let mut kinds = Kinds::new();
        for (argument, kind) in case.get("kinds").into_iter().flat_map(Node::members) {
            kinds.declare(
                &tool,
                &argument,
                kind.as_str().unwrap().parse::<ArgumentKind>().unwrap(),
            );
        }
        let call = Call::from_node(&tool, case.get("arguments"), &kinds);
        let expected = case.get("admit").and_then(Node::as_bool).unwrap();
        match Chain::from_node(case.get("provenance").unwrap(), &limits) {
            Ok(chain) => {
                assert_eq!(chain.admit(&call).is_ok(), expected, "{line}");
                let meet = chain.effective_bound(&limits).unwrap();
                assert_eq!(meet.admit(&call).is_ok(), expected, "{line} as {}", meet.to_json());
            }
            Err(error) => assert!(!expected, "{line}: {error}"),
        }
    }
}
