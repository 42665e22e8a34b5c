//! A server's `allow` rules, argument kinds and sandbox block.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::Value;
use toolbound_jose::Thumbprint;
use toolbound_provenance_lattice::{
    ArgumentKind, GROUP_PREFIX, Kinds, Limits, LocalBound, OPERATORS, Operand, Operator,
};
use toolbound_sandbox_capabilities::Capabilities;
use toolbound_trust_policy::PartialLabels;

use crate::error::{ConfigError, unknown};
use crate::expand::Usage;
use crate::file::ConfigFile;
use crate::keys;
use crate::model::{KindWord, ServerTable};

const RULE_KEYS: [&str; 6] = ["tool", "args", "others", "max_calls", "per", "approval"];

/// The constraints that hold a variable, each by its rule's position and its argument.
type Secrets = BTreeSet<(usize, String)>;

/// What an operator takes.
pub(crate) fn operand_of(name: &str) -> Option<Operand> {
    Operator::named(name).map(|operator| operator.operand)
}

/// An approver that is no thumbprint and no table of callers is a file.
fn key_file(approver: &Value) -> Option<&str> {
    approver
        .as_str()
        .filter(|it| it.parse::<Thumbprint>().is_err() && !it.starts_with(GROUP_PREFIX))
}

impl ConfigFile {
    /// Finds unknown keys in the `allow` rules of the table at `table`.
    pub(crate) fn check_rules(&self, table: &[&str], rules: &[Value]) -> Result<(), ConfigError> {
        for (index, rule) in rules.iter().enumerate() {
            let index = index.to_string();
            let place = [table, &["allow", &index]].concat();
            self.only_keys(&place, rule, &RULE_KEYS)?;
            for (argument, constraint) in
                rule.get("args").and_then(Value::as_object).into_iter().flatten()
            {
                self.check_operators(&[&place[..], &["args", argument]].concat(), constraint)?;
            }
        }
        Ok(())
    }

    /// Finds unknown keys in the tables that are read by other crates, which know nothing of lines.
    pub(crate) fn check_keys(&self, name: &str, server: &ServerTable) -> Result<(), ConfigError> {
        self.check_rules(&["servers", name], server.allow.as_deref().unwrap_or_default())?;
        for (table, _, labels) in server.label_tables() {
            for (key, labels) in labels {
                self.only_keys(&["servers", name, table, key], labels, PartialLabels::NAMES)?;
            }
        }
        let Some(block) = &server.sandbox else { return Ok(()) };
        self.only_keys(
            &["servers", name, "sandbox"],
            block,
            &["network", "filesystem", "subprocess", "env"],
        )?;
        let files = block.get("filesystem").unwrap_or(&Value::Null);
        self.only_keys(
            &["servers", name, "sandbox", "filesystem"],
            files,
            &["read", "write", "deny"],
        )
    }

