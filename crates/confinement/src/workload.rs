//! What one process is working on, shared with the thread that hears of its denials.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use toolbound_wire::Id;

use crate::denial::Suspects;
use crate::work::Work;

/// How many cancelled calls and tasks are remembered, and how many of their bytes.
const LINGERING_CALLS: usize = 64;
const LINGERING_BYTES: usize = 16 << 20;

/// What one process is working on. Clones share it, and it outlives the process's place in a router.
#[derive(Clone, Debug, Default)]
pub struct Workload(Arc<Mutex<Suspects>>);

impl Workload {
    /// Who is at work now.
    pub fn suspects(&self) -> Suspects {
        self.lock().clone()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Suspects> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A call with no id is never answered, so it lingers from the start.
    pub(crate) fn begin(&self, id: Option<Id>, work: Arc<Work>) {
        let suspects = &mut *self.lock();
        if let Some(tool) = work.tool() {
            tool.clone_into(suspects.latest.get_or_insert_default());
        }
        match id {
            Some(id) => {
                suspects.kept_bytes += work.repeatable().map_or(0, <[u8]>::len);
                suspects.in_flight.insert(id, work);
            }
            None => linger(suspects, work),
        }
    }

    /// Ends a request, and gives it back if it was in flight here.
    pub(crate) fn end(&self, id: &Id, may_go_on: impl FnOnce(&Work) -> bool) -> Option<Arc<Work>> {
        let suspects = &mut *self.lock();
        let work = suspects.in_flight.remove(id)?;
        suspects.kept_bytes -= work.repeatable().map_or(0, <[u8]>::len);
        if may_go_on(&work) {
            linger(suspects, Arc::clone(&work));
        }
        Some(work)
    }
}

fn linger(Suspects { lingering, .. }: &mut Suspects, work: Arc<Work>) {
    while lingering.len() >= LINGERING_CALLS
        || lingering.iter().map(|work| work.size()).sum::<usize>() > LINGERING_BYTES
    {
        lingering.pop_front();
    }
    lingering.push_back(work);
}
