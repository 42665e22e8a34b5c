//! `approve --grant`: a grant that the operator names, whether or not the server has asked for it.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};
use toolbound_confinement::{Basis, Record, Remedy, Request, Scope};
use toolbound_deployment::config::absolute;
use toolbound_deployment::{Deployment, Error, Server};

use super::requests::{NOT_SIGNED, grant, granted, spelt};
use super::stores::stores;
use crate::terminal::page::{PLAIN, Page, listed};

/// Grants what `--grant` names, and gives the deployment as it then is.
pub(crate) fn grant_named(
    deployment: &Deployment,
    server: &Server,
    named: &[String],
    is_json: bool,
) -> anyhow::Result<Deployment> {
    let (mut deployment, terms) = (deployment.clone(), server.terms());
    let known = deployment.requests(server.name()).unwrap_or_default();
    let mut records = Vec::new();
    for word in named {
        let scope = if word.starts_with("argument:") { Scope::Rules } else { confined_by(server)? };
        for request in requests_named(word, scope)? {
            let earlier = known.iter().find(|it| it.request == request && it.scope == scope);
            records.push(earlier.cloned().unwrap_or_else(|| Record::new(request, scope, [])));
        }
    }
    for record in &records {
        let what = spelt(&record.request);
        ensure!(record.remedy(&terms) != Remedy::Publisher, "cannot grant {what}. {NOT_SIGNED}");
        ensure!(
            !is_guards_own(&deployment, server, record),
            "{what} is one of the guard's own files"
        );
        ensure!(
            !server.denies(record),
            "cannot grant {what}, since its block's `deny` list covers it"
        );
        ensure!(
            record.is_grantable(),
            match record.scope {
                Scope::Baseline => format!("the baseline does not refuse {what}"),
                Scope::Sandbox => format!("no block can grant {what}"),
                Scope::Rules => format!("no rule can grant {what}"),
            }
        );
    }
    for record in &records {
        let mut page = Page::new();
        if record.remedy(&terms) == Remedy::Grant {
            deployment = grant(&deployment, server, record)?;
            page = granted(&deployment, record);
        } else if let Request::Argument(tool, name) = &record.request {
            let note = format!("No rule for an approved {tool:?} refuses {name:?} by default.");
            page.line(PLAIN, note);
        } else {
            page.line(PLAIN, format_args!("It has {} already.", spelt(&record.request)));
        }
        if !is_json {
            page.print()?;
        }
    }
    Ok(deployment)
}

fn confined_by(server: &Server) -> anyhow::Result<Scope> {
    let unconfined = || Error::server(server.name(), "nothing confines it, so it needs no grant");
    let basis = server.terms().plan_or_baseline().ok_or_else(unconfined)?.basis();
    ensure!(
        basis != Basis::FirstListing || server.policy().trust.ceiling.is_some(),
        "a `sandbox` table would cap all that it has signed, so write one yourself, or approve it first"
    );
    Ok(Scope::from(basis))
}

fn requests_named(word: &str, scope: Scope) -> anyhow::Result<Vec<Request>> {
    let stores = stores();
    if let Some((_, requests)) = stores.iter().find(|(name, _)| *name == word) {
        let mut requests = requests.clone();
        requests.retain(|it| Record::new(it.clone(), scope, []).is_grantable());
        ensure!(!requests.is_empty(), "this machine has nothing of the store `{word}` to grant");
        return Ok(requests);
    }
    let whole = match word.split_once(':') {
        Some((kind @ ("read" | "write" | "socket"), path))
            if !path.is_empty() && !path.starts_with('@') =>
        {
            let path: PathBuf = absolute(path.as_ref())?.components().collect();
            format!("{kind}:{}", path.to_str().with_context(|| format!("{path:?} is not UTF-8"))?)
        }
        _ => word.to_owned(),
    };
    match whole.parse() {
        Ok(request) => Ok(vec![request]),
        Err(why) if word.contains(':') => bail!("cannot grant {word:?}: {why}"),
        Err(why) => {
            let names = listed(stores.iter().map(|(name, _)| name));
            bail!("cannot grant {word:?}: {why}, or one of these stores: {names}")
        }
    }
}

/// No grant opens these, so writing one would only mislead.
fn is_guards_own(deployment: &Deployment, server: &Server, record: &Record) -> bool {
    let (config, state) = (deployment.config(), deployment.state_folder().path());
    let own = [config.path().to_owned(), config.lock_path(), state.to_owned()];
    let mut own = own.iter().chain(&server.files).chain(&server.sandboxing.secrets);
    let mut request = record.request.clone();
    request.path_mut().is_some_and(|path| own.any(|own| Path::new(path).starts_with(own)))
}
