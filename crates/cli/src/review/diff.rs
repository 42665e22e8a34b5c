//! Two texts, line by line, with the words that differ picked out.
//!
//! The margin alone says what is old and what is new, so no text can pass for removed.

use std::time::{Duration, Instant};

use anstyle::Style;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use crate::terminal::page::{PLAIN, Page, counted};
use crate::terminal::{BAD, DIM, GOOD};

/// Unchanged lines kept on each side of a change.
const CONTEXT: usize = 2;
/// After this long a diff is coarser, and still complete.
const PATIENCE: Duration = Duration::from_millis(500);

struct Side {
    margin: &'static str,
    style: Style,
    /// What stands round changed words where there is no colour.
    marks: [&'static str; 2],
}

const REMOVED: Side = Side { margin: "    - ", style: BAD, marks: ["[-", "-]"] };
const ADDED: Side = Side { margin: "    + ", style: GOOD, marks: ["{+", "+}"] };
const SAME: Side = Side { margin: "      ", style: DIM, marks: ["", ""] };

impl Page {
    pub(crate) fn diff(&mut self, before: Option<&str>, after: Option<&str>) {
        let [old, new] = [before, after]
            .map(|text| text.into_iter().flat_map(|text| text.split('\n')).collect::<Vec<_>>());
        let deadline = Instant::now() + PATIENCE;
        for operation in compare(&old, &new, deadline) {
            let (tag, gone, come) = operation.as_tag_tuple();
            let (gone, come) =
                (old.get(gone).unwrap_or_default(), new.get(come).unwrap_or_default());
            match tag {
                DiffTag::Equal => self.context(come),
                DiffTag::Delete => self.lines(&REMOVED, gone),
                DiffTag::Insert => self.lines(&ADDED, come),
                DiffTag::Replace => self.replacement(&gone.join("\n"), &come.join("\n"), deadline),
            }
        }
    }

    fn context(&mut self, lines: &[&str]) {
        let skipped = lines.len().saturating_sub(2 * CONTEXT);
        if skipped < 2 {
            return self.lines(&SAME, lines);
        }
        self.lines(&SAME, lines.get(..CONTEXT).unwrap_or_default());
        self.omission(skipped, "unchanged line");
        self.lines(&SAME, lines.get(CONTEXT + skipped..).unwrap_or_default());
    }

    fn omission(&mut self, count: usize, noun: &str) {
        self.wrapped((DIM, "    ⋮ "), SAME.margin, &[(DIM, &counted(count, noun).to_string())]);
    }

    fn lines(&mut self, side: &Side, lines: &[&str]) {
        let style = if side.margin == SAME.margin { DIM } else { PLAIN };
        self.rows(side, &lines.iter().map(|line| vec![(style, *line)]).collect::<Vec<_>>());
    }

    /// A run of blank lines is counted, or it could push the rest off the screen.
    fn rows(&mut self, side: &Side, rows: &[Vec<(Style, &str)>]) {
        let is_blank = |row: &Vec<(Style, &str)>| {
            row.iter().all(|(_, text)| text.trim_matches(' ').is_empty())
        };
        for run in rows.chunk_by(|a, b| is_blank(a) && is_blank(b)) {
            if run.len() > 2 {
                self.omission(run.len(), "blank line");
                continue;
            }
            for row in run {
                let indent = row.first().map_or(0, |(_, text)| {
                    (text.len() - text.trim_start_matches(' ').len()).min(16)
                });
                let hanging = format!("{}{:indent$}", side.margin, "");
                self.wrapped((side.style, side.margin), &hanging, row);
            }
        }
    }

    fn replacement(&mut self, before: &str, after: &str, deadline: Instant) {
        let (old, new) = (words(before), words(after));
        let (mut gone, mut come) = (Vec::new(), Vec::new());
        for operation in compare(&old, &new, deadline) {
            let (tag, old_range, new_range) = operation.as_tag_tuple();
            let same = new.get(new_range.clone()).unwrap_or_default();
            // A space between two changed words belongs to the change.
            let is_changed = tag != DiffTag::Equal
                || same == [" "]
                    && gone.last().or(come.last()).is_some()
                    && new_range.end < new.len();
            extend(&mut gone, is_changed, old.get(old_range).unwrap_or_default());
            extend(&mut come, is_changed, same);
        }
        self.marked(&REMOVED, &gone);
        self.marked(&ADDED, &come);
    }

    fn marked(&mut self, side: &Side, runs: &[(bool, String)]) {
        let (mut rows, mut row) = (Vec::new(), Vec::new());
        let [open, close] = if self.has_colour || runs.len() == 1 { ["", ""] } else { side.marks };
        for (is_changed, run) in runs {
            for (index, part) in run.split('\n').enumerate() {
                if index > 0 {
                    rows.push(std::mem::take(&mut row));
                }
                if !is_changed {
                    row.push((PLAIN, part));
                } else if !part.is_empty() {
                    let style = side.style.bold().underline();
                    row.extend([(style, open), (style, part), (style, close)]);
                }
            }
        }
        rows.push(row);
        self.rows(side, &rows);
    }
}

fn compare(old: &[&str], new: &[&str], deadline: Instant) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Patience, old, new, Some(deadline))
}

fn extend(runs: &mut Vec<(bool, String)>, is_changed: bool, words: &[&str]) {
    match runs.last_mut() {
        _ if words.is_empty() => {}
        Some((was_changed, run)) if *was_changed == is_changed => run.push_str(&words.concat()),
        _ => runs.push((is_changed, words.concat())),
    }
}

/// Runs of letters and digits, and every other character by itself.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let run = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let word;
        (word, text) = text.split_at(run.max(first.len_utf8()));
        words.push(word);
    }
    words
}
