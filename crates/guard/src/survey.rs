//! The guard's own requests for what a server declares: its greeting, its lists, its manifest.

use toolbound_declarations::MANIFEST_METHOD;
use toolbound_jcs::Parser;
use toolbound_wire::{Era, Id, List, Listed, PageLimits, Pager, Turn, code, compose, edit};

use crate::Refusal;
use crate::greeting::Greeting;

/// One round of asking. It has one request out at a time.
#[derive(Debug)]
pub(crate) struct Survey {
    era: Era,
    /// The `params` of the host's own list request, where one is being answered.
    host_params: Option<String>,
    limits: PageLimits,
    unfetched: Vec<List>,
    step: Step,
    /// Whether the server offers a manifest, once its greeting is known.
    signed: Option<bool>,
    pub(crate) found: Found,
}

#[derive(Debug)]
enum Step {
    Idle,
    Greeting,
    Page(Pager),
    Manifest,
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) greeting: Option<Greeting>,
    pub(crate) lists: Vec<(List, Listed)>,
    /// The manifest result, or the code of the error that came instead.
    pub(crate) manifest: Option<Result<String, Option<i64>>>,
}

/// Why a survey ended early.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    /// The server answered with this error object.
    Server(String),
    Guard(Refusal),
}

impl Survey {
    pub(crate) fn new(
        era: Era,
        lists: Vec<List>,
        host_params: Option<&str>,
        signed: Option<bool>,
        limits: PageLimits,
    ) -> Self {
        let (host_params, found) = (host_params.map(str::to_owned), Found::default());
        Self { era, host_params, limits, unfetched: lists, step: Step::Idle, signed, found }
    }

    /// The next request to send under `id`, or `None` when all is fetched.
    pub(crate) fn request(&mut self, id: &Id) -> Option<String> {
        if let Step::Idle = self.step {
            self.step = if self.signed.is_none() && self.era.is_stateless() {
                Step::Greeting
            } else if let Some(list) = self.unfetched.pop() {
                let params = self.host_params.clone().unwrap_or_else(|| self.era.params());
                Step::Page(Pager::with_params(list, &params, self.limits))
            } else if self.signed == Some(true) && self.found.manifest.is_none() {
                Step::Manifest
            } else {
                Step::Idle
            };
        }
        match &self.step {
            Step::Idle => None,
            Step::Greeting => Some(compose::request(id, "server/discover", &self.era.params())),
            Step::Page(pager) => Some(pager.request(id)),
            Step::Manifest => Some(compose::request(id, MANIFEST_METHOD, &self.era.params())),
        }
    }

    /// Takes the answer to the last request.
    pub(crate) fn answer(
        &mut self,
        outcome: Result<&str, &str>,
        parser: &Parser,
    ) -> Result<(), Failure> {
        match (std::mem::replace(&mut self.step, Step::Idle), outcome) {
            (Step::Idle, _) => {}
            (Step::Greeting, Ok(result)) => {
                let greeting = Greeting::read(result, parser)
                    .ok_or_else(|| Failure::Guard(unreadable_greeting()))?;
                self.signed = Some(greeting.signed);
                self.found.greeting = Some(greeting);
            }
            // A server that will not introduce itself offers no signature. The lock tells whether it once did.
            (Step::Greeting, Err(_)) => self.signed = Some(false),
            (Step::Page(pager), Ok(result)) => {
                let list = pager.list();
                match pager.turn(result) {
                    Ok(Turn::More(pager)) => self.step = Step::Page(pager),
                    Ok(Turn::Done(listed)) => self.found.lists.push((list, listed)),
                    Err(error) => {
                        let detail = format!("the server's `{}` failed: {error}", list.method());
                        return Err(Failure::Guard(Refusal::new(error.code(), detail)));
                    }
                }
            }
            (Step::Page(pager), Err(error)) => {
                if self.host_params.is_some() || error_code(error) != Some(code::METHOD_NOT_FOUND) {
                    return Err(Failure::Server(error.to_owned()));
                }
                self.found.lists.push((pager.list(), Listed::default()));
            }
            (Step::Manifest, outcome) => {
                self.found.manifest = Some(outcome.map(str::to_owned).map_err(error_code));
            }
        }
        Ok(())
    }
}

pub(crate) fn unreadable_greeting() -> Refusal {
    let detail = "the server's greeting is not an object that reads one way";
    Refusal::new("server.unreadable", detail).with_rpc_code(code::INTERNAL_ERROR)
}

/// The `code` of a JSON-RPC error object.
pub(crate) fn error_code(error: &str) -> Option<i64> {
    edit::get(error, &["code"])?.parse().ok()
}
