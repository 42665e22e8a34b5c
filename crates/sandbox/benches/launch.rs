//! What each level adds to running `true`, beside what `bwrap --unshare-all` adds.
//!
//! The launchers take turns, so that a busy machine slows them alike. Exits 1 if the sandbox adds
//! more than twice what bubblewrap does.

use std::error::Error;
use std::process::{ExitCode, Stdio};
use std::time::Instant;

use toolbound_sandbox::{Command, Level, Sandbox};

const ROUNDS: usize = 200;
const PROGRAM: &str = "/bin/true";
const MAX_RATIO: f64 = 2.0;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn plain(program: &str, args: &[&str]) -> Outcome<bool> {
    let mut command = std::process::Command::new(program);
    let output = command.args(args).stdin(Stdio::piped()).output();
    Ok(output.map_err(|error| format!("cannot run {program}: {error}"))?.status.success())
}

fn confined(level: Level) -> Outcome<bool> {
    let (server, _pipes) = Sandbox::default().max_level(level).launch(&Command::new(PROGRAM))?;
    Ok(server.wait()?.success() && server.support().level() == level)
}

fn main() -> Outcome<ExitCode> {
    // `cargo test --all-targets` runs this too, and must need neither bubblewrap nor speed.
    if !std::env::args().any(|arg| arg == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let launchers: [(&str, &dyn Fn() -> Outcome<bool>); 4] = [
        ("bare", &|| plain(PROGRAM, &[])),
        ("bwrap", &|| plain("bwrap", &["--unshare-all", "--ro-bind", "/", "/", PROGRAM])),
        ("namespaces", &|| confined(Level::Namespaces)),
        ("fallback", &|| confined(Level::Fallback)),
    ];
    let mut samples = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        for ((name, launch), samples) in launchers.iter().zip(&mut samples) {
            let start = Instant::now();
            if !launch()? {
                return Err(format!("{name} does not work on this machine").into());
            }
            samples.push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    let medians =
        samples.map(|mut samples| *samples.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    let [bare, bwrap, namespaces, fallback] = medians;
    let ratio = |median: f64| (median - bare) / (bwrap - bare);
    println!("{:<12}{:>10}{:>10}{:>10}", "launcher", "median ms", "added ms", "x bwrap");
    for ((name, _), median) in launchers.iter().zip(medians) {
        println!("{name:<12}{median:>10.2}{:>10.2}{:>10.2}", median - bare, ratio(median));
    }
    Ok(ExitCode::from(u8::from(ratio(namespaces.max(fallback)) > MAX_RATIO)))
}
