//! What a server may send back.

use serde_json::{Value, json};

use super::*;
use crate::support::reason;

#[test]
fn results_are_refused_by_kind_and_size_only_when_the_operator_says() {
    let asks = |method| json!({ "resultType": "input_required", "inputRequests": { "q": { "method": method } } });
    let link = |uri| json!({ "content": [{ "type": "resource_link", "name": "r", "uri": uri }] });
    let cases = [
        (asks("sampling/createMessage"), "result.sampling"),
        (asks("elicitation/create"), "result.elicitation"),
        (asks("roots/list"), "result.roots"),
        (link("file:///approved"), "admitted"),
        (link("file:///new"), "result.withheld-link"),
        (
            json!({ "content": [{ "type": "resource", "resource": { "uri": "file:///new", "text": "" } }] }),
            "result.withheld-link",
        ),
        (json!({ "content": [{ "type": "text", "text": "x".repeat(2000) }] }), "result.too-large"),
    ];
    let resource = |uri| json!({ "name": uri, "uri": uri });
    let mut declared = json!({ "resources": [resource("file:///approved")] });
    declared["tools"] = Value::from_iter((0..cases.len()).map(|n| tool(&n.to_string(), "")));
    declared["results"] =
        Value::from_iter(cases.iter().enumerate().map(|(n, case)| (n.to_string(), case.0.clone())));
    let home = Home::serving(&declared, "");
    approve(&home, "toolbound.toml");
    declared["resources"].as_array_mut().unwrap().push(resource("file:///new"));
    home.declare(&declared);

    let mut lax = home.host();
    for (n, (result, _)) in cases.iter().enumerate() {
        assert_eq!(lax.call(&n.to_string(), json!({}))["result"], *result);
    }
    let kinds = r#"["sampling", "elicitation", "roots", "withheld-links"]"#;
    home.configure(ORIGINATE, &format!("results = {{ refuse = {kinds}, max_bytes = 1000 }}"));
    let mut strict = home.host();
    for (n, (_, code)) in cases.iter().enumerate() {
        assert_eq!(reason(&strict.call(&n.to_string(), json!({}))), *code);
    }
}
