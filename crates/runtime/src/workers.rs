//! The threads on which a gateway's connections and sessions run.

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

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
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_multi_thread().worker_threads(cores).enable_all().build();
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

/// Does work that waits for a disk or a store, while another thread takes over this worker's tasks.
pub(crate) fn waiting<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_session_that_waits_for_the_store_holds_up_no_other() {
        let (answer, answered) = mpsc::channel();
        let waiter = tokio::spawn(async move {
            tokio::spawn(async move { answer.send(()) });
            waiting(|| answered.recv_timeout(Duration::from_secs(20)))
        });
        assert_eq!(waiter.await.unwrap(), Ok(()));
    }
}
