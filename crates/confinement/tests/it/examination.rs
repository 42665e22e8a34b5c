use toolbound_confinement::{Examination, Finding};
use toolbound_declarations::Kind;
use toolbound_sandbox_capabilities::{Access, Attempt};

use crate::rig::*;

fn examination() -> Examination {
    Examination::new(listing(A_AND_B).of(Kind::Tool))
}

fn read(path: &str) -> Attempt {
    Attempt::Access(Access::read(path))
}

fn findings(examination: &Examination) -> [Finding; 2] {
    ["a", "b"].map(|tool| examination.finding(tool, [None]))
}

fn guilty_of(path: &str) -> Finding {
    Finding::Nonconformant(vec![read(path).to_string()])
}

#[test]
fn each_tool_runs_under_its_own_block_and_the_operators() {
    let plan = examination().plan(Some(&reads(&["/a", "/b"])));
    assert_eq!(
        [Some("a"), Some("b"), None].map(|it| plan.block_for(it).clone()),
        [reads(&["/a"]), reads(&["/b"]), reads(&[])]
    );
}

#[test]
fn a_tool_is_conformant_only_if_one_of_its_calls_succeeded() {
    let finding =
        |tool, failures: &[Option<&str>]| examination().finding(tool, failures.iter().copied());
    assert_eq!(finding("a", &[Some("no"), None]), Finding::Conformant);
    assert_eq!(
        finding("a", &[Some("no"), Some("never")]),
        Finding::Unexercised("every call failed: no".into())
    );
    assert_eq!(finding("c", &[None]), Finding::Unexercised("no call names it".into()));
}

#[test]
fn a_violation_counts_against_the_latest_tool_and_at_start_up_against_all() {
    let mut examination = examination();
    examination.saw(&read("/b"), Some("a"));
    assert_eq!(findings(&examination), [guilty_of("/b"), Finding::Conformant]);

    let mut examination = self::examination();
    examination.saw(&read("/a"), None);
    assert_eq!(findings(&examination), [Finding::Conformant, guilty_of("/a")]);
}

#[test]
fn what_only_the_operators_block_refused_leaves_a_tool_unattested() {
    let mut examination = examination();
    examination.saw(&read("/a"), Some("a"));
    let why = format!("it may {}, which is not granted here", read("/a"));
    assert_eq!(findings(&examination), [Finding::Unexercised(why), Finding::Conformant]);
}

#[test]
fn thirty_two_attempts_are_kept() {
    let mut examination = examination();
    (0..40).for_each(|number| examination.saw(&read(&format!("/{number}")), Some("a")));
    assert!(matches!(examination.finding("a", []), Finding::Nonconformant(all) if all.len() == 32));
}
