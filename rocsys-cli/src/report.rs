//! `rocsys report`

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use rocsys_core::Settings;
use rocsys_core::settings::OutputNames;
use rocsys_record::Instrumentation;
use rocsys_record::listing::Reports;
use rocsys_report::{Profiles, Recording, Report, Window};

use crate::job::merge::Order;
use crate::recordings::{self, settings_for};
use crate::settings::SettingFlags;
use crate::terminal::{self, Progress};
use crate::{Error, causal, exports, view};

#[derive(Args)]
pub struct Arguments {
    /// A run's directory, a directory above it (for its latest run), or a recording
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Where to write [default: beside the recording]
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["view", "callers", "sort", "format", "selection"])]
    output: Option<PathBuf>,
    /// Start at this many seconds. Without a table, only a timeline is written, with every call
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    from: Option<u64>,
    /// End at this many seconds, likewise
    #[arg(long, value_name = "SECONDS", value_parser = nanoseconds)]
    to: Option<u64>,
    #[command(flatten)]
    table: view::Arguments,
}

fn nanoseconds(seconds: &str) -> Result<u64, &'static str> {
    let duration =
        seconds.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .and_then(|duration| duration.as_nanos().try_into().ok())
        .ok_or("it must be a time in seconds, such as 1.5")
}

/// Where the outputs of this recording go.
fn names_of(
    recording: &Recording,
    path: &Path,
    arguments: &Arguments,
    settings: &Settings,
) -> OutputNames {
    let (process, directory) =
        (recording.process(), arguments.output.as_deref().or(path.parent()).unwrap_or(path));
    let names =
        OutputNames::within(directory.to_owned(), settings, &recordings::launch_of(process));
    if process.job.is_some() { names.of_rank(process.rank, process.pid) } else { names }
}

/// Returns whether all could be written.
fn export(path: &PathBuf, arguments: &Arguments, flags: &SettingFlags) -> Result<bool, Error> {
    let recording = Recording::open(path)?;
    let settings =
        flags.without_files().apply_quietly_over(recordings::inherited_settings(&recording))?;
    Ok(exports::write(path, &settings, &names_of(&recording, path, arguments, &settings)))
}

/// The same.
fn report(
    path: &PathBuf,
    arguments: &Arguments,
    window: Option<Window>,
    flags: &SettingFlags,
) -> Result<bool, Error> {
    let recording = Recording::open(path)?;
    let settings = settings_for(&recording, flags)?;
    let (names, progress) =
        (names_of(&recording, path, arguments, &settings), Progress::new(&settings));
    let Some(window) = window else {
        let summary = Report::new(recording, &settings, &names).finish(&[], &progress);
        drop(progress);
        terminal::show_summary(&summary, &settings);
        return Ok(exports::write(path, &settings, &names) && summary.errors.is_empty());
    };
    let summary =
        Report::write_window(recording, window, names.timeline("-window"), &settings, &progress);
    drop(progress);
    summary
        .files
        .iter()
        .filter(|_| settings.verbose >= 0)
        .for_each(|path| terminal::announce(path));
    terminal::show_troubles(&summary);
    Ok(summary.errors.is_empty())
}

/// Writes the lists of the functions of a run, from the files that it loaded.
fn list_functions(path: &Path, arguments: &Arguments, flags: &SettingFlags) -> Result<(), Error> {
    let recording = Recording::open(path)?;
    let settings =
        flags.without_files().apply_quietly_over(recordings::inherited_settings(&recording))?;
    if !settings.function_lists {
        return Ok(());
    }
    let (names, modules) = (names_of(&recording, path, arguments, &settings), recording.modules());
    let instrumentation = Instrumentation::recall(&modules, &settings);
    for (path, reason) in instrumentation.obstacles() {
        terminal::warn(format_args!("the lists lack {}, as {reason}", path.display()));
    }
    let lists = Reports::create(instrumentation, names.directory(), &[], false)?;
    terminal::announce(&lists.finish(&Progress::new(&settings))?);
    Ok(())
}

/// For a directory with several runs, that is the latest.
fn show(arguments: &Arguments, window: Option<Window>, flags: &SettingFlags) -> Result<(), Error> {
    let mut paths = recordings::find(&arguments.path)?;
    if paths.len() > 1 {
        paths = recordings::runs(&arguments.path)?
            .into_iter()
            .rfind(|run| paths.contains(&run[0]))
            .unwrap_or(paths);
    }
    rocsys_record::start_workers();
    arguments.table.show(&paths, window, &settings_for(&Recording::open(&paths[0])?, flags)?)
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
    if arguments.table.are_given() {
        return show(arguments, window, flags);
    }
    let results = recordings::causal_results(&arguments.path);
    for path in &results {
        let runs = rocsys_causal::read_runs(path).map_err(rocsys_record::Error::from)?;
        causal::experiment::present(
            &runs,
            path,
            path.parent().map(|it| it.with_file_name("report.html")),
            &[],
            true,
        )?;
    }
    let mut paths = match recordings::find(&arguments.path) {
        Err(Error::NoRecording(_)) if !results.is_empty() => return Ok(()),
        found => found?.into_iter().filter(|path| !results.contains(path)).collect::<Vec<_>>(),
    };
    rocsys_record::start_workers();
    if let Some(first) = paths.first().filter(|it| Recording::open(it).is_ok()) {
        list_functions(first, arguments, flags)?;
    }
    let mut is_complete = true;
    if let members @ [_, ..] = &recordings::latest_job(&paths)[..]
        && !arguments.path.is_file()
    {
        let order =
            Order { output: arguments.output.as_deref(), profiles: Profiles::All, window, flags };
        is_complete = order.fulfil(members.into())?.errors.is_empty();
        for member in members.iter().filter(|_| window.is_none()) {
            is_complete &= export(&member.path, arguments, flags)?;
        }
        paths.retain(|path| !recordings::is_of_job(path));
    }
    for path in &paths {
        match report(path, arguments, window, flags) {
            Ok(is_written) => is_complete &= is_written,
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
