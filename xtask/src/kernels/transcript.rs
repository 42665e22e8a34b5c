//! What a guest printed, and whether that is a pass.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::kernel::Kernel;

/// How a test fails on a machine without namespaces, if it is about them.
const NEEDS_NAMESPACES: &str = "this test needs user and mount namespaces";
/// A test that cannot apply prints this and a reason, and returns.
const SKIPPED: &str = "skipped: ";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Passed,
    Failed,
    Skipped(String),
}

pub(super) struct Transcript {
    pub(super) kernel: &'static Kernel,
    namespaces: bool,
    facts: BTreeMap<String, String>,
    planned: Option<usize>,
    /// The test that is running.
    current: Option<String>,
    output: String,
    pub(super) results: Vec<(String, Outcome)>,
    is_done: bool,
}

impl Transcript {
    pub(super) fn new(kernel: &'static Kernel, namespaces: bool) -> Self {
        let (facts, planned, current, output, results, is_done) = Default::default();
        Self { kernel, namespaces, facts, planned, current, output, results, is_done }
    }

    pub(super) fn switch(&self) -> &'static str {
        if self.namespaces { "on" } else { "off" }
    }

    /// What the guest found.
    pub(super) fn fact(&self, name: &str) -> &str {
        self.facts.get(name).map_or("unknown", String::as_str)
    }

    /// Takes a line of the console. If it ends a test, gives its name, outcome and output.
    pub(super) fn hear(&mut self, line: &str) -> Option<(&str, &Outcome, &str)> {
        if let Some(printed) = line.strip_prefix("| ") {
            self.output.extend([printed, "\n"]);
        }
        let line = line.strip_prefix("@@ ")?;
        match line.split_once(' ').unwrap_or((line, "")) {
            ("fact", fact) => {
                self.facts.extend(fact.split_once(' ').map(|(a, b)| (a.into(), b.into())));
            }
            ("plan", count) => self.planned = count.parse().ok(),
            ("start", name) => (self.current, self.output) = (Some(name.into()), String::new()),
            ("end", status) => {
                let name = self.current.take()?;
                let outcome = self.outcome(&name, status == "0");
                self.results.push((name, outcome));
                return self.results.last().map(|(name, it)| (&**name, it, &*self.output));
            }
            ("done", _) => self.is_done = true,
            _ => {}
        }
        None
    }

    fn outcome(&self, name: &str, succeeded: bool) -> Outcome {
        let output = &self.output;
        let reason = output.lines().find_map(|line| Some(line.split_once(SKIPPED)?.1));
        let has_run = match name {
            "demo" => shows_every_scene(output),
            _ => output.contains("test result: ok. 1 passed;"),
        };
        match (succeeded && has_run, reason) {
            (true, None) => Outcome::Passed,
            (true, Some(reason)) => Outcome::Skipped(reason.into()),
            _ if !self.namespaces && output.contains(NEEDS_NAMESPACES) => {
                Outcome::Skipped(NEEDS_NAMESPACES.into())
            }
            _ => Outcome::Failed,
        }
    }

    /// Every reason why this run is no pass.
    pub(super) fn faults(&self) -> Vec<String> {
        let conditions = [
            ("user", "tester"),
            ("capabilities", "0"),
            ("interfaces", "lo"),
            ("ptrace_scope", "1"),
            ("yama", "on"),
            ("namespaces", self.switch()),
            ("level", if self.namespaces { "namespaces" } else { "fallback" }),
        ];
        let unmet = conditions.iter().filter(|(name, wanted)| self.fact(name) != *wanted);
        let mut faults = Vec::from_iter(
            unmet.map(|(name, wanted)| format!("{name} is {}, not {wanted}", self.fact(name))),
        );
        if !self.fact("kernel").starts_with(self.kernel.series) {
            faults.push(format!("the kernel is {}", self.fact("kernel")));
        }
        if !self.is_done || self.planned != Some(self.results.len()) {
            let place = self.current.as_ref().map(|name| format!(", in {name}"));
            faults.push(format!("the guest stopped early{}", place.unwrap_or_default()));
        } else if self.results.iter().all(|(_, it)| matches!(it, Outcome::Skipped(_))) {
            faults.push("no test ran".into());
        }
        let failed = self.results.iter().filter(|(_, outcome)| *outcome == Outcome::Failed);
        faults.extend(failed.map(|(name, _)| name.clone()));
        faults
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with user namespaces {}", self.kernel.name, self.switch())
    }
}

/// The demo leaves out the scenes that need a sandbox where it finds none, and still succeeds.
fn shows_every_scene(output: &str) -> bool {
    let report: Value = output.parse().unwrap_or_default();
    let is_shown = |scene: &Value| scene.get("shown") == Some(&Value::Bool(true));
    let scenes = report.get("scenes").and_then(Value::as_array);
    scenes.is_some_and(|scenes| !scenes.is_empty() && scenes.iter().all(is_shown))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "@@ fact kernel 6.1.0-1\n@@ fact user tester\n@@ fact capabilities 0\n\
        @@ fact interfaces lo\n@@ fact namespaces on\n@@ fact ptrace_scope 1\n@@ fact yama on\n\
        @@ fact level namespaces\n@@ plan 1\n\
        @@ start a\n| test result: ok. 1 passed; 0 failed\n@@ end 0\n@@ done";

    fn heard(console: &str, namespaces: bool) -> Transcript {
        let mut run = Transcript::new(Kernel::named("6.1").unwrap(), namespaces);
        console.lines().for_each(|line| _ = run.hear(line));
        run
    }

    #[test]
    fn only_a_whole_run_under_the_conditions_passes() {
        assert_eq!(heard(GOOD, true).faults(), [""; 0]);
        for (from, to, fault) in [
            ("6.1.0-1", "6.12.1", "the kernel is 6.12.1"),
            ("user tester", "user root", "user is root, not tester"),
            ("@@ fact yama on", "", "yama is unknown, not on"),
            ("level namespaces", "level fallback", "level is fallback, not namespaces"),
            ("@@ end 0\n@@ done", "Kernel panic", "the guest stopped early, in a"),
            ("@@ done", "| @@ done", "the guest stopped early"),
            ("plan 1", "plan 2", "the guest stopped early"),
            ("plan 1\n@@ start a", "plan 0", "no test ran"),
            ("| test", "| skipped: why\n| test", "no test ran"),
            ("end 0", "end 137", "a"),
            ("1 passed", "0 passed", "a"),
        ] {
            assert_eq!(heard(&GOOD.replace(from, to), true).faults(), [fault]);
        }
    }

    #[test]
    fn a_test_may_lack_namespaces_only_where_they_were_turned_off() {
        let console = format!("@@ start a\n| {NEEDS_NAMESPACES}: []\n@@ end 101");
        assert_eq!(heard(&console, true).results[0].1, Outcome::Failed);
        assert_eq!(heard(&console, false).results[0].1, Outcome::Skipped(NEEDS_NAMESPACES.into()));
    }

    #[test]
    fn a_demo_that_leaves_out_a_scene_fails() {
        for (shown, outcome) in [(true, Outcome::Passed), (false, Outcome::Failed)] {
            let report = serde_json::json!({ "scenes": [{ "shown": true }, { "shown": shown }] });
            let run = heard(&format!("@@ start demo\n| {report}\n@@ end 0"), true);
            assert_eq!(run.results[0].1, outcome);
        }
    }
}
