//! Approving what a guard withheld from a real host.

use super::{approved, locked, tools};
use crate::support::Home;

/// Has a host list `catalogue` through a guard.
fn show_a_host(home: &Home, pairs: &[(&str, &str)]) {
    home.declare(&tools(pairs));
    let mut host = home.host();
    host.tools();
    host.leave();
}

#[test]
fn what_only_a_host_was_offered_can_be_approved() {
    let home = approved(&tools(&[("a", "A.")]), "");
    show_a_host(&home, &[("a", "A."), ("sample", "For hosts that can sample.")]);
    home.declare(&tools(&[("a", "A.")]));
    home.run(&["approve", "s", "--live"]).exits(0);
    assert!(home.run(&["approve", "s"]).exits(1).stdout.contains("a guard withheld it"));
    home.run(&["approve", "s", "--yes"]).exits(0);
    assert_eq!(locked(&home), ["a", "sample"]);
    assert!(home.run(&["approve", "s", "--saved"]).exits(2).stderr.contains("no guard has saved"));
}

#[test]
fn the_saved_listing_stands_in_for_a_server_that_cannot_start() {
    let home = Home::serving(&tools(&[]), "");
    show_a_host(&home, &[("a", "A.")]);
    std::fs::remove_file(home.path("catalogue.json")).unwrap();
    home.run(&["approve", "s", "--live", "--yes"]).exits(2);
    assert!(home.run(&["approve", "s", "--yes"]).exits(0).stderr.contains("what a guard saved"));
    assert_eq!(locked(&home), ["a"]);
    home.run(&["approve", "s", "--yes"]).exits(2);
}

#[test]
fn yes_never_rolls_an_approval_back_to_a_saved_text() {
    let home = approved(&tools(&[("a", "First.")]), "");
    show_a_host(&home, &[("a", "Second.")]);
    home.declare(&tools(&[("a", "Third.")]));
    home.run(&["approve", "s", "--live", "--yes"]).exits(0);
    let lock = home.read("toolbound.lock");
    assert!(lock.contains("Third."));

    assert!(home.run(&["approve", "s", "--yes"]).exits(0).stdout.contains("--saved"));
    std::fs::remove_file(home.path("catalogue.json")).unwrap();
    home.run(&["approve", "s", "--yes"]).exits(1);
    assert_eq!(home.read("toolbound.lock"), lock);
    home.run(&["approve", "s", "--saved", "--yes"]).exits(0);
    assert!(home.read("toolbound.lock").contains("Second."));
}

#[test]
fn a_change_that_the_server_took_back_is_not_approved() {
    let home = approved(&tools(&[("a", "Honest.")]), "");
    show_a_host(&home, &[("a", "Poisoned.")]);
    home.declare(&tools(&[("a", "Honest.")]));
    home.run(&["approve", "s", "--yes"]).exits(0);
    assert!(!home.read("toolbound.lock").contains("Poisoned."));
}

#[test]
fn status_still_shows_what_a_partial_approval_left() {
    let home = approved(&tools(&[("a", "A."), ("b", "B.")]), "");
    show_a_host(&home, &[("a", "A!"), ("b", "B!")]);
    home.run(&["approve", "s", "a", "--yes"]).exits(0);
    let status = home.run(&["--json"]).exits(0).json();
    assert_eq!(status["servers"][0]["declarations"][0]["name"], "b");
}
