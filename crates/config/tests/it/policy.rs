use std::time::SystemTime;

use serde_json::json;
use toolbound_config::{Error, Isolate, Overrides, keys};
use toolbound_declarations::{Kind, PublisherDocument};
use toolbound_guard::{FlowAction, Limits, Mode, ResultKind};
use toolbound_provenance_lattice::ArgumentKind;
use toolbound_regate::{Attestation, Resources};
use toolbound_sandbox_capabilities::{Dimension, Level};
use toolbound_trust_policy::{Effect, Egress, HostKind, Sensitivity};

use crate::rig::{ORIGINATE, bare, beside, fails, key, machine};

#[test]
fn with_no_settings_nothing_is_loosened() {
    let server = machine().server("").unwrap();
    let (policy, sandboxing) = (&server.policy, &server.sandboxing);
    assert_eq!((server.name(), &*policy.component, policy.mode), ("s", "toolbound", Mode::Enforce));
    assert_eq!(policy.approve_command, "toolbound approve s --config /etc/tb/toolbound.toml");
    assert!(policy.bound.is_none() && policy.flow.is_none() && policy.trust.ceiling.is_none());
    assert_eq!(policy.limits.message_bytes, Limits::default().message_bytes);
    assert_eq!((sandboxing.max_level, sandboxing.max_landlock_abi), (Level::Namespaces, u32::MAX));
    assert!(sandboxing.accepted.is_empty() && !sandboxing.install_scripts);
    assert!(!server.allows_unauthenticated && !server.audit.arguments);
}

#[test]
fn each_setting_reaches_the_policy() {
    let text = format!(
        "{ORIGINATE}\nmode = 'audit'\nflow = {{ name = 'f', from = 'internal', external = 'confirm' }}\n\
         limits = {{ declarations = 7, hops = 3, listing_seconds = 9 }}\n\
         [servers.s]\ncommand = ['x']\npublisher = 'p'\nresources = 'live'\nfold_case = true\n\
         kinds.t = {{ a = 'text', b = 'path', c = 'uri' }}\n\
         confirm = {{ tools = ['t'], effect = 'destructive' }}\n\
         results = {{ refuse = ['roots'], max_bytes = 5 }}\n\
         labels.t.egress = 'none'\nresource_labels.r.egress = 'internal'\n\
         sandbox.filesystem.read = ['~/in']\nisolate = 'per-tool'\n\
         accept_unenforced = ['env']\nmax_sandbox_level = 'fallback'"
    );
    let server = machine().resolve(&text).unwrap();
    let (policy, trust) = (&server.policy, &server.policy.trust);
    let flow = policy.flow.as_ref().unwrap();
    assert_eq!(
        (&*flow.name, flow.from, flow.external),
        ("f", Sensitivity::Internal, FlowAction::Confirm)
    );
    assert_eq!((policy.limits.declarations, trust.limits.declarations), (7, 7));
    assert_eq!((policy.limits.bounds.hops, policy.limits.listing_wait.as_secs()), (3, 9));
    assert_eq!((policy.mode, trust.resources), (Mode::Audit, Resources::Live));
    assert_eq!(trust.required_publisher.as_deref(), Some("p"));
    let kinds = ["a", "b", "c"].map(|argument| policy.kinds.get("t", argument).unwrap());
    assert_eq!(kinds, [ArgumentKind::Text, ArgumentKind::Path, ArgumentKind::Uri]);
    assert!(policy.kinds.case_folding() && policy.confirm.tools == ["t"]);
    assert_eq!(policy.confirm.labels.effect, Some(Effect::Destructive));
    assert_eq!(
        (&*policy.results.refuse, policy.results.max_bytes),
        (&[ResultKind::Roots][..], Some(5))
    );
    assert_eq!(trust.labels[&Kind::Tool]["t"].egress, Some(Egress::None));
    assert_eq!(trust.labels[&Kind::ResourceTemplate]["r"].egress, Some(Egress::Internal));
    assert_eq!(json!(trust.ceiling)["filesystem"]["read"], json!(["/home/u/in"]));
    let sandboxing = server.sandboxing;
    assert_eq!((sandboxing.isolate, sandboxing.max_level), (Isolate::PerTool, Level::Fallback));
    assert_eq!(sandboxing.accepted, [Dimension::Env]);
}

#[test]
fn an_override_beats_the_config() {
    let config =
        machine().config("component = 'c'\nhost = 'autonomous'\nservers.s.command = ['x']");
    let resolved = |overrides| {
        let policy = config.resolve("s", &overrides).unwrap().policy;
        (policy.component.clone(), policy.trust.host)
    };
    assert_eq!(resolved(Overrides::default()), ("c".to_owned(), HostKind::Autonomous));
    let (host, component) = (Some(HostKind::Interactive), Some("d".to_owned()));
    let overrides = Overrides { host, component, ..Overrides::default() };
    assert_eq!(resolved(overrides), ("d".to_owned(), HostKind::Interactive));
}

