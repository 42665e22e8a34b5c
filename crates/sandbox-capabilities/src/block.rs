use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use crate::{Access, Host, NetworkRule, is_public, path, variable};

/// A `capabilities` block. The default grants nothing.
///
/// Entries are kept sorted, in one spelling, and without those that a wider entry of the same
/// list covers. It serialises in SEP-3140's shape, and deserialises as [`Capabilities::from_value`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Capabilities {
    pub(crate) network: BTreeSet<NetworkRule>,
    pub(crate) read: BTreeSet<String>,
    pub(crate) write: BTreeSet<String>,
    pub(crate) subprocess: bool,
    pub(crate) env: BTreeSet<String>,
}

/// How what one block grants stands to what another does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub enum Relation {
    /// They grant the same.
    Equal,
    /// It grants strictly less.
    Narrower,
    /// It grants strictly more.
    Wider,
    /// Each grants something that the other does not.
    Incomparable,
}

/// Observed behaviour set against a declared block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Reconciliation {
    /// The accesses that the block does not grant, sorted and without repeats.
    pub undeclared: Vec<Access>,
    /// The entries that no access used.
    pub unused: Capabilities,
}

impl Reconciliation {
    /// Whether everything observed was declared.
    pub fn is_conformant(&self) -> bool {
        self.undeclared.is_empty()
    }
}

