//! The exchanges that one link has under way.
//!
//! Most hosts have one call open at a time. That one runs on the link's own task, which spares it
//! a task of its own and the wake-ups between the two.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::task::{AbortHandle, JoinSet};

use crate::http::BoxFuture;

/// The request of an exchange that has exactly one.
pub(super) struct Cancellable {
    pub(super) key: String,
    pub(super) is_stateless: bool,
}

#[derive(Default)]
pub(super) struct Exchanges {
    first: Option<(BoxFuture<'static, ()>, Option<Cancellable>)>,
    /// Each returns the key of its request, if it is cancellable.
    others: JoinSet<Option<String>>,
    /// Those of `others`, each with whether it is stateless.
    cancellable: HashMap<String, (AbortHandle, bool)>,
}

impl Exchanges {
    pub(super) fn len(&self) -> usize {
        self.others.len() + usize::from(self.first.is_some())
    }

    /// The exchange may go on only during [`Self::beside`] and [`Self::finish`].
    pub(super) fn start(&mut self, exchange: BoxFuture<'static, ()>, request: Option<Cancellable>) {
        if self.first.is_none() {
            self.first = Some((exchange, request));
            return;
        }
        let finished = request.as_ref().map(|request| request.key.clone());
        let task = self.others.spawn(async move {
            exchange.await;
            finished
        });
        self.cancellable.extend(request.map(|request| (request.key, (task, request.is_stateless))));
    }

    /// Waits for `work` while the exchanges go on.
    pub(super) async fn beside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| -> Poll<T> {
            self.first.take_if(|(exchange, _)| exchange.as_mut().poll(cx).is_ready());
            work.as_mut().poll(cx)
        })
        .await
    }

    /// Forgets those that have finished.
    pub(super) fn reap(&mut self) {
        while let Some(finished) = self.others.try_join_next_with_id() {
            // The id may be in use again already.
            if let Ok((task, Some(key))) = finished
                && self.cancellable.get(&key).is_some_and(|(running, _)| running.id() == task)
            {
                self.cancellable.remove(&key);
            }
        }
    }

    /// Ends the exchange of this request, if there is one, and says whether it was stateless.
    pub(super) fn cancel(&mut self, key: &str) -> Option<bool> {
        // Both may have this id: one can have its answer, and still be reading its stream's end.
        let other = self.cancellable.remove(key).map(|(task, is_stateless)| {
            task.abort();
            is_stateless
        });
        let first =
            self.first.take_if(|(_, request)| request.as_ref().is_some_and(|it| it.key == key));
        first.and_then(|(_, request)| request).map(|request| request.is_stateless).or(other)
    }

    pub(super) async fn finish(mut self) {
        if let Some((exchange, _)) = self.first.take() {
            exchange.await;
        }
        while self.others.join_next().await.is_some() {}
    }
}
