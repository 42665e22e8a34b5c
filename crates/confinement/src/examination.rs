//! Whether each of a signed server's tools kept to its own block, for an attestation.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use toolbound_declarations::Declaration;
use toolbound_regate::declared_capabilities;
use toolbound_sandbox_capabilities::{Attempt, Capabilities};

use crate::denial::permits;
use crate::plan::Plan;

/// How many attempts are kept for one tool. One is enough for the verdict.
const ATTEMPTS: usize = 32;

/// What was found of one tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", content = "detail", rename_all = "lowercase")]
pub enum Finding {
    /// A call succeeded, and none went beyond its block.
    Conformant,
    /// It tried these things, which its block does not declare.
    Nonconformant(Vec<String>),
    /// It is not attested, for this reason.
    Unexercised(String),
}

/// The violations of the tools that a verifier calls.
#[derive(Debug)]
pub struct Examination(BTreeMap<String, Examined>);

#[derive(Debug)]
struct Examined {
    block: Capabilities,
    undeclared: BTreeSet<String>,
    /// Something declared that the config's own block refused.
    capped: Option<String>,
}

impl Examination {
    /// Of these tools, whose signatures the caller has checked.
    pub fn new<'a>(tools: impl IntoIterator<Item = &'a Declaration>) -> Self {
        let examined = |tool: &Declaration| {
            let block = declared_capabilities(tool).unwrap_or_default();
            (tool.name().to_owned(), Examined { block, undeclared: BTreeSet::new(), capped: None })
        };
        Self(tools.into_iter().map(examined).collect())
    }

    /// Holds each tool to its own block, and to the operator's.
    pub fn plan(&self, ceiling: Option<&Capabilities>) -> Plan {
        Plan::signed(self.0.iter().map(|(tool, it)| (&**tool, it.block.clone())), ceiling, true)
    }

    /// Notes a violation by a process whose [latest](crate::Suspects::latest) tool was this one.
    /// The verifier chose the arguments, so naming a path excuses nothing here.
    pub fn saw(&mut self, attempt: &Attempt, latest: Option<&str>) {
        // What a server does as it starts, it does for every tool.
        let is_suspect = |tool: &str| latest.is_none_or(|latest| latest == tool);
        for (_, examined) in self.0.iter_mut().filter(|(tool, _)| is_suspect(tool)) {
            if !permits(&examined.block, attempt) {
                if examined.undeclared.len() < ATTEMPTS {
                    examined.undeclared.insert(attempt.to_string());
                }
            } else if latest.is_some() {
                examined.capped = Some(attempt.to_string());
            }
        }
    }

    /// The finding for a tool, given how each of its calls failed, or `None` where one did not.
    pub fn finding<'a>(
        &self,
        tool: &str,
        failures: impl IntoIterator<Item = Option<&'a str>>,
    ) -> Finding {
        let Some(examined) = self.0.get(tool) else {
            return Finding::Unexercised("no call names it".to_owned());
        };
        if !examined.undeclared.is_empty() {
            return Finding::Nonconformant(examined.undeclared.iter().cloned().collect());
        }
        if let Some(attempt) = &examined.capped {
            return Finding::Unexercised(format!("it may {attempt}, which is not granted here"));
        }
        let failures: Option<Vec<_>> = failures.into_iter().collect();
        failures.map_or(Finding::Conformant, |failures| {
            Finding::Unexercised(format!("every call failed: {}", failures.first().unwrap_or(&"")))
        })
    }
}
