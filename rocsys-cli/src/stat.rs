//! `rocsys stat`

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use rocsys_config::Settings;
use rocsys_session::{Outcome, Session};

use crate::{Error, words};

/// Unless something else is asked for.
const DEFAULT_GROUPS: &str = "CLOCK FLOPS_DP TMA";
const DEFAULT_EVENTS: &str = "task-clock page-faults";

#[derive(Args)]
pub struct Arguments {
    /// The directory for the summary and the recording
    #[arg(short, long, value_name = "DIR")]
    output: Option<String>,
    /// Take defaults for settings from these files
    #[arg(short, long, num_args = 1.., value_name = "FILE")]
    config: Vec<PathBuf>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments, session: Session) -> Result<Outcome, Error> {
    let off = ["trace", "profile", "html_output", "use_sampling", "use_process_sampling"];
    let implied = (off.into_iter().map(|name| (name, "off".into())))
        .chain([("use_stat", "on".into())])
        .chain(arguments.output.map(|path| ("output_path", path)))
        .chain(words::config_files(&arguments.config));
    let session = session.with_settings(implied.collect());
    let given = session.peek_settings(&Settings::default())?;
    let groups = (!given.asks_for_counters()).then(|| ("metrics", DEFAULT_GROUPS.into()));
    let events = given.counters.events.0.is_empty().then(|| ("papi_events", DEFAULT_EVENTS.into()));
    let session = session.with_settings(groups.into_iter().chain(events).collect());
    Ok(session.record_command(arguments.command)?)
}
