//! A launch, laid out before the fork.

use std::ffi::{CString, OsStr, c_char};
use std::path::Path;
use std::ptr;

use super::filter;
use super::grants::{Grants, Right};
use super::mounts::Mounts;
use super::program::Program;
use super::setup::c_string;
use crate::{Error, Level, Sandbox, Support};

/// Everything that the forked processes need, laid out beforehand since they may not allocate.
pub(super) struct ForkPlan {
    /// `None` without namespaces.
    pub(super) mounts: Option<Mounts>,
    pub(super) landlock_abi: u32,
    /// `None` leaves files unrestricted.
    pub(super) rules: Option<Vec<(CString, Right)>>,
    pub(super) filter: Vec<libc::sock_filter>,
    pub(super) cwd: CString,
    pub(super) cwd_is_required: bool,
    /// Empty for a probe, whose `execve` is never answered.
    pub(super) argv: Strings,
    pub(super) envp: Strings,
}

/// A null-terminated array of C strings.
pub(super) struct Strings {
    pub(super) pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new(items: impl Iterator<Item = impl AsRef<OsStr>>) -> Result<Self, Error> {
        let owned = items.map(c_string).collect::<Result<Vec<_>, _>>()?;
        let pointers = owned.iter().map(|item| item.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _owned: owned })
    }
}

impl ForkPlan {
    pub(super) fn new(
        sandbox: &Sandbox,
        support: &Support,
        grants: &Grants,
        program: Option<&Program>,
    ) -> Result<Self, Error> {
        let isolated = support.level == Level::Namespaces;
        let mut env = program.map(|program| program.env.clone()).unwrap_or_default();
        if !isolated {
            // There is no UDP here, and a search list would turn one look-up into several names.
            env.insert("RES_OPTIONS".into(), "use-vc".into());
            env.insert("LOCALDOMAIN".into(), ".".into());
        }
        let variables = env.into_iter().map(|(mut entry, value)| {
            entry.push("=");
            entry.push(value);
            entry
        });
        let rules = grants.rules().map(|(path, right)| Ok((c_string(path)?, right)));
        Ok(Self {
            mounts: isolated.then(|| Mounts::new(grants, sandbox.observe_only)).transpose()?,
            landlock_abi: support.landlock_abi,
            rules: (!sandbox.observe_only)
                .then(|| rules.collect::<Result<_, Error>>())
                .transpose()?,
            filter: filter::build(sandbox, support),
            cwd: c_string(program.map_or(Path::new("/"), |program| &program.cwd))?,
            cwd_is_required: program.is_some_and(|program| program.cwd_is_required),
            argv: Strings::new(program.iter().flat_map(|program| &program.argv))?,
            envp: Strings::new(variables)?,
        })
    }
}
