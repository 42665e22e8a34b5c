//! The threads on which a gateway's connections and sessions run.

use tokio::runtime::{Builder, Handle, Runtime};
use toolbound_deployment::blocking::mark_as_worker;

use crate::Error;

/// A thread for each core. With more, a call would change threads and gain nothing.
///
/// They are apart from the thread that accepts, so a stalled audit log holds up neither `/healthz`
/// nor a shutdown.
#[derive(Debug)]
pub(crate) struct Workers {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Workers {
    pub(crate) fn start() -> Result<Self, Error> {
        Self::of(std::thread::available_parallelism().map_or(1, usize::from))
    }

    fn of(threads: usize) -> Result<Self, Error> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads).on_thread_start(mark_as_worker);
        // Looking for events less often keeps the calls that take turns together.
        let runtime = builder.event_interval(400).enable_all().build();
        let runtime = runtime.map_err(|cause| Error::system("start threads", cause))?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // A thread may be stuck, and is not waited for.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use toolbound_deployment::blocking::waiting;

    use super::*;

    #[tokio::test]
    async fn a_session_that_waits_for_the_store_holds_up_no_other() {
        let workers = Workers::of(1).unwrap();
        let (answer, answered) = mpsc::channel();
        let waiter = workers.handle().spawn(async move {
            tokio::spawn(async move { answer.send(()) });
            waiting(|| waiting(|| answered.recv_timeout(Duration::from_secs(20))))
        });
        assert_eq!(waiter.await.unwrap(), Ok(()));
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn an_embedder_may_wait_in_a_local_set() {
        assert_eq!(tokio::task::LocalSet::new().run_until(async { waiting(|| 1) }).await, 1);
    }
}
