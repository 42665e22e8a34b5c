//! Tests through the public API.

mod labelled;
mod support;
