//! `pass_on`: what a server that calls other servers may take to them.

use toolbound_declarations::ServerUri;
use toolbound_guard::{PassOn, Policy};
use toolbound_provenance_lattice::LocalBound;

use crate::error::Error;
use crate::file::ConfigFile;
use crate::model::ServerTable;

/// A deputy gets back to its own server only through this gate, and others have their own.
fn is_deputys_gate(server: &ServerTable, policy: &Policy) -> bool {
    policy.seals.verifies() && !server.pass_on.is_empty()
}

impl ConfigFile {
    /// The URI that `text`, at `place` in the file, stands for: a server's name here, or a URI.
    pub(crate) fn server_uri(&self, place: &[&str], text: &str) -> Result<String, Error> {
        let uri = match self.written.servers.contains_key(text) {
            true => self.audience(text)?,
            false => text.parse::<ServerUri>().map_err(|_| {
                self.fault(place, format!("{text:?} is neither a server of this config nor a URI"))
            })?,
        };
        Ok(uri.as_str().to_owned())
    }

    /// The servers here that an entry of `pass_on` stands for.
    pub(crate) fn servers_meant_by<'c>(
        &'c self,
        text: &'c str,
    ) -> impl Iterator<Item = (&'c String, &'c ServerTable)> {
        self.written.servers.iter().filter(move |(other, _)| {
            *other == text
                || self.audience(other).is_ok_and(|uri| {
                    self.server_uri(&[], text).is_ok_and(|meant| meant == uri.as_str())
                })
        })
    }

    /// The URIs of the servers in `pass_on`.
    pub(crate) fn further_servers(
        &self,
        name: &str,
        server: &ServerTable,
    ) -> Result<Vec<String>, Error> {
        server.pass_on.iter().map(|it| self.server_uri(&["servers", name, "pass_on"], it)).collect()
    }

    fn hands_over(&self, name: &str) -> bool {
        self.seals_table(Some(name)).is_some_and(|(_, it)| it.next.is_some())
    }

    /// Whether a rule that needs a link is refused: one of a `[callers]` table, or else the server's own.
    pub(crate) fn bars_link_rules(&self, name: &str, policy: &Policy, is_callers: bool) -> bool {
        let is_exempt =
            self.written.servers.get(name).is_some_and(|it| is_deputys_gate(it, policy));
        self.hands_over(name) && (is_callers || !is_exempt)
    }

    /// Refuses rules that a handover would drop, so that its receiver would get more than the caller.
    fn check_handover(
        &self,
        name: &str,
        server: &ServerTable,
        policy: &Policy,
    ) -> Result<(), Error> {
        if !self.hands_over(name) {
            return Ok(());
        }
        let refuse = |table: &[&str], at: usize| {
            let message = "`range`, `not`, `from`, `max_calls`, `approval` and `others = \"none\"` would not bind the key in `seals.next`, since a handover cannot carry them; put this rule in a delegation instead";
            Err(self.fault(&[table, &["allow", &at.to_string()]].concat(), message).into())
        };
        let first_dropped = |bound: &LocalBound| bound.rules().position(|rule| rule.needs_link());
        let is_deputys_gate = is_deputys_gate(server, policy);
        if let Some(at) = policy.bound.as_ref().and_then(first_dropped).filter(|_| !is_deputys_gate)
        {
            return refuse(&["servers", name], at);
        }
        // No gate holds a deputy to a caller's rules, since it comes without that caller's token.
        let Some(callers) = &policy.callers else { return Ok(()) };
        for table in &callers.tables {
            let place = ["callers", &table.name, "servers", name];
            let rules = table.grant.iter().flat_map(|grant| grant.rules.iter().flatten());
            let rules = rules.map(|rule| rule.json.clone()).collect();
            let (bound, _) = self.read_rules(&place, rules, &callers.kinds, &callers.limits)?;
            if let Some(at) = first_dropped(&bound) {
                return refuse(&place, at);
            }
        }
        Ok(())
    }

    /// What the guard's hop keeps for other servers. `policy` has its seals and limits already.
    pub(crate) fn pass_on(
        &self,
        name: &str,
        server: &ServerTable,
        policy: &Policy,
    ) -> Result<Option<PassOn>, Error> {
        self.check_handover(name, server, policy)?;
        if server.pass_on.is_empty() {
            return Ok(None);
        }
        let place = ["servers", name, "pass_on"];
        if server.omit_provenance {
            return Err(self
                .fault(&place, "with `omit_provenance` there is no chain to pass on")
                .into());
        }
        // The other servers' own gates hold the deputy to their rules.
        if policy.seals.verifies() {
            return Ok(Some(PassOn::Chain));
        }
        let mut bounds = Vec::new();
        for text in &server.pass_on {
            if !self.written.servers.contains_key(text) {
                self.server_uri(&place, text)?;
            }
            for (other, table) in self.servers_meant_by(text) {
                let Some(rules) = &table.allow else { continue };
                // A hop cannot say all that written rules do, so the deputy would get more.
                if policy.seals.signs() {
                    let message = format!(
                        "the `allow` rules of `{other}` bind only at its own guard, which `{name}` does not go through; put them in the delegation instead"
                    );
                    return Err(self.fault(&place, message).into());
                }
                let (bound, _) = self.bound(
                    &["servers", other],
                    rules,
                    &self.declared_kinds(other),
                    &policy.limits.bounds,
                )?;
                bounds.push(bound.cover());
            }
        }
        Ok(Some(if bounds.is_empty() { PassOn::Chain } else { PassOn::Bounds(bounds) }))
    }
}
