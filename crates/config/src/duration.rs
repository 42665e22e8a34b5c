//! The one spelling of a length of time.

use std::time::Duration;

const DAY: u64 = 24 * 60 * 60;

/// Reads `90s`, `15m`, `8h` or `7d`.
pub fn of_any_length(text: &str) -> Option<Duration> {
    let in_unit = |(unit, seconds): (char, u64)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds)
    };
    let seconds = [('s', 1), ('m', 60), ('h', 3600), ('d', DAY)].into_iter().find_map(in_unit);
    seconds.map(Duration::from_secs)
}

/// A lifetime or a time limit.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    of_any_length(text)
        .filter(|length| (1..=3650 * DAY).contains(&length.as_secs()))
        .ok_or("give a whole number and s, m, h or d, from 1s to 3650d")
}
