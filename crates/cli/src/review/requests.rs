//! Offering what a server was refused. Only a person's yes, or `--grant`, grants anything.

use std::path::Path;

use serde_json::{Value, json};
use toolbound_config::{Environment as _, shell_word};
use toolbound_confinement::{Basis, Record, Remedy, Request, Scope, State, mentions};
use toolbound_deployment::config::ThisMachine;
use toolbound_deployment::{Deployment, Server};

use super::stores::{present, stores_under};
use crate::terminal::page::{PLAIN, Page, counted, listed};
use crate::terminal::{self, CAUTION, DIM, GOOD, prompt};

const NO_TO_THE_REST: &str = "refuse the rest";

/// A server's requests that still matter.
#[derive(Default)]
pub(crate) struct Pending {
    /// Those that wait for an answer.
    pub(crate) open: Vec<Record>,
    /// Those that only its publisher could grant.
    unsigned: Vec<Record>,
    /// Variables that were held back, with no sign that it wants them.
    listed: Vec<Record>,
    refused: Vec<Record>,
    pub(crate) occasion: Occasion,
}

/// Why `approve` is looking at a server. Not every want can be observed, so where something seems
/// amiss it also offers what the server has not asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Occasion {
    #[default]
    Routine,
    /// The operator named it, though nothing waits.
    Named,
    /// It has just failed to start.
    Failed,
}

/// What came of offering a server's requests.
#[derive(Default)]
pub(crate) struct Answered {
    /// The deployment as it is now, if anything was granted.
    pub(crate) edited: Option<Deployment>,
    /// How many got a yes or a no.
    pub(crate) count: usize,
}

impl Pending {
    /// A file that cannot be read costs a warning.
    pub(crate) fn of(deployment: &Deployment, server: &Server) -> Self {
        let requests = deployment.requests(server.name()).unwrap_or_else(|fault| {
            terminal::warn(format_args!("ignoring the saved requests: {fault}"));
            Default::default()
        });
        let (mut pending, terms) = (Self::default(), server.terms());
        for record in requests.iter().filter(|it| !server.denies(it)) {
            let list = match (record.remedy(&terms), record.state) {
                (Remedy::Moot, _) | (Remedy::Publisher, State::Refused) => continue,
                (Remedy::Publisher, _) => &mut pending.unsigned,
                (Remedy::Grant, State::Open) => &mut pending.open,
                (Remedy::Grant, State::Listed) => &mut pending.listed,
                (Remedy::Grant, State::Refused) => &mut pending.refused,
            };
            list.push(record.clone());
        }
        pending
    }

    /// Leaves only the open requests of these tools.
    pub(crate) fn keep_for(&mut self, tools: &[String]) {
        let names = || tools.iter().map(|name| name.strip_prefix("tool:").unwrap_or(name));
        self.open.retain(|record| names().any(|name| record.tools.contains(name)));
        *self = Self { open: std::mem::take(&mut self.open), ..Self::default() };
    }

    /// A server that fails to start may say which variable it lacks.
    pub(crate) fn after_failure(&mut self, last_words: &str) {
        self.occasion = Occasion::Failed;
        let is_meant = |record: &mut Record| match &record.request {
            Request::Env(name) => mentions(last_words, name),
            _ => false,
        };
        self.open.extend(self.listed.extract_if(.., is_meant));
    }

    pub(crate) fn to_json(&self) -> Value {
        let lists = [
            ("open", &self.open),
            ("not-signed", &self.unsigned),
            ("held-back", &self.listed),
            ("refused", &self.refused),
        ];
        let each = lists.into_iter().flat_map(|(state, list)| {
            list.iter().map(move |it| {
                let grant = it.request.to_string();
                json!({ "grant": grant, "scope": it.scope, "state": state, "tools": it.tools })
            })
        });
        each.collect()
    }

    /// Asks about each open request, and writes each answer before the next question.
    pub(crate) fn ask(
        &mut self,
        deployment: &Deployment,
        server: &Server,
    ) -> anyhow::Result<Answered> {
        let (name, mut answered) = (server.name(), Answered::default());
        let has_any = !self.open.is_empty() || !self.listed.is_empty();
        if self.occasion == Occasion::Failed && has_any {
            let mut page = Page::new();
            page.gap();
            page.line(CAUTION, format_args!("{name} did not start. What it lacks may be why."));
            page.print()?;
        }
        if self.occasion != Occasion::Routine && self.open.is_empty() {
            self.open = std::mem::take(&mut self.listed);
        }
        // What only a publisher can grant has no answer, so it is shown once for each time.
        let _warned_of_already = deployment.edit_requests(name, |all| {
            self.unsigned.iter().for_each(|it| all.forget(it));
            all.forget_moot(&server.terms());
        });
        let mut refuses_all = false;
        while let Some(record) = self.open.first().cloned() {
            let choices: &[&str] = match self.open.len() {
                1 => &["yes", "no"],
                _ => &["yes", "no", NO_TO_THE_REST],
            };
            let answer = if refuses_all {
                NO_TO_THE_REST
            } else {
                let mut page = Page::new();
                page.gap();
                page.line(CAUTION, sentence(name, &record));
                page.print()?;
                let Some(answer) = prompt::choose("Grant that?", choices, "no")? else { break };
                answer
            };
            refuses_all = answer == NO_TO_THE_REST;
            self.open.remove(0);
            answered.count += 1;
            if answer != "yes" {
                deployment.edit_requests(name, |requests| requests.refuse(&record))?;
                self.refused.push(record);
                continue;
            }
            let edited = grant(answered.edited.as_ref().unwrap_or(deployment), server, &record)?;
            granted(&edited, &record).print()?;
            // A folder that was granted answers for the files in it.
            let now = edited.server_on_disk(name)?;
            self.open.retain(|other| other.remedy(&now.terms()) == Remedy::Grant);
            answered.edited = Some(edited);
        }
        Ok(answered)
    }

