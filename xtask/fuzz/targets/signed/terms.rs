//! Rules and terms in sealed links, signed approvals and pending requests.

use std::iter::empty;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use serde_json::json;
use toolbound_fuzz::{now, reached, text};
use toolbound_jcs::{Digest, Document, Node};
use toolbound_jose::{Algorithm, PrivateKey, Thumbprint};
use toolbound_provenance_lattice::{self as lattice, Kinds, LocalBound, Origin, RuleTerms};
use toolbound_seals::{
    Approval, Call, Delegation, Deputy, Error, Grant, Mark, PendingRequest, Sealer, TermStore,
    VerifiedCall, Verifier,
};

const SERVER: &str = "urn:example:fs";
const MINUTE: Duration = Duration::from_secs(60);

static ROOT: LazyLock<PrivateKey> = LazyLock::new(|| key(1));
static APPROVER: LazyLock<PrivateKey> = LazyLock::new(|| key(2));

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_random(Algorithm::EdDsa, &[seed; 32]).unwrap()
}

/// A root delegates `outer`, and its holder `inner`. In both, `@` stands for an approver's key.
/// The last holder calls `source`, which gives `result`, and then makes one call four times.
pub(crate) fn delegated([outer, inner, tool, arguments, result]: [&[u8]; 5]) {
    let approver = APPROVER.public().thumbprint().to_string();
    let written = [outer, inner].map(|rules| text(rules).replace('@', &approver));
    let read = |json: &String| LocalBound::parse_settled(json.as_bytes(), &Default::default());
    let ([Ok(outer), Ok(inner)], Ok(arguments)) =
        (written.each_ref().map(read), Document::parse(arguments))
    else {
        return;
    };
    let Some(holder) = Holder::of(&written) else { return };
    let (tool, arguments, kinds) = (text(tool), arguments.root(), Kinds::new());

    let result = Document::parse(result).ok();
    let remembered = result.as_ref().map(Document::root).filter(|result| {
        let call = holder.call("source", None, 0);
        call.and_then(|call| holder.deputy.remember(&call, None, *result, now())).is_ok()
    });
    let (mut admitted, mut approved) = (0, 0);
    for nonce in 1..=4 {
        if holder.call(tool, Some(arguments), nonce).is_ok() {
            admitted += 1;
        } else if let Some(request) = holder.deputy.pending(now()).expect("its own").pop() {
            reached!("a pending request");
            let approval = request.sign(&APPROVER, now(), MINUTE, [nonce; 16]).expect("a yes");
            approved += u64::from(holder.deputy.grant(&approval, now()).is_ok());
        }
    }
    if admitted == 0 {
        return;
    }

    reached!("a call under two links");
    let call = lattice::Call::from_node(tool, Some(arguments), &kinds);
    let stood = |origin: &Origin| {
        reached!("a call that needs an origin");
        remembered.is_some_and(|it| origin.source().digests(None, it).contains(&origin.value()))
    };
    for rules in [outer, inner] {
        let assessed = rules.assess(None, empty(), &call).expect("a link's rules refuse the call");
        for demand in assessed.demands() {
            let usable = demand.options().iter().filter(|it| it.origins().iter().all(stood));
            let allowance = |rule: &RuleTerms| {
                let yeses = if rule.approvers().is_empty() { 4 } else { approved };
                rule.max_calls().unwrap_or(4).min(yeses)
            };
            let most: u64 = usable.map(allowance).sum();
            assert!(admitted <= most, "{admitted} calls, where the terms allow {most}");
            if admitted < 4 {
                reached!("terms that held a call back");
            }
        }
    }
    assert!(holder.call(tool, Some(arguments), 4).is_err() || admitted < 4, "a replay");
}

struct Holder {
    sealer: Sealer,
    deputy: Deputy,
}

impl Holder {
    fn of([outer, inner]: &[String; 2]) -> Option<Self> {
        let (middle, last) = (key(3), key(4));
        let grant = Grant::new("root", outer).with_servers([SERVER]).with_expiry(now() + MINUTE);
        let first = Delegation::issue(&ROOT, &grant, middle.public(), now()).ok()?;
        let (first, grant) = (first.with_key(middle).unwrap(), Grant::new("middle", inner));
        let second = first.delegate(&grant, last.public(), now());
        let second = second.or_else(|_| first.delegate(&grant.clipped(), last.public(), now()));
        let saved = Delegation::parse(second.ok()?.to_json().as_bytes()).expect("a saved file");
        Some(Self {
            sealer: Sealer::from_delegation(&saved.with_key(last).unwrap()).unwrap(),
            deputy: Deputy::new(Verifier::new([ROOT.public().thumbprint()], SERVER)),
        })
    }

    fn call(
        &self,
        tool: &str,
        arguments: Option<Node<'_>>,
        nonce: u8,
    ) -> Result<VerifiedCall, Error> {
        let hop = json!({ "component": "last", "bound": [{ "tool": tool }] }).to_string();
        let sealed =
            self.sealer.seal(Call::new(SERVER, tool, arguments), &hop, now(), [nonce; 16])?;
        let (chain, seals) = (lattice::META_KEY, toolbound_seals::META_KEY);
        let meta = format!(r#"{{"{chain}":{},"{seals}":{}}}"#, sealed.provenance(), sealed.seals());
        let meta = Document::parse(meta.as_bytes()).expect("what a sealer wrote");
        self.deputy.admit_nodes(Some(meta.root()), tool, arguments, now())
    }
}

/// The text is read as an approval, and as a pending request in a shared state.
pub(crate) fn stored(json: &[u8]) {
    if let Ok(approval) = Approval::parse(json) {
        reached!("an approval");
        let saved = Approval::parse(approval.as_json().as_bytes()).expect("a saved approval");
        assert_eq!((saved.id(), saved.subject()), (approval.id(), approval.subject()));
        let mut edited: serde_json::Value = serde_json::from_slice(json).unwrap();
        edited["tool"] = format!("{}x", edited["tool"].as_str().unwrap()).into();
        assert!(Approval::parse(edited.to_string().as_bytes()).is_err(), "it is for another tool");
    }
    for request in PendingRequest::all(&mut Holding(text(json)), now()).unwrap_or_default() {
        reached!("a stored request");
        if let Ok(approval) = request.sign(&APPROVER, now(), MINUTE, [0; 16]) {
            assert_eq!(approval.subject().id(), request.id(), "the yes is for what was shown");
        }
    }
}

/// A state in which every set has this one value.
struct Holding<'a>(&'a str);

impl TermStore for Holding<'_> {
    fn values(&mut self, _: Digest, _: SystemTime) -> Result<Vec<String>, Error> {
        Ok(vec![self.0.to_owned()])
    }

    fn mark(&mut self, _: &[Mark], _: SystemTime) -> Result<Option<usize>, Error> {
        unreachable!("listing writes nothing")
    }

    fn unmark(&mut self, _: Digest) -> Result<(), Error> {
        unreachable!("listing writes nothing")
    }

    fn are_marked(
        &mut self,
        asked: &[(Digest, Digest)],
        _: SystemTime,
    ) -> Result<Vec<bool>, Error> {
        Ok(vec![false; asked.len()])
    }

    fn is_revoked(&mut self, _: Thumbprint) -> Result<bool, Error> {
        Ok(false)
    }
}
