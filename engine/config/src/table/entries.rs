//! The one definition of each setting: its field, its default, the name by which users know it, and
//! upstream's categories. The environment, the flags, `rocsys avail` and `docs/settings.md` follow it.

use crate::defaults::Defaults;
use crate::values::{
    Amount, Backend, Categories, CausalMode, Choice, Clock, Domains, Events, Explicit, Formats,
    Formulas, GpuEvents, GpuMetrics, Hertz, Ids, List, MemoryUnit, Mode, Override, Periods,
    Seconds, Speedups, TimeFormat, TimeUnit, TimerSignal, WindowClock,
};

super::define! {
    /// With off, programs run without rocsys.
    enabled: bool = "true" as enabled [rocprofsys core],
    /// Whose defaults hold. Upstream's command names choose theirs.
    defaults: Defaults = "rocsys" as defaults [rocprofsys config advanced],
    /// What kind of run it is. All but `trace` turn other settings on and off.
    mode: Mode = "trace" as mode [rocprofsys backend advanced],
    /// Write the Perfetto timeline.
    trace: bool = "true" as trace [rocprofsys backend perfetto],
    /// Write the call-tree profile.
    profile: bool = "true" as profile [rocprofsys backend timemory],
    ;
    /// Where settings come from.
    config: ConfigOptions {
        /// Config files, with `:` between them. Empty is the one in the home directory, if there is one.
        files: String = "" as config_file [rocprofsys core config],
        /// Refuse a config file with an unknown name. Otherwise that gets a warning.
        is_strict: bool = "true" as strict_config [rocprofsys core config advanced],
        /// Read no config file.
        skips_files: bool = "false" as suppress_config [rocprofsys core config],
        /// Take no other setting from the environment.
        skips_environment: bool = "false" as suppress_parsing [rocprofsys core config],
        /// A directory with further presets, as `NAME.json`.
        preset_directory: String = "" as preset_dir [rocprofsys config advanced],
    }
    /// What is measured in each call.
    components: ComponentOptions {
        /// What to measure in each region and traced function.
        names: List = "wall_clock" as timemory_components [rocprofsys timemory component],
        /// The interface of `network_stats`. Empty is all of them.
        network_interface: String = "" as network_interface [timemory component advanced],
    }
    /// The heap and the files.
    resources: ResourceOptions {
        /// Find who holds the heap at its peak and at its end, from a sample of the allocations.
        heap: bool = "false" as heap [rocprofsys component],
        /// As `HEAP`, and record every allocation, which is slower.
        whole_heap: bool = "false" as heap_exact [rocprofsys component],
        /// Record what is done with each file, and by which call paths.
        files: bool = "false" as io [rocprofsys component],
    }
    /// The hardware counters.
    counters: CounterOptions {
        /// Hardware counters to measure too, by PAPI's or perf's names.
        events: Events = "" as papi_events [rocprofsys timemory papi],
        /// Multiplex the events, and scale their counts, if there are too few counters.
        multiplexing: bool = "true" as papi_multiplexing [rocprofsys timemory papi advanced],
        /// Refuse to run if an event cannot be counted.
        are_required: bool = "false" as papi_fail_on_error [timemory papi advanced],
        /// Do not warn of an event that cannot be counted.
        are_quiet: bool = "false" as papi_quiet [timemory papi advanced],
        /// The path of `libpapi.so`, if it is not where the loader looks.
        papi_library: String = "" as papi_library [rocprofsys papi advanced],
    }
    /// What is worked out from counters and components.
    metrics: MetricOptions {
        /// Groups of hardware metrics, such as TMA, FLOPS_DP and MEM. `rocsys avail --metrics` lists them.
        groups: List = "" as metrics [rocprofsys papi],
        /// A metric of your own, over events, components and time, as in `misses = cache-misses / instructions`.
        formulas: Formulas = "" as metric [rocprofsys papi],
        /// Count the whole program, as `rocsys stat` does, and load nothing into it.
        counts_whole_run: bool = "false" as use_stat [rocprofsys papi advanced],
        /// The processor whose events and metrics to use, as in GenuineIntel-6-8F or zen4. Empty is this machine's.
        cpu_model: String = "" as cpu_model [rocprofsys papi advanced],
        /// A directory with further files of processors, as `NAME.cpu`.
        processor_directory: String = "" as processor_dir [rocprofsys papi advanced],
    }
    /// Which calls are recorded, and when.
    tracing: TracingOptions {
        /// Record nothing that begins before this time.
        delay: Seconds = "0" as trace_delay [rocprofsys trace profile],
        /// Then record what begins within this time. 0 is no limit.
        duration: Seconds = "0" as trace_duration [rocprofsys trace profile],
        /// Further windows, each counted from the end of the one before.
        periods: Periods = "" as trace_periods [rocprofsys trace profile],
        /// The clock of the windows: elapsed time, or the CPU time of the process.
        window_clock: WindowClock = "realtime" as trace_period_clock_id [rocprofsys trace profile],
        /// Record only the calls that begin while some thread is in a region with one of these names, with `,` between them.
        selected_regions: String = "" as selected_regions [rocprofsys trace profile],
        /// Record only these categories. Functions are `host`, and regions `user`.
        enabled_categories: Categories = "" as enable_categories [rocprofsys category advanced],
        /// Do not record these categories.
        disabled_categories: Categories = "" as disable_categories [rocprofsys category advanced],
        /// Trace functions from the start. `auto` waits if the program calls upstream's `user_start_trace` and `user_stop_trace`.
        starts_enabled: Choice = "auto" as init_enabled [rocprofsys trace advanced],
        /// The percentage of a thread's time that timing may add, with the collector's work if no CPU is idle. Past it, tiny hot functions are only counted. 0 is no limit.
        max_overhead: Amount = "5" as max_overhead [rocprofsys trace profile],
        /// Trace the processes that the program starts, and what it becomes by `exec`.
        follow_children: bool = "true" as follow_children [rocprofsys trace advanced],
        /// How long to go on recording traced processes that outlive the program.
        child_timeout: Seconds = "3" as child_timeout [rocprofsys trace advanced],
        /// The clock that probes read. `auto` takes the TSC if the kernel does.
        event_clock: Clock = "auto" as event_clock [rocprofsys trace advanced],
    }
    /// Which functions are patched.
    selection: SelectionOptions {
        /// The floor of `-i`, unless a flag gives one. That of `-r` is four times as high.
        min_instructions: u32 = "0" as default_min_instructions [rocprofsys instrument advanced],
        /// Select no function of a library.
        executable_only: bool = "false" as exe_only [rocprofsys instrument advanced],
        /// Of a library with more functions than this, select only those that a pattern asks for. 0 is no limit.
        max_library_functions: u32 = "0" as max_library_functions [rocprofsys instrument advanced],
        /// Libraries to leave out like those of the runtimes, by the starts of their names.
        excluded_libraries: List = "" as internal_library_append [rocprofsys instrument advanced],
        /// Libraries of runtimes to select from after all, except for the C library.
        allowed_libraries: List = "" as internal_library_remove [rocprofsys instrument advanced],
        /// A further pattern for `-I`.
        function_include: String = "" as regex_include [rocprofsys instrument advanced],
        /// A further pattern for `-E`.
        function_exclude: String = "" as regex_exclude [rocprofsys instrument advanced],
        /// A further pattern for `-R`.
        function_restrict: String = "" as regex_restrict [rocprofsys instrument advanced],
        /// A further pattern for `-MI`.
        module_include: String = "" as regex_module_include [rocprofsys instrument advanced],
        /// A further pattern for `-ME`.
        module_exclude: String = "" as regex_module_exclude [rocprofsys instrument advanced],
        /// A further pattern for `-MR`.
        module_restrict: String = "" as regex_module_restrict [rocprofsys instrument advanced],
        /// A further pattern for `--caller-include`.
        caller_include: String = "" as regex_caller_include [rocprofsys instrument advanced],
        /// A further pattern for `--internal-function-include`.
        internal_function_include: String = "" as regex_internal_include [rocprofsys instrument advanced],
        /// The source files that upstream's built-in bans do not apply to.
        internal_module_include: String = "" as regex_module_internal_include [rocprofsys instrument advanced],
        /// Leave out the functions with an instruction that matches, unless a pattern asks for them.
        instruction_exclude: String = "" as regex_instruction_exclude [rocprofsys instrument advanced],
        /// Count the visits of each function or block, as `--coverage` does.
        coverage: bool = "false" as use_code_coverage [rocprofsys backend coverage advanced],
        /// Count the FLOPs, bytes and instructions of each function and loop, and time no call.
        counts_work: bool = "false" as count_work [rocprofsys instrument],
        /// The directory with the counts for a roofline. `rocsys roofline` sets it for its timed run.
        roofline_counts: String = "" as roofline_counts [rocprofsys instrument advanced],
        /// Keep patch plans in `$XDG_CACHE_HOME/rocsys`, so that the next launch is faster.
        plan_cache: bool = "true" as plan_cache [rocprofsys io advanced],
    }
    /// The parallel runtimes of the host.
    runtimes: RuntimeOptions {
        /// Trace MPI calls.
        mpi: bool = "true" as use_mpip [rocprofsys backend mpi parallelism],
        /// Trace only these calls of MPI. Empty is all.
        allowed_mpi_calls: List = "" as mpip_permit_list [rocprofsys mpi advanced],
        /// Do not trace these calls of MPI.
        denied_mpi_calls: List = "" as mpip_reject_list [rocprofsys mpi advanced],
        /// Trace OpenMP, through OMPT or libgomp's entry points.
        openmp: bool = "true" as use_ompt [rocprofsys backend ompt parallelism],
        /// Have Kokkos load rocsys as its tool, unless it is given another.
        kokkos: bool = "true" as use_kokkosp [rocprofsys backend kokkos],
        /// The start of the labels of Kokkos's kernels, allocations and copies.
        kokkos_prefix: String = "" as kokkosp_prefix [rocprofsys kokkos advanced],
        /// Leave out kernels with longer names than this. 0 is no limit.
        kokkos_name_limit: u32 = "0" as kokkosp_name_length_max [rocprofsys kokkos advanced],
        /// Trace Kokkos's deep copies.
        kokkos_copies: bool = "true" as kokkosp_deep_copy [rocprofsys kokkos advanced],
        /// Print the label of each event of Kokkos on standard error as it happens.
        kokkos_log: bool = "false" as kokkosp_kernel_logger [rocprofsys kokkos debugging advanced],
        /// Trace `pthread_create`.
        thread_create: bool = "true" as trace_thread_create [rocprofsys backend parallelism advanced],
        /// Trace `pthread_join`.
        thread_join: bool = "true" as trace_thread_join [rocprofsys backend parallelism advanced],
        /// Trace `pthread_barrier_wait`.
        barriers: bool = "true" as trace_thread_barriers [rocprofsys backend parallelism advanced],
        /// Trace the locking and unlocking of pthread mutexes.
        mutexes: bool = "false" as trace_thread_locks [rocprofsys backend parallelism advanced],
        /// Trace the locking and unlocking of read-write locks.
        rw_locks: bool = "false" as trace_thread_rw_locks [rocprofsys backend parallelism advanced],
        /// Trace the locking and unlocking of spin locks.
        spin_locks: bool = "false" as trace_thread_spin_locks [rocprofsys backend parallelism advanced],
        /// Bind each thread that the launched process starts to one CPU, until the program binds one itself. Not for the ranks of a job.
        binds_threads: bool = "false" as cpu_affinity [rocprofsys parallelism advanced],
    }
    /// The tracing of Python.
    python: PythonOptions {
        /// Trace the calls of every Python interpreter that is started, as `rocsys python` does.
        enabled: bool = "false" as use_python [rocprofsys backend python],
        /// The interpreter of `rocsys python`. Empty is the one beside `rocsys`, or else `python3`.
        interpreter: String = "" as python_exe [rocprofsys python],
        /// Record Python only inside `@profile` and `with profile`.
        only_marked: bool = "false" as python_builtin [rocprofsys python advanced],
        /// What labels have beside the function's name: any of `args`, `class`, `file` and `line`.
        label: List = "" as python_label [rocprofsys python advanced],
        /// With `file`, its whole path.
        full_path: bool = "false" as python_full_filepath [rocprofsys python advanced],
        /// Trace the calls of built-in functions too.
        built_ins: bool = "false" as python_trace_c [rocprofsys python advanced],
        /// Put the details of each frame on the timeline.
        annotates: bool = "false" as python_annotate_trace [rocprofsys python advanced],
        /// A regular expression for the only functions of Python to trace.
        function_restrict: String = "" as python_function_restrict [rocprofsys python advanced],
        /// A regular expression for functions to trace, whatever is excluded.
        function_include: String = "" as python_function_include [rocprofsys python advanced],
        /// A regular expression for functions to leave out, with their callees. Empty leaves out names such as `<lambda>` alone.
        function_exclude: String = "" as python_function_exclude [rocprofsys python advanced],
        /// A regular expression for the only files whose functions are traced.
        module_restrict: String = "" as python_module_restrict [rocprofsys python advanced],
        /// A regular expression for files to trace, whatever is excluded.
        module_include: String = "" as python_module_include [rocprofsys python advanced],
        /// A regular expression for files to leave out. Empty is files such as `<string>`, and those of `json` and `threading`.
        module_exclude: String = "" as python_module_exclude [rocprofsys python advanced],
        /// A script to run before the first.
        setup: String = "" as python_setup [rocprofsys python advanced],
    }
    /// The tracing of GPUs.
    gpu: GpuOptions {
        /// Trace AMD's GPUs.
        amd: bool = "true" as use_roctracer [rocprofsys backend rocm roctracer],
        /// Trace the calls of HIP.
        hip_calls: bool = "true" as roctracer_hip_api [rocprofsys roctracer advanced],
        /// Trace the kernels and copies of AMD's GPUs.
        hip_work: bool = "true" as roctracer_hip_activity [rocprofsys roctracer advanced],
        /// Annotate each call of HIP with its 16 innermost callers, as `frame#00` and so on.
        hip_callers: bool = "false" as roctracer_hip_api_backtrace [rocprofsys roctracer advanced],
        /// Trace the calls of HSA.
        hsa_calls: bool = "false" as roctracer_hsa_api [rocprofsys roctracer advanced],
        /// Trace only these calls of HSA. Empty is all.
        allowed_hsa_calls: List = "" as roctracer_hsa_api_types [rocprofsys roctracer advanced],
        /// Trace kernels and copies, even if `ROCTRACER_HIP_ACTIVITY` is off.
        hsa_work: bool = "false" as roctracer_hsa_activity [rocprofsys roctracer advanced],
        /// Trace just these parts of ROCm. Empty leaves it to their own settings.
        domains: Domains = "" as rocm_domains [rocprofsys rocm advanced],
        /// Give each queue of an AMD GPU a track, and not each device.
        track_per_queue: bool = "true" as perfetto_roctracer_per_stream [rocprofsys perfetto roctracer advanced],
        /// Read the counters of `ROCM_EVENTS`.
        reads_counters: bool = "true" as use_rocprofiler [rocprofsys backend rocm rocprofiler],
        /// Counters of AMD's GPUs to read for each kernel, each as `NAME[:device=N]`. Kernels then run one by one.
        counters: GpuEvents = "" as rocm_events [rocprofsys rocm rocprofiler],
        /// Trace the ranges and marks of ROCTx.
        roctx: bool = "true" as use_roctx [rocprofsys backend rocm],
        /// Trace the calls of RCCL and NCCL.
        rccl: bool = "true" as use_rcclp [rocprofsys backend rccl],
        /// Trace only these calls of RCCL and NCCL. Empty is all.
        allowed_rccl_calls: List = "" as rcclp_permit_list [rocprofsys rccl advanced],
        /// Do not trace these calls of RCCL and NCCL.
        denied_rccl_calls: List = "" as rcclp_reject_list [rocprofsys rccl advanced],
        /// Count the bytes of the calls of RCCL and NCCL.
        rccl_bytes: bool = "true" as rcclp_comm_data [rocprofsys rccl advanced],
        /// Trace NVIDIA's GPUs.
        nvidia: bool = "true" as use_cupti [rocprofsys backend],
        /// Trace the ranges and marks of NVTX.
        nvtx: bool = "true" as use_nvtx [rocprofsys backend],
    }
    /// Parallel jobs.
    job: JobOptions {
        /// The ranks that are recorded. The others run without rocsys. Empty is all.
        recorded_ranks: Ids = "" as rank_filter_output [rocprofsys mpi parallelism],
        /// The ranks that print all their warnings. Empty prints each once.
        logging_ranks: Ids = "" as rank_filter_logs [rocprofsys mpi parallelism advanced],
        /// The environment variable that holds the rank, for a launcher that rocsys does not know.
        rank_variable: String = "" as rank_filter_id [rocprofsys mpi parallelism advanced],
        /// Write one timeline for all ranks, and not one for each.
        merges_timelines: bool = "true" as perfetto_combine_traces [rocprofsys perfetto mpi advanced],
        /// At the end of a job, make the timeline only if its recordings are no larger. 0 is no limit.
        merge_max_mb: Amount = "1000" as merge_max_mb [rocprofsys perfetto mpi advanced],
        /// Where the ranks meet if they are not to merge. rocsys sets it when it runs the launcher itself.
        directory: String = "" as job_directory [rocprofsys mpi advanced],
    }
    /// How much the recording holds.
    recording: RecordingOptions {
        /// Stop recording calls at this many megabytes, and count the rest as lost. 0 is no limit.
        max_mb: Amount = "0" as recording_max_mb [rocprofsys trace io],
        /// Keep only this much of the timeline's end, and an exact profile of all. 0 is no limit.
        flight_seconds: Seconds = "0" as flight_recorder_seconds [rocprofsys trace io],
        /// Keep only this many megabytes of the timeline's end, and an exact profile of all. 0 is no limit.
        flight_mb: Amount = "0" as flight_recorder_mb [rocprofsys trace io],
        /// The signal to rocsys at which the flight recorder writes what it has.
        flight_signal: TimerSignal = "SIGUSR2" as flight_recorder_signal [rocprofsys trace io advanced],
        /// Further environment variables whose values are recorded. A name may end with `*`.
        variables: List = "" as recorded_variables [rocprofsys io advanced],
    }
    /// The timeline.
    timeline: TimelineOptions {
        /// The most slices in the timeline. Past it, the longest are kept. 0 is no limit.
        max_slices: u64 = "10000000" as trace_max_slices [rocprofsys perfetto],
        /// Put annotations and the values of components on the slices.
        annotations: bool = "true" as perfetto_annotations [rocprofsys perfetto advanced],
        /// The name of the timeline. With a directory part, it is a path of its own.
        file: String = "perfetto-trace.proto" as perfetto_file [rocprofsys perfetto io advanced],
    }
    /// The sampling of call stacks.
    sampling: SamplingOptions {
        /// Sample call stacks. `rocsys sample` turns it on.
        enabled: bool = "false" as use_sampling [rocprofsys backend sampling],
        /// The samples in a second of each thread.
        frequency: Hertz = "300" as sampling_freq [rocprofsys sampling],
        /// Take no sample before this time.
        delay: Seconds = "0" as sampling_delay [rocprofsys sampling],
        /// Then take samples for this long. 0 is no limit.
        duration: Seconds = "0" as sampling_duration [rocprofsys sampling],
        /// The threads to sample, numbered from 0 in the order of their creation. Empty is all.
        threads: Ids = "" as sampling_tids [rocprofsys sampling advanced],
        /// Sample threads while they run. With no trigger on, both running and waiting threads are sampled.
        cpu_time: bool = "false" as sampling_cputime [rocprofsys sampling advanced],
        /// `SAMPLING_FREQ`, for running threads.
        cpu_time_frequency: Override<Hertz> = "-1" as sampling_cputime_freq [rocprofsys sampling advanced],
        /// `SAMPLING_DELAY`, for running threads.
        cpu_time_delay: Override<Seconds> = "-1" as sampling_cputime_delay [rocprofsys sampling advanced],
        /// `SAMPLING_TIDS`, for running threads.
        cpu_time_threads: Ids = "" as sampling_cputime_tids [rocprofsys sampling advanced],
        /// The signal of the timer.
        signal: TimerSignal = "SIGURG" as sampling_cputime_signal [rocprofsys sampling advanced],
        /// Sample threads whether they run or wait, and count both in `sampling_percent` and `PerfSample`.
        real_time: bool = "false" as sampling_realtime [rocprofsys sampling advanced],
        /// `SAMPLING_FREQ`, for real time.
        real_time_frequency: Override<Hertz> = "-1" as sampling_realtime_freq [rocprofsys sampling advanced],
        /// `SAMPLING_DELAY`, for real time.
        real_time_delay: Override<Seconds> = "-1" as sampling_realtime_delay [rocprofsys sampling advanced],
        /// `SAMPLING_TIDS`, for real time.
        real_time_threads: Ids = "" as sampling_realtime_tids [rocprofsys sampling advanced],
        /// Sample a thread each time that it has caused a number of events.
        overflow: bool = "false" as sampling_overflow [rocprofsys sampling advanced],
        /// The event of `SAMPLING_OVERFLOW`, by perf's name or as a common preset.
        overflow_event: String = "perf::PERF_COUNT_HW_CACHE_REFERENCES" as sampling_overflow_event [rocprofsys sampling advanced],
        /// The events for each such sample, or Hz for the two clock events. With -1, the kernel aims at `SAMPLING_FREQ`.
        overflow_period: Override<u64> = "-1" as sampling_overflow_freq [rocprofsys sampling advanced],
        /// `SAMPLING_TIDS`, for that event.
        overflow_threads: Ids = "" as sampling_overflow_tids [rocprofsys sampling advanced],
        /// Keep the assembly and the source lines of hot functions in the recording and the page.
        keeps_code: bool = "true" as keep_code [rocprofsys sampling io],
        /// Show inlined functions as frames of the sampled stacks.
        inlines: bool = "false" as sampling_include_inlines [rocprofsys sampling advanced],
        /// Show the time in rocsys's own probes as the frame `[rocsys]`, and not as the traced function's.
        shows_probes: bool = "true" as sampling_keep_internal [rocprofsys sampling advanced],
        /// What takes the samples. `auto` is perf with the timer beside it, or the timer where perf is refused.
        backend: Backend = "auto" as sampling_backend [rocprofsys sampling advanced],
    }
    /// The polling of the process and of sensors.
    polling: PollingOptions {
        /// Poll the process, the processors, the GPUs and the energy counters.
        enabled: bool = "true" as use_process_sampling [rocprofsys backend process_sampling],
        /// The polls in a second. With -1, it is at most `SAMPLING_FREQ` if that is given, and otherwise 100.
        frequency: Override<Hertz> = "-1" as process_sampling_freq [rocprofsys process_sampling],
        /// `SAMPLING_DELAY`, for polling.
        delay: Override<Seconds> = "-1" as process_sampling_delay [rocprofsys process_sampling advanced],
        /// `SAMPLING_DURATION`, for polling.
        duration: Override<Seconds> = "-1" as process_sampling_duration [rocprofsys process_sampling advanced],
        /// The CPUs whose frequency is polled. Empty is those that the program may use, if they are at most 16.
        cpus: Ids = "" as sampling_cpus [rocprofsys process_sampling],
        /// Poll GPUs, of either vendor. `auto` says nothing if there is none.
        polls_gpus: Choice = "auto" as use_rocm_smi [rocprofsys backend rocm rocm_smi],
        /// The GPUs to poll, numbered by their PCI addresses, AMD's first. Empty is all.
        gpus: Ids = "" as sampling_gpus [rocprofsys rocm_smi process_sampling],
        /// The sensors to poll on each GPU.
        gpu_metrics: GpuMetrics = "busy,temp,power,mem_usage" as rocm_smi_metrics [rocprofsys rocm_smi advanced],
    }
    /// Causal experiments.
    causal: CausalOptions {
        /// Run causal experiments, in place of tracing and sampling. `rocsys causal` turns it on.
        enabled: bool = "false" as use_causal [rocprofsys backend causal],
        /// What an experiment speeds up.
        mode: CausalMode = "function" as causal_mode [rocprofsys causal],
        /// What takes the samples of the experiments. `auto` is perf, or the timer where perf is refused.
        backend: Backend = "auto" as causal_backend [rocprofsys causal advanced],
        /// The functions whose calls are progress points, with `;` between them.
        progress: String = "" as causal_progress [rocprofsys causal],
        /// Begin no experiment before this time.
        delay: Seconds = "0" as causal_delay [rocprofsys causal],
        /// Then run experiments for this long. 0 is no limit.
        duration: Seconds = "0" as causal_duration [rocprofsys causal],
        /// Make the whole run one experiment, which needs no progress point.
        end_to_end: bool = "false" as causal_end_to_end [rocprofsys causal],
        /// The stem of the files in `causal/`.
        file: String = "experiments" as causal_file [rocprofsys causal io],
        /// Replace the results of earlier runs, and do not add to them.
        file_reset: bool = "false" as causal_file_reset [rocprofsys causal io],
        /// The seed for the choice of experiments. 0 is a random one.
        random_seed: u64 = "0" as causal_random_seed [rocprofsys causal advanced],
        /// The speedups to try. Empty is 0 to 100, in steps of `CAUSAL_SPEEDUP_DIVISIONS`.
        fixed_speedup: Speedups = "" as causal_fixed_speedup [rocprofsys causal],
        /// The step between the speedups that are tried, in percent.
        speedup_divisions: u8 = "5" as causal_speedup_divisions [rocprofsys causal advanced],
        /// Regular expressions for the executables and libraries to speed up, with `;` between them. `%MAIN%` is the executable.
        binary_scope: String = "%MAIN%" as causal_binary_scope [rocprofsys causal],
        /// Regular expressions for the source files, or `file:line`, to speed up. Empty is all.
        source_scope: String = "" as causal_source_scope [rocprofsys causal],
        /// Regular expressions for the functions to speed up. Empty is all.
        function_scope: String = "" as causal_function_scope [rocprofsys causal],
        /// Regular expressions for the executables and libraries to leave out.
        binary_exclude: String = "" as causal_binary_exclude [rocprofsys causal],
        /// Regular expressions for the source files or lines to leave out.
        source_exclude: String = "" as causal_source_exclude [rocprofsys causal],
        /// Regular expressions for the functions to leave out.
        function_exclude: String = "" as causal_function_exclude [rocprofsys causal],
        /// Also leave out functions that start with `_` or hold `::_M`, unless `CAUSAL_FUNCTION_SCOPE` is given.
        function_exclude_defaults: bool = "true" as causal_function_exclude_defaults [rocprofsys causal advanced],
    }
    /// Which outputs are written, and where.
    output: OutputOptions {
        /// The directory for the outputs. May hold path keys.
        path: String = "rocsys-%tag%-output" as output_path [rocprofsys timemory io],
        /// The start of each output's name. May hold path keys and `/`.
        prefix: String = "" as output_prefix [rocprofsys timemory io],
        /// Put each run in a new subdirectory, named after its time.
        has_time: bool = "true" as time_output [rocprofsys timemory io],
        /// The `strftime` format of that name.
        time_format: TimeFormat = "%F_%H.%M" as time_format [rocprofsys timemory io],
        /// End each output's name with the process id. Those of ranks always end with the rank.
        has_pid: bool = "true" as use_pid [rocprofsys io],
        /// Among many short processes, write the files of each, and not only of the busiest.
        all_processes: bool = "false" as files_of_all_processes [rocprofsys io advanced],
        /// Write the lists of functions in `instrumentation/`.
        function_lists: bool = "false" as function_lists [rocprofsys io],
        /// The words for the path keys such as `%tag%` and `%argv%`. Empty is those of the command.
        command_line: String = "" as command_line [rocprofsys io advanced],
        /// Write just these: `proto`, `json`, `text`, `rocpd`, `otf2`, `folded` or `pprof`. Empty leaves it to their own settings.
        formats: Formats = "" as output_format [rocprofsys io],
        /// Write `report.html`.
        html: bool = "true" as html_output [rocprofsys io],
        /// Print the summary when the program has ended. Losses are told in any case.
        print_summary: bool = "true" as print_summary [rocprofsys io advanced],
        /// Print all tables and name each file, as `rocsys report` and `-v` do, and not only the verdict.
        print_tables: bool = "false" as print_tables [rocprofsys io],
        /// Write every call to an SQLite database, in upstream's format rocpd.
        rocpd: bool = "false" as use_rocpd [rocprofsys backend io],
        /// Write how the profile differs from that of an earlier run.
        differences: bool = "false" as diff_output [timemory io advanced],
        /// The directory of that run, or one above it for its latest. Empty is `OUTPUT_PATH`.
        baseline_path: String = "" as input_path [timemory io advanced],
        /// The `OUTPUT_PREFIX` of that run.
        baseline_prefix: String = "" as input_prefix [timemory io advanced],
        /// Write the profile to files.
        profile_files: bool = "true" as file_output [timemory io advanced],
        /// Write the profile as a text table.
        text: bool = "true" as text_output [timemory io advanced],
        /// Write the profile as JSON.
        json: bool = "true" as json_output [timemory io advanced],
        /// Include the tree layout, which Hatchet reads, in the JSON.
        json_tree: bool = "true" as tree_output [timemory io advanced],
        /// Print the text table on standard output, after the program has ended.
        prints_profile: bool = "false" as cout_output [timemory io advanced],
    }
    /// The shape and the units of a profile's tables.
    tables: TableOptions {
        /// Give the profile one row for each label, whoever called it.
        is_flat: bool = "false" as flat_profile [timemory data_layout advanced],
        /// Give the profile one row for each call, up to a million rows.
        row_per_call: bool = "false" as timeline_profile [timemory data_layout advanced],
        /// Merge the equal call paths of all threads.
        merges_threads: bool = "false" as collapse_threads [timemory data_layout advanced],
        /// Write one more profile of a job, in which the equal call paths of all ranks are merged.
        merges_ranks: bool = "false" as collapse_processes [timemory data_layout advanced],
        /// Write that profile with the ranks in so many groups, which stand where threads would.
        rank_groups: u32 = "0" as node_count [timemory parallelism advanced],
        /// The deepest level that the profile shows. Deeper calls count as their ancestor's own time.
        max_depth: u32 = "65535" as max_depth [timemory data advanced],
        /// A row and a slice for each whole program and thread. Auto is on, except for Python under upstream's names.
        root_rows: Choice = "auto" as root_rows [timemory data advanced],
        /// The most call paths in the files of a profile. Past 500, those under 1 ms are folded too. 0 folds none.
        max_paths: u32 = "10000" as max_paths [timemory data advanced],
        /// The widest label in the text table.
        max_width: u32 = "120" as max_width [timemory format advanced],
        /// The unit of times in the profile.
        time_unit: TimeUnit = "sec" as timing_units [timemory format advanced],
        /// The decimals of times in the text table.
        time_precision: Explicit<u8> = "6" as timing_precision [timemory format advanced],
        /// The unit of sizes in the profile. A KB is 1,000 bytes, and a KiB 1,024.
        memory_unit: MemoryUnit = "MB" as memory_units [timemory format advanced],
        /// The decimals of sizes in the text table.
        memory_precision: Explicit<u8> = "6" as memory_precision [timemory format advanced],
        /// The decimals of all values in the text table, unless one of those two is given. -1 leaves each its own.
        precision: i32 = "-1" as precision [timemory format advanced],
        /// The least width of a value in the text table.
        width: i32 = "-1" as width [timemory format advanced],
        /// The least width of a time in the text table.
        time_width: i32 = "-1" as timing_width [timemory format advanced],
        /// The least width of a size in the text table.
        memory_width: i32 = "-1" as memory_width [timemory format advanced],
        /// Write the values in the text table with exponents.
        scientific: bool = "false" as scientific [timemory format advanced],
        /// Write the times in the text table with exponents.
        time_scientific: bool = "false" as timing_scientific [timemory format advanced],
        /// Write the sizes in the text table with exponents.
        memory_scientific: bool = "false" as memory_scientific [timemory format advanced],
    }
    /// What rocsys says, and when it fails.
    diagnostics: DiagnosticOptions {
        /// Use no colours, as with `NO_COLOR`.
        monochrome: bool = "false" as monochrome [rocprofsys debugging advanced],
        /// Below 0, only errors and losses are printed. 1 adds a diagnostic log and lists the modules, and 2 adds details and each function.
        verbosity: i32 = "0" as verbose [rocprofsys core debugging],
        /// List the settings that are given, and raise `VERBOSE` to 2.
        debug: bool = "false" as debug [rocprofsys debugging advanced],
        /// Add what rocsys says to this file too. May hold path keys.
        log_file: String = "" as log_file [rocprofsys debugging advanced],
        /// End with status 1 if anything but the callers of a sample was lost, or a region was left open.
        is_strict: bool = "false" as ci [rocprofsys debugging advanced],
        /// With `CI`, fail after this time: a launched program gets SIGQUIT, and SIGKILL 3 s later. 0 is no limit.
        timeout: Seconds = "0" as ci_timeout [rocprofsys debugging advanced],
    }
}

