//! The one definition of each setting. The environment, the flags, `rocsys avail` and
//! `docs/settings.md` follow it.

use super::{
    Amount, Backend, Categories, CausalMode, Choice, Clock, Defaults, Domains, Formats, GpuEvents,
    GpuMetrics, Hertz, Ids, List, MemoryUnit, Mode, Own, Periods, Seconds, Speedups, TimeFormat,
    TimeUnit, TimerSignal, WindowClock,
};

super::define! {
    /// With off, programs run without rocsys.
    enabled: bool = "true" [rocprofsys core],
    /// Whose defaults hold. Upstream's command names choose theirs.
    defaults: Defaults = "rocsys" [rocprofsys config advanced],
    /// Config files, with `:` between them. Empty is the one in the home directory, if there is one.
    config_file: String = "" [rocprofsys core config],
    /// Refuse a config file with an unknown name. Otherwise that gets a warning.
    strict_config: bool = "true" [rocprofsys core config advanced],
    /// Read no config file.
    suppress_config: bool = "false" [rocprofsys core config],
    /// Take no other setting from the environment.
    suppress_parsing: bool = "false" [rocprofsys core config],
    /// A directory with further presets, as `NAME.json`.
    preset_dir: String = "" [rocprofsys config advanced],
    /// What kind of run it is. All but `trace` turn other settings on and off.
    mode: Mode = "trace" [rocprofsys backend advanced],
    /// Write the Perfetto timeline.
    trace: bool = "true" [rocprofsys backend perfetto],
    /// Write the call-tree profile.
    profile: bool = "true" [rocprofsys backend timemory],
    /// What to measure in each region and traced function.
    timemory_components: List = "wall_clock" [rocprofsys timemory component],
    /// Hardware counters to measure too, by PAPI's or perf's names.
    papi_events: List = "" [rocprofsys timemory papi],
    /// Let events take turns, and scale their counts, if there are too few counters.
    papi_multiplexing: bool = "true" [rocprofsys timemory papi advanced],
    /// Refuse to run if an event cannot be counted.
    papi_fail_on_error: bool = "false" [timemory papi advanced],
    /// Say nothing of such an event.
    papi_quiet: bool = "false" [timemory papi advanced],
    /// The path of `libpapi.so`, if it is not where the loader looks.
    papi_library: String = "" [rocprofsys papi advanced],
    /// The interface of `network_stats`. Empty is all of them.
    network_interface: String = "" [timemory component advanced],
    /// Record nothing that begins before this time.
    trace_delay: Seconds = "0" [rocprofsys trace profile],
    /// Then record what begins within this time. 0 is no limit.
    trace_duration: Seconds = "0" [rocprofsys trace profile],
    /// Further windows, each counted from the end of the one before.
    trace_periods: Periods = "" [rocprofsys trace profile],
    /// The clock of the windows: elapsed time, or the CPU time of the process.
    trace_period_clock_id: WindowClock = "realtime" [rocprofsys trace profile],
    /// Record only the calls that begin while some thread is in a region with one of these names, with `,` between them.
    selected_regions: String = "" [rocprofsys trace profile],
    /// Record only these categories. Functions are `host`, and regions `user`.
    enable_categories: Categories = "" [rocprofsys category advanced],
    /// Do not record these categories.
    disable_categories: Categories = "" [rocprofsys category advanced],
    /// Trace functions from the start. `auto` waits if the program calls upstream's `user_start_trace` and `user_stop_trace`.
    init_enabled: Choice = "auto" [rocprofsys trace advanced],
    /// The percentage of a thread's time that timing may add. Past it, tiny hot functions are only counted. 0 is no limit.
    max_overhead: Amount = "5" [rocprofsys trace profile],
    /// The floor of `-i`, unless a flag gives one. That of `-r` is four times as high.
    default_min_instructions: u32 = "0" [rocprofsys instrument advanced],
    /// Select no function of a library.
    exe_only: bool = "false" [rocprofsys instrument advanced],
    /// Of a library with more functions than this, select only those that a pattern asks for. 0 is no limit.
    max_library_functions: u32 = "0" [rocprofsys instrument advanced],
    /// Libraries to leave out like those of the runtimes, by the starts of their names.
    internal_library_append: List = "" [rocprofsys instrument advanced],
    /// Libraries of runtimes to select from after all, except for the C library.
    internal_library_remove: List = "" [rocprofsys instrument advanced],
    /// A further pattern for `-I`.
    regex_include: String = "" [rocprofsys instrument advanced],
    /// The same for `-E`.
    regex_exclude: String = "" [rocprofsys instrument advanced],
    /// The same for `-R`.
    regex_restrict: String = "" [rocprofsys instrument advanced],
    /// The same for `-MI`.
    regex_module_include: String = "" [rocprofsys instrument advanced],
    /// The same for `-ME`.
    regex_module_exclude: String = "" [rocprofsys instrument advanced],
    /// The same for `-MR`.
    regex_module_restrict: String = "" [rocprofsys instrument advanced],
    /// The same for `--caller-include`.
    regex_caller_include: String = "" [rocprofsys instrument advanced],
    /// The same for `--internal-function-include`.
    regex_internal_include: String = "" [rocprofsys instrument advanced],
    /// The source files that upstream's built-in bans do not apply to.
    regex_module_internal_include: String = "" [rocprofsys instrument advanced],
    /// Leave out the functions with an instruction that matches, unless a pattern asks for them.
    regex_instruction_exclude: String = "" [rocprofsys instrument advanced],
    /// Count the visits of each function or block, as `--coverage` does.
    use_code_coverage: bool = "false" [rocprofsys backend coverage advanced],
    /// Trace MPI calls.
    use_mpip: bool = "true" [rocprofsys backend mpi parallelism],
    /// Among those, only these. Empty is all.
    mpip_permit_list: List = "" [rocprofsys mpi advanced],
    /// Among those, not these.
    mpip_reject_list: List = "" [rocprofsys mpi advanced],
    /// Trace OpenMP, through OMPT or libgomp's entry points.
    use_ompt: bool = "true" [rocprofsys backend ompt parallelism],
    /// Have Kokkos load rocsys as its tool, unless it is given another.
    use_kokkosp: bool = "true" [rocprofsys backend kokkos],
    /// The start of the labels of Kokkos's kernels, allocations and copies.
    kokkosp_prefix: String = "" [rocprofsys kokkos advanced],
    /// Leave out kernels with longer names than this. 0 is no limit.
    kokkosp_name_length_max: u32 = "0" [rocprofsys kokkos advanced],
    /// Trace Kokkos's deep copies.
    kokkosp_deep_copy: bool = "true" [rocprofsys kokkos advanced],
    /// Print the label of each event of Kokkos on standard error as it happens.
    kokkosp_kernel_logger: bool = "false" [rocprofsys kokkos debugging advanced],
    /// Trace the calls of every Python interpreter that is started, as `rocsys python` does.
    use_python: bool = "false" [rocprofsys backend python],
    /// The interpreter of `rocsys python`. Empty is the one beside `rocsys`, or else `python3`.
    python_exe: String = "" [rocprofsys python],
    /// Record Python only inside `@profile` and `with profile`.
    python_builtin: bool = "false" [rocprofsys python advanced],
    /// What labels have beside the function's name: any of `args`, `class`, `file` and `line`.
    python_label: List = "" [rocprofsys python advanced],
    /// With `file`, its whole path.
    python_full_filepath: bool = "false" [rocprofsys python advanced],
    /// Trace the calls of built-in functions too.
    python_trace_c: bool = "false" [rocprofsys python advanced],
    /// Put the details of each frame on the timeline.
    python_annotate_trace: bool = "false" [rocprofsys python advanced],
    /// A regular expression for the only functions of Python to trace.
    python_function_restrict: String = "" [rocprofsys python advanced],
    /// The same for those to trace, whatever is excluded.
    python_function_include: String = "" [rocprofsys python advanced],
    /// The same for those to leave out, with their callees. Empty leaves out names such as `<lambda>` alone.
    python_function_exclude: String = "" [rocprofsys python advanced],
    /// A regular expression for the only files whose functions are traced.
    python_module_restrict: String = "" [rocprofsys python advanced],
    /// The same for those to trace, whatever is excluded.
    python_module_include: String = "" [rocprofsys python advanced],
    /// The same for those to leave out. Empty is files such as `<string>`, and those of `json` and `threading`.
    python_module_exclude: String = "" [rocprofsys python advanced],
    /// A script to run before the first.
    python_setup: String = "" [rocprofsys python advanced],
    /// Trace AMD's GPUs.
    use_roctracer: bool = "true" [rocprofsys backend rocm roctracer],
    /// Among that, the calls of HIP.
    roctracer_hip_api: bool = "true" [rocprofsys roctracer advanced],
    /// Among that, kernels and copies.
    roctracer_hip_activity: bool = "true" [rocprofsys roctracer advanced],
    /// Annotate each call of HIP with its 16 innermost callers, as `frame#00` and so on.
    roctracer_hip_api_backtrace: bool = "false" [rocprofsys roctracer advanced],
    /// Among that, the calls of HSA.
    roctracer_hsa_api: bool = "false" [rocprofsys roctracer advanced],
    /// Among those, only these. Empty is all.
    roctracer_hsa_api_types: List = "" [rocprofsys roctracer advanced],
    /// Trace kernels and copies, even if `ROCTRACER_HIP_ACTIVITY` is off.
    roctracer_hsa_activity: bool = "false" [rocprofsys roctracer advanced],
    /// Trace just these parts of ROCm. Empty leaves it to their own settings.
    rocm_domains: Domains = "" [rocprofsys rocm advanced],
    /// Give each queue of an AMD GPU a track, and not each device.
    perfetto_roctracer_per_stream: bool = "true" [rocprofsys perfetto roctracer advanced],
    /// Read the counters of `ROCM_EVENTS`.
    use_rocprofiler: bool = "true" [rocprofsys backend rocm rocprofiler],
    /// Counters of AMD's GPUs to read for each kernel, each as `NAME[:device=N]`. Kernels then run one by one.
    rocm_events: GpuEvents = "" [rocprofsys rocm rocprofiler],
    /// Trace the ranges and marks of ROCTx.
    use_roctx: bool = "true" [rocprofsys backend rocm],
    /// Trace the calls of RCCL and NCCL.
    use_rcclp: bool = "true" [rocprofsys backend rccl],
    /// Among those, only these. Empty is all.
    rcclp_permit_list: List = "" [rocprofsys rccl advanced],
    /// Among those, not these.
    rcclp_reject_list: List = "" [rocprofsys rccl advanced],
    /// Count their bytes.
    rcclp_comm_data: bool = "true" [rocprofsys rccl advanced],
    /// Trace NVIDIA's GPUs.
    use_cupti: bool = "true" [rocprofsys backend],
    /// Trace the ranges and marks of NVTX.
    use_nvtx: bool = "true" [rocprofsys backend],
    /// Trace `pthread_create`.
    trace_thread_create: bool = "true" [rocprofsys backend parallelism advanced],
    /// Trace `pthread_join`.
    trace_thread_join: bool = "true" [rocprofsys backend parallelism advanced],
    /// Trace `pthread_barrier_wait`.
    trace_thread_barriers: bool = "true" [rocprofsys backend parallelism advanced],
    /// Trace the locking and unlocking of pthread mutexes.
    trace_thread_locks: bool = "false" [rocprofsys backend parallelism advanced],
    /// The same for read-write locks.
    trace_thread_rw_locks: bool = "false" [rocprofsys backend parallelism advanced],
    /// The same for spin locks.
    trace_thread_spin_locks: bool = "false" [rocprofsys backend parallelism advanced],
    /// The ranks that are recorded. The others run without rocsys. Empty is all.
    rank_filter_output: Ids = "" [rocprofsys mpi parallelism],
    /// The ranks that print all their warnings. Empty prints each once.
    rank_filter_logs: Ids = "" [rocprofsys mpi parallelism advanced],
    /// The environment variable that holds the rank, for a launcher that rocsys does not know.
    rank_filter_id: String = "" [rocprofsys mpi parallelism advanced],
    /// Write one timeline for all ranks, and not one for each.
    perfetto_combine_traces: bool = "true" [rocprofsys perfetto mpi advanced],
    /// At the end of a job, make the timeline only if its recordings are no larger. 0 is no limit.
    merge_max_mb: Amount = "1000" [rocprofsys perfetto mpi advanced],
    /// Where the ranks meet if they are not to merge. rocsys sets it when it runs the launcher itself.
    job_directory: String = "" [rocprofsys mpi advanced],
    /// Trace the processes that the program starts, and what it becomes by `exec`.
    follow_children: bool = "true" [rocprofsys trace advanced],
    /// How long to go on recording traced processes that outlive the program.
    child_timeout: Seconds = "3" [rocprofsys trace advanced],
    /// Stop recording calls at this many megabytes, and count the rest as lost. 0 is no limit.
    recording_max_mb: Amount = "0" [rocprofsys trace io],
    /// Keep only this much of the timeline's end, and an exact profile of all. 0 is no limit.
    flight_recorder_seconds: Seconds = "0" [rocprofsys trace io],
    /// The same, in megabytes.
    flight_recorder_mb: Amount = "0" [rocprofsys trace io],
    /// The signal to rocsys at which the flight recorder writes what it has.
    flight_recorder_signal: TimerSignal = "SIGUSR2" [rocprofsys trace io advanced],
    /// The most slices in the timeline. Past it, the longest are kept. 0 is no limit.
    trace_max_slices: u64 = "10000000" [rocprofsys perfetto],
    /// Put annotations and the values of components on the slices.
    perfetto_annotations: bool = "true" [rocprofsys perfetto advanced],
    /// Sample call stacks. `rocsys sample` turns it on.
    use_sampling: bool = "false" [rocprofsys backend sampling],
    /// The samples in a second of each thread.
    sampling_freq: Hertz = "300" [rocprofsys sampling],
    /// Take no sample before this time.
    sampling_delay: Seconds = "0" [rocprofsys sampling],
    /// Then take samples for this long. 0 is no limit.
    sampling_duration: Seconds = "0" [rocprofsys sampling],
    /// The threads to sample, numbered from 0 in the order of their creation. Empty is all.
    sampling_tids: Ids = "" [rocprofsys sampling advanced],
    /// Sample threads while they run. With no trigger on, both running and waiting threads are sampled.
    sampling_cputime: bool = "false" [rocprofsys sampling advanced],
    /// `SAMPLING_FREQ`, for running threads.
    sampling_cputime_freq: Own<Hertz> = "-1" [rocprofsys sampling advanced],
    /// `SAMPLING_DELAY`, for running threads.
    sampling_cputime_delay: Own<Seconds> = "-1" [rocprofsys sampling advanced],
    /// `SAMPLING_TIDS`, for running threads.
    sampling_cputime_tids: Ids = "" [rocprofsys sampling advanced],
    /// The signal of the timer.
    sampling_cputime_signal: TimerSignal = "SIGURG" [rocprofsys sampling advanced],
    /// Sample threads whether they run or wait, and count both in `sampling_percent` and `PerfSample`.
    sampling_realtime: bool = "false" [rocprofsys sampling advanced],
    /// `SAMPLING_FREQ`, for real time.
    sampling_realtime_freq: Own<Hertz> = "-1" [rocprofsys sampling advanced],
    /// `SAMPLING_DELAY`, for real time.
    sampling_realtime_delay: Own<Seconds> = "-1" [rocprofsys sampling advanced],
    /// `SAMPLING_TIDS`, for real time.
    sampling_realtime_tids: Ids = "" [rocprofsys sampling advanced],
    /// Sample a thread each time that it has caused a number of events.
    sampling_overflow: bool = "false" [rocprofsys sampling advanced],
    /// That event, by perf's name or as a common preset.
    sampling_overflow_event: String = "perf::PERF_COUNT_HW_CACHE_REFERENCES" [rocprofsys sampling advanced],
    /// That number, or Hz for the two clock events. With -1, the kernel aims at `SAMPLING_FREQ`.
    sampling_overflow_freq: Own<u64> = "-1" [rocprofsys sampling advanced],
    /// `SAMPLING_TIDS`, for that event.
    sampling_overflow_tids: Ids = "" [rocprofsys sampling advanced],
    /// Show inlined functions as frames of the sampled stacks.
    sampling_include_inlines: bool = "false" [rocprofsys sampling advanced],
    /// Show the time in rocsys's own probes as the frame `[rocsys]`, and not as the traced function's.
    sampling_keep_internal: bool = "true" [rocprofsys sampling advanced],
    /// What takes the samples. `auto` is perf with the timer beside it, or the timer where perf is refused.
    sampling_backend: Backend = "auto" [rocprofsys sampling advanced],
    /// Poll the process, the processors, the GPUs and the energy counters.
    use_process_sampling: bool = "true" [rocprofsys backend process_sampling],
    /// The polls in a second. With -1, it is at most `SAMPLING_FREQ` if that is given, and otherwise 100.
    process_sampling_freq: Own<Hertz> = "-1" [rocprofsys process_sampling],
    /// `SAMPLING_DELAY`, for polling.
    process_sampling_delay: Own<Seconds> = "-1" [rocprofsys process_sampling advanced],
    /// `SAMPLING_DURATION`, for polling.
    process_sampling_duration: Own<Seconds> = "-1" [rocprofsys process_sampling advanced],
    /// The processors whose frequency is polled. Empty is those that the program may use, if they are at most 16.
    sampling_cpus: Ids = "" [rocprofsys process_sampling],
    /// Poll GPUs, of either vendor. `auto` says nothing if there is none.
    use_rocm_smi: Choice = "auto" [rocprofsys backend rocm rocm_smi],
    /// The GPUs to poll, numbered by their PCI addresses, AMD's first. Empty is all.
    sampling_gpus: Ids = "" [rocprofsys rocm_smi process_sampling],
    /// What to poll of them.
    rocm_smi_metrics: GpuMetrics = "busy,temp,power,mem_usage" [rocprofsys rocm_smi advanced],
    /// Run causal experiments, in place of tracing and sampling. `rocsys causal` turns it on.
    use_causal: bool = "false" [rocprofsys backend causal],
    /// What an experiment speeds up.
    causal_mode: CausalMode = "function" [rocprofsys causal],
    /// What takes the samples of the experiments. `auto` is perf, or the timer where perf is refused.
    causal_backend: Backend = "auto" [rocprofsys causal advanced],
    /// The functions whose calls are progress points, with `;` between them.
    causal_progress: String = "" [rocprofsys causal],
    /// Begin no experiment before this time.
    causal_delay: Seconds = "0" [rocprofsys causal],
    /// Then run experiments for this long. 0 is no limit.
    causal_duration: Seconds = "0" [rocprofsys causal],
    /// Make the whole run one experiment, which needs no progress point.
    causal_end_to_end: bool = "false" [rocprofsys causal],
    /// The stem of the files in `causal/`.
    causal_file: String = "experiments" [rocprofsys causal io],
    /// Replace the results of earlier runs, and do not add to them.
    causal_file_reset: bool = "false" [rocprofsys causal io],
    /// The seed for the choice of experiments. 0 is a random one.
    causal_random_seed: u64 = "0" [rocprofsys causal advanced],
    /// The speedups to try. Empty is 0 to 100, in steps of `CAUSAL_SPEEDUP_DIVISIONS`.
    causal_fixed_speedup: Speedups = "" [rocprofsys causal],
    /// Those steps.
    causal_speedup_divisions: u8 = "5" [rocprofsys causal advanced],
    /// Regular expressions for the executables and libraries to speed up, with `;` between them. `%MAIN%` is the executable.
    causal_binary_scope: String = "%MAIN%" [rocprofsys causal],
    /// The same for source files, or for `file:line`. Empty is all.
    causal_source_scope: String = "" [rocprofsys causal],
    /// The same for functions. Empty is all.
    causal_function_scope: String = "" [rocprofsys causal],
    /// The same for the executables and libraries to leave out.
    causal_binary_exclude: String = "" [rocprofsys causal],
    /// The same for the source files or lines to leave out.
    causal_source_exclude: String = "" [rocprofsys causal],
    /// The same for the functions to leave out.
    causal_function_exclude: String = "" [rocprofsys causal],
    /// Also leave out functions that start with `_` or hold `::_M`, unless `CAUSAL_FUNCTION_SCOPE` is given.
    causal_function_exclude_defaults: bool = "true" [rocprofsys causal advanced],
    /// The directory for the outputs. May hold path keys.
    output_path: String = "rocsys-%tag%-output" [rocprofsys timemory io],
    /// The start of each output's name. May hold path keys and `/`.
    output_prefix: String = "" [rocprofsys timemory io],
    /// Put each run in a new subdirectory, named after its time.
    time_output: bool = "true" [rocprofsys timemory io],
    /// The `strftime` format of that name.
    time_format: TimeFormat = "%F_%H.%M" [rocprofsys timemory io],
    /// End each output's name with the process id. Those of ranks always end with the rank.
    use_pid: bool = "true" [rocprofsys io],
    /// Among many short processes, write the files of each, and not only of the busiest.
    files_of_all_processes: bool = "false" [rocprofsys io advanced],
    /// Write the lists of functions in `instrumentation/`.
    function_lists: bool = "false" [rocprofsys io],
    /// Further environment variables whose values are recorded. A name may end with `*`.
    recorded_variables: List = "" [rocprofsys io advanced],
    /// The words for the path keys such as `%tag%` and `%argv%`. Empty is those of the command.
    command_line: String = "" [rocprofsys io advanced],
    /// The name of the timeline. With a directory part, it is a path of its own.
    perfetto_file: String = "perfetto-trace.proto" [rocprofsys perfetto io advanced],
    /// Write just these: `proto`, `json`, `text`, `rocpd`, `folded` or `pprof`. Empty leaves it to their own settings.
    output_format: Formats = "" [rocprofsys io],
    /// Write `report.html`.
    html_output: bool = "true" [rocprofsys io],
    /// Print the summary when the program has ended. Losses are told in any case.
    print_summary: bool = "true" [rocprofsys io advanced],
    /// Write every call to an SQLite database, in upstream's format rocpd.
    use_rocpd: bool = "false" [rocprofsys backend io],
    /// Write how the profile differs from that of an earlier run.
    diff_output: bool = "false" [timemory io advanced],
    /// The directory of that run, or one above it for its latest. Empty is `OUTPUT_PATH`.
    input_path: String = "" [timemory io advanced],
    /// The `OUTPUT_PREFIX` of that run.
    input_prefix: String = "" [timemory io advanced],
    /// Write the profile to files.
    file_output: bool = "true" [timemory io advanced],
    /// Write the profile as a text table.
    text_output: bool = "true" [timemory io advanced],
    /// Write the profile as JSON.
    json_output: bool = "true" [timemory io advanced],
    /// Include the tree layout, which Hatchet reads, in the JSON.
    tree_output: bool = "true" [timemory io advanced],
    /// Print the text table on standard output, after the program has ended.
    cout_output: bool = "false" [timemory io advanced],
    /// Give the profile one row for each label, whoever called it.
    flat_profile: bool = "false" [timemory data_layout advanced],
    /// Give the profile one row for each call, up to a million rows.
    timeline_profile: bool = "false" [timemory data_layout advanced],
    /// Merge the equal call paths of all threads.
    collapse_threads: bool = "false" [timemory data_layout advanced],
    /// Write one more profile of a job, in which the equal call paths of all ranks are merged.
    collapse_processes: bool = "false" [timemory data_layout advanced],
    /// Write that profile with the ranks in so many groups, which stand where threads would.
    node_count: u32 = "0" [timemory parallelism advanced],
    /// The deepest level that the profile shows. Deeper calls count as their ancestor's own time.
    max_depth: u32 = "65535" [timemory data advanced],
    /// A row and a slice for each whole program and thread. Auto is on, except for Python under upstream's names.
    root_rows: Choice = "auto" [timemory data advanced],
    /// The most call paths in the files of a profile. Past 500, those under 1 ms are folded too. 0 folds none.
    max_paths: u32 = "10000" [timemory data advanced],
    /// The widest label in the text table.
    max_width: u32 = "120" [timemory format advanced],
    /// The unit of times in the profile.
    timing_units: TimeUnit = "sec" [timemory format advanced],
    /// The decimals of times in the text table.
    timing_precision: u8 = "6" [timemory format advanced],
    /// The unit of sizes in the profile. A KB is 1,000 bytes, and a KiB 1,024.
    memory_units: MemoryUnit = "MB" [timemory format advanced],
    /// The decimals of sizes in the text table.
    memory_precision: u8 = "6" [timemory format advanced],
    /// The decimals of all values in the text table, unless one of those two is given. -1 leaves each its own.
    precision: i32 = "-1" [timemory format advanced],
    /// The least width of a value there.
    width: i32 = "-1" [timemory format advanced],
    /// The same for times.
    timing_width: i32 = "-1" [timemory format advanced],
    /// The same for sizes.
    memory_width: i32 = "-1" [timemory format advanced],
    /// Write the values there with exponents.
    scientific: bool = "false" [timemory format advanced],
    /// The same for times.
    timing_scientific: bool = "false" [timemory format advanced],
    /// The same for sizes.
    memory_scientific: bool = "false" [timemory format advanced],
    /// The clock that probes read. `auto` takes the TSC if the kernel does.
    event_clock: Clock = "auto" [rocprofsys trace advanced],
    /// Keep patch plans in `$XDG_CACHE_HOME/rocsys`, so that the next launch is faster.
    plan_cache: bool = "true" [rocprofsys io advanced],
    /// Use no colours, as with `NO_COLOR`.
    monochrome: bool = "false" [rocprofsys debugging advanced],
    /// Below 0, only errors and losses are printed. 1 lists the modules, and 2 each function.
    verbose: i32 = "0" [rocprofsys core debugging],
    /// List the settings that are given, and raise `VERBOSE` to 2.
    debug: bool = "false" [rocprofsys debugging advanced],
    /// Add what rocsys says to this file too. May hold path keys.
    log_file: String = "" [rocprofsys debugging advanced],
    /// End with status 1 if anything but the callers of a sample was lost, or a region was left open.
    ci: bool = "false" [rocprofsys debugging advanced],
    /// With `CI`, fail after this time: a launched program gets SIGQUIT, and SIGKILL 3 s later. 0 is no limit.
    ci_timeout: Seconds = "0" [rocprofsys debugging advanced],
    /// Bind each thread that the launched process starts to one processor, until the program binds one itself. Not for the ranks of a job.
    cpu_affinity: bool = "false" [rocprofsys parallelism advanced],
    /// No effect: rocsys writes the timeline itself, without Perfetto's SDK and its buffers.
    perfetto_backend: String = "inprocess" [rocprofsys perfetto ignored advanced],
    /// No effect: rocsys writes the timeline itself, without Perfetto's SDK and its buffers.
    perfetto_buffer_size_kb: String = "1024000" [rocprofsys perfetto ignored advanced],
    /// No effect: rocsys writes the timeline itself, without Perfetto's SDK and its buffers.
    perfetto_shmem_size_hint_kb: String = "4096" [rocprofsys perfetto ignored advanced],
    /// No effect: rocsys writes the timeline itself, without Perfetto's SDK and its buffers.
    perfetto_fill_policy: String = "discard" [rocprofsys perfetto ignored advanced],
    /// No effect: rocsys writes the timeline itself, without Perfetto's SDK and its buffers.
    perfetto_flush_period_ms: String = "10000" [rocprofsys perfetto ignored advanced],
    /// No effect: there is no limit on threads, and no work is done inside the program.
    num_threads_hint: String = "1" [rocprofsys parallelism ignored advanced],
    /// No effect: there is no limit on threads, and no work is done inside the program.
    num_threads: String = "1" [rocprofsys parallelism ignored advanced],
    /// No effect: there is no limit on threads, and no work is done inside the program.
    thread_pool_size: String = "1" [rocprofsys parallelism ignored advanced],
    /// No effect: there is no limit on threads, and no work is done inside the program.
    sampling_allocator_size: String = "8" [rocprofsys sampling ignored advanced],
    /// No effect: there is no limit on threads, and no work is done inside the program.
    recycle_tids: bool = "false" [rocprofsys parallelism ignored advanced],
    /// No effect: PAPI always counts by thread, and never by overflow.
    papi_threading: bool = "true" [timemory papi ignored advanced],
    /// No effect: PAPI always counts by thread, and never by overflow.
    papi_overflow: String = "0" [timemory papi ignored advanced],
    /// No effect: these samples need no signal.
    sampling_realtime_signal: String = "" [rocprofsys sampling ignored advanced],
    /// No effect: these samples need no signal.
    sampling_overflow_signal: String = "" [rocprofsys sampling ignored advanced],
    /// No effect: all data goes straight into the recording.
    use_temporary_files: bool = "true" [rocprofsys io ignored advanced],
    /// No effect: all data goes straight into the recording.
    tmpdir: String = "" [rocprofsys io ignored advanced],
    /// No effect: the outputs survive any signal.
    enable_signal_handler: bool = "true" [rocprofsys signals ignored advanced],
    /// No effect: an earlier run is read from its recording.
    input_extensions: String = "json,xml" [timemory io ignored advanced],
    /// No effect: barrier packets are never recorded.
    roctracer_discard_barriers: bool = "false" [rocprofsys roctracer ignored advanced],
    /// No effect: the arguments of HIP's calls are not recorded.
    perfetto_compact_roctracer_annotations: bool = "false" [rocprofsys perfetto roctracer ignored advanced],
    /// No effect: `VERBOSE` covers all parts.
    dl_verbose: String = "0" [rocprofsys debugging ignored advanced],
}
