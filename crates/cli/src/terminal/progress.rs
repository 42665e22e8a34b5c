//! A line on standard error that says what is taking so long.

use std::fmt::Display;
use std::io::{self, IsTerminal as _, Write as _};
use std::time::{Duration, Instant};

use toolbound_deployment::{Console, Stderr};
use toolbound_wire::Inert;

/// Anything quicker shows nothing.
const QUIET: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);
const ERASE: &str = "\r\x1b[2K";

/// Awaits `work`, with a spinner if it is slow and somebody is watching.
pub(crate) async fn with_progress<T>(what: impl Display, work: impl Future<Output = T>) -> T {
    if !is_watched() {
        return work.await;
    }
    let started = Instant::now();
    let spin = async {
        tokio::time::sleep(QUIET).await;
        for frame in "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".chars().cycle() {
            draw(format_args!("{frame} {} ({} s)", Inert(&what), started.elapsed().as_secs()));
            tokio::time::sleep(FRAME).await;
        }
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = spin => never,
    };
    if started.elapsed() >= QUIET {
        draw("");
    }
    outcome
}

fn is_watched() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

fn draw(line: impl Display) {
    let _only_decoration = io::stderr().write_all(format!("{ERASE}{line}").as_bytes());
}

/// The runtime's notices, each on a line that is clear of the spinner.
pub(crate) struct AboveProgress;

impl Console for AboveProgress {
    fn notice(&self, server: &str, text: &dyn Display) {
        if is_watched() {
            draw("");
        }
        Stderr.notice(server, text);
    }

    fn server_output(&self, server: &str, line: &[u8]) {
        Stderr.server_output(server, line);
    }
}
