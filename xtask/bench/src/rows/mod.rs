//! The rows, in groups that the command line can name.

mod decisions;
mod defaults;
mod flood;
mod growth;
mod listings;
mod proxies;
mod python;
mod python_pair;
mod stdio;
mod tenfold;

use anyhow::Result;

use crate::Setup;
use crate::report::Report;

/// Turns that each side of a library row takes.
const ROUNDS: usize = 301;
/// Tools on the server, where a row does not vary that.
pub(crate) const TOOLS: usize = 25;

type Measure = fn(&Setup, &mut Report) -> Result<()>;

pub(crate) const GROUPS: [(&str, Measure); 21] = [
    ("stdio", stdio::round_trip),
    ("pair", python_pair::round_trip),
    ("large", stdio::large_result),
    ("decide", decisions::beside_cedar),
    ("seals", decisions::beside_biscuit),
    ("python", python::beside_tenuo),
    ("canonical", listings::canonical),
    ("listing", listings::signed),
    ("http", proxies::reverse_proxy),
    ("gate", proxies::gate),
    ("bridge", proxies::bridge),
    ("flood", flood::one_among_many),
    ("memory", stdio::memory),
    ("start", stdio::start_up),
    ("search", defaults::search),
    ("connect", defaults::connect),
    ("pinned", defaults::pinned),
    ("hops", growth::hops),
    ("rules", growth::rules),
    ("tools", growth::tools),
    ("tenfold", tenfold::limits),
];
