//! `rocsys roofline`

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use rocsys_config::Settings;
use rocsys_session::{Outcome, Session, find_program};

use crate::{Error, words};

/// A loop's rate is only as good as its samples, so there are more than usual.
const SAMPLES_PER_SECOND: &str = "500";
/// The metric that the traffic of memory comes from, where the processor counts it.
const OF_MEMORY: &str = "mem_load_bytes";

#[derive(Args)]
pub struct Arguments {
    /// The directory for the outputs
    #[arg(short, long, value_name = "DIR")]
    output: Option<String>,
    /// Take defaults for settings from these files
    #[arg(short, long, num_args = 1.., value_name = "FILE")]
    config: Vec<PathBuf>,
    /// The program and its arguments. It runs twice
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn counts_memory(settings: &Settings) -> bool {
    let metrics = rocsys_hw::metric_catalogue(settings).map_or(Vec::new(), |it| it.1);
    metrics.iter().any(|it| it.name == OF_MEMORY && it.availability.is_ok())
}

pub fn run(arguments: Arguments, session: Session) -> Result<Outcome, Error> {
    let implied = arguments.output.map(|path| ("output_path", path)).into_iter();
    let mut session =
        session.with_settings(implied.chain(words::config_files(&arguments.config)).collect());
    let given = session.peek_settings(&Settings::default())?;
    if !given.selection.roofline_counts.is_empty() {
        let rate = (!given.given().contains_key("sampling_freq"))
            .then(|| ("sampling_freq", SAMPLES_PER_SECOND.into()));
        let memory = (!given.asks_for_counters() && counts_memory(&given))
            .then(|| ("metric", format!("memory_bytes [bytes] = {OF_MEMORY}")));
        session = session.with_settings(rate.into_iter().chain(memory).collect());
    }
    let mut program = find_program(arguments.command)?;
    let settings = session.settings_for_program(&mut program, &[])?;
    Ok(session.roofline(program, settings)?)
}
