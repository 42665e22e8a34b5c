//! What a server's approved tools leave open.

use std::collections::BTreeMap;

use toolbound_declarations::{Declaration, Kind};
use toolbound_deployment::config::Server;
use toolbound_guard::Mode;
use toolbound_jcs::Node;
use toolbound_regate::{ServerLock, declared_capabilities};

use super::statement::{Bypass, Conformance};

const CODE_TOOLS: &str = "bash cmd command eval evaluate exec execute interpreter powershell python repl run script sh shell spawn terminal";
const CODE_ARGUMENTS: &str = "argv cmd code command commands javascript program script shell sql";

impl Conformance {
    pub(super) fn inspect_tools(&mut self, server: &Server) {
        let (name, policy) = (server.name(), server.policy());
        if let Some(fault) = server.lock_fault() {
            return self.not_inspected.push(format!("the tools of `{name}`: {fault}"));
        }
        let known =
            [&policy.baseline].into_iter().chain(&policy.approved).flat_map(ServerLock::approvals);
        let tools: BTreeMap<_, _> = known
            .map(|approval| approval.declaration())
            .filter(|known| known.kind() == Kind::Tool)
            .map(|tool| (tool.name(), tool))
            .collect();
        if tools.is_empty() {
            self.not_inspected.push(format!("the tools of `{name}`, since none is approved yet"));
        }
        let bound = policy.bound.as_ref().filter(|_| policy.mode == Mode::Enforce);
        let kinds = server.kinds_in_force();
        for (tool, declaration) in tools {
            if policy.restrictions.revoked_tools.contains(tool)
                || bound.is_some_and(|bound| !bound.may_admit(tool))
            {
                continue;
            }
            let (subject, arguments) = (format!("{name}/{tool}"), arguments(declaration));
            if let Some(sign) = sign_of_code(declaration, arguments.as_deref().unwrap_or_default())
            {
                self.add(Bypass::RunsCode, &subject, &sign);
            }
            let Some(arguments) = arguments else {
                self.add(Bypass::UnconstrainedArguments, &subject, "its schema does not name them");
                continue;
            };
            let names = arguments.iter().map(String::as_str);
            let open = match bound {
                Some(bound) => bound.unconstrained_arguments(tool, names, &kinds),
                None => names.collect(),
            };
            if !open.is_empty() {
                self.add(Bypass::UnconstrainedArguments, &subject, &open.join(", "));
            }
        }
    }
}

/// The arguments that a tool's schema names, unless it leaves them open.
fn arguments(tool: &Declaration) -> Option<Vec<String>> {
    let document = tool.document().ok()?;
    let schema = document.root().get("inputSchema")?;
    let is_closed = schema.get("additionalProperties").and_then(Node::as_bool) == Some(false);
    let Some(named) = schema.get("properties") else { return is_closed.then(Vec::new) };
    Some(named.members().map(|(name, _)| name.into_owned()).collect())
}

/// A guess from names, since nothing in a declaration has to say so.
fn sign_of_code(tool: &Declaration, arguments: &[String]) -> Option<String> {
    if has_word(tool.name(), CODE_TOOLS) {
        Some("by its name".to_owned())
    } else if let Some(argument) = arguments.iter().find(|name| has_word(name, CODE_ARGUMENTS)) {
        Some(format!("by its argument `{argument}`"))
    } else {
        let starts_programs = declared_capabilities(tool).is_some_and(|block| block.subprocess());
        starts_programs.then(|| "it declares that it starts programs".to_owned())
    }
}

/// Whether a name in snake, kebab or camel case has one of these words.
fn has_word(name: &str, words: &str) -> bool {
    let mut spaced = String::new();
    for (previous, c) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        if previous.is_ascii_lowercase() && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(c.to_ascii_lowercase());
    }
    spaced
        .split(|c: char| !c.is_ascii_alphabetic())
        .any(|part| words.split(' ').any(|word| word == part))
}
