//! Reads the rules of a grant as the config's loader would, and settles them.

use std::path::Path;

use anyhow::{Context as _, anyhow};
use toolbound_declarations::ServerUri;
use toolbound_deployment::{Config, Deployment, keys};
use toolbound_jcs::{Document, Node, quote};
use toolbound_jose::Thumbprint;
use toolbound_provenance_lattice::{self as lattice, Kinds, Limits, LocalBound};

use crate::options::Global;
use crate::terminal;

const BOUND_FILE_BYTES: u64 = 16 << 20;

/// A grant that is well formed, and that no call could use.
#[derive(Debug)]
pub(super) struct Useless(pub(super) lattice::Error);

impl std::fmt::Display for Useless {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Useless {}

/// What the config and its lock know of the servers that a grant is good for.
pub(super) struct Targets<'a> {
    config: Option<&'a Config>,
    global: &'a Global,
    /// Those in the config.
    known: Vec<Kinds>,
    is_any_unknown: bool,
}

impl<'a> Targets<'a> {
    pub(super) fn new(
        uris: &[String],
        config: Option<&'a Config>,
        global: &'a Global,
    ) -> anyhow::Result<Self> {
        let mut targets = Self { config, global, known: Vec::new(), is_any_unknown: false };
        for uri in uris {
            let found = targets.kinds_at(uri)?;
            targets.is_any_unknown |= found.is_empty();
            targets.known.extend(found);
        }
        Ok(targets)
    }

    /// For each of the config's servers that has this URI.
    fn kinds_at(&self, uri: &str) -> anyhow::Result<Vec<Kinds>> {
        let Some(config) = self.config else { return Ok(Vec::new()) };
        let is_meant = |name: &&str| config.audience(name).is_ok_and(|own| own.as_str() == uri);
        let kinds = |name| {
            let lock = Deployment::with_config(self.global.options(), config.clone())?.lock()?;
            Ok(config.kinds_under(name, lock.server(name)))
        };
        config.server_names().filter(is_meant).map(kinds).collect()
    }

    pub(super) fn whole_tools(&self, tools: &[String]) -> anyhow::Result<String> {
        let rules = LocalBound::allow_tools(tools);
        self.check(&rules)?;
        Ok(rules.cover().to_json())
    }

    /// `given` is a JSON array, or the file that holds one.
    pub(super) fn written(&self, given: &str) -> anyhow::Result<String> {
        // What holds on all of the servers.
        let mut kinds = self.known.first().cloned().unwrap_or_default();
        self.known.iter().for_each(|other| _ = kinds.narrow_to(other));
        let parse = |json: &[u8]| {
            anyhow::Ok(LocalBound::parse(&with_thumbprints(json)?, &kinds, &Limits::default())?)
        };
        let rules = match given.trim_start().starts_with('[') {
            true => parse(given.as_bytes()).context("--bound")?,
            false => keys::read_file(Path::new(given), BOUND_FILE_BYTES, parse)?,
        };
        let rules = rules.with_source_servers(|name| server_uri(name, self.config))?;
        self.check(&rules)?;
        rules.warnings().iter().take(20).for_each(terminal::warn);
        for (at, rule) in rules.rules().enumerate() {
            let mut schemas = self.known.iter().filter_map(|it| it.schema(rule.tool()));
            if let Some((name, why)) = schemas.find_map(|it| rule.conflict(it)) {
                terminal::warn(format_args!(
                    "rule {at} can never match a call with `{name}`: in the tool's schema it {why}"
                ));
            }
        }
        rules.settled(&kinds).map_err(|error| anyhow!("{error} [{}]", error.code()))
    }

    fn check(&self, rules: &LocalBound) -> anyhow::Result<()> {
        let unknown = self.is_any_unknown.then(Kinds::new);
        let servers = Vec::from_iter(self.known.iter().cloned().chain(unknown));
        rules.check_usable(&servers, &Limits::default()).map_err(Useless)?;
        for source in rules.sources() {
            let Some(uri) = source.server() else { continue };
            if let [only] = &self.kinds_at(uri)?[..] {
                source.check_usable(only).map_err(Useless)?;
            }
        }
        Ok(())
    }
}

/// The rules with each approver's file replaced by its keys. All else stays byte for byte.
fn with_thumbprints(json: &[u8]) -> anyhow::Result<Vec<u8>> {
    let Ok(document) = Document::parse(json) else { return Ok(json.to_vec()) };
    let approvers =
        document.root().items().filter_map(|it| it.get("approval")).flat_map(Node::items);
    let (mut out, mut done) = (Vec::new(), 0);
    for approver in approvers {
        let Some(file) = approver.as_str().filter(|it| it.parse::<Thumbprint>().is_err()) else {
            continue;
        };
        let read = toolbound_config::keys::public_keys;
        let found = keys::read_file(Path::new(&*file), toolbound_config::keys::MAX_BYTES, read)?;
        let found = found.keys().iter().map(|key| quote(&key.thumbprint().to_string()));
        out.extend(json.get(done..approver.span().start).unwrap_or_default());
        out.extend(Vec::from_iter(found).join(",").bytes());
        done = approver.span().end;
    }
    out.extend(json.get(done..).unwrap_or_default());
    Ok(out)
}

pub(super) fn server_uri(server: &str, config: Option<&Config>) -> anyhow::Result<String> {
    let uri = match config.filter(|config| config.has_server(server)) {
        Some(config) => config.audience(server)?,
        None => server.parse::<ServerUri>().map_err(|_| {
            anyhow!("`{server}` is neither a server in the config nor a URI such as urn:example:fs")
        })?,
    };
    Ok(uri.as_str().to_owned())
}
