//! Sealed calls through the JSON libraries of Node and Python, as a relay would pass them.

use std::process::Command;

use toolbound_jcs::Document;
use toolbound_seals::Sealer;

use crate::common::*;

const NODE: [&str; 3] = ["node", "-p", "JSON.stringify(JSON.parse(process.argv[1]))"];
const PYTHON: [&str; 3] =
    ["python3", "-c", "import json, sys; print(json.dumps(json.loads(sys.argv[1])))"];

fn relayed([program, flag, script]: [&str; 3], arguments: &str) -> &'static str {
    let sealer = Sealer::from_delegation(&workers()).unwrap();
    let sent = Request::seal(&sealer, &hop("wörker", "/srv/acme/"), arguments, 0, 0);
    let text = format!("[{},{},{arguments}]", sent.provenance, sent.seals);
    let output = Command::new(program).args([flag, script, &text]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let document = Document::parse(&output.stdout).unwrap();
    let parts: Vec<_> = document.root().items().map(|part| part.raw().to_owned()).collect();
    let [provenance, seals, arguments] = parts.try_into().unwrap();
    Request { provenance, seals, arguments, ..sent }.verdict()
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn ordinary_values_survive_both() {
    let arguments =
        r#"{"b":[5.0,1E2,-0.0,0.1,1e-7,2.50e30,9007199254740991],"2":"é\/😀\u2028","1":{}}"#;
    assert_eq!([NODE, PYTHON].map(|relay| relayed(relay, arguments)), ["ok"; 2]);
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_relay_that_rounds_an_integer_is_caught() {
    let arguments = r#"{"id":9007199254740993}"#;
    assert_eq!([NODE, PYTHON].map(|relay| relayed(relay, arguments)), ["seals.edited", "ok"]);
}
