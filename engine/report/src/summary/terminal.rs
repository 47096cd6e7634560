//! The summary in words.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use rocsys_profile::description::{Column, Unit};
use rocsys_text::{printable, shortened};

use super::{Counts, Summary, Totals, listed, spread_text, total};
use crate::energy::TOO_SHORT;
use crate::replay::Tallies;
use crate::shares::{Share, percent};

pub const ROWS: usize = 10;
pub const NAME_WIDTH: usize = 72;
/// Columns of components in one table.
const COLUMNS: usize = 4;

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn counted(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", grouped(number), if number == 1 { one } else { many })
}

pub fn duration(ns: u64) -> String {
    match ns {
        ..1_000 => format!("{ns} ns"),
        1_000..1_000_000 => format!("{:.1} us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        _ => format!("{:.3} s", ns as f64 / 1e9),
    }
}

/// A value of a component, in a unit that fits it.
pub fn amount(value: f64, unit: Unit) -> String {
    let (sign, size) = (if value < 0.0 { "-" } else { "" }, value.abs());
    let scaled = |unit: &str| {
        let power = (size.max(1.0).log10() as usize / 3).min(4);
        let precision = usize::from(power > 0);
        format!(
            "{:.precision$} {}{unit}",
            size / 1000_f64.powi(power as i32),
            ["", "k", "M", "G", "T"][power]
        )
    };
    let text = match unit {
        Unit::Nanoseconds => duration(size as u64),
        Unit::Bytes => scaled("B"),
        Unit::Count => grouped(size as u64),
        Unit::Percent => format!("{size:.1}%"),
        Unit::Watts => format!("{size:.0} W"),
        Unit::Celsius => format!("{size:.0} C"),
        Unit::Joules if size < 1.0 => format!("{:.2} mJ", size * 1e3),
        Unit::Joules if size < 1e3 => format!("{size:.2} J"),
        Unit::Joules => scaled("J"),
        _ => format!("{size:.2}"),
    };
    format!("{sign}{text}")
}

/// The most frequent first.
pub fn by_cause(counts: &BTreeMap<String, u64>) -> String {
    let mut causes: Vec<_> = counts.iter().collect();
    causes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let causes: Vec<_> = causes
        .iter()
        .map(|(cause, count)| format!("{} {}", grouped(**count), printable(cause)))
        .collect();
    causes.join(", ")
}

/// The part of each row's total that has no share, if a table needs that column.
pub struct LeftOutColumn(pub bool);

impl LeftOutColumn {
    fn padded(&self, text: &str) -> String {
        if self.0 { format!(" {text:>10}") } else { String::new() }
    }

    pub fn heading(&self) -> String {
        self.padded("Left out")
    }

    pub fn cell(&self, share: &Share, amount: impl Fn(u64) -> String) -> String {
        self.padded(&if share.left_out_total > 0 {
            amount(share.left_out_total)
        } else {
            "-".into()
        })
    }
}

/// What the rows of a table of calls are ordered by.
#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Own,
    Total,
    Calls,
}

impl Display for Counts {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let (selected, modules) = (
            counted(self.selected(), "function", "functions"),
            counted(self.modules, "module", "modules"),
        );
        writeln!(
            output,
            "Patched   {} of {selected} selected, in {modules}",
            grouped(self.patched)
        )?;
        for (heading, counts) in [("Skipped ", &self.skipped), ("Excluded", &self.excluded)] {
            if !counts.is_empty() {
                writeln!(output, "{heading}  {}: {}", grouped(total(counts)), by_cause(counts))?;
            }
        }
        Ok(())
    }
}

impl Totals {
    fn marked_name(&self) -> String {
        let mark = if self.counted_calls.is_some() { " *" } else { "" };
        format!("{}{mark}", shortened(&printable(&self.name), NAME_WIDTH))
    }
}

impl Summary {
    pub(super) fn is_instrumented(&self) -> bool {
        self.process.modules.iter().any(|module| module.selection.is_some())
    }

    pub(super) fn is_only_sampled(&self) -> bool {
        let is_incidental = |it: &Totals| {
            it.category == "pthread"
                && it.name != "pthread_barrier_wait"
                && !it.name.ends_with("lock")
        };
        self.hot_spots.is_some()
            && !self.has_only_lines()
            && self.functions.iter().all(|it| is_incidental(it) || it.is_overhead())
            && !self.is_instrumented()
    }

