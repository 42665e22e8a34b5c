//! `every-key.toml`, which a person writes and no command does.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use toolbound_config::{Endpoint, schema};
use toolbound_declarations::Kind;
use toolbound_deployment::{Config, Options};
use toolbound_guard::{AbsentProvenance, FlowAction, Mode, Policy};
use toolbound_provenance_lattice::Call;
use toolbound_regate::{Attestation, Resources};
use toolbound_trust_policy::{Effect, Egress, HostKind, PartialLabels, Sensitivity};

use super::{ID, PUBLISHER, Release, VERIFIER, key, releases};

const NEW_KEYS: &str = include_str!("new-keys.toml");

fn load(release: &Release) -> Config {
    Config::load(&release.0.join("every-key.toml")).unwrap()
}

#[derive(Default)]
struct Keys {
    /// In the schema.
    known: BTreeSet<String>,
    /// In a fixture.
    used: BTreeSet<String>,
}

fn visit(root: &Value, place: &str, schema: &Value, value: &Value, keys: &mut Keys) {
    let shared = schema["allOf"][0]["$ref"].as_str();
    let (place, schema) = shared
        .map_or((place, schema), |to| (to, root.pointer(to.trim_start_matches('#')).unwrap()));
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        let place = format!("{place}.{key}");
        keys.known.insert(place.clone());
        if let Some(value) = value.get(key) {
            visit(root, &place, inner, value, keys);
            keys.used.insert(place);
        }
    }
    let items = value.as_array().into_iter().flatten().map(|item| (&schema["items"], item));
    let named = value.as_object().into_iter().flat_map(|table| table.values());
    let named = named.map(|item| (&schema["additionalProperties"], item));
    items.chain(named).for_each(|(inner, item)| visit(root, place, inner, item, keys));
}

#[test]
fn every_key_of_the_schema_is_in_a_fixture() {
    let (root, mut keys) = (schema(), Keys::default());
    let released = releases().into_iter().map(|release| release.text("every-key.toml"));
    for text in released.chain([NEW_KEYS.to_owned()]) {
        let config: Value = toml_edit::de::from_str(&text).unwrap();
        visit(&root, "", &root, &config, &mut keys);
    }
    let Keys { known, used } = keys;
    assert!(known.len() > 100, "{known:?}");
    assert_eq!(Vec::from_iter(known.difference(&used)), [""; 0]);
}

#[test]
fn the_new_keys_are_read() {
    let config = Config::parse("/toolbound.toml".into(), NEW_KEYS.into()).unwrap();
    let settings = |name| config.server(name, &Options::default()).unwrap().sandboxing.clone();
    let held = settings("held").baseline;
    let paths = [held.read, held.write, held.connect, settings("boxed").denied].map(Vec::from_iter);
    assert_eq!(paths.concat(), ["/a", "/b", "@c", "/srv/.env"].map(std::path::PathBuf::from));
    assert!(held.env.contains("D_TOKEN") && settings("free").is_unconfined);
}

#[test]
fn what_add_wrote_names_its_server() {
    for release in releases() {
        let config = Config::load(&release.0.join("toolbound.toml")).unwrap();
        let server = config.server("notes", &Options::default()).unwrap();
        assert!(matches!(server.endpoint(), Endpoint::Command(it) if it.command == ["server"]));
        assert_eq!(server.policy().absent_provenance, AbsentProvenance::Originate);
    }
}

#[test]
fn the_policy_has_each_setting() {
    for release in releases() {
        let server = load(&release).server("notes", &Options::default()).unwrap();
        let policy = server.policy();
        assert_eq!((&*policy.component, policy.mode), ("gate", Mode::Audit));
        assert_eq!(policy.absent_provenance, AbsentProvenance::Reject);
        let (limits, bounds) = (&policy.limits, &policy.limits.bounds);
        assert_eq!([limits.message_bytes, limits.nesting, limits.values], [1_000_001, 102, 1003]);
        assert_eq!(
            [bounds.chain_bytes, bounds.hops, bounds.rules, bounds.pattern_bytes],
            [100_004, 15, 106, 1007]
        );
        assert_eq!([limits.declarations, limits.pages, limits.requests], [1008, 109, 110]);
        assert_eq!(limits.listing_wait, Duration::from_secs(11));
        let flow = policy.flow.as_ref().unwrap();
        assert_eq!(
            (&*flow.name, flow.from, flow.external),
            ("chat", Sensitivity::Internal, FlowAction::Confirm)
        );
        assert_eq!((policy.results.refuse.len(), policy.results.max_bytes), (4, Some(5002)));
        let confirm = &policy.confirm.labels;
        assert_eq!(policy.confirm.tools, ["write_note"]);
        assert_eq!(
            (confirm.effect, confirm.egress, confirm.data_sensitivity),
            (Some(Effect::WritesData), Some(Egress::External), Some(Sensitivity::Confidential))
        );
        assert!(policy.seals.verifies() && policy.seals.signs());
        check_trust(policy);
        check_bound(policy);
    }
}

