//! Storing what servers were refused, and writing what the operator grants.

use std::path::Path;
use std::time::SystemTime;

use serde_json::json;
use toolbound_config::{ConfigError, ConfigFile};
use toolbound_confinement::{Record, Requests, RequestsError};
use toolbound_store::Shelf;

use crate::config::{Config, Server};
use crate::journal::Journal;
use crate::{Deployment, Error, paths};

impl Deployment {
    /// What a server's guards have recorded, and what the operator has refused.
    pub fn requests(&self, name: &str) -> Result<Requests, Error> {
        let (scope, folder) = (self.scope(), self.state_folder());
        let Some(json) = folder.load(Shelf::Requests, &scope, name)? else {
            return Ok(Requests::default());
        };
        let path = folder.document(Shelf::Requests, &scope, name);
        Requests::parse(&json).map_err(|problem| match problem {
            RequestsError::NewerFormat => Error::NewerFormat { path, problem: problem.to_string() },
            RequestsError::Damaged(_) => Error::file(path, problem),
        })
    }

    /// Changes a server's requests while no other process can. A change that changes nothing costs
    /// one read. A damaged file is started afresh, since it grants nothing.
    pub fn edit_requests(&self, name: &str, change: impl Fn(&mut Requests)) -> Result<(), Error> {
        let changed = || {
            let before = match self.requests(name) {
                Err(newer @ Error::NewerFormat { .. }) => return Err(newer),
                read => read.unwrap_or_default(),
            };
            let mut after = before.clone();
            change(&mut after);
            Ok((after != before).then_some(after))
        };
        if changed()?.is_some() {
            let edit = self.state_folder().edit(Shelf::Requests, &self.scope(), name)?;
            changed()?.map(|requests| edit.commit(requests.to_json())).transpose()?;
        }
        Ok(())
    }

    /// Stores requests for `approve` to offer.
    pub fn record_requests(&self, name: &str, mut records: Vec<Record>) -> Result<(), Error> {
        records.iter_mut().filter_map(|it| it.request.path_mut()).for_each(through_home);
        self.edit_requests(name, |known| records.iter().cloned().for_each(|it| known.add(it)))
    }

    /// Widens a server's tables in the config, and logs `what` was granted. Gives the deployment as
    /// it then is. A change with which the server could no longer start is not made.
    pub fn grant(
        &self,
        server: &Server,
        what: &str,
        change: impl Fn(&ConfigFile) -> Result<ConfigFile, ConfigError>,
    ) -> Result<Self, Error> {
        let with = |config| {
            let mut edited = self.clone();
            edited.config = config;
            edited
        };
        let refusal = |deployment: &Self| {
            let server = deployment.server_on_disk(server.name())?;
            Ok::<_, Error>(
                crate::sandbox::confinement(deployment, &server).and_then(|it| it.refusal),
            )
        };
        let (path, text) = (self.config.path(), change(&self.config)?.text().to_owned());
        if text == self.config.text() {
            return Ok(self.clone());
        }
        if let Some(why) = refusal(&with(Config::parse(path.to_owned(), text)?))?
            && refusal(self)?.is_none()
        {
            let problem =
                format_args!("the config is left as it is, since it could not start: {why}");
            return Err(Error::server(server.name(), problem));
        }
        let journal = Journal::open(self, server)?;
        let paused = self.pause_servers()?;
        let config = Config::edit_logged(path, change, || {
            journal.event("grant", &json!({ "detail": what }), SystemTime::now())?;
            journal.sync()
        })?;
        drop(paused);
        Ok(with(config))
    }
}

/// The sandbox reports real paths, and the home folder may be behind a link.
fn through_home(path: &mut String) {
    let respelt = paths::home().and_then(|home| {
        let rest = Path::new(path).strip_prefix(toolbound_os::real_path(&home).ok()?).ok()?;
        home.join(rest).components().as_path().to_str().map(str::to_owned)
    });
    *path = respelt.unwrap_or(std::mem::take(path));
}
