//! Which version each declaration is at.

use std::{collections::BTreeMap, time::SystemTime};

use toolbound_declarations::{Declaration, Kind, Listing};
use toolbound_jcs::{Digest, Node};

use crate::{Error, Notice, notice::shown_key};

#[derive(Debug, Default)]
pub(crate) struct Versions {
    entries: BTreeMap<(Kind, String), OnRecord>,
    /// The highest version of anything removed. A new declaration starts above it, in case it is
    /// an old one coming back; that takes one number, where remembering names would grow for ever.
    pub(crate) retired: u64,
    pub(crate) has_unsigned_changes: bool,
}

#[derive(Debug)]
struct OnRecord {
    stamped: Declaration,
    /// The digest without the stamp.
    body: Digest,
    version: u64,
    /// `None` if it is known only from a previous bundle.
    seen: Option<SystemTime>,
}

/// The bundle's unsigned member that carries the highest version of any removed declaration.
pub(crate) const RETIRED: &str = "retiredVersion";

const STAMP: [&str; 2] = ["version", "contentHash"];

/// A version of digits as a number, and any other as 0, since clients do not order those.
fn number(version: &str, field: &'static str) -> Result<u64, Error> {
    if version.is_empty() || !version.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(0);
    }
    version.parse().ok().filter(|n| *n < 1 << 63).ok_or(Error::BadVersion { field })
}

impl Versions {
    pub(crate) fn resume(previous: &Listing, retired: Option<Node<'_>>) -> Result<Self, Error> {
        let retired = retired.map(|node| node.as_str().ok_or(Error::BadVersion { field: RETIRED }));
        let retired = number(&retired.transpose()?.unwrap_or_default(), RETIRED)?;
        let mut versions = Self { retired, ..Self::default() };
        for stamped in previous.iter() {
            let version = number(stamped.version().unwrap_or_default(), "version")?;
            if previous.is_duplicate(stamped) {
                versions.retired = versions.retired.max(version);
            } else {
                let body = stamped.hash_without(&STAMP)?;
                let entry = OnRecord { stamped: stamped.clone(), body, version, seen: None };
                versions.entries.insert((stamped.kind(), stamped.key().to_owned()), entry);
            }
        }
        Ok(versions)
    }

    /// Stamps a labelled declaration, raising its version if it is not the one on record.
    pub(crate) fn stamp(
        &mut self,
        labelled: &Declaration,
        now: SystemTime,
        notices: &mut Vec<Notice>,
    ) -> Result<Declaration, Error> {
        let (kind, body) = (labelled.kind(), labelled.content_hash());
        let id = (kind, labelled.key().to_owned());
        let last = match self.entries.get_mut(&id) {
            Some(entry) if entry.body == body => {
                entry.seen = entry.seen.max(Some(now));
                return Ok(entry.stamped.clone());
            }
            Some(entry) => entry.version,
            None => self.retired,
        };
        let version = if kind == Kind::Instructions { 0 } else { last.saturating_add(1) };
        let stamped = labelled.stamped(&version.to_string())?;
        self.entries
            .insert(id, OnRecord { stamped: stamped.clone(), body, version, seen: Some(now) });
        self.has_unsigned_changes = true;
        if kind != Kind::Instructions {
            notices.push(Notice::Versioned { kind, key: shown_key(labelled), version });
        }
        Ok(stamped)
    }

    /// Removes each declaration that `is_gone`, given when it was last seen.
    pub(crate) fn retire(
        &mut self,
        is_gone: impl Fn(&Declaration, Option<SystemTime>) -> bool,
        notices: &mut Vec<Notice>,
    ) {
        self.entries.retain(|(kind, _), entry| {
            let gone = is_gone(&entry.stamped, entry.seen);
            if gone {
                self.retired = self.retired.max(entry.version);
                self.has_unsigned_changes = true;
                notices.push(Notice::Removed { kind: *kind, key: shown_key(&entry.stamped) });
            }
            !gone
        });
    }

    /// Everything on record. Each kind counts as listed, so that a manifest covers them all.
    pub(crate) fn listing(&self) -> Listing {
        let mut listing = Listing::new();
        for kind in Kind::ALL {
            listing.replace(kind, self.entries.values().map(|entry| entry.stamped.clone()));
        }
        listing
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }
}
