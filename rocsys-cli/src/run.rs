//! `rocsys run` and `rocsys sample`

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{BoolishValueParser, PossibleValuesParser};
use clap::{Args, ValueEnum};
use regex::Regex;
use rocsys_config::{Settings, Values};
use rocsys_core::recorder::Category;
use rocsys_session::{HAS_SEQUEL, Outcome, Session, find_program};

use crate::{Error, presets, terminal, words};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ProfileFormat {
    Text,
    Json,
    Console,
}

/// Upstream's names for what can be traced, each with its setting.
const BACKENDS: [(&str, &str); 13] = [
    ("mpip", "use_mpip"),
    ("ompt", "use_ompt"),
    ("kokkosp", "use_kokkosp"),
    ("mutex-locks", "trace_thread_locks"),
    ("rw-locks", "trace_thread_rw_locks"),
    ("spin-locks", "trace_thread_spin_locks"),
    ("roctracer", "use_roctracer"),
    ("rocprofiler", "use_rocprofiler"),
    ("roctx", "use_roctx"),
    ("rcclp", "use_rcclp"),
    ("cupti", "use_cupti"),
    ("nvtx", "use_nvtx"),
    ("rocm-smi", "use_rocm_smi"),
];

/// Those, and the runtimes whose rows name a switch.
fn backends() -> impl Iterator<Item = (&'static str, &'static str)> {
    let others = Category::all().filter_map(|it| Some((it.name(), it.runtime()?.switch?)));
    BACKENDS.into_iter().chain(others)
}

fn backend_names() -> PossibleValuesParser {
    PossibleValuesParser::new(["all"].into_iter().chain(backends().map(|(name, _)| name)))
}

fn backend_settings(names: &[String], is_on: bool) -> impl Iterator<Item = (&'static str, String)> {
    let is_named = |backend: &str| names.iter().any(|it| it.eq_ignore_ascii_case(backend));
    // GPUs are polled anyway if there are any, and asking for them would bring a warning.
    let is_among_all = move |backend| is_named("all") && !(is_on && backend == "rocm-smi");
    let named = backends().filter(move |&(backend, _)| is_named(backend) || is_among_all(backend));
    named.map(move |(_, setting)| (setting, is_on.to_string()))
}

#[derive(Args)]
pub struct Arguments {
    /// The directory for the outputs, and the start of their names
    #[arg(short, long, num_args = 1..=2, value_names = ["DIR", "PREFIX"])]
    output: Vec<String>,
    /// Record nothing that begins before this time
    #[arg(short, long, value_name = "SECONDS", allow_negative_numbers = true)]
    wait: Option<String>,
    /// Then record what begins within this time
    #[arg(short, long, value_name = "SECONDS", allow_negative_numbers = true)]
    duration: Option<String>,
    /// Where the profile goes [default: text json]
    #[arg(long, num_args = 1..=3, value_name = "FORMAT", ignore_case = true)]
    profile_format: Vec<ProfileFormat>,

    /// Write how the profile differs from that of the run in this directory
    #[arg(long, num_args = 1..=2, value_names = ["DIR", "PREFIX"])]
    profile_diff: Vec<String>,
    /// Trace these runtimes
    #[arg(short = 'I', long, num_args = 1.., value_delimiter = ',', value_name = "BACKEND", ignore_case = true,
          value_parser = backend_names())]
    include: Vec<String>,
    /// Do not trace these
    #[arg(short = 'E', long, num_args = 1.., value_delimiter = ',', value_name = "BACKEND", ignore_case = true,
          value_parser = backend_names())]
    exclude: Vec<String>,

    /// Take defaults for settings from these files
    #[arg(short, long, num_args = 1.., value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Put rocsys in front of the first word of the command that matches; mpirun and srun need none
    #[arg(short, long, value_name = "REGEX")]
    launcher: Option<Regex>,
    /// As --verbose, in upstream's words: off, error, warning, info, debug or trace
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
    /// Set HSA_ENABLE_INTERRUPT for the program
    #[arg(long, value_parser = ["0", "1"], value_name = "0|1", hide_possible_values = true)]
    hsa_interrupt: Option<String>,
    /// Accepted for upstream's sake: the program is always a child, whose status is returned
    #[arg(long, num_args = 0..=1, value_parser = BoolishValueParser::new(), hide = true)]
    fork: Option<Option<bool>>,
    /// Another run of a causal series follows, and shows the results
    #[arg(long = HAS_SEQUEL, hide = true)]
    has_sequel: bool,
    #[command(flatten)]
    sampling: crate::sampling::Arguments,
    #[command(flatten)]
    presets: presets::Arguments,

    /// The program and its arguments
    #[arg(last = true, required_unless_present = "only_shows")]
    command: Vec<OsString>,
}

