use serde_json::{Value, json};
use toolbound_declarations::{Issue, Kind, ManifestDraft};
use toolbound_regate::{Choices, Offer, OpenItems, SavedReview, Unsigned, WouldEndSandbox};
use toolbound_trust_policy::HostKind;

use crate::support::*;

/// A quarantine is its tool's name, or `*` for the whole server's.
type Open = OpenItems<String>;

const NONE: [&str; 0] = [];
const BEFORE_LOCK: bool = true;
const SINCE_LOCK: bool = false;

/// Tools from `name` or `name=description`.
fn tools(specs: &[&str]) -> Value {
    let tool = |spec: &&str| {
        let (name, description) = spec.split_once('=').unwrap_or((spec, ""));
        json!({ "name": name, "description": description })
    };
    json!({ "tools": Vec::from_iter(specs.iter().map(tool)) })
}

fn plain(specs: &[&str]) -> Offer {
    unsigned(&tools(specs))
}

fn by(seed: u8, issued: u64, specs: &[&str]) -> Offer {
    signed(&tools(specs), &key(seed), issued)
}

fn approving(offer: &Offer) -> Guard {
    let mut guard = Guard::new();
    guard.approve(offer);
    guard
}

fn open(guard: &mut Guard, live: Option<&Offer>, saved: Option<(&Offer, bool)>) -> Open {
    let live = live.map(|offer| guard.review(offer));
    let saved = saved
        .map(|(offer, predates_lock)| SavedReview { review: guard.review(offer), predates_lock });
    OpenItems::new(live, saved, |_| None).unwrap()
}

/// A whole server's quarantine restricts each of its tools, as it does in a guard.
fn quarantining(guard: &mut Guard, live: &Offer, quarantines: &[&str]) -> Open {
    let names = live.listing.of(Kind::Tool).iter().map(|tool| tool.name().to_owned());
    let is_held = |name: &String| quarantines.iter().any(|it| *it == "*" || it == name);
    guard.restrictions.quarantined_tools = names.filter(is_held).collect();
    let find = |tool: Option<&str>| {
        let name = tool.unwrap_or("*");
        quarantines.contains(&name).then(|| name.to_owned())
    };
    OpenItems::new(Some(guard.review(live)), None, find).unwrap()
}

fn shown(open: &Open) -> Vec<String> {
    open.items.iter().map(|item| format!("{} {}", item.source.as_str(), item.entry.key())).collect()
}

fn everything(open: &Open, unsigned: Unsigned) -> Choices<'_, String> {
    Choices { approve: open.items.iter().collect(), ..Choices::new(unsigned) }
}

fn approved(guard: &Guard) -> Vec<&str> {
    guard.lock.approvals().map(|approval| approval.declaration().key()).collect()
}

#[test]
fn with_no_review_there_is_nothing_to_ask() {
    assert!(Open::new(None, None, |_| None).is_none());
}

#[test]
fn what_is_pending_or_withheld_is_open() {
    let mut guard = approving(&plain(&["same", "changed", "revoked", "retitled"]));
    guard.restrictions.revoked_tools.insert("revoked".into());
    let now = tools(&["same", "changed=More.", "revoked", "retitled", "new"]);
    let now = unsigned(&edited(now, "/tools/3/title", json!("T")));
    let names = ["changed", "revoked", "retitled", "new"];
    assert_eq!(shown(&open(&mut guard, Some(&now), None)), names.map(|it| format!("live {it}")));
    let saved = open(&mut guard, None, Some((&now, SINCE_LOCK)));
    assert_eq!(shown(&saved), names.map(|it| format!("saved {it}")));
}

#[test]
fn a_saved_offer_adds_only_what_approval_would_expose_and_the_live_one_does_not_raise() {
    let mut guard = approving(&plain(&["retitled"]));
    guard.restrictions.revoked_tools.insert("revoked".into());
    let saved = tools(&["retitled", "revoked", "both=Then.", "for-hosts"]);
    let saved = unsigned(&edited(saved, "/tools/0/title", json!("T")));
    let open = open(&mut guard, Some(&plain(&["both=Now."])), Some((&saved, BEFORE_LOCK)));
    assert_eq!(shown(&open), ["live both", "saved for-hosts"]);
    assert_eq!(open.review.entries().len(), 1);
}

