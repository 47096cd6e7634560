//! The hot spots in words.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};

use super::{Function, HotSpots, Line, is_nameless, is_nameless_in_library};
use crate::analysis::spread_text;
use crate::sampled::is_start_up;
use crate::shares::LeftOutColumn;
use crate::units::{NAME_WIDTH, ROWS, counted, duration, grouped};

/// Of waits.
const FEW_ROWS: usize = 5;

fn fitted(text: &str) -> String {
    shortened(&printable(text), NAME_WIDTH).into_owned()
}

/// The innermost, and as many of its callers as fit.
fn chain(frames: &[String]) -> String {
    let mut frames = frames.iter().map(|frame| fitted(frame));
    let first = frames.next().unwrap_or_default();
    let frames = frames.take_while(|frame| !is_start_up(frame));
    let longer = frames.scan(first.clone(), |text, frame| {
        *text = format!("{text} < {frame}");
        (text.chars().count() <= NAME_WIDTH).then(|| text.clone())
    });
    longer.last().unwrap_or(first)
}

impl HotSpots {
    /// How much was sampled.
    pub fn extent(&self) -> String {
        let processes = (self.processes > 1)
            .then(|| format!(" in {} processes", grouped(self.processes as u64)));
        let waiting =
            (self.waiting_ns > 0).then(|| format!(" and {} of waiting", duration(self.waiting_ns)));
        format!(
            "{} of {} ({}){}, on {}{}",
            self.amount(self.running),
            printable(self.measure()),
            counted(self.count, "sample", "samples"),
            waiting.unwrap_or_default(),
            counted(self.threads as u64, "thread", "threads"),
            processes.unwrap_or_default(),
        )
    }

    fn measure(&self) -> &str {
        self.event.as_deref().unwrap_or("CPU time")
    }

    fn amount(&self, amount: u64) -> String {
        if self.event.is_some() { grouped(amount) } else { duration(amount) }
    }

    /// What has no share and no row among the waits, if anything.
    pub fn left_out(&self) -> Option<String> {
        let (basis, measure) = (&self.shares, printable(self.measure()));
        let running = |amount| format!("{} of {measure}", self.amount(amount));
        let waiting_ns = self.waits.iter().filter(|it| it.is_idle).map(|it| it.ns);
        let waiting_ns = waiting_ns.fold(0, u64::saturating_add);
        let idle = [
            (basis.idle > 0).then(|| running(basis.idle)),
            (waiting_ns > 0 && !basis.idle_threads.is_empty())
                .then(|| format!("{} of waiting", duration(waiting_ns))),
        ];
        let idle = Vec::from_iter(idle.into_iter().flatten()).join(" and ");
        basis.left_out_with(Some(idle).filter(|it| !it.is_empty()), running)
    }

    /// `side` is 0 for the own amounts and 1 for the totals.
    fn write_functions(&self, output: &mut Formatter<'_>, title: &str, side: usize) -> fmt::Result {
        let is_telling = |it: &&Function| {
            // A library's nameless frames only repeat the total of the function that called it.
            let only_leads_on = is_start_up(&it.name) && it.kept()[0] == 0
                || side == 1 && is_nameless_in_library(&it.name) && it.share.self_percent < 5.0;
            it.kept()[side] > 0 && !only_leads_on
        };
        let mut rows = Vec::from_iter(self.functions.iter().filter(is_telling));
        rows.dyn_sort_by_key(|&row| (Reverse(row.kept()[side]), row.depth));
        rows.truncate(ROWS);
        let left_out = LeftOutColumn(rows.iter().any(|it| it.share.needs_explaining(it.total)));
        writeln!(
            output,
            "\n{:>6} {:>10} {:>10}{}  Functions by {title} {}",
            "%",
            "Self",
            "Total",
            left_out.heading(),
            printable(self.measure())
        )?;
        for row in rows {
            let module = row.module.as_ref().filter(|_| !is_nameless(&row.name));
            let module = module.map_or(String::new(), |module| format!("  ({})", fitted(module)));
            let share = [row.share.self_percent, row.share.total_percent][side];
            let (own, total) = (self.amount(row.own), self.amount(row.total));
            let (left_out, name) =
                (left_out.cell(&row.share, |amount| self.amount(amount)), fitted(&row.name));
            writeln!(output, "{share:6.1} {own:>10} {total:>10}{left_out}  {name}{module}")?;
        }
        Ok(())
    }

    fn write_lines(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let is_hot =
            |it: &&Line| it.amounts.own.max(it.amounts.innermost) > self.shares.whole / 100;
        let hot = self.lines.iter().take(ROWS).take_while(is_hot).count();
        if !self.lines.is_empty() {
            let title = "Lines by their time in no other line; % is of the total";
            writeln!(
                output,
                "\n{:>6} {:>10} {:>10} {:>10}  {title}",
                "%", "Innermost", "Self", "Total"
            )?;
        }
        for Line { file, line, function, amounts, total_percent, .. } in
            self.lines.iter().take(hot.max(1))
        {
            let [innermost, own, total] =
                [amounts.innermost, amounts.own, amounts.total].map(|it| self.amount(it));
            let (file, function) =
                (fitted(file.rsplit('/').next().unwrap_or_default()), fitted(function));
            writeln!(
                output,
                "{total_percent:6.1} {innermost:>10} {own:>10} {total:>10}  {file}:{line}  ({function})"
            )?;
        }
        Ok(())
    }

    /// For samples that were taken for nothing else. A few would only mislead.
    pub fn write_lines_alone(&self, output: &mut Formatter<'_>) -> fmt::Result {
        const FEWEST_SAMPLES: u64 = 20;
        if self.count < FEWEST_SAMPLES {
            return Ok(());
        }
        let (time, samples) = (duration(self.shares.whole), grouped(self.count));
        write!(
            output,
            "\nShares of lines are of {time} of CPU time in Python, from {samples} samples.\n"
        )?;
        self.write_lines(output)
    }

    /// Those of the main thread come first.
    pub fn write_waits(&self, output: &mut Formatter<'_>, run_ns: u64) -> fmt::Result {
        let mut rows =
            Vec::from_iter(self.waits.iter().filter(|it| !it.is_idle && it.ns >= run_ns / 100));
        rows.dyn_sort_by_key(|wait| !wait.is_main_thread);
        let of_main = rows.iter().filter(|wait| wait.is_main_thread).count();
        rows.drain(of_main.min(FEW_ROWS)..of_main);
        rows.truncate(of_main.min(FEW_ROWS) + FEW_ROWS);
        if !rows.is_empty() {
            writeln!(output, "\n{:>10}  {:<16}  Waits, with their callers", "Time", "Threads")?;
        }
        for row in rows {
            let thread = if row.is_main_thread { "(main)".into() } else { printable(&row.thread) };
            writeln!(output, "{:>10}  {thread:<16}  {}", duration(row.ns), chain(&row.frames))?;
        }
        Ok(())
    }

    pub fn write(&self, output: &mut Formatter<'_>, run_ns: u64) -> fmt::Result {
        if self.shares.whole > 0 {
            let statement = self.shares.statement(self.measure(), |amount| self.amount(amount));
            write!(output, "\n{}", printable(&statement))?;
            self.write_functions(output, "self", 0)?;
            self.write_functions(output, "total", 1)?;
            let functions =
                Vec::from_iter(self.functions.iter().map(|it| (it.name.as_str(), &it.across)));
            spread_text::write(output, &printable(self.measure()), &functions, &|amount| {
                self.amount(amount)
            })?;
        }
        self.write_lines(output)?;
        self.write_waits(output, run_ns)
    }
}
