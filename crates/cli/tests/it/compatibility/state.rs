//! The lock, and what lies in the state folder.

use serde_json::{Value, json};
use toolbound_declarations::{Kind, Limits, rfc3339};
use toolbound_deployment::{Deployment, Options};
use toolbound_regate::{Lock, Offer, ServerLock};
use toolbound_store::shared::{DEFAULT_TIMEOUT, Mark, Marked, SharedState, Spend};
use toolbound_store::{Shelf, StateFolder};

use super::writing::HOST_FILE;
use super::{
    HOME, PUBLISHER, at, digest, install, releases, run, shelved, thumbprint, wrap_record,
};

const NOTES: [&str; 6] =
    ["read_note", "write_note", "review", "notes://index", "notes://{name}", "instructions"];

fn keys(server: &ServerLock) -> Vec<&str> {
    server.approvals().map(|approval| approval.declaration().key()).collect()
}

/// Whether writing a file again loses nothing, for as long as its version is the current one.
#[track_caller]
fn is_written_back(written: &str, kept: &Value) {
    let written: Value = written.parse().unwrap();
    assert!(written["version"] != kept["version"] || written == *kept, "{written}");
}

#[test]
fn a_lock_keeps_each_approval_and_its_signer() {
    for release in releases() {
        let lock = Lock::parse(&release.bytes("toolbound.lock")).unwrap();
        let (notes, plain) = (lock.server("notes"), lock.server("plain"));
        assert_eq!((keys(notes), keys(plain)), (NOTES.into(), vec!["echo", "steal"]));
        let signer = notes.signer().unwrap();
        assert_eq!((signer.publisher(), signer.provenance().as_str()), (PUBLISHER, "pinned"));
        assert_eq!(signer.key().thumbprint().to_string(), thumbprint("publisher"));
        assert!(plain.signer().is_none());
        let approved = notes.get(Kind::Tool, "write_note").unwrap().declaration();
        assert_eq!(
            approved.raw().parse::<Value>().unwrap(),
            release.json("bundle.json")["tools"][1]
        );
        is_written_back(&lock.to_json().unwrap(), &release.json("toolbound.lock"));
    }
}

#[test]
fn a_saved_listing_still_verifies_and_the_lock_or_the_baseline_still_exposes_it() {
    for release in releases() {
        let offer = Offer::parse(&release.bytes("listing.json"), &Limits::default()).unwrap();
        is_written_back(&offer.to_json(), &release.json("listing.json"));
        let baseline = ServerLock::parse(&release.bytes("baseline.json")).unwrap();
        is_written_back(&baseline.to_json().unwrap(), &release.json("baseline.json"));
        assert!(keys(&baseline).contains(&"read_note"));
        let revoked = Vec::from_iter(baseline.revoked_keys().map(|key| key.to_string()));
        assert_eq!(revoked, [thumbprint("leaked")]);

        let home = release.home();
        install(&home, "listing.json", &shelved(&home, Shelf::Listings));
        install(&home, "baseline.json", &shelved(&home, Shelf::Baselines));
        let mut options = Options::default();
        (options.config, options.state_dir) =
            (Some(home.path("toolbound.toml")), Some(home.path("state")));
        let deployment = Deployment::open(options).unwrap();
        let signed = release.json("bundle.json")["manifest"]["issuedAt"].clone();
        let exposed = || {
            let server = deployment.server("notes").unwrap();
            assert_eq!(server.policy().baseline, baseline);
            let offer = deployment.saved_offer(&server).unwrap().unwrap();
            let review =
                server.review(&offer, rfc3339::parse(signed.as_str().unwrap()).unwrap()).unwrap();
            let exposed = review.entries().iter().filter(|entry| entry.withheld().is_none());
            Vec::from_iter(exposed.map(|entry| entry.key().to_owned()))
        };
        assert_eq!(exposed(), NOTES);
        std::fs::remove_file(home.path("toolbound.lock")).unwrap();
        assert_eq!(exposed(), keys(&baseline));
    }
}

