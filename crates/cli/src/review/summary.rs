//! A server as a whole: who signed it, and what confines it.

use serde_json::{Value, json};
use toolbound_declarations::{Kind, rfc3339};
use toolbound_deployment::code::Code;
use toolbound_deployment::{Deployment, Server, sandbox};
use toolbound_regate::{Review, Scrutiny, Signer, Standing};
use toolbound_runtime::remote::Posture;
use toolbound_sandbox_capabilities::{Capabilities, Exceptions};
use toolbound_trust_policy::Provenance;

use super::code::code_json;
use super::open_items::{OpenItem, OpenItems, scrutiny};
use crate::terminal::page::{PLAIN, Page, counted, listed};
use crate::terminal::{BAD, BOLD, CAUTION, DIM, GOOD};

/// What holds a server's process to its grants.
pub(crate) struct SandboxSummary {
    sandbox: Option<sandbox::Confinement>,
    is_remote: bool,
    pub(crate) code: Option<Code>,
    /// Whether the lock does not hold that pin yet.
    pub(crate) is_pin_new: bool,
    /// Why the baseline is off.
    exemption: Option<String>,
}

impl SandboxSummary {
    pub(crate) fn of(deployment: &Deployment, server: &Server) -> Self {
        let is_remote = server.endpoint().is_remote();
        let (sandbox, code) = (sandbox::confinement(deployment, server), deployment.code(server));
        Self { sandbox, is_remote, code, is_pin_new: false, exemption: server.baseline_exemption() }
    }

    /// Whether a signed `capabilities` block is enforced once it is approved.
    pub(crate) fn enforces_grants(&self) -> bool {
        match self.sandbox.as_ref().filter(|it| it.exceptions.is_none()) {
            Some(sandbox) => sandbox.is_enforced(),
            None => !self.is_remote && sandbox::machine().unenforceable().is_empty(),
        }
    }

    pub(crate) fn to_json(&self) -> Option<Value> {
        let held = self.sandbox.as_ref()?;
        Some(json!({
            "basis": held.basis.as_str(),
            "block": held.exceptions.is_none().then_some(&held.block),
            "per_tool": held.per_tool,
            "level": held.level.as_str(),
            "landlock_abi": held.landlock_abi,
            "enforced": held.is_enforced(),
            "claims": sandbox::names(&held.claims),
            "refusal": held.refusal,
            "notes": held.notes,
        }))
    }
}

impl Page {
    pub(crate) fn server_title(&mut self, name: &str, summary: &str) {
        self.wrapped((PLAIN, ""), "  ", &[(BOLD.underline(), name), (PLAIN, "  "), (DIM, summary)]);
    }

    /// The server's name, what it declares, who signed it and what is wrong with it as a whole.
    pub(crate) fn summary(
        &mut self,
        server: &Server,
        open: &OpenItems,
        confinement: &SandboxSummary,
    ) {
        let review = &open.review;
        self.server_title(server.name(), &census(review.entries().iter().map(|e| e.kind())));
        self.code(confinement.code.as_ref(), !confinement.is_pin_new);
        match review.standing() {
            Standing::Failed(failure) => self.field("signer", BAD, failure.detail()),
            standing => self.signer(standing.signer()),
        }
        match review.standing() {
            Standing::SignerChanged { previous, .. } | Standing::Downgrade { previous } => {
                self.field("before", PLAIN, identity(previous));
            }
            Standing::Rollback { signer, recorded } => {
                let [now, then] = [signer.issued_at(), *recorded].map(rfc3339::format);
                self.field("issued", BAD, format_args!("{now}; the accepted manifest, {then}"));
            }
            Standing::Unsigned | Standing::Signed(_) | Standing::Failed(_) => {}
        }
        if let Some(alarm) = review.standing().alarm() {
            self.field("alarm", BAD.bold(), format_args!("{alarm} ({})", alarm.code()));
        }
        for check in review.attestations() {
            let verifier = &check.verifier;
            match &check.result {
                Ok(_) => self.field("attested", GOOD, format_args!("by {verifier}")),
                Err(why) => self.field("attested", BAD, format_args!("not by {verifier}: {why}")),
            }
        }
        self.confinement(confinement);
        let ends_sandbox = match review.standing() {
            Standing::Downgrade { .. } => server.is_confined_only_if_signed(),
            Standing::Unsigned => server.is_only_presumed_signed(),
            _ => false,
        };
        if ends_sandbox {
            let note = match confinement.exemption {
                Some(_) => "approval ends this: it may then run with all of your access",
                None => "approval ends this: only the baseline then holds it",
            };
            self.field("", BAD.bold(), note);
        }
        if let Some(quarantine) = &open.quarantine {
            self.quarantine(quarantine);
        }
        self.pauses(server.pauses());
    }

