//! `rocsys causal`: a series of runs, each of which is a `rocsys run --use-causal`.

pub mod experiment;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Args;
use regex::Regex;
use rocsys_core::Settings;
use rocsys_core::settings::TABLE;
use rocsys_record::{Program, Series};

use crate::job::launch::{flag, insert_before, last_flags};
use crate::settings::{self, SettingFlags, Values};
use crate::{Error, config_file, job, terminal};

const SCOPE: &str =
    "Scope (regular expressions, with ; between them; each word gets runs of its own)";
const MAX_RUNS: usize = 100_000;

#[derive(Args)]
pub struct Arguments {
    /// Count each call of these functions as progress, with no change to the source
    #[arg(short, long, num_args = 1.., value_name = "FUNCTION")]
    progress: Vec<String>,
    /// What to speed up: function or line [default: function]
    #[arg(short, long)]
    mode: Option<String>,
    /// Make each whole run one experiment, which needs no progress point
    #[arg(short, long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF")]
    end_to_end: Option<String>,
    /// Repeat all runs so often
    #[arg(short = 'n', long, default_value = "1", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    iterations: u32,
    /// The speedups to try, such as 0,10,20-50 or 0-40:10; each word gets runs of its own
    #[arg(short, long, num_args = 1.., value_name = "PERCENTAGES")]
    speedups: Vec<String>,
    /// What takes the samples: auto, perf or timer
    #[arg(short, long)]
    backend: Option<String>,
    /// The stem of the files in causal/ [default: experiments]
    #[arg(short, long, num_args = 1.., value_name = "NAME")]
    output_name: Vec<String>,
    /// Replace the results of earlier runs, and do not add to them
    #[arg(short, long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF")]
    reset: Option<String>,
    /// Begin no experiment before this time
    #[arg(short, long, value_name = "SECONDS")]
    wait: Option<String>,
    /// Then run experiments for this long
    #[arg(short, long, value_name = "SECONDS")]
    duration: Option<String>,
    /// Put rocsys in front of the first word of the command that matches, and not of its launcher
    #[arg(short, long, value_name = "REGEX")]
    launcher: Option<Regex>,
    /// Take defaults for settings from these files
    #[arg(short, long, num_args = 0.., value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Write the settings of each run to DIR/causal-N.cfg [default: rocsys-causal-config]
    #[arg(short, long, num_args = 0..=1, value_name = "DIR")]
    generate_configs: Option<Option<PathBuf>>,
    /// Leave TIME_OUTPUT and USE_PID on, so that no run adds to another's results
    #[arg(long, num_args = 0..=1, default_missing_value = "on", default_value = "off", value_name = "ON|OFF",
        action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    no_defaults: bool,
    /// The executables and libraries to speed up [default: %MAIN%]
    #[arg(short = 'B', long, num_args = 0.., value_name = "REGEX", help_heading = SCOPE)]
    binary_scope: Vec<String>,
    /// The source files, or file:line
    #[arg(short = 'S', long, num_args = 0.., value_name = "REGEX", help_heading = SCOPE)]
    source_scope: Vec<String>,
    /// The functions
    #[arg(short = 'F', long, num_args = 0.., value_name = "REGEX", help_heading = SCOPE)]
    function_scope: Vec<String>,
    /// [-BE] The executables and libraries to leave out
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SCOPE)]
    binary_exclude: Vec<String>,
    /// [-SE] The source files or lines to leave out
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SCOPE)]
    source_exclude: Vec<String>,
    /// [-FE] The functions to leave out
    #[arg(long, num_args = 0.., value_name = "REGEX", help_heading = SCOPE)]
    function_exclude: Vec<String>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Arguments {
    fn implied_settings(&self) -> Values {
        let joined = |words: &[String], glue| (!words.is_empty()).then(|| words.join(glue));
        let values = [
            ("use_causal", Some("on".into())),
            ("causal_progress", joined(&self.progress, ";")),
            ("causal_mode", self.mode.clone()),
            ("causal_end_to_end", self.end_to_end.clone()),
            ("causal_backend", self.backend.clone()),
            ("causal_file", joined(&self.output_name, "-")),
            ("causal_file_reset", self.reset.clone()),
            ("causal_delay", self.wait.clone()),
            ("causal_duration", self.duration.clone()),
        ];
        values
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .chain(settings::config_files(&self.config))
            .collect()
    }

    /// A whole run can try only one.
    fn speedups(&self, settings: &Settings) -> Result<Vec<String>, Error> {
        let mut each = settings.clone();
        if !self.speedups.is_empty() {
            each.set("causal_fixed_speedup", &self.speedups.join(","))?;
        }
        let values = each.causal_fixed_speedup.0.iter().map(u8::to_string);
        Ok(if settings.causal_end_to_end { values.collect() } else { self.speedups.clone() })
    }

    /// The settings of each run of one iteration.
    fn combinations(&self, settings: &Settings) -> Result<Vec<Settings>, Error> {
        let lists = [
            ("causal_binary_scope", &self.binary_scope),
            ("causal_source_scope", &self.source_scope),
            ("causal_function_scope", &self.function_scope),
            ("causal_binary_exclude", &self.binary_exclude),
            ("causal_source_exclude", &self.source_exclude),
            ("causal_function_exclude", &self.function_exclude),
            ("causal_fixed_speedup", &self.speedups(settings)?),
        ];
        if lists
            .iter()
            .map(|(_, words)| words.len().max(1))
            .fold(self.iterations as usize, usize::saturating_mul)
            > MAX_RUNS
        {
            return Err(Error::TooManyRuns(MAX_RUNS));
        }
        let mut all = vec![settings.clone()];
        for (name, words) in lists.into_iter().filter(|(_, words)| !words.is_empty()) {
            let with = |(mut settings, word): (Settings, &String)| {
                settings.set(name, word).map(|()| settings)
            };
            all = all
                .iter()
                .flat_map(|it| words.iter().map(|word| (it.clone(), word)))
                .map(with)
                .collect::<Result<_, _>>()?;
        }
        all.iter()
            .try_for_each(|it| rocsys_causal::Scope::new(it).map(drop))
            .map_err(rocsys_record::Error::from)?;
        Ok(all)
    }

    fn command(&self, settings: &Settings, has_sequel: bool) -> Result<Program, Error> {
        let own = [env::current_exe().unwrap_or("rocsys".into()).into(), "run".into()]
            .into_iter()
            .chain(settings.given().iter().map(|(name, value)| flag(name, value)))
            .chain(last_flags(settings))
            .chain(has_sequel.then(|| "--has-sequel".into()))
            .chain(["--".into()]);
        Ok(Program::find(insert_before(self.launcher.as_ref(), own.collect(), &self.command)?)?)
    }
}