    /// What the program did, and the word for the rows of the tables.
    fn deeds(&self) -> (String, &'static str) {
        let calls_in = |is_meant: fn(&&Totals) -> bool| {
            self.functions.iter().filter(is_meant).map(|it| it.calls).fold(0, u64::saturating_add)
        };
        let (of_runtimes, of_python) =
            (calls_in(|it| it.is_of_runtime()), calls_in(|it| it.category == "python"));
        let Tallies { calls, regions, counted: only_counted, .. } = self.tallies;
        let regions = regions.saturating_sub(of_python);
        let (has_functions, marked) =
            (self.is_instrumented() || calls > regions, regions.saturating_sub(of_runtimes));
        let made = [
            has_functions.then(|| {
                counted(
                    (calls - regions).saturating_add(only_counted),
                    "traced call",
                    "traced calls",
                )
            }),
            (of_runtimes > 0).then(|| counted(of_runtimes, "runtime call", "runtime calls")),
        ];
        let made = Vec::from_iter(made.into_iter().flatten()).join(" and ");
        let deeds = match (made.is_empty(), counted(marked, "region", "regions")) {
            (true, regions) => format!("marked {regions}"),
            _ if marked == 0 => format!("made {made}"),
            (_, regions) => format!("made {made} and marked {regions}"),
        };
        (
            deeds,
            if !has_functions {
                "Regions"
            } else if regions == 0 {
                "Functions"
            } else {
                "Functions and regions"
            },
        )
    }

    fn write_headline(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let end = self.end.clone().unwrap_or_default();
        let ending = match (end.signal, end.exit_status) {
            (Some(signal), _) => format!(", ended by {}", printable(&signal)),
            (_, Some(status @ 1..)) => format!(", exit status {status}"),
            _ => String::new(),
        };
        let (made, threads) = (self.deeds().0, counted(self.threads as u64, "thread", "threads"));
        let processes = (self.processes.len() > 1)
            .then(|| format!("{} processes", grouped(self.processes.len() as u64)));
        let did = match (self.is_only_sampled(), processes) {
            (true, None) => "ran for".into(),
            (true, Some(processes)) => format!("ran {processes} for"),
            (false, None) => format!("{made} on {threads} in"),
            (false, Some(processes)) => format!("{made} on {threads} of {processes} in"),
        };
        let attached = if self.process.was_attached { ", attached" } else { "" };
        let which = self
            .job
            .as_ref()
            .map_or(format!("pid {}{attached}", self.process.pid), |job| job.extent());
        writeln!(
            output,
            "rocsys: {} ({which}) {did} {}{ending}",
            printable(&self.process.name),
            duration(self.duration_ns)
        )
    }

    /// What is to be said of the work of threads and ranks together.
    fn write_parallel_lines(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let mut write = |heading, line: String| writeln!(output, "{heading:<10}{line}");
        let (job, thread_ns) =
            (self.job.as_ref(), self.shares.whole.saturating_sub(self.paused_ns));
        if let Some(line) = self.waiting.line(thread_ns).filter(|_| !self.is_only_sampled()) {
            write("Waited", line)?;
        }
        if let Some(time) = self.waiting.mpi_start_and_end(thread_ns) {
            write(
                "Start-up",
                format!("{time} to start and end MPI, which is not counted as time in MPI"),
            )?;
        }
        let imbalances = job
            .and_then(|job| job.imbalance_line())
            .into_iter()
            .chain(self.waiting.imbalance(thread_ns));
        imbalances.into_iter().try_for_each(|line| write("Imbalance", line))?;
        self.gpu.lines().try_for_each(|line| write("Device", line))?;
        self.spaces.lines().try_for_each(|line| write("Memory", line))?;
        job.iter().flat_map(|job| job.failures()).try_for_each(|line| write("Failed", line))?;
        let missing = job.filter(|job| !job.missing.is_empty());
        missing.iter().try_for_each(|job| {
            write("Missing", format!("{} left no recording", listed(&job.missing)))
        })
    }

    /// What is missing from the recording, if anything is.
    pub fn losses(&self) -> Option<String> {
        (!self.losses.is_empty()).then(|| self.losses_in.describe(&self.losses))
    }

