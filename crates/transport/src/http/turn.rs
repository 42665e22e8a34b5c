use std::future::poll_fn;
use std::task::Poll;

use tokio::runtime::{Handle, RuntimeFlavor};

/// Makes a task that is woken wait behind those that are ready. It suits the task that serves an
/// [`Accepted`](super::Accepted) link.
///
/// A multi-threaded runtime runs the latest task to wake first, so each call would go through all
/// its tasks alone. In turn, a busy worker does one step for many calls, which is much faster.
pub fn in_turn<T>(task: impl Future<Output = T>) -> impl Future<Output = T> {
    let mut task = Box::pin(task);
    let (mut waits, mut is_due) = (None, true);
    poll_fn(move |cx| {
        let is_multi_threaded = || Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
        if !is_due && *waits.get_or_insert_with(is_multi_threaded) {
            is_due = true;
            // A task that wakes itself goes to the back of the queue.
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        is_due = false;
        task.as_mut().poll(cx)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_woken_task_does_not_overtake_one_that_is_ready() {
        let ((ran, order), (wake, woken)) = (mpsc::channel(), oneshot::channel());
        let also_ran = ran.clone();
        let sleeper = tokio::spawn(in_turn(async move {
            tokio::spawn(async move {
                tokio::spawn(async move { also_ran.send("ready") });
                wake.send(())
            });
            woken.await.unwrap();
            ran.send("woken")
        }));
        sleeper.await.unwrap().unwrap();
        assert_eq!(Vec::from_iter(order), ["ready", "woken"]);
    }
}
