//! The command line.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::{
    Arg, ArgAction, ArgMatches, Command, CommandFactory, FromArgMatches, Parser, Subcommand,
};
use rocsys_core::Settings;
use rocsys_core::settings::{self, Setting, TABLE};
use rocsys_record::Program;

use crate::{attach, avail, causal, diff, instrument, job, python, report, run, terminal};

/// Upstream's flags of one dash and two letters, which clap would read as two flags.
const TWO_LETTER_FLAGS: [(&str, &str); 6] = [
    ("-MI", "--module-include"),
    ("-ME", "--module-exclude"),
    ("-MR", "--module-restrict"),
    ("-BE", "--binary-exclude"),
    ("-SE", "--source-exclude"),
    ("-FE", "--function-exclude"),
];
/// Upstream's other names for the flags of settings. The letters mean this in `run` and `sample`.
const OTHER_NAMES: [(&str, Option<char>, &[&str]); 19] = [
    ("trace", Some('T'), &[]),
    ("profile", Some('P'), &[]),
    ("flat_profile", Some('F'), &[]),
    ("papi_events", Some('C'), &["cpu-events"]),
    ("rocm_events", Some('G'), &["gpu-events"]),
    ("verbose", None, &["verbosity"]),
    ("perfetto_file", None, &["trace-file"]),
    ("trace_delay", None, &["trace-wait"]),
    ("trace_periods", None, &["periods"]),
    ("trace_period_clock_id", None, &["trace-clock-id"]),
    ("sampling_freq", Some('f'), &["freq"]),
    ("sampling_tids", Some('t'), &["tids"]),
    ("sampling_include_inlines", Some('i'), &["inlines"]),
    ("sampling_delay", None, &["sampling-wait"]),
    ("process_sampling_freq", None, &["process-freq"]),
    ("process_sampling_delay", None, &["process-wait"]),
    ("process_sampling_duration", None, &["process-duration"]),
    ("sampling_cpus", None, &["cpus"]),
    ("sampling_gpus", None, &["gpus"]),
];

/// A profiler and tracer for HPC programs
#[derive(Parser)]
#[command(
    name = "rocsys",
    version,
    propagate_version = true,
    args_override_self = true,
    override_usage = "rocsys <COMMAND>\n       rocsys [FLAGS] -- PROGRAM [ARGUMENTS]   (as `rocsys sample`)"
)]
struct Arguments {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    /// See where the time goes in any program, by sampling its call stacks
    Sample(run::Arguments),
    /// Record the regions that a program marks and the functions of rewritten files
    Run(run::Arguments),
    /// Trace every function of a program, without changing or rebuilding it
    Instrument(Box<instrument::Arguments>),
    /// Trace or sample a program that is running, and leave it as it was
    Attach(Box<attach::Arguments>),
    /// Predict what speeding up each function or line would gain
    Causal(Box<causal::Arguments>),
    /// Trace the calls of a Python script, without changing it
    Python(Box<python::Arguments>),
    /// Print the tables of a recording, or make its timeline, profile and page again
    Report(report::Arguments),
    /// Show what has become slower or faster between runs
    Diff(diff::Arguments),
    /// Make one timeline and one summary of a job's ranks; under mpirun, the ranks share the work
    Merge(job::merge::Arguments),
    /// List the components, hardware counters and settings, and which work on this machine
    Avail(Box<avail::Arguments>),
    /// Lay out the commands, libraries, headers and modulefiles, also under upstream's names
    Install(crate::install::Arguments),
    /// Record a process that has started this command through librocsys.so
    #[command(hide = true)]
    Collect { pid: u32 },
}