    fn check_operators(&self, place: &[&str], constraint: &Value) -> Result<(), ConfigError> {
        let names: Vec<_> = OPERATORS.iter().map(|operator| operator.name).collect();
        self.only_keys(place, constraint, &names)?;
        for (operator, operand) in constraint.as_object().into_iter().flatten() {
            match (operand_of(operator), operand) {
                (Some(Operand::Constraints), Value::Array(all)) => {
                    all.iter().try_for_each(|inner| self.check_operators(place, inner))?
                }
                (Some(Operand::Constraint), inner) => self.check_operators(place, inner)?,
                (Some(Operand::Range), ends) => self.only_keys(place, ends, &["min", "max"])?,
                (Some(Operand::Source), source) => {
                    self.only_keys(place, source, &["tool", "path", "server", "json_text"])?;
                    let server = source.get("server").and_then(Value::as_str);
                    if let Some(server) = server.filter(|it| !self.has_server(it)) {
                        let names = Vec::from_iter(self.server_names());
                        return Err(self.fault(place, unknown("server", server, &names)));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The bound that the `allow` of the table at `table` gives, and what is doubtful in it.
    pub(crate) fn bound(
        &self,
        table: &[&str],
        rules: &[Value],
        kinds: &Kinds,
        limits: &Limits,
    ) -> Result<(LocalBound, Vec<ConfigError>), ConfigError> {
        let (expanded, secrets) = self.expand_rules(table, rules)?;
        let (bound, warnings) = self.read_rules(table, expanded, kinds, limits)?;
        Ok((bound.with_secrets(|at, name| secrets.contains(&(at, name.to_owned()))), warnings))
    }

    /// The rules with variables and approvers' files replaced.
    pub(crate) fn expand_rules(
        &self,
        table: &[&str],
        rules: &[Value],
    ) -> Result<(Vec<Value>, Secrets), ConfigError> {
        let mut rules = rules.to_vec();
        let mut secrets = BTreeSet::new();
        for (index, rule) in rules.iter_mut().enumerate() {
            let at = index.to_string();
            let place = |key| [table, &["allow", &at, key]].concat();
            if rule.get("max_calls").is_some() && rule.get("per").is_none() {
                let message = "in a config, `max_calls` needs `per`, as in `per = \"1h\"`";
                return Err(self.fault(&place("max_calls"), message));
            }
            if let Some(Value::Array(approvers)) = rule.get_mut("approval") {
                *approvers = self.thumbprints(&place("approval"), approvers)?;
            }
            for (argument, constraint) in
                rule.get_mut("args").and_then(Value::as_object_mut).into_iter().flatten()
            {
                if constraint.to_string().contains("${env:") {
                    secrets.insert((index, argument.clone()));
                }
                self.expand_constraint(&[&place("args")[..], &[argument]].concat(), constraint)?;
            }
        }
        Ok((rules, secrets))
    }

    /// Reads rules that are [expanded](Self::expand_rules).
    pub(crate) fn read_rules(
        &self,
        table: &[&str],
        rules: Vec<Value>,
        kinds: &Kinds,
        limits: &Limits,
    ) -> Result<(LocalBound, Vec<ConfigError>), ConfigError> {
        let fault =
            |rule: Option<usize>, argument: Option<&str>, message: &dyn std::fmt::Display| {
                let rule = rule.map(|rule| rule.to_string()).unwrap_or_default();
                let argument = Vec::from_iter(argument.into_iter().flat_map(|it| ["args", it]));
                self.fault(&[table, &["allow", &rule], &argument].concat(), message)
            };
        let bound = LocalBound::from_value(&Value::Array(rules), kinds, limits)
            .map_err(|error| fault(error.rule(), error.argument(), &error))?;
        // Finding a line parses the file again, so only the first few are placed.
        let warnings = bound.warnings().iter().take(20);
        let warnings = warnings
            .map(|warning| fault(Some(warning.rule()), Some(warning.argument()), warning))
            .collect();
        Ok((bound, warnings))
    }

    /// The files of keys that the rules' `approval`s name.
    pub(crate) fn approver_files(
        &self,
        table: &[&str],
        rules: &[Value],
    ) -> Result<Vec<PathBuf>, ConfigError> {
        let approvers = rules.iter().filter_map(|rule| rule.get("approval")?.as_array()).flatten();
        let files = approvers.filter_map(key_file);
        files.map(|text| self.expand_path(&[table, &["allow"]].concat(), text)).collect()
    }

    /// The approvers, with each file replaced by its keys.
    fn thumbprints(&self, place: &[&str], approvers: &[Value]) -> Result<Vec<Value>, ConfigError> {
        let mut all = Vec::new();
        for approver in approvers {
            let Some(text) = key_file(approver) else {
                all.push(approver.clone());
                continue;
            };
            let read =
                self.read(&self.expand_path(place, text)?, keys::MAX_BYTES, keys::public_keys);
            let read = read.map_err(|error| self.fault(place, error))?;
            all.extend(read.keys().iter().map(|key| Value::from(key.thumbprint().to_string())));
        }
        Ok(all)
    }

    fn expand_constraint(&self, place: &[&str], constraint: &mut Value) -> Result<(), ConfigError> {
        for (operator, operand) in constraint.as_object_mut().into_iter().flatten() {
            match (operand_of(operator), operand) {
                (Some(Operand::Constraints), Value::Array(all)) => {
                    all.iter_mut().try_for_each(|inner| self.expand_constraint(place, inner))?
                }
                (Some(Operand::Constraint), inner) => self.expand_constraint(place, inner)?,
                (Some(Operand::Glob), pattern) => {
                    self.expand_strings(place, pattern, Usage::Glob)?
                }
                (Some(Operand::Source), _) => {}
                (_, operand) => self.expand_strings(place, operand, Usage::Operand)?,
            }
        }
        Ok(())
    }

    fn expand_strings(
        &self,
        place: &[&str],
        value: &mut Value,
        usage: Usage,
    ) -> Result<(), ConfigError> {
        match value {
            Value::String(text) => *text = self.expand(place, text, usage)?,
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.expand_strings(place, item, usage))?
            }
            Value::Object(table) => {
                table.values_mut().try_for_each(|item| self.expand_strings(place, item, usage))?
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
        Ok(())
    }

    pub(crate) fn sandbox(&self, name: &str, block: &Value) -> Result<Capabilities, ConfigError> {
        let (place, mut block) = (["servers", name, "sandbox"], block.clone());
        // No signed block can say that, so it is read with the server's other settings.
        block.get_mut("filesystem").and_then(Value::as_object_mut).and_then(|it| it.remove("deny"));
        for (key, value) in block.as_object_mut().into_iter().flatten() {
            self.expand_strings(&[&place[..], &[key]].concat(), value, Usage::Operand)?;
        }
        Capabilities::from_value(&block).map_err(|error| {
            let inner = error.place().split(['.', '[', ']']).filter(|step| !step.is_empty());
            self.fault(&place.into_iter().chain(inner).collect::<Vec<_>>(), &error)
        })
    }
}

impl ServerTable {
    pub(crate) fn argument_kinds(&self) -> Kinds {
        let mut kinds = Kinds::new();
        kinds.set_case_folding(self.fold_case);
        for (tool, arguments) in &self.kinds {
            for (argument, kind) in arguments {
                let kind = match kind {
                    KindWord::Text => ArgumentKind::Text,
                    KindWord::Path => ArgumentKind::Path,
                    KindWord::Uri => ArgumentKind::Uri,
                    KindWord::WindowsPath => ArgumentKind::WindowsPath,
                };
                kinds.declare(tool, argument, kind);
            }
        }
        kinds
    }
}