#[test]
fn a_saved_change_is_stale_once_the_server_or_the_lock_says_otherwise() {
    let (current, saved) = (plain(&["a"]), plain(&["a=Old.", "new"]));
    let mut guard = approving(&current);
    let mut sources = |live, age| shown(&open(&mut guard, live, Some((&saved, age))));
    assert_eq!(sources(None, SINCE_LOCK), ["saved a", "saved new"]);
    assert_eq!(sources(None, BEFORE_LOCK), ["stale a", "saved new"]);
    assert_eq!(sources(Some(&current), SINCE_LOCK), ["stale a", "saved new"]);
}

#[test]
fn a_saved_offer_that_would_move_the_signer_is_stale() {
    let current = by(1, 10, &["a"]);
    let mut guard = approving(&current);
    let mut source = |live, saved: Offer, age| shown(&open(&mut guard, live, Some((&saved, age))));
    assert_eq!(source(Some(&current), by(1, 10, &["b"]), SINCE_LOCK), ["saved b"]);
    for moved in [by(2, 10, &["b"]), by(1, 0, &["b"]), plain(&["b"])] {
        assert_eq!(source(Some(&current), moved.clone(), SINCE_LOCK), ["stale b"]);
        assert_eq!(source(None, moved.clone(), BEFORE_LOCK), ["stale b"]);
        assert_eq!(source(None, moved, SINCE_LOCK), ["saved b"]);
    }

    // With nothing on record, no alarm tells two signers apart.
    let issue = Issue { at: at(0), lifetime: std::time::Duration::from_secs(3600), nonce: [1; 16] };
    let other = ManifestDraft::new(SERVER.parse().unwrap(), "urn:other", "2025-11-25", issue);
    for moved in [by(2, 0, &["b"]), sign(&other, &listing(&tools(&["b"])), &key(1))] {
        let open = open(&mut Guard::new(), Some(&current), Some((&moved, SINCE_LOCK)));
        assert_eq!(shown(&open), ["live a", "stale b"]);
    }
}

#[test]
fn a_name_selects_by_key_or_by_kind_and_key() {
    let mut guard = approving(&plain(&["done"]));
    let mut live = tools(&["done", "a", "b"]);
    live["prompts"] = json!([{ "name": "a" }]);
    let all = open(&mut guard, Some(&unsigned(&live)), Some((&plain(&["c"]), SINCE_LOCK)));
    let kept = |names: &[&str]| {
        let (mut open, names) = (all.clone(), Vec::from_iter(names.iter().map(|&it| it.into())));
        let unknown = open.keep_named(&names).err().map(str::to_owned);
        let name = |entry: &toolbound_regate::Entry| format!("{}:{}", entry.kind(), entry.key());
        (Vec::from_iter(open.items.iter().map(|item| name(&item.entry))).join(" "), unknown)
    };
    assert_eq!(kept(&["a"]), ("tool:a prompt:a".into(), None));
    assert_eq!(kept(&["prompt:a", "c", "done"]), ("prompt:a tool:c".into(), None));
    for unknown in ["prompt:b", "toola", "z"] {
        let untouched = "tool:a tool:b prompt:a tool:c".into();
        assert_eq!(kept(&["a", unknown]), (untouched, Some(unknown.into())));
    }
}

#[test]
fn a_whole_servers_quarantine_is_one_question_that_only_a_release_ends() {
    let mut guard = approving(&plain(&["covered", "own", "changed"]));
    let now = plain(&["covered", "own", "changed=More."]);
    let open = quarantining(&mut guard, &now, &["*", "own"]);
    assert_eq!(shown(&open), ["live own", "live changed"]);

    let tools = open.plan(&everything(&open, Unsigned::Allow));
    assert_eq!(Vec::from_iter(tools.ended_quarantines()), ["own"]);
    assert!(!tools.releases_server());

    let server = open.plan(&Choices { release: true, ..Choices::new(Unsigned::ByPolicy) });
    assert_eq!(Vec::from_iter(server.ended_quarantines()), ["*"]);
    assert!(server.releases_server() && !server.edits_lock());
}

#[test]
fn a_quarantine_outlasts_an_approval_that_its_tool_cannot_have() {
    let now = plain(&["a", "revoked"]);
    let mut guard = approving(&now);
    guard.restrictions.revoked_tools.insert("revoked".into());
    let open = quarantining(&mut guard, &now, &["a", "revoked"]);
    let plan = open.plan(&Choices { release: true, ..everything(&open, Unsigned::Allow) });
    assert_eq!(Vec::from_iter(plan.ended_quarantines()), ["a"]);
    assert!(!plan.releases_server());
}

