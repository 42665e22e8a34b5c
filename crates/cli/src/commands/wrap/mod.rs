mod plan;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolbound_deployment::config::absolute;
use toolbound_deployment::{Config, Toolbound};
use toolbound_hosts::{EntryState, GuardCommand, Left, Pointer, Reason, Server, ServerEntry};
use toolbound_wire::Inert;

use self::plan::{Wrapper, Wrapping};
use super::approve;
use crate::exit::Exit;
use crate::host_files::moves::GuardPaths;
use crate::host_files::program::{self, KeptCopy, Standing};
use crate::host_files::selection::{Faults, Selection, file_json, heading, label, short};
use crate::options::Global;
use crate::runner;
use crate::terminal::page::counted;
use crate::terminal::{self, BAD, BOLD, CAUTION, DIM, GOOD, prompt};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Write no path of this machine, for a file that others share: hosts then find toolbound in PATH
    #[arg(long)]
    portable: bool,
    /// The toolbound that hosts will start, which you keep in place [default: this one, or a copy if its folder may not last]
    #[arg(long, value_name = "FILE", env = "TOOLBOUND_GUARD")]
    guard: Option<PathBuf>,
    /// Replace the copy that hosts start even if this program is not known to be newer. --yes does not imply it
    #[arg(long, conflicts_with_all = ["guard", "portable"])]
    replace_copy: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let Args { selection, portable, guard: given, replace_copy } = args;
    let (guard, paths) = guard(portable, given.as_deref(), global)?;
    let mut wrapper = Wrapper::new(&global.options(), guard, paths)?;
    let mut faults = Faults::default();
    let files = selection.open(wrapper.config.as_ref(), &mut faults)?;
    let plans = files.into_iter().map(|file| wrapper.plan(file, &selection));
    let plans: Vec<_> = plans.filter_map(|plan| faults.note(plan)).collect();

    let mut out = terminal::stdout();
    let found = Vec::from_iter(plans.iter().filter(|plan| !plan.opened.entries.is_empty()));
    let copy = plans.iter().find_map(|plan| wrapper.copy_for(plan, &selection));
    let copy = copy.filter(|_| given.is_none()).map(|copy| (copy.standing(), copy));
    if !global.json {
        found.iter().try_for_each(|plan| show(&mut out, &wrapper, plan, portable))?;
    }
    let (copy, was_asked) = match copy {
        None | Some((Standing::Current, _)) => (None, false),
        Some((standing, copy)) => {
            let is_due = standing.is_due() || replace_copy;
            let asks = !is_due && standing == Standing::Other && selection.can_ask(global);
            if !global.json && (is_due || asks) {
                show_copy(&mut out, &copy, &standing, asks)?;
            }
            let replaces = is_due || (asks && prompt::confirm("Replace the copy?")?);
            if !replaces {
                let remedy = standing.remedy(wrapper.config.as_ref()).unwrap_or_default();
                terminal::warn(format_args!("hosts keep {standing}; {remedy}"));
            }
            (replaces.then_some((standing, copy)), asks)
        }
    };
    let new = plans.iter().map(|plan| plan.edit.servers.len() + plan.relinked().count()).sum();
    let mended = plans.iter().map(|plan| plan.mends.len()).sum();
    let question = match (new, mended) {
        (0, 0) => "Copy it?".to_owned(),
        (_, 0) => format!("Wrap {}?", counted(new, "server")),
        (0, _) => format!("Mend {}?", counted(mended, "server")),
        _ => format!("Wrap {} and mend {mended}?", counted(new, "server")),
    };
    let due: usize = new + mended + usize::from(copy.is_some());
    let is_answered = was_asked && new + mended == 0;
    let consents = due > 0 && (is_answered || selection.consent(global, &question)?);
    // First, so that no entry ever names a program that is not there.
    let copied = copy.filter(|_| consents);
    copied.iter().try_for_each(|(standing, copy)| copy.refresh(standing))?;

    let (mut config, mut written) = (None, Vec::new());
    for plan in plans.iter().filter(|plan| consents && !plan.is_empty()) {
        if let Some(changed) = faults.note(wrapper.apply(plan)) {
            config = Some(changed);
            written.push(plan);
        }
    }
    let found_any = !found.is_empty();
    if global.json {
        let is_written = |plan| written.iter().any(|done| std::ptr::eq(*done, plan));
        let files: Vec<_> = plans.iter().map(|plan| to_json(plan, is_written(plan))).collect();
        let config = global.options().config_path()?;
        terminal::print_json(&json!({
            "config": config.to_string_lossy(),
            "files": files,
            "copied": copied.as_ref().map(|(_, copy)| copy.path.to_string_lossy()),
            "errors": faults.messages(),
        }))?;
    } else if let Some(config) = config {
        conclude(&written, &config, selection.can_ask(global), global)?;
        writeln!(out, "Restart each host, so that it reads its file again.")?;
    } else if copied.is_some() {
        writeln!(out, "{GOOD}Copied.{GOOD:#} Restart each host, so that it starts this program.")?;
    } else if due == 0 && found_any {
        writeln!(out, "Nothing to wrap.")?;
    } else if !found_any && faults.is_empty() {
        writeln!(out, "Found no MCP servers in a host's config.")?;
        writeln!(out, "Name the file: {BOLD}{Toolbound} wrap FILE{BOLD:#}")?;
        writeln!(out, "Or a server:   {BOLD}{Toolbound} add NAME -- COMMAND{BOLD:#}")?;
    }
    faults.or((found_any && (due == 0 || consents)).into())
}

