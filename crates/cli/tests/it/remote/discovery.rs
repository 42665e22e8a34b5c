//! Finding a publisher's keys, over TLS with a test CA.

use std::time::{Duration, SystemTime};

use toolbound_declarations::{AttestationDraft, Issue, ToolVerdict};
use toolbound_deployment::keys;
use toolbound_runtime::publishing;

use super::*;
use crate::support::{reason, tool};

const VERIFIER: &str = "urn:example:verifier";

/// A publisher with the key `old`, whose server is at mcp.test.
struct Publisher {
    home: Home,
    port: u16,
    identity: String,
}

impl Publisher {
    fn new(identity_host: &str) -> Self {
        let (home, port) =
            (Home::serving(&json!({ "tools": [tool("t", "A tool")] }), ""), free_port());
        let mut ca = rcgen::CertificateParams::default();
        ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        ca.distinguished_name.push(rcgen::DnType::CommonName, "Test CA");
        let ca =
            rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let leaf = rcgen::CertificateParams::new(["mcp.test", "publisher.test"].map(String::from));
        home.write("leaf.pem", leaf.unwrap().signed_by(&key, &ca).unwrap().pem());
        home.write("leaf.key", key.serialize_pem());
        home.write("ca.pem", ca.pem());
        home.write("labels.toml", "version = 1\n[tools.t]\neffect = 'read-only'\negress = 'none'\ndataSensitivity = 'public'");
        let identity = format!("https://{identity_host}:{port}/mcp-publisher.json");
        home.run(&["keygen", "old"]).exits(0);
        home.run(&["publisher", "init", &identity, "--key", "old"]).exits(0);
        let this = Self { home, port, identity };
        this.sign("old");
        this
    }

    fn url(&self) -> String {
        format!("https://mcp.test:{}/mcp", self.port)
    }

    /// No key statement goes into the bundle, so a guard can learn of a key only by fetching.
    fn sign(&self, key: &str) {
        let who = ["--key", key, "--server", &self.url(), "--publisher", &self.identity];
        let what = ["sign", "--listing", "catalogue.json", "--labels", "labels.toml"];
        self.home.run(&[&what[..], &who].concat()).exits(0);
    }

    fn serve(&self, options: &[&str]) -> Running {
        let mut command = self.home.command(&["serve", "--bundle", "bundle.json", "--noauth"]);
        command.args(["--listen", &self.port.to_string(), "--allow-host", "publisher.test"]);
        command.args(["--tls-cert", "leaf.pem", "--tls-key", "leaf.key"]);
        command.args(options).arg("--").args(self.home.server_command());
        Running::start(command)
    }

    fn attest(&self, verifier: &str) {
        let bundle = publishing::read_bundle(&self.home.path("bundle.json")).unwrap();
        let (signed, at) = (bundle.signed(), SystemTime::now());
        let manifest = bundle.verify(signed.offered_keys(), signed.claimed_server(), at).unwrap();
        let draft = AttestationDraft {
            verifier: verifier.to_owned(),
            tools: vec![ToolVerdict { name: "t".to_owned(), violations: Vec::new() }],
            issue: Issue { at, lifetime: Duration::from_secs(3600), nonce: [7; 16] },
        };
        let key = keys::read_private_key(&self.home.path("verifier")).unwrap();
        self.home.write("attestation.json", draft.sign(&manifest, &key).unwrap().to_json());
    }

    /// A guard that knows the URL and the CA, and whatever `settings` add.
    fn guard(&self, settings: &str, network: &str) -> Home {
        let (home, ca) = (Home::new(), json!(self.home.path("ca.pem")));
        let network = format!("[network]\nca = {ca}\nrefresh_seconds = 1\n{network}");
        point_at(&home, &self.url(), &format!("{settings}\n{network}"));
        home
    }

    fn allow_listed(&self) -> String {
        format!("[publishers.'{}']", self.identity)
    }
}

fn signer(home: &Home) -> Value {
    home.run(&["check", "s", "--json"]).json()["servers"][0]["signer"].clone()
}

