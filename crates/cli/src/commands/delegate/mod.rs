mod rules;

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, anyhow, bail};
use serde_json::json;
use toolbound_config::duration;
use toolbound_declarations::rfc3339;
use toolbound_deployment::config::{absolute, shell_word};
use toolbound_deployment::{Config, Error, Toolbound, keys};
use toolbound_jose::{Algorithm, PrivateKey};
use toolbound_provenance_lattice::{Chain, Limits};
use toolbound_seals::{Delegation, Grant, RevocationId};
use toolbound_store::file;
use toolbound_store::shared::RevocationKind;
use toolbound_wire::Inert;

use self::rules::{Targets, Useless, server_uri};
use crate::exit::Exit;
use crate::options::Global;
use crate::shared_state::SelectedState;
use crate::terminal::{self, BAD, BOLD, DIM, GOOD};

const USUAL_LIFE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true),
    after_help = "Examples:
  toolbound delegate --key host.jwk --server fs --bound planner.json --out planner.delegation
  toolbound delegate --from planner.delegation --tool read_text_file --lifetime 10m --out worker.delegation
  toolbound run fs --delegation worker.delegation"
)]
pub(crate) struct Args {
    /// What to confer: a file that holds a JSON array of rules, or the array itself
    #[arg(long, group = "what", value_name = "RULES", requires = "out")]
    bound: Option<String>,
    /// Or confer this tool, with whatever arguments you may use yourself. May be repeated
    #[arg(long = "tool", group = "what", value_name = "NAME", requires = "out")]
    tools: Vec<String>,
    /// Confer nothing: check a delegation and say what it holds
    #[arg(long, group = "what", value_name = "FILE", conflicts_with_all = ["out", "to", "key", "servers", "lifetime", "clip"])]
    show: Option<PathBuf>,
    /// Where it is good: a name in the config, or a server URI. May be repeated [default: as --from]
    #[arg(long = "server", value_name = "SERVER")]
    servers: Vec<String>,
    /// How long it lasts, as in 90s, 15m, 8h or 7d [default: 1h, or less if --from ends sooner]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    lifetime: Option<Duration>,
    /// The delegation to narrow [default: the config's, unless --key is given]
    #[arg(long, value_name = "FILE", env = "TOOLBOUND_DELEGATION")]
    from: Option<PathBuf>,
    /// Your private key: a root key, or the one that holds --from [default: the config's]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The sub-agent's public key [default: a new key, kept in the file, which is then a secret]
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
    /// Cut a bound that exceeds yours down to yours, instead of refusing it
    #[arg(long)]
    clip: bool,
    /// The file to create, or - for standard output
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

/// Whose authority is conferred.
enum Issuer {
    Root(PrivateKey),
    Holder(Box<Delegation>),
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let now = SystemTime::now();
    if let Some(path) = &args.show {
        let delegation = keys::read_delegation(path)?;
        let revoked = is_revoked(&delegation, global)?;
        describe(&delegation, path, revoked, global)?;
        return Ok((delegation.expires_at() > now && !revoked).into());
    }
    let out = args.out.as_deref().context("--out FILE is required")?;
    let out = (out != Path::new("-")).then(|| absolute(out)).transpose()?;
    let config = match Config::load(&global.options().config_path()?) {
        Err(Error::NoConfig(_)) if global.config.is_none() => None,
        loaded => Some(loaded?),
    };
    let issuer = issuer(&args, config.as_ref())?;
    if let Issuer::Holder(held) = &issuer
        && is_revoked(held, global)?
    {
        let message =
            format!("delegation {}, or something that it rests on, is revoked", held.id());
        let hint = format!("\n`{Toolbound} revoke --list` shows when and why");
        return answer_no("authority.revoked", &message, &hint, global);
    }
    let grant = match grant(&args, global, &issuer, config.as_ref(), now) {
        Ok(grant) => grant,
        Err(error) => {
            let Useless(why) = error.downcast()?;
            return answer_no(why.code(), &why.to_string(), "", global);
        }
    };

