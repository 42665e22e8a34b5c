use serde_json::Value;

use super::{Publisher, signing_with};
use crate::support::Home;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/fixtures");

#[test]
#[ignore = "needs the shared fixtures"]
fn verify_gives_every_cases_verdict() {
    let cases = std::fs::read_to_string(format!("{FIXTURES}/signed/cases.jsonl")).unwrap();
    assert!(cases.lines().count() >= 32);
    let home = Home::new();
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let text = |member: &str| case[member].as_str().unwrap();
        let mut command = home.command(&["verify", text("bundle"), "--json"]);
        command.args([
            "--jwks",
            "publisher.jwks.json",
            "--server",
            text("server"),
            "--at",
            text("at"),
        ]);
        if let Some(attestation) = case["attestation"].as_str() {
            command.args(["--attestation", attestation, "--verifier-jwks", "verifier.jwks.json"]);
        }
        command.current_dir(format!("{FIXTURES}/signed"));
        let ran = crate::support::finish(command, b"");
        assert_eq!(ran.code, i32::from(case["valid"] == false), "{line}: {ran:?}");
        assert_eq!(ran.json()["valid"], case["valid"]);
    }
}

#[test]
#[ignore = "needs the shared fixtures"]
fn every_catalogue_signs_and_verifies() {
    let files: Vec<_> = std::fs::read_dir(format!("{FIXTURES}/catalogues")).unwrap().collect();
    assert!(files.len() >= 16);
    for file in files {
        let publisher = Publisher::new();
        publisher.home.write("catalogue.json", std::fs::read(file.unwrap().path()).unwrap());
        std::fs::remove_file(publisher.home.path("labels.toml")).unwrap();
        publisher.run("sign --listing catalogue.json --draft-labels labels.toml").exits(0);
        publisher
            .run(&format!("sign --listing catalogue.json {} -o a.json", signing_with("a.key")))
            .exits(0);
        assert_eq!(publisher.sign("a.key", "b.json").exits(0).stderr, "");
        for bundle in ["a.json", "b.json"] {
            assert_eq!(publisher.verify(bundle, "a.key.pub")["valid"], true);
            let count = |file| publisher.json(file)["tools"].as_array().unwrap().len();
            assert_eq!(count(bundle), count("catalogue.json"));
        }
    }
}
