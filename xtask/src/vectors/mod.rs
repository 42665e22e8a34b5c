//! The conformance suites, one module each. `jcs` is the model to follow.

mod capabilities;
mod jcs;
mod policy;

use crate::conformance::{Basis, Case, Suite};

/// Every suite, in the order of the table.
#[rustfmt::skip]
pub(crate) const SUITES: &[Suite] = &[
    capabilities::SUITE,
    jcs::SUITE,
    policy::SUITE,
];
