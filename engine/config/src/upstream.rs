//! Upstream's names that are no settings here.

use crate::values::{Value, word};

/// Names that upstream had earlier, each with that of the setting.
const FORMER_NAMES: [(&str, &str); 12] = [
    ("use_perfetto", "trace"),
    ("use_timemory", "profile"),
    ("use_thread_sampling", "use_process_sampling"),
    ("rocm_smi_devices", "sampling_gpus"),
    ("output_file", "perfetto_file"),
    ("backend", "perfetto_backend"),
    ("backend_system", "perfetto_backend"),
    ("buffer_size_kb", "perfetto_buffer_size_kb"),
    ("shmem_size_hint_kb", "perfetto_shmem_size_hint_kb"),
    ("combine_perfetto_traces", "perfetto_combine_traces"),
    ("kokkos_kernel_logger", "kokkosp_kernel_logger"),
    ("perfetto_categories", "enable_categories"),
];
/// The names in upstream's later releases, each with the setting that it stands for.
const LATER_NAMES: [(&str, &str); 5] = [
    ("use_amd_smi", "use_rocm_smi"),
    ("amd_smi_metrics", "rocm_smi_metrics"),
    ("amd_smi_freq", "process_sampling_freq"),
    ("gpu_perf_counters", "rocm_events"),
    ("rocm_group_by_queue", "perfetto_roctracer_per_stream"),
];

/// Why some names have no effect. A name may end with `*`.
const WITHOUT_EFFECT: [(&str, &str); 4] = [
    (
        "they are timemory's own, which upstream hides",
        "ert_* dart_* mpi_* upcxx_* roofline_* cuda_* nvtx_* cupti_* throttle_* global_components mpip_components ncclp_components ompt_components profiler_components trace_components kokkos_components components banner craypat destructor_report papi_attach plot_output auto_output flamegraph_output separator_freq stack_clearing target_pid enable_all_signals disable_all_signals allow_signal_handler ctest_notes instruction_roofline add_secondary max_thread_bookmarks",
    ),
    (
        "upstream has dropped them",
        "critical_trace* instrumentation_interval flat_sampling timeline_sampling roctracer_flat_profile roctracer_timeline_profile sampling_realtime_offset",
    ),
    (
        "they concern upstream's own libraries and logs",
        "preload settings_desc ignore_dyninst_trampoline library dl_library user_library debug_* verbose_* trace_legacy",
    ),
    (
        "rocsys lacks those back ends",
        "use_ucx use_ainic use_hipfile use_unified_memory_profiling sampling_ainics hipfile_metrics cpu_metrics cpu_freq*",
    ),
];
/// A site's modulefile may set these to tell where things are.
const PLACES: [&str; 3] = ["root", "path", "rocm_path"];

/// What a name that is not in the table means.
pub(crate) enum Meaning {
    /// The setting, and whether upstream too has given the name up.
    Setting(&'static str, bool),
    Nothing(Option<&'static str>),
}

/// `name` is in lower case.
pub(crate) fn meaning(name: &str) -> Option<Meaning> {
    let among =
        |names: &[(&str, &'static str)]| names.iter().find(|it| it.0 == name).map(|it| it.1);
    let matches = |pattern: &str| {
        pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
    };
    Some(match (among(&FORMER_NAMES), among(&LATER_NAMES), name) {
        (Some(setting), ..) => Meaning::Setting(setting, true),
        (_, Some(setting), _) => Meaning::Setting(setting, false),
        (.., "colorized_log") => Meaning::Setting("monochrome", true),
        (.., "log_level") => Meaning::Setting("verbose", false),
        _ if PLACES.contains(&name) => Meaning::Nothing(None),
        _ => {
            Meaning::Nothing(Some(WITHOUT_EFFECT.iter().find(|it| it.1.split(' ').any(matches))?.0))
        }
    })
}

/// The value for the setting, of one that upstream takes under this name.
pub(crate) fn translate<'a>(name: &str, value: &'a str) -> &'a str {
    match (name, word(value).as_str()) {
        ("colorized_log", _) => {
            bool::parse(value).map_or(value, |is_on| if is_on { "off" } else { "on" })
        }
        ("rocm_group_by_queue", _) => bool::parse(value).map_or(value, |_| "on"),
        ("log_level", "off" | "critical" | "error") => "-1",
        ("log_level", "warning" | "warn" | "info") => "0",
        ("log_level", "debug") => "1",
        ("log_level", "trace") => "2",
        ("timing_precision" | "memory_precision", "-1") => "6",
        _ => value,
    }
}
