//! Finding what commonly breaks, without starting a server or writing a file.

mod checklist;
mod hosts;
mod programs;
mod servers;
mod setup;

use serde_json::json;
use toolbound_deployment::{Deployment, Options, Toolbound};

use self::checklist::{Checklist, Diagnosis, Severity};
use crate::exit::Exit;
use crate::options::Global;
use crate::terminal::page::{PLAIN, Page, counted};
use crate::terminal::{self, BAD, BOLD, CAUTION, DIM, GOOD};

const MARGIN: &str = "           ";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let findings = examine(&global.options());
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let (problems, warnings) = (count(Severity::Problem), count(Severity::Warning));
    let is_well = problems == 0 && (warnings == 0 || !args.strict);
    if global.json {
        terminal::print_json(&json!({ "ok": is_well, "findings": findings }))?;
        return Ok(is_well.into());
    }
    let mut page = Page::new();
    for group in findings.chunk_by(|one, next| one.subject == next.subject) {
        page.line(BOLD, group.first().map_or("", |first| &first.subject));
        group.iter().for_each(|finding| show(&mut page, finding));
        page.gap();
    }
    let (style, verdict) = match problems {
        0 => (GOOD, "No problems".to_owned()),
        _ => (BAD, counted(problems, "problem").to_string()),
    };
    let warnings = counted(warnings, "warning");
    page.line(
        style,
        format_args!(
            "{verdict}, {warnings}. No server was started: `{Toolbound} check` does that."
        ),
    );
    page.print()?;
    Ok(is_well.into())
}

/// Checks the machine, the config and state, each server, and each host's file, in that order.
fn examine(options: &Options) -> Vec<Diagnosis> {
    let mut report = Checklist::default();
    setup::machine(&mut report);
    let deployment = setup::files(&mut report, options);
    if let Some(deployment) = &deployment {
        for name in deployment.config().server_names() {
            servers::examine(&mut report, deployment, name);
        }
    }
    hosts::examine(&mut report, options, deployment.as_ref().map(Deployment::config));
    report.findings
}

fn show(page: &mut Page, finding: &Diagnosis) {
    let mut margin = match finding.severity {
        Severity::Ok => (GOOD, "  ok       "),
        Severity::Warning => (CAUTION, "  warning  "),
        Severity::Problem => (BAD, "  problem  "),
    };
    for line in finding.detail.lines() {
        page.wrapped(margin, MARGIN, &[(PLAIN, line)]);
        margin = (PLAIN, MARGIN);
    }
    if let Some(remedy) = &finding.remedy {
        page.wrapped((DIM, "         → "), MARGIN, &[(BOLD, remedy)]);
    }
}
