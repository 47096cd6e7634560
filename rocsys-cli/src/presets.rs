//! The flags that stand for whole sets of settings.

use std::path::PathBuf;

use clap::Args;
use rocsys_config::{Settings, Values, config_line, presets};
use rocsys_session::Session;

use crate::{Error, terminal};

const HEADING: &str = "Presets";
const RUNTIMES: [(&str, &str); 4] = [
    ("use_mpip", "mpi mpip"),
    ("use_ompt", "openmp ompt omp"),
    ("use_kokkosp", "kokkos kokkosp"),
    ("use_rcclp", "rccl rcclp"),
];

#[derive(Args)]
#[group(id = "presets")]
pub struct Arguments {
    /// Take the settings of a built-in preset, of one in PRESET_DIR, or of a file; other flags win
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    preset: Option<String>,
    /// List the presets
    #[arg(long, group = "only_shows", help_heading = HEADING)]
    list_presets: bool,
    /// Show the settings of a preset
    #[arg(long, value_name = "NAME", group = "only_shows", help_heading = HEADING)]
    explain: Option<String>,
    /// Write the settings that are given as a config file in JSON, and run nothing [default: to standard output]
    #[arg(long, num_args = 0..=1, value_name = "FILE", group = "only_shows", help_heading = HEADING)]
    export_config: Option<Option<PathBuf>>,
    /// Poll the GPUs [default: temp,power,busy,mem_usage]
    #[arg(long, num_args = 0..=1, default_missing_value = "temp,power,busy,mem_usage", value_name = "METRICS", help_heading = HEADING)]
    gpu: Option<String>,
    /// Trace these parts of ROCm [default: hip,kernel,marker,memory]
    #[arg(long, num_args = 0..=1, default_missing_value = "hip,kernel,marker,memory", value_name = "DOMAINS", help_heading = HEADING)]
    rocm: Option<String>,
    /// Sample call stacks at this rate [default: 100]
    #[arg(long, num_args = 0..=1, default_missing_value = "100", value_name = "HZ", help_heading = HEADING)]
    cpu: Option<String>,
    /// Trace these of mpi, openmp, kokkos and rccl [default: all]
    #[arg(long, num_args = 0..=1, default_missing_value = "all", value_delimiter = ',', value_parser = runtimes, value_name = "RUNTIMES", help_heading = HEADING)]
    parallel: Vec<Vec<&'static str>>,
}

/// The settings of those that a word names.
fn runtimes(word: &str) -> Result<Vec<&'static str>, &'static str> {
    let is_named = |names: &str| {
        names.split(' ').chain(["all"]).any(|it| it.eq_ignore_ascii_case(word.trim()))
    };
    let named = Vec::from_iter(RUNTIMES.iter().filter(|it| is_named(it.1)).map(|it| it.0));
    (!named.is_empty()).then_some(named).ok_or("give mpi, openmp, kokkos, rccl or all")
}

fn site_directory(session: &Session) -> Result<PathBuf, Error> {
    Ok(session.peek_settings(&Settings::default())?.config.preset_directory.into())
}

fn find(name: &str, session: &Session) -> Result<Values, Error> {
    // A config file may be a pipe, which can be read once.
    let is_known = presets::is_built_in(name) || name.contains('/');
    let directory =
        site_directory(&if is_known { session.without_any_file() } else { session.clone() })?;
    let (values, notices) = presets::find(name, &directory)?;
    notices.iter().for_each(terminal::warn);
    Ok(values)
}

impl Arguments {
    pub fn implied_settings(&self, session: &Session) -> Result<Values, Error> {
        let (on, mut values) = (
            |name| (name, true.to_string()),
            self.preset.as_ref().map_or(Ok(Vec::new()), |name| find(name, session))?,
        );
        values.extend(self.gpu.iter().flat_map(|it| {
            [on("use_rocm_smi"), on("use_process_sampling"), ("rocm_smi_metrics", it.clone())]
        }));
        values.extend(self.rocm.iter().map(|it| ("rocm_domains", it.clone())));
        values.extend(
            self.cpu.iter().flat_map(|it| [on("use_sampling"), ("sampling_freq", it.clone())]),
        );
        values.extend(self.parallel.iter().flatten().map(|name| on(name)));
        Ok(values)
    }

    /// Does what takes the place of a run, and returns whether there was any.
    pub fn show(&self, session: &Session) -> Result<bool, Error> {
        let (text, file) = match self {
            Self { list_presets: true, .. } => {
                let of_site = presets::in_directory(&site_directory(session)?)
                    .into_iter()
                    .map(|(name, path)| format!("{name:20}{}", path.display()));
                let lines = presets::built_in()
                    .map(|(name, purpose)| format!("{name:20}{purpose}"))
                    .chain(of_site);
                (lines.map(|line| format!("{}\n", rocsys_text::printable(&line))).collect(), None)
            }
            Self { explain: Some(name), .. } => {
                let prefix = session.peek_settings(&Settings::default())?.defaults.prefix();
                (
                    find(name, session)?
                        .iter()
                        .map(|(name, value)| {
                            config_line(&format!("{prefix}{}", name.to_uppercase()), value)
                        })
                        .collect(),
                    None,
                )
            }
            Self { export_config: Some(file), .. } => {
                let settings = session.settings(&Settings::default())?;
                (
                    rocsys_config::files::write::json(settings.given_settings(), &settings),
                    file.as_deref(),
                )
            }
            _ => return Ok(false),
        };
        terminal::deliver(String::as_bytes(&text), file).map(|()| true)
    }
}
