use serde_json::{Value, json};

use super::{SIGNED, Stage, reader_and_writer};
use crate::support::Ran;

const VERIFIER: &str = "https://verifier.example/v.json";

fn attest(stage: &Stage, key: &str, calls: &[(&str, &[&str])]) -> Ran {
    if !stage.path(key).exists() {
        stage.run(&["keygen", key]).exits(0);
    }
    stage.script(calls);
    stage.run(&[
        "attest",
        "s",
        "--calls",
        "calls.jsonl",
        "--key",
        key,
        "--verifier",
        VERIFIER,
        "--json",
    ])
}

/// The tools that a guard exposes when it requires an attestation, and has `attestation.json`.
fn at_the_guard(stage: &Stage) -> Vec<String> {
    let required = "require_attestation = true\nattestations = ['attestation.json']";
    stage.configure(&format!(
        "{SIGNED}\n{required}\n[verifiers.'{VERIFIER}']\njwks = 'verifier.pub'"
    ));
    stage.run(&["approve", "s", "--yes"]);
    let tools = stage.host().tools();
    stage.configure(SIGNED);
    tools
}

fn verdicts(ran: &Ran) -> [Value; 2] {
    ["reader", "writer"].map(|tool| ran.json()["tools"][tool]["verdict"].clone())
}

const READS: (&str, &[&str]) = ("reader", &["read", "@/in/file"]);
const WRITES: (&str, &[&str]) = ("writer", &["write", "@/out/new"]);

#[test]
fn a_guard_that_requires_it_exposes_only_what_a_trusted_verifier_exercised() {
    let stage = reader_and_writer();
    stage.configure(SIGNED);
    let failing = ("writer", &["read", "@/in/missing"][..]);
    for calls in [&[READS][..], &[READS, failing]] {
        let ran = attest(&stage, "verifier", calls).exits(0);
        assert_eq!(verdicts(&ran), ["conformant", "unexercised"]);
        let signed: Value = serde_json::from_str(&stage.read("attestation.json")).unwrap();
        assert_eq!(signed["attestation"]["unexercised"], json!(["writer"]));
        assert_eq!(at_the_guard(&stage), ["reader"]);
    }

    attest(&stage, "stranger", &[READS, WRITES]).exits(0);
    assert_eq!(at_the_guard(&stage), ["reader"]);
    let ran = attest(&stage, "verifier", &[READS, WRITES]).exits(0);
    assert_eq!(verdicts(&ran), ["conformant", "conformant"]);
    assert_eq!(at_the_guard(&stage), ["reader", "writer"]);
}

#[test]
fn a_tool_that_uses_its_neighbours_grant_is_stopped_and_signed_as_nonconformant() {
    let stage = reader_and_writer();
    stage.configure(SIGNED);
    let ran =
        attest(&stage, "verifier", &[WRITES, ("reader", &["write", "@/out/stolen"])]).exits(1);
    assert_eq!(verdicts(&ran), ["nonconformant", "conformant"]);
    assert!(!stage.path("out/stolen").exists());
    assert!(stage.read("attestation.json").contains("out/stolen"));
    assert_eq!(stage.quarantined(), [""; 0]);
    // A trusted verifier's bad verdict is a failure of the whole server.
    assert_eq!(at_the_guard(&stage), [""; 0]);
}

#[test]
fn what_cannot_be_attested_is_an_error() {
    let stage = reader_and_writer();
    stage.configure(SIGNED);
    assert!(attest(&stage, "key", &[READS]).exits(2).stderr.contains("publisher"));
    assert!(attest(&stage, "verifier", &[("raeder", &[])]).exits(2).stderr.contains("`raeder`"));
    let blind = "max_sandbox_level = 'unconfined'\naccept_unenforced = ['filesystem', 'network', 'subprocess', 'env']";
    stage.configure(&format!("{SIGNED}\n{blind}"));
    assert!(attest(&stage, "verifier", &[READS]).exits(2).stderr.contains("cannot enforce"));
    assert!(!stage.path("attestation.json").exists());

    let unsigned = Stage::unsigned(&["reader"]);
    unsigned.configure("");
    assert!(attest(&unsigned, "verifier", &[READS]).exits(2).stderr.contains("unsigned"));
}
