//! Pins every command and flag. A line may be added to the snapshot, but never changed or removed.

use clap::{Arg, ArgAction, Command, CommandFactory as _};

fn describe(argument: &Arg) -> String {
    let short = argument.get_short().map(|short| format!("-{short}"));
    let aliases = argument.get_all_aliases().into_iter().flatten();
    let long = argument.get_long().into_iter().chain(aliases).map(|long| format!("--{long}"));
    let mut words = Vec::from_iter(long.chain(short));
    if argument.get_action().takes_values() {
        words.extend(argument.is_last_set().then(|| "--".to_owned()));
        words.extend(argument.get_value_names().into_iter().flatten().map(ToString::to_string));
        let defaults = argument.get_default_values().iter();
        words.extend(defaults.map(|value| format!("[default {}]", value.display())));
    }
    words.extend(argument.get_env().map(|name| format!("[${}]", name.display())));
    words.extend(argument.is_required_set().then(|| "[required]".to_owned()));
    words
        .extend(matches!(argument.get_action(), ArgAction::Append).then(|| "[repeats]".to_owned()));
    words.join(" ")
}

fn list(command: &Command, path: &str, lines: &mut Vec<String>) {
    lines.push(path.to_owned());
    lines.extend(command.get_arguments().map(|argument| format!("    {}", describe(argument))));
    for command in command.get_subcommands().filter(|command| !command.is_hide_set()) {
        list(command, &format!("{path} {}", command.get_name()), lines);
    }
}

#[test]
fn commands_and_flags() {
    crate::commands::Cli::command().debug_assert();
    let mut lines = Vec::new();
    list(&crate::commands::Cli::command(), "toolbound", &mut lines);
    insta::assert_snapshot!(lines.join("\n"));
}
