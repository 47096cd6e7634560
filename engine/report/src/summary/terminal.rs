//! The summary in words.

use std::fmt::{self, Display, Formatter};

use rocsys_profile::description::{Column, Unit};
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};

use super::{Counts, Summary, Totals, listed, total};
use crate::analysis::energy::TOO_SHORT;
use crate::analysis::{Context, spread_text};
use crate::names::runtime_of;
use crate::replay::Tallies;
use crate::shares::{LeftOutColumn, percent};
use crate::units::{NAME_WIDTH, ROWS, amount, by_cause, counted, duration, grouped};

/// Columns of components in one table.
const COLUMNS: usize = 4;

/// What the rows of a table of calls are ordered by.
#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Own,
    Total,
    Calls,
}

impl Counts {
    fn patched_line(&self) -> String {
        let selected = counted(self.selected(), "function", "functions");
        let modules = counted(self.modules, "module", "modules");
        format!("Patched   {} of {selected} selected, in {modules}", grouped(self.patched))
    }
}

impl Display for Counts {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        writeln!(output, "{}", self.patched_line())?;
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
        let is_patched = self.process.modules.iter().any(|module| module.selection.is_some());
        is_patched && !self.analyses.code.is_counted_run()
    }

    pub(super) fn is_only_sampled(&self) -> bool {
        let is_incidental = |it: &Totals| {
            it.category == "pthread"
                && it.name != "pthread_barrier_wait"
                && !it.name.ends_with("lock")
        };
        (self.analyses.samples.is_some() || !self.knows_overhead() || self.has_resources())
            && !self.has_only_lines()
            && self.functions.iter().all(|it| is_incidental(it) || it.is_overhead())
            && !self.is_instrumented()
    }

    /// Nothing is measured of `rocsys stat`, which adds next to none, or of the counters of work.
    pub(super) fn knows_overhead(&self) -> bool {
        !self.analyses.metrics.is_stat && !self.analyses.code.is_counted_run()
    }

    /// What the program did, and the word for the rows of the tables.
    fn activity(&self) -> (String, &'static str) {
        let calls_in = |is_meant: fn(&&Totals) -> bool| {
            self.functions.iter().filter(is_meant).map(|it| it.calls).fold(0, u64::saturating_add)
        };
        let (of_runtimes, of_python) =
            (calls_in(|it| it.is_of_runtime()), calls_in(|it| it.category == "python"));
        let Tallies { calls, regions, counted: only_counted, .. } = self.sums.tallies;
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
        let activity = match (made.is_empty(), counted(marked, "region", "regions")) {
            (true, regions) => format!("marked {regions}"),
            _ if marked == 0 => format!("made {made}"),
            (_, regions) => format!("made {made} and marked {regions}"),
        };
        (
            activity,
            if !has_functions {
                "Regions"
            } else if regions == 0 {
                "Functions"
            } else {
                "Functions and regions"
            },
        )
    }

    /// With the reasons why the work of a GPU is missing.
    pub(super) fn write_headline(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let end = self.end.clone().unwrap_or_default();
        let ending = match (end.signal, end.exit_status) {
            (Some(signal), _) => format!(", ended by {}", printable(&signal)),
            (_, Some(status @ 1..)) => format!(", exit status {status}"),
            _ => String::new(),
        };
        let (made, threads) =
            (self.activity().0, counted(self.sums.threads as u64, "thread", "threads"));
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
        )?;
        self.gpu_alerts.iter().try_for_each(|it| writeln!(output, "GPU       {}", printable(it)))
    }

    pub(super) fn context(&self) -> Context {
        Context {
            whole_ns: self.sums.shares.whole,
            recorded_ns: self.sums.shares.whole.saturating_sub(self.sums.paused_ns),
            has_calls: !self.is_only_sampled(),
            rank_imbalance: self.job.as_ref().and_then(|job| job.imbalance_line()),
        }
    }

    /// What the analyses say, and what became of the ranks.
    pub(super) fn remarks(&self) -> Vec<(&'static str, String)> {
        let (mut lines, job) = (self.analyses.lines(&self.context()), self.job.as_ref());
        lines.extend(job.iter().flat_map(|job| job.failures()).map(|line| ("Failed", line)));
        let missing = job.filter(|job| !job.missing.is_empty());
        lines.extend(
            missing.map(|job| ("Missing", format!("{} left no recording", listed(&job.missing)))),
        );
        lines
    }

    /// What is missing from the recording, if anything is.
    pub fn losses(&self) -> Option<String> {
        (!self.sums.losses.is_empty()).then(|| self.analyses.losses_in.describe(&self.sums.losses))
    }

    fn largest(&self, order: By) -> Vec<&Totals> {
        let mut rows = Vec::from_iter(self.functions.iter().filter(|it| !it.is_left_out()));
        rows.dyn_sort_by_key(|row| {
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
                let is_scaled =
                    column.formula.is_some() && row.values.get("multiplexed") != Some(&0.0);
                let mark = if is_rough || is_scaled { "~" } else { "" };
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
        let sampled = self.analyses.samples.iter().filter(|_| !self.has_only_lines());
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

    pub(super) fn write_calls(&self, output: &mut Formatter<'_>) -> fmt::Result {
        if self.functions.is_empty() || self.is_only_sampled() {
            return Ok(());
        }
        let kinds = self.activity().1;
        write!(output, "\n{}", self.sums.shares.statement("elapsed time", duration))?;
        self.write_table(output, &format!("{kinds} by self time"), By::Own)?;
        let has_callers = self.functions.iter().any(|it| {
            !runtime_of(&it.category).is_some_and(|it| it.is_support) && !it.is_overhead()
        });
        if self.functions.len() > ROWS && has_callers || self.is_instrumented() {
            self.write_table(output, &format!("{kinds} by total time"), By::Total)?;
        }
        // Their times may be too small for the other tables.
        if self.sums.tallies.counted > 0 {
            self.write_table(output, &format!("{kinds} by calls"), By::Calls)?;
        }
        let functions =
            Vec::from_iter(self.functions.iter().map(|it| (it.name.as_str(), &it.across)));
        spread_text::write(output, "time", &functions, &duration)
    }

    /// The part of the shares that no row has, if that is more than a reader would overlook.
    pub(super) fn outside_calls(&self) -> Option<String> {
        let is_python = self.functions.iter().any(|it| it.category == "python");
        let inside_ns = self.functions.iter().map(|it| it.kept()[0]).fold(0, u64::saturating_add);
        let outside_ns = self.sums.shares.whole.saturating_sub(inside_ns);
        let share = percent(outside_ns as f64, self.sums.shares.whole as f64);
        let example = if is_python { "the interpreter" } else { "the process" };
        (share >= 5.0 && (is_python || self.is_instrumented())).then(|| {
            let time = duration(outside_ns);
            format!("Outside   {time} ({share:.1}%) in no traced call, as when {example} starts and ends")
        })
    }

    /// What the tables of the terminal leave out of their shares.
    fn left_out(&self) -> impl Iterator<Item = String> {
        let of_calls = self.sums.shares.left_out(duration).filter(|_| !self.is_only_sampled());
        let of_samples = self.analyses.samples.as_ref().and_then(|spots| spots.left_out());
        [("calls", of_calls), ("samples", of_samples)]
            .into_iter()
            .filter_map(|(of, line)| Some(format!("of the shares of {of}: {}", line?)))
    }

    /// The calls of runtimes alone are only a part of the time, which the samples have whole.
    pub(super) fn do_samples_lead(&self) -> bool {
        self.analyses.samples.is_some()
            && !self.is_instrumented()
            && !self.has_only_lines()
            && self.functions.iter().all(|it| it.is_of_runtime() || it.is_overhead())
    }

    pub(super) fn write_samples(&self, output: &mut Formatter<'_>) -> fmt::Result {
        match &self.analyses.samples {
            Some(spots) if self.has_only_lines() => spots.write_lines_alone(output),
            Some(spots) => spots.write(output, self.duration_ns),
            None => Ok(()),
        }
    }

    pub(super) fn write_components(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let named = self.process.settings.get("papi_events").map_or("", String::as_str);
        let is_brief = |column: &&Column| {
            let name = column.name.split('#').next().unwrap_or_default();
            let only_serves = self.analyses.metrics.uses(&column.name) && !named.contains(name);
            !matches!(column.unit, Unit::PerSecond | Unit::BytesPerSecond | Unit::Date)
                && !column.is_operand
                && !only_serves
        };
        let mut brief = Vec::from_iter(self.columns.iter().filter(is_brief));
        if brief.iter().all(|it| it.caveat.is_some()) {
            brief.clear();
        }
        let title = format!("{}, with their callees", self.activity().1);
        brief.chunks(COLUMNS).try_for_each(|columns| self.write_values(output, &title, columns))
    }

    /// Those on what was measured and lost, which are at most four, and then coverage and the notes.
    pub(super) fn closing_lines(&self) -> [Vec<String>; 2] {
        let sampled = self.analyses.samples.as_ref().filter(|_| !self.has_only_lines());
        let overhead = self.analyses.overhead.line().filter(|_| self.knows_overhead());
        let first = [
            sampled.map(|spots| format!("Sampled   {}", spots.extent())),
            self.is_instrumented().then(|| Counts::of(&self.process.modules).patched_line()),
            overhead.map(|line| format!("Overhead  {line}")),
            Some(format!("Lost      {}", self.losses().as_deref().unwrap_or("nothing"))),
        ];
        let coverage = self.coverage.iter().map(|line| format!("Coverage  {line}"));
        let notes =
            self.lesser_notes().into_iter().map(|it| format!("Note      {}", printable(&it)));
        [first.into_iter().flatten().collect(), coverage.chain(notes).collect()]
    }
}

/// All but the files and the errors.
impl Display for Summary {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        self.write_headline(output)?;
        let mut verdict = self
            .diagnosis
            .iter()
            .flat_map(|it| it.time_line().into_iter().chain(it.finding_lines()));
        verdict.try_for_each(|line| writeln!(output, "{line}"))?;
        if self.do_samples_lead() {
            self.write_samples(output)?;
        }
        self.write_calls(output)?;
        self.write_components(output)?;
        if !self.do_samples_lead() {
            self.write_samples(output)?;
        }
        self.diagnosis.iter().try_for_each(|it| it.write_table(output))?;
        self.analyses.write_tables(output, &self.context())?;
        self.job.iter().try_for_each(|job| job.bytes.write(output))?;
        writeln!(output)?;
        self.remarks()
            .iter()
            .try_for_each(|(heading, line)| writeln!(output, "{heading:<10}{line}"))?;
        self.outside_calls().iter().try_for_each(|line| writeln!(output, "{line}"))?;
        self.left_out().try_for_each(|line| writeln!(output, "Left out  {line}"))?;
        write!(output, "{}", self.analyses.devices)?;
        for line in self.closing_lines().concat() {
            match line.starts_with("Patched") {
                true => write!(output, "{}", Counts::of(&self.process.modules))?,
                false => writeln!(output, "{line}")?,
            }
        }
        Ok(())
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
