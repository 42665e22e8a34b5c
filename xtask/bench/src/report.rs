//! The figures, as Markdown.

use std::fmt;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::process::Cores;

const START: &str = "<!-- `cargo xtask bench --write` replaces from here -->\n";
const END: &str = "<!-- to here -->";

#[derive(Clone, Copy)]
pub(crate) enum Figure {
    Time(f64),
    /// Seconds beyond what the work takes with nothing in between.
    Added(f64),
    PerSecond(f64),
    Bytes(f64),
}

impl Figure {
    fn value(self) -> f64 {
        let (Self::Time(value) | Self::Added(value) | Self::PerSecond(value) | Self::Bytes(value)) =
            self;
        value
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Time(seconds) => {
                let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
                let fitting = units.into_iter().find(|(size, _)| seconds.abs() >= *size);
                let (size, unit) = fitting.unwrap_or((1e-9, "ns"));
                write!(f, "{} {unit}", rounded(seconds / size))
            }
            Self::Added(seconds) => {
                write!(f, "{}{}", if seconds < 0.0 { "" } else { "+" }, Self::Time(seconds))
            }
            Self::PerSecond(rate) => write!(f, "{}/s", grouped(rate as usize)),
            Self::Bytes(bytes) => write!(f, "{} MiB", rounded(bytes / f64::from(1 << 20))),
        }
    }
}

/// To three significant digits.
fn rounded(number: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|step| number.abs() < *step).count();
    format!("{number:.decimals$}")
}

pub(crate) fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// What our figure must be, given the other one.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
    Faster(f64),
    /// Shown for what it explains.
    None,
}

struct Row {
    work: String,
    ours: Figure,
    peer: String,
    theirs: Figure,
    target: Target,
}

impl Row {
    fn ratio(&self) -> f64 {
        match self.target {
            Target::Faster(_) => self.theirs.value() / self.ours.value(),
            _ => self.ours.value() / self.theirs.value(),
        }
    }

    fn holds(&self) -> bool {
        // Noise can make an added time negative, and then the ratio says nothing.
        let is_meaningful = self.theirs.value() > 0.0;
        match self.target {
            Target::AtMost(most) => is_meaningful && self.ratio() <= most,
            Target::AtLeast(least) | Target::Faster(least) => {
                is_meaningful && self.ratio() >= least
            }
            Target::None => true,
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { work, ours, peer, theirs, target } = self;
        let (sense, target) = match target {
            Target::AtMost(most) => ("", format!("at most {most}×")),
            Target::AtLeast(least) => ("", format!("at least {least}×")),
            Target::Faster(least) => (" faster", format!("at least {least}×")),
            Target::None => ("", "none".to_owned()),
        };
        let (ratio, missed) =
            (rounded(self.ratio()), if self.holds() { "" } else { ": **missed**" });
        writeln!(f, "| {work} | {ours} | {peer} | {theirs} | {ratio}×{sense} | {target}{missed} |")
    }
}

pub(crate) struct Report {
    machine: String,
    rows: Vec<Row>,
    growth: String,
    tenfold: String,
    is_linear: bool,
}

impl Report {
    pub(crate) fn new(cores: &Cores) -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let cpus = read("/proc/cpuinfo");
        let field = |name: &str| {
            cpus.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim()))
        };
        let clock = field("cpu MHz").and_then(|megahertz| megahertz.parse::<f64>().ok());
        let machine = format!(
            "{}{}, {} cores, Linux {}; load average {} at the start",
            field("model name").unwrap_or(std::env::consts::ARCH),
            clock.map(|megahertz| format!(" at {:.1} GHz", megahertz / 1e3)).unwrap_or_default(),
            cores.count,
            read("/proc/sys/kernel/osrelease").split(['-', '\n']).next().unwrap_or_default(),
            read("/proc/loadavg").split(' ').next().unwrap_or_default(),
        );
        Self {
            machine,
            rows: Vec::new(),
            growth: String::new(),
            tenfold: String::new(),
            is_linear: true,
        }
    }

    pub(crate) fn row(&mut self, work: &str, ours: Figure, beside: (&str, Figure), target: Target) {
        let (work, peer, theirs) = (work.to_owned(), beside.0.to_owned(), beside.1);
        self.rows.push(Row { work, ours, peer, theirs, target });
    }

    /// A table with a column for each size and a line for each kind of work.
    pub(crate) fn growth(&mut self, of: &str, sizes: &[usize], lines: &[(&str, &[Figure])]) {
        let line = |head: &str, cells: Vec<String>| format!("| {head} | {} |\n", cells.join(" | "));
        self.growth += "\n";
        self.growth += &line(of, sizes.iter().copied().map(grouped).collect());
        self.growth += &format!("|---|{}\n", "--:|".repeat(sizes.len()));
        for (work, figures) in lines {
            self.growth += &line(work, figures.iter().map(Figure::to_string).collect());
        }
    }

    /// The time and the memory at `size` and at ten times that. Each may grow `at_most` times.
    pub(crate) fn tenfold(
        &mut self,
        what: &str,
        size: usize,
        times: [f64; 2],
        bytes: [f64; 2],
        at_most: f64,
    ) {
        if self.tenfold.is_empty() {
            self.tenfold = String::from(
                "\n| Ten times the | From | CPU time | Grows | Added memory | Grows |\n|---|--:|--:|--:|--:|--:|\n",
            );
        }
        self.tenfold += &format!("| {what} | {} |", grouped(size));
        for [small, large] in [times.map(Figure::Time), bytes.map(Figure::Bytes)] {
            let growth = large.value() / small.value();
            let holds = growth <= at_most;
            self.is_linear &= holds;
            let missed = if holds { "" } else { ": **missed**" };
            self.tenfold += &format!(" {small} to {large} | {}×{missed} |", rounded(growth));
        }
        self.tenfold += "\n";
    }

    pub(crate) fn holds(&self) -> bool {
        self.is_linear && self.rows.iter().all(Row::holds)
    }

    pub(crate) fn write_into(&self, page: &Path) -> Result<()> {
        let text = fs::read_to_string(page)?;
        let (before, rest) = text.split_once(START).context("its first marker is missing")?;
        let (_, after) = rest.split_once(END).context("its second marker is missing")?;
        Ok(fs::write(page, format!("{before}{START}\n{self}\n{END}{after}"))?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Measured on: {}.", self.machine)?;
        if !self.rows.is_empty() {
            writeln!(f, "\n| Work | toolbound | Beside | Its figure | Ratio | Target |")?;
            writeln!(f, "|---|--:|---|--:|--:|---|")?;
        }
        self.rows.iter().try_for_each(|row| row.fmt(f))?;
        write!(f, "{}{}", self.growth, self.tenfold)
    }
}
