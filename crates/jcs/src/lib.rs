#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod canonical;
mod digest;
mod document;
mod error;
mod field;
mod lookalike;
mod outline;
mod parse;
mod parser;
mod scan;
mod string;

pub use canonical::{canonicalize, to_vec};
pub use digest::Digest;
pub use document::{Document, JsonKind, Node};
pub use error::{Error, ErrorKind};
pub use field::{Field, FieldError, FieldFault};
pub use lookalike::{caseless, is_lookalike};
pub use outline::Outline;
pub use parser::Parser;
pub use string::{compact, push_quoted, quote, write_string};
