//! The flags that stand for whole sets of settings.

use std::path::{Path, PathBuf};

use clap::Args;
use rocsys_core::Settings;
use rocsys_core::settings::{TABLE, config_line, read_config};
use rocsys_core::text::nearest;

use crate::settings::{SettingFlags, Values};
use crate::{Error, terminal};

const HEADING: &str = "Presets";
const GPU_METRICS: &str = "use_rocm_smi=auto use_process_sampling=on";
const DOMAINS: &str = "rocm_domains=hip_runtime_api,kernel_dispatch,marker_api,memory_copy";
const RUNTIMES: [(&str, &str); 4] = [
    ("use_mpip", "mpi mpip"),
    ("use_ompt", "openmp ompt omp"),
    ("use_kokkosp", "kokkos kokkosp"),
    ("use_rcclp", "rccl rcclp"),
];

/// Each with what it is for, and its settings.
const BUILT_IN: [(&str, &str, &[&str]); 11] = [
    (
        "balanced",
        "Timeline, profile and light sampling",
        &["trace=on profile=on use_sampling=on sampling_freq=50", GPU_METRICS],
    ),
    (
        "detailed",
        "The same at the full rate, with every processor's frequency",
        &["trace=on profile=on use_sampling=on sampling_cpus=all", GPU_METRICS],
    ),
    (
        "profile-only",
        "A flat profile and nothing else",
        &["trace=off profile=on flat_profile=on use_sampling=off use_process_sampling=off"],
    ),
    (
        "profile-mpi",
        "A flat profile with the calls of MPI",
        &["trace=off profile=on flat_profile=on use_mpip=on use_rocpd=off"],
    ),
    (
        "sys-trace",
        "Every layer of ROCm, down to HSA",
        &[
            "trace=on profile=on rocm_domains=hip_runtime_api,kernel_dispatch,marker_api,memory_copy,hsa_api,rccl_api",
        ],
    ),
    (
        "runtime-trace",
        "HIP, RCCL and the GPU's work",
        &[
            "trace=on profile=on rocm_domains=hip_runtime_api,kernel_dispatch,marker_api,memory_copy,rccl_api",
        ],
    ),
    (
        "trace-gpu",
        "A timeline of the GPU's work and sensors",
        &["trace=on profile=off sampling_cpus=none", GPU_METRICS, DOMAINS],
    ),
    (
        "trace-hpc",
        "MPI, OpenMP, Kokkos, RCCL, GPUs and processor counters",
        &[
            "trace=on profile=on use_sampling=off sampling_freq=100 sampling_cpus=none use_mpip=on use_ompt=on use_kokkosp=on",
            "papi_events=PAPI_TOT_INS,PAPI_TOT_CYC,PAPI_L3_TCM rocm_domains=hip_runtime_api,kernel_dispatch,marker_api,memory_copy,rccl_api",
            GPU_METRICS,
        ],
    ),
    (
        "trace-hw-counters",
        "The GPU's counters for each kernel",
        &["profile=on sampling_cpus=none rocm_events=VALUUtilization,Occupancy"],
    ),
    (
        "trace-openmp",
        "A timeline of OpenMP and the GPU's work",
        &["trace=on profile=off use_ompt=on", DOMAINS],
    ),
    (
        "workload-trace",
        "MPI, RCCL and GPUs, with a rocpd database",
        &[
            "trace=on profile=on use_sampling=off sampling_freq=50 sampling_cpus=none use_mpip=on use_rocpd=on",
            "rocm_domains=hip_runtime_api,kernel_dispatch,marker_api,memory_copy,rccl_api",
            GPU_METRICS,
        ],
    ),
];

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|it| it.0 == name)
}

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

/// Those in `PRESET_DIR`, each with its file.
fn of_site(flags: &SettingFlags) -> Result<Vec<(String, PathBuf)>, Error> {
    let directory = flags.apply_quietly_over(Settings::default())?.preset_dir;
    let files =
        Path::new(&directory).read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let mut found = Vec::from_iter(
        files
            .filter(|it| it.is_file())
            .filter_map(|path| Some((path.file_stem()?.to_str()?.to_owned(), path))),
    );
    found.sort();
    Ok(found)
}

fn read(path: &Path) -> Result<Values, Error> {
    let (variables, mut settings) = (read_config(path)?, Settings::default());
    settings
        .read_variables(variables.iter().map(|(name, value)| (name.as_str(), value.as_str())))?;
    settings.notices().for_each(terminal::warn);
    let values = TABLE.iter().filter(|it| it.why_ignored().is_none());
    Ok(values.filter_map(|it| Some((it.name, settings.given().get(it.name)?.clone()))).collect())
}

/// A site's preset wins over a built-in one.
fn find(name: &str, flags: &SettingFlags) -> Result<Values, Error> {
    // A config file may be a pipe, which can be read once.
    let known = SettingFlags::new(
        flags.values().iter().filter(|it| it.0 != "config_file").cloned().collect(),
        true,
    )
    .without_files();
    let of_site = of_site(if is_built_in(name) || name.contains('/') { &known } else { flags })?;
    match (
        of_site.iter().find(|it| it.0 == name),
        BUILT_IN.iter().find(|it| it.0.eq_ignore_ascii_case(name)),
    ) {
        (Some((_, path)), _) => read(path),
        (_, Some((.., parts))) => Ok(parts
            .iter()
            .flat_map(|it| it.split(' '))
            .filter_map(|it| it.split_once('='))
            .map(|(name, value)| (name, value.into()))
            .collect()),
        _ if name.contains(['/', '.']) => read(name.as_ref()),
        _ => Err(Error::UnknownPreset(
            name.into(),
            nearest(
                name,
                BUILT_IN.iter().map(|it| it.0).chain(of_site.iter().map(|it| it.0.as_str())),
            )
            .remove(0),
        )),
    }
}

impl Arguments {
    pub fn implied_settings(&self, flags: &SettingFlags) -> Result<Values, Error> {
        let (on, mut values) = (
            |name| (name, true.to_string()),
            self.preset.as_ref().map_or(Ok(Vec::new()), |name| find(name, flags))?,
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
    pub fn show(&self, flags: &SettingFlags) -> Result<bool, Error> {
        let (text, file) = match self {
            Self { list_presets: true, .. } => {
                let of_site = of_site(flags)?
                    .into_iter()
                    .map(|(name, path)| format!("{name:20}{}", path.display()));
                let lines = BUILT_IN
                    .iter()
                    .map(|(name, purpose, _)| format!("{name:20}{purpose}"))
                    .chain(of_site);
                (
                    lines
                        .map(|line| format!("{}\n", rocsys_core::text::printable(&line)))
                        .collect(),
                    None,
                )
            }
            Self { explain: Some(name), .. } => {
                let prefix = flags.apply_quietly_over(Settings::default())?.defaults.prefix();
                (
                    find(name, flags)?
                        .iter()
                        .map(|(name, value)| {
                            config_line(&format!("{prefix}{}", name.to_uppercase()), value)
                        })
                        .collect(),
                    None,
                )
            }
            Self { export_config: Some(file), .. } => {
                let settings = flags.apply(Settings::default())?;
                (
                    crate::config_file::json(
                        TABLE.iter().filter(|it| settings.given().contains_key(it.name)),
                        &settings,
                    ),
                    file.as_deref(),
                )
            }
            _ => return Ok(false),
        };
        terminal::deliver(String::as_bytes(&text), file).map(|()| true)
    }
}