#[test]
fn a_prompt_does_not_end_the_quarantine_of_a_tool_of_its_name() {
    let mut guard = approving(&plain(&["a"]));
    let mut now = tools(&["a"]);
    now["prompts"] = json!([{ "name": "a" }]);
    let mut open = quarantining(&mut guard, &unsigned(&now), &["a"]);
    open.keep_named(&["prompt:a".into()]).unwrap();
    let plan = open.plan(&everything(&open, Unsigned::ByPolicy));
    assert_eq!((plan.approved().len(), plan.ended_quarantines().count()), (1, 0));
}

#[test]
fn what_the_policy_denies_is_approved_only_when_unsigned_is_allowed() {
    let mut guard = Guard::new();
    guard.settings.host = HostKind::Autonomous;
    let open = open(&mut guard, Some(&plain(&["a"])), None);
    assert_eq!(open.items[0].obstacle(Unsigned::ByPolicy).unwrap().code(), "regate.policy-denied");
    for (unsigned, expected) in [(Unsigned::ByPolicy, &NONE[..]), (Unsigned::Allow, &["a"])] {
        let plan = open.plan(&everything(&open, unsigned));
        assert_eq!((plan.unsigned(), plan.edits_lock()), (unsigned, !expected.is_empty()));
        assert_eq!(plan.record(&mut guard.lock, true), Ok(0));
        assert_eq!(approved(&guard), expected);
    }
}

#[test]
fn approvals_are_pruned_only_on_request_and_by_a_live_listing() {
    let (mut guard, now) = (approving(&plain(&["a", "b", "c"])), plain(&["a"]));
    let prune = || Choices { prune: true, ..Choices::new(Unsigned::ByPolicy) };
    let live = open(&mut guard, Some(&now), None);
    let saved = open(&mut guard, None, Some((&now, SINCE_LOCK)));
    for plan in [saved.plan(&prune()), live.plan(&Choices::new(Unsigned::ByPolicy))] {
        assert_eq!((plan.edits_lock(), plan.record(&mut guard.lock, false)), (false, Ok(0)));
    }
    let plan = live.plan(&prune());
    assert_eq!((live.prunable(), plan.edits_lock()), (2, true));
    assert_eq!(plan.record(&mut guard.lock, false), Ok(2));
    assert_eq!(approved(&guard), ["a"]);
    let after = open(&mut guard, Some(&now), None);
    assert!(!after.plan(&prune()).edits_lock());
}

#[test]
fn an_unsigned_approval_may_not_end_a_sandbox_that_rests_on_a_signature() {
    let mut guard = approving(&by(1, 0, &["a", "gone"]));
    let downgrade = open(&mut guard, Some(&plain(&["a"])), None);
    let new_key = open(&mut guard, Some(&by(2, 0, &["a"])), None);
    let record = |open: &Open, unsigned, is_confined_only_if_signed| {
        let (mut lock, choices) =
            (guard.lock.clone(), Choices { prune: true, ..everything(open, unsigned) });
        let outcome = open.plan(&choices).record(&mut lock, is_confined_only_if_signed);
        assert_eq!(lock == guard.lock, outcome.is_err());
        outcome.map(|_| lock.signer().is_some())
    };
    assert_eq!(record(&downgrade, Unsigned::ByPolicy, true), Err(WouldEndSandbox));
    assert_eq!(record(&downgrade, Unsigned::Allow, true), Ok(false));
    assert_eq!(record(&downgrade, Unsigned::ByPolicy, false), Ok(false));
    assert_eq!(record(&new_key, Unsigned::ByPolicy, true), Ok(true));
}

#[test]
fn the_live_signer_is_recorded_even_beside_a_stale_item() {
    let mut guard = Guard::new();
    let open = open(&mut guard, Some(&by(1, 0, &["a"])), Some((&by(2, 0, &["b"]), SINCE_LOCK)));
    open.plan(&everything(&open, Unsigned::ByPolicy)).record(&mut guard.lock, true).unwrap();
    assert_eq!(approved(&guard), ["a", "b"]);
    assert_eq!(guard.lock.signer().unwrap().key(), key(1).public());
}
