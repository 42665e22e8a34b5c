//! Fitting a listener's limits to the file descriptors that the process may have.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use toolbound_transport::http::Limits;

/// The guard's own files, its spare connections, and what a launch needs for a moment.
const RESERVED: u128 = 96;
/// A server's pipes and its sandbox's supervision.
const PER_SESSION: u128 = 16;
/// The client's socket, and one to a remote server.
const PER_CONNECTION: u128 = 2;

/// Sessions, then connections.
type Counts = [usize; 2];

/// Raises the soft limit as far as `limits` need, since servers inherit it. Where the hard limit is
/// too low, lowers `limits` instead, and says so if they fall below `least`.
pub(crate) fn fit(limits: &mut Limits, least: Counts) -> Option<String> {
    let most = [limits.sessions, limits.connections];
    let wanted = u64::try_from(needed(most)).unwrap_or(u64::MAX);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.filter(|current| *current < wanted)?;
    let raised = maximum.map_or(wanted, |maximum| maximum.min(wanted));
    let is_set =
        |it: &u64| setrlimit(Resource::Nofile, Rlimit { current: Some(*it), maximum }).is_ok();
    // macOS names no hard limit, and refuses what is over one of its own.
    let halves = std::iter::successors(Some(raised), |it| Some(it / 2));
    let allowed = halves.take_while(|it| *it > current).find(is_set).unwrap_or(current);
    [limits.sessions, limits.connections] = within(allowed.into(), least, most);
    (u128::from(allowed) < needed(least)).then(|| {
        format!(
            "a limit of {allowed} open files leaves room for {} sessions and {} connections; \
             raise it to {} (`ulimit -n`, or systemd's `LimitNOFILE`)",
            limits.sessions,
            limits.connections,
            needed(least)
        )
    })
}

fn needed([sessions, connections]: Counts) -> u128 {
    RESERVED + sessions as u128 * PER_SESSION + connections as u128 * PER_CONNECTION
}

/// What is above `least` gives way first, and both counts in proportion.
fn within(allowed: u128, least: Counts, most: Counts) -> Counts {
    let (low, high) = if allowed < needed(least) { ([0; 2], least) } else { (least, most) };
    let (room, gap) = (allowed.saturating_sub(needed(low)), needed(high) - needed(low));
    [(low[0], high[0]), (low[1], high[1])].map(|(low, high)| {
        let more = ((high - low) as u128 * room.min(gap)).checked_div(gap).unwrap_or(0);
        (low + more as usize).max(1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_nobody_asked_for_gives_way_first() {
        let (least, most) = ([128, 512], [2048, 3072]);
        assert_eq!(within(39_008, least, most), most);
        assert_eq!(within(4096, least, most), [177, 578]);
        assert_eq!(within(3168, least, most), least);
        assert_eq!(within(1024, least, most), [38, 154]);
        assert_eq!(within(0, least, most), [1, 1]);
        assert_eq!(within(4096, [128, 900], [2048, 900]), [137, 900]);
        assert_eq!(within(3168, least, least), least);
        assert_eq!(within(1024, [usize::MAX; 2], [usize::MAX; 2]), [51, 51]);
    }
}
