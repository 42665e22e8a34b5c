//! Tests of the public API.

mod addresses;
mod algebra;
mod parsing;
