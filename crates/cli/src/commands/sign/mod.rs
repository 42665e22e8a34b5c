mod list;

use std::ffi::OsString;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use serde_json::json;
use toolbound_config::{Endpoint, SigningOptions, duration};
use toolbound_declarations::{Declaration, Listing, ServerUri, rfc3339};
use toolbound_deployment::sandbox::kept_from_signed;
use toolbound_deployment::{Error, keys};
use toolbound_jose::Thumbprint;
use toolbound_publisher::{LabelsFile, Notice, Release};
use toolbound_runtime::publishing::{self, Signing};
use toolbound_store::file::{DEFAULT_MAX_BYTES, Edit};
use toolbound_wire::{Inert, inert_json};

use crate::executor::block_on;
use crate::options::Global;
use crate::options::upstream::{UpstreamArgs, named_config};
use crate::review::summary;
use crate::terminal::progress::{AboveProgress, with_progress};
use crate::terminal::{self, BOLD, GOOD};

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("endpoint").required(true),
    group = clap::ArgGroup::new("job").args(["key", "draft_labels"]).required(true),
    override_usage = "toolbound sign [OPTIONS] <--key <FILE>|--draft-labels <FILE>> \
        <--listing <FILE>|--url <URL>|-- <COMMAND>...>",
)]
pub(crate) struct Args {
    #[command(flatten)]
    signing: SigningArgs,
    /// The bundle to write. If it exists, versions go on from it
    #[arg(long, short, value_name = "FILE", default_value = "bundle.json")]
    out: PathBuf,
    /// Sign nothing: draft a labels file from the server's annotations, to review
    #[arg(long, value_name = "FILE")]
    draft_labels: Option<PathBuf>,
    /// Take the declarations from a JSON file with `tools`, `prompts` and so on, in place of a command
    #[arg(long, value_name = "FILE", group = "endpoint")]
    listing: Option<PathBuf>,
    #[command(flatten)]
    upstream: UpstreamArgs,
    /// The command that starts the server
    #[arg(last = true, group = "endpoint", value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// What `sign` and `serve` sign with.
#[derive(clap::Args)]
pub(crate) struct SigningArgs {
    /// Sign with this private key
    #[arg(long, value_name = "FILE", requires = "server")]
    key: Option<PathBuf>,
    /// The URI that clients know the server by: its URL, or for stdio one such as urn:example:fs
    #[arg(long, visible_alias = "id", value_name = "URI")]
    server: Option<ServerUri>,
    /// Your identity: the URL of your publisher document [default: the one in --document]
    #[arg(long, value_name = "URL")]
    publisher: Option<String>,
    /// Your publisher document, whose rotations and revocations go out with the manifest
    #[arg(long, value_name = "FILE")]
    document: Option<PathBuf>,
    /// The labels file. Without one, clients take every tool as destructive
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// How long a manifest is valid, such as 90m, 12h or 7d
    #[arg(long, value_name = "DURATION", default_value = SigningOptions::DEFAULT_LIFETIME, value_parser = duration::parse)]
    lifetime: Duration,
}

impl SigningArgs {
    pub(crate) fn options(&self) -> SigningOptions {
        SigningOptions {
            key: self.key.clone(),
            server: self.server.clone(),
            publisher: self.publisher.clone(),
            document: self.document.clone(),
            labels: self.labels.clone(),
            lifetime: self.lifetime,
        }
    }
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    if let Some(path) = &args.draft_labels {
        return draft(&args, path, global);
    }
    // Every file is read before the server starts, so that a mistake shows at once.
    let signing = Signing::new(args.signing.options()).map_err(anyhow::Error::msg)?;
    let mut signer = signing.signer()?;
    if let Some(path) = &args.signing.document {
        let document = publishing::read_document(path)?;
        if document.keys.get(signer.public_key().thumbprint()).is_none() {
            terminal::warn(format_args!("{} does not list this key", path.display()));
        }
        signer = signer.with_history(&document.history);
    }
    let (listing, revision) = list(&args, global)?;
    if let Some(revision) = revision {
        signer = signer.with_spec_version(&revision);
    }
    let edit = Edit::begin(&args.out)?;
    if let Some(previous) = edit.read_text(DEFAULT_MAX_BYTES)? {
        signer = signer.resume(previous.as_str().as_bytes()).map_err(|problem| {
            Error::file(&args.out, format_args!("not a bundle, so it is left as it is: {problem}"))
        })?;
    }
    let release = signer.sign(&listing, SystemTime::now())?;
    edit.commit(&release.json)?;
    report(&release, &signing, signer.public_key().thumbprint(), &args.out, global)
}

/// The declarations, and the revision that a live server spoke.
fn list(args: &Args, global: &Global) -> anyhow::Result<(Listing, Option<String>)> {
    if let Some(path) = &args.listing {
        let listing = keys::read_file(path, DEFAULT_MAX_BYTES, Listing::parse)?;
        let has_lists = listing.kinds().next().is_some();
        ensure!(has_lists, "{} has no `tools`, nor any other list", path.display());
        return Ok((listing, None));
    }
    let mut endpoint = args.upstream.endpoint(&args.command)?;
    if let Endpoint::Command(launch) = &mut endpoint {
        launch.unset = kept_from_signed(launch, args.signing.key.as_deref());
    }
    let network = args.upstream.network(named_config(global)?.as_ref())?;
    let asking = list::list(endpoint, network, Arc::new(AboveProgress));
    let what = "Asking the server what it declares";
    let found = block_on(async { Ok(with_progress(what, asking).await?) })?;
    if let Some((_, fault)) = found.failed.first() {
        anyhow::bail!("not all that the server declares is known: {fault}");
    }
    if found.unreadable > 0 {
        terminal::warn(format_args!("leaving out {} malformed declaration(s)", found.unreadable));
    }
    Ok((found.offer.listing, Some(found.revision)))
}

fn draft(args: &Args, path: &Path, global: &Global) -> anyhow::Result<()> {
    let edit = Edit::begin(path)?;
    ensure!(!path.exists(), "{} already exists, and a draft never overwrites", path.display());
    edit.commit(LabelsFile::draft(&list(args, global)?.0))?;
    let text = format!(
        "{GOOD}Drafted{GOOD:#} {}. It holds the server's own claims: check each, then sign with --labels.",
        Inert(path.display())
    );
    global.print(json!({ "labels": path.to_string_lossy() }), text)
}

fn report(
    release: &Release,
    signing: &Signing,
    key: Thumbprint,
    path: &Path,
    global: &Global,
) -> anyhow::Result<()> {
    let (signed, listing) = (release.bundle.signed(), release.bundle.listing());
    let expiry = rfc3339::format(signed.claimed_expires_at());
    // A JSON string is a TOML string too.
    let quoted = |text: &str| inert_json(&toolbound_jcs::quote(text));
    let (id, publisher) = (quoted(signing.server.as_str()), quoted(&signing.publisher));
    let pin = format!("[publishers.{publisher}]\nkeys = [\"{key}\"]");
    if global.json {
        let notice = |n: &Notice| json!({ "code": n.code(), "warning": n.is_warning(), "detail": n.to_string() });
        return terminal::print_json(&json!({
            "bundle": path.to_string_lossy(),
            "manifest": signed.digest().to_string(),
            "server": signing.server.as_str(),
            "publisher": signing.publisher,
            "key": key,
            "expires_at": expiry,
            "declared": listing.len(),
            "notices": Vec::from_iter(release.notices.iter().map(notice)),
            "pin": pin,
        }));
    }
    let mut out = terminal::stdout();
    let mut unlabelled = Vec::new();
    for notice in &release.notices {
        match notice {
            Notice::Signed { .. } | Notice::Versioned { version: 1, .. } => {}
            Notice::Unlabelled { tool, .. } => unlabelled.push(tool.as_str()),
            _ if notice.is_warning() => terminal::warn(notice),
            _ => writeln!(out, "{notice}")?,
        }
    }
    if let Some(first) = unlabelled.first() {
        terminal::warn(format_args!(
            "{} tool(s), such as {first:?}, have no `effect` label, so clients take them as destructive\n`sign --draft-labels FILE` starts a labels file",
            unlabelled.len()
        ));
    }
    writeln!(out, "{GOOD}Signed{GOOD:#} {} into {}", census(listing), Inert(path.display()))?;
    writeln!(out, "Valid until {expiry}\n")?;
    writeln!(out, "{BOLD}To pin this key, your users add to toolbound.toml:{BOLD:#}\n")?;
    writeln!(out, "# under [servers.NAME]\nid = {id}\npublisher = {publisher}\n\n{pin}")?;
    Ok(())
}

/// What a listing holds, such as "2 tools, 1 prompt".
pub(crate) fn census(listing: &Listing) -> String {
    match listing.len() {
        0 => "no declarations".to_owned(),
        _ => summary::census(listing.iter().map(Declaration::kind)),
    }
}
