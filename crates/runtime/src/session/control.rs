//! One channel carries all that is rare, so that a message's path polls little else.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

pub(crate) enum Control<News> {
    Tick,
    News(News),
    Stop,
}

pub(crate) type Controls<News> = mpsc::UnboundedReceiver<Control<News>>;

/// Ticks at this interval until `stop` completes, and takes news from the sender.
pub(crate) fn channel<News: Send + 'static>(
    tick: Duration,
    stop: impl Future<Output = ()> + Send + 'static,
) -> (mpsc::UnboundedSender<Control<News>>, Controls<News>) {
    let (sender, controls) = mpsc::unbounded_channel();
    let control = sender.clone();
    tokio::spawn(async move {
        let mut stop = pin!(stop);
        let mut ticks = tokio::time::interval_at(Instant::now() + tick, tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = &mut stop => return drop(control.send(Control::Stop)),
                _ = ticks.tick() => if control.send(Control::Tick).is_err() {
                    return;
                },
            }
        }
    });
    (sender, controls)
}
