//! Waiting for a file or the shared state, on a thread that has other tasks to run.

use std::cell::Cell;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Lets [`waiting`] hand over this thread's tasks. It must belong to a multi-threaded Tokio runtime.
pub fn mark_as_worker() {
    IS_WORKER.set(true);
}

/// Does work that may block, while another thread takes over this worker's tasks.
///
/// Elsewhere it only does the work: an embedder's runtime may forbid the handing over.
pub fn waiting<T>(work: impl FnOnce() -> T) -> T {
    if IS_WORKER.get() { tokio::task::block_in_place(work) } else { work() }
}
