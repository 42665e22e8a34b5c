use std::fs;

use serde_json::Value;

use super::decide;
use crate::support::Home;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures");

#[test]
#[ignore = "needs the shared fixtures"]
fn every_provenance_case_holds() {
    let cases = fs::read_to_string(format!("{FIXTURES}/provenance.jsonl")).unwrap();
    let verdicts = decide(cases.as_bytes());
    assert!(!verdicts.is_empty() && verdicts.len() == cases.lines().count());
    for (line, verdict) in cases.lines().zip(verdicts) {
        let case: Value = serde_json::from_str(line).unwrap();
        assert_eq!(verdict["admit"], case["admit"], "{}: {verdict}", case["id"]);
    }
}

#[test]
#[ignore = "needs the shared fixtures"]
fn every_canonical_form_holds() {
    let inputs: Vec<_> = fs::read_dir(format!("{FIXTURES}/jcs/input")).unwrap().flatten().collect();
    assert!(!inputs.is_empty());
    for input in inputs {
        let output = format!("{FIXTURES}/jcs/output/{}", input.file_name().display());
        let ran = Home::new().run(&["jcs", input.path().to_str().unwrap()]).exits(0);
        assert_eq!(ran.stdout, fs::read_to_string(output).unwrap());
    }
}