    fn largest(&self, order: By) -> Vec<&Totals> {
        let mut rows = Vec::from_iter(self.functions.iter().filter(|it| !it.is_left_out()));
        rows.sort_by_key(|row| {
            std::cmp::Reverse(match order {
                By::Own => row.kept()[0],
                By::Total => row.kept()[1],
                By::Calls => row.calls,
            })
        });
        rows.truncate(ROWS);
        rows
    }

    fn write_values(
        &self,
        output: &mut Formatter<'_>,
        title: &str,
        columns: &[&Column],
    ) -> fmt::Result {
        let headings: Vec<_> = columns
            .iter()
            .map(|column| shortened(&printable(&column.name), NAME_WIDTH).into_owned())
            .collect();
        let widths: Vec<_> =
            headings.iter().map(|heading| heading.chars().count().max(14) + 2).collect();
        writeln!(output)?;
        headings
            .iter()
            .zip(&widths)
            .try_for_each(|(heading, &width)| write!(output, "{heading:>width$}"))?;
        writeln!(output, "  {title}")?;
        for row in self.largest(By::Total) {
            for (column, &width) in columns.iter().zip(&widths) {
                let is_rough =
                    column.unit == Unit::Joules && row.values.get(TOO_SHORT) > Some(&0.0);
                let mark = if is_rough { "~" } else { "" };
                let text = row
                    .values
                    .get(&column.name)
                    .map(|&value| mark.to_owned() + &amount(value, column.unit));
                write!(output, "{:>width$}", text.unwrap_or_default())?;
            }
            writeln!(output, "  {}", row.marked_name())?;
        }
        Ok(())
    }

    /// The lines that stand even without the rest: on sampling and coverage, and the notes.
    pub fn essentials(&self) -> String {
        let sampled = self.hot_spots.iter().filter(|_| !self.has_only_lines());
        let sampled = sampled.map(|spots| format!("Sampled   {}", spots.extent()));
        let coverage = self.coverage.iter().map(|line| format!("Coverage  {line}"));
        let notes = self.notes().into_iter().map(|note| format!("Note      {}", printable(&note)));
        sampled.chain(coverage).chain(notes).map(|line| line + "\n").collect()
    }

    fn write_table(&self, output: &mut Formatter<'_>, title: &str, order: By) -> fmt::Result {
        let rows = self.largest(order);
        let left_out = LeftOutColumn(rows.iter().any(|it| it.share.needs_explaining(it.total_ns)));
        let (own, all, more) = ("Self", "Total", left_out.heading());
        writeln!(output, "\n{:>6} {own:>10} {all:>10}{more} {:>13}  {title}", "%", "Calls")?;
        for row in rows {
            let share =
                if order == By::Total { row.share.total_percent } else { row.share.self_percent };
            let mark = if row.is_estimate { "~" } else { "" };
            let [own, all] =
                [row.self_ns, row.total_ns].map(|ns| format!("{mark}{}", duration(ns)));
            let (more, calls, name) =
                (left_out.cell(&row.share, duration), grouped(row.calls), row.marked_name());
            writeln!(output, "{share:6.1} {own:>10} {all:>10}{more} {calls:>13}  {name}")?;
        }
        Ok(())
    }

    fn write_calls(&self, output: &mut Formatter<'_>, kinds: &str) -> fmt::Result {
        write!(output, "\n{}", self.shares.statement("elapsed time", duration))?;
        self.write_table(output, &format!("{kinds} by self time"), By::Own)?;
        let has_callers = self.functions.iter().any(|it| {
            !["mpi", "pthread", "numa"].contains(&it.category.as_str()) && !it.is_overhead()
        });
        if self.functions.len() > ROWS && has_callers || self.is_instrumented() {
            self.write_table(output, &format!("{kinds} by total time"), By::Total)?;
        }
        // Their times may be too small for the other tables.
        if self.tallies.counted > 0 {
            self.write_table(output, &format!("{kinds} by calls"), By::Calls)?;
        }
        let functions =
            Vec::from_iter(self.functions.iter().map(|it| (it.name.as_str(), &it.across)));
        spread_text::write(output, "time", &functions, &duration)
    }

