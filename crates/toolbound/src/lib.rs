#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "declarations")]
pub use toolbound_declarations as declarations;
#[cfg(feature = "guard")]
pub use toolbound_guard as guard;
pub use toolbound_jcs as jcs;
#[cfg(feature = "jose")]
pub use toolbound_jose as jose;
#[cfg(feature = "provenance-lattice")]
pub use toolbound_provenance_lattice as provenance_lattice;
#[cfg(feature = "publisher")]
pub use toolbound_publisher as publisher;
#[cfg(feature = "regate")]
pub use toolbound_regate as regate;
#[cfg(feature = "sandbox-capabilities")]
pub use toolbound_sandbox_capabilities as sandbox_capabilities;
#[cfg(feature = "seals")]
pub use toolbound_seals as seals;
#[cfg(feature = "trust-policy")]
pub use toolbound_trust_policy as trust_policy;
#[cfg(feature = "wire")]
pub use toolbound_wire as wire;
