//! All that rocsys says. It goes to standard error, and a failure to write it is ignored.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rocsys_core::Settings;
use rocsys_core::text::printable;
use rocsys_report::Summary;

use crate::Error;

/// A build may have thousands of processes, each with its files.
const MAX_ANNOUNCED: usize = 100;
/// Shorter work shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(400);
/// Without a terminal, there is a line each time this has passed.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

static LOG: OnceLock<File> = OnceLock::new();
/// Those of a rank, until it can learn whether another has told them.
static HELD_WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// In one write, so that the lines of parallel ranks stay whole.
pub fn say(text: impl Display) {
    let text = text.to_string();
    let _ = io::stderr().write_all(text.as_bytes());
    let _ = LOG.get().map(|mut log| log.write_all(text.as_bytes()));
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Adds all that is said from now on to this file too.
pub fn log_to(path: PathBuf) -> Result<(), Error> {
    let file =
        make_parent(&path).and_then(|()| File::options().create(true).append(true).open(&path));
    file.map(|file| _ = LOG.set(file)).map_err(|error| Error::Unwritable(path, error))
}

/// Writes what a command is there to give, to a file or else to standard output.
pub fn deliver(text: &[u8], file: Option<&Path>) -> Result<(), Error> {
    let written = match file {
        Some(path) => return save(text, path, ""),
        None => io::stdout().write_all(text),
    };
    match written {
        // A reader that has gone away is not a fault.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Unwritable("/dev/stdout".into(), error))
        }
        _ => Ok(()),
    }
}

/// Writes a file, and announces it with `kind` before its path.
pub fn save(text: &[u8], path: &Path, kind: &str) -> Result<(), Error> {
    match make_parent(path).and_then(|()| fs::write(path, text)) {
        Ok(()) => say(format_args!("Outputting {kind}'{}'\n", printable(&path.to_string_lossy()))),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => return Err(Error::Unwritable(path.into(), error)),
    }
    Ok(())
}

pub fn warn(message: impl Display) {
    say(format_args!("rocsys: {}\n", printable(&message.to_string())));
}

pub fn hold_warning(message: String) {
    HELD_WARNINGS.lock().unwrap_or_else(PoisonError::into_inner).push(message);
}

pub fn take_held_warnings() -> Vec<String> {
    std::mem::take(&mut HELD_WARNINGS.lock().unwrap_or_else(PoisonError::into_inner))
}

/// For a process that will not meet the other ranks. The first speaks for all.
pub fn release_warnings() {
    take_held_warnings().iter().filter(|_| rocsys_record::rank() == 0).for_each(warn);
}

/// Upstream's words, which scripts look for.
pub fn announce(path: &Path) {
    say(format_args!("Outputting '{}'\n", printable(&path.to_string_lossy())));
}

fn announce_files(summary: &Summary, settings: &Settings) {
    let (own, of_ranks) = (&summary.files, summary.files_of_ranks());
    // Scripts for upstream look for the line of any file.
    if settings.defaults.are_upstreams() {
        return own
            .iter()
            .map(|it| it.as_path())
            .chain(of_ranks.iter().map(Path::new))
            .for_each(announce);
    }
    let (first, rest) = own.split_at(own.len().min(MAX_ANNOUNCED));
    let (unnamed, last) = rest.split_at(rest.len().saturating_sub(2));
    first.iter().chain(last).for_each(|path| announce(path));
    if let more @ 1.. = unnamed.len() + of_ranks.len() {
        say(format_args!("Outputting {more} more files beside these\n"));
    }
}

/// Errors and losses are told even when the rest is not wanted.
pub fn show_summary(summary: &Summary, settings: &Settings) {
    if settings.verbose >= 0 {
        match settings.print_summary {
            true => say(format_args!("\n{summary}\n")),
            false => {
                show_losses(summary);
                say(summary.essentials())
            }
        }
        announce_files(summary, settings);
        summary.errors.iter().for_each(warn);
    } else {
        show_troubles(summary);
    }
}

fn show_losses(summary: &Summary) {
    summary.losses().inspect(|losses| warn(format_args!("lost: {losses}")));
}

pub fn show_troubles(summary: &Summary) {
    show_losses(summary);
    summary.errors.iter().for_each(warn);
}

/// Shows the progress of long work. It clears its line when it is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// When to show the bar or the next line, or `None` for never.
    due: Mutex<Option<Instant>>,
}

impl Progress {
    pub fn new(settings: &Settings) -> Self {
        let bar = ProgressBar::hidden();
        if let Ok(style) = ProgressStyle::with_template("rocsys: {msg} [{bar:30}] {percent}%") {
            bar.set_style(style.progress_chars("=> "));
        }
        let delay = if io::stderr().is_terminal() { BAR_DELAY } else { LINE_INTERVAL };
        Self { bar, due: Mutex::new((settings.verbose >= 0).then(|| Instant::now() + delay)) }
    }
}

impl rocsys_core::Progress for Progress {
    fn begin(&self, task: &str, total: u64) {
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(0);
        });
        self.bar.set_message(task.to_owned());
        self.advance(0);
    }

    fn advance(&self, units: u64) {
        self.bar.inc(units);
        let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        if due.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        if io::stderr().is_terminal() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        } else {
            let percent = 100 * u128::from(self.bar.position())
                / u128::from(self.bar.length().unwrap_or(1).max(1));
            warn(format_args!("{}: {percent}%", self.bar.message()));
            *due = Some(Instant::now() + LINE_INTERVAL);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
