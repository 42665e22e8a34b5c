//! The guard and the router, between a host and several processes that all say anything.
//!
//! A call reaches only a process that is confined as its tool is, and only that one can answer it.
//! Each field is a step: a letter, which [`World::step`] explains, and then its text.
#![no_main]

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use toolbound_confinement::{
    Action, Loss, ProcessId, Profile, Program, Request, Requests, Router, Safeguards, Terms,
};
use toolbound_declarations::{Issue, Kind, Listing, ManifestDraft};
use toolbound_fuzz::{SEPARATOR, now, reached, text};
use toolbound_guard::{
    AbsentProvenance, ClearedCall, Closure, Event, Guard, Ledger, NoLedger, Outlet, Policy,
    Screening, Unavailable,
};
use toolbound_jose::{Algorithm, KeySet, PrivateKey};
use toolbound_regate::{Facts, Offer, ServerLock, Signing, Unsigned, review};
use toolbound_sandbox_capabilities::Level;
use toolbound_wire::{Frame, Id, Message, Parser, is_hidden};

/// A process signs its text with this and its number. No input may hold it.
const MARK: &str = "Zq7by";

/// `a` reads `folder`, and `b` reads `/b`.
fn catalogue(folder: &str) -> Value {
    let tool = |name, folder| {
        let trust = json!({ "effect": "read-only", "egress": "none", "dataSensitivity": "public",
            "capabilities": { "filesystem": { "read": [folder] } } });
        json!({ "name": name, "trust": trust })
    };
    json!({ "tools": [tool("a", folder), tool("b", "/b")] })
}

fn listing(folder: &str) -> Listing {
    Listing::parse(catalogue(folder).to_string().as_bytes()).unwrap()
}

fn approving(offer: &Offer, server: Option<&str>) -> Policy {
    let mut policy = Policy::new("s", "guard", AbsentProvenance::Originate);
    policy.trust.server = server.map(|uri| uri.parse().unwrap());
    (policy.limits.requests, policy.limits.message_bytes, policy.limits.nesting) = (8, 3000, 32);
    let mut lock = ServerLock::default();
    let first = review(offer, &Facts::new(&policy.trust, &lock, now()));
    lock.record(first.entries().iter().map(|entry| entry.consent(Unsigned::Allow).unwrap()));
    policy.approved = Some(lock);
    policy
}

/// The guard takes the tools as unsigned, so that no process has to serve a manifest.
static GUARDS: LazyLock<Arc<Policy>> =
    LazyLock::new(|| Arc::new(approving(&Offer::unsigned(listing("/a")), None)));

/// What the router plans from: the first grant to `a`, a narrower one and a wider one.
static PLANS: LazyLock<[Policy; 3]> = LazyLock::new(|| {
    ["/a/in", "/a/in/less", "/a"].map(|folder| {
        let (server, mut stamped) = ("urn:example:s", Listing::new());
        let plain = listing(folder);
        stamped.replace(Kind::Tool, plain.of(Kind::Tool).iter().map(|it| it.stamped("1").unwrap()));
        let key = PrivateKey::from_random(Algorithm::EdDsa, &[1; 32]).unwrap();
        let issue = Issue { at: now(), lifetime: Duration::from_secs(3600), nonce: [1; 16] };
        let publisher = "https://example.org/p.json";
        let draft = ManifestDraft::new(server.parse().unwrap(), publisher, "2025-11-25", issue);
        let bundle = draft.sign(stamped, &key).unwrap();
        let signed = bundle.signed().clone().with_keys(&KeySet::from_iter([key.public().clone()]));
        approving(&Offer::new(bundle.listing().clone(), Signing::Manifest(signed)), Some(server))
    })
});

/// Each plan with a process for each tool, and then each with one process.
fn terms(index: usize) -> Terms<'static> {
    let mut terms = Terms::new(&PLANS[index % 3]);
    terms.isolates_tools = index % 6 < 3;
    terms
}

fn safeguards() -> Safeguards {
    Safeguards {
        lock: "/etc/toolbound.lock".into(),
        protected: Vec::new(),
        denied: Vec::new(),
        unprotected: None,
        accepted: Vec::new(),
        max_level: Level::Namespaces,
        max_landlock_abi: u32::MAX,
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if memchr::memmem::find(input, MARK.as_bytes()).is_some() {
        return;
    }
    let mut peers = Peers {
        router: Router::new(terms(0).plan(), &safeguards(), |path| Some(path.to_owned())),
        clock: Instant::now(),
        processes: Vec::new(),
        speaker: None,
        calls: BTreeSet::new(),
        for_guard: VecDeque::new(),
        ledger: NoLedger,
    };
    peers.act();
    let mut world = World { guard: Guard::new(GUARDS.clone(), [1; 32], peers), now: now() };
    for step in input.split(|&byte| byte == SEPARATOR).take(64) {
        let Some((&letter, rest)) = step.split_first() else { continue };
        world.step(letter, rest);
        if !world.goes_on() {
            break;
        }
        if !world.guard.awaits_answers() {
            assert_eq!(world.guard.outlet_mut().in_flight(), 0, "the router kept a closed request");
        }
    }
    world.guard.server_closed("server.gone", "it ended", world.now);
    assert!(!world.guard.awaits_answers(), "a request was left open");
});