/// The config and the state are spelt out: hosts hide most variables, and an entry may set `HOME`.
fn guard(
    portable: bool,
    given: Option<&Path>,
    global: &Global,
) -> anyhow::Result<(GuardCommand, Option<GuardPaths>)> {
    if portable {
        return Ok((GuardCommand::new(Path::new("toolbound"), global.config.as_deref())?, None));
    }
    let options = global.options();
    let program = given.map_or_else(program::for_hosts, given_guard)?;
    let (config, state) = (options.config_path()?, options.state_folder()?);
    let guard = GuardCommand::new(&program, Some(&config))?.with_state_dir(state.path())?;
    Ok((guard, Some(GuardPaths { program, config, state })))
}

fn given_guard(path: &Path) -> anyhow::Result<PathBuf> {
    let path = absolute(path)?;
    anyhow::ensure!(path.is_file(), "--guard names {}, which is no file", short(&path));
    Ok(path)
}

/// Says what becomes of the copy that hosts run.
fn show_copy(
    out: &mut impl Write,
    copy: &KeptCopy,
    standing: &Standing,
    asks: bool,
) -> io::Result<()> {
    if *standing == Standing::Missing {
        writeln!(out, "Hosts get a copy of this program, in a place that stays:")?;
    } else if asks {
        writeln!(out, "{CAUTION}Hosts run {standing}, which may be the newer:{CAUTION:#}")?;
    } else {
        writeln!(out, "Hosts run {standing}. This program replaces it:")?;
    }
    writeln!(out, "    {GOOD}+ {}{GOOD:#}\n", short(&copy.path))
}

fn show(
    out: &mut impl Write,
    wrapper: &Wrapper,
    plan: &Wrapping,
    portable: bool,
) -> io::Result<()> {
    heading(out, &plan.opened)?;
    for entry in &plan.opened.entries {
        let name = label(&entry.path);
        let server = plan.edit.servers.iter().find(|server| server.wrapped.entry == entry.path);
        let left = plan.edit.left.iter().find(|left| left.entry == entry.path);
        match (server, left) {
            (Some(server), _) => show_change(out, entry, server)?,
            (_, Some(Left { reason: Reason::Skipped, .. })) => {
                writeln!(out, "  {name}  {DIM}skipped{DIM:#}")?;
            }
            (_, Some(Left { reason, .. })) => {
                writeln!(out, "  {name}  {CAUTION}stays unguarded:{CAUTION:#} {reason}")?;
            }
            (None, None) => match plan.mends.iter().find(|mend| mend.entry == entry.path) {
                None => writeln!(out, "  {name}  {DIM}already wrapped{DIM:#}")?,
                Some(mend) => {
                    let is_cached = matches!(&entry.state,
                        EntryState::Wrapped(it) if runner::is_cached(it.guard.as_ref()));
                    let why = if is_cached { "is in a cache" } else { "has moved" };
                    writeln!(out, "  {BOLD}{name}{BOLD:#}  {DIM}its guard {why}{DIM:#}")?;
                    for (old, new) in &mend.paths {
                        writeln!(out, "    {BAD}- {}{BAD:#}", Inert(old))?;
                        writeln!(out, "    {GOOD}+ {}{GOOD:#}", Inert(new))?;
                    }
                }
            },
        }
        // Approval would start this program, so it is shown first.
        if plan.relinked().any(|(_, pointer)| pointer.entry == entry.path)
            && let EntryState::Wrapped(wrapped) = &entry.state
            && let Some(program) = wrapped.inner.command.first()
        {
            let (server, program) = (Inert(&wrapped.server), Inert(program.expose()));
            writeln!(out, "    {GOOD}+ in the config as {server}, which starts {program}{GOOD:#}")?;
            let before = wrapper.known_file(&wrapped.server);
            if let Some(gone) = before.filter(|file| file != plan.opened.file.path()) {
                let gone = short(&gone);
                let note = "with its rules, approvals and `env`";
                writeln!(out, "    {CAUTION}It takes over from {gone}, {note}.{CAUTION:#}")?;
            }
        }
    }
    let is_edited = !plan.edit.servers.is_empty() || !plan.mends.is_empty();
    if !portable && is_edited && plan.opened.file.project().is_some() {
        let note =
            "If this project's file is shared, use --portable: these paths suit this machine only.";
        writeln!(out, "  {CAUTION}{note}{CAUTION:#}")?;
    }
    writeln!(out)
}

