//! `rocsys annotate`

use std::path::PathBuf;

use clap::Args;
use rocsys_report::{Part, RunProfile};
use rocsys_session::Session;

use crate::view::{self, Table};
use crate::{Error, terminal};

#[derive(Args)]
pub struct Arguments {
    /// A run's directory, a directory above it (for its latest run), or a recording
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// The name of a hot function, or a part of it [default: the hottest]
    function: Option<String>,
    /// Show the cold parts of a long function too
    #[arg(short, long)]
    all: bool,
    /// Show only the source lines
    #[arg(short, long)]
    lines: bool,
    /// How to print it. CSV and JSON have all instructions, or with --lines all lines
    #[arg(long, ignore_case = true, default_value = "text")]
    format: Table,
}

pub fn run(arguments: &Arguments, session: &Session) -> Result<(), Error> {
    let (paths, settings) = session.find_run(&arguments.path)?;
    let run_profile = RunProfile::read(&paths, &Part::WHOLE, &settings)?;
    run_profile.notes.iter().for_each(terminal::warn);
    let (function, others) = run_profile.annotation(arguments.function.as_deref())?;
    if !others.is_empty() {
        terminal::warn(format!(
            "this is the hottest match; the name also fits {}",
            others.join(", ")
        ));
    }
    let is_text = arguments.format == Table::Text;
    let shows_all = arguments.all || !is_text;
    let lines = function.lines(shows_all).filter(|_| is_text || arguments.lines);
    if arguments.lines && lines.is_none() {
        return Err(rocsys_report::Error::NoLines.into());
    }
    if is_text {
        terminal::deliver(format!("{}\n", function.title()).as_bytes(), None)?;
    }
    for sheet in lines
        .into_iter()
        .chain((!arguments.lines).then(|| function.instructions(shows_all, is_text)))
    {
        terminal::deliver(if is_text { b"\n" } else { b"" }, None)?;
        view::print_sheet(&sheet, arguments.format, &settings)?;
    }
    Ok(())
}
