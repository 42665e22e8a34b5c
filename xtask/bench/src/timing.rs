//! Timing that survives a noisy machine: the sides take short turns, and medians are compared.

use std::time::Duration;

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};

const TURN: Duration = Duration::from_millis(1);

/// Does its work this many times, checking each answer, and says how much CPU time that took.
pub(crate) type Side<'a> = Box<dyn FnMut(u64) -> Result<Duration> + 'a>;

pub(crate) fn side<'a>(mut work: impl FnMut() -> Result<()> + 'a) -> Side<'a> {
    Box::new(move |iterations| {
        let started = cpu_time();
        for _ in 0..iterations {
            work()?;
        }
        Ok(cpu_time() - started)
    })
}

/// The time that this thread has had on a core, which other processes do not add to.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The median seconds that each side takes to do its work once.
pub(crate) fn compare<const N: usize>(rounds: usize, mut sides: [Side<'_>; N]) -> Result<[f64; N]> {
    let mut iterations = [1; N];
    for (side, iterations) in sides.iter_mut().zip(&mut iterations) {
        // The faster of two tries, so that one interruption cannot shorten every turn.
        while side(*iterations)?.min(side(*iterations)?) < TURN {
            *iterations *= 2;
        }
    }
    in_turns(rounds, |at| Ok(sides[at](iterations[at])?.as_secs_f64() / iterations[at] as f64))
}

/// The median of what `sample` gives for each of `N` sides. Each round starts with another side.
pub(crate) fn in_turns<const N: usize>(
    rounds: usize,
    mut sample: impl FnMut(usize) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..rounds {
        for at in (0..N).map(|at| (at + round) % N) {
            samples[at].push(sample(at)?);
        }
    }
    Ok(samples.map(median))
}

pub(crate) fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied().unwrap_or(f64::NAN)
}
