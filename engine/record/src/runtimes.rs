//! Tells the guest what to record of parallel runtimes, and hears what it could not.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_abi::ring::Control;
use rocsys_abi::runtimes::{trouble, wanted};
use rocsys_config::Settings;

use crate::memory::{Memory, anonymous_file};

fn wanted_by(settings: &Settings) -> u32 {
    let switches = [
        (wanted::THREAD_CREATE, Category::PTHREAD, settings.runtimes.thread_create),
        (wanted::THREAD_JOIN, Category::PTHREAD, settings.runtimes.thread_join),
        (wanted::BARRIERS, Category::PTHREAD, settings.runtimes.barriers),
        (wanted::MUTEXES, Category::PTHREAD, settings.runtimes.mutexes),
        (wanted::RW_LOCKS, Category::PTHREAD, settings.runtimes.rw_locks),
        (wanted::SPIN_LOCKS, Category::PTHREAD, settings.runtimes.spin_locks),
        (wanted::OPENMP, Category::OMPT, settings.runtimes.openmp),
        (wanted::MPI, Category::MPI, settings.runtimes.mpi),
        (wanted::KOKKOS, Category::KOKKOS, settings.runtimes.kokkos),
        (wanted::KOKKOS_COPIES, Category::KOKKOS, settings.runtimes.kokkos_copies),
        (wanted::KOKKOS_LOG, Category::KOKKOS, settings.runtimes.kokkos_log),
        (wanted::HIP_CALLS, Category::HIP, settings.gpu.amd && settings.gpu.hip_calls),
        (wanted::HIP_WORK, Category::DEVICE_HIP, settings.gpu.amd && settings.gpu.hip_work),
        (wanted::HIP_CALLERS, Category::HIP, settings.gpu.hip_callers),
        (wanted::HSA_CALLS, Category::HSA, settings.gpu.amd && settings.gpu.hsa_calls),
        (
            wanted::GPU_COUNTERS,
            Category::DEVICE_HIP,
            settings.gpu.reads_counters && !settings.gpu.counters.0.is_empty(),
        ),
        (wanted::PYTHON, Category::PYTHON, settings.python.enabled),
        (wanted::ROCTX, Category::ROCTX, settings.gpu.roctx),
        (wanted::CUDA, Category::CUDA, settings.gpu.nvidia),
        (wanted::CUDA, Category::DEVICE_CUDA, settings.gpu.nvidia),
        (wanted::NVTX, Category::NVTX, settings.gpu.nvtx),
    ];
    let chosen =
        switches.into_iter().filter(|&(_, category, is_on)| is_on && settings.records(category));
    let others = [
        (wanted::CAUSAL, settings.causal.enabled),
        (wanted::HEAP, settings.resources.heap),
        (wanted::WHOLE_HEAP, settings.resources.whole_heap),
        (wanted::FILES, settings.resources.files),
    ];
    let others = others.into_iter().filter_map(|(bit, is_on)| is_on.then_some(bit));
    chosen.map(|it| it.0).chain(others).fold(wanted::ANY, |bits, bit| bits | bit)
}

/// Returns the libraries that Kokkos, GPU runtimes and Python are to load, which must stay open.
pub fn offer(memory: &Memory, settings: &Settings) -> io::Result<Vec<File>> {
    let (control, mut tools) = (memory.control(), Vec::new());
    let images = [
        (c"rocsys-kokkos", rocsys_guest::KOKKOS_IMAGE, &control.kokkos_tool),
        (c"rocsys-gpu", rocsys_guest::GPU_IMAGE, &control.gpu_tool),
    ];
    for (label, bytes, descriptor) in images {
        let mut tool = anonymous_file(label)?;
        tool.write_all(bytes)?;
        descriptor.store(tool.as_raw_fd() as u32, Relaxed);
        tools.push(tool);
    }
    if settings.python.enabled {
        tools.extend(crate::python::offer(&control, settings)?);
    }
    control.runtimes.store(wanted_by(settings), Relaxed);
    let categories = Category::all().filter(|&it| settings.traces(it)).map(Category::bit);
    control.categories.store(categories.sum(), Relaxed);
    control.kokkos_name_limit.store(settings.runtimes.kokkos_name_limit, Relaxed);
    if let prefix @ [_, ..] = settings.runtimes.kokkos_prefix.trim().as_bytes() {
        let id = memory.names().intern(prefix, 0).ok_or(io::ErrorKind::FileTooLarge)?;
        control.kokkos_prefix.store(id, Relaxed);
    }
    let or_all = |number: Option<u32>| number.map_or("-".into(), |it| it.to_string());
    let lines = settings
        .gpu
        .counters
        .0
        .iter()
        .map(|it| format!("{} {} {}\n", it.name, or_all(it.instance), or_all(it.device)));
    if let events @ [_, ..] = String::from_iter(lines).as_bytes() {
        control
            .gpu_events
            .store(memory.names().intern(events, 0).ok_or(io::ErrorKind::FileTooLarge)?, Relaxed);
    }
    Ok(tools)
}

fn lacking_counters(memory: &Memory) -> Option<String> {
    let control = memory.control();
    let (_, events) = memory.names().read(control.gpu_events.load(Relaxed))?;
    let (events, bits) =
        (String::from_utf8_lossy(&events), control.gpu_events_lacking.load(Relaxed));
    let lacking = events.lines().zip(0..64).filter(|(_, line)| bits >> line & 1 != 0);
    let names = Vec::from_iter(lacking.filter_map(|(line, _)| line.split(' ').next())).join(", ");
    (!names.is_empty()).then(|| {
        format!("ROCM_EVENTS names a counter, instance or device that is not here: {names}; `rocsys avail -H -c GPU` lists those that are")
    })
}

