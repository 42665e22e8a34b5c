use std::io::Write as _;
use std::path::PathBuf;

use toolbound_runtime::internal::report::{Report, Status};
use toolbound_wire::Inert;

use crate::terminal::{self, BAD, BOLD, CAUTION, DIM, GOOD};
use crate::{Answer, Global};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Hosts' configs to inspect beside those in the usual places
    #[arg(value_name = "HOST_FILE")]
    hosts: Vec<PathBuf>,
    /// Exit 1 if a requirement is not met or not established
    #[arg(long)]
    strict: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Answer> {
    let report = Report::of(&global.deployment()?, &args.hosts);
    if global.json {
        terminal::print_json(&report)?;
    } else {
        print(&report)?;
    }
    let conforms = report.requirements.iter().all(|one| one.status <= Status::Conditional);
    Ok((conforms || !args.strict).into())
}

fn print(report: &Report) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    writeln!(out, "{BOLD}{}{BOLD:#}\n", report.statement)?;
    for one in &report.requirements {
        let style = match one.status {
            Status::Met => GOOD,
            Status::Conditional => CAUTION,
            Status::NotEstablished | Status::NotMet => BAD,
        };
        let status = one.status.as_str().replace('-', " ");
        writeln!(
            out,
            "{} {}: {style}{status}{style:#}\n   {DIM}{}{DIM:#}",
            one.id, one.title, one.detail
        )?;
    }

    writeln!(out, "\n{BOLD}Chain integrity{BOLD:#}")?;
    for server in &report.integrity {
        writeln!(out, "  {}: {}", Inert(&server.server), server.detail)?;
    }

    writeln!(out, "\n{BOLD}The unmediated set U{BOLD:#}")?;
    let mut heading = None;
    for member in &report.unmediated {
        if heading.replace(member.kind) != Some(member.kind) {
            writeln!(out, "  {CAUTION}{}{CAUTION:#}", member.kind.title())?;
        }
        let colon = if member.detail.is_empty() { "" } else { ": " };
        writeln!(out, "    {}{colon}{}", Inert(&member.subject), Inert(&member.detail))?;
    }
    match (report.unmediated.is_empty(), report.not_inspected.is_empty()) {
        (true, true) => writeln!(out, "  Nothing was found")?,
        (true, false) => writeln!(out, "  Unknown")?,
        (false, _) => {}
    }

    for (title, items) in
        [("Not inspected", &report.not_inspected), ("Inspected", &report.inspected)]
    {
        if !items.is_empty() {
            writeln!(out, "\n{BOLD}{title}{BOLD:#}")?;
        }
        for item in items {
            let lines = Vec::from_iter(item.lines().map(|line| Inert(line).to_string()));
            writeln!(out, "  {}", lines.join("\n      "))?;
        }
    }
    Ok(())
}
