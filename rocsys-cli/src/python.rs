//! `rocsys python`

use std::env;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use clap::builder::BoolishValueParser;
use clap::{Args, Command, FromArgMatches};
use rocsys_record::Held;

use crate::instrument::{self, choice};
use crate::settings::{self, SettingFlags};
use crate::{Error, job, run};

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

/// The name of the script or module, after any flags of Python's own. Refuses what cannot be traced.
fn title(words: &[OsString]) -> Result<Option<PathBuf>, Error> {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let Some(letters) = text.strip_prefix('-') else {
            let script = Path::new(word);
            script.metadata().map_err(|error| Error::NoScript(script.into(), error))?;
            return Ok(script.file_stem().map(PathBuf::from));
        };
        let (switches, rest) =
            letters.split_at(letters.find(['c', 'm', 'W', 'X', '-']).unwrap_or(letters.len()));
        if let Some(flag) = switches.matches(['E', 'I', 'S']).next() {
            return Err(Error::IsolatedPython(format!("-{flag}")));
        }
        match rest.split_at_checked(1) {
            Some(("m", "")) => return Ok(words.next().map(PathBuf::from)),
            Some(("m", module)) => return Ok(Some(module.into())),
            Some(("W" | "X", "")) => _ = words.next(),
            Some(("W" | "X", _)) => {}
            None if !letters.is_empty() => {}
            _ => break,
        }
    }
    Ok(None)
}

/// `pip` puts the command beside the interpreter of its environment. A system's directory has one too,
/// which must not win over the user's choice.
fn interpreter(named: &str) -> OsString {
    let is_of_environment = |python: &PathBuf| {
        python.is_file()
            && ["../pyvenv.cfg", "../conda-meta"]
                .iter()
                .any(|it| python.with_file_name(it).exists())
    };
    let own = env::current_exe()
        .ok()
        .map(|rocsys| rocsys.with_file_name("python3"))
        .filter(is_of_environment);
    if named.is_empty() { own.map_or("python3".into(), OsString::from) } else { named.into() }
}

/// Ends this process as the script ended, or fails before it runs.
pub fn run(arguments: Arguments, flags: SettingFlags) -> Result<(), Error> {
    let (flags, title) = (flags.over(arguments.implied_settings()), title(&arguments.script)?);
    let mut files = arguments.config.clone();
    if !files.is_empty() && !flags.is_relaunched {
        let earlier = flags.apply_quietly_over(Default::default())?.config_file;
        files.splice(..0, (!earlier.is_empty()).then(|| earlier.into()));
    }
    let flags = flags.over(Vec::from_iter(settings::config_files(&files)));
    let (mut settings, exports) = flags.apply_with_exports(&arguments.script, &[])?;
    let command = [interpreter(&settings.python_exe)].into_iter().chain(arguments.script);
    let mut program = job::launch::find_program(command.collect())?;
    (program.title, program.variables) = (title, exports);
    if settings.use_causal && settings.enabled {
        return crate::causal::experiment::run(&program, &settings, false);
    }
    job::launch::divert(&mut program, &settings, &flags)?;
    // These words would start another interpreter in front of each rank's program.
    program.relaunch = job::launch::words_to_sample(&settings);
    job::rank::hush(&mut settings);
    program.wants_python_lines = !arguments.instrument
        && !settings.defaults.are_upstreams()
        && !settings.given().contains_key("use_sampling");
    let all = choice::Arguments::augment_args(Command::new("instrument")).get_matches_from([""]);
    match choice::Arguments::from_arg_matches(&all) {
        Ok(all) if arguments.instrument => instrument::launch(&program, &all, &settings),
        _ => run::record_regions(Held::launch(&program, &settings)?, &settings),
    }
}
