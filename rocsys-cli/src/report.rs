//! `rocsys report`

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use rocsys_report::Window;
use rocsys_session::Session;

use crate::{Error, terminal, view};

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

pub fn run(arguments: &Arguments, session: &Session) -> Result<(), Error> {
    let window = (arguments.from.or(arguments.to)).map(|_| Window {
        from_ns: arguments.from.unwrap_or(0),
        to_ns: arguments.to.unwrap_or(u64::MAX),
    });
    if window.is_some_and(|window| window.from_ns > window.to_ns) {
        return Err(Error::BackwardWindow);
    }
    const OF_THE_RUN: [&str; 9] = [
        "trace_delay",
        "trace_duration",
        "trace_periods",
        "enable_categories",
        "disable_categories",
        "papi_events",
        "metrics",
        "rocm_events",
        "init_enabled",
    ];
    for name in session.flags().iter().map(|it| it.0).filter(|name| OF_THE_RUN.contains(name)) {
        let remedy = match name {
            "metrics" => {
                "cannot add counts to a recording; --metric works out a formula of those that it has"
            }
            _ => "takes no calls out of a recording; --from and --to give a window",
        };
        terminal::warn(format_args!(
            "{} chooses what a run records, and {remedy}",
            name.to_uppercase()
        ));
    }
    if !arguments.table.are_given() {
        return Ok(session.report(&arguments.path, arguments.output.as_deref(), window)?);
    }
    let (paths, settings) = session.find_run(&arguments.path)?;
    arguments.table.show(&paths, window, &settings)
}
