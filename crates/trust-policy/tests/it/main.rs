//! Tests of the public API.

mod auth;
mod fixtures;
mod labels;
mod table;
