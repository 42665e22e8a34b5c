//! Tests of the public API.

mod attested;
mod fixtures;
mod formats;
mod keys;
mod signed;
mod support;
mod unsigned;
