//! The screens, for a server behind `serve`.

use serde_json::json;

use super::tools;
use crate::support::{BINARY, Home};

const PUBLISHER: &str = "https://publisher.example/p.json";

/// Signs the one tool, `fetch`, with a new key, and gives the key's thumbprint.
fn sign(home: &Home, key: &str, labels: &str) -> String {
    let made = home.run(&["keygen", key, "--json"]).exits(0).json();
    home.write("labels.toml", format!("[tools.fetch]\neffect = 'read-only'\n{labels}"));
    let identity = ["--key", key, "--server", "urn:example:s", "--publisher", PUBLISHER];
    let inputs = ["--labels", "labels.toml", "--listing", "catalogue.json"];
    home.run(&[&["sign"][..], &identity, &inputs].concat()).exits(0);
    made["thumbprint"].as_str().unwrap().to_owned()
}

fn serve(home: &Home, settings: &str) {
    let [bundle, catalogue] = ["bundle.json", "catalogue.json"].map(|name| home.path(name));
    let command =
        json!([BINARY, "serve", "--bundle", bundle, "--", BINARY, "demo-server", catalogue]);
    let readable = json!([BINARY, catalogue]);
    let config = format!(
        "absent_provenance = 'originate'
        [servers.s]
        id = 'urn:example:s'
        command = {command}
        accept_unenforced = ['network', 'filesystem', 'subprocess', 'env']
        sandbox = {{ network = ['example.com'], filesystem.read = {readable} }}
        {settings}"
    );
    home.write("toolbound.toml", config);
}

/// The grant that the built-in server needs, once its own block confines it.
fn reads_catalogue(home: &Home) -> String {
    format!("capabilities.filesystem.read = {}", json!([home.path("catalogue.json")]))
}

#[test]
fn the_signer_its_grants_and_a_new_key_are_shown() {
    let home = Home::serving(&tools(&[("fetch", "Fetches.")]), "");
    let labels = format!("capabilities.network = ['example.com:443']\n{}", reads_catalogue(&home));
    let first = sign(&home, "first", &labels);
    serve(&home, "");
    let shown = home.run(&["approve", "s", "--yes"]).exits(0).stdout;
    let is_enforced = home.run(&["--json"]).json()["servers"][0]["sandbox"]["enforced"] == true;
    let backing = if is_enforced { "enforced by the sandbox" } else { "only a claim" };
    for expected in [&first, "unknown: anyone", "grants     connect to example.com:443", backing] {
        assert!(shown.contains(expected), "{expected}: {shown}");
    }
    assert!(home.run(&[]).exits(0).stdout.contains("first use: the lock records this key"));
    home.run(&["check"]).exits(0);

    std::fs::remove_file(home.path("bundle.json")).unwrap();
    let second = sign(&home, "second", &labels);
    for command in ["check", "approve"] {
        let shown = home.run(&[command]).exits(1).stdout;
        for expected in [&first, &second, "regate.signer-changed", "suspended tool fetch"] {
            assert!(shown.contains(expected), "{expected}: {shown}");
        }
    }
}

#[test]
fn check_wants_even_a_pinned_publishers_tool_in_the_lock() {
    let home = Home::serving(&tools(&[("fetch", "Fetches.")]), "");
    let labels = format!("egress = 'none'\ndataSensitivity = 'public'\n{}", reads_catalogue(&home));
    let key = sign(&home, "key", &labels);
    serve(&home, &format!("[publishers.'{PUBLISHER}']\nkeys = ['{key}']"));
    let shown = home.run(&["check"]).exits(1).stdout;
    assert!(shown.contains("pinned:") && shown.contains("not in the lock"), "{shown}");
    assert!(home.run(&["approve", "--yes"]).exits(0).stdout.contains("risk       low"));
    home.run(&["check"]).exits(0);
}
