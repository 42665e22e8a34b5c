//! Running a command's asynchronous part, and stopping it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context as _;

static CATCHES_SIGNALS: AtomicBool = AtomicBool::new(false);

/// Whether a signal would no longer end a write that blocks.
pub(crate) fn catches_signals() -> bool {
    CATCHES_SIGNALS.load(Relaxed)
}

pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A read from a terminal cannot be interrupted, and must not keep the process alive.
    runtime.shutdown_background();
    toolbound_runtime::finish_tracing();
    outcome
}

/// Completes when the process is asked to end.
pub(crate) fn termination() -> anyhow::Result<impl Future<Output = ()> + Send + 'static> {
    CATCHES_SIGNALS.store(true, Relaxed);
    asked_to_end().context("cannot listen for signals")
}

#[cfg(unix)]
fn asked_to_end() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

#[cfg(windows)]
fn asked_to_end() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
    let (mut interrupt, mut quit) = (ctrl_c()?, ctrl_break()?);
    let (mut close, mut shutdown) = (ctrl_close()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = quit.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}
