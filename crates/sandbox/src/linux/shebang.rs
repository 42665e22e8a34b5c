//! A script's `#!` line.

use std::path::Path;

/// The interpreter and its options, given what follows `#!`. A plain use of `env` is seen through.
pub(super) fn split(line: &str) -> (&str, Vec<&str>) {
    let line = line.trim();
    let (interpreter, option) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let option = option.trim();
    if Path::new(interpreter).ends_with("env") && !option.contains(['"', '\'', '\\', '$']) {
        let mut words = option.strip_prefix("-S").unwrap_or(option).split_whitespace();
        if let Some(name) = words.next().filter(|w| !w.starts_with('-') && !w.contains('=')) {
            return (name, words.collect());
        }
    }
    (interpreter, (!option.is_empty()).then_some(option).into_iter().collect())
}
