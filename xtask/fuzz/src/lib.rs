//! What the targets share. `cargo xtask fuzz` writes seeds in the same layout.

use std::time::{Duration, SystemTime};

use toolbound_provenance_lattice::Refusal;

/// Parts an input into fields. It is ASCII's record separator, which no JSON text holds.
pub const SEPARATOR: u8 = 0x1e;

/// The input's first `N` fields. The last takes the rest, and a missing one is empty.
pub fn fields<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut fields = input.splitn(N, |&byte| byte == SEPARATOR);
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

/// The field as text, or nothing if it is not UTF-8.
pub fn text(field: &[u8]) -> &str {
    str::from_utf8(field).unwrap_or_default()
}

/// The time that the seals and guard vectors are set at.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

/// Says once that an input got this far, so that a run shows which properties were put to the test.
#[macro_export]
macro_rules! reached {
    ($what:literal) => {{
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| eprintln!("reached: {}", $what));
    }};
}

/// `None` where the refusal is about the call's form or cost, and says nothing of the rules.
pub fn verdict<T>(decision: Result<T, Refusal>) -> Option<bool> {
    match decision.map_err(|refusal| (refusal.to_string(), refusal.code())) {
        Ok(_) => Some(true),
        Err((_, "bounds.over-budget" | "bounds.argument-ambiguous")) => None,
        Err(_) => Some(false),
    }
}