fn generate_config(
    directory: Option<&Path>,
    number: usize,
    settings: &Settings,
) -> Result<(), Error> {
    let default = PathBuf::from(format!("{}-causal-config", settings.defaults.command()));
    let directory = directory.unwrap_or(&default);
    let path = directory.join(format!("causal-{number}.cfg"));
    let text = config_file::text(
        TABLE.iter().filter(|it| settings.given().contains_key(it.name)),
        settings,
        false,
    );
    let written = fs::create_dir_all(directory).and_then(|()| fs::write(&path, text));
    written.map_err(|error| Error::Unwritable(path, error))
}

/// Ends this process as the last run ended, or fails before one.
pub fn run(arguments: &Arguments, flags: SettingFlags) -> Result<(), Error> {
    let shared = ["ROCSYS_TIME_OUTPUT", "ROCSYS_USE_PID"].map(|name| (name.into(), "off".into()));
    let shared = if arguments.no_defaults { &[][..] } else { &shared };
    let (settings, _) =
        flags.over(arguments.implied_settings()).apply_with_exports(&arguments.command, shared)?;
    job::launch::find_program(arguments.command.clone())?;
    let combinations = arguments.combinations(&settings)?;
    let (count, series) = (combinations.len() * arguments.iterations as usize, Series::begin()?);
    for (number, mut settings) in combinations.into_iter().cycle().take(count).enumerate() {
        if number > 0 && settings.causal_file_reset {
            settings.set("causal_file_reset", "off")?;
        }
        arguments
            .generate_configs
            .iter()
            .try_for_each(|directory| generate_config(directory.as_deref(), number, &settings))?;
        if count > 1 && settings.verbose >= 0 {
            terminal::warn(format_args!("run {} of {count}", number + 1));
        }
        let status = series.run(&arguments.command(&settings, number + 1 < count)?)?;
        if !status.success() {
            if number + 1 < count {
                terminal::warn(format_args!(
                    "the series ends at run {} of {count} ({status}); finished experiments are kept",
                    number + 1
                ));
            }
            drop(series);
            rocsys_record::exit_like(status)
        }
    }
    Ok(())
}
