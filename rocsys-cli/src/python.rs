//! `rocsys python`

use std::ffi::OsString;
use std::path::{self, PathBuf};

use clap::builder::BoolishValueParser;
use clap::{Args, Command, FromArgMatches};
use rocsys_session::{Outcome, Session};

use crate::instrument::choice;
use crate::{Error, words};

const FILTERS: &str = "Filters (patterns are Python's regular expressions, unanchored)";

#[derive(Args)]
pub struct Arguments {
    /// The directory for the outputs
    #[arg(short, long, value_name = "DIR")]
    output: Option<String>,
    /// Record only inside `@profile` and `with profile`
    #[arg(short, long)]
    builtin: bool,
    /// What labels have beside the function's name
    #[arg(long, num_args = 0.., value_delimiter = ',', value_name = "PART", ignore_case = true,
          value_parser = ["args", "class", "file", "line"])]
    label: Vec<String>,
    /// With `file`, its whole path
    #[arg(short = 'F', long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF",
          value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    full_filepath: Option<bool>,
    /// Trace the calls of built-in functions too
    #[arg(long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF",
          value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    trace_c: Option<bool>,
    /// Put the details of each frame on the timeline
    #[arg(short, long, num_args = 0..=1, default_missing_value = "on", value_name = "ON|OFF",
          value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    annotate_trace: Option<bool>,
    /// Trace every native function of extension modules too
    #[arg(long)]
    instrument: bool,
    /// Run this script first
    #[arg(short, long, value_name = "FILE")]
    setup: Option<PathBuf>,
    /// Take defaults for settings from this file
    #[arg(short, long, value_name = "FILE")]
    config: Vec<PathBuf>,

    /// Trace only these functions
    #[arg(short = 'R', long, num_args = 1.., value_name = "REGEX", help_heading = FILTERS)]
    function_restrict: Vec<String>,
    /// Trace these, whatever is excluded
    #[arg(short = 'I', long, num_args = 1.., value_name = "REGEX", help_heading = FILTERS)]
    function_include: Vec<String>,
    /// Leave these out, with their callees
    #[arg(short = 'E', long, num_args = 1.., value_name = "REGEX", help_heading = FILTERS)]
    function_exclude: Vec<String>,
    /// Trace only the functions in these files (also -MR)
    #[arg(long, num_args = 1.., value_name = "REGEX", help_heading = FILTERS)]
    module_restrict: Vec<String>,
    /// Trace these files, whatever is excluded (also -MI)
    #[arg(long, num_args = 1.., value_name = "REGEX", help_heading = FILTERS)]
    module_include: Vec<String>,
    /// Leave these files out (also -ME)
    #[arg(long, num_args = 1.., value_name = "REGEX", help_heading = FILTERS)]
    module_exclude: Vec<String>,

    #[command(flatten)]
    sampling: crate::sampling::Arguments,

    /// The script or `-m MODULE`, and its arguments
    #[arg(last = true, required = true)]
    script: Vec<OsString>,
}

impl Arguments {
    fn implied_settings(&self) -> Vec<(&'static str, String)> {
        let switches = [
            ("use_python", Some(true)),
            ("python_builtin", self.builtin.then_some(true)),
            ("python_full_filepath", self.full_filepath),
            ("python_trace_c", self.trace_c),
            ("python_annotate_trace", self.annotate_trace),
        ];
        let setup = self.setup.iter().flat_map(path::absolute).map(|it| it.display().to_string());
        let lists = [
            ("output_path", &Vec::from_iter(self.output.clone())),
            ("python_setup", &Vec::from_iter(setup)),
            ("python_label", &self.label),
            ("python_function_restrict", &self.function_restrict),
            ("python_function_include", &self.function_include),
            ("python_function_exclude", &self.function_exclude),
            ("python_module_restrict", &self.module_restrict),
            ("python_module_include", &self.module_include),
            ("python_module_exclude", &self.module_exclude),
        ];
        let switches =
            switches.into_iter().filter_map(|(name, is_on)| Some((name, is_on?.to_string())));
        let lists = lists
            .into_iter()
            .filter(|it| !it.1.is_empty())
            .map(|(name, words)| (name, words.join("\n")));
        switches.chain(lists).chain(self.sampling.implied_settings()).collect()
    }
}

pub fn run(arguments: Arguments, session: Session) -> Result<Outcome, Error> {
    let session = session.with_settings(arguments.implied_settings());
    let mut files = arguments.config;
    if !files.is_empty() && !session.is_relaunched() {
        let earlier = session.peek_settings(&Default::default())?.config.files;
        files.splice(..0, (!earlier.is_empty()).then(|| earlier.into()));
    }
    let session = session.with_settings(Vec::from_iter(words::config_files(&files)));
    let (program, settings) = session.find_python(arguments.script)?;
    let defaults =
        choice::Arguments::augment_args(Command::new("instrument")).get_matches_from([""]);
    let native =
        choice::Arguments::from_arg_matches(&defaults).ok().filter(|_| arguments.instrument);
    let native = native.map(|it| it.selection(&session, &settings)).transpose()?;
    Ok(session.record_python(program, native.as_ref(), settings)?)
}
