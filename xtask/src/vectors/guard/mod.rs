//! Whole transcripts of a guard between a host and a server, each in both eras.

mod authority;
mod declarations;
mod play;
mod story;

use anyhow::Result;

use self::story::Era;
use super::{Case, Suite};

pub(super) const SUITE: Suite = Suite {
    name: "guard",
    about: "A guard with `policy` starts at the time `at`, and meets each of `steps` in turn. \
            Its lock holds the operator's consent to all that `approved` offers. The answer is \
            what came out: `toHost`, `toServer`, `errors`, `notices`, `recorded` and `conferred`. \
            The README has the format.",
    cases,
    answer: play::answer,
};

fn cases() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for era in [Era::Legacy, Era::Stateless] {
        cases.extend(authority::cases(era));
        cases.extend(declarations::cases(era)?);
    }
    Ok(cases)
}
