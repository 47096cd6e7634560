//! `rocsys scale`

use std::path::PathBuf;

use clap::Args;
use rocsys_config::Settings;
use rocsys_report::Scaling;
use rocsys_session::Session;

use crate::view::{self, Table};
use crate::{Error, terminal};

#[derive(Args)]
pub struct Arguments {
    /// Runs on different numbers of ranks or threads. Each is a run's directory, or a directory of runs
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// The work grows with the cores
    #[arg(long)]
    weak: bool,
    /// Write the tables with a plot to this HTML file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the times of the functions to this file of JSON Lines, for Extra-P
    #[arg(long, value_name = "FILE")]
    extra_p: Option<PathBuf>,
    /// How to print the tables
    #[arg(long, ignore_case = true, default_value = "text")]
    format: Table,
    /// The most functions in a text, or 0 for all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    limit: usize,
}

pub fn run(arguments: Arguments, session: &Session) -> Result<(), Error> {
    let settings = session.settings(&Settings::default())?;
    let scaling = session.read_sizes(&arguments.paths, Scaling::new(arguments.weak), &settings)?;
    scaling.notes().for_each(terminal::warn);
    view::print_sheet(&scaling.sizes()?, arguments.format, &settings)?;
    if arguments.format == Table::Text {
        let limit = if arguments.limit == 0 { usize::MAX } else { arguments.limit };
        terminal::deliver(b"\n", None)?;
        view::print_sheet(&scaling.losses(limit)?, Table::Text, &settings)?;
    }
    if let Some(path) = arguments.output {
        terminal::announce(&scaling.write_page(path)?);
    }
    if let Some(path) = arguments.extra_p {
        terminal::announce(&scaling.write_extra_p(path)?);
    }
    Ok(())
}
