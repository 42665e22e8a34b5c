mod hosts;
mod requirements;
mod statement;
mod tools;

use std::io::Write as _;
use std::path::PathBuf;

use toolbound_deployment::sandbox::confinement;
use toolbound_deployment::{Deployment, Server};
use toolbound_guard::{Mode, Refusals};
use toolbound_wire::Inert;

use self::statement::{Bypass, Conformance, Integrity, Requirement, Status};
use crate::exit::Exit;
use crate::options::Global;
use crate::terminal::{self, BAD, BOLD, CAUTION, DIM, GOOD};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Hosts' configs to inspect beside those in the usual places
    #[arg(value_name = "HOST_FILE")]
    hosts: Vec<PathBuf>,
    /// Exit 1 if a requirement is not met or not established
    #[arg(long)]
    strict: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let report = Conformance::of(&global.deployment()?, &args.hosts);
    if global.json {
        terminal::print_json(&report)?;
    } else {
        print(&report)?;
    }
    let conforms = report.requirements.iter().all(|one| one.status <= Status::Conditional);
    Ok((conforms || !args.strict).into())
}

impl Conformance {
    /// Inspects the config, the lock, the known hosts' files and `more_hosts`. No server starts.
    fn of(deployment: &Deployment, more_hosts: &[PathBuf]) -> Self {
        let (mut report, config) = (Self::default(), deployment.config());
        report.inspected.push(config.path().display().to_string());
        if config.mode() == Mode::Audit {
            report.add(Bypass::AuditMode, "every server", "calls outside a bound are forwarded");
        }
        if config.refusals() == Refusals::Result {
            report.deviations.push(
                "a refused tool call gets a result with `isError`, where section 4.3 requires the error -32001",
            );
        }
        match config.unmediated() {
            Some(declared) => declared.iter().for_each(|what| report.add(Bypass::Declared, what, "")),
            None => report.not_inspected.push(
                "what a host can do by itself, such as a built-in shell; list it in the config under `unmediated`, as [] if there is nothing"
                    .to_owned(),
            ),
        }
        let mut every_server_read = config.server_names().next().is_some();
        if !every_server_read {
            report.not_inspected.push("any guarded server, since the config has none".to_owned());
        }
        for name in config.server_names() {
            match deployment.server(name) {
                Ok(server) => report.inspect_server(deployment, &server),
                Err(fault) => {
                    every_server_read = false;
                    report.not_inspected.push(format!("server `{name}`: {fault}"));
                }
            }
        }
        report.inspect_hosts(config, more_hosts);
        report.unmediated.sort_by_key(|member| member.kind);
        report.conclude(every_server_read);
        report
    }

    fn inspect_server(&mut self, deployment: &Deployment, server: &Server) {
        let (name, seals) = (server.name(), &server.policy().seals);
        let detail = match (seals.verifies(), seals.signs()) {
            (true, true) if seals.is_for_deputy() => {
                "the path from the deputy is trusted; its caller's seals are verified, and its calls sealed"
            }
            (true, true) => "seals are verified, and calls are sealed again for the next guard",
            (true, false) => "seals are verified; from the guard to the server the path is trusted",
            (false, true) => {
                "the path from the host is trusted; calls are sealed from the guard on"
            }
            (false, false) => "no seals; the path from the host to the server is trusted",
        };
        self.integrity.push(Integrity {
            server: name.to_owned(),
            sealed: seals.verifies(),
            detail,
        });

        match (confinement(deployment, server), server.endpoint()) {
            (Some(confined), _) if confined.exceptions.is_some() => {
                self.add(
                    Bypass::NoSandbox,
                    name,
                    "it has no block, and only the baseline holds it",
                );
            }
            (Some(confined), _) if confined.is_enforced() => {}
            (Some(confined), _) => self.add(Bypass::NoSandbox, name, &confined.to_string()),
            (None, endpoint) if !endpoint.is_remote() => {
                self.add(Bypass::NoSandbox, name, "it runs with all of its user's rights");
            }
            (None, _) => {
                self.add(Bypass::NoSandbox, name, "it is remote, so nothing here confines it")
            }
        }
        self.inspect_tools(server);
    }
}

fn print(report: &Conformance) -> std::io::Result<()> {
    let mut out = terminal::stdout();
    writeln!(out, "{BOLD}{}{BOLD:#}\n", report.statement)?;
    for Requirement { id, title, status, detail } in &report.requirements {
        let (style, status) = match status {
            Status::Met => (GOOD, "met"),
            Status::Conditional => (CAUTION, "conditional"),
            Status::NotEstablished => (BAD, "not established"),
            Status::NotMet => (BAD, "not met"),
        };
        writeln!(out, "{id} {title}: {style}{status}{style:#}\n   {DIM}{detail}{DIM:#}")?;
    }

    for deviation in &report.deviations {
        writeln!(out, "{CAUTION}Deviation{CAUTION:#}: {deviation}")?;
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