impl Arguments {
    fn implied_settings(&self) -> Values {
        let paths = ["output_path", "output_prefix"].into_iter().zip(self.output.iter().cloned());
        let window = [
            ("trace_delay", &self.wait),
            ("sampling_delay", &self.wait),
            ("causal_delay", &self.wait),
            ("causal_duration", &self.duration),
            ("trace_duration", &self.duration),
            ("sampling_duration", &self.duration),
        ];
        let formats = [
            ("text_output", ProfileFormat::Text),
            ("json_output", ProfileFormat::Json),
            ("cout_output", ProfileFormat::Console),
        ];
        let formats = (formats.into_iter().filter(|_| !self.profile_format.is_empty()))
            .map(|(name, format)| (name, self.profile_format.contains(&format).to_string()));
        paths
            .chain(window.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))))
            .chain(formats)
            .chain(words::config_files(&self.config))
            .chain(self.log_level.clone().map(|it| ("log_level", it)))
            .chain(self.profile_diff.first().map(|_| ("diff_output", "on".into())))
            .chain(
                ["input_path", "input_prefix"].into_iter().zip(self.profile_diff.iter().cloned()),
            )
            .chain(backend_settings(&self.include, true))
            .chain(backend_settings(&self.exclude, false))
            .chain(self.sampling.implied_settings())
            .collect()
    }
}

/// As upstream does, whose users look there for what their flags came to.
fn list_changes(session: &Session, settings: &Settings) {
    let values = std::collections::BTreeMap::from_iter(
        session.flags().iter().filter(|it| it.0 != "defaults").cloned(),
    );
    let line = |(name, value): (&str, String)| {
        format!(
            "{}{}={}\n",
            settings.defaults.prefix(),
            name.to_uppercase(),
            rocsys_text::printable(&value)
        )
    };
    terminal::say(String::from_iter(values.into_iter().map(line)));
}

/// `of_verb` is what the verb implies.
pub fn run(arguments: Arguments, session: Session, of_verb: Values) -> Result<Outcome, Error> {
    let session = session.with_settings(arguments.implied_settings());
    let of_presets = arguments.presets.implied_settings(&session)?;
    let mut flags = Settings::default();
    session.flags().iter().try_for_each(|(name, value)| flags.set(name, value))?;
    let wants_profile = flags.tables.is_flat || !arguments.profile_format.is_empty();
    let profile = Vec::from_iter(wants_profile.then(|| ("profile", true.to_string())));
    let session = session.with_settings([of_verb, of_presets, profile].concat());
    if arguments.presets.show(&session)? {
        return Ok(Outcome::default());
    }
    let mut program = find_program(arguments.command)?;
    let settings = session.settings_for_program(&mut program, &[])?;
    program
        .forced_variables
        .extend(arguments.hsa_interrupt.map(|it| ("HSA_ENABLE_INTERRUPT".into(), it)));
    let is_first = !session.is_relaunched() && rocsys_record::rank() == 0;
    if settings.defaults.are_upstreams() && settings.diagnostics.verbosity >= 0 && is_first {
        list_changes(&session, &settings);
        crate::sampling::tell_of_timers(&settings);
    }
    Ok(match arguments.launcher.filter(|_| !session.is_relaunched()) {
        Some(pattern) => session.launch_through(&pattern, program, &settings)?,
        None => session.record(program, settings, arguments.has_sequel)?,
    })
}
