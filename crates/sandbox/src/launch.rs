//! Where a sandbox's settings meet this system's means of enforcing them.

use crate::{Child, Command, Error, Pipes, Sandbox, Support, os};

impl Sandbox {
    /// Finds what this machine enforces, by building a whole sandbox and running nothing in it.
    pub fn probe(&self) -> Support {
        os::probe(self)
    }

    /// What a launch would enforce, without starting anything.
    ///
    /// # Errors
    /// As [`Self::launch`], for the reasons that do not depend on the program.
    pub fn check(&self) -> Result<Support, Error> {
        let mut support = self.probe();
        self.require_accepted(&support.unenforceable, &support.notes.join("; "))?;
        support.notes.extend(os::check_grants(self, &support)?);
        Ok(support)
    }

    /// Starts `command` at the strongest level available. It blocks for a few milliseconds.
    ///
    /// # Errors
    /// If something cannot be enforced and was not accepted, a protected path would be in reach,
    /// or the program cannot be started. Nothing of the program has run by then.
    pub fn launch(&self, command: &Command) -> Result<(Child, Pipes), Error> {
        os::launch(self, command)
    }
}
