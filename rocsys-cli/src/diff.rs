//! `rocsys diff`, and the same for `DIFF_OUTPUT`.

use std::path::{Path, PathBuf};

use clap::Args;
use rocsys_core::Settings;
use rocsys_core::settings::{Ids, OutputNames};
use rocsys_report::{Comparison, Part, Recording, Rows, Runs, Study};

use crate::settings::SettingFlags;
use crate::view::{self, Selection, Table};
use crate::{Error, recordings, terminal};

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

fn side(runs: &[Vec<PathBuf>], part: &Part, settings: &Settings) -> Result<Runs, Error> {
    let mut side = Runs::default();
    runs.iter()
        .try_for_each(|run| Study::read(run, part, settings).map(|study| side.add(study)))?;
    Ok(side)
}

pub fn run(arguments: &Arguments, flags: &SettingFlags) -> Result<(), Error> {
    let paths = match (&arguments.before[..], &arguments.after[..]) {
        (both @ [_, _], []) => [&both[..1], &both[1..]],
        (_, []) => return Err(Error::NotTwoSides),
        (before, after) => [before, after],
    };
    let (settings, selection) = (flags.apply(Settings::default())?, &arguments.selection);
    rocsys_record::start_workers();
    let [before, after] = paths.map(|paths| {
        let runs =
            paths.iter().map(|path| recordings::runs(path)).collect::<Result<Vec<_>, _>>()?;
        side(&runs.concat(), &selection.part(None), &selection.settings(&settings))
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

/// Compares a recording with that of its rank in the latest earlier run at `INPUT_PATH`.
pub fn write_profiles(
    path: &Path,
    settings: &Settings,
    names: &OutputNames,
) -> Result<Vec<Result<PathBuf, rocsys_report::Error>>, Error> {
    let recording = Recording::open(path)?;
    let (process, launch) = (recording.process(), recordings::launch_of(recording.process()));
    let place = launch.expand(
        if settings.input_path.is_empty() { &settings.output_path } else { &settings.input_path },
        settings,
    );
    let prefix = launch.expand(&settings.input_prefix, settings);
    let is_earlier = |path: &PathBuf| {
        let is_named =
            path.strip_prefix(&place).unwrap_or(path).to_string_lossy().contains(&prefix);
        is_named
            && Recording::open(path).is_ok_and(|it| {
                it.process().start_unix_ns < process.start_unix_ns
                    && it.process().rank == process.rank
            })
    };
    let earlier =
        recordings::runs(Path::new(&place))?.into_iter().rfind(|run| run.iter().any(is_earlier));
    let earlier = earlier.ok_or_else(|| Error::NoEarlierRun(place.clone().into()))?;
    let part = Part { ranks: Ids::Listed(vec![process.rank..=process.rank]), ..Part::WHOLE };
    let comparison = Comparison::new(
        side(&[earlier], &part, settings)?,
        side(&[vec![path.into()]], &part, settings)?,
        None,
        None,
    )?;
    Ok(comparison.write_profiles(settings, names))
}
