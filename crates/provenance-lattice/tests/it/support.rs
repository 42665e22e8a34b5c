//! Shorthand for building bounds and asking about calls.

use serde_json::{Value, json};
use toolbound_jcs::Document;
use toolbound_provenance_lattice::{
    ArgumentKind, Bound, Call, Chain, Kinds, Limits, LocalBound, Refusal,
};

pub(crate) const KINDS: [Option<ArgumentKind>; 4] =
    [None, Some(ArgumentKind::Text), Some(ArgumentKind::Path), Some(ArgumentKind::Uri)];

/// The arguments `x` and `y` of the tool `t`, both of one kind.
pub(crate) fn kinds(kind: Option<ArgumentKind>, fold: bool) -> Kinds {
    let mut kinds = Kinds::new();
    if let Some(kind) = kind {
        kinds.declare("t", "x", kind).declare("t", "y", kind);
    }
    kinds.set_case_folding(fold);
    kinds
}

/// The same, for a server on Windows.
pub(crate) fn on_windows(kind: Option<ArgumentKind>, fold: bool) -> Kinds {
    let mut kinds = kinds(kind, fold);
    kinds.set_windows(true);
    kinds
}

pub(crate) fn every_setting() -> Vec<Kinds> {
    let usual = [false, true].into_iter().flat_map(|fold| KINDS.map(|kind| kinds(kind, fold)));
    let local = [None, Some(ArgumentKind::Path)].map(|kind| on_windows(kind, false));
    usual.chain(local).chain([kinds(Some(ArgumentKind::WindowsPath), false)]).collect()
}

/// Rules for `t`, each with one constraint on `x`.
pub(crate) fn on_x(constraints: impl IntoIterator<Item = Value>) -> Value {
    constraints
        .into_iter()
        .map(|constraint| json!({"tool": "t", "args": {"x": constraint}}))
        .collect()
}

pub(crate) fn bound(rules: &Value) -> Bound {
    Bound::from_value(rules, &Limits::default()).unwrap()
}

pub(crate) fn policy(rules: &Value) -> LocalBound {
    LocalBound::from_value(rules, &Kinds::new(), &Limits::default()).unwrap()
}

pub(crate) fn provenance(bounds: &[Value]) -> Value {
    let hop = |(at, bound)| json!({"component": format!("hop{at}"), "bound": bound});
    json!({"v": 1, "chain": bounds.iter().enumerate().map(hop).collect::<Value>()})
}

pub(crate) fn chain(bounds: &[Value]) -> Chain {
    Chain::from_value(&provenance(bounds), &Limits::default()).unwrap()
}

/// Decides a call to `t` from both of its forms, which must agree.
pub(crate) fn decide(policy: &LocalBound, arguments: &Value, kinds: &Kinds) -> Result<(), Refusal> {
    let text = arguments.to_string();
    let document = Document::parse(text.as_bytes()).unwrap();
    let from_node =
        policy.admit(None, &Call::from_node("t", Some(document.root()), kinds)).map(drop);
    assert_eq!(
        from_node,
        policy.admit(None, &Call::from_value("t", Some(arguments), kinds)).map(drop)
    );
    from_node
}
