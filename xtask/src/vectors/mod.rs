//! The conformance suites, one module each. `jcs` is the model to follow.

mod jcs;

use crate::conformance::{Basis, Case, Suite};

/// Every suite, in the order of the table.
#[rustfmt::skip]
pub(crate) const SUITES: &[Suite] = &[
    jcs::SUITE,
];