fn check_trust(policy: &Policy) {
    let (trust, public) = (&policy.trust, |name| key(name).public().clone());
    assert_eq!(trust.server.as_ref().unwrap().as_str(), ID);
    assert_eq!(trust.required_publisher.as_deref(), Some(PUBLISHER));
    assert_eq!(
        (trust.host, trust.resources, trust.attestation),
        (HostKind::Autonomous, Resources::Live, Attestation::Required)
    );
    for (anchor, name) in
        [(&trust.publishers[PUBLISHER], "old"), (&trust.verifiers[VERIFIER], "verifier")]
    {
        assert_eq!(
            (&*anchor.pins, anchor.keys.keys()),
            (&[public(name).thumbprint()][..], &[public(name)][..])
        );
    }
    assert!(policy.restrictions.revoked_keys.contains(&public("leaked").thumbprint()));
    assert_eq!(policy.attestations[0].claimed_verifier(), Some(VERIFIER));
    let tool = json!({ "effect": "read-only", "egress": "none", "dataSensitivity": "public", "reversible": true, "idempotent": true });
    for (kind, key, labels) in [
        (Kind::Tool, "read_note", tool),
        (Kind::Prompt, "review", json!({ "egress": "internal" })),
        (Kind::Resource, "notes://index", json!({ "dataSensitivity": "secret" })),
    ] {
        assert_eq!(trust.labels[&kind][key], PartialLabels::from_value(&labels).unwrap());
    }
    let files = json!({ "read": ["/srv"], "write": ["/srv/out"] });
    let block = json!({ "network": ["api.example.com:443"], "filesystem": files, "subprocess": true, "env": ["NOTES_TOKEN"] });
    assert_eq!(json!(trust.ceiling), block);
}

fn check_bound(policy: &Policy) {
    let admits = |argument: &str, value: Value| {
        let mut arguments = json!({ "path": "/SRV/a.md", "limit": 5, "tags": ["a", "b"] });
        arguments[argument] = value;
        let call = Call::from_value("read_note", Some(&arguments), &policy.kinds);
        policy.bound.as_ref().unwrap().admit(None, &call).is_ok()
    };
    assert!(admits("word", json!("x")) && admits("path", json!("/x/../srv/a.md")));
    for (argument, value) in [
        ("path", json!("/srv/a.txt")),
        ("limit", json!(6)),
        ("tags", json!(["c"])),
        ("word", json!("y")),
        ("force", json!(true)),
    ] {
        assert!(!admits(argument, value), "{argument}");
    }
}

#[test]
fn each_server_is_reached_as_it_says() {
    for release in releases() {
        let (config, path) = (load(&release), |name| release.0.join(name));
        let [notes, remote, wrapped] = ["notes", "remote", "wrapped"]
            .map(|name| config.server(name, &Options::default()).unwrap());
        let Endpoint::Command(launch) = notes.endpoint() else { panic!("{notes:?}") };
        assert_eq!(
            launch.command,
            ["server".into(), path("notes").into_os_string(), "${literal}".into()]
        );
        assert_eq!((&*launch.env["NOTES_TOKEN"], &launch.cwd), ("fake", &Some(path("work"))));
        assert!(
            matches!(remote.endpoint(), Endpoint::Url(at) if at.to_string() == "http://mcp.example")
        );
        assert!(matches!(wrapped.endpoint(), Endpoint::Command(it) if it.command == ["server"]));
        assert!(remote.policy().seals.signs() && wrapped.policy().seals.signs());

        let (listen, network) = (config.listen().unwrap(), config.network().unwrap());
        let urls = [&listen.public_url, &listen.issuer, &listen.issuer_jwks]
            .map(|url| url.as_deref().unwrap());
        assert_eq!(
            urls,
            [
                "https://gate.example/mcp",
                "https://issuer.example",
                "https://issuer.example/jwks.json"
            ]
        );
        assert_eq!(
            [&listen.tls_cert, &listen.tls_key, &network.ca],
            ["cert.pem", "key.pem", "ca.pem"].map(|name| Some(path(name))).each_ref()
        );
        assert_eq!(
            [&listen.scopes, &listen.allowed_hosts, &listen.allowed_origins],
            [&["mcp"], &["gate.example"], &["https://app.example"]]
        );
        assert!(listen.noauth && network.hosts["mcp.example"].is_loopback());
        assert_eq!(
            (network.private_ranges, network.refresh.as_secs()),
            (vec!["10.1.0.0/16".parse().unwrap()], 12)
        );

        // These have no accessor.
        let private = format!("{listen:?} {notes:?} {remote:?}");
        for setting in [
            "public_metrics: true, connections: Some(21), sessions: Some(22)",
            "buffered_bytes: Some(23), backlog_bytes: Some(24), idle_session_seconds: Some(25)",
            "slow_client_seconds: Some(26), body_seconds: Some(27)",
            "stream_milliseconds: Some(28), drain_seconds: Some(29)",
            "arguments: true, max_bytes: Some(4001), keep: Some(3)",
            "isolate: PerTool, accepted: [Network], max_level: Fallback, max_landlock_abi: 2",
            "install_scripts: true, expects_unsigned: true",
            "allows_unauthenticated: true",
        ] {
            assert!(private.contains(setting), "{setting}");
        }
    }
}
