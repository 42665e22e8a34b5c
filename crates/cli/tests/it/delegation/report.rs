//! The conformance statement.
