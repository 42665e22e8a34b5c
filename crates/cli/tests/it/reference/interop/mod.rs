//! The schema before another's validator, and the completions in a real shell.

mod commands;

use serde_json::json;

use crate::support::{Home, finish, installed};

/// Prints each config's first fault, or null.
const VALIDATE: &str = "
import json, sys, tomllib
from jsonschema import Draft7Validator
schema, configs = json.load(sys.stdin)
Draft7Validator.check_schema(schema)
faults = (Draft7Validator(schema).iter_errors(tomllib.loads(text)) for text in configs)
json.dump([next((fault.message for fault in each), None) for each in faults], sys.stdout)
";

#[test]
#[ignore = "run by cargo xtask interop"]
fn a_validator_accepts_the_docs_and_refuses_slips() {
    let home = Home::new();
    let schema = home.run(&["schema"]).exits(0).json();
    let validate = |configs: Vec<String>| {
        let mut python = home.program(installed("py1/bin/python"));
        python.args(["-c", VALIDATE]);
        finish(python, json!([schema, configs]).to_string().as_bytes()).exits(0).json()
    };
    let (places, configs): (Vec<_>, Vec<_>) = super::examples().into_iter().unzip();
    for (place, fault) in places.iter().zip(validate(configs).as_array().unwrap()) {
        assert!(fault.is_null(), "{place}: {fault}");
    }
    let slips = [
        "mode = 'watch'",
        "servers.s.alow = []",
        "servers.s.allow = [{ tool = 't', args.a = { each = { prefx = '/' } } }]",
        "servers.s.allow = [{ tool = 't', args.a = { eq = 1, glob = '*' } }]",
        "servers.s.sandbox.subprocess = 'no'",
    ];
    let faults = validate(slips.map(|slip| format!("absent_provenance = 'reject'\n{slip}")).into());
    assert!((0..slips.len()).all(|index| faults[index].is_string()), "{faults}");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn bash_completes_commands_and_flags() {
    let home = Home::new();
    home.write("script", home.run(&["completions", "bash"]).exits(0).stdout);
    for (line, offer) in [("toolbound unw", "unwrap"), ("toolbound wrap --por", "--portable")] {
        let mut bash = home.program("bash");
        let complete = r#". ./script; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _toolbound toolbound "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD-1]}"
            echo "${COMPREPLY[@]}""#;
        bash.args(["-c", complete, "bash", line]);
        assert_eq!(finish(bash, b"").exits(0).stdout.trim(), offer);
    }
}