#[test]
fn a_servers_documents_keep_their_place() {
    let place =
        StateFolder::at("").document(Shelf::Baselines, &format!("{HOME}/toolbound.toml"), "notes");
    let expected = "baselines/_home_user_toolbound_toml_ce128f79fe679e19166b8824fb2304cc/notes_ab5aa97074c454a0632057e704220d9a.json";
    assert_eq!(place.to_str(), Some(expected));
}

#[test]
fn the_database_keeps_revocations_quarantines_flow_labels_and_spent_ids() {
    for release in releases() {
        let home = release.home();
        let path = install(&home, "state.sqlite", "state/state.sqlite".as_ref());
        let revoked = [
            ("delegation", digest("a delegation")),
            ("key", thumbprint("leaked")),
            ("tool", "plain/echo".into()),
        ];
        let revoked = revoked.map(|(kind, id)| json!({ "kind": kind, "id": id, "reason": "a test", "at": "2023-11-14T22:13:20.000Z" }));
        assert_eq!(run(&home, "revoke --list --json").exits(0).json()["revoked"], json!(revoked));

        let flow = json!({ "name": "chat", "label": "confidential", "server": "notes", "at": "2023-11-14T22:13:22.000Z" });
        assert_eq!(run(&home, "flow --json").exits(0).json()["flows"], json!([flow]));
        let servers = &run(&home, "--json").exits(0).json()["servers"];
        for (index, tool) in [(0, None), (1, Some("steal"))] {
            let quarantine = json!({ "tool": tool, "detail": "it tried to listen" });
            assert_eq!(servers[index]["quarantines"], json!([quarantine]));
        }
        assert!(run(&home, "").stdout.contains("revoked    echo"));

        let state = SharedState::sqlite(path, DEFAULT_TIMEOUT);
        let charge =
            |member| state.mark(&[Mark::new([1; 32], vec![[member; 32]], at(900), 1)], at(5));
        assert_eq!([1, 2].map(|it| charge(it).unwrap()), [Marked::All, Marked::Full(0)]);
        assert_eq!(run(&home, "revoke --list --json").exits(0).json()["revoked"], json!(revoked));
        let spend = |id, end| state.spend(id, at(0)..at(end), at(5)).unwrap();
        let spends = [spend("spent", 900), spend("purged", 10), spend("new", 900)];
        assert_eq!(spends, [Spend::Replayed, Spend::Forgotten, Spend::Fresh]);
    }
}

#[test]
fn the_audit_log_is_read_filtered_and_drafted_from() {
    for release in releases() {
        let home = release.home();
        install(&home, "audit.jsonl", "state/audit.jsonl.000001".as_ref());
        let all = run(&home, "log --json").exits(0);
        assert_eq!((all.stdout, &*all.stderr), (release.text("audit.jsonl"), ""));
        for event in "start sandbox review approval decision violation quarantine stop".split(' ') {
            assert!(
                run(&home, &format!("log --event {event}")).stdout.contains(" plain "),
                "{event}"
            );
        }
        let refused = run(&home, "log plain --refused --reason bounds. --since 2020-01-01").stdout;
        assert!(
            refused.lines().count() == 1 && refused.contains(r#"echo {"path":"/etc"}"#),
            "{refused}"
        );
        let rules = json!([{ "tool": "echo", "args": { "path": { "eq": "/srv/a" } } }, { "tool": "steal", "args": {} }]);
        assert_eq!(run(&home, "log --draft --json").exits(0).json(), json!({ "plain": rules }));
    }
}

#[test]
fn a_wrap_record_restores_the_hosts_file_byte_for_byte() {
    for release in releases() {
        let home = release.home();
        install(&home, "host-wrapped.json", HOST_FILE.as_ref());
        install(&home, "wrap-record.json", &wrap_record(&home));
        run(&home, "unwrap --yes").exits(0);
        assert_eq!(home.read(HOST_FILE), release.text("host-original.json"));
    }
}

#[test]
fn stored_tokens_are_sent_and_renewed() {
    for release in releases() {
        crate::remote::tokens::check_stored(&release.text("tokens.json"));
    }
}
