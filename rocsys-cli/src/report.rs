//! `rocsys report`

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use clap::Args;
use rocsys_core::settings::{Launch, OutputNames};
use rocsys_report::{Profiles, Recording, Report, Summary, Window};

use crate::arguments::SettingFlags;
use crate::job::merge::Order;
use crate::recordings::{self, settings_for};
use crate::terminal::{self, Progress};
use crate::{Error, causal};

#[derive(Args)]
pub struct Arguments {
    /// A run's directory, a directory above it (for its latest run), or a recording
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Where to write [default: beside the recording]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Write only a timeline, with every call from this many seconds after the start
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    from: Option<u64>,
    /// Write only a timeline, with every call up to this many seconds after the start
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    to: Option<u64>,
}

fn nanoseconds(seconds: &str) -> Result<u64, &'static str> {
    let duration =
        seconds.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .and_then(|duration| duration.as_nanos().try_into().ok())
        .ok_or("it must be a time in seconds, such as 1.5")
}

fn report(
    path: &Path,
    arguments: &Arguments,
    window: Option<Window>,
    flags: &SettingFlags,
) -> Result<Summary, Error> {
    let recording = Recording::open(path)?;
    let settings = settings_for(&recording, flags)?;
    let process = recording.process();
    let time = UNIX_EPOCH + Duration::from_nanos(process.start_unix_ns);
    let launch = Launch { name: &process.name, pid: process.pid, rank: process.rank, time };
    let directory = arguments.output.as_deref().or(path.parent()).unwrap_or(path);
    let names = OutputNames::within(directory.to_owned(), &settings, &launch);
    let names =
        if process.job.is_some() { names.of_rank(process.rank, process.pid) } else { names };

    let progress = Progress::new(&settings);
    let summary = match window {
        Some(window) => {
            Report::write_window(recording, window, names.timeline("-window"), &settings, &progress)
        }
        None => Report::new(recording, &settings, &names).finish(&[], &progress),
    };
    drop(progress);
    terminal::show_summary(&summary, &settings);
    Ok(summary)
}

pub fn run(arguments: &Arguments, flags: &SettingFlags) -> Result<(), Error> {
    let window = (arguments.from.or(arguments.to)).map(|_| Window {
        from_ns: arguments.from.unwrap_or(0),
        to_ns: arguments.to.unwrap_or(u64::MAX),
    });
    if window.is_some_and(|window| window.from_ns > window.to_ns) {
        return Err(Error::BackwardWindow);
    }
    const OF_THE_RUN: [&str; 8] = [
        "trace_delay",
        "trace_duration",
        "trace_periods",
        "enable_categories",
        "disable_categories",
        "papi_events",
        "rocm_events",
        "init_enabled",
    ];
    for name in flags.names().filter(|name| OF_THE_RUN.contains(name)) {
        terminal::warn(format_args!(
            "{} chooses what a run records, and takes no calls out of a recording; --from and --to give a window",
            name.to_uppercase()
        ));
    }
    let results = recordings::causal_results(&arguments.path);
    for path in &results {
        let runs = rocsys_causal::read_runs(path).map_err(rocsys_record::Error::from)?;
        causal::experiment::present(&runs, path, true)?;
    }
    let mut paths = match recordings::find(&arguments.path) {
        Err(Error::NoRecording(_)) if !results.is_empty() => return Ok(()),
        found => found?.into_iter().filter(|path| !results.contains(path)).collect::<Vec<_>>(),
    };
    rocsys_record::start_workers();
    let mut is_complete = true;
    if let members @ [_, ..] = &recordings::latest_job(&paths)[..]
        && !arguments.path.is_file()
    {
        let order =
            Order { output: arguments.output.as_deref(), profiles: Profiles::All, window, flags };
        is_complete = order.fulfil(members.into())?.errors.is_empty();
        paths.retain(|path| !recordings::is_of_job(path));
    }
    for path in &paths {
        match report(path, arguments, window, flags) {
            Ok(summary) => is_complete &= summary.errors.is_empty(),
            // One bad recording does not keep the others from being read.
            Err(error @ Error::Report(_)) if paths.len() > 1 => {
                terminal::warn(error);
                is_complete = false;
            }
            Err(error) => return Err(error),
        }
    }
    if is_complete { Ok(()) } else { Err(Error::Incomplete) }
}
