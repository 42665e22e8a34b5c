//! The traceability files: each requirement of a proposal, and what checks it.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use saphyr_parser::{Event, Parser};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Suite, file};

const VERSION: &str = "1";
const PROPOSALS: [&str; 2] = ["sep-3140", "sep-3246"];
const LEVELS: [&str; 4] = ["MUST", "MUST NOT", "SHOULD", "SHOULD NOT"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trace {
    #[serde(rename = "version")]
    _version: String,
    requirements: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Requirement {
    section: String,
    level: String,
    says: String,
    /// `SUITE/ID`, where a last `*` stands for any ending.
    vectors: Vec<String>,
    /// `FOLDER::FUNCTION`, for a test of the crate in `crates/FOLDER`.
    tests: Vec<String>,
    docs: Vec<String>,
    deviation: Option<String>,
    excluded: Option<String>,
}

/// The ids of all that a requirement may name.
struct Checks {
    vectors: Vec<String>,
    tests: HashSet<String>,
}

/// Prints a row for each proposal, and gives what is wrong.
pub(super) fn check(suites: &[Suite]) -> Result<Vec<String>> {
    let checks = Checks::find(suites)?;
    let mut problems = Vec::new();
    println!("\n{:<16} keywords  checked  deviations  excluded", "proposal");
    for name in PROPOSALS {
        let all = read(name)?;
        let deviations = all.iter().filter(|one| one.deviation.is_some()).count();
        let excluded = all.iter().filter(|one| one.excluded.is_some()).count();
        let (keywords, checked) = (all.len(), all.len().saturating_sub(deviations + excluded));
        println!("{name:<16} {keywords:>8} {checked:>8} {deviations:>11} {excluded:>9}");
        for one in &all {
            let place = |fault| format!("{name}.yaml, section {}: {fault}", one.section);
            problems.extend(one.faults(&checks).into_iter().map(place));
        }
    }
    Ok(problems)
}

impl Requirement {
    fn faults(&self, checks: &Checks) -> Vec<String> {
        let unknown = |kind| move |id: &String| format!("there is no {kind} {id}");
        let vectors = self.vectors.iter().filter(|id| !checks.has_vector(id));
        let tests = self.tests.iter().filter(|id| !checks.tests.contains(*id));
        let docs = self.docs.iter().filter(|path| !crate::workspace().join(path).is_file());
        let mut faults: Vec<_> = (vectors.map(unknown("vector")))
            .chain(tests.map(unknown("test")))
            .chain(docs.map(unknown("page")))
            .collect();
        if self.section.is_empty() || self.says.is_empty() || !LEVELS.contains(&&*self.level) {
            faults.push(format!("an entry needs `section`, `says` and a `level` of {LEVELS:?}"));
        }
        let is_checked =
            !(self.vectors.is_empty() && self.tests.is_empty() && self.docs.is_empty());
        match (&self.excluded, &self.deviation) {
            (Some(_), Some(_)) => faults.push(format!("{:?} is excluded and deviates", self.says)),
            (None, _) if !is_checked => faults.push(format!("nothing checks {:?}", self.says)),
            _ => {}
        }
        faults
    }
}

impl Checks {
    fn find(suites: &[Suite]) -> Result<Self> {
        let (mut vectors, mut tests) = (Vec::new(), HashSet::new());
        for suite in suites {
            vectors.extend(
                file::read(suite)?.iter().map(|case| format!("{}/{}", suite.name, case.id)),
            );
        }
        for entry in fs::read_dir(crate::workspace().join("crates"))? {
            let entry = entry?;
            let folder = entry.file_name().to_string_lossy().into_owned();
            for_each_source(&entry.path(), &mut |source| {
                tests.extend(tests_in(source).map(|name| format!("{folder}::{name}")));
            })?;
        }
        Ok(Self { vectors, tests })
    }

    fn has_vector(&self, pattern: &str) -> bool {
        let start = pattern.strip_suffix('*');
        self.vectors.iter().any(|id| start.map_or(id == pattern, |start| id.starts_with(start)))
    }
}

fn for_each_source(path: &Path, visit: &mut impl FnMut(&str)) -> Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| for_each_source(&entry?.path(), visit))?;
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        visit(
            &fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?,
        );
    }
    Ok(())
}

/// The name of the first function after each test attribute.
fn tests_in(source: &str) -> impl Iterator<Item = &str> {
    let mut is_test = false;
    source.lines().map(str::trim_start).filter_map(move |line| {
        is_test |= line.starts_with("#[test]") || line.starts_with("#[tokio::test");
        let (name, _) = line.trim_start_matches("async ").strip_prefix("fn ")?.split_once('(')?;
        std::mem::take(&mut is_test).then_some(name)
    })
}

fn read(name: &str) -> Result<Vec<Requirement>> {
    let path = file::folder().join(format!("{name}.yaml"));
    let parsed = fs::read_to_string(&path).map_err(Into::into).and_then(|text| parse(&text));
    parsed.with_context(|| format!("cannot read {}", path.display()))
}

