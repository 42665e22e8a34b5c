//! The listing that a guard withheld from, kept so that exactly that can be approved.
//!
//! A server may list other things for a real host than for `approve`.

use toolbound_declarations::{Declaration, Kind};
use toolbound_regate::{Offer, Review, differs_only_in_app, lacks_only_app};
use toolbound_store::Shelf;

use crate::config::Server;
use crate::{Deployment, Error};

impl Deployment {
    /// What the server last presented to a guard that withheld some of it.
    pub fn saved_offer(&self, server: &Server) -> Result<Option<Offer>, Error> {
        let (scope, folder) = (self.scope(), self.state_folder());
        let Some(json) = folder.load(Shelf::Listings, &scope, server.name())? else {
            return Ok(None);
        };
        let path = folder.document(Shelf::Listings, &scope, server.name());
        Offer::parse(&json, &server.policy().trust.limits).map(Some).map_err(
            |problem| match problem {
                toolbound_regate::Error::NewerFormat { .. } => {
                    Error::NewerFormat { path, problem: problem.to_string() }
                }
                _ => Error::file(path, problem),
            },
        )
    }

    /// Forgets the saved offer. A running guard that still withholds something saves it again.
    pub fn forget_saved_offer(&self, server: &Server) -> Result<(), Error> {
        let (scope, folder) = (self.scope(), self.state_folder());
        if folder.document(Shelf::Listings, &scope, server.name()).exists() {
            folder.edit(Shelf::Listings, &scope, server.name())?.remove()?;
        }
        Ok(())
    }

    /// Kinds that this guard has not listed yet stay as an earlier guard saved them.
    pub fn save_offer(&self, server: &Server, offer: &Offer, review: &Review) -> Result<(), Error> {
        let earlier = match self.saved_offer(server) {
            Err(newer @ Error::NewerFormat { .. }) => return Err(newer),
            other => other.ok().flatten(),
        };
        if earlier.is_none() && review.withheld().next().is_none() {
            return Ok(());
        }
        let mut merged = offer.clone();
        for kind in Kind::ALL.into_iter().filter(|kind| !offer.listing.is_listed(*kind)) {
            if let Some(earlier) =
                earlier.as_ref().filter(|earlier| earlier.listing.is_listed(kind))
            {
                merged.listing.replace(kind, earlier.listing.of(kind).iter().cloned());
            }
        }
        // One host's guard must not hide the app that another host's waits with.
        if let Some(earlier) = earlier.filter(|_| review.manifest().is_none()) {
            let fuller = |tool: &Declaration| {
                let other = earlier.listing.get(Kind::Tool, tool.key());
                let is_served = review.exposed(Kind::Tool, tool.key()).is_some();
                let stays = |other: &&Declaration| {
                    lacks_only_app(other, tool) || is_served && differs_only_in_app(other, tool)
                };
                other.filter(stays).unwrap_or(tool).clone()
            };
            if offer.listing.is_listed(Kind::Tool) {
                merged.listing.replace(Kind::Tool, offer.listing.of(Kind::Tool).iter().map(fuller));
            }
        }
        Ok(self.state_folder().save(
            Shelf::Listings,
            &self.scope(),
            server.name(),
            merged.to_json().as_bytes(),
        )?)
    }

    /// Keeps what a review exposed on a trusted publisher's word.
    pub fn save_baseline(&self, server: &Server, review: &Review) -> Result<(), Error> {
        let Some(baseline) = review.new_baseline() else { return Ok(()) };
        let json = baseline
            .to_json()
            .map_err(|problem| Error::file(self.baseline_path(server.name()), problem))?;
        Ok(self.state_folder().save(
            Shelf::Baselines,
            &self.scope(),
            server.name(),
            json.as_bytes(),
        )?)
    }
}
