//! The first screen: what ran, where the time went, the findings, and the hot functions.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use super::Summary;
use crate::analysis::Analysis;

/// With an empty line before and up to three on the outputs after, that makes 40.
const MAX_LINES: usize = 36;
/// The rows of the first table where it is alone, and the fewest lines that are worth a table.
const MAX_ROWS: usize = 8;
const MIN_TABLE_LINES: usize = 5;
/// From this part of the critical path on, the places where threads block are shown too.
const MIN_BLOCKED_SHARE: f64 = 0.2;
const MAX_ALERTS: usize = 4;
const MAX_REMARKS: usize = 9;

fn text_of(write: impl Fn(&mut Formatter<'_>) -> fmt::Result) -> String {
    struct Text<F>(F);
    impl<F: Fn(&mut Formatter<'_>) -> fmt::Result> Display for Text<F> {
        fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
            self.0(output)
        }
    }
    Text(write).to_string()
}

fn lines_of(text: &str) -> Vec<String> {
    text.lines().map(str::to_owned).collect()
}

/// Those of text in which each follows an empty line.
fn tables_of(write: impl Fn(&mut Formatter<'_>) -> fmt::Result) -> Vec<Vec<String>> {
    text_of(write)
        .split("\n\n")
        .map(|it| lines_of(it.trim_start_matches('\n')))
        .filter(|it| it.len() > 1)
        .collect()
}

/// The last line then tells how many are left out.
fn fitted(mut lines: Vec<String>, most: usize) -> Vec<String> {
    if lines.len() > most {
        let rest = lines.len() + 1 - most;
        lines.truncate(most - 1);
        lines.push(format!("          and {rest} more such lines in the report"));
    }
    lines
}

impl Summary {
    /// What the run was made for, the hot functions, and then whatever else it has measured.
    fn first_tables(&self, blocked_share: f64) -> Vec<Vec<String>> {
        let first = |write: &dyn Fn(&mut Formatter<'_>) -> fmt::Result| {
            tables_of(write).into_iter().take(1)
        };
        let (samples, calls) =
            (first(&|it| self.write_samples(it)), first(&|it| self.write_calls(it)));
        let code = &self.analyses.code;
        let mut tables = match code.is_counted_run() {
            true => tables_of(|it| code.write_work(it)),
            false => tables_of(|it| code.write_roofline(it)),
        };
        let analyses = &self.analyses;
        tables.extend(tables_of(|it| analyses.heap.write_peak(it)));
        tables.extend(tables_of(|it| analyses.gpu_heap.write_peak(it)));
        tables.extend(tables_of(|it| analyses.files.write_table(it)));
        tables.extend(calls.filter(|_| !self.do_samples_lead()).chain(samples));
        // Hot functions say nothing of a run that mostly sleeps.
        if let Some(spots) =
            self.analyses.samples.as_ref().filter(|_| blocked_share >= MIN_BLOCKED_SHARE)
        {
            tables.extend(tables_of(|it| spots.write_waits(it, self.duration_ns)));
        }
        // Without a running thread, the waits were the first table of the samples too.
        tables.dedup();
        tables.extend(tables_of(|it| self.analyses.metrics.write(it)));
        tables.extend(tables_of(|it| self.write_components(it)));
        tables.extend(tables_of(|it| self.analyses.gpu.write_work(it)));
        tables.extend(tables_of(|it| self.analyses.coroutines.write_tables(it, &self.context())));
        if code.work.is_none() && code.is_numerical() {
            tables.extend(tables_of(|it| code.write_mix(it)));
        }
        tables
    }

    /// At most 36 lines. The other tables are in the summary's own text.
    pub fn verdict(&self) -> String {
        let Some(diagnosis) = &self.diagnosis else { return self.to_string() };
        let headed = |headings: &[&str]| {
            let lines = self.remarks().into_iter().filter(|it| headings.contains(&it.0));
            Vec::from_iter(lines.map(|(heading, line)| format!("{heading:<10}{line}")))
        };
        let mut head = lines_of(&text_of(|it| self.write_headline(it)));
        head.extend(headed(&["Killed", "Refused", "Failed", "Missing"]));
        let mut lines = fitted(head, 1 + MAX_ALERTS);
        lines.extend(diagnosis.time_line().into_iter().chain(headed(&["Parallel"])));
        lines.extend(diagnosis.finding_lines());

        let [first, rest] = self.closing_lines();
        let room = (MAX_LINES - lines.len() - MIN_TABLE_LINES - 2).min(MAX_REMARKS);
        let mut tail = first;
        let has_heap = !self.analyses.heap.is_empty();
        let others = [
            headed(&["Work", "Uncounted", "Roofs", "Heap", "GPU heap", "Files"]),
            if has_heap { headed(&["Peak RSS"]) } else { Vec::new() },
            rest,
            Vec::from_iter(self.outside_calls()),
            headed(&["Metrics", "Device"]),
            lines_of(&self.analyses.devices.to_string()),
            if has_heap { Vec::new() } else { headed(&["Peak RSS"]) },
        ]
        .concat();
        tail.extend(fitted(others, room - tail.len()));

        let (mut room, mut tables) = (
            MAX_LINES - lines.len() - tail.len() - 1,
            self.first_tables(diagnosis.blocked_share()),
        );
        tables.truncate(room / (MIN_TABLE_LINES + 1));
        for (place, table) in tables.iter().enumerate() {
            let count = (room / (tables.len() - place) - 1)
                .min(if place == 0 { MAX_ROWS + 2 } else { MAX_LINES })
                .min(table.len());
            lines.extend([String::new()].into_iter().chain(table[..count].iter().cloned()));
            room -= count + 1;
        }
        lines.push(String::new());
        lines.into_iter().chain(tail).map(|line| line + "\n").collect()
    }

    /// That of `summary.json`.
    pub fn directory(&self) -> Option<&Path> {
        let is_summary =
            |it: &&Path| it.file_name().is_some_and(|it| it.to_string_lossy().contains("summary"));
        self.files.iter().map(|it| it.as_path()).rfind(is_summary)?.parent()
    }
}
