//! The publisher's side: listing a server to sign it, and fronting it. None of it needs a config.

mod backend;
mod files;
mod front;
mod list;
mod listen;
mod mirrored;
mod publication;
mod relay;

pub use self::backend::{Backend, serve};
pub use self::files::{Signing, read_attestation, read_bundle, read_document};
pub use self::list::list;
pub use self::listen::{listen, serve_all};
pub use self::publication::{Publication, Sources};
