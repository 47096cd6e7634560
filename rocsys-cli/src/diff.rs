//! `rocsys diff`

use std::path::PathBuf;

use clap::Args;
use rocsys_config::Settings;
use rocsys_report::{Comparison, Rows};
use rocsys_session::Session;

use crate::view::{self, Selection, Table};
use crate::{Error, terminal};

#[derive(Args)]
pub struct Arguments {
    /// The runs before and those after. Each is a recording, a run's directory, or a directory of runs
    #[arg(required = true, value_name = "BEFORE AFTER")]
    before: Vec<PathBuf>,
    /// For more than two paths, those after
    #[arg(last = true, value_name = "AFTER")]
    after: Vec<PathBuf>,
    /// End with status 3 if the elapsed time, or a function that matters, has grown by more than this and than noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Write the table with differential flame graphs to this HTML file, or one graph to an SVG file
    #[arg(short, long, value_name = "FILE", value_parser = picture)]
    output: Option<PathBuf>,
    /// How to print the table
    #[arg(long, ignore_case = true, default_value = "text", help_heading = view::HEADING)]
    format: Table,
    #[command(flatten)]
    selection: Selection,
}

fn picture(name: &str) -> Result<PathBuf, &'static str> {
    let is_known = [".html", ".htm", ".svg"].iter().any(|it| name.to_lowercase().ends_with(it));
    is_known
        .then(|| name.into())
        .ok_or("end the name with .html or .svg; --format gives CSV and JSON")
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .trim_end_matches('%')
        .parse()
        .ok()
        .filter(|it| (0.0..f64::INFINITY).contains(it))
        .ok_or("give a percentage, such as 5")
}

pub fn run(arguments: &Arguments, session: &Session) -> Result<(), Error> {
    let paths = match (&arguments.before[..], &arguments.after[..]) {
        (both @ [_, _], []) => [&both[..1], &both[1..]],
        (_, []) => return Err(Error::NotTwoSides),
        (before, after) => [before, after],
    };
    let (settings, selection) = (session.settings(&Settings::default())?, &arguments.selection);
    let [before, after] = paths.map(|paths| {
        session.read_runs(paths, &selection.part(None), &selection.settings(&settings))
    });
    let comparison =
        Comparison::new(before?, after?, selection.component.as_deref(), arguments.fail_above)?;
    comparison.notes().for_each(terminal::warn);
    let limit = selection.limit(arguments.format);
    let has_noise = arguments.format != Table::Text || limit == usize::MAX;
    let rows = Rows { limit, filter: selection.filter.as_ref(), has_noise };
    view::print_sheet(&comparison.sheet(rows), arguments.format, &settings)?;
    if let Some(path) = &arguments.output {
        terminal::announce(&comparison.write_picture(path.clone())?);
    }
    let regressions = arguments
        .fail_above
        .map_or(Vec::new(), |percent| comparison.regressions(percent, selection.filter.as_ref()));
    regressions.iter().for_each(terminal::warn);
    match (arguments.fail_above, comparison.blind_spot(selection.filter.as_ref())) {
        (Some(percent), _) if !regressions.is_empty() => Err(Error::Regression(percent)),
        (Some(_), Some(cause)) => Err(Error::Undecided(cause)),
        _ => Ok(()),
    }
}
