//! Times as manifests write them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use time::{OffsetDateTime, format_description::well_known::Rfc3339};

/// The last millisecond of the year 9999.
const LATEST: Duration = Duration::from_millis(253_402_300_799_999);

/// Reads an RFC 3339 time, with any offset, from 1970 to 9999.
pub fn parse(text: &str) -> Option<SystemTime> {
    let time = OffsetDateTime::parse(text, &Rfc3339).ok()?;
    let since_epoch = Duration::new(time.unix_timestamp().try_into().ok()?, time.nanosecond());
    UNIX_EPOCH.checked_add(since_epoch)
}

/// Writes a time in UTC, to the millisecond. One outside 1970 to 9999 becomes the nearest inside.
pub fn format(time: SystemTime) -> String {
    let time = OffsetDateTime::UNIX_EPOCH
        + time.duration_since(UNIX_EPOCH).unwrap_or_default().min(LATEST);
    let (year, month, day) = (time.year(), u8::from(time.month()), time.day());
    let (hour, minute, second, milli) = time.to_hms_milli();
    format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
}