    let (holder, fresh) = match &args.to {
        Some(path) => (keys::read_public_key(path)?, None),
        None => {
            let key = PrivateKey::from_random(Algorithm::EdDsa, &keys::random()?)?;
            (key.public().clone(), Some(key))
        }
    };
    let conferred = match &issuer {
        Issuer::Root(key) => Delegation::issue(key, &grant, &holder, now),
        Issuer::Holder(held) => held.delegate(&grant, &holder, now),
    };
    let delegation = match (conferred, fresh) {
        (Ok(delegation), Some(key)) => delegation.with_key(key)?,
        (Ok(delegation), None) => delegation,
        (Err(error), _) => return refuse(&error, global),
    };
    let secret = delegation.has_key().then(|| delegation.to_secret_json()).transpose()?;
    let public = delegation.to_json();
    let json: &[u8] = secret.as_ref().map_or(public.as_ref(), |it| it.as_bytes());
    let Some(out) = out else {
        // Byte for byte, since it is signed.
        let mut stdout = std::io::stdout().lock();
        stdout.write_all(json)?;
        stdout.write_all(b"\n")?;
        return Ok(Exit::Yes);
    };
    file::create_private(&out, json)?;
    describe(&delegation, &out, false, global)?;
    if !global.json {
        let (path, id) = (Inert(shell_word(&out.to_string_lossy())), delegation.id());
        let mut out = terminal::stdout();
        writeln!(out, "\nUse it:      {BOLD}{Toolbound} run NAME --delegation {path}{BOLD:#}")?;
        writeln!(out, "Withdraw it: {BOLD}{Toolbound} revoke --delegation {id}{BOLD:#}")?;
    }
    Ok(Exit::Yes)
}

fn issuer(args: &Args, config: Option<&Config>) -> anyhow::Result<Issuer> {
    let configured = || match config {
        Some(config) => config.signing_files(args.servers.first().map(String::as_str)),
        None => Ok(Default::default()),
    };
    let key = || {
        let path = match &args.key {
            Some(path) => Some(path.clone()),
            None => configured()?.key,
        };
        path.as_deref().map(keys::read_private_key).transpose()
    };
    let from = match (&args.from, &args.key) {
        (None, None) => configured()?.delegation,
        (from, _) => from.clone(),
    };
    let Some(from) = from else {
        let nothing = "there is nothing to sign with; pass --key FILE (`toolbound keygen` makes one) or --from DELEGATION";
        return Ok(Issuer::Root(key()?.context(nothing)?));
    };
    let mut held = keys::read_delegation(&from)?;
    if (args.key.is_some() || !held.has_key())
        && let Some(key) = key()?
    {
        held = held.with_key(key).map_err(|error| Error::file(&from, error))?;
    }
    Ok(Issuer::Holder(Box::new(held)))
}

fn grant(
    args: &Args,
    global: &Global,
    issuer: &Issuer,
    config: Option<&Config>,
    now: SystemTime,
) -> anyhow::Result<Grant> {
    let uris = args.servers.iter().map(|server| server_uri(server, config));
    let uris = match issuer {
        Issuer::Root(_) if args.servers.is_empty() => {
            bail!("say where the delegation is good, with --server NAME or --server URI")
        }
        Issuer::Holder(held) if args.servers.is_empty() => held.servers().map(Into::into).collect(),
        Issuer::Root(_) | Issuer::Holder(_) => uris.collect::<anyhow::Result<Vec<_>>>()?,
    };
    let targets = Targets::new(&uris, config, global)?;
    let bound = match &args.bound {
        Some(rules) => targets.written(rules)?,
        None => targets.whole_tools(&args.tools)?,
    };
    let component = global.component.as_deref().or(config.and_then(|it| it.component()));
    let mut grant = Grant::new(component.unwrap_or("toolbound"), bound).with_servers(uris);
    let (usual, asked) = (now + USUAL_LIFE, args.lifetime.map(|life| now + life));
    match issuer {
        Issuer::Root(_) => grant = grant.with_expiry(asked.unwrap_or(usual)),
        Issuer::Holder(held) => {
            let capped = |time: SystemTime| time.min(held.expires_at());
            grant = grant.with_expiry(match asked {
                Some(asked) if !args.clip => asked,
                _ => capped(asked.unwrap_or(usual)),
            });
            let chain = Chain::parse(held.provenance().as_bytes(), &Limits::default())?;
            // A tool that is not held stays unclipped, so that it is refused and not dropped.
            if !args.tools.is_empty() && args.tools.iter().all(|tool| chain.may_admit(tool)) {
                grant = grant.clipped();
            }
        }
    }
    Ok(if args.clip { grant.clipped() } else { grant })
}

/// Asking for more than one holds is a no. Any other fault means that the command could not run.
fn refuse(error: &toolbound_seals::Error, global: &Global) -> anyhow::Result<Exit> {
    use toolbound_seals::Error::{BoundExceeded, Expired, Widened};
    let hint = match error {
        BoundExceeded { .. } => "\n--clip confers the part that you hold",
        Widened(_) => "\nname only servers that you hold; --clip shortens the time",
        Expired { .. } => "",
        _ if error.code() == "bounds.never-matches" => "",
        _ => bail!("{error} [{}]", error.code()),
    };
    answer_no(error.code(), &error.to_string(), hint, global)
}

fn answer_no(code: &str, message: &str, hint: &str, global: &Global) -> anyhow::Result<Exit> {
    if global.json {
        terminal::print_json(&json!({ "reason": code, "detail": message }))?;
    } else {
        terminal::report(&anyhow!("{message} [{code}]{hint}"));
    }
    Ok(Exit::No)
}

fn describe(
    delegation: &Delegation,
    path: &Path,
    revoked: bool,
    global: &Global,
) -> anyhow::Result<()> {
    let chain = Chain::parse(delegation.provenance().as_bytes(), &Limits::default())?;
    let (expires, servers) =
        (rfc3339::format(delegation.expires_at()), Vec::from_iter(delegation.servers()));
    let expired = delegation.expires_at() <= SystemTime::now();
    let holders = Vec::from_iter(delegation.holders().iter().map(ToString::to_string));
    if global.json {
        let provenance: serde_json::Value = serde_json::from_str(delegation.provenance())?;
        let mut link_rules = Vec::new();
        for link in delegation.link_rules() {
            let rules = link.rules().rules().map(|rule| serde_json::from_str(&rule.to_json()));
            let rules: Vec<serde_json::Value> = rules.collect::<Result<_, _>>()?;
            link_rules.push(json!({ "hop": link.hop(), "rules": rules }));
        }
        return terminal::print_json(&json!({
            "file": path.to_string_lossy(),
            "id": delegation.id().to_string(),
            "holders": holders,
            "servers": servers,
            "expires_at": expires,
            "expired": expired,
            "revoked": revoked,
            "secret": delegation.has_key(),
            "chain": provenance.get("chain"),
            "link_rules": link_rules,
        }));
    }
    let mut out = terminal::stdout();
    let secrecy = match delegation.has_key() {
        true => "holds its key: keep it secret",
        false => "of use only with its holder's key",
    };
    writeln!(out, "{GOOD}Delegation{GOOD:#} {} {DIM}({secrecy}){DIM:#}", Inert(path.display()))?;
    let mark = if revoked { " (revoked)" } else { "" };
    writeln!(out, "  id       {}{BAD}{mark}{BAD:#}", delegation.id())?;
    writeln!(out, "  servers  {}", Inert(servers.join(", ")))?;
    writeln!(out, "  expires  {expires}{BAD}{}{BAD:#}", if expired { " (expired)" } else { "" })?;
    writeln!(out, "  keys     {}", holders.join("\n        to "))?;
    for (at, hop) in chain.hops().iter().enumerate() {
        writeln!(out, "  {BOLD}{}{BOLD:#} confers", Inert(hop.component()))?;
        let rules = hop.bound().to_json();
        for rule in toolbound_wire::edit::items(&rules).unwrap_or_default() {
            writeln!(out, "    {}", Inert(rule))?;
        }
        if hop.bound().is_empty() {
            writeln!(out, "    nothing")?;
        }
        for link in delegation.link_rules().iter().filter(|link| link.hop() == at) {
            writeln!(out, "    {DIM}and of that, only{DIM:#}")?;
            for rule in link.rules().rules() {
                writeln!(out, "    {}", Inert(rule.to_json()))?;
            }
        }
    }
    Ok(())
}

/// Whether the store, or the config's `revoked_keys`, withdraws anything that a delegation rests on.
fn is_revoked(delegation: &Delegation, global: &Global) -> Result<bool, Error> {
    let state = SelectedState::open(global)?;
    let stored = if state.shared().exists() { state.shared().revocations()? } else { Vec::new() };
    let listed = state.deployment.as_ref().map(|it| it.config().revoked_keys());
    Ok(delegation.revocation_ids().any(|id| {
        let kind = match id {
            RevocationId::Delegation(_) => RevocationKind::Delegation,
            RevocationId::Key(key) if listed.is_some_and(|keys| keys.contains(&key)) => {
                return true;
            }
            RevocationId::Key(_) => RevocationKind::Key,
        };
        let id = id.to_string();
        stored.iter().any(|one| one.kind() == kind && one.id() == id)
    }))
}