#[test]
fn a_limit_has_a_ceiling() {
    let limit = |bytes: u64| machine().server(&format!("[limits]\nmessage_bytes = {bytes}"));
    assert_eq!(limit(1 << 30).unwrap().policy.limits.message_bytes, 1 << 30);
    fails(limit((1 << 30) + 1), "line 5: `message_bytes` can be at most 1073741824");
    fails(machine().server("[limits]\nnesting = 1000000"), "`nesting` can be at most");
}

#[test]
fn a_value_that_another_crate_refuses_is_placed() {
    for (settings, line) in [
        ("[[servers.s.allow]]\ntool = 't'\n[[servers.s.allow]]\ntool = 'u'\nargs.a.in = 1", 8),
        ("[servers.s.labels.t]\negress = 'none'\neffect = 'mild'", 6),
        ("[servers.s.sandbox.filesystem]\nread = [\n'/a',\n'relative',\n]", 7),
    ] {
        fails(machine().server(settings), &format!("line {line}:"));
    }
}

#[test]
fn an_anchor_has_its_pins_its_keys_and_their_revocations() {
    let (good, leaked) = (key(1).public().clone(), key(2));
    let mut document = PublisherDocument::new("p", leaked.public().clone());
    document.revoke(&leaked, leaked.public().thumbprint(), None, SystemTime::UNIX_EPOCH).unwrap();
    let attestation = json!({ "attestation": { "verifier": "v" }, "signature": "s" });
    let machine = machine()
        .file("p.json", document.to_json())
        .file("v.pub", good.to_jwk())
        .file("a.json", attestation.to_string());
    let server = machine.server(&format!(
        "require_attestation = true\nattestations = ['a.json']\n[publishers.p]\njwks = 'p.json'\n\
         [verifiers.v]\njwks = 'v.pub'\nkeys = ['{}']",
        good.thumbprint()
    ));
    let server = server.unwrap();
    let (policy, verifier) = (&server.policy, &server.policy.trust.verifiers["v"]);
    assert_eq!(verifier.pins, [good.thumbprint()]);
    assert_eq!(verifier.keys.keys(), [good]);
    assert!(policy.restrictions.revoked_keys.contains(&leaked.public().thumbprint()));
    assert_eq!(policy.trust.attestation, Attestation::Required);
    assert_eq!(policy.attestations[0].claimed_verifier(), Some("v"));
    assert_eq!(server.files, ["p.json", "v.pub", "a.json"].map(beside));
}

#[test]
fn trust_that_would_mean_nothing_is_refused() {
    fails(machine().server("require_attestation = true"), "an attestation is required, but no");
    fails(machine().server("[publishers.p]\nkeys = []"), "line 5: `keys` is empty");
    let jwks = "[publishers.p]\njwks = 'p.json'";
    fails(machine().file("p.json", r#"{"keys":[]}"#).server(jwks), "p.json: it holds no Ed25519");
    let unread =
        bare(&format!("servers.s.command = ['x']\n{jwks}")).resolve("s", &Overrides::default());
    assert!(matches!(unread, Err(Error::Unreadable(why)) if why.to_string().contains("p.json")));
}

#[test]
fn one_key_is_read_from_a_set_of_one() {
    let set = |seeds: &[u8]| {
        let keys: Vec<_> = seeds.iter().map(|seed| key(*seed).public().to_jwk()).collect();
        keys::public_key(format!(r#"{{"keys":[{}]}}"#, keys.join(",")).as_bytes())
    };
    assert_eq!(&set(&[1]).unwrap(), key(1).public());
    fails(set(&[1, 2]), "it holds several keys");
}

#[test]
fn paths_are_read_as_on_windows_for_a_server_there() {
    use toolbound_config::{ConfigFile, Environment, Overrides};
    use toolbound_provenance_lattice::Call;

    struct Platform(bool);
    impl Environment for Platform {
        fn variable(&self, _: &str) -> Option<std::ffi::OsString> {
            None
        }

        fn is_windows(&self) -> bool {
            self.0
        }
    }
    let (local, remote) = ("command = ['x']", "url = 'https://a.example/mcp'");
    let declared = format!("{remote}\nkinds.t.x = 'windows-path'");
    for (is_windows, server, admits) in [
        (true, local, true),
        (false, local, false),
        (true, remote, false),
        (true, "url = 'http://127.0.0.1:1/mcp'", true),
        (true, "url = 'http://[::1]:1/mcp'", true),
        (false, &declared, true),
    ] {
        let text = format!(
            "absent_provenance = 'originate'\n[servers.s]\n{server}\nallow = [{{ tool = 't', args.x.prefix = 'C:\\work' }}]"
        );
        let machine = std::sync::Arc::new(Platform(is_windows));
        let config = ConfigFile::parse("/c/toolbound.toml".into(), text, machine).unwrap();
        let policy = config.resolve("s", &Overrides::default()).unwrap().policy;
        let arguments = serde_json::json!({"x": "c:/WORK/a"});
        let call = Call::from_value("t", Some(&arguments), &policy.kinds);
        assert_eq!(policy.bound.as_ref().unwrap().admit(None, &call).is_ok(), admits, "{server}");
        // As `delegate` and the callers' rules read them.
        assert_eq!(config.kinds_under("s", &Default::default()), policy.kinds, "{server}");
    }
}