struct World {
    guard: Guard<Peers>,
    now: SystemTime,
}

impl World {
    fn step(&mut self, letter: u8, rest: &[u8]) {
        let peers = self.guard.outlet_mut();
        let count = peers.processes.len();
        match letter {
            // The host says this.
            b'h' => self.guard.from_host(rest.to_vec(), (), self.now),
            // That process says this, with `$` for its oldest request's id and `@` for its mark.
            b'0'..=b'9' => {
                let number = usize::from(letter - b'0') % count;
                let asked = &mut peers.processes[number].asked;
                let oldest = rest.contains(&b'$').then(|| asked.pop_front()).flatten();
                let id = oldest.as_ref().map_or("$", |(id, _)| id.as_json());
                let marked = text(rest).replace('@', &format!("{MARK}{number}."));
                let message =
                    if marked.is_empty() { rest.to_vec() } else { marked.replace('$', id).into() };
                self.says(Some(number), message);
            }
            // Every process that was asked for runs. With no text, each also answers all.
            b'a' => self.serve(rest.is_empty()),
            // A process ends.
            b'l' => peers.router.lost(peers.processes[rest.len() % count].id, Loss::Ended),
            // The operator approves another plan.
            b'p' => peers.router.replan(&terms(rest.len()), &safeguards(), Program::Same),
            b't' => {
                let time = Duration::from_secs(1 + 30 * rest.len() as u64);
                (peers.clock, self.now) = (peers.clock + time, self.now + time);
                peers.router.tick(peers.clock);
                peers.act();
                self.guard.tick(self.now);
            }
            // This is read as what denials asked for: one request, or a file of them.
            b'q' => requests(rest),
            _ => {}
        }
        self.guard.outlet_mut().act();
    }

    /// Tells the guard what the router has for it. False once the session is over.
    fn goes_on(&mut self) -> bool {
        while let Some(action) = self.guard.outlet_mut().for_guard.pop_front() {
            match action {
                Action::Notify(message) => self.says(None, message.into()),
                Action::Fail(id, loss) => self.guard.give_up(&id, loss.code(), "lost", self.now),
                Action::Refresh => self.guard.refresh(self.now),
                _ => return false,
            }
        }
        true
    }

    fn says(&mut self, speaker: Option<usize>, message: Vec<u8>) {
        self.guard.outlet_mut().speaker = speaker;
        self.guard.from_server(message, (), self.now);
    }

    fn serve(&mut self, answers: bool) {
        for _ in 0..2000 {
            let peers = self.guard.outlet_mut();
            if let Some(process) = peers.processes.iter_mut().find(|it| !it.has_started) {
                process.has_started = true;
                peers.router.started(process.id);
                peers.act();
                continue;
            }
            let mut all = peers.processes.iter_mut().enumerate().filter(|_| answers);
            let Some((number, (id, method))) =
                all.find_map(|(at, it)| Some((at, it.asked.pop_front()?)))
            else {
                return;
            };
            let result = match &*method {
                "tools/list" => catalogue("/a"),
                "initialize" | "server/discover" => json!({ "capabilities": { "tools": {} } }),
                "tools/call" => json!({ "content": [], "by": format!("{MARK}{number}.") }),
                _ => json!({}),
            };
            let answer = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, id.as_json());
            self.says(Some(number), answer.into());
        }
        panic!("the guard asks without end");
    }
}

struct Process {
    id: ProcessId,
    profile: Profile,
    workload: toolbound_confinement::Workload,
    has_started: bool,
    has_ended: bool,
    /// The id and method of each request that it has not answered.
    asked: VecDeque<(Id, String)>,
    ever_asked: BTreeSet<Id>,
}

struct Peers {
    router: Router,
    clock: Instant,
    processes: Vec<Process>,
    /// `None` for the router itself.
    speaker: Option<usize>,
    /// The ids that calls have had.
    calls: BTreeSet<Id>,
    for_guard: VecDeque<Action>,
    ledger: NoLedger,
}

