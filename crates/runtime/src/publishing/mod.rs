//! The publisher's side: its files, and fronting a server. None of it needs a config.

mod backend;
mod files;
mod front;
mod listen;
mod mirrored;
mod publication;
mod relay;

pub use self::backend::{Backend, serve};
pub use self::files::{Signing, read_attestation, read_bundle, read_document};
pub use self::listen::{listen, serve_all};
pub use self::publication::{Publication, Sources};
