//! A command's exit status.

/// What a command that could run has found: exit status 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Yes,
    No,
}

impl From<bool> for Exit {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// A command that has no way to say no returns nothing.
impl From<()> for Exit {
    fn from((): ()) -> Self {
        Self::Yes
    }
}