fn unfinished(control: &Control) -> Vec<String> {
    let counts = [
        (
            &control.open_ranges,
            "ranges that were started and never stopped, and so are not recorded",
        ),
        (
            &control.open_gpu_routes,
            "processes that ended by a signal, _exit or exec, and so may lack their last work on GPUs",
        ),
    ];
    // A forked child may stop its parent's range again.
    let counts = counts.map(|(count, what)| (count.load(Relaxed) as i32, what));
    counts
        .into_iter()
        .filter(|it| it.0 > 0)
        .map(|(count, what)| format!("{what}: {count}"))
        .collect()
}

/// Why the work of a GPU is missing. `unfollowed` is the cause if no runtime could be followed at all.
pub fn gpu_alerts(memory: &Memory, unfollowed: Option<&str>) -> Vec<String> {
    let causes = [
        (
            trouble::NO_CUPTI,
            "CUDA was not traced, since there is no libcupti; put it on LD_LIBRARY_PATH, or set CUDA_HOME",
        ),
        (
            trouble::CUPTI_TOO_NEW,
            "CUDA was not traced, since libcupti is newer than the driver; put that of the driver's CUDA on \
             LD_LIBRARY_PATH, or set CUDA_HOME",
        ),
        (
            trouble::CUPTI_GAVE_UP,
            "the trace of the GPU is cut short, since CUPTI ended itself after a fatal error",
        ),
        (
            trouble::NO_ROCPROFILER,
            "ROCm was not traced, since it has no librocprofiler-sdk.so that loads; install rocprofiler-sdk, \
             or name it in ROCPROFILER_REGISTER_LIBRARY",
        ),
        (
            trouble::UNKNOWN_GPU_VERSION,
            "the GPU was not traced, since rocsys does not know the records of this version; use CUDA 12 or 13, or ROCm 5.6 to 7",
        ),
        (
            trouble::OTHER_GPU_TOOL,
            "another profiler has the GPU runtime or its markers, so rocsys could not trace them to the end; run the program without it",
        ),
        (
            trouble::GPU_REFUSED,
            "the GPU's profiling library refused to trace it; check that the vendor's own profiler works here",
        ),
        (
            trouble::GPU_TOOL_NOT_LOADED,
            "the GPU was not traced, since the program could not load rocsys's library for that through /proc; \
             it may have changed its user",
        ),
    ];
    let mut bits = memory.control().troubles.load(Relaxed);
    if bits & trouble::HAS_FALLEN_BACK != 0 {
        bits &= !trouble::NO_ROCPROFILER;
    }
    let alerts = causes.into_iter().filter(|(bit, _)| bits & bit != 0).map(|(_, text)| text.into());
    alerts.chain(unfollowed.map(|cause| format!("the GPU was not traced, since {cause}"))).collect()
}

/// Notes for the summary.
pub fn troubles(memory: &Memory) -> impl Iterator<Item = String> {
    let notes = [
        (
            trouble::SECCOMP,
            "a process set up a seccomp filter that forbids rocsys's system calls, so its later calls were not \
             recorded; turn the program's sandbox off to trace them",
        ),
        (
            trouble::NO_TSC,
            "a process turned off the time-stamp counter with PR_SET_TSC, so its later calls were not recorded",
        ),
        (
            trouble::COLLECTOR_STOPPED,
            "rocsys was stopped while a process waited for it, so that process went on and its later calls were \
             not recorded",
        ),
        (
            trouble::UNKNOWN_MPI,
            "the MPI library has neither Open MPI's ABI nor MPICH's nor the standard's, so its calls are timed but have no \
             bytes, peers or flows",
        ),
        (
            trouble::OTHER_OMPT_TOOL,
            "the program has an OMPT tool of its own, so its OpenMP was not traced; run it without that tool",
        ),
        (
            trouble::NOT_WRAPPED,
            "some calls of a parallel runtime were not traced, or lack their details: the program had no \
             memory to spare, or refused a change to its tables",
        ),
        (
            trouble::OWN_ALLOCATOR,
            "the program has a malloc of its own, so --heap sees only what that maps; link the allocator \
             dynamically to see its blocks",
        ),
        (
            trouble::OWN_SYSTEM_CALLS,
            "Go bypasses the C library, so --io has only what the program's C code does",
        ),
        (
            trouble::MPI_SPAWN,
            "the ranks that MPI_Comm_spawn started are a job of their own, whose outputs are below spawned/",
        ),
        (
            trouble::MPI_SPAWN_UNSEEN,
            "MPI_Comm_spawn started ranks without rocsys in front; that needs a parent that a launcher has \
             started, and a program that the parent finds by its path or on PATH",
        ),
        (
            trouble::GPU_COUNTERS_REFUSED,
            "the GPU refused the counters of ROCM_EVENTS; choose fewer, so that they fit into one pass",
        ),
    ];
    let (bits, wanted) =
        (memory.control().troubles.load(Relaxed), memory.control().runtimes.load(Relaxed));
    let uncounted = (wanted & wanted::GPU_COUNTERS != 0 && bits & trouble::HAS_GPU_COUNTERS == 0)
        .then(|| "ROCM_EVENTS was not counted: that needs a program that uses an AMD GPU, with rocprofiler-sdk".into());
    let notes = notes.into_iter().filter(move |(bit, _)| bits & bit != 0);
    notes
        .map(|(_, note)| note.into())
        .chain(uncounted)
        .chain(lacking_counters(memory))
        .chain(unfinished(&memory.control()))
}
