//! Storing an approval. What it may lift is `toolbound_regate`'s to say.

use std::path::Path;

use toolbound_config::ToolArgument;
use toolbound_declarations::Declaration;
use toolbound_regate::ApprovalPlan;
use toolbound_store::Shelf;
use toolbound_store::shared::Quarantine;

use crate::config::{Config, Server};
use crate::journal::Journal;
use crate::{Deployment, Error};

impl Server {
    /// Whether it runs here with no `sandbox` table, so that only signed blocks can confine it.
    pub fn is_confined_only_if_signed(&self) -> bool {
        self.policy().trust.ceiling.is_none() && !self.endpoint().is_remote()
    }
}

impl Deployment {
    /// Writes into the rules that what these declarations would free stays refused, unless it is `wanted`.
    pub fn settle_arguments(
        &self,
        server: &Server,
        declarations: &[&Declaration],
        wanted: &[ToolArgument],
    ) -> Result<(), Error> {
        let path = self.config().path();
        let is_edited = (server.policy().bound.is_some() || server.policy().callers.is_some())
            && !Config::load(path)?.freed_by(server, declarations)?.is_empty();
        if is_edited {
            Config::edit(path, |config| config.with_freed(server, declarations, wanted))?;
        }
        Ok(())
    }

    /// Logs the approval, edits the lock, then ends the quarantines. Gives how many approvals were pruned.
    ///
    /// A changed schema frees no argument that was not [settled](Self::settle_arguments) before.
    pub fn approve(
        &self,
        server: &Server,
        plan: &ApprovalPlan<'_, Quarantine>,
    ) -> Result<usize, Error> {
        if !plan.edits_lock() && !plan.releases_server() {
            return Ok(0);
        }
        let journal = Journal::open(self, server)?;
        let log = |pruned| journal.approval(plan, pruned).and_then(|()| journal.sync());
        let (name, mut pruned) = (server.name(), 0);
        if plan.edits_lock() {
            self.settle_arguments(server, &plan.declarations(), &[])?;
            let needs_signer = server.is_confined_only_if_signed();
            let recorded = self.edit_lock_logged(
                |lock| plan.record(lock.server_mut(name), needs_signer),
                |recorded| recorded.as_ref().map_or(Ok(()), |pruned| log(*pruned)),
            );
            pruned = recorded?.map_err(|why| {
                let remedy = "Give it a `sandbox` table, or add --allow-unsigned";
                Error::server(name, format_args!("nothing was approved: {why}. {remedy}"))
            })?;
        } else {
            log(0)?;
        }
        let _at_worst_they_recur = self.edit_requests(name, |known| {
            plan.ended_quarantines().for_each(|ended| known.release(ended.reason()));
        });
        for ended in plan.ended_quarantines() {
            self.shared().release(ended.server(), ended.tool())?;
        }
        Ok(pruned)
    }

    /// Whether the lock has been written since a guard last saved this server's offer.
    pub fn saved_offer_predates_lock(&self, server: &Server) -> bool {
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let saved = self.state_folder().document(Shelf::Listings, &self.scope(), server.name());
        modified(&saved) <= modified(&self.config().lock_path())
    }
}
