//! The hot spots in words.

use std::cmp::Reverse;
use std::fmt::{self, Formatter};

use rocsys_core::text::{printable, shortened};
use rocsys_format::recording::stand_in;

use super::hot_spots::{Function, HotSpots};
use super::spread_text;
use super::terminal::{NAME_WIDTH, ROWS, counted, duration, grouped};

/// Of lines, and of waits.
const FEW_ROWS: usize = 5;
/// Every stack of a thread starts with some of these.
const START_UP: [&str; 9] = [
    "_start",
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "clone",
    "clone3",
    "__clone3",
    "start_thread",
    stand_in::CUT,
];

fn fitted(text: &str) -> String {
    shortened(&printable(text), NAME_WIDTH).into_owned()
}

/// The innermost, and as many of its callers as fit.
fn chain(frames: &[String]) -> String {
    let mut frames = frames.iter().map(|frame| fitted(frame));
    let first = frames.next().unwrap_or_default();
    let frames = frames.take_while(|frame| !START_UP.contains(&frame.as_str()));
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

    fn share(&self, amount: u64) -> f64 {
        100.0 * amount as f64 / self.running.max(1) as f64
    }

    fn write_functions(
        &self,
        output: &mut Formatter<'_>,
        title: &str,
        size: fn(&Function) -> u64,
    ) -> fmt::Result {
        let is_telling =
            |it: &&Function| size(it) > 0 && (it.own > 0 || !START_UP.contains(&it.name.as_str()));
        let mut rows = Vec::from_iter(self.functions.iter().filter(is_telling));
        rows.sort_by_key(|&row| (Reverse(size(row)), row.depth));
        writeln!(
            output,
            "\n{:>6} {:>10} {:>10}  Functions by {title} {}",
            "%",
            "Self",
            "Total",
            printable(self.measure())
        )?;
        for row in rows.into_iter().take(ROWS) {
            let module =
                row.module.as_ref().filter(|&module| !row.name.starts_with(&format!("{module}+")));
            let module = module.map_or(String::new(), |module| format!("  ({})", fitted(module)));
            let (share, own, total) =
                (self.share(size(row)), self.amount(row.own), self.amount(row.total));
            writeln!(output, "{share:6.1} {own:>10} {total:>10}  {}{module}", fitted(&row.name))?;
        }
        Ok(())
    }

    fn write_lines(&self, output: &mut Formatter<'_>) -> fmt::Result {
        writeln!(output, "\n{:>6} {:>10} {:>10}  Lines", "%", "Self", "")?;
        for row in self.lines.iter().take(FEW_ROWS) {
            let (share, own, file) =
                (self.share(row.own), self.amount(row.own), row.file.rsplit('/').next());
            let (file, function) = (fitted(file.unwrap_or_default()), fitted(&row.function));
            writeln!(
                output,
                "{share:6.1} {own:>10} {:>10}  {file}:{}  ({function})",
                "", row.line
            )?;
        }
        Ok(())
    }

    /// Those of the main thread come first, since idle helpers wait all the time.
    fn write_waits(&self, output: &mut Formatter<'_>, run_ns: u64) -> fmt::Result {
        let mut rows = Vec::from_iter(self.waits.iter().filter(|wait| wait.ns >= run_ns / 100));
        rows.sort_by_key(|wait| !wait.is_main_thread);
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
        if !self.functions.is_empty() {
            self.write_functions(output, "self", |row| row.own)?;
            self.write_functions(output, "total", |row| row.total)?;
            let functions =
                Vec::from_iter(self.functions.iter().map(|it| (it.name.as_str(), &it.across)));
            spread_text::write(output, &printable(self.measure()), &functions, &|amount| {
                self.amount(amount)
            })?;
        }
        if !self.lines.is_empty() {
            self.write_lines(output)?;
        }
        self.write_waits(output, run_ns)
    }
}
