//! A listener's limits, from its settings.

use std::num::NonZeroUsize;
use std::time::Duration;

use toolbound_deployment::config::ListenSettings;
use toolbound_transport::http::{CallerLimits, Limits};

/// With an issuer, there is room for a thousand callers that each have a session and a stream.
const TEAM_SESSIONS: usize = 2048;
const TEAM_CONNECTIONS: usize = 3072;

pub(super) fn in_total(settings: &ListenSettings, message_bytes: usize) -> Limits {
    let mut limits = Limits::default();
    limits.message_bytes = message_bytes;
    limits.buffered_bytes = limits.buffered_bytes.max(message_bytes);
    if settings.issuer.is_some() {
        (limits.sessions, limits.connections) = (TEAM_SESSIONS, TEAM_CONNECTIONS);
    }
    for (limit, set) in [
        (&mut limits.connections, settings.connections),
        (&mut limits.sessions, settings.sessions),
        (&mut limits.buffered_bytes, settings.buffered_bytes),
        (&mut limits.backlog_bytes, settings.backlog_bytes),
    ] {
        *limit = set.map_or(*limit, NonZeroUsize::get);
    }
    for (limit, set) in [
        (&mut limits.idle_session, settings.idle_session_seconds),
        (&mut limits.slow_client, settings.slow_client_seconds),
        (&mut limits.body_time, settings.body_seconds),
    ] {
        *limit = set.map_or(*limit, |seconds| Duration::from_secs(seconds.get().into()));
    }
    limits.stream_time =
        settings.stream_milliseconds.map(|time| Duration::from_millis(time.get().into()));
    limits
}

/// The sessions and connections that the operator counts on: those that are set, or else a lone user's.
#[cfg(unix)]
pub(super) fn at_least(settings: &ListenSettings) -> [usize; 2] {
    let usual = Limits::default();
    [(settings.sessions, usual.sessions), (settings.connections, usual.connections)]
        .map(|(set, usual)| set.map_or(usual, NonZeroUsize::get))
}

/// One caller's part of `total`. Without an issuer there is nobody to leave room for, so only what
/// is set binds.
pub(super) fn for_each_caller(settings: &ListenSettings, total: &Limits) -> Option<CallerLimits> {
    let (set, is_team) = (&settings.each_caller, settings.issuer.is_some());
    if !is_team && *set == Default::default() {
        return None;
    }
    let mut limits = CallerLimits::default();
    let most = |total: usize| total - total / 4;
    // An operator who raises a total may have done so for one busy caller.
    let part = |usual: usize, total: usize, written: Option<NonZeroUsize>| match written {
        None if total > usual => usual,
        _ => most(total),
    };
    limits.sessions = part(limits.sessions, total.sessions, settings.sessions);
    limits.connections = part(limits.connections, total.connections, settings.connections);
    limits.open_calls = limits.open_calls.max(limits.connections);
    limits.buffered_bytes = most(total.buffered_bytes).max(total.message_bytes);
    for (limit, set) in [
        (&mut limits.sessions, set.sessions),
        (&mut limits.open_calls, set.open_calls),
        (&mut limits.connections, set.connections),
        (&mut limits.buffered_bytes, set.buffered_bytes),
    ] {
        *limit = set.map_or(if is_team { *limit } else { usize::MAX }, NonZeroUsize::get);
    }
    if let Some(rate) = set.requests_per_second {
        (limits.requests_per_second, limits.is_paced_alone) = (rate, true);
    }
    Some(limits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_never_gets_all_by_default() {
        let mut settings = ListenSettings::default();
        let parts = |settings: &ListenSettings, fitted: Option<usize>| {
            let mut total = in_total(settings, 64 << 20);
            total.sessions = fitted.unwrap_or(total.sessions);
            let part = for_each_caller(settings, &total)?;
            Some((total.sessions, part.sessions, part.connections))
        };
        assert_eq!(parts(&settings, None), None);
        settings.each_caller.connections = NonZeroUsize::new(9);
        assert_eq!(parts(&settings, None), Some((128, usize::MAX, 9)));
        (settings.issuer, settings.each_caller) = (Some(String::new()), Default::default());
        assert_eq!(parts(&settings, None), Some((2048, 128, 512)));
        assert_eq!(parts(&settings, Some(40)), Some((40, 30, 512)));
        assert_eq!(parts(&settings, Some(150)), Some((150, 128, 512)));
        assert_eq!(at_least(&settings), [128, 512]);
        settings.sessions = NonZeroUsize::new(1000);
        assert_eq!(at_least(&settings), [1000, 512]);
        assert_eq!(parts(&settings, None), Some((1000, 750, 512)));
    }
}
