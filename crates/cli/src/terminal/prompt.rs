//! Questions. An answer is a whole line, and no default ever approves.

use std::io::{self, BufRead as _, IsTerminal as _, Read as _, Write as _};

use toolbound_wire::Inert;

use super::BOLD;

/// Whether a person sees the output and can answer.
pub(crate) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Asks until the answer is one of `choices` or its first letter. Gives `default` for an empty
/// line, and `None` once the input has ended.
pub(crate) fn choose<'c>(
    question: &str,
    choices: &[&'c str],
    default: &'c str,
) -> io::Result<Option<&'c str>> {
    let menu = choices.iter().map(|choice| {
        let (key, rest) = choice.split_at(1);
        format!("[{}]{rest}", if *choice == default { key.to_uppercase() } else { key.to_owned() })
    });
    let menu = menu.collect::<Vec<_>>().join(" ");
    let mut out = super::stdout();
    loop {
        write!(out, "{BOLD}{}{BOLD:#} {menu}: ", Inert(question))?;
        out.flush()?;
        let mut line = Vec::new();
        if io::stdin().lock().take(4096).read_until(b'\n', &mut line)? == 0 {
            writeln!(out)?;
            return Ok(None);
        }
        let answer = String::from_utf8_lossy(&line).trim().to_lowercase();
        if answer.is_empty() {
            return Ok(Some(default));
        }
        if let Some(choice) = choices.iter().find(|choice| choice.starts_with(&answer)) {
            return Ok(Some(choice));
        }
    }
}

pub(crate) fn confirm(question: &str) -> io::Result<bool> {
    Ok(choose(question, &["yes", "no"], "no")? == Some("yes"))
}
