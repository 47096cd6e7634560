//! All that rocsys says. It goes to standard error, and a failure to write it is ignored.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rocsys_config::Settings;
use rocsys_report::Summary;
use rocsys_session::Frontend;
use rocsys_text::printable;

use crate::{Error, logger};

/// A build may have thousands of processes, each with its files.
const MAX_ANNOUNCED: usize = 100;
/// Shorter work shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(400);
/// Without a terminal, there is a line each time this has passed.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

static LOG_FILE: OnceLock<File> = OnceLock::new();

/// In one write, so that the lines of parallel ranks stay whole.
pub fn say(text: impl Display) {
    let text = text.to_string();
    let _ = io::stderr().write_all(text.as_bytes());
    let _ = LOG_FILE.get().map(|mut log| log.write_all(text.as_bytes()));
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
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
            Err(rocsys_session::Error::Unwritable("/dev/stdout".into(), error).into())
        }
        _ => Ok(()),
    }
}

/// Writes a file, and announces it with `kind` before its path.
pub fn save(text: &[u8], path: &Path, kind: &str) -> Result<(), Error> {
    match make_parent(path).and_then(|()| fs::write(path, text)) {
        Ok(()) => say(format_args!("Outputting {kind}'{}'\n", printable(&path.to_string_lossy()))),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => return Err(rocsys_session::Error::Unwritable(path.into(), error).into()),
    }
    Ok(())
}

pub fn warn(message: impl Display) {
    say(format_args!("rocsys: {}\n", printable(&message.to_string())));
}

/// Upstream's words, which scripts look for.
pub fn announce(path: &Path) {
    say(format_args!("Outputting '{}'\n", printable(&path.to_string_lossy())));
}

fn announce_files(summary: &Summary, settings: &Settings) {
    let (own, of_ranks) = (&summary.files, summary.files_of_ranks());
    if let Some(directory) = summary.directory().filter(|_| settings.prints_only_verdict()) {
        let path = directory.to_string_lossy();
        let quoted = shlex::try_quote(&path).unwrap_or_default();
        let page = own.iter().find(|it| it.extension().is_some_and(|it| it == "html"));
        let page = page.and_then(|it| {
            Some(format!("; open {} there in a browser", it.file_name()?.display()))
        });
        say(format_args!(
            "Outputs   {}{}\nMore      rocsys report {}\n",
            printable(&path),
            printable(&page.unwrap_or_default()),
            printable(&quoted)
        ));
        return own
            .iter()
            .filter(|it| !it.starts_with(directory))
            .take(1)
            .for_each(|it| announce(it));
    }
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

/// Shows the user of the command what a session does.
pub struct Terminal;

impl Frontend for Terminal {
    fn configure(&self, settings: &Settings, log_file: Option<&Path>) -> io::Result<()> {
        logger::start(settings, |line| say(line));
        let Some(path) = log_file else { return Ok(()) };
        make_parent(path)?;
        File::options().create(true).append(true).open(path).map(|file| _ = LOG_FILE.set(file))
    }

    fn warn(&self, message: &str) {
        warn(message);
    }

    fn print(&self, text: &str) {
        say(text);
    }

    fn deliver(&self, text: &[u8]) {
        deliver(text, None).unwrap_or_else(warn);
    }

    fn output(&self, path: &Path) {
        announce(path);
    }

    /// Errors and losses are shown even when the rest is not wanted.
    fn summary(&self, summary: &Summary, settings: &Settings) {
        let is_quiet = settings.diagnostics.verbosity < 0;
        if settings.prints_only_verdict() && !is_quiet {
            say(format_args!("\n{}", summary.verdict()));
        } else if settings.output.print_summary && !is_quiet {
            say(format_args!("\n{summary}\n"));
        } else if let Some(losses) = summary.losses() {
            warn(format_args!("lost: {losses}"));
        }
        if !is_quiet {
            if !settings.output.print_summary {
                say(summary.essentials());
            }
            announce_files(summary, settings);
        }
        // All ranks of a job may have the same one.
        let mut told = std::collections::HashSet::new();
        summary.errors.iter().filter(|error| told.insert(error.to_string())).for_each(warn);
    }

    fn progress(&self, settings: &Settings) -> Box<dyn rocsys_profile::Progress> {
        Box::new(Progress::new(settings))
    }
}

/// Shows the progress of long work. It clears its line when it is dropped.
struct Progress {
    bar: ProgressBar,
    /// When to show the bar or the next line, or `None` for never.
    due: Mutex<Option<Instant>>,
}

impl Progress {
    fn new(settings: &Settings) -> Self {
        let bar = ProgressBar::hidden();
        if let Ok(style) = ProgressStyle::with_template("rocsys: {msg} [{bar:30}] {percent}%") {
            bar.set_style(style.progress_chars("=> "));
        }
        let delay = if io::stderr().is_terminal() { BAR_DELAY } else { LINE_INTERVAL };
        Self {
            bar,
            due: Mutex::new((settings.diagnostics.verbosity >= 0).then(|| Instant::now() + delay)),
        }
    }
}

impl rocsys_profile::Progress for Progress {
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
