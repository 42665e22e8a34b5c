//! The conformance suites, one module each. `jcs` is the model to follow.

mod attestation;
mod capabilities;
mod declarations;
mod jcs;
mod jose;
mod policy;
mod regate;
mod seals;

use crate::conformance::{Basis, Case, Suite};

/// Every suite, in the order of the table.
#[rustfmt::skip]
pub(crate) const SUITES: &[Suite] = &[
    attestation::SUITE,
    capabilities::SUITE,
    declarations::SUITE,
    jcs::SUITE,
    jose::SUITE,
    policy::SUITE,
    regate::SUITE,
    seals::SUITE,
];
