//! What one platform's packages are made of.

use anyhow::Result;

use super::archive::Entry;
use crate::cross::Platform;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(super) const NOTICES: &str = "THIRD-PARTY-NOTICES";

pub(super) struct Release {
    pub(super) platform: Platform,
    pub(super) version: String,
    pub(super) program: Vec<u8>,
    /// Python's native module.
    pub(super) extension: Vec<u8>,
    pub(super) notices: Vec<u8>,
}

pub(super) fn program_name(platform: Platform) -> &'static str {
    if platform == Platform::WindowsX64 { "toolbound.exe" } else { "toolbound" }
}

pub(super) fn own_licences() -> Result<Vec<Entry>> {
    ["LICENSE-APACHE", "LICENSE-MIT"].iter().map(|it| Entry::from_workspace(it, it)).collect()
}

impl Release {
    pub(super) fn program(&self) -> Entry {
        Entry::new(program_name(self.platform), &*self.program).executable()
    }

    pub(super) fn licences(&self) -> Result<Vec<Entry>> {
        Ok(own_licences()?.into_iter().chain([Entry::new(NOTICES, &*self.notices)]).collect())
    }

    /// The licences, with the program.
    pub(super) fn with_program(&self) -> Result<Vec<Entry>> {
        Ok(self.licences()?.into_iter().chain([self.program()]).collect())
    }
}
