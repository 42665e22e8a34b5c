//! Keys, the publisher document, labels, bundles, attestations and delegations.

use serde_json::{Value, json};
use toolbound_deployment::keys::{read_private_key, read_public_key, read_trusted_keys};

use super::writing::{SIGN, VERIFY};
use super::{ID, PUBLISHER, VERIFIER, install, key, releases, run, serve_state, thumbprint};
use crate::support::{BINARY, Host};

#[test]
fn keys_keep_their_secrets_and_their_names() {
    for release in releases() {
        for (name, pin) in [
            ("old", "UDDReOZl1ipXAfp9wYsm13sDBMK5og--QWdBjzuf6o4"),
            ("publisher", "_dW8A-GLXVqbPP-vIvMJwYatEeWuGKu-mPxI1ZmIkTs"),
        ] {
            let private = read_private_key(&release.0.join(format!("{name}.key"))).unwrap();
            assert_eq!(private.to_jwk().as_bytes(), key(name).to_jwk().as_bytes());
            assert_eq!(private.public().thumbprint().to_string(), pin);
        }
        assert_eq!(&read_public_key(&release.0.join("old.key.pub")).unwrap(), key("old").public());
    }
}

#[test]
fn a_publisher_document_keeps_everything_through_an_edit() {
    for release in releases() {
        let home = release.home();
        let document = read_trusted_keys(&home.path("mcp-publisher.json")).unwrap();
        assert_eq!(document.publisher.as_deref(), Some(PUBLISHER));
        assert_eq!(document.history.endorsements()[0].successor(), key("publisher").public());

        let edited = run(&home, "publisher add --key verifier.key.pub --json").exits(0).json();
        assert_eq!(edited["keys"], json!(["old", "publisher", "verifier"].map(thumbprint)));
        assert_eq!(edited["revoked"], json!([thumbprint("leaked")]));
        let (before, after) = (release.json("mcp-publisher.json"), home.read("mcp-publisher.json"));
        for member in ["name", "homepage", "contact", "endorsements", "revocations"] {
            assert!(!before[member].is_null());
            assert_eq!(after.parse::<Value>().unwrap()[member], before[member]);
        }
    }
}

#[test]
fn a_bundle_and_its_attestation_verify_under_the_key_that_was_rotated_away() {
    for release in releases() {
        let manifest = &release.json("bundle.json")["manifest"];
        let at = release.json("attestation.json")["attestation"]["issuedAt"].clone();
        let line = format!("{VERIFY} --json --at {}", at.as_str().unwrap());
        let found = run(&release.home(), &line).exits(0).json();
        assert_eq!(found["key"], thumbprint("publisher"));
        assert_eq!((&found["declared"], &found["expires_at"]), (&json!(6), &manifest["expiresAt"]));
        let attestation = &found["attestation"];
        assert_eq!(attestation["verifier"], VERIFIER);
        assert_eq!(attestation["attested"], json!(["write_note"]));
        assert_eq!(attestation["unexercised"], json!(["read_note"]));
    }
}

#[test]
fn signing_again_with_the_same_labels_changes_no_declaration_or_version() {
    for release in releases() {
        let (home, before) = (release.home(), release.json("bundle.json"));
        run(&home, &format!("sign {SIGN} --listing bundle.json")).exits(0);
        let after: Value = home.read("bundle.json").parse().unwrap();
        assert_ne!(after["signature"], before["signature"]);
        for kind in ["tools", "prompts", "resources", "resourceTemplates", "instructions"] {
            assert_eq!(after[kind], before[kind]);
        }
        assert_eq!(after["tools"][1]["version"], "2");
        assert_eq!(after["tools"][1]["trust"]["capabilities"]["env"], json!(["NOTES_TOKEN"]));
    }
}

#[test]
fn serve_goes_on_from_the_versions_that_it_stored() {
    for release in releases() {
        let home = release.home();
        install(&home, "serve-state.json", &serve_state(&home));
        let tools = release.json("serve-state.json")["tools"].to_string();
        home.write(
            "catalogue.json",
            format!(r#"{{"tools":{}}}"#, tools.replace("Writes", "Saves")),
        );
        let line = format!("serve {SIGN} -- {BINARY} demo-server catalogue.json");
        let mut host = Host::start(home.command(&Vec::from_iter(line.split(' '))));
        host.initialize(&json!({}));
        let tools = &host.request("tools/list", json!({}))["result"]["tools"];
        assert_eq!([&tools[0]["version"], &tools[1]["version"]], ["1", "2"]);
    }
}

#[test]
fn delegations_keep_their_chains_and_only_the_workers_has_its_key() {
    let read = json!({ "tool": "read_note", "args": { "path": { "prefix": "/srv/" } } });
    for release in releases() {
        let home = release.home();
        let [planner, worker] = ["planner", "worker"]
            .map(|name| run(&home, &format!("delegate --show {name}.delegation --json")).json());
        assert_eq!((&planner["secret"], &worker["secret"]), (&json!(false), &json!(true)));
        assert_eq!(worker["holders"], json!(["root", "planner", "worker"].map(thumbprint)));
        assert_eq!((&worker["servers"], &worker["chain"][0]), (&json!([ID]), &planner["chain"][0]));
        assert_eq!(worker["chain"][1]["component"], "planner");
        assert_eq!(worker["chain"][1]["bound"], json!([read]));

        run(&home, "revoke --delegation planner.delegation").exits(0);
        assert_eq!(run(&home, "delegate --show worker.delegation --json").json()["revoked"], true);
    }
}
