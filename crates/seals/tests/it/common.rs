use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use toolbound_jcs::{Digest, Document};
use toolbound_jose::{Algorithm, PrivateKey, Typ};
use toolbound_seals::{
    Call, Delegation, Error, Grant, PendingCall, Replay, RevocationCheck, Sealed, Sealer,
    VerifiedCall, Verifier,
};

pub(crate) const SERVER: &str = "urn:example:fs";
pub(crate) const OTHER_SERVER: &str = "urn:example:mail";
pub(crate) const TOOL: &str = "read";
pub(crate) const ARGUMENTS: &str = r#"{"path":"/srv/acme/app/main.rs","head":5}"#;
pub(crate) const LINK: Typ = Typ::new("toolbound-link+jws");
pub(crate) const CALL: Typ = Typ::new("toolbound-call+jws");
pub(crate) const START: u64 = 1_800_000_000;

pub(crate) fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(START + seconds)
}

pub(crate) fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_random(Algorithm::EdDsa, &[seed; 32]).unwrap()
}

pub(crate) fn host() -> PrivateKey {
    key(1)
}

pub(crate) fn planner() -> PrivateKey {
    key(2)
}

pub(crate) fn worker() -> PrivateKey {
    key(3)
}

pub(crate) fn bound(prefix: &str) -> String {
    json!([{"tool": TOOL, "args": {"path": {"prefix": prefix}}}]).to_string()
}

pub(crate) fn hop(component: &str, prefix: &str) -> String {
    format!(r#"{{"component":"{component}","bound":{}}}"#, bound(prefix))
}

pub(crate) fn root_grant(bound: &str) -> Grant {
    Grant::new("host", bound).with_servers([SERVER, OTHER_SERVER]).with_expiry(at(3600))
}

pub(crate) fn issue(grant: &Grant, holder: PrivateKey) -> Delegation {
    Delegation::issue(&host(), grant, holder.public(), at(0)).unwrap().with_key(holder).unwrap()
}

pub(crate) fn planners() -> Delegation {
    issue(&root_grant(&bound("/srv/")), planner())
}

pub(crate) fn narrowed(from: &Delegation, holder: PrivateKey) -> Delegation {
    let grant =
        Grant::new("planner", bound("/srv/acme/")).with_servers([SERVER]).with_expiry(at(1800));
    from.delegate(&grant, holder.public(), at(0)).unwrap().with_key(holder).unwrap()
}

pub(crate) fn workers() -> Delegation {
    narrowed(&planners(), worker())
}

pub(crate) fn verifier() -> Verifier {
    Verifier::new([host().public().thumbprint()], SERVER)
}

/// A call as it travels. Text, so that a test can spell its JSON any way.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) provenance: String,
    pub(crate) seals: String,
    pub(crate) tool: String,
    pub(crate) arguments: String,
}

impl Request {
    pub(crate) fn of(sealed: &Sealed, arguments: &str) -> Self {
        Self {
            provenance: sealed.provenance().to_owned(),
            seals: sealed.seals().to_owned(),
            tool: TOOL.to_owned(),
            arguments: arguments.to_owned(),
        }
    }

    pub(crate) fn seal(sealer: &Sealer, hop: &str, arguments: &str, time: u64, nonce: u8) -> Self {
        let document = Document::parse(arguments.as_bytes()).unwrap();
        let call = Call::new(SERVER, TOOL, Some(document.root()));
        Self::of(&sealer.seal(call, hop, at(time), [nonce; 16]).unwrap(), arguments)
    }

    pub(crate) fn under(delegation: &Delegation, time: u64, nonce: u8) -> Self {
        let sealer = Sealer::from_delegation(delegation).unwrap();
        Self::seal(&sealer, &hop("worker", "/srv/acme/app/"), ARGUMENTS, time, nonce)
    }

    /// Host, planner, worker.
    pub(crate) fn honest() -> Self {
        Self::under(&workers(), 0, 0)
    }

    pub(crate) fn parts(&self) -> (Value, Value) {
        (self.provenance.parse().unwrap(), self.seals.parse().unwrap())
    }

    /// Edits the provenance object and the seals.
    pub(crate) fn edit(&self, edit: impl FnOnce(&mut Value, &mut Value)) -> Self {
        let (mut provenance, mut seals) = self.parts();
        edit(&mut provenance, &mut seals);
        Self { provenance: provenance.to_string(), seals: seals.to_string(), ..self.clone() }
    }

    pub(crate) fn verify(&self, verifier: &Verifier, time: u64) -> Result<PendingCall, Error> {
        let [provenance, seals, arguments] = self.documents();
        let (provenance, seals) = (Some(provenance.root()), Some(seals.root()));
        verifier.verify(provenance, seals, &self.tool, Some(arguments.root()), at(time))
    }

    pub(crate) fn retry(&self, verifier: &Verifier, time: u64) -> Result<PendingCall, Error> {
        let [provenance, seals, arguments] = self.documents();
        let (provenance, seals) = (Some(provenance.root()), Some(seals.root()));
        verifier.verify_retry(provenance, seals, &self.tool, Some(arguments.root()), at(time))
    }

    pub(crate) fn verdict(&self) -> &'static str {
        verdict(self.verify(&verifier(), 0))
    }

    fn documents(&self) -> [Document<'_>; 3] {
        [&self.provenance, &self.seals, &self.arguments]
            .map(|text| Document::parse(text.as_bytes()).unwrap())
    }
}

pub(crate) fn verdict<T>(result: Result<T, Error>) -> &'static str {
    result.map_or_else(|error| error.code(), |_| "ok")
}

pub(crate) fn first_use(pending: PendingCall) -> VerifiedCall {
    pending.confirm(RevocationCheck::NoneRevoked, Replay::FirstUse).unwrap()
}

pub(crate) fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().unwrap()
}

// What follows is a dishonest holder's own tooling: the documented format, without the crate.

pub(crate) fn digest(value: &Value) -> Value {
    Digest::of(toolbound_jcs::to_vec(value).unwrap()).to_string().into()
}

fn payload(seal: &Value) -> Value {
    let mut payload = seal.clone();
    payload.as_object_mut().unwrap().remove("jws");
    payload
}

pub(crate) fn resign(seal: &mut Value, key: &PrivateKey, typ: Typ) {
    seal["jws"] = key.sign_detached(typ, &toolbound_jcs::to_vec(&payload(seal)).unwrap()).into();
}

/// Signs the call seal again so that it follows whatever links there now are.
pub(crate) fn reseal_call(seals: &mut Value, key: &PrivateKey) {
    let links = list(&mut seals["links"]).clone();
    let call = &mut seals["call"];
    call["index"] = links.len().into();
    call["by"] = key.public().thumbprint().to_string().into();
    match links.last() {
        Some(link) => call["prev"] = digest(&payload(link)),
        None => drop(call.as_object_mut().unwrap().remove("prev")),
    }
    resign(call, key, CALL);
}
