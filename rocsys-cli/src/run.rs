//! `rocsys run` and `rocsys sample`

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use rocsys_core::Settings;
use rocsys_record::{Held, Instrumentation};

use crate::arguments::{SettingFlags, read_configs};
use crate::record::{self, Destination};
use crate::{Error, causal, job};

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

fn backend_names() -> PossibleValuesParser {
    PossibleValuesParser::new(["all"].into_iter().chain(BACKENDS.map(|(name, _)| name)))
}

fn backend_settings(names: &[String], is_on: bool) -> impl Iterator<Item = (&'static str, String)> {
    let is_named = |backend: &str| names.iter().any(|it| it.eq_ignore_ascii_case(backend));
    // GPUs are polled anyway if there are any, and asking for them would bring a warning.
    let is_among_all = move |backend| is_named("all") && !(is_on && backend == "rocm-smi");
    let named = BACKENDS
        .into_iter()
        .filter(move |&(backend, _)| is_named(backend) || is_among_all(backend));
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
    /// Another run of a causal series follows, and shows the results
    #[arg(long, hide = true)]
    has_sequel: bool,
    #[command(flatten)]
    sampling: crate::sampling::Arguments,

    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Arguments {
    fn implied_settings(&self) -> Vec<(&'static str, String)> {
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

/// Ends this process as the program ended, or fails before the program runs.
pub fn run(arguments: Arguments, flags: SettingFlags) -> Result<(), Error> {
    let flags = flags.over(arguments.implied_settings());
    let mut program = job::launch::find_program(arguments.command)?;
    let mut settings = flags.apply_over(
        &[read_configs(&arguments.config)?, program.defaults()?].concat(),
        Some(&mut program),
    )?;
    if settings.use_causal {
        // The ranks that a launcher starts on this host all take part in the same experiments.
        job::rank::hush(&mut settings);
        return causal::experiment::run(&program, &settings, arguments.has_sequel);
    }
    job::launch::divert(&mut program, &settings, &flags)?;
    job::rank::hush(&mut settings);
    record_regions(Held::launch(&program, &settings)?, &settings)
}

/// For a process that has started this one.
pub fn collect(pid: u32, flags: &SettingFlags) -> Result<(), Error> {
    let settings = flags.apply(Settings::default())?;
    record_regions(Held::join(pid, &settings)?, &settings)
}

pub fn record_regions(mut held: Held, settings: &Settings) -> Result<(), Error> {
    let destination = Destination::create(&mut held, settings)?;
    let instrumentation = Instrumentation::plan(held.modules(), None, settings, &())?;
    held.install(instrumentation, &())?;
    record::to_the_end(held, instrumentation, None, &destination, settings, || {})
}
