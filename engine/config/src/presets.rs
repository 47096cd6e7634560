//! Named sets of settings: built-in ones, and the files of a site.

use std::path::{Path, PathBuf};

use rocsys_text::nearest;

use crate::files::read_config;
use crate::layers::LayerError;
use crate::{Settings, TABLE, Values};

const GPU_METRICS: &str = "use_rocm_smi=auto use_process_sampling=on";

const DOMAINS: &str = "rocm_domains=hip_runtime_api,kernel_dispatch,marker_api,memory_copy";

/// Each with what it is for, and its settings.
const BUILT_IN: [(&str, &str, &[&str]); 11] = [
    (
        "balanced",
        "Timeline, profile and light sampling",
        &["trace=on profile=on use_sampling=on sampling_freq=50", GPU_METRICS],
    ),
    (
        "detailed",
        "Samples at the full rate, with every CPU's frequency",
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

/// Whether a built-in preset has this name.
pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|it| it.0 == name)
}

/// The name and the purpose of each built-in preset.
pub fn built_in() -> impl Iterator<Item = (&'static str, &'static str)> {
    BUILT_IN.iter().map(|it| (it.0, it.1))
}

/// The name and the file of each preset in a directory.
pub fn in_directory(directory: &Path) -> Vec<(String, PathBuf)> {
    let files = directory.read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let named = |path: PathBuf| Some((path.file_stem()?.to_str()?.to_owned(), path));
    let mut found = Vec::from_iter(files.filter(|it| it.is_file()).filter_map(named));
    found.sort();
    found
}

fn read(path: &Path) -> Result<(Values, Vec<String>), LayerError> {
    let (variables, mut settings) = (read_config(path)?, Settings::default());
    settings.read_variables(variables.iter().map(|it| (it.0.as_str(), it.1.as_str())))?;
    let effective = TABLE.iter().filter(|it| it.why_ignored.is_none());
    let values = effective.filter_map(|it| Some((it.name, settings.given().get(it.name)?.clone())));
    Ok((values.collect(), settings.notices().collect()))
}

/// The settings of the preset or the file with this name, and the notices about them. A preset in
/// the site's directory wins over a built-in one.
pub fn find(name: &str, directory: &Path) -> Result<(Values, Vec<String>), LayerError> {
    let of_site = in_directory(directory);
    if let Some((_, path)) = of_site.iter().find(|it| it.0 == name) {
        return read(path);
    }
    if let Some((.., parts)) = BUILT_IN.iter().find(|it| it.0.eq_ignore_ascii_case(name)) {
        let pairs = parts.iter().flat_map(|it| it.split(' ')).filter_map(|it| it.split_once('='));
        return Ok((pairs.map(|(name, value)| (name, value.into())).collect(), Vec::new()));
    }
    if name.contains(['/', '.']) {
        return read(name.as_ref());
    }
    let known = BUILT_IN.iter().map(|it| it.0).chain(of_site.iter().map(|it| it.0.as_str()));
    Err(LayerError::UnknownPreset(name.into(), nearest(name, known).remove(0)))
}
