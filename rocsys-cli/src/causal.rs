//! `rocsys causal`

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use regex::Regex;
use rocsys_config::{Settings, Values};
use rocsys_session::{CausalSeries, Outcome, Session, settings_for_command};

use crate::{Error, words};

const SCOPE: &str =
    "Scope (regular expressions, with ; between them; each word gets runs of its own)";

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
            .chain(words::config_files(&self.config))
            .collect()
    }

    /// A whole run can try only one.
    fn speedups(&self, settings: &Settings) -> Result<Vec<String>, Error> {
        let mut each = settings.clone();
        if !self.speedups.is_empty() {
            each.set("causal_fixed_speedup", &self.speedups.join(","))?;
        }
        let values = each.causal.fixed_speedup.0.iter().map(u8::to_string);
        Ok(if settings.causal.end_to_end { values.collect() } else { self.speedups.clone() })
    }
}

pub fn run(arguments: Arguments, session: Session) -> Result<Outcome, Error> {
    let shared = ["ROCSYS_TIME_OUTPUT", "ROCSYS_USE_PID"].map(|name| (name.into(), "off".into()));
    let shared = if arguments.no_defaults { &[][..] } else { &shared };
    let session = session.with_settings(arguments.implied_settings());
    let settings =
        session.settings_over(&settings_for_command(&arguments.command), shared)?.settings;
    let speedups = arguments.speedups(&settings)?;
    let default_directory = || format!("{}-causal-config", settings.defaults.command()).into();
    let series = CausalSeries {
        command: &arguments.command,
        variants: vec![
            ("causal_binary_scope", arguments.binary_scope),
            ("causal_source_scope", arguments.source_scope),
            ("causal_function_scope", arguments.function_scope),
            ("causal_binary_exclude", arguments.binary_exclude),
            ("causal_source_exclude", arguments.source_exclude),
            ("causal_function_exclude", arguments.function_exclude),
            ("causal_fixed_speedup", speedups),
        ],
        iterations: arguments.iterations,
        launcher: arguments.launcher.as_ref(),
        config_directory: arguments.generate_configs.map(|it| it.unwrap_or_else(default_directory)),
    };
    Ok(session.run_causal_series(&series, &settings)?)
}
