#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod error;
mod labels;
mod notice;
mod serve;
mod signer;
mod source;
mod versions;

pub use error::Error;
pub use labels::LabelsFile;
pub use notice::Notice;
pub use serve::{Limits, Output, Session};
pub use signer::{ManifestSigner, Release};
pub use source::Source;