/// The settings that were given as flags.
pub struct SettingFlags(Vec<(&'static str, String)>);

impl SettingFlags {
    /// Puts the environment over `settings`, and then the flags.
    pub fn apply(&self, settings: Settings) -> Result<Settings, settings::Error> {
        let (mut settings, unknown) = settings.with_environment()?;
        self.0.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        rocsys_record::sample_if_named(&mut settings)?;
        settings.apply_output_format();
        settings.clear_for_causal_run();
        if !unknown.is_empty() && settings.verbose >= 0 && rocsys_record::rank() == 0 {
            terminal::warn(format_args!(
                "ignoring {}: `rocsys avail --advanced` lists the settings that exist",
                unknown.join(", ")
            ));
        }
        Ok(settings)
    }

    /// For when [`SettingFlags::apply`] warns, or has warned.
    pub fn apply_quietly_over(&self, settings: Settings) -> Result<Settings, settings::Error> {
        let (mut settings, _) = settings.with_environment()?;
        self.0.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        settings.apply_output_format();
        Ok(settings)
    }

    /// As [`SettingFlags::apply`], over the defaults in these environment variables. Those that are
    /// no settings go to the program.
    pub fn apply_over(
        &self,
        defaults: &[(String, String)],
        program: Option<&mut Program>,
    ) -> Result<Settings, settings::Error> {
        let (mut settings, mut others) = (Settings::default(), Vec::new());
        for (name, value) in defaults {
            let is_prefixed = settings::PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            match settings.read_variables([(name.as_str(), value.as_str())])?.is_empty() {
                true if is_prefixed => {}
                true => others.push((name.clone(), value.clone())),
                false => terminal::warn(format_args!(
                    "ignoring {name}: `rocsys avail --advanced` lists the settings that exist"
                )),
            }
        }
        program.into_iter().for_each(|program| program.variables.append(&mut others));
        self.apply(settings)
    }

    /// The names of the settings, with their values.
    pub fn values(&self) -> &[(&'static str, String)] {
        &self.0
    }

    /// The names of the settings.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|&(name, _)| name)
    }

    /// Adds settings that other flags imply, under those that have flags of their own.
    pub fn over(self, implied: Vec<(&'static str, String)>) -> Self {
        Self([implied, self.0].concat())
    }
}

/// The settings in these config files, as environment variables. Later ones win.
pub fn read_configs(paths: &[PathBuf]) -> Result<Vec<(String, String)>, settings::ConfigError> {
    Ok(paths
        .iter()
        .map(|path| settings::read_config(path))
        .collect::<Result<Vec<_>, _>>()?
        .concat())
}

/// These verbs have the same flags.
fn is_launcher(verb: &OsStr) -> bool {
    verb == "run" || verb == "sample"
}

/// Whether a first word that is no verb starts the flags or the command of `rocsys sample`.
fn implies_sample(word: &OsStr) -> bool {
    let word = word.to_string_lossy();
    let is_own = ["-h", "--help", "-V", "--version"].contains(&&*word);
    !is_own && (word.starts_with('-') || word.contains('/'))
}

fn flag(setting: &Setting, verb: &str) -> Arg {
    let default = if setting.default.is_empty() {
        String::new()
    } else {
        format!(" [default: {}]", setting.default)
    };
    let others = OTHER_NAMES.iter().find(|(name, ..)| *name == setting.name);
    let flag = Arg::new(setting.name)
        .long(setting.flag())
        .short(others.and_then(|&(_, letter, _)| letter).filter(|_| is_launcher(verb.as_ref())))
        .visible_aliases(others.map_or(&[][..], |(.., names)| names))
        .help(format!("{}{default}", setting.description.trim_end_matches('.')))
        .help_heading("Settings (or in the environment, as in ROCSYS_OUTPUT_PATH)")
        .value_name(if setting.is_switch { "ON|OFF" } else { "VALUE" });
    match setting.name {
        // The verb has upstream's shorter flags for these.
        name if verb == "python" && name.starts_with("python_") && name != "python_exe" => {
            flag.hide(true).num_args(0..=1).default_missing_value("on")
        }
        "verbose" => {
            flag.short('v').num_args(0..=1).default_missing_value("1").allow_negative_numbers(true)
        }
        _ if setting.is_switch => flag.num_args(0..=1).default_missing_value("on"),
        "sampling_cpus" | "sampling_gpus" => flag
            .num_args(0..)
            .default_missing_value("all")
            .action(ArgAction::Append)
            .allow_negative_numbers(true),
        _ if setting.is_list => flag.num_args(1..).action(ArgAction::Append).value_name("ITEM"),
        _ => flag.allow_negative_numbers(true),
    }
}

fn with_settings(verb: Command) -> Command {
    let name = verb.get_name().to_owned();
    if name == "install" {
        return verb;
    }
    // It has letters of its own, and shows the settings as they are.
    if name == "avail" { verb } else { verb.args(TABLE.iter().map(|setting| flag(setting, &name))) }
}

/// The words as clap should see them. Called as `rocsys-VERB`, the program runs that verb.
pub fn words() -> Vec<OsString> {
    let mut given = std::env::args_os();
    let called_as = given.next().unwrap_or_default();
    let verb =
        Path::new(&called_as).file_name().and_then(|name| name.to_str()?.strip_prefix("rocsys-"));
    let mut words: Vec<OsString> = vec!["rocsys".into()];
    words.extend(verb.filter(|verb| Verb::has_subcommand(verb)).map(OsString::from));
    let mut given = given.peekable();
    if words.len() == 1 && given.peek().is_some_and(|word| implies_sample(word)) {
        words.push("sample".into());
    }
    words.extend(given.next_if(|_| words.len() == 1));
    // A command needs no `--` in front if it comes first.
    let launches = words.get(1).is_some_and(|verb| is_launcher(verb));
    let is_causal = words.get(1).is_some_and(|verb| verb == "causal");
    if (launches || is_causal)
        && given.peek().is_some_and(|word| !word.to_string_lossy().starts_with('-'))
    {
        return words.into_iter().chain(["--".into()]).chain(given).collect();
    }
    let is_python = words.get(1).is_some_and(|verb| verb == "python");
    if is_python && given.peek().is_some_and(|word| !word.to_string_lossy().starts_with('-')) {
        words.push("--".into());
        return words.into_iter().chain(given).collect();
    }
    let lists = words.get(1).is_some_and(|verb| verb == "avail");
    for word in given.by_ref() {
        let text = word.to_string_lossy();
        // As for Python itself, all that follows a module is its own.
        if is_python && text == "-m" {
            words.extend(["--".into(), word]);
            break;
        }
        // After a switch, any other word is the pattern.
        if let Some(switch) = words.last_mut().filter(|last| lists && avail::is_switch(last))
            && ["true", "false", "on", "off"].contains(&text.to_lowercase().as_str())
        {
            switch.push(format!("={text}"));
            continue;
        }
        let (name, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        let long = TWO_LETTER_FLAGS.iter().find(|(short, _)| *short == name);
        // Each of these letters may take a value, so clap would read the next letter as one.
        let switches = if launches { "TPFHDSi" } else { "" };
        let is_bundle = |letters: &&str| {
            letters.len() > 1 && letters.chars().all(|letter| switches.contains(letter))
        };
        match text.strip_prefix('-').filter(is_bundle) {
            Some(letters) => {
                words.extend(letters.chars().map(|letter| format!("-{letter}").into()))
            }
            None => words.push(
                long.map_or_else(|| word.clone(), |(_, long)| format!("{long}{value}").into()),
            ),
        }
        if word == "--" {
            break;
        }
    }
    words.extend(given);
    words
}

fn setting_flags(matches: &ArgMatches) -> SettingFlags {
    let given = |setting: &Setting| {
        let words = matches.subcommand()?.1.try_get_many::<String>(setting.name).ok()??;
        Some((setting.name, words.cloned().collect::<Vec<_>>().join(" ")))
    };
    SettingFlags(TABLE.iter().filter_map(given).collect())
}

/// Every verb, with all its flags.
pub fn command() -> Command {
    Arguments::command().mut_subcommands(with_settings)
}

/// Exits if the words make no sense, or ask for help.
pub fn parse() -> (Verb, SettingFlags) {
    let matches = command().get_matches_from(words());
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    (arguments.verb, setting_flags(&matches))
}