impl Capabilities {
    /// The smallest block that grants these accesses, leaving out those that no entry can name,
    /// such as a relative path.
    pub fn covering<'a>(accesses: impl IntoIterator<Item = &'a Access>) -> Self {
        let grant = |file: &Path| {
            // `resolve` would widen a path that is not UTF-8 to its folder.
            file.to_str()?;
            path::parse_grant(&path::resolve(file)?).ok()
        };
        let mut block = Self::default();
        for access in accesses {
            match access {
                Access::Read(file) => block.read.extend(grant(file)),
                Access::Write(file) => block.write.extend(grant(file)),
                Access::Connect { port: 0, .. } => {}
                Access::Connect { host, port } => {
                    block.network.insert(NetworkRule::exact(host.clone(), Some(*port)));
                }
                Access::Spawn => block.subprocess = true,
                Access::Env(name) => block.env.extend(variable::parse_grant(name).ok()),
            }
        }
        block.simplified()
    }

    /// The `network` entries.
    pub fn network(&self) -> impl ExactSizeIterator<Item = &NetworkRule> {
        self.network.iter()
    }

    /// The `filesystem.read` entries. What [`Self::write_paths`] names may be read too.
    pub fn read_paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.read.iter().map(Path::new)
    }

    /// The `filesystem.write` entries.
    pub fn write_paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.write.iter().map(Path::new)
    }

    /// Whether child processes may be started.
    pub fn subprocess(&self) -> bool {
        self.subprocess
    }

    /// The `env` entries.
    pub fn env(&self) -> impl ExactSizeIterator<Item = &str> {
        self.env.iter().map(String::as_str)
    }

    /// Whether the block grants nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the block grants `access`.
    #[must_use]
    pub fn permits(&self, access: &Access) -> bool {
        match access {
            Access::Read(file) => path::resolve(file).is_some_and(|file| self.reads(&file)),
            Access::Write(file) => path::resolve(file).is_some_and(|file| self.writes(&file)),
            Access::Connect { host, port } => self.connects(host, *port),
            Access::Spawn => self.subprocess,
            Access::Env(name) => self.env.contains(name),
        }
    }

    /// Whether some port of `host` is granted, which is what a name look-up needs.
    #[must_use]
    pub fn permits_lookup(&self, host: &Host) -> bool {
        self.network.iter().any(|rule| rule.matches_host(host))
    }

    /// Whether a connection to `host` may go to the `address` that it resolved to.
    ///
    /// Whoever runs a name's DNS picks its address, so one that is not public needs an entry of
    /// its own. The exception is `localhost` on loopback.
    #[must_use]
    pub fn permits_resolved(&self, host: &Host, address: IpAddr, port: u16) -> bool {
        let literal = Host::from(address);
        self.connects(host, port)
            && (is_public(address)
                || self.connects(&literal, port)
                || (host.name() == Some("localhost") && literal.is_loopback()))
    }

    /// The block that grants what either of the two does. To join many, collect an iterator.
    #[must_use]
    pub fn join(&self, other: &Self) -> Self {
        [self, other].into_iter().collect()
    }

    /// The block that grants what both this one and `ceiling` do.
    #[must_use]
    pub fn capped_by(&self, ceiling: &Self) -> Self {
        let mut capped = self.select(ceiling, true).join(&ceiling.select(self, true));
        // A path that one may write and the other only read stays readable.
        for (writer, reader) in [(self, ceiling), (ceiling, self)] {
            let demoted = writer.write.iter().filter(|p| reader.reads(p) && !reader.writes(p));
            capped.read.extend(demoted.cloned());
        }
        capped.simplified()
    }

    /// The entries of this block that grant something that `other` does not.
    #[must_use]
    pub fn beyond(&self, other: &Self) -> Self {
        self.select(other, false)
    }

    /// Whether `other` grants everything that this block does.
    #[must_use]
    pub fn is_within(&self, other: &Self) -> bool {
        self.beyond(other).is_empty()
    }

    /// How this block stands to `other`.
    pub fn compare(&self, other: &Self) -> Relation {
        match (self.is_within(other), other.is_within(self)) {
            (true, true) => Relation::Equal,
            (true, false) => Relation::Narrower,
            (false, true) => Relation::Wider,
            (false, false) => Relation::Incomparable,
        }
    }

    /// Sets what was observed against this block.
    pub fn reconcile<'a>(&self, observed: impl IntoIterator<Item = &'a Access>) -> Reconciliation {
        let mut undeclared = BTreeSet::new();
        let mut unused = self.clone();
        for access in observed {
            if self.permits(access) {
                unused.remove_entries_for(access);
            } else {
                undeclared.insert(access.clone());
            }
        }
        Reconciliation { undeclared: undeclared.into_iter().collect(), unused }
    }

    fn remove_entries_for(&mut self, access: &Access) {
        let remove = |grants: &mut BTreeSet<String>, file| {
            for ancestor in path::resolve(file).iter().flat_map(|file| path::ancestors(file)) {
                grants.remove(ancestor);
            }
        };
        match access {
            Access::Read(file) => remove(&mut self.read, file),
            Access::Write(file) => remove(&mut self.write, file),
            Access::Connect { host, port } => self.network.retain(|r| !r.permits(host, *port)),
            Access::Spawn => self.subprocess = false,
            Access::Env(name) => drop(self.env.remove(name)),
        }
    }

    /// The entries that `other` covers, or those that it does not.
    fn select(&self, other: &Self, covered: bool) -> Self {
        Self {
            network: self.network.iter().filter(|r| other.covers(r) == covered).cloned().collect(),
            read: self.read.iter().filter(|p| other.reads(p) == covered).cloned().collect(),
            write: self.write.iter().filter(|p| other.writes(p) == covered).cloned().collect(),
            subprocess: self.subprocess && other.subprocess == covered,
            env: self.env.iter().filter(|n| other.env.contains(*n) == covered).cloned().collect(),
        }
    }

    fn reads(&self, file: &str) -> bool {
        path::covers(&self.read, file) || self.writes(file)
    }

    fn writes(&self, file: &str) -> bool {
        path::covers(&self.write, file)
    }

    fn connects(&self, host: &Host, port: u16) -> bool {
        self.covers(&NetworkRule::exact(host.clone(), Some(port)))
    }

    fn covers(&self, rule: &NetworkRule) -> bool {
        self.network.contains(rule) || self.has_wider(rule)
    }

    fn has_wider(&self, rule: &NetworkRule) -> bool {
        rule.wider().iter().any(|wider| self.network.contains(wider))
    }

    pub(crate) fn simplified(self) -> Self {
        Self {
            network: self.network.iter().filter(|r| !self.has_wider(r)).cloned().collect(),
            read: path::outermost(&self.read),
            write: path::outermost(&self.write),
            ..self
        }
    }
}

/// The join of every block.
impl<'a> FromIterator<&'a Capabilities> for Capabilities {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(blocks: I) -> Self {
        let mut joined = Self::default();
        for block in blocks {
            joined.network.extend(block.network.iter().cloned());
            joined.read.extend(block.read.iter().cloned());
            joined.write.extend(block.write.iter().cloned());
            joined.subprocess |= block.subprocess;
            joined.env.extend(block.env.iter().cloned());
        }
        joined.simplified()
    }
}
