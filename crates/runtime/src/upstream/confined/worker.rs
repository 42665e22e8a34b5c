//! One confined process, as the router sees it.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use toolbound_transport::{Incoming, Link, Sender};
use toolbound_wire::Id;

use super::conduct::{Conduct, Work};
use crate::sandbox::profile::Profile;

/// How long a process has to exit after the end of its input, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Numbers a session's processes. No number is used twice.
pub(super) type Serial = u64;

pub(super) struct Process {
    pub(super) child: Arc<toolbound_sandbox::Child>,
    pub(super) conduct: Arc<Conduct>,
    pub(super) stderr: JoinHandle<()>,
}

/// A message on its way to a process.
pub(super) struct Parcel {
    pub(super) bytes: Vec<u8>,
    pub(super) work: Option<(Option<Id>, Work)>,
}

impl From<String> for Parcel {
    fn from(message: String) -> Self {
        Self { bytes: message.into_bytes(), work: None }
    }
}

pub(super) struct Worker {
    pub(super) profile: Profile,
    pub(super) process: Process,
    pub(super) tx: Sender,
    /// What waits for the process to answer a repeated `initialize`.
    pub(super) held: Option<Vec<Parcel>>,
    /// It takes no more requests, and ends with its last one.
    pub(super) is_retiring: bool,
    reader: JoinHandle<()>,
}

impl Worker {
    pub(super) fn new(
        serial: Serial,
        profile: Profile,
        (process, Link { mut rx, tx }): (Process, Link),
        heard: mpsc::Sender<(Serial, Incoming)>,
    ) -> Self {
        let conduct = Arc::clone(&process.conduct);
        let reader = tokio::spawn(async move {
            loop {
                let incoming = rx.recv().await;
                let is_last = matches!(incoming, Incoming::End(_));
                if conduct.is_stopped() && !is_last {
                    continue;
                }
                if heard.send((serial, incoming)).await.is_err() || is_last {
                    return;
                }
            }
        });
        Self { profile, process, tx, held: None, is_retiring: false, reader }
    }

    pub(super) fn send(&mut self, parcel: Parcel) {
        if let Some(held) = &mut self.held {
            return held.push(parcel);
        }
        if let Some((id, work)) = parcel.work {
            self.process.conduct.begin(id, work);
            self.process.child.checkpoint();
        }
        let _shows_as_the_links_end = self.tx.send(parcel.bytes);
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.iter().flatten().map(|parcel| parcel.bytes.len()).sum()
    }

    /// Closes its input, then asks it to end, then kills it.
    pub(super) async fn stop(self) -> Option<ExitStatus> {
        let Self { process: Process { child, stderr, .. }, tx, reader, .. } = self;
        tx.close();
        let status = tokio::task::spawn_blocking(move || {
            child.wait_timeout(GRACE).ok()?.or_else(|| child.stop(GRACE).ok())
        });
        let status = status.await.ok().flatten();
        reader.abort();
        let _may_be_held_open = tokio::time::timeout(LAST_WORDS, stderr).await;
        status
    }
}
