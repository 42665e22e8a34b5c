//! An approver's side of the calls that wait.

use std::time::SystemTime;

use serde_json::{Value, json};
use toolbound_declarations::rfc3339;
use toolbound_jose::Thumbprint;
use toolbound_seals::{Approval, PendingRequest, TermStore as _};
use toolbound_store::StateFolder;
use toolbound_store::shared::SharedState;
use toolbound_wire::inert_json;

use crate::journal::Journal;
use crate::term_store::SharedTerms;
use crate::{Deployment, Error};

/// Lists and answers the calls that wait for an approver. An answer is logged before it counts.
#[derive(Debug)]
pub struct Approvals<'a> {
    shared: &'a SharedState,
    folder: &'a StateFolder,
    deployment: Option<&'a Deployment>,
}

impl<'a> Approvals<'a> {
    /// For this store, and the log in this folder. An approver needs no config.
    pub fn new(
        shared: &'a SharedState,
        folder: &'a StateFolder,
        deployment: Option<&'a Deployment>,
    ) -> Self {
        Self { shared, folder, deployment }
    }

    /// The calls that wait, the oldest first.
    pub fn pending(&self) -> Result<Vec<PendingRequest>, Error> {
        PendingRequest::all(&mut SharedTerms(self.shared), SystemTime::now())
            .map_err(|cause| Error::system("list the calls that wait", cause))
    }

    /// Answers with an approval that [`PendingRequest::sign`] made.
    pub fn grant(&self, request: &PendingRequest, approval: &Approval) -> Result<(), Error> {
        let (mut store, key) = (SharedTerms(self.shared), approval.approver());
        let failed = |cause| Error::system("approve", cause);
        let is_listed = |it: &Deployment| it.config().revoked_keys().contains(&key);
        if self.deployment.is_some_and(is_listed) || store.is_revoked(key).map_err(failed)? {
            return Err(Error::system("approve", format_args!("key {key} is revoked")));
        }
        self.log(request, "approved", Some(key))?;
        PendingRequest::grant(&mut store, approval, SystemTime::now()).map_err(failed)
    }

    /// Answers with a no, which needs no key.
    pub fn deny(&self, request: &PendingRequest) -> Result<(), Error> {
        self.log(request, "denied", None)?;
        let denied = request.deny(&mut SharedTerms(self.shared), SystemTime::now());
        denied.map_err(|cause| Error::system("deny", cause))
    }

    fn log(
        &self,
        request: &PendingRequest,
        answer: &str,
        approver: Option<Thumbprint>,
    ) -> Result<(), Error> {
        let journal = match self.deployment {
            Some(deployment) => {
                let config = deployment.config();
                let is_it = |name: &&str| {
                    config.audience(name).is_ok_and(|uri| uri.as_str() == request.server())
                };
                let name = config.server_names().find(is_it);
                Journal::open_by_name(deployment, name.unwrap_or(request.server()))?
            }
            None => Journal::open_without_config(self.folder, request.server())?,
        };
        let fields = json!({
            "answer": answer,
            "pending": request.id().to_string(),
            "name": request.tool(),
            "approver": approver,
        });
        journal.event("answer", &fields, SystemTime::now())
    }
}

/// A request, for an approver elsewhere. The arguments are text, so that no reader rounds a number.
pub fn described(request: &PendingRequest, server: &str, with_arguments: bool) -> Value {
    let mut all = json!({
        "id": request.id().to_string(),
        "server": server,
        "tool": request.tool(),
        "caller": request.caller(),
        "subject": request.caller_subject(),
        "groups": request.groups(),
        "approvers": request.approvers(),
        "asked": rfc3339::format(request.asked_at()),
    });
    if let Some(members) = all.as_object_mut().filter(|_| with_arguments) {
        members.insert("arguments_json".to_owned(), inert_json(request.arguments()).into());
    }
    all
}