    /// The part of the shares that no row has, if that is more than a reader would overlook.
    fn outside_calls(&self) -> Option<String> {
        let is_python = self.functions.iter().any(|it| it.category == "python");
        let inside_ns = self.functions.iter().map(|it| it.kept()[0]).fold(0, u64::saturating_add);
        let outside_ns = self.shares.whole.saturating_sub(inside_ns);
        let share = percent(outside_ns as f64, self.shares.whole as f64);
        let example = if is_python { "the interpreter" } else { "the process" };
        (share >= 5.0 && (is_python || self.is_instrumented())).then(|| {
            let time = duration(outside_ns);
            format!("{time} ({share:.1}%) in no traced call, as when {example} starts and ends")
        })
    }

    /// What the tables of the terminal leave out of their shares.
    fn left_out(&self) -> impl Iterator<Item = String> {
        let of_calls = self.shares.left_out(duration).filter(|_| !self.is_only_sampled());
        let of_samples = self.hot_spots.as_ref().and_then(|spots| spots.left_out());
        [("calls", of_calls), ("samples", of_samples)]
            .into_iter()
            .filter_map(|(of, line)| Some(format!("of the shares of {of}: {}", line?)))
    }
}

/// All but the files and the errors.
impl Display for Summary {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        self.write_headline(output)?;
        self.gpu_alerts
            .iter()
            .try_for_each(|it| writeln!(output, "GPU       {}", printable(it)))?;
        let (kinds, has_tables) =
            (self.deeds().1, !self.functions.is_empty() && !self.is_only_sampled());
        // The calls of runtimes alone are only a part of the time, which the samples have whole.
        let samples_lead = !self.is_instrumented()
            && !self.has_only_lines()
            && self.functions.iter().all(|it| it.is_of_runtime() || it.is_overhead());
        if let Some(spots) = self.hot_spots.as_ref().filter(|_| samples_lead) {
            spots.write(output, self.duration_ns)?;
        }
        if has_tables {
            self.write_calls(output, kinds)?;
        }
        self.coroutines.write_table(output)?;
        let is_brief = |column: &&Column| {
            !matches!(column.unit, Unit::PerSecond | Unit::BytesPerSecond | Unit::Date)
        };
        for columns in Vec::from_iter(self.columns.iter().filter(is_brief)).chunks(COLUMNS) {
            self.write_values(output, &format!("{kinds}, with their callees"), columns)?;
        }
        if let Some(spots) = self.hot_spots.as_ref().filter(|_| !samples_lead) {
            match self.has_only_lines() {
                true => spots.write_lines_alone(output)?,
                false => spots.write(output, self.duration_ns)?,
            }
        }
        if has_tables {
            self.waiting.write_table(output, self.shares.whole)?;
        }
        self.gpu.write_tables(output)?;
        self.job.iter().try_for_each(|job| job.bytes.write(output))?;
        writeln!(output)?;
        self.write_parallel_lines(output)?;
        if let Some(spots) = self.hot_spots.as_ref().filter(|_| !self.has_only_lines()) {
            writeln!(output, "Sampled   {}", spots.extent())?;
        }
        self.outside_calls().iter().try_for_each(|line| writeln!(output, "Outside   {line}"))?;
        self.left_out().try_for_each(|line| writeln!(output, "Left out  {line}"))?;
        write!(output, "{}", self.devices)?;
        if self.is_instrumented() {
            write!(output, "{}", Counts::of(&self.process.modules))?;
        }
        let overhead = self.overhead.line();
        overhead.iter().try_for_each(|line| writeln!(output, "Overhead  {line}"))?;
        self.coverage.iter().try_for_each(|line| writeln!(output, "Coverage  {line}"))?;
        writeln!(output, "Lost      {}", self.losses().as_deref().unwrap_or("nothing"))?;
        self.lesser_notes()
            .iter()
            .try_for_each(|note| writeln!(output, "Note      {}", printable(note)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_times_take_a_fitting_unit() {
        assert_eq!([0, 999, 1_000, 12_003_040].map(grouped), ["0", "999", "1,000", "12,003,040"]);
        assert_eq!(
            [999, 1_500, 20_000_000, 61_000_000_000].map(duration),
            ["999 ns", "1.5 us", "20.0 ms", "61.000 s"]
        );
    }
}
