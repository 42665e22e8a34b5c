mod examine;

use std::io::Write as _;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use serde_json::json;
use toolbound_config::duration;
use toolbound_confinement::Finding;
use toolbound_declarations::{AttestationDraft, Issue, SignedAttestation, ToolVerdict};
use toolbound_deployment::keys;
use toolbound_store::file;
use toolbound_wire::{Inert, inert_json};

use self::examine::examine;
use crate::executor::block_on;
use crate::exit::Exit;
use crate::options::{Global, calls};
use crate::terminal::progress::with_progress;
use crate::terminal::{self, BAD, CAUTION, GOOD};

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a tool went beyond its block, or none was exercised. \
    The verdict is signed and written either way.")]
pub(crate) struct Args {
    /// The signed server's name in the config
    name: String,
    /// The calls to make, one a line: {"tool": "NAME", "arguments": {…}}
    #[arg(long, value_name = "FILE")]
    calls: PathBuf,
    /// Your private key, which may not be the publisher's
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Your identity, as operators name it under [verifiers]
    #[arg(long, value_name = "URL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    verifier: String,
    /// The attestation to write
    #[arg(long, short, value_name = "FILE", default_value = "attestation.json")]
    out: PathBuf,
    /// How long it is valid, such as 12h or 7d
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = duration::parse)]
    lifetime: Duration,
    /// How long each call may take
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    timeout: Duration,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<Exit> {
    let deployment = global.deployment()?;
    let mut server = deployment.server(&args.name)?;
    let key = keys::read_private_key(&args.key)?;
    server.protect(&args.key)?;
    let calls = calls::read(&args.calls, args.timeout)?;
    if args.out.metadata().is_ok_and(|old| old.len() > 0) {
        keys::read_file(&args.out, file::DEFAULT_MAX_BYTES, SignedAttestation::parse)
            .context("--out holds something other than an attestation, and is left as it is")?;
    }
    let trying = examine(&deployment, &server, &calls);
    let (manifest, findings) = block_on(with_progress("Making the calls", trying))?;
    let issue = Issue { at: SystemTime::now(), lifetime: args.lifetime, nonce: keys::random()? };
    let tools = findings.iter().filter_map(|(tool, finding)| verdict(tool, finding)).collect();
    let draft = AttestationDraft { verifier: args.verifier.clone(), tools, issue };
    let attestation = draft.sign(&manifest, &key).context("cannot sign the attestation")?;
    file::replace(&args.out, inert_json(&attestation.to_json()) + "\n")?;

    let is_good = findings.values().any(|finding| *finding == Finding::Conformant)
        && !findings.values().any(|finding| matches!(finding, Finding::Nonconformant(_)));
    if global.json {
        let out = args.out.to_string_lossy();
        let json = json!({ "conformant": is_good, "attestation": out, "tools": findings });
        terminal::print_json(&json)?;
        return Ok(is_good.into());
    }
    let mut out = terminal::stdout();
    for (tool, finding) in &findings {
        let tool = Inert(tool);
        match finding {
            Finding::Conformant => writeln!(out, "{GOOD}conformant{GOOD:#}     {tool}")?,
            Finding::Unexercised(why) => {
                writeln!(out, "{CAUTION}unexercised{CAUTION:#}    {tool}: {}", Inert(why))?;
            }
            Finding::Nonconformant(attempts) => {
                writeln!(out, "{BAD}nonconformant{BAD:#}  {tool}")?;
                for attempt in attempts {
                    writeln!(out, "                 it tried to {}", Inert(attempt))?;
                }
            }
        }
    }
    writeln!(out, "Signed as {}, in {}", Inert(&args.verifier), Inert(args.out.display()))?;
    Ok(is_good.into())
}

fn verdict(tool: &str, finding: &Finding) -> Option<ToolVerdict> {
    let violations = match finding {
        Finding::Conformant => Vec::new(),
        Finding::Nonconformant(all) => all.iter().map(|it| json!({ "attempt": it })).collect(),
        Finding::Unexercised(_) => return None,
    };
    Some(ToolVerdict { name: tool.to_owned(), violations })
}
