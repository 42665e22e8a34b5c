use std::fmt::{self, Display};

use toolbound_wire::Inert;

use crate::stderr;

/// Where a guard's words for the operator go. The text is raw: escape it before showing it.
pub trait Console: Send + Sync {
    /// Something that the operator should know about this server.
    fn notice(&self, server: &str, text: &dyn Display);

    /// A line that the server wrote to its stderr, or to its stdout where a message belongs.
    fn server_output(&self, server: &str, line: &[u8]);
}

impl fmt::Debug for dyn Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Console")
    }
}

/// Writes to standard error, escaped, a line at a time. While nobody reads it, lines are queued,
/// and past 1 MiB dropped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stderr;

impl Stderr {
    /// Writes text that is escaped already, in turn with the other lines.
    pub fn write(self, text: Vec<u8>) {
        stderr::write(text);
    }

    /// Gives queued lines a last moment to be read, before the process ends.
    pub fn flush(self) {
        stderr::flush();
    }
}

impl Console for Stderr {
    fn notice(&self, server: &str, text: &dyn Display) {
        let text = text.to_string();
        let lines: Vec<_> = text.lines().map(|line| Inert(line).to_string()).collect();
        write_line(format!("toolbound: {}: {}\n", Inert(server), lines.join("\n  ")));
    }

    fn server_output(&self, server: &str, line: &[u8]) {
        // The prefix keeps a server from passing its lines off as the guard's.
        let line = String::from_utf8_lossy(line.trim_ascii_end()).replace('\t', "    ");
        write_line(format!("[{}] {}\n", Inert(server), Inert(line)));
    }
}

fn write_line(line: String) {
    stderr::write(line.into_bytes());
}
