//! Writing to the terminal. Whatever came from a server, a file or a user goes through `Inert` first.

pub(crate) mod page;
pub(crate) mod progress;
pub(crate) mod prompt;

use std::fmt::Display;
use std::io::{self, Write as _};

use anstyle::{AnsiColor, Style};
use toolbound_deployment::Stderr;
use toolbound_wire::Inert;

use crate::executor::catches_signals;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const CAUTION: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// Standard output, with styles removed where it is not a colour terminal. Unlike `println!`, it never panics.
pub(crate) fn stdout() -> anstream::Stdout {
    anstream::stdout()
}

/// Prints a value as one line of JSON, with hidden characters escaped.
pub(crate) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", toolbound_wire::inert_json(&serde_json::to_string(value)?))?)
}

pub(crate) fn gap() -> io::Result<()> {
    writeln!(io::stdout())
}

pub(crate) fn set(object: &mut serde_json::Value, key: &str, value: impl serde::Serialize) {
    if let Some(members) = object.as_object_mut() {
        members.insert(key.to_owned(), serde_json::json!(value));
    }
}

pub(crate) fn note(text: impl Display) {
    complain(DIM, "note", &text.to_string());
}

pub(crate) fn warn(text: impl Display) {
    complain(CAUTION, "warning", &text.to_string());
}

/// Says why a command could not run. A reader that has left, as `head` does, needs no telling.
pub(crate) fn report(error: &anyhow::Error) {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    if kind != Some(io::ErrorKind::BrokenPipe) {
        complain(BAD, "error", &format!("{error:#}"));
    }
}

fn complain(style: Style, label: &str, text: &str) {
    let is_plain = anstream::AutoStream::choice(&io::stderr()) == anstream::ColorChoice::Never;
    let style = if is_plain { Style::new() } else { style.bold() };
    let lines: Vec<_> = text.lines().map(|line| Inert(line).to_string()).collect();
    let text = format!("{style}{label}:{style:#} {}\n", lines.join("\n  ")).into_bytes();
    if catches_signals() {
        Stderr.write(text);
    } else {
        let _nowhere_else_to_say_so = io::stderr().write_all(&text);
    }
}
