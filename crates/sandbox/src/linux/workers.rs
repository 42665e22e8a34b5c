//! Threads for a server's calls that can take long, so that its other calls go on.

use std::io;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// Starting a thread costs more than most calls do, so this many wait for the next.
const SPARE_THREADS: usize = 2;

type Job = Box<dyn FnOnce() + Send>;
type Spares = Mutex<Vec<Sender<Job>>>;

pub(super) struct Workers {
    limit: usize,
    /// Cloned by each job, so its count is theirs.
    slots: Arc<()>,
    /// Dropping these ends their threads.
    spares: Arc<Spares>,
}

impl Workers {
    pub(super) fn at_most(limit: usize) -> Self {
        Self { limit, slots: Arc::default(), spares: Arc::default() }
    }

    /// Fails if too many are at work.
    pub(super) fn start(&self, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        if Arc::strong_count(&self.slots) > self.limit {
            return Err(io::Error::from_raw_os_error(libc::ENOBUFS));
        }
        let slot = Arc::clone(&self.slots);
        let job: Job = Box::new(move || {
            work();
            drop(slot);
        });
        if let Some(spare) = self.spares.lock().unwrap_or_else(PoisonError::into_inner).pop() {
            return spare.send(job).map_err(|_| io::ErrorKind::BrokenPipe.into());
        }
        let spares = Arc::downgrade(&self.spares);
        let thread = std::thread::Builder::new().name("sandbox-worker".into()).spawn(move || {
            job();
            while let Some(job) = next_job(&spares) {
                job();
            }
        });
        thread.map(drop)
    }
}

/// Waits as a spare thread, unless there are enough.
fn next_job(spares: &Weak<Spares>) -> Option<Job> {
    let (sender, jobs) = channel();
    {
        let spares = spares.upgrade()?;
        let mut spares = spares.lock().unwrap_or_else(PoisonError::into_inner);
        (spares.len() < SPARE_THREADS).then(|| spares.push(sender))?;
    }
    jobs.recv().ok()
}
