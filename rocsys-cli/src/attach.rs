//! `rocsys attach`

use std::fs::File;
use std::io::{self};
use std::os::fd::AsFd;
use std::time::Duration;

use clap::Args;
use rocsys_config::Settings;
use rocsys_session::{Outcome, Session};

use crate::instrument::choice;
use crate::{Error, words};

#[derive(Args)]
pub struct Arguments {
    /// The processes
    #[arg(short, long, required = true, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Detach after this time [default: at Enter or Ctrl-C]
    #[arg(short, long, visible_alias = "duration", value_name = "SECONDS", value_parser = words::seconds)]
    detach_after: Option<Duration>,
    /// The directory for the outputs, and the start of their names
    #[arg(short, long, num_args = 1..=2, value_names = ["DIR", "PREFIX"])]
    output: Vec<String>,
    /// As --output-format
    #[arg(short = 'F', long, num_args = 1.., value_name = "FORMAT")]
    format: Vec<String>,

    #[command(flatten)]
    choice: choice::Arguments,
}

pub fn run(arguments: Arguments, session: Session) -> Result<Outcome, Error> {
    let paths = ["output_path", "output_prefix"].into_iter().zip(arguments.output);
    let format =
        (!arguments.format.is_empty()).then(|| ("output_format", arguments.format.join(",")));
    let session = session
        .with_settings(paths.chain(format).chain(arguments.choice.implied_settings()).collect());
    let settings = session.settings(&Settings::default())?;
    // It is a copy, since the collector closes the pipes that it has inherited.
    let input =
        io::stdin().as_fd().try_clone_to_owned().ok().filter(|_| arguments.detach_after.is_none());
    let selection = arguments.choice.selection(&session, &settings)?;
    Ok(session.attach(
        &arguments.pid,
        arguments.detach_after,
        input.map(File::from),
        selection,
        &settings,
    )?)
}