    pub(crate) fn confinement(&mut self, confinement: &SandboxSummary) {
        let Some(sandbox) = &confinement.sandbox else {
            return match confinement.exemption.as_ref().filter(|_| !confinement.is_remote) {
                Some(why) => {
                    let text = format_args!("none: it runs with all of your access, since {why}");
                    self.field("sandbox", CAUTION, text);
                }
                None => self.field("sandbox", PLAIN, "none: it runs elsewhere"),
            };
        };
        self.field("sandbox", if sandbox.is_enforced() { GOOD } else { CAUTION }, sandbox);
        sandbox.notes.iter().for_each(|note| self.field("", CAUTION, note));
        let Some(exceptions) = &sandbox.exceptions else {
            let block = grants(&sandbox.block);
            let granted = match (sandbox.has_package_folder, &*block) {
                (false, _) => block,
                (true, "nothing") => "write its own package folder".to_owned(),
                (true, _) => format!("{block}; write its own package folder"),
            };
            self.field("granted", PLAIN, granted);
            if !sandbox.denied.is_empty() {
                self.field(
                    "denied",
                    PLAIN,
                    listed(sandbox.denied.iter().map(|path| path.display())),
                );
            }
            return;
        };
        let kept = match sandbox::EXISTS {
            true => "your keys and tokens, start-up files, and this guard",
            false => "only inherited variables that look like credentials",
        };
        self.field("kept from", PLAIN, kept);
        if *exceptions != Exceptions::default() {
            self.field("except to", PLAIN, excepted(exceptions));
        }
    }

    pub(crate) fn signer(&mut self, signer: Option<&Signer>) {
        let Some(signer) = signer else {
            return self.field(
                "signer",
                PLAIN,
                "nobody: it is unsigned, so its tools may do more than they say",
            );
        };
        self.field("signer", PLAIN, identity(signer));
        let (style, trust) = match signer.provenance() {
            Provenance::Pinned => (GOOD, "pinned: the config names this key"),
            Provenance::Allowlisted => (GOOD, "allow-listed: the config names this publisher"),
            Provenance::Tofu => (PLAIN, "first use: the lock records this key"),
            Provenance::Unknown | Provenance::Unsigned => {
                (CAUTION, "unknown: anyone can claim a name; approval trusts this key from now on")
            }
        };
        self.field("trust", style, trust);
    }

    pub(crate) fn auth(&mut self, posture: Option<&Posture>) {
        if let Some(posture) = posture {
            self.field("auth", if posture.is_a_concern() { BAD } else { PLAIN }, posture);
        }
    }

    pub(crate) fn unreadable(&mut self, count: usize) {
        if count > 0 {
            let count = counted(count, "declaration");
            self.field("unreadable", BAD, format_args!("{count} too malformed to show or approve"));
        }
    }
}

fn identity(signer: &Signer) -> String {
    format!("{}, key {}", signer.publisher(), signer.key().thumbprint())
}

/// `14 tools, 1 prompt, instructions`.
pub(crate) fn census(kinds: impl Iterator<Item = Kind>) -> String {
    let kinds: Vec<Kind> = kinds.collect();
    let parts = Kind::ALL.into_iter().filter(|kind| kinds.contains(kind)).map(|kind| match kind {
        Kind::Instructions => "instructions".to_owned(),
        _ => {
            let count = kinds.iter().filter(|other| **other == kind).count();
            counted(count, &kind.as_str().replace('-', " ")).to_string()
        }
    });
    if kinds.is_empty() { "nothing".to_owned() } else { listed(parts) }
}