impl Peers {
    fn act(&mut self) {
        while let Some(action) = self.router.next_action() {
            match action {
                Action::Start(start) => self.processes.push(Process {
                    id: start.process,
                    profile: start.confinement.expect("a confined server stays confined").1,
                    workload: start.workload,
                    has_started: false,
                    has_ended: false,
                    asked: VecDeque::new(),
                    ever_asked: BTreeSet::new(),
                }),
                Action::Send { process, message, .. } => self.deliver(process, &message),
                Action::Stop(id) | Action::Kill(id) => {
                    reached!("a process that is replaced or lost");
                    self.processes.iter_mut().find(|it| it.id == id).unwrap().has_ended = true;
                }
                Action::Close(_) => unreachable!("the host has not left"),
                other => self.for_guard.push_back(other),
            }
        }
    }

    fn deliver(&mut self, to: ProcessId, message: &[u8]) {
        let process = self.processes.iter_mut().find(|it| it.id == to).unwrap();
        assert!(!process.has_ended, "a message for a process that was stopped");
        let Message::Request { id, method, params } = parse(message) else { return };
        if method == "tools/call" {
            reached!("a call in a process");
            let tool = toolbound_wire::edit::get_text(params.unwrap(), &["name"]).unwrap();
            let granted = self.router.plan().unwrap().block_for(Some(&tool));
            assert!(process.profile.block.is_within(granted), "{tool} runs with more than its own");
            self.calls.insert(id.clone());
        }
        process.ever_asked.insert(id.clone());
        process.asked.push_back((id, method.into_owned()));
    }

    /// Calls that living processes are still taken to be working on.
    fn in_flight(&self) -> usize {
        let living = self.processes.iter().filter(|it| !it.has_ended);
        let calls = |it: &Process| {
            it.workload.suspects().requests().filter(|(_, work)| work.tool().is_some()).count()
        };
        living.map(calls).sum()
    }

    fn heard(&self, message: &Message<'_>) {
        let Message::Response { id: Some(id), outcome: Ok(result) } = message else { return };
        for (number, process) in self.processes.iter().enumerate() {
            if self.calls.contains(id) && result.contains(&format!("{MARK}{number}.")) {
                reached!("a process's answer to a call");
                assert!(process.ever_asked.contains(id), "{number} answered for another");
            }
        }
    }
}

fn parser() -> Parser {
    Parser::new().allow_lone_surrogates()
}

fn parse(message: &[u8]) -> Message<'_> {
    Message::parse(message, &parser()).unwrap_or_else(|error| panic!("{error}: {}", text(message)))
}

impl Outlet for Peers {
    type Context = ();

    fn send_host(&mut self, message: Vec<u8>, (): ()) {
        match Frame::parse(&message, &parser()).expect("the host gets messages") {
            Frame::Single(single) => self.heard(&single),
            Frame::Batch(items) => {
                reached!("a batch's answers");
                items.iter().for_each(|item| self.heard(&parse(item.as_bytes())));
            }
        }
    }

    fn send_server(&mut self, message: Vec<u8>, (): ()) {
        self.send_parsed(&parse(&message), message.clone(), ());
    }

    fn send_parsed(&mut self, parsed: &Message<'_>, message: Vec<u8>, (): ()) {
        self.router.send(parsed, message);
        self.act();
    }

    fn send_call(&mut self, call: ClearedCall<'_>, (): ()) {
        self.router.send_call(call);
        self.act();
    }

    fn screen(&mut self, parsed: &Message<'_>, message: &[u8]) -> Screening {
        let Some(number) = self.speaker else { return Screening::Take };
        let screening = self.router.screen(self.processes[number].id, parsed, message, 4);
        self.act();
        screening
    }

    fn request_closed(&mut self, request: &Id, how: Closure<'_>) {
        self.router.request_closed(request, how, self.clock);
        self.act();
    }

    fn record(&mut self, _: Event<'_>, _: SystemTime) -> Result<(), Unavailable> {
        Ok(())
    }

    fn ledger(&mut self) -> &mut dyn Ledger {
        &mut self.ledger
    }
}

fn requests(input: &[u8]) {
    if let Ok(request) = text(input).parse::<Request>() {
        reached!("a request to grant");
        assert_eq!(request.to_string(), text(input));
        assert!(!text(input).contains(is_hidden) && request.block().is_none_or(|it| it.is_ok()));
    }
    if let Ok(requests) = Requests::parse(input) {
        reached!("a file of requests");
        assert_eq!(Requests::parse(requests.to_json().as_bytes()).expect("a saved file"), requests);
    }
}