#[test]
fn a_guard_discovers_keys_follows_a_rotation_and_obeys_a_revocation() {
    let publisher = Publisher::new("mcp.test");
    let _served = publisher.serve(&["--document", "mcp-publisher.json"]);
    let home = publisher.guard(&publisher.allow_listed(), "");
    let first = signer(&home);
    assert_eq!(first["trust"], "allowlisted");
    let posture = &home.run(&["check", "s", "--json"]).json()["servers"][0]["auth"];
    assert_eq!((&posture["posture"], &posture["fault"]), (&json!("open"), &Value::Null));
    let mut host = home.host();
    assert_eq!(reason(&host.call("t", json!({}))), "admitted", "with no approval");

    let new = publisher.home.run(&["keygen", "new", "--json"]).json()["thumbprint"].clone();
    publisher.home.run(&["publisher", "rotate", "--old", "old", "--new", "new"]).exits(0);
    publisher.sign("new");
    eventually("the running guard takes the new key", || {
        host.tools() == ["t"] && home.audit("review").pop().unwrap()["signer"]["key"] == new
    });
    assert_ne!(first["key"], new);
    assert_eq!(reason(&host.call("t", json!({}))), "admitted");

    publisher.home.run(&["publisher", "revoke", "--key", "new"]).exits(0);
    eventually("the idle guard withholds", || home.audit("review").pop().unwrap()["exposed"] == 0);
    assert_ne!(reason(&host.call("t", json!({}))), "admitted");

    point_at(&home, &publisher.url(), "");
    assert!(home.run(&["check", "s"]).exits(2).stderr.contains("TLS"), "without the CA");
}

#[test]
fn a_wrapped_servers_manifest_must_name_the_url_in_its_entry() {
    let publisher = Publisher::new("mcp.test");
    let _served = publisher.serve(&["--document", "mcp-publisher.json"]);
    let (home, ca) = (Home::new(), json!(publisher.home.path("ca.pem")));
    let entry = json!({ "mcpServers": { "s": { "url": publisher.url() } } }).to_string();
    home.write(".cursor/mcp.json", &entry);
    home.run(&["wrap", "--yes", "--only", "s"]).exits(0);
    let (config, trusted) = (home.read("toolbound.toml"), publisher.allow_listed());
    assert!(!config.contains("mcp.test"), "{config}");
    home.write("toolbound.toml", format!("{config}{trusted}\n[network]\nca = {ca}\n{HOSTS}\n"));
    assert_eq!(signer(&home)["trust"], "allowlisted");

    // The same server, under a name that it did not sign.
    home.write(
        ".cursor/mcp.json",
        home.read(".cursor/mcp.json").replace("mcp.test", "publisher.test"),
    );
    let said = home.run(&["check", "s"]).exits(1).stdout;
    assert!(
        said.contains("not this one's id")
            && !said.contains(&format!("publisher.test:{}/", publisher.port)),
        "{said}"
    );
}

#[test]
fn an_idle_guard_obeys_a_revocation_that_the_server_keeps_from_it() {
    let mut publisher = Publisher::new("publisher.test");
    let port = free_port();
    publisher.identity = format!("https://publisher.test:{port}/mcp-publisher.json");
    std::fs::remove_file(publisher.home.path("mcp-publisher.json")).unwrap();
    publisher.home.run(&["publisher", "init", &publisher.identity, "--key", "old"]).exits(0);
    publisher.sign("old");
    let mut site = publisher.home.command(&["serve", "--key", "old", "--noauth"]);
    site.args([
        "--server",
        &format!("https://publisher.test:{port}/mcp"),
        "--listen",
        &port.to_string(),
    ]);
    site.args([
        "--document",
        "mcp-publisher.json",
        "--tls-cert",
        "leaf.pem",
        "--tls-key",
        "leaf.key",
    ]);
    site.args(["--", "true"]);
    let (_site, _served) = (Running::start(site), publisher.serve(&[]));

    let home = publisher.guard(&publisher.allow_listed(), "");
    let mut host = home.host();
    assert_eq!(host.tools(), ["t"]);
    publisher.home.run(&["publisher", "revoke", "--key", "old"]).exits(0);
    host.notified("notifications/tools/list_changed");
    eventually("it withholds", || home.audit("review").pop().unwrap()["exposed"] == 0);
    assert_ne!(reason(&host.call("t", json!({}))), "admitted");
}

