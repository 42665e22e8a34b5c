//! Links, what every seal shares with them, and the state that a run of links leads to.

use std::collections::BTreeSet;

use toolbound_jcs::{Digest, Field, Node};
use toolbound_jose::{self as jose, PrivateKey, PublicKey, Thumbprint, Typ};

use crate::{Error, Limits, LinkRules, RevocationId, error::excerpt, exact, values};

pub(crate) const TYP: Typ = Typ::new("toolbound-link+jws");
const MEMBERS: &[&str] = &["index", "prev", "by", "hops", "next", "servers", "exp", "rules", "jws"];

/// Where and until when a link is good.
#[derive(Clone, Debug)]
pub(crate) struct LinkTerms {
    pub(crate) servers: BTreeSet<String>,
    pub(crate) exp: u64,
}

/// The end of a run of links whose signatures all hold. It depends on their text alone.
#[derive(Clone, Debug)]
pub(crate) struct Tip {
    /// The key that may sign next.
    pub(crate) holder: PublicKey,
    /// Every holder's thumbprint, from the root's to `holder`'s.
    pub(crate) holders: Vec<Thumbprint>,
    pub(crate) link_ids: Vec<Digest>,
    pub(crate) hops: Vec<Digest>,
    /// How many of them the first link covers.
    pub(crate) root_hops: Option<usize>,
    /// Of each link that has any.
    pub(crate) rules: Vec<LinkRules>,
    /// `None` for a root, which nothing limits.
    pub(crate) terms: Option<LinkTerms>,
}

impl Tip {
    pub(crate) fn root(key: PublicKey) -> Self {
        let holders = vec![key.thumbprint()];
        let (link_ids, hops, rules) = Default::default();
        Self { holder: key, holders, link_ids, hops, root_hops: None, rules, terms: None }
    }

    /// Checks the next link.
    pub(crate) fn follow(&self, link: Node<'_>, limits: &Limits) -> Result<Self, Error> {
        let link = Field::named(link, "link")?.only(MEMBERS)?;
        let hops: Vec<Digest> = values::list(link, "hops")?;
        limits.check_hops(self.hops.len() + hops.len())?;
        let holder = values::read_key(link.member("next")?.node())?;
        let servers = values::list(link, "servers")?.into_iter().collect();
        let terms = LinkTerms { servers, exp: values::time(link, "exp")? };

        self.check_place(link)?;
        if link.parsed::<Thumbprint>("by", values::ILL_FORMED)? != self.holder.thumbprint() {
            return Err(Error::Spliced(self.link_ids.len()));
        }
        let payload = self.check_signature(link, TYP)?;
        self.check_narrows(&terms)?;
        let id = Digest::of(payload.as_bytes());
        let read =
            |it| LinkRules::read(self.hops.len(), (self.link_ids.len(), id, terms.exp), it, limits);
        let rules = link.node().get("rules").map(read);
        Ok(Self {
            holders: [&self.holders[..], &[holder.thumbprint()]].concat(),
            holder,
            link_ids: [&self.link_ids[..], &[id]].concat(),
            hops: [&self.hops[..], &hops].concat(),
            root_hops: self.root_hops.or(Some(hops.len())),
            rules: self.rules.iter().cloned().chain(rules.transpose()?).collect(),
            terms: Some(terms),
        })
    }

    /// Checks that a seal was made to come right after this tip.
    pub(crate) fn check_place(&self, seal: Field<'_>) -> Result<(), Error> {
        let index = self.link_ids.len();
        if values::integer(seal, "index")? != index as u64
            || values::optional(seal, "prev")?.as_ref() != self.link_ids.last()
        {
            return Err(Error::Spliced(index));
        }
        Ok(())
    }

    /// Checks that the holder signed a seal, and gives its payload.
    pub(crate) fn check_signature(&self, seal: Field<'_>, typ: Typ) -> Result<String, Error> {
        let payload = exact::form(seal.node(), &["jws"], seal.subject())?;
        match self.holder.verify_detached(typ, &seal.text("jws")?, payload.as_bytes()) {
            Ok(_) => Ok(payload),
            Err(jose::Error::BadSignature) => {
                Err(Error::Edited(format!("seal {}", self.link_ids.len())))
            }
            Err(error) => Err(Error::malformed(seal.subject(), error)),
        }
    }