fn show_change(out: &mut impl Write, entry: &ServerEntry, server: &Server) -> io::Result<()> {
    write!(out, "  {BOLD}{}{BOLD:#}", label(&entry.path))?;
    if server.name != entry.name() {
        write!(out, "  {DIM}as {}{DIM:#}", Inert(&server.name))?;
    }
    if entry.disabled {
        write!(out, "  {DIM}switched off, and stays so{DIM:#}")?;
    }
    let home = std::env::home_dir().map(|home| format!(" {}/", home.display()));
    let line = |text: &str| {
        let text = format!(" {text}");
        home.as_ref().map_or(text.clone(), |home| text.replace(home, " ~/"))
    };
    writeln!(out, "\n    {BAD}-{}{BAD:#}", line(&server.before))?;
    writeln!(out, "    {GOOD}+{}{GOOD:#}", line(&server.after))?;
    if server.may_need_sign_in {
        let note = "If the host signs in to this server, the guard will not share that sign-in.";
        writeln!(out, "    {CAUTION}{note}{CAUTION:#}")?;
        let name = Inert(&server.name);
        writeln!(out, "    {CAUTION}Sign it in afterwards: {Toolbound} login {name}{CAUTION:#}")?;
    }
    Ok(())
}

fn to_json(plan: &Wrapping, written: bool) -> Value {
    let servers = plan.edit.servers.iter().map(|server| {
        json!({
            "name": server.name,
            "entry": server.wrapped.entry,
            "before": server.before,
            "after": server.after,
            "may_need_sign_in": server.may_need_sign_in,
        })
    });
    let mut file = file_json(&plan.opened, &plan.edit.left, written);
    terminal::set(&mut file, "servers", Vec::from_iter(servers));
    terminal::set(&mut file, "relinked", Vec::from_iter(plan.relinked().map(|(name, _)| name)));
    terminal::set(&mut file, "mended", Vec::from_iter(plan.mends.iter().map(|mend| &mend.entry)));
    file
}

/// Says what was done, and offers to review the servers that the hosts will start.
fn conclude(
    written: &[&Wrapping],
    config: &Config,
    can_ask: bool,
    global: &Global,
) -> anyhow::Result<()> {
    let (mut count, mut active) = (0, Vec::new());
    for plan in written {
        let is_on = |pointer: &Pointer| {
            let mut entries = plan.opened.entries.iter();
            entries.any(|entry| entry.path == pointer.entry && !entry.disabled)
        };
        let wrapped =
            plan.edit.servers.iter().map(|server| (server.name.as_str(), server.wrapped.clone()));
        for (name, pointer) in wrapped.chain(plan.relinked()) {
            count += 1;
            active.extend(is_on(&pointer).then_some(name));
        }
    }
    let mut out = terminal::stdout();
    if let mended @ 1.. = written.iter().map(|plan| plan.mends.len()).sum::<usize>() {
        writeln!(out, "{GOOD}Mended{GOOD:#} {}.", counted(mended, "server"))?;
    }
    if count == 0 {
        return Ok(());
    }
    let (wrapped, path) = (counted(count, "server"), short(config.path()));
    writeln!(out, "{GOOD}Wrapped{GOOD:#} {wrapped}. Policy goes in {path}")?;
    writeln!(out, "A host sees no tool until you approve it.")?;

    let question = format!("Start {} now, and review the tools?", counted(active.len(), "server"));
    let mut is_approved = can_ask && !active.is_empty() && prompt::confirm(&question)?;
    if is_approved {
        for name in active {
            writeln!(out)?;
            // One server that cannot start must not keep the others from their review.
            let answer = approve::server(name, global).inspect_err(terminal::report);
            is_approved &= matches!(answer, Ok(Exit::Yes));
        }
    }
    writeln!(out)?;
    if !is_approved {
        let flag = Inert(config.config_flag());
        writeln!(out, "Review the tools: {BOLD}{Toolbound} approve{flag}{BOLD:#}")?;
    }
    Ok(())
}
