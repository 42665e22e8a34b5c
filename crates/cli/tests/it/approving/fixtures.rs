use serde_json::Value;

use super::approved;

const CATALOGUES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures/catalogues");

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

#[test]
#[ignore = "needs the shared fixtures"]
fn every_line_of_every_real_tool_is_shown_before_approval() {
    let mut count = 0;
    for file in std::fs::read_dir(CATALOGUES).unwrap() {
        let catalogue: Value =
            serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let home = approved(&serde_json::json!({ "tools": [] }), "");
        home.declare(&catalogue);
        let shown = home.run(&["approve", "s", "--yes"]).exits(0).stdout.replace('⇥', "\t");
        for line in strings(&catalogue["tools"]).into_iter().flat_map(str::lines) {
            assert!(shown.contains(line.trim()), "{}: {line:?}", catalogue["server"]);
        }
        home.run(&["check"]).exits(0);
        count += 1;
    }
    assert!(count > 10);
}