    /// Lists what was not answered, and how to grant it.
    pub(crate) fn show(&self, server: &Server) -> std::io::Result<()> {
        let mut page = Page::new();
        let command = |what: &str| format!("{} --grant {what}", server.policy().approve_command);
        let word = |record: &Record| shell_word(&spelt(&record.request));
        if [&self.open, &self.unsigned, &self.listed, &self.refused].iter().any(|it| !it.is_empty())
        {
            page.gap();
        }
        if !self.open.is_empty() {
            let requests = counted(self.open.len(), "request");
            page.line(CAUTION, format_args!("Not granted: {requests}. --yes grants none."));
        }
        for record in &self.open {
            page.field("request", PLAIN, sentence(server.name(), record));
            page.command("to grant", command(&word(record)));
        }
        for record in &self.unsigned {
            page.field("request", CAUTION, sentence(server.name(), record));
        }
        if !self.unsigned.is_empty() {
            page.field("", PLAIN, NOT_SIGNED);
        }
        if !self.listed.is_empty() {
            page.field("held back", DIM, listed(self.listed.iter().map(|it| subject(&it.request))));
            page.command("if needed", command("env:NAME"));
        }
        if !self.refused.is_empty() {
            page.field("refused", DIM, listed(self.refused.iter().map(word)));
            page.command("to undo", command("WHAT"));
        }
        let basis = server.terms().plan_or_baseline().map(|plan| plan.basis());
        let is_offered = self.occasion != Occasion::Routine && basis == Some(Basis::Baseline);
        let stores = if is_offered { present() } else { Vec::new() };
        if !stores.is_empty() {
            page.field("hidden", DIM, listed(stores));
            page.command("if needed", command("STORE"));
        }
        page.print()
    }
}

pub(super) const NOT_SIGNED: &str = "Its signed block lacks that, and the config can only narrow a signed \
    block. Its publisher must sign a wider one.";

pub(super) fn grant(
    deployment: &Deployment,
    server: &Server,
    record: &Record,
) -> anyhow::Result<Deployment> {
    let (name, what) = (server.name(), record.request.to_string());
    let edited = match (record.scope, record.request.exception(), record.request.block()) {
        (Scope::Baseline, Some((list, item)), _) => {
            deployment.grant(server, &what, |config| config.with_exception(name, list, item))?
        }
        (Scope::Sandbox, _, Some(block)) => {
            let block = block.map_err(anyhow::Error::msg)?;
            deployment.grant(server, &what, |config| config.with_block(name, &block))?
        }
        _ => {
            let Request::Argument(tool, argument) = &record.request else {
                anyhow::bail!("the config has no way to grant {what}")
            };
            deployment.grant(server, &what, |config| config.with_any(server, tool, argument))?
        }
    };
    let now = edited.server_on_disk(name)?;
    edited.edit_requests(name, |requests| {
        requests.forget(record);
        requests.forget_moot(&now.terms());
    })?;
    Ok(edited)
}

pub(super) fn granted(deployment: &Deployment, record: &Record) -> Page {
    let (mut page, config) = (Page::new(), deployment.config().path().display());
    page.line(GOOD.bold(), format_args!("Granted {} in {config}", spelt(&record.request)));
    page
}

/// Such as `aws tried to read ~/.aws/credentials`.
fn sentence(server: &str, record: &Record) -> String {
    // The server picks its paths and its tools' names, and their words must not pass for ours.
    let quoted = |text: &String| match text.bytes().all(|b| b.is_ascii_graphic() && b != b'"') {
        true => text.clone(),
        false => format!("{text:?}"),
    };
    let what = quoted(&subject(&record.request));
    let attempt = match &record.request {
        Request::Read(path) => format!("tried to read {what}{}", extent(path.as_ref())),
        Request::Write(path) => format!("tried to write {what}{}", extent(path.as_ref())),
        Request::Socket(_) => format!("tried to reach the socket {what}"),
        Request::Connect(_) if what.ends_with(']') || !what.contains(':') => {
            format!("tried to connect to {what} (any port)")
        }
        Request::Connect(_) => format!("tried to connect to {what}"),
        Request::Subprocess => "tried to start another program".to_owned(),
        Request::Env(_) => format!("was not given the variable {what}"),
        Request::Argument(tool, name) => {
            let refusal = format!("refused a call of {tool:?} for its argument {name:?}");
            return format!("{server}'s rules {refusal}. A grant allows any value there.");
        }
    };
    let during = if record.tools.is_empty() { "" } else { ", in a call of " };
    format!("{server} {attempt}{during}{}", listed(record.tools.iter().map(quoted)))
}

/// What a grant of this path gives beyond one file.
fn extent(path: &Path) -> String {
    match stores_under(path) {
        stores if !stores.is_empty() => {
            format!(" (the whole folder, with the secrets of {})", listed(stores))
        }
        _ if path.is_dir() => " (the whole folder)".to_owned(),
        _ if path.exists() => String::new(),
        _ => " (and anything under it)".to_owned(),
    }
}

/// As `--grant` takes it, with `~` for the home folder.
pub(super) fn spelt(request: &Request) -> String {
    let mut request = request.clone();
    if let (Some(path), Some(home)) = (request.path_mut(), ThisMachine.home())
        && let Ok(rest) = Path::new(path).strip_prefix(home)
    {
        *path = format!("~/{}", rest.display()).trim_end_matches('/').to_owned();
    }
    request.to_string()
}

fn subject(request: &Request) -> String {
    spelt(request).split_once(':').map(|(_, subject)| subject.to_owned()).unwrap_or_default()
}