/// What a block grants, in words.
pub(crate) fn grants(block: &Capabilities) -> String {
    in_words(&[
        ("connect to", listed(block.network())),
        ("read", listed(block.read_paths().map(|path| path.display()))),
        ("write", listed(block.write_paths().map(|path| path.display()))),
        ("start", if block.subprocess() { "programs" } else { "" }.to_owned()),
        ("see", listed(block.env().map(|name| format!("${name}")))),
    ])
}

fn excepted(Exceptions { read, write, connect, env }: &Exceptions) -> String {
    let [read, write, connect] =
        [read, write, connect].map(|paths| listed(paths.iter().map(|path| path.display())));
    let env = listed(env.iter().map(|name| format!("${name}")));
    in_words(&[("connect to", connect), ("read", read), ("write", write), ("see", env)])
}

fn in_words(parts: &[(&str, String)]) -> String {
    let parts = parts.iter().filter(|(_, what)| !what.is_empty());
    let parts: Vec<_> = parts.map(|(verb, what)| format!("{verb} {what}")).collect();
    if parts.is_empty() { "nothing".to_owned() } else { parts.join("; ") }
}

pub(crate) fn signer_json(signer: &Signer) -> Value {
    json!({
        "publisher": signer.publisher(),
        "key": signer.key().thumbprint(),
        "trust": signer.provenance().as_str(),
    })
}

/// The members that `approve --json` and `check --json` have in common.
pub(crate) fn server_json(
    server: &Server,
    open: &OpenItems,
    confinement: &SandboxSummary,
) -> Value {
    let (review, scrutiny): (&Review, _) = (&open.review, scrutiny(open));
    let withdrawn = review.withdrawn().iter();
    let withdrawn =
        withdrawn.map(|gone| json!({ "kind": gone.kind().as_str(), "name": gone.key() }));
    json!({
        "name": server.name(),
        "signer": review.standing().signer().map(signer_json),
        "alarm": review.standing().alarm().map(|alarm| alarm.code()),
        "sandbox": confinement.to_json(),
        "code": code_json(confinement.code.as_ref()),
        "quarantine": open.quarantine.as_ref().map(|quarantine| quarantine.reason()),
        "pauses": super::pauses::to_json(server.pauses()),
        "declared": review.entries().len(),
        "declarations": open.items.iter().map(|it| item_json(it, &scrutiny)).collect::<Vec<_>>(),
        "withdrawn": withdrawn.collect::<Vec<_>>(),
    })
}

fn item_json(item: &OpenItem, scrutiny: &Scrutiny) -> Value {
    let entry = &item.entry;
    let differences = entry.change().differences().iter().map(|change| {
        let mut json = json!({ "path": change.path(), "material": change.is_material() });
        for (side, value) in [("before", change.before()), ("after", change.after())] {
            if let Some(value) = value {
                crate::terminal::set(&mut json, side, value);
            }
        }
        json
    });
    let declaration = entry.offered().document().ok().and_then(|it| it.root().to_value().ok());
    json!({
        "kind": entry.kind().as_str(),
        "name": entry.key(),
        "source": item.source.as_str(),
        "change": entry.change().as_str(),
        "withheld": entry.withheld().map(|why| why.code()),
        "approvable": entry.is_pending(),
        "decision": entry.ruling().decision().as_str(),
        "reasons": entry.ruling().reasons().iter().map(|why| why.code()).collect::<Vec<_>>(),
        "capabilities": entry.capabilities(),
        "quarantine": item.quarantine.as_ref().map(|quarantine| quarantine.reason()),
        "warnings": scrutiny.oddities(entry.offered()).sentences,
        "differences": differences.collect::<Vec<_>>(),
        "declaration": declaration,
    })
}
