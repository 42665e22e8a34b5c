//! The `[callers]` tables.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;
use toolbound_guard::{CallerRule, CallerTable, Callers, ClaimTest, Policy, ServerGrant};
use toolbound_provenance_lattice::{GROUP_PREFIX, Kinds, Limits};

use crate::error::{ConfigError, Error, unknown};
use crate::expand::Usage;
use crate::file::ConfigFile;
use crate::model::{CallersTable, GrantTable};

impl ConfigFile {
    /// Whether it has any `[callers]` table, and so gives nothing to a caller without a token.
    pub fn has_callers(&self) -> bool {
        !self.written.callers.is_empty()
    }

    pub(crate) fn check_callers(&self) -> Result<(), ConfigError> {
        for (name, table) in &self.written.callers {
            self.claim_tests(name, table, |text| Ok(text.to_owned()))?;
            for (server, grant) in &table.servers {
                let place = ["callers", name, "servers", server];
                self.check_rules(&place, grant.allow.as_deref().unwrap_or_default())?;
            }
        }
        Ok(())
    }

    /// Each table that names a server, with what it gives there.
    pub(crate) fn grants_on<'c>(
        &'c self,
        server: &'c str,
    ) -> impl Iterator<Item = (&'c str, &'c GrantTable)> {
        let all = self.written.callers.iter();
        all.filter_map(move |(name, table)| Some((name.as_str(), table.servers.get(server)?)))
    }

    /// A server's own rules as they are written, then those of its callers.
    pub(crate) fn all_rules<'c>(&'c self, server: &'c str) -> impl Iterator<Item = &'c Value> {
        let own = self.written.servers.get(server).map(|it| &it.allow);
        own.into_iter().chain(self.grants_on(server).map(|(_, it)| &it.allow)).flatten().flatten()
    }

    /// The tables that the rules for a server name as approvers.
    pub(crate) fn approvers_on<'c>(&'c self, server: &'c str) -> BTreeSet<&'c str> {
        let named = self.all_rules(server).filter_map(|rule| rule.get("approval")?.as_array());
        named.flatten().filter_map(|it| it.as_str()?.strip_prefix(GROUP_PREFIX)).collect()
    }

    /// A sealed server's requests go by its URI, so approvers for one would answer for its twin too.
    pub(crate) fn check_approvers(&self, policy: &Policy) -> Result<(), ConfigError> {
        let (name, uri) = (policy.server.as_str(), policy.name_in_requests());
        let is_twin = |other: &&str| {
            *other != name
                && [name, *other].iter().any(|it| !self.approvers_on(it).is_empty())
                && self.audience(other).is_ok_and(|it| it.as_str() == uri)
        };
        let Some(other) = self.server_names().filter(|_| self.has_callers()).find(is_twin) else {
            return Ok(());
        };
        let message = format!(
            "`{other}` has the same URI, so a group's approval for one would count for both; give each its own `id`"
        );
        Err(self.fault(&["servers", name, "id"], message))
    }

    /// The tables as they bear on a server and those that it passes calls on to. `None` if there are none at all.
    pub(crate) fn callers(
        &self,
        server: &str,
        limits: &Limits,
        warnings: &mut Vec<ConfigError>,
        files: &mut Vec<PathBuf>,
    ) -> Result<Option<Callers>, Error> {
        // These are no faults, or deleting a table or a server would leave the last policy in force.
        let tables = Vec::from_iter(self.written.callers.keys().map(String::as_str));
        for stray in self.approvers_on(server).into_iter().filter(|it| !tables.contains(it)) {
            let message = unknown("table of callers", stray, &tables);
            warnings.push(
                self.fault(&["servers", server], format_args!("an `approval` names an {message}")),
            );
        }
        if !self.has_callers() {
            return Ok(None);
        }
        for (name, table) in &self.written.callers {
            for stray in table.servers.keys().filter(|it| !self.has_server(it)).take(20) {
                let message = unknown("server", stray, &Vec::from_iter(self.server_names()));
                warnings.push(self.fault(&["callers", name, "servers", stray], message));
            }
        }
        let mut callers = self.callers_on(server, limits, warnings, files)?;
        let further = self.written.servers.get(server).into_iter().flat_map(|it| &it.pass_on);
        for (other, table) in further.flat_map(|text| self.servers_meant_by(text)) {
            let theirs = self.callers_on(other, limits, &mut Vec::new(), files)?;
            let own = table.allow.as_ref();
            let own =
                own.map(|rules| self.bound(&["servers", other], rules, &theirs.kinds, limits));
            callers.further.push((theirs, own.transpose()?.map(|(bound, _)| bound.cover())));
        }
        Ok(Some(callers))
    }

    fn callers_on(
        &self,
        server: &str,
        limits: &Limits,
        warnings: &mut Vec<ConfigError>,
        files: &mut Vec<PathBuf>,
    ) -> Result<Callers, ConfigError> {
        let (mut callers, mut count) = (Callers::default(), 0);
        callers.kinds = self.declared_kinds(server);
        callers.limits = limits.clone();
        let approvers = self.approvers_on(server);
        for (name, written) in &self.written.callers {
            let given = written.servers.get(server);
            let has_a_role = approvers.contains(name.as_str()) || name == Callers::METRICS_READERS;
            if given.is_none() && !has_a_role {
                continue;
            }
            let mut table = CallerTable::default();
            table.name = name.clone();
            let expand =
                |text: &str| self.expand(&["callers", name, "claims"], text, Usage::Operand);
            table.claims = self.claim_tests(name, written, expand)?;
            if let Some(given) = given {
                let (place, mut grant) =
                    (["callers", name, "servers", server], ServerGrant::default());
                (grant.prompts, grant.resources) = (given.prompts, given.resources);
                if let Some(rules) = &given.allow {
                    count += rules.len();
                    if count > limits.rules {
                        let message = format!(
                            "one caller could have over {} rules on this server; raise `limits.rules`",
                            limits.rules
                        );
                        return Err(self.fault(&place, message));
                    }
                    files.extend(self.approver_files(&place, rules)?);
                    grant.rules =
                        Some(self.caller_rules(&place, rules, &callers.kinds, limits, warnings)?);
                }
                table.grant = Some(grant);
            }
            callers.tables.push(table);
        }
        Ok(callers)
    }

    pub(crate) fn caller_rules(
        &self,
        table: &[&str],
        rules: &[Value],
        kinds: &Kinds,
        limits: &Limits,
        warnings: &mut Vec<ConfigError>,
    ) -> Result<Vec<CallerRule>, ConfigError> {
        let (mut rules, mut blanks) = (rules.to_vec(), Vec::new());
        for (at, rule) in rules.iter_mut().enumerate() {
            blanks.push(self.take_blanks(&[table, &["allow", &at.to_string()]].concat(), rule)?);
        }
        let (rules, secrets) = self.expand_rules(table, &rules)?;
        warnings.extend(self.read_rules(table, rules.clone(), kinds, limits)?.1);
        let rule = |(at, (json, blanks))| {
            let secrets = secrets.iter().filter(|(rule, _)| *rule == at);
            CallerRule { json, blanks, secrets: secrets.map(|(_, name)| name.clone()).collect() }
        };
        Ok(rules.into_iter().zip(blanks).enumerate().map(rule).collect())
    }

    fn claim_tests(
        &self,
        name: &str,
        table: &CallersTable,
        expand: impl Fn(&str) -> Result<String, ConfigError>,
    ) -> Result<Vec<ClaimTest>, ConfigError> {
        let mut open = Vec::from_iter(table.claims.iter().map(|(key, it)| (key.clone(), it)));
        let mut tests = Vec::new();
        while let Some((claim, value)) = open.pop() {
            let fault = || {
                let message = format!(
                    "`{claim}` must be a string that is not empty, an integer or a boolean, or an array of one or more"
                );
                self.fault(&["callers", name, "claims", &claim], message)
            };
            let values = match value {
                Value::Object(inner) if !inner.is_empty() => {
                    open.extend(inner.iter().map(|(key, it)| (format!("{claim}.{key}"), it)));
                    continue;
                }
                Value::Array(all) if !all.is_empty() => all,
                one => std::slice::from_ref(one),
            };
            let read = |value: &Value| match value {
                Value::String(text) if !text.is_empty() => expand(text).map(Value::from),
                _ if value.is_boolean() || value.is_i64() => Ok(value.clone()),
                _ => Err(fault()),
            };
            let values = values.iter().map(read).collect::<Result<_, _>>()?;
            tests.push(ClaimTest { claim, values });
        }
        tests.sort_by(|a, b| a.claim.cmp(&b.claim));
        Ok(tests)
    }
}
