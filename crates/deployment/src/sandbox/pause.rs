//! Replacing the lock without giving a running server a moment in which to reach the new file.

use std::fs::{File, TryLockError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::terms::write_grants_over;
use crate::config::Server;
use crate::{Deployment, Error};

const PATIENCE: Duration = Duration::from_secs(30);
/// How long system calls that were already let through get to finish.
const SETTLING: Duration = Duration::from_millis(20);

impl Deployment {
    /// Until the result is dropped, holds up the file calls of every confined server that may write
    /// beside the lock. Their guards share the state folder, and have created it.
    pub(crate) fn pause_servers(&self) -> Result<Option<File>, Error> {
        let Ok(gate) = File::open(self.state_folder().path()) else { return Ok(None) };
        let deadline = Instant::now() + PATIENCE;
        loop {
            match gate.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    sleep(Duration::from_micros(200));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::system(
                        "pause the running servers",
                        "stop their guards first",
                    ));
                }
                // Some network file systems cannot lock a folder, for the guards either.
                Err(TryLockError::Error(_)) => return Ok(None),
            }
        }
        sleep(SETTLING);
        Ok(Some(gate))
    }

    /// Creates an empty lock if there is none and `server` may write where it belongs. A file that
    /// does not exist cannot be masked, so until then that grant is read-only.
    pub fn reserve_lock(&self, server: &Server) -> Result<(), Error> {
        let path = self.config().lock_path();
        let block = server.terms().plan().map(|plan| plan.union()).unwrap_or_default();
        if path.exists() || write_grants_over(&block, &path).is_empty() {
            return Ok(());
        }
        let _paused = self.pause_servers()?;
        let edit = toolbound_store::file::Edit::begin(&path)?;
        if !path.exists() {
            let empty = toolbound_regate::Lock::default().to_json();
            edit.commit(empty.map_err(|problem| Error::file(&path, problem))?)?;
        }
        Ok(())
    }
}