    pub(crate) fn check_narrows(&self, terms: &LinkTerms) -> Result<(), Error> {
        let Some(held) = &self.terms else { return Ok(()) };
        if let Some(server) = terms.servers.difference(&held.servers).next() {
            return Err(Error::Widened(format!("adds server {:?}", excerpt(server))));
        }
        if terms.exp > held.exp {
            return Err(Error::Widened(format!("lasts {} s longer", terms.exp - held.exp)));
        }
        Ok(())
    }

    pub(crate) fn check_unexpired(&self, now: u64) -> Result<(), Error> {
        match self.terms.as_ref().and_then(|terms| now.checked_sub(terms.exp)) {
            Some(seconds) => Err(Error::Expired(seconds)),
            None => Ok(()),
        }
    }

    /// Terms only narrow, so the last link's speak for all.
    pub(crate) fn check_good_for(&self, server: &str, now: u64) -> Result<(), Error> {
        self.check_unexpired(now)?;
        if self.terms.as_ref().is_some_and(|terms| !terms.servers.contains(server)) {
            return Err(Error::OtherServer { part: "delegation", server: excerpt(server) });
        }
        Ok(())
    }

    pub(crate) fn revocation_ids(&self) -> impl Iterator<Item = RevocationId> {
        let keys = self.holders.iter().copied().map(RevocationId::Key);
        keys.chain(self.link_ids.iter().copied().map(RevocationId::Delegation))
    }

    /// The unsigned text of the next seal: the members that all seals share, then `rest`.
    pub(crate) fn draft(&self, hops: &[Digest], rest: &str) -> String {
        let prev = self.link_ids.last().map(|id| format!(r#""prev":"{id}","#)).unwrap_or_default();
        let (index, by) = (self.link_ids.len(), self.holder.thumbprint());
        let hops = values::quote_all(hops);
        format!(r#"{{"index":{index},{prev}"by":"{by}","hops":{hops},{rest}}}"#)
    }

    /// `next` is a JWK from [`values::write_key`].
    pub(crate) fn draft_link(
        &self,
        hops: &[Digest],
        next: &str,
        terms: &LinkTerms,
        rules: Option<&str>,
    ) -> String {
        let rules = rules.map(|rules| format!(r#","rules":{rules}"#)).unwrap_or_default();
        let (servers, exp) = (values::quote_all(&terms.servers), terms.exp);
        self.draft(hops, &format!(r#""next":{next},"servers":{servers},"exp":{exp}{rules}"#))
    }
}

/// Turns a draft into a seal.
pub(crate) fn sign(key: &PrivateKey, typ: Typ, draft: &str) -> Result<String, Error> {
    let mut seal = exact::form(values::parse(draft.as_bytes(), "seal")?.root(), &[], "seal")?;
    let jws = key.sign_detached(typ, seal.as_bytes());
    seal.pop();
    seal.extend([r#","jws":""#, &jws, r#""}"#]);
    Ok(seal)
}

/// Names a shuffled or missing seal, which [`Tip::check_place`] would only call spliced.
pub(crate) fn check_order<'a>(seals: impl Iterator<Item = Node<'a>>) -> Result<(), Error> {
    let mut indexes = seals
        .map(|seal| values::integer(Field::named(seal, "seal")?, "index"))
        .collect::<Result<Vec<_>, _>>()?;
    let count = indexes.len() as u64;
    if indexes.iter().copied().eq(0..count) {
        return Ok(());
    }
    if indexes.is_sorted_by(|a, b| a < b) {
        return Err(Error::CutShort("a link is missing"));
    }
    indexes.sort_unstable();
    if indexes.into_iter().eq(0..count) { Err(Error::Reordered("seals")) } else { Ok(()) }
}