fn parse(yaml: &str) -> Result<Vec<Requirement>> {
    let events: Result<Vec<_>, _> = Parser::new_from_str(yaml).collect();
    // Past the starts of the stream and of its document.
    let value =
        value(&mut events?.into_iter().map(|(event, _)| event).skip(2))?.unwrap_or_default();
    ensure!(
        value.get("version").is_some_and(|found| found == VERSION),
        "`version` must be {VERSION}"
    );
    Ok(Trace::deserialize(value)?.requirements)
}

/// The next value, with every scalar as a string. `None` at the end of a collection.
fn value<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> Result<Option<Value>> {
    Ok(match events.next() {
        Some(Event::Scalar(text, ..)) => Some(text.as_ref().into()),
        Some(Event::SequenceStart(..)) => {
            Some(std::iter::from_fn(|| value(events).transpose()).collect::<Result<_>>()?)
        }
        Some(Event::MappingStart(..)) => {
            let mut members = Map::new();
            while let Some(key) = value(events)? {
                let key = key.as_str().context("a key must be text")?;
                let member = value(events)?.unwrap_or_default();
                ensure!(members.insert(key.to_owned(), member).is_none(), "`{key}` is repeated");
            }
            Some(members.into())
        }
        Some(Event::SequenceEnd | Event::MappingEnd) | None => None,
        Some(other) => bail!("unexpected {other:?}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(members: &str) -> Vec<String> {
        let tests = tests_in("#[test]\n#[ignore]\nfn real() {}\nfn helper() {}");
        let tests = tests.map(|name| format!("guard::{name}")).collect();
        let checks = Checks { vectors: vec!["jcs/a/b".into()], tests };
        let yaml =
            format!("version: 1\nrequirements:\n- {{section: 2, level: MUST, says: x, {members}}}");
        parse(&yaml).unwrap()[0].faults(&checks)
    }

    #[test]
    fn an_id_that_does_not_exist_is_a_fault() {
        assert!(faults("vectors: [jcs/a/b, jcs/a/*], tests: [guard::real]").is_empty());
        assert_eq!(faults("vectors: [jcs/a]"), ["there is no vector jcs/a"]);
        assert_eq!(faults("vectors: [jcs/b/*]"), ["there is no vector jcs/b/*"]);
        assert_eq!(faults("tests: [guard::helper]"), ["there is no test guard::helper"]);
        assert_eq!(faults("docs: [docs/none.md]"), ["there is no page docs/none.md"]);
    }

    #[test]
    fn only_an_exclusion_needs_no_check() {
        assert!(faults("excluded: why").is_empty());
        assert_eq!(faults("deviation: why"), [r#"nothing checks "x""#]);
        assert_eq!(faults("vectors: []"), [r#"nothing checks "x""#]);
    }

    #[test]
    fn a_newer_version_a_typo_and_a_repeated_key_are_refused() {
        assert!(parse("version: 2\nrequirements: []").is_err());
        assert!(parse("version: 1\nrequirements: [{vector: []}]").is_err());
        assert!(parse("version: 1\nrequirements: [{tests: [], tests: []}]").is_err());
    }
}

#[cfg(test)]
mod fixtures {
    use super::*;

    /// Each keyword of a proposal, in order, after its section's number or else its title.
    fn keywords(proposal: &str) -> Vec<(String, String)> {
        let mut found = Vec::new();
        for section in format!("\n{proposal}").split("\n##").skip(1) {
            let heading = section.lines().next().unwrap().trim_start_matches(['#', ' ']);
            let is_numbered = heading.starts_with(|first: char| first.is_ascii_digit());
            let ends: &[char] = if is_numbered { &[' '] } else { &['(', ':', '—'] };
            let name = heading.split(ends).next().unwrap().trim();
            let words = section.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
            let mut words = words.peekable();
            while let Some(word) = words.find(|word| ["MUST", "SHOULD"].contains(word)) {
                let negation = words.next_if_eq(&"NOT").map_or("", |_| " NOT");
                found.push((name.to_owned(), format!("{word}{negation}")));
            }
        }
        found
    }

    #[test]
    #[ignore = "needs the shared fixtures"]
    fn every_keyword_of_every_section_has_its_entry() {
        for name in PROPOSALS {
            let path = crate::workspace().join(format!("../shared/spec/{name}.md"));
            let in_text = keywords(&fs::read_to_string(path).unwrap());
            let mapped = read(name).unwrap();
            for (keyword, one) in in_text.iter().zip(&mapped) {
                assert_eq!(
                    *keyword,
                    (one.section.clone(), one.level.clone()),
                    "{name}: {}",
                    one.says
                );
            }
            assert_eq!(in_text.len(), mapped.len(), "{name}");
        }
    }
}