#[test]
fn an_attestation_can_be_required() {
    let publisher = Publisher::new("mcp.test");
    publisher.home.run(&["keygen", "verifier"]).exits(0);
    // Only a tool that can do harm needs one.
    publisher.home.write("labels.toml", "version = 1\n[tools.t]\neffect = 'destructive'");
    publisher.sign("old");
    let jwks = json!(publisher.home.path("verifier.pub"));
    let trust = format!("{}\n[verifiers.'{VERIFIER}']\njwks = {jwks}", publisher.allow_listed());
    let home = publisher.guard(&format!("require_attestation = true\n{trust}"), "");
    let unattested = publisher.serve(&[]);
    let refused = home.run(&["approve", "s", "--yes"]).exits(1);
    assert!(refused.stdout.contains("attestation"), "{refused:?}");
    assert!(home.host().tools().is_empty());
    drop(unattested);
    publisher.attest(VERIFIER);
    let _attested = publisher.serve(&["--attestation", "attestation.json"]);
    home.run(&["approve", "s", "--yes"]).exits(0);
    let mut host = home.host();
    assert_eq!(host.tools(), ["t"]);

    assert_eq!(reason(&host.call("t", json!({}))), "admitted");
    home.run(&["revoke", "--key", publisher.home.path("verifier.pub").to_str().unwrap()]).exits(0);
    assert_ne!(reason(&host.call("t", json!({}))), "admitted", "as soon as `revoke` returns");
}

#[test]
fn an_attestation_and_its_verifiers_keys_are_fetched_by_url() {
    let publisher = Publisher::new("mcp.test");
    let home = &publisher.home;
    home.write("labels.toml", "[tools.t]\neffect = 'destructive'");
    publisher.sign("old");
    let port = free_port().to_string();
    let verifier = format!("https://publisher.test:{port}/verifier.json");
    let [key, stranger] = ["verifier", "stranger"]
        .map(|file| home.run(&["keygen", file, "--json"]).json()["thumbprint"].clone());
    home.run(&["publisher", "init", &verifier, "--key", "verifier", "--document", "v.json"])
        .exits(0);
    publisher.attest(&verifier);
    let _served = publisher.serve(&["--attestation", "attestation.json"]);
    let attested = |anchor: &str| {
        let trust = format!("{}\n[verifiers.'{verifier}']\n{anchor}", publisher.allow_listed());
        let guard = publisher.guard(&format!("require_attestation = true\n{trust}"), "");
        let approved = guard.run(&["approve", "s", "--yes"]);
        assert_eq!(guard.host().tools().len(), usize::from(approved.code == 0), "{approved:?}");
        approved.code == 0
    };
    assert!(!attested(""), "the verifier's site is down");

    let mut site =
        home.command(&["serve", "--key", "verifier", "--document", "v.json", "--noauth"]);
    site.args(["--server", &format!("https://publisher.test:{port}/mcp"), "--listen", &port]);
    site.args(["--tls-cert", "leaf.pem", "--tls-key", "leaf.key", "--", "true"]);
    let _site = Running::start(site);
    assert!(attested(""));
    assert!(attested(&format!("keys = [{key}]")));
    assert!(!attested(&format!("keys = [{stranger}]")), "another key is pinned");
}

#[test]
fn a_server_neither_vouches_for_another_origin_nor_picks_a_private_address() {
    let publisher = Publisher::new("publisher.test");
    let _served = publisher.serve(&[]);
    // Its own JWKS has the key, and the identity's origin has no document.
    assert_eq!(signer(&publisher.guard(&publisher.allow_listed(), ""))["trust"], "unknown");

    let stderr = |network| publisher.guard("", network).run(&["check", "s"]).stderr;
    assert!(stderr("").contains("not a public address"));
    assert!(stderr("private_ranges = ['127.0.0.0/8']").contains("HTTP 404"));
}