super::without_effect! {
    "rocsys writes the timeline itself, without Perfetto's SDK and its buffers" {
        perfetto_backend: String = "inprocess" [rocprofsys perfetto ignored advanced],
        perfetto_buffer_size_kb: String = "1024000" [rocprofsys perfetto ignored advanced],
        perfetto_shmem_size_hint_kb: String = "4096" [rocprofsys perfetto ignored advanced],
        perfetto_fill_policy: String = "discard" [rocprofsys perfetto ignored advanced],
        perfetto_flush_period_ms: String = "10000" [rocprofsys perfetto ignored advanced],
    }
    "there is no limit on threads, and no work is done inside the program" {
        num_threads_hint: String = "1" [rocprofsys parallelism ignored advanced],
        num_threads: String = "1" [rocprofsys parallelism ignored advanced],
        thread_pool_size: String = "1" [rocprofsys parallelism ignored advanced],
        sampling_allocator_size: String = "8" [rocprofsys sampling ignored advanced],
        recycle_tids: bool = "false" [rocprofsys parallelism ignored advanced],
    }
    "PAPI always counts by thread, and never by overflow" {
        papi_threading: bool = "true" [timemory papi ignored advanced],
        papi_overflow: String = "0" [timemory papi ignored advanced],
    }
    "these samples need no signal" {
        sampling_realtime_signal: String = "" [rocprofsys sampling ignored advanced],
        sampling_overflow_signal: String = "" [rocprofsys sampling ignored advanced],
    }
    "all data goes straight into the recording" {
        use_temporary_files: bool = "true" [rocprofsys io ignored advanced],
        tmpdir: String = "" [rocprofsys io ignored advanced],
    }
    "the outputs survive any signal" {
        enable_signal_handler: bool = "true" [rocprofsys signals ignored advanced],
    }
    "an earlier run is read from its recording" {
        input_extensions: String = "json,xml" [timemory io ignored advanced],
    }
    "barrier packets are never recorded" {
        roctracer_discard_barriers: bool = "false" [rocprofsys roctracer ignored advanced],
    }
    "the arguments of HIP's calls are always separate annotations" {
        perfetto_compact_roctracer_annotations: bool = "false" [rocprofsys perfetto roctracer ignored advanced],
    }
    "`VERBOSE` covers all parts" {
        dl_verbose: String = "0" [rocprofsys debugging ignored advanced],
    }
}
